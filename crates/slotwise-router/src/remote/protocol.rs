//! What the router asks of a server, in bytes.

use std::fmt;

use slotwise_core::{
    Result,
    raw::{Timestamp, WallOffset},
};

use crate::SlotSet;

/// What a key holds on a server.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Stored {
    /// The value, as DUMP gives it.
    pub payload: Vec<u8>,
    /// When it expires, on the clock of [`steady_millis`]. A [`Remote`] converts that to and from
    /// each server's own clock.
    pub deadline: Option<u64>,
}

/// The present on the system's steady clock. It equals Unix milliseconds until the date is set.
pub fn steady_millis() -> u64 {
    WallOffset::NONE.unix_millis(Timestamp::system_now())
}

/// The outcome of a durable write.
#[derive(Clone, Copy, Debug)]
pub struct Written {
    /// False for an `Add` of a key that exists, or a `Remove` of one that does not.
    pub had_effect: bool,
    /// False if the server may have replicas, and offers no way to wait for them.
    pub is_confirmed: bool,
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
    pub(crate) fn to(stored: Option<Stored>) -> Self {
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
    pub next: Option<ListCursor>,
}

/// Where a listing goes on.
#[derive(Clone, Copy, Debug)]
pub struct ListCursor {
    /// What the server gave.
    pub position: u64,
    /// Tells which run of the server gave it.
    pub process: u8,
}

impl ListCursor {
    /// The first page.
    pub const START: Self = Self { position: 0, process: 0 };
}

/// A store of slots outside the process. Every call blocks until it has its answer.
///
/// No write is ever sent twice: one that may have run fails with `ErrorKind::OutcomeUnknown`,
/// and after any other error it has not run.
pub trait Remote: fmt::Debug + Send + Sync + 'static {
    /// What each key holds. A value is read together with its deadline, but not with other keys.
    fn read(&self, keys: &[Vec<u8>]) -> Result<Vec<Option<Stored>>>;

    /// Makes independent changes. For each, tells whether it had an effect.
    fn write(&self, changes: Vec<KeyChange>) -> Vec<Result<bool>>;

    /// [`write`](Self::write), for data that exists nowhere else. It waits for the server's
    /// replicas. If they do not confirm a change in time, its outcome is unknown.
    fn write_durably(&self, changes: Vec<KeyChange>) -> Vec<Result<Written>>;

    /// Watches one or more keys of one slot, and then reads them all at one moment.
    fn watch(&self, keys: &[Vec<u8>]) -> Result<Watching>;

    /// The page at `cursor` of the keys in `slots`: with a `tag`, only those that have it.
    ///
    /// It fails with `ErrorKind::Conflict` if the server may have restarted since it gave the
    /// cursor. The listing must then start again.
    fn list(&self, slots: &SlotSet, tag: Option<&[u8]>, cursor: ListCursor) -> Result<Page>;

    /// About how many keys `slots` hold.
    fn count(&self, slots: &SlotSet) -> Result<usize>;

    /// A hash of a value, which is the same however a server has encoded it.
    fn value_hash(&self, payload: &[u8]) -> u64;
}

/// Keys under watch. Dropping it ends the watch without blocking.
pub trait Watch: Send {
    /// Makes all the changes if no watched key has changed, and otherwise none. Tells which.
    /// The key of a [`Change::Add`] is not among those watched, and must be absent.
    fn commit(self: Box<Self>, changes: Vec<KeyChange>) -> Result<bool>;
}
