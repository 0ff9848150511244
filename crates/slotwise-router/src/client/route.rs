//! Where a call goes after it has been refused. This decides; the caller does the waiting.

use std::{
    fmt,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use slotwise_core::{Error, Result, Slot};

use super::map::RouteMap;
use crate::{NodeId, Refusal, control::Shared, node::Mode};

/// Every so many MOVEDs, the whole map is fetched again.
const MOVES_PER_REFRESH: u64 = 4;
/// After this many redirects in a row, the nodes disagree, and only waiting helps.
const REDIRECTS_IN_A_ROW: u32 = 8;
const FIRST_BACKOFF: Duration = Duration::from_micros(50);
const LONGEST_BACKOFF: Duration = Duration::from_millis(20);
/// How many of a call's last stops its error names.
const TRAIL: usize = 4;

/// How often a [`Client`](crate::Client) has been turned away.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct RouteStats {
    /// MOVED answers.
    pub moved: u64,
    /// ASK answers.
    pub ask: u64,
    /// TRYAGAIN answers, and writes that were paused.
    pub try_again: u64,
    /// CLUSTERDOWN answers.
    pub cluster_down: u64,
    /// Requests to a dead or paused node.
    pub unreachable: u64,
    /// Times that the whole slot map was fetched again.
    pub refreshes: u64,
}

#[derive(Default)]
struct Counters {
    moved: AtomicU64,
    ask: AtomicU64,
    try_again: AtomicU64,
    cluster_down: AtomicU64,
    unreachable: AtomicU64,
    refreshes: AtomicU64,
}

/// The slot maps that a client shares with its clones.
#[derive(Clone)]
pub(super) struct Routes {
    writes: RouteMap,
    /// The same map, unless reads go to replicas.
    reads: RouteMap,
    read_only: bool,
    counters: Arc<Counters>,
}

impl Routes {
    pub fn new<V: Send + Sync + 'static>(cluster: &Shared<V>) -> Self {
        let writes = RouteMap::new();
        writes.point_at_masters(cluster);
        Self { reads: writes.clone(), writes, read_only: false, counters: Arc::default() }
    }

    pub fn reading_from_replicas<V: Send + Sync + 'static>(self, cluster: &Shared<V>) -> Self {
        let reads = RouteMap::new();
        reads.point_at_replicas(cluster);
        Self { reads, read_only: true, ..self }
    }

    /// The same routes with reads going to masters, if they do not already.
    pub fn back_to_masters(&self) -> Option<Self> {
        self.read_only.then(|| Self {
            reads: self.writes.clone(),
            read_only: false,
            ..self.clone()
        })
    }

    #[inline(always)]
    pub fn map(&self, at_master: bool) -> &RouteMap {
        if at_master { &self.writes } else { &self.reads }
    }

    #[inline(always)]
    pub fn node_index(&self, slot: Slot, at_master: bool) -> usize {
        self.map(at_master).node_index(slot)
    }

    #[inline(always)]
    pub fn mode(&self, at_master: bool) -> Mode {
        Mode::new(false, self.read_only && !at_master)
    }

    pub fn stats(&self) -> RouteStats {
        let counters = &self.counters;
        RouteStats {
            moved: counters.moved.load(Relaxed),
            ask: counters.ask.load(Relaxed),
            try_again: counters.try_again.load(Relaxed),
            cluster_down: counters.cluster_down.load(Relaxed),
            unreachable: counters.unreachable.load(Relaxed),
            refreshes: counters.refreshes.load(Relaxed),
        }
    }

    fn refresh<V: Send + Sync + 'static>(&self, cluster: &Shared<V>) {
        self.counters.refreshes.fetch_add(1, Relaxed);
        self.writes.point_at_masters(cluster);
        if self.read_only {
            self.reads.point_at_replicas(cluster);
        }
    }
}

/// One call's way through the cluster.
pub(super) struct Route<'a, V> {
    cluster: &'a Shared<V>,
    routes: &'a Routes,
    slot: Slot,
    at_master: bool,
    /// Where to try next, and how.
    pub node_index: usize,
    pub mode: Mode,
    /// The target of the last ASK, and how many imports it had begun by then.
    asked: Option<(NodeId, u64)>,
    redirects: u32,
    backoff: Duration,
    trail: Vec<(NodeId, Refusal)>,
}

