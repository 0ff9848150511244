//! A locked slot, as commands read it.

use std::sync::LazyLock;

use slotwise_core::raw::{Entry, SlotReader};

use super::{Refusal, Result};
use crate::{Hash, List, Set, SortedSet, Value};

/// The keys of a command: in a slot of [`Value`]s, or in a slot of another type shown as such.
/// Times are Unix milliseconds.
pub trait Reader {
    /// A key's value, which counts as using the key.
    fn value(&self, key: &[u8]) -> Option<&Value>;
    fn contains(&self, key: &[u8]) -> bool;
    fn deadline(&self, key: &[u8]) -> Option<i64>;
    fn now(&self) -> i64;
}

impl Reader for SlotReader<'_, Value> {
    fn value(&self, key: &[u8]) -> Option<&Value> {
        self.get(self.store().config().key(key)).map(Entry::value)
    }

    fn contains(&self, key: &[u8]) -> bool {
        self.peek(self.store().config().key(key)).is_some()
    }

    fn deadline(&self, key: &[u8]) -> Option<i64> {
        deadline_of(*self, key)
    }

    fn now(&self) -> i64 {
        self.store().config().wall_offset().unix_millis(SlotReader::now(*self)) as i64
    }
}

/// A key's own deadline. Redis has no notion of expiring for being idle.
pub fn deadline_of<V>(slot: SlotReader<V>, key: &[u8]) -> Option<i64> {
    let deadline = slot.peek(slot.store().config().key(key))?.meta().deadline?;
    Some(slot.store().config().wall_offset().unix_millis(deadline) as i64)
}

impl dyn Reader + '_ {
    pub fn string(&self, key: &[u8]) -> Result<Option<&[u8]>> {
        Ok(self.typed::<Vec<u8>>(key)?.map(Vec::as_slice))
    }

    /// The collection at a key. To Redis, a missing key is an empty collection of any type.
    pub fn collection<C: Collection>(&self, key: &[u8]) -> Result<&C> {
        Ok(self.typed(key)?.unwrap_or_else(|| C::empty()))
    }

    fn typed<T: Variant>(&self, key: &[u8]) -> Result<Option<&T>> {
        self.value(key).map(|value| T::of(value).ok_or(Refusal::WRONG_TYPE)).transpose()
    }
}

/// What one variant of [`Value`] holds.
pub trait Variant: Into<Value> + 'static {
    fn of(value: &Value) -> Option<&Self>;
}

pub trait Collection: Variant {
    fn empty() -> &'static Self;
    fn len(&self) -> usize;
}

macro_rules! variant {
    ($variant:ident($type:ty)) => {
        impl Variant for $type {
            fn of(value: &Value) -> Option<&Self> {
                if let Value::$variant(inner) = value { Some(inner) } else { None }
            }
        }
    };
}

macro_rules! collections {
    ($($type:ident),*) => {$(
        variant!($type($type));

        impl Collection for $type {
            fn empty() -> &'static Self {
                static EMPTY: LazyLock<$type> = LazyLock::new($type::new);
                &EMPTY
            }

            fn len(&self) -> usize {
                $type::len(self)
            }
        }
    )*};
}

variant!(String(Vec<u8>));
collections!(Hash, List, Set, SortedSet);
