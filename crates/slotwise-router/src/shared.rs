//! What all handles to one cluster share.

use std::{
    sync::{Arc, OnceLock, Weak},
    thread::Thread,
    time::{Duration, Instant, SystemTime},
};

use parking_lot::ReentrantMutex;
use slotwise_core::{
    Clock, ManualClock, Result,
    raw::{Store, StoreConfig, WallOffset, sync::Mutex},
};

use crate::{
    NodeId, Topology,
    control::{Control, Driver, Inside, State},
    gossip::{Millis, Rules},
    node::{DeferredDrops, LocalNode, NodeTable, View},
    remote::Remotes,
    replication::{Copier, Recorder},
    traffic::Traffic,
};

#[derive(Clone, Copy, Debug)]
pub(crate) struct Settings {
    pub rules: Rules,
    /// How many replicas a new shard gets.
    pub replicas: usize,
    /// How many replicas a write needs, and how lately each must have acknowledged.
    pub min_replicas: Option<(usize, Millis)>,
    pub reads_when_down: bool,
    pub backlog: u64,
    pub max_wait: Duration,
    pub is_manual: bool,
}

pub(crate) struct Shared<V> {
    pub config: Arc<StoreConfig<V>>,
    pub settings: Settings,
    pub traffic: Traffic,
    pub remotes: Remotes<V>,
    /// Set when the first replica is added.
    pub copier: OnceLock<Copier<V>>,
    pub driver: Arc<OnceLock<Thread>>,
    pub nodes: NodeTable<V>,
    /// Held while a batch of keys changes shards, and while keys are counted.
    move_count_lock: ReentrantMutex<()>,
    control: Mutex<State>,
}

/// Keeps a cluster, and its driver, alive.
pub(crate) struct Handle<V> {
    driver: Arc<Driver>,
    shared: Arc<Shared<V>>,
}

impl<V: Send + Sync + 'static> Handle<V> {
    pub fn new(
        config: Arc<StoreConfig<V>>,
        settings: Settings,
        traffic: Traffic,
        seed: u64,
    ) -> Self {
        let shared = Shared {
            control: Mutex::new(State::new(seed, WallOffset::NONE.system_time(config.now()))),
            move_count_lock: ReentrantMutex::new(()),
            config,
            settings,
            traffic,
            remotes: Remotes::new(),
            copier: OnceLock::new(),
            driver: Arc::default(),
            nodes: NodeTable::new(),
        };
        Self { driver: Arc::default(), shared: Arc::new(shared) }
    }

    /// Carries out an operator's call, and lets the nodes hear of it.
    pub fn operate<R>(&self, call: impl FnOnce(&mut Control<'_, V>) -> Result<R>) -> Result<R> {
        let mut control = self.control();
        let result = call(&mut control);
        control.settle();
        result
    }

    /// Readies the cluster for its first replica.
    pub fn allow_replicas(&self) -> Result<&Self>
    where
        V: Clone,
    {
        self.copier.get_or_init(Copier::new);
        self.keep_time()
    }

    /// Makes sure that time is kept, ahead of a call whose consequences take time.
    pub fn keep_time(&self) -> Result<&Self> {
        let _control = self.control();
        self.driver.start(&self.shared).map(|()| self)
    }
}

pub(crate) struct WeakHandle<V> {
    driver: Weak<Driver>,
    shared: Weak<Shared<V>>,
}

impl<V> Handle<V> {
    pub fn downgrade(&self) -> WeakHandle<V> {
        WeakHandle { driver: Arc::downgrade(&self.driver), shared: Arc::downgrade(&self.shared) }
    }
}

impl<V> WeakHandle<V> {
    pub fn upgrade(&self) -> Option<Handle<V>> {
        Some(Handle { driver: self.driver.upgrade()?, shared: self.shared.upgrade()? })
    }
}

impl<V> Clone for WeakHandle<V> {
    fn clone(&self) -> Self {
        Self { driver: self.driver.clone(), shared: self.shared.clone() }
    }
}

impl<V> Clone for Handle<V> {
    fn clone(&self) -> Self {
        Self { driver: Arc::clone(&self.driver), shared: Arc::clone(&self.shared) }
    }
}

impl<V> std::ops::Deref for Handle<V> {
    type Target = Shared<V>;

    #[inline(always)]
    fn deref(&self) -> &Shared<V> {
        &self.shared
    }
}

impl<V: Send + Sync + 'static> Shared<V> {
    /// Locks the control plane. Unless the cluster is stepped by hand, that brings it up to date.
    pub fn control(&self) -> Control<'_, V> {
        self.assert_not_reentered();
        let inside = Inside::enter(std::ptr::from_ref(self).addr());
        let state = self.control.lock();
        let mut control =
            Control { shared: self, state, _inside: inside, deferred: DeferredDrops::default() };
        if !self.settings.is_manual {
            control.catch_up();
        }
        control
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
        self.driver.get().into_iter().for_each(Thread::unpark);
    }

    /// Gives a new node its server.
    pub fn seat(&self, node: NodeId, view: View) {
        match self.nodes.entry(node).get() {
            Some(server) => server.reassign(view),
            None => {
                let Settings { backlog, reads_when_down, .. } = self.settings;
                let store = Store::new(Arc::clone(&self.config));
                let server = LocalNode::new(store, view, backlog, reads_when_down);
                self.nodes.entry(node).get_or_init(|| server);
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
        let _census = (!is_inside).then(|| self.move_count_lock.lock());
        self.masters().map(|master| figure(&master.store)).sum()
    }

    pub fn is_ticking(&self) -> bool {
        self.settings.is_manual || self.driver.get().is_some()
    }

    pub fn now(&self) -> SystemTime {
        WallOffset::NONE.system_time(self.config.now())
    }

    pub fn manual_clock(&self) -> Option<&ManualClock> {
        self.config.options().clock.as_deref().and_then(Clock::as_manual)
    }

    pub fn copier(&self) -> &Copier<V> {
        self.copier.get().expect("every call that adds a replica sets it")
    }

    pub fn recorder_for(&self, node: &LocalNode<V>) -> Recorder<V> {
        let (log, store) = (Arc::clone(&node.log), Arc::downgrade(&node.store));
        Recorder { log, store, copy: self.copier().value, driver: Arc::clone(&self.driver) }
    }

    fn assert_not_reentered(&self) {
        if let Some(server) = self.nodes.iter().next() {
            server.store.assert_not_reentered();
        }
    }
}

/// Measures a wait against its limit. A manual cluster counts the time that it is stepped.
/// Any other counts real time, including the time between sleeps.
pub(crate) struct Timeout<'a, V> {
    cluster: &'a Shared<V>,
    limit: Duration,
    start: Option<Instant>,
    slept: Duration,
}

impl<'a, V: Send + Sync + 'static> Timeout<'a, V> {
    pub fn start(cluster: &'a Shared<V>, limit: Duration) -> Self {
        let start = (!cluster.settings.is_manual && !cfg!(shuttle)).then(Instant::now);
        Self { cluster, limit, start, slept: Duration::ZERO }
    }

    pub fn elapsed(&self) -> Duration {
        self.start.map_or(self.slept, |start| start.elapsed())
    }

    /// Sleeps for `pause`, or until the limit. Returns false, at once, if the limit has passed.
    pub fn sleep(&mut self, pause: Duration) -> bool {
        let left = self.limit.saturating_sub(self.elapsed());
        if !left.is_zero() {
            self.slept += self.cluster.wait(pause.min(left));
        }
        !left.is_zero()
    }
}
