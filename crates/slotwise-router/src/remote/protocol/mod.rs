//! What the router asks of a server, in bytes.

mod executor;
mod side;
mod trust;

use std::{
    fmt,
    sync::{Arc, Weak},
    time::Duration,
};

pub use executor::{Answer, Cancel, Executor};
pub use side::Side;
use slotwise_core::{
    Bounds, Result,
    raw::{Timestamp, WallOffset},
};
pub use trust::Trust;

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

/// How much a read finds out about a key's end. Each costs a command more than the one before.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Detail {
    /// Nothing.
    Value,
    /// A time no later than the deadline, which is right unless an invalidation follows.
    Lifetime,
    /// The deadline of exactly this value.
    Deadline,
}

/// The outcome of a read.
#[derive(Clone, Debug)]
pub struct Found {
    /// What the key holds.
    pub stored: Option<Stored>,
    /// Present if a near cache may keep it.
    pub trust: Option<Arc<Trust>>,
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
    /// Moves the key's deadline to this one, if that is later.
    Extend(u64),
    /// Removes the key.
    Remove,
}

impl Change {
    /// The change that makes a key hold exactly this.
    pub(crate) fn to(stored: Option<Stored>) -> Self {
        stored.map_or(Self::Remove, Self::Put)
    }

    /// The deadline that it gives.
    pub fn deadline(&self) -> Option<u64> {
        match self {
            Self::Put(stored) | Self::Add(stored) => stored.deadline,
            Self::Extend(deadline) => Some(*deadline),
            Self::Remove => None,
        }
    }
}

/// A key, and what to do with it.
pub type KeyChange = (Vec<u8>, Change);

/// What keys held once they were under a watch, and that watch.
pub type Watching = (Vec<Option<Stored>>, Box<dyn Watch>);

/// Which keys to list.
#[derive(Clone, Copy, Debug)]
pub struct Wanted<'a> {
    /// Those in these slots.
    pub slots: &'a SlotSet,
    /// Only those that have this tag.
    pub tag: Option<&'a [u8]>,
    /// Those that have this side key, instead of those that have a value.
    pub side: Option<Side>,
}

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

/// What the app has asked of a remote shard. Its `Options` document these.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub struct Features {
    pub near: Option<Bounds>,
    pub serve_in_outage: Option<Duration>,
    /// Present if loads take leases.
    pub lease_time: Option<Duration>,
    pub has_breaker: bool,
    pub replaces_old_values: bool,
    pub indexes_tags: bool,
}

/// A server's part of [`RemoteStats`](crate::RemoteStats).
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub struct ServerStats {
    pub requests: u64,
    pub request_time: Duration,
    pub open_breakers: usize,
}

/// A store of slots outside the process. A key in any call may be the name of a [`Side`] key.
///
/// No write is ever sent twice: one that may have run fails with `ErrorKind::OutcomeUnknown`,
/// and after any other error it has not run.
pub trait Remote: fmt::Debug + Send + Sync + 'static {
    /// What the app has asked of it.
    fn features(&self) -> Features;

    /// A hash of its address and namespace, by which a folder knows it again.
    fn fingerprint(&self) -> u64;

    /// What drives its futures.
    fn executor(&self) -> &'static dyn Executor;

    /// What each key holds. No two are read at one moment.
    fn read<'a>(&'a self, keys: &'a [Vec<u8>], detail: Detail) -> Answer<'a, Vec<Result<Found>>>;

    /// What one or more keys of one slot hold at one moment.
    fn read_together<'a>(&'a self, keys: &'a [Vec<u8>]) -> Answer<'a, Result<Vec<Option<Stored>>>>;

    /// Makes independent changes. For each, tells whether it had an effect.
    fn write(&self, changes: Vec<KeyChange>) -> Answer<'_, Vec<Result<bool>>>;

    /// [`write`](Self::write), for data that exists nowhere else. It waits for the server's
    /// replicas. If they do not confirm a change in time, its outcome is unknown.
    fn write_durably(&self, changes: Vec<KeyChange>) -> Answer<'_, Vec<Result<Written>>>;

    /// Watches one or more keys of one slot, and then reads them: at one moment, if `is_atomic`.
    /// It first waits until this process has no other watch in that slot.
    fn watch<'a>(&'a self, keys: &'a [Vec<u8>], is_atomic: bool) -> Answer<'a, Result<Watching>>;

    /// Adds to a key's number and voids its lease. A new key gets the lifetime.
    fn increment<'a>(
        &'a self,
        key: &'a [u8],
        by: i64,
        lifetime_millis: Option<u64>,
    ) -> Answer<'a, Result<i64>>;

    /// The page at `cursor`.
    ///
    /// It fails with `ErrorKind::Conflict` if the server may have restarted since it gave the
    /// cursor. The listing must then start again.
    fn list<'a>(&'a self, wanted: Wanted<'a>, cursor: ListCursor) -> Answer<'a, Result<Page>>;

    /// About how many keys `slots` hold, side keys included, if that is known without a listing.
    fn count_all<'a>(&'a self, slots: &'a SlotSet) -> Answer<'a, Option<usize>>;

    /// Tells `listener` of changes to the keys that are read with a [`Trust`].
    fn listen(&self, listener: Weak<dyn Listener>);

    /// Tells `subscriber` of changes to any key, until the result is dropped.
    fn announce(&self, subscriber: Box<dyn Subscriber>) -> Box<dyn Announcements>;

    /// Its counters. It asks no server.
    fn stats(&self) -> ServerStats;

    /// A hash of a value, which is the same however a server has encoded it.
    fn value_hash(&self, payload: &[u8]) -> u64;
}

/// Keys under watch. Dropping it ends the watch without blocking.
pub trait Watch: Send + Sync {
    /// Makes all the changes if no watched key has changed, and otherwise none. Tells which.
    /// The key of a [`Change::Add`] is not among those watched, and must be absent.
    fn commit(self: Box<Self>, changes: Vec<KeyChange>) -> Answer<'static, Result<bool>>;
}

/// It is called on the thread that drives the sockets, so it must run no code of the app's.
pub trait Listener: Send + Sync {
    /// What was read of this key may be outdated.
    fn invalidate(&self, key: &[u8]);
}

/// It is called as a [`Listener`] is.
pub trait Subscriber: Send + Sync {
    /// While it is not, no connection is kept for it.
    fn is_listening(&self) -> bool;

    /// This key has changed once or more.
    fn changed(&self, key: &[u8], exists: bool);

    /// Any keys may have changed.
    fn missed(&self);
}

/// The flow of changes to a [`Subscriber`].
pub trait Announcements: Send + Sync {
    /// Once this ends, every later change is announced, or else a gap is.
    fn connect(&self) -> Answer<'_, Result<()>>;
}

/// What `ClusterBuilder::connect` takes: a URL, or `slotwise::remote::Options`.
pub trait Connect<R> {
    /// The servers, with the defaults of a service.
    fn connect(self) -> Result<R>;
}
