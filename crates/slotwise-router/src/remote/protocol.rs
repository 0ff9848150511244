//! What the router asks of a server, in bytes.

use std::fmt;

use slotwise_core::Result;

use crate::SlotSet;

/// What a key holds on a server.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Stored {
    /// The value, as DUMP gives it.
    pub payload: Vec<u8>,
    /// When it expires, in Unix milliseconds.
    pub deadline: Option<u64>,
}

/// A write to one key.
#[derive(Clone, Debug)]
pub enum Change {
    /// Stores it, whatever the key holds.
    Put(Stored),
    /// Stores it, unless the key exists.
    Add(Stored),
    /// Removes the key.
    Remove,
}

impl Change {
    /// The change that makes a key hold exactly this.
    pub(super) fn to(stored: Option<Stored>) -> Self {
        stored.map_or(Self::Remove, Self::Put)
    }
}

/// A key, and what to do with it.
pub type KeyChange = (Vec<u8>, Change);

/// What keys held once they were under a watch, and that watch.
pub type Watching = (Vec<Option<Stored>>, Box<dyn Watch>);

/// Some of a server's keys.
#[derive(Debug)]
pub struct Page {
    /// Over all pages, every key that stays throughout appears, perhaps twice.
    pub keys: Vec<Vec<u8>>,
    /// The cursor of the next page.
    pub next: Option<u64>,
}

/// A store of slots outside the process. Every call blocks until it has its answer.
///
/// No write is ever sent twice: one that may have run fails with `ErrorKind::OutcomeUnknown`,
/// and after any other error it has not run.
pub trait Remote: fmt::Debug + Send + Sync + 'static {
    /// What each key holds. The keys are not read at one moment.
    fn read(&self, keys: &[Vec<u8>]) -> Result<Vec<Option<Stored>>>;

    /// Makes independent changes. For each, tells whether it had an effect.
    fn write(&self, changes: Vec<KeyChange>) -> Vec<Result<bool>>;

    /// [`write`](Self::write), for data that exists nowhere else. A change counts only once it
    /// would survive a failover; until then its outcome is unknown.
    fn write_durably(&self, changes: Vec<KeyChange>) -> Vec<Result<bool>>;

    /// What these keys of one slot, one at least, hold at one moment, and a watch on them from before it.
    fn watch(&self, keys: &[Vec<u8>]) -> Result<Watching>;

    /// The page at `cursor`, from 0, of the keys in `slots`: with a `tag`, only those that have it.
    fn list(&self, slots: &SlotSet, tag: Option<&[u8]>, cursor: u64) -> Result<Page>;

    /// About how many keys `slots` hold.
    fn count(&self, slots: &SlotSet) -> Result<usize>;

    /// Tells values apart. It is the same for one value however a server has encoded it.
    fn fingerprint(&self, payload: &[u8]) -> u64;
}

/// Keys under watch. Dropping it ends the watch without blocking.
pub trait Watch: Send {
    /// Makes all the changes if no watched key has changed, and otherwise none. Tells which.
    /// The key of a [`Change::Add`] is not among those watched, and must be absent.
    fn commit(self: Box<Self>, changes: Vec<KeyChange>) -> Result<bool>;
}
