//! Following a server as its replica.
//!
//! Commands are not passed on. They are replayed here on a copy of the source's data, and the target
//! is given the whole value of each key that has changed. So any write can be repeated, commands may
//! cross slots, and the two ends need not have the same commands.

mod link;
mod pending;
mod sources;
mod target;
mod worker;

use std::fmt;
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};
use slotwise_core::{Error, ErrorKind, Result};
use sources::Sources;
use target::Target;
use worker::Worker;

use crate::rdb::Skip;
use crate::remote::Options;
use crate::remote::raw::{Selection, Servers};
use crate::{Servable, Value, backend};

/// Keeps a cache of [`Value`]s as a live copy of a server, or of all the masters of a cluster.
///
/// It attaches as a replica, so the user needs the commands `PSYNC`, `REPLCONF` and `INFO`. It removes
/// the keys that the server lacks, and the app must only read the cache. It also keeps a whole copy of
/// its own, whatever the cache's bounds. Dropping it stops it, and the cache keeps its keys.
#[must_use = "dropping it stops following"]
pub struct Follower {
    shared: Arc<Shared>,
    thread: Option<JoinHandle<Worker>>,
}

/// How far a [`Follower`] has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct FollowerStatus {
    /// Whether a full sync is under way, during which the copy is a mix of old and new.
    pub is_syncing: bool,
    /// How many keys the source has.
    pub keys: u64,
    /// How far the copy is behind the source, once it has caught up for the first time.
    pub lag: Option<Duration>,
    /// How many full syncs there have been: one for each master, and more after a doubt.
    pub full_syncs: u64,
}

/// What a follower does besides following.
#[allow(missing_debug_implementations, reason = "it is public only through `raw`")]
pub struct Plan {
    /// The keys to copy.
    pub selection: Selection,
    /// What to step over in an RDB file.
    pub skip: Skip,
    /// Whether it may replace keys that the target had before.
    pub overwrites: bool,
    /// Whether it removes those that the source lacks.
    pub prunes: bool,
    /// How long to wait for a silent server when finishing.
    pub patience: Duration,
    /// Hears of lost links and full syncs.
    pub note: Box<dyn Fn(&str) + Send>,
}

/// What a follower has done, once it has finished.
#[derive(Debug)]
pub struct Stock {
    /// Keys that the target has.
    pub copied: u64,
    /// Keys that it has been given and has lost, as by eviction.
    pub missing: Vec<Vec<u8>>,
    /// Keys of other databases.
    pub other_databases: u64,
    /// Values that only a module can read.
    pub unreadable: u64,
    /// Keys that only the target has.
    pub foreign: u64,
}

#[derive(Default)]
struct Shared {
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    is_stopped: bool,
    failure: Option<Error>,
    /// It stops once the target has all that the source had at this moment.
    finish_at: Option<Instant>,
    /// The last moment as of which the target is known to be whole, and how much later it was.
    whole_at: Option<Instant>,
    lag: Duration,
    is_syncing: bool,
    keys: u64,
    full_syncs: u64,
}

impl Follower {
    /// Starts to follow the server that `options` name, with their database and namespace.
    ///
    /// # Errors
    /// If the server cannot be reached. A later outage only shows as lag.
    pub fn start(
        options: impl Into<Options>,
        cache: &impl Servable<Value = Value>,
    ) -> Result<Self> {
        let options = options.into();
        let mut selection = Selection::new(options.names()?.namespace(), b"", b"*")?;
        selection.keeps_side_keys = false;
        let plan = Plan {
            selection,
            skip: Skip::default(),
            overwrites: true,
            prunes: true,
            patience: Duration::MAX,
            note: Box::new(|_| ()),
        };
        Self::launch(Servers::connect(options)?, Box::new(backend::of_values(cache)), plan)
    }

    #[doc(hidden)]
    pub fn between(source: Servers, target: Arc<Servers>, plan: Plan) -> Result<Self> {
        Self::launch(source, Box::new(target), plan)
    }

    fn launch(source: Servers, target: Box<dyn Target>, plan: Plan) -> Result<Self> {
        let (mut worker, shared) = (
            Worker::new(Sources::start(source, plan.skip)?, target, plan)?,
            Arc::<Shared>::default(),
        );
        shared.state.lock().is_syncing = true;
        let own = shared.clone();
        let work = move || {
            let outcome =
                std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| worker.run(&own)));
            own.state.lock().failure = outcome
                .unwrap_or_else(|_| {
                    Err(Error::new(ErrorKind::Refused, "a write to the copy panicked"))
                })
                .err();
            if own.state.lock().failure.is_some() {
                worker.sources.stop();
            }
            own.changed.notify_all();
            worker
        };
        Ok(Self {
            shared,
            thread: Some(thread::Builder::new().name("slotwise-follow".into()).spawn(work)?),
        })
    }

    /// How far it has come.
    ///
    /// # Errors
    /// If it has stopped, because the server refuses it or has run a command that it cannot replay.
    pub fn status(&self) -> Result<FollowerStatus> {
        let State { failure, whole_at, lag, is_syncing, keys, full_syncs, .. } =
            &*self.shared.state.lock();
        // The source is asked ten times a second, so only a longer wait shows lag.
        let lag =
            whole_at.map(|at| at.elapsed().saturating_sub(Duration::from_millis(200)).max(*lag));
        failure.clone().map_or(
            Ok(FollowerStatus {
                is_syncing: *is_syncing,
                keys: *keys,
                lag,
                full_syncs: *full_syncs,
            }),
            Err,
        )
    }

    /// Waits until the copy has all that the source has now.
    ///
    /// # Errors
    /// As [`status`](Self::status), or with [`ErrorKind::Unreachable`] after `timeout`.
    pub fn catch_up(&self, timeout: Duration) -> Result<()> {
        let (now, mut state) = (Some(Instant::now()), self.shared.state.lock());
        self.shared.changed.wait_while_for(
            &mut state,
            |it| it.failure.is_none() && it.whole_at < now,
            timeout,
        );
        let late = || {
            Error::new(
                ErrorKind::Unreachable,
                format!("the copy has not caught up within {timeout:?}"),
            )
        };
        state.failure.clone().or((state.whole_at < now).then(late)).map_or(Ok(()), Err)
    }

    /// Applies what the source has now, and writes no more. Then `check` may name keys that differ, and
    /// gets back those of them that the source has not changed meanwhile.
    #[doc(hidden)]
    pub fn finish(
        mut self,
        check: impl FnOnce() -> Result<Vec<Vec<u8>>>,
    ) -> Result<(Stock, Vec<Vec<u8>>)> {
        self.shared.state.lock().finish_at = Some(Instant::now());
        let mut worker = self
            .thread
            .take()
            .and_then(|thread| thread.join().ok())
            .expect("it catches its panics");
        self.status()?;
        let (stock, mut different) = (worker.take_stock()?, check()?);
        if !different.is_empty() {
            let changed = worker.changed_since()?;
            different.retain(|name| !changed.contains(name));
        }
        Ok((stock, different))
    }
}

impl Drop for Follower {
    fn drop(&mut self) {
        self.shared.state.lock().is_stopped = true;
        self.thread.take().into_iter().for_each(|thread| _ = thread.join());
    }
}

impl fmt::Debug for Follower {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Follower").field(&self.status()).finish()
    }
}
