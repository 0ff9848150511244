//! The one implementation of [`Backend`].

use std::iter;
use std::marker::PhantomData;
use std::sync::Arc;

use slotwise_core::Slot;
use slotwise_core::raw::{Entry, Observer, SlotReader, SlotWriter, Target, ops};
use slotwise_router::raw::{self, Mode};
use slotwise_router::{Life, Node};

use super::{
    Access, Backend, Folder, Member, Redirect, Routed, SlotAccess, Usage, ValueAccess, Watch,
};
use crate::Value;
use crate::db::{Reader, Result, Writer};

pub struct Served<V, A, L> {
    slots: A,
    values: L,
    value_type: PhantomData<fn() -> V>,
}

impl<V: Send + Sync + 'static, A: SlotAccess<V>, L: ValueAccess<V>> Served<V, A, L> {
    pub fn boxed(slots: A, values: L) -> Arc<dyn Backend> {
        Arc::new(Self { slots, values, value_type: PhantomData })
    }

    fn page(&self, cursor: u64, count: usize, fits: impl Fn(&V) -> bool) -> (u64, Vec<Vec<u8>>) {
        let key = |entry: &Entry<V>| fits(entry.value()).then(|| entry.key().to_vec());
        let Ok(page) = ops::scan(self.slots.store(), cursor.into(), count, key);
        (page.next.map_or(0, u64::from), page.keys.into_iter().flatten().collect())
    }

    // What has no keys runs on any node in any state, and so is never redirected.
    fn reading(&self, access: &Access, f: impl FnOnce(SlotReader<V>)) -> Routed<()> {
        let (store, slot) = (self.slots.store(), access.slot);
        store.config().with_keys(access.keys, |keys| match keys {
            [] => store.read_target(Target::partition(slot), |slot| {
                f(slot);
                Ok(())
            }),
            _ => self.slots.read(Target::keys_in(slot, keys).alone(), access.mode, f),
        })
    }

    fn writing(&self, access: &Access, f: impl FnOnce(&mut SlotWriter<V>)) -> Routed<()> {
        let (store, slot) = (self.slots.store(), access.slot);
        store.config().with_keys(access.keys, |keys| match keys {
            [] => store.write_at_once(Target::partition(slot), |slot| {
                f(slot);
                Ok(())
            }),
            _ => self.slots.write(Target::keys_in(slot, keys).alone(), access.mode, f),
        })
    }
}

