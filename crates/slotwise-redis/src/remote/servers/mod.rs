//! Commands for a cluster of servers: each goes to the node that has its slot.

mod commands;
mod counter;
mod deadlines;
#[cfg(feature = "server")]
mod following;
mod libraries;
mod listing;
mod map;
mod pipeline;
mod records;
mod scanner;
mod survey;
mod tag_index;
mod transaction;
mod watch;

use std::{fmt, sync::Arc, time::Duration};

#[cfg(feature = "server")]
pub use following::{Position, Update};
use slotwise_core::{Error, ErrorKind, Result};
pub use survey::Unlisted;
pub(super) use watch::Watched;

use self::{map::SlotMap, scanner::Scanner, tag_index::TagIndex};
use super::{
    Options,
    failure::{self, Patience, Reason},
    net::{Common, runtime},
};

/// The node that is asked for the slot map may be one that has stalled.
const WAIT_FOR_MAP: Duration = Duration::from_millis(200);

/// A real cluster, or a standalone server as a cluster of one.
pub struct Servers {
    options: Options,
    pub(super) map: Arc<SlotMap>,
    /// Whether these are a shard's servers. Those must be Redis 7.0 or later, and their clocks may
    /// be read by writing to them, if there is no other way.
    is_shard: bool,
    scanner: tokio::sync::Mutex<Scanner>,
    tag_index: Option<TagIndex>,
}

impl Servers {
    /// Asks the seeds in turn for the slot map, until one answers.
    pub fn connect(options: Options) -> Result<Self> {
        let servers = Self::new(options, false)?;
        runtime::block_on(servers.wait_for_map()).map(|()| servers)
    }

    /// It connects to nothing yet.
    pub(super) fn new(options: Options, is_shard: bool) -> Result<Self> {
        let (seeds, names) = (options.seeds()?, options.names()?);
        let (has_breaker, tracking) = (options.has_breaker(), options.tracking());
        runtime::start()?;
        let common = Arc::new(Common { has_breaker, tracking, ..Common::default() });
        let (map, tag_index) = (SlotMap::new(seeds, common, is_shard), TagIndex::new(names));
        let tag_index = options.indexes_tags.then_some(tag_index);
        Ok(Self { options, map, is_shard, scanner: Default::default(), tag_index })
    }

    /// A server that is there but busy is waited for. A wrong address fails at once.
    pub(super) async fn wait_for_map(&self) -> Result<()> {
        let mut patience = self.patience();
        loop {
            match self.map.discover().await {
                Err(error) if Reason::of(&error).is_some() && patience.allows(&error) => {
                    runtime::sleep(patience.next_pause()).await;
                }
                outcome => return outcome,
            }
        }
    }

    /// Whether this is a cluster rather than a standalone server.
    pub fn is_cluster(&self) -> bool {
        self.map.is_cluster()
    }

    /// Whether the URL chooses a database.
    pub fn names_database(&self) -> bool {
        self.options.names_database()
    }

    /// The number of the database in use.
    pub fn database(&self) -> u64 {
        self.map.nodes()[0].address.database.unsigned_abs()
    }

    /// The address of one node, for messages.
    pub fn name(&self) -> String {
        self.map.nodes()[0].to_string()
    }

    fn patience(&self) -> Patience {
        Patience::new(self.options.retry_for, self.map.common.has_breaker)
    }

    /// Runs `call` until it gives something other than a failure that may pass.
    pub(super) async fn persist<T, F: Future<Output = Result<T>>>(
        &self,
        mut call: impl FnMut() -> F,
    ) -> Result<T> {
        self.map.discover().await?;
        let mut patience = self.patience();
        loop {
            match call().await {
                Err(error) if patience.allows(&error) => {}
                outcome => return outcome.inspect_err(|error| self.gave_up(error)),
            }
            self.prepare_retry(&mut patience, true).await;
        }
    }

    async fn prepare_retry(&self, patience: &mut Patience, is_map_stale: bool) {
        Box::pin(async {
            runtime::sleep(patience.next_pause()).await;
            if is_map_stale && runtime::within(WAIT_FOR_MAP, self.map.refresh()).await.is_none() {
                self.map.refresh_soon();
            }
        })
        .await;
    }

    /// The next call may fare better at another node.
    fn gave_up(&self, error: &Error) {
        if failure::may_pass(error) || error.kind() == ErrorKind::OutcomeUnknown {
            self.map.refresh_soon();
        }
    }
}

impl fmt::Debug for Servers {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Servers")
            .field("options", &self.options)
            .field("nodes", &self.map.nodes())
            .finish_non_exhaustive()
    }
}
