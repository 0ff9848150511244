//! What listeners and subscribers are told.

mod channel;
mod observer;
mod removals;
mod subscription;

pub use observer::{Observed, Observer};
pub use removals::{Removal, Removals};
pub(crate) use subscription::Subscribers;
pub use subscription::{EventStream, Subscription};

use crate::{Key, KeyBuf, key::HashedTag};

/// Why a value left the cache.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Cause {
    /// Its room was needed.
    Evicted,
    /// Its deadline had passed.
    Expired,
    /// Another value was written under its key.
    Replaced,
    /// A call removed it.
    Removed,
}

/// A change to a key, as a [`Subscription`] delivers it. One key's events arrive in order.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Event {
    /// This key has a new or changed value.
    Written(Vec<u8>),
    /// This key's deadline was set or cleared.
    DeadlineChanged(Vec<u8>),
    /// This key is gone.
    Removed(Vec<u8>, Cause),
    /// This many events were dropped here, because the subscription was full.
    ///
    /// On remote slots it also stands for any number, after a lost connection or a FLUSHALL.
    Missed(u64),
}

/// The keys that a subscription is for.
#[derive(Clone, Debug)]
pub struct Filter(Rule);

#[derive(Clone, Debug)]
enum Rule {
    Prefix(KeyBuf),
    Tag(HashedTag),
}

impl Filter {
    /// Every key.
    pub fn all() -> Self {
        Self::prefix("")
    }

    /// The keys that start with these bytes.
    pub fn prefix(prefix: impl Key) -> Self {
        Self(Rule::Prefix(KeyBuf::of(prefix)))
    }

    /// The keys of a hash tag.
    pub fn tag(tag: impl Key) -> Self {
        Self(Rule::Tag(HashedTag::new(tag)))
    }

    /// The one slot that its keys are in, if there is one.
    #[doc(hidden)]
    pub fn slot(&self) -> Option<crate::Slot> {
        if let Rule::Tag(tag) = &self.0 { Some(tag.slot()) } else { None }
    }

    fn matches(&self, key: &[u8]) -> bool {
        match &self.0 {
            Rule::Prefix(prefix) => key.starts_with(prefix),
            Rule::Tag(tag) => tag.covers(key),
        }
    }
}