impl<V: Send + Sync + 'static, A: SlotAccess<V>, L: ValueAccess<V>> Backend for Served<V, A, L> {
    fn life(&self) -> Life {
        self.slots.node().map_or(Life::Running, Node::life)
    }

    fn member(&self) -> Option<&dyn Member> {
        self.slots.node().map(|node| node as _)
    }

    fn node(&self) -> Option<&Node<Value>> {
        self.slots.node().and_then(L::operable)
    }

    fn folder(&self) -> Option<&dyn Folder> {
        let config = &**self.slots.store().config();
        config.has_folder().then_some(config)
    }

    fn check(&self, access: &Access, writes: bool) -> Routed<()> {
        if writes { self.writing(access, |_| ()) } else { self.reading(access, |_| ()) }
    }

    fn read(&self, access: &Access, run: &mut dyn FnMut(Result<&dyn Reader>)) -> Routed<()> {
        self.reading(access, |slot| self.values.read(slot, access.keys, run))
    }

    fn write(&self, access: &Access, run: &mut dyn FnMut(&mut Writer)) -> Routed<()> {
        self.writing(access, |slot| self.values.write(slot, run))
    }

    fn watch(&self, key: &[u8]) -> Watch {
        let store = self.slots.store();
        let key = store.config().key(key);
        store.write_slot(key.slot(), |slot| {
            slot.freeze_time();
            slot.purge_if_expired(key);
            let slot = slot.reader();
            Watch {
                ticket: slot.watch(key),
                expires_at: slot.peek(key).and_then(Entry::expires_at),
            }
        })
    }

    fn honours(&self, watch: &Watch) -> bool {
        let now = || self.slots.store().config().now();
        watch.ticket.is_valid() && watch.expires_at.is_none_or(|deadline| now() < deadline)
    }

    fn scan(
        &self,
        cursor: u64,
        count: usize,
        type_name: Option<&str>,
        wanted: &dyn Fn(&[u8]) -> bool,
    ) -> (u64, Vec<Vec<u8>>) {
        let fits = |value: &V| type_name.is_none() || type_name == self.values.type_name(value);
        let (next, mut keys) = self.page(cursor, count, fits);
        // Patterns are matched with no lock held.
        keys.retain(|key| wanted(key));
        (next, keys)
    }

    fn keys_in(&self, slot: Slot, limit: usize) -> Vec<Vec<u8>> {
        let keys = |slot: SlotReader<V>| {
            slot.entries().take(limit).map(|entry| entry.key().to_vec()).collect()
        };
        self.slots.store().read_slot(slot, keys)
    }

    fn count_in(&self, slot: Slot) -> usize {
        self.slots.store().read_slot(slot, |slot| slot.live_len())
    }

    fn usage(&self) -> Usage {
        let store = self.slots.store();
        let max_bytes = store.bounds().bytes.filter(|&bytes| bytes != usize::MAX);
        Usage {
            keys: store.len(),
            bytes: store.config().options().weigher.is_some().then(|| store.bytes()),
            max_bytes,
            stats: store.stats(),
        }
    }

    fn reclaim_expired(&self, entries: usize) -> bool {
        self.slots.store().maintain_within(entries)
    }

    fn clear(&self, slot: Slot) -> Routed<()> {
        let clear = |locked: &mut SlotWriter<V>| {
            if !self.slots.node().is_some_and(|node| raw::is_open(node, slot)) {
                return locked.clear();
            }
            // A folder's log would take the whole slot for empty, with the other node's half.
            let keys = Vec::from_iter(locked.reader().entries().map(|it| it.key().to_vec()));
            keys.iter().for_each(|key| _ = locked.remove(locked.config().key(key)));
        };
        match self.slots.write(Target::slot(slot), Mode::LOCAL, clear) {
            Err(Redirect::Moved { .. } | Redirect::Elsewhere { .. } | Redirect::SlotNotServed) => {
                Ok(())
            }
            outcome => outcome,
        }
    }

    fn remove(&self, access: &Access) -> Routed<usize> {
        let mut removed = 0;
        self.writing(access, |slot| {
            removed = access.keys.iter().filter(|key| slot.remove(slot.config().key(key))).count();
        })?;
        Ok(removed)
    }

    fn find_expired_fields(&self, cursor: u64, count: usize) -> (u64, Vec<Vec<u8>>) {
        let config = self.slots.store().config();
        let now = config.wall_offset().unix_millis(config.now());
        self.page(cursor, count, |value| {
            L::earliest_field_deadline(value).is_some_and(|at| at <= now)
        })
    }

    fn count_deadlines(&self) -> usize {
        let count = |cursor| {
            let Ok(page) =
                ops::scan(self.slots.store(), cursor, 4096, |it| it.meta().deadline.is_some());
            (page.next, page.keys.into_iter().filter(|&has_one| has_one).count())
        };
        iter::successors(Some(count(0.into())), |page| page.0.map(count)).map(|page| page.1).sum()
    }

    fn set_observing(&self, observer: Arc<dyn Observer>, is_on: bool) {
        self.slots.store().set_observing(observer, is_on);
    }

    fn set_max_bytes(&self, bytes: Option<usize>) -> bool {
        let is_weighed = self.usage().bytes.is_some();
        if is_weighed {
            self.slots.store().set_bounds(|bounds| bounds.bytes = bytes.or(Some(usize::MAX)));
        }
        is_weighed
    }
}
