//! What all handles to one cluster share.

use std::{
    collections::BTreeSet,
    sync::Arc,
    thread::Thread,
    time::{Duration, Instant, SystemTime},
};

use parking_lot::ReentrantMutex;
use slotwise_core::{
    Clock, ManualClock,
    raw::{
        Store, StoreConfig, WallOffset,
        sync::{Mutex, MutexGuard},
    },
};

use super::{Control, Inside, Timers};
use crate::{
    NodeId, ShardId, Topology,
    membership::{Members, Roster},
    node::{DeferredDrops, LocalNode, NodeTable, View},
    ownership::Ownership,
    remote::Remotes,
    replication::ReplicationState,
    settings::Settings,
    traffic::Traffic,
};

pub(crate) struct Shared<V> {
    pub config: Arc<StoreConfig<V>>,
    pub settings: Settings,
    pub traffic: Traffic,
    pub remotes: Remotes<V>,
    pub replication: ReplicationState<V>,
    pub nodes: NodeTable<V>,
    /// Held while a batch of keys changes shards, and while keys are counted.
    move_count_lock: ReentrantMutex<()>,
    /// Its lock is that of the control plane. The other parts are locked only under it.
    timers: Mutex<Timers>,
    roster: Mutex<Roster>,
    drained: Mutex<BTreeSet<ShardId>>,
}

impl<V: Send + Sync + 'static> Shared<V> {
    pub(super) fn new(
        config: Arc<StoreConfig<V>>,
        settings: Settings,
        traffic: Traffic,
        seed: u64,
    ) -> Self {
        let clock_reading = WallOffset::NONE.system_time(config.now());
        Self {
            config,
            settings,
            traffic,
            remotes: Remotes::new(),
            replication: ReplicationState::new(),
            nodes: NodeTable::new(),
            move_count_lock: ReentrantMutex::new(()),
            timers: Mutex::new(Timers { clock_reading, next_tick: 0 }),
            roster: Mutex::new(Roster::new(seed)),
            drained: Mutex::default(),
        }
    }

    /// Locks the control plane. Unless the cluster is stepped by hand, that brings it up to date.
    pub fn control(&self) -> Control<'_, V> {
        let mut control = self.lock_parts(self.enter(), self.timers.lock());
        if !self.settings.is_manual {
            control.catch_up();
        }
        control
    }

    /// [`control`](Self::control) and [`settle`](Control::settle), for a caller with a deadline.
    /// It waits at most `limit` for the lock, and leaves a full sync to the driver.
    pub fn settled_within(&self, limit: Duration) -> Option<Control<'_, V>> {
        if self.settings.is_manual {
            return Some(self.control().settled());
        }
        let mut control = self.lock_parts(self.enter(), self.timers.try_lock_for(limit)?);
        if !cfg!(shuttle) && control.replication.is_full_sync_due(&control.members) {
            self.wake_driver();
            return Some(control);
        }
        control.catch_up();
        Some(control.settled())
    }

    fn enter(&self) -> Inside {
        self.assert_not_reentered();
        Inside::enter(std::ptr::from_ref(self).addr())
    }

    fn lock_parts<'a>(&'a self, inside: Inside, timers: MutexGuard<'a, Timers>) -> Control<'a, V> {
        let (roster, deferred) = (self.roster.lock(), DeferredDrops::default());
        Control {
            shared: self,
            timers,
            members: Members {
                config: &self.config,
                table: &self.nodes,
                settings: &self.settings,
                roster,
                deferred,
            },
            replication: self.replication.lock(),
            ownership: Ownership { remotes: &self.remotes, drained: self.drained.lock() },
            _inside: inside,
        }
    }

    /// Waits about this long, which in a manual cluster is to step it. Returns how long it was.
    pub fn wait(&self, duration: Duration) -> Duration {
        if self.settings.is_manual {
            // The cluster's own time counts whole milliseconds.
            let duration = Duration::from_millis(duration.as_millis().max(1) as u64);
            self.control().advance(duration);
            duration
        } else if cfg!(shuttle) {
            slotwise_core::raw::sync::yield_now();
            duration
        } else {
            let start = Instant::now();
            std::thread::sleep(duration);
            start.elapsed()
        }
    }

    pub fn wake_driver(&self) {
        self.replication.driver.get().into_iter().for_each(Thread::unpark);
    }

    /// Gives a new node its place in the table.
    pub(super) fn install(&self, node: NodeId, view: View) {
        match self.nodes.entry(node).get() {
            Some(local) => local.reassign(view),
            None => {
                let Settings { backlog, reads_when_down, .. } = self.settings;
                let store = Store::new(Arc::clone(&self.config));
                let local = LocalNode::new(store, view, backlog, reads_when_down);
                self.nodes.entry(node).get_or_init(|| local);
            }
        }
    }

    /// The best view of shards and roles, got without the control plane's lock.
    pub fn best_topology(&self) -> Topology {
        self.assert_not_reentered();
        self.nodes.best_informed().expect("a cluster has a node").view.lock().gossip.topology(0)
    }

    /// Each shard's master, by the best view.
    pub fn masters(&self) -> impl Iterator<Item = &LocalNode<V>> {
        let masters = self.best_topology().shards.into_iter().filter_map(|shard| shard.master);
        masters.map(|master| self.nodes.get(master))
    }

    /// Until the guard is dropped, nobody counts keys and this thread calls no listener.
    pub fn begin_batch(&self) -> (impl Drop, impl Drop) {
        self.assert_not_reentered();
        (self.move_count_lock.lock(), self.config.defer_listener())
    }

    /// The sum of a figure over the masters, between two batches of any move.
    pub fn total(&self, figure: impl Fn(&Store<V>) -> usize) -> usize {
        self.assert_not_reentered();
        // A value's `Drop` may be asking, under the lock that a batch is waiting for.
        let is_inside = Inside::is_in(std::ptr::from_ref(self).addr());
        let _between_batches = (!is_inside).then(|| self.move_count_lock.lock());
        self.masters().map(|master| figure(&master.store)).sum()
    }

    pub fn is_ticking(&self) -> bool {
        self.settings.is_manual || self.replication.driver.get().is_some()
    }

    pub fn now(&self) -> SystemTime {
        WallOffset::NONE.system_time(self.config.now())
    }

    pub fn manual_clock(&self) -> Option<&ManualClock> {
        self.config.options().clock.as_deref().and_then(Clock::as_manual)
    }

    fn assert_not_reentered(&self) {
        if let Some(local) = self.nodes.iter().next() {
            local.store.assert_not_reentered();
        }
    }
}
