//! A locked slot, as commands read it.

use std::sync::LazyLock;

use slotwise_core::raw::{Entry, SlotReader};

use super::{Refusal, Result};
use crate::value::{Hash, List, LiveFields, Set, SortedSet, Stream, Value};

/// The keys of a command: in a slot of [`Value`]s, or in a slot of another type shown as such.
/// Times are Unix milliseconds.
pub trait Reader {
    /// A key's value, which counts as using the key.
    fn value(&self, key: &[u8]) -> Option<&Value>;
    fn contains(&self, key: &[u8]) -> bool;
    fn deadline(&self, key: &[u8]) -> Option<i64>;
    fn now(&self) -> i64;

    /// The type of a key's value, which does not count as using the key.
    fn type_name(&self, key: &[u8]) -> Option<&'static str> {
        self.value(key).map(Value::type_name)
    }
}

impl Reader for SlotReader<'_, Value> {
    fn value(&self, key: &[u8]) -> Option<&Value> {
        self.get(self.store().config().key(key)).map(Entry::value).filter(|it| is_live(it, self))
    }

    fn contains(&self, key: &[u8]) -> bool {
        self.peek(self.store().config().key(key)).is_some_and(|it| is_live(it.value(), self))
    }

    fn type_name(&self, key: &[u8]) -> Option<&'static str> {
        let value = self.peek(self.store().config().key(key))?.value();
        is_live(value, self).then(|| value.type_name())
    }

    fn deadline(&self, key: &[u8]) -> Option<i64> {
        deadline_of(*self, key)
    }

    fn now(&self) -> i64 {
        self.store().config().wall_offset().unix_millis(SlotReader::now(*self)) as i64
    }
}

/// False for a hash whose fields have all expired, which counts as gone.
#[inline]
pub(super) fn is_live(value: &Value, db: &impl Reader) -> bool {
    !matches!(value, Value::Hash(hash) if hash.earliest_deadline().is_some() && hash.at_time(db.now() as u64).is_empty())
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

    pub fn stream(&self, key: &[u8]) -> Result<Option<&Stream>> {
        self.typed(key)
    }

    /// The fields of a hash that have not expired.
    pub fn hash(&self, key: &[u8]) -> Result<LiveFields<'_>> {
        let hash: &Hash = self.collection(key)?;
        Ok(hash.at_time(hash.earliest_deadline().map_or(0, |_| self.now() as u64)))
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
variant!(Stream(Stream));
collections!(Hash, List, Set, SortedSet);