impl<'a, V: Send + Sync + 'static> Route<'a, V> {
    pub fn new(cluster: &'a Shared<V>, routes: &'a Routes, slot: Slot, at_master: bool) -> Self {
        let (node_index, mode) = (routes.node_index(slot, at_master), routes.mode(at_master));
        let (asked, trail) = (None, Vec::new());
        Self {
            cluster,
            routes,
            slot,
            at_master,
            node_index,
            mode,
            asked,
            redirects: 0,
            backoff: FIRST_BACKOFF,
            trail,
        }
    }

    /// Chooses the next node. If it returns a time, wait that long and [`resume`](Self::resume).
    pub fn refused(&mut self, refusal: Refusal) -> Result<Option<Duration>> {
        let (counters, from) = (&self.routes.counters, self.cluster.nodes.at(self.node_index).id());
        self.trail.drain(..self.trail.len().saturating_sub(TRAIL - 1));
        self.trail.push((from, refusal));
        self.mode = self.routes.mode(self.at_master);
        let asked = self.asked.take();
        let is_redirected = match refusal {
            Refusal::Moved { owner, .. } => {
                if (counters.moved.fetch_add(1, Relaxed) + 1).is_multiple_of(MOVES_PER_REFRESH) {
                    self.routes.refresh(self.cluster);
                }
                self.routes.map(self.at_master).set(self.slot, owner);
                self.node_index = owner.index();
                true
            }
            Refusal::Ask { target, .. } => {
                // By the time it is followed, an ASK may belong to an earlier move of the slot. So
                // the source is asked twice, and the target refuses if it has begun one since.
                match asked.filter(|asked| asked.0 == target) {
                    None => self.asked = Some((target, self.cluster.nodes.get(target).imports())),
                    Some((_, imports)) => {
                        counters.ask.fetch_add(1, Relaxed);
                        (self.mode.asking, self.mode.imports) = (true, Some(imports));
                        self.node_index = target.index();
                    }
                }
                true
            }
            Refusal::TryAgain | Refusal::WritesPaused => {
                counters.try_again.fetch_add(1, Relaxed);
                false
            }
            Refusal::ClusterDown | Refusal::SlotNotServed => {
                counters.cluster_down.fetch_add(1, Relaxed);
                self.find_master()
            }
            Refusal::Unreachable => {
                counters.unreachable.fetch_add(1, Relaxed);
                self.find_master()
            }
            // A server has the slot, but was not serving it just now: it is changing sides.
            Refusal::Elsewhere { .. } => self.find_master(),
            Refusal::NoReplicas | Refusal::CrossSlot => {
                return Err(refusal.into());
            }
        };
        self.redirects += 1;
        if is_redirected && self.redirects < REDIRECTS_IN_A_ROW {
            return Ok(None);
        }
        let longer = (self.backoff * 2).min(LONGEST_BACKOFF);
        Ok(Some(std::mem::replace(&mut self.backoff, longer)))
    }

    /// Starts over after a wait.
    pub fn resume(&mut self) {
        (self.redirects, self.asked) = (0, None);
        self.node_index = self.routes.node_index(self.slot, self.at_master);
        self.mode = self.routes.mode(self.at_master);
        self.find_master();
    }

    /// The error of a call that has waited as long as it may.
    pub fn give_up(&self, max_wait: Duration) -> Error {
        let stop = |(node, refusal): &(NodeId, Refusal)| format!("{node:.8} ({refusal})");
        let mut stops: Vec<_> = self.trail.iter().map(stop).collect();
        stops.dedup();
        let last = self.trail.last().map_or(Refusal::Unreachable, |stop| stop.1);
        let message = format!(
            "slot {} was not served within {max_wait:?}, and the call had no effect. It last went \
             to {}. Try again, wait longer, or see what Cluster::check says",
            self.slot,
            stops.join(", then "),
        );
        Error::with_source(last.kind(), message, last)
    }

    /// Asks the best informed node for the slot's master, and says whether that is news.
    fn find_master(&mut self) -> bool {
        let master = self.cluster.nodes.best_informed().and_then(|node| {
            let view = node.view.lock();
            view.gossip.layout().master(view.gossip.layout().owner(self.slot)?)
        });
        let Some(master) = master.filter(|master| master.index() != self.node_index) else {
            return false;
        };
        if self.routes.node_index(self.slot, true) != master.index() {
            self.routes.refresh(self.cluster);
        }
        self.node_index = master.index();
        true
    }
}

impl fmt::Display for RouteStats {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { moved, ask, try_again, cluster_down, unreachable, refreshes } = self;
        write!(
            f,
            "{moved} MOVED, {ask} ASK, {try_again} TRYAGAIN, {cluster_down} CLUSTERDOWN, \
             {unreachable} unanswered, {refreshes} refreshes of the map"
        )
    }
}
