//! The short way for the commonest write: an insert with nothing to weigh, time or tell.
//!
//! Replacing such a value changes no count, so there is nothing to commit. A new key joins the
//! general way, past the preparing of its value.

use std::{mem, ops::DerefMut};

use super::{Call, SlotData, Store, stats::Count};
use crate::{
    key::HashedKey,
    sync::Inside,
    table::{Entry, Meta},
};

impl<V> Store<V> {
    /// Stores a value with the default lifetime. It comes back if it needs the general way.
    #[inline(always)]
    pub(crate) fn insert_plainly(&self, key: HashedKey<'_>, value: V) -> Result<(), V> {
        if !self.config.is_plain || self.calendar.first().is_some() {
            return Err(value);
        }
        self.prefetch_entry(key);
        let cell = self.cell(key.slot());
        let inside = Inside::enter(self.config.id);
        let mut data = cell.data.write();
        if cell.flags().is_ticketed() | self.is_observed() {
            return Err(value);
        }
        let Some(entry) = data.table.get_mut(key.hash(), key.bytes()) else {
            return self.create_plainly((data, inside), key, value);
        };
        if entry.can_expire() {
            return Err(value);
        }
        let old = mem::replace(&mut entry.value, value);
        entry.warm();
        self.locals.count(Count::Insert);
        drop((data, inside));
        drop(old);
        Ok(())
    }

    #[inline(never)]
    fn create_plainly(
        &self,
        lock: (impl DerefMut<Target = SlotData<V>>, Inside),
        key: HashedKey<'_>,
        value: V,
    ) -> Result<(), V> {
        if self.budget.bounds_bytes() || key.bytes().len() > Entry::<V>::MAX_KEY_LEN {
            return Err(value);
        }
        // In this order, the lock goes before the call is finished.
        let mut call = Call::new(self, key.slot());
        let mut lock = lock;
        call.run(
            &mut lock.0,
            #[inline(always)]
            |slot| slot.create(key, value, Meta::default(), None, true),
        )
    }

    #[inline(always)]
    fn is_observed(&self) -> bool {
        self.config.subscribers.are_any() | self.is_journaling() | self.is_follower()
    }
}
