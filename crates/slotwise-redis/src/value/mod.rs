//! Redis's value types.

mod edit;
mod edit_bytes;
mod hash;
mod list;
mod members;
mod ranked;
mod set;
mod sorted_set;
pub(crate) mod stream;

pub(crate) use edit::{Bytes, Edit, End};
pub use hash::Hash;
pub(crate) use hash::LiveFields;
pub use list::List;
pub(crate) use members::scan_page;
pub use set::Set;
pub use sorted_set::{Score, SortedSet};
pub use stream::{Stream, StreamId};

/// What a Redis key holds.
///
/// Redis has no empty collections: its commands remove a key with its last element. Do the same
/// from Rust, because a real server refuses the payload of an empty one.
///
/// ```
/// # use slotwise_redis::{Hash, Value};
/// let mut user = Value::from(Hash::from_iter([("name", "Ada")]));
/// if let Value::Hash(fields) = &mut user {
///     fields.insert("city", "London");
///     assert_eq!(fields.get("name"), Some(&b"Ada"[..]));
/// }
/// assert_eq!(user.type_name(), "hash");
/// assert_eq!(format!("{user:?}"), r#"Hash({"name": "Ada", "city": "London"})"#);
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Value {
    /// Any bytes. Counters are their decimal text.
    String(Vec<u8>),
    /// Fields and their values.
    Hash(Hash),
    /// A sequence.
    List(List),
    /// Distinct members.
    Set(Set),
    /// Distinct members, ordered by score.
    SortedSet(SortedSet),
    /// Entries in the order of their ids, and groups of consumers. It may be empty.
    Stream(Stream),
}

impl Value {
    /// What Redis's `TYPE` answers: `string`, `hash`, `list`, `set`, `zset` or `stream`.
    pub fn type_name(&self) -> &'static str {
        match self {
            Self::String(_) => "string",
            Self::Hash(_) => "hash",
            Self::List(_) => "list",
            Self::Set(_) => "set",
            Self::SortedSet(_) => "zset",
            Self::Stream(_) => "stream",
        }
    }

    /// An estimate of the value's heap bytes, in constant time: the weigher for `max_bytes`.
    ///
    /// It depends on the contents alone, so equal values weigh the same on every node.
    pub fn weight(&self) -> usize {
        match self {
            Self::String(bytes) => bytes.len(),
            Self::Hash(hash) => hash.weight(),
            Self::List(list) => list.weight(),
            Self::Set(set) => set.weight(),
            Self::SortedSet(sorted) => sorted.weight(),
            Self::Stream(stream) => stream.weight(),
        }
    }

    /// Whether this is a collection with nothing in it, which no Redis key can hold.
    pub(crate) fn is_empty_collection(&self) -> bool {
        match self {
            Self::String(_) | Self::Stream(_) => false,
            Self::Hash(hash) => hash.stored().is_empty(),
            Self::List(list) => list.is_empty(),
            Self::Set(set) => set.is_empty(),
            Self::SortedSet(sorted) => sorted.is_empty(),
        }
    }
}

/// Bytes as `Debug` shows them: like a string, rather than a list of numbers.
fn shown(bytes: &[u8]) -> impl std::fmt::Debug {
    slotwise_core::KeyBuf::of(bytes)
}

/// The longest string that a command may make.
pub(crate) const STRING_BYTES: usize = 512 << 20;

/// What the allocator adds to a small allocation, on average.
const ALLOCATION: usize = 16;

/// At most what these elements add to the weight of any collection.
pub(crate) fn weight_of_elements(elements: impl IntoIterator<Item: AsRef<[u8]>>) -> usize {
    const BOOKKEEPING: usize = 144;
    elements.into_iter().map(|element| element.as_ref().len() + BOOKKEEPING).sum()
}

macro_rules! value_from {
    ($($source:ty => $variant:ident),*) => {$(
        impl From<$source> for Value {
            fn from(source: $source) -> Self {
                Self::$variant(source.into())
            }
        }
    )*};
}

value_from!(&str => String, String => String, &[u8] => String, Vec<u8> => String);
value_from!(Hash => Hash, List => List, Set => Set, SortedSet => SortedSet, Stream => Stream);
