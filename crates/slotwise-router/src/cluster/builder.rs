use std::{fmt, sync::Arc, time::Duration};

use slotwise_core::{
    Bincode, Codec, ManualClock, Result,
    raw::{Options, StoreConfig},
};

use crate::{
    Client, Cluster, SlotSet,
    backlog::Copier,
    control::Handle,
    errors::invalid,
    gossip::{Millis, Rules},
    ids::MAX_NODES,
    remote::protocol::{Connect, Remote},
    settings::Settings,
    slots::even_ranges,
    traffic::Traffic,
};

const NODE_TIMEOUTS: std::ops::RangeInclusive<Duration> =
    Duration::from_millis(10)..=Duration::from_secs(3600);

/// Configures a [`Cluster`]. Every option may be left out. Those of a cache apply to each shard.
pub struct ClusterBuilder<V, C = Bincode> {
    pub(super) options: Options<V>,
    pub(super) copier: Option<Copier<V>>,
    shape: Shape,
    pub(super) servers: Vec<Arc<dyn Remote>>,
    codec: C,
}

#[derive(Debug)]
struct Shape {
    shards: usize,
    replicas: usize,
    node_timeout: Duration,
    require_full_coverage: bool,
    reads_when_down: bool,
    replica_validity_factor: u32,
    min_replicas: Option<(usize, Duration)>,
    backlog: usize,
    max_wait: Option<Duration>,
    sample_one_in: Option<u32>,
    is_manual: bool,
}

impl<V: Send + Sync + 'static, C> ClusterBuilder<V, C> {
    slotwise_core::builder_options!(V);

    /// Starts with this many shards, which share the slots evenly. The default is 3, the fewest
    /// that can outvote a dead master.
    #[must_use]
    pub fn shards(mut self, shards: usize) -> Self {
        self.shape.shards = shards;
        self
    }

    /// Gives each shard, now and later, this many replicas. The default is none.
    ///
    /// Replicas live in this process, and **do not survive it**. A [folder](Self::open) does.
    #[must_use]
    pub fn replicas(mut self, replicas: usize) -> Self
    where
        V: Clone,
    {
        self.shape.replicas = replicas;
        self.copier = (replicas > 0).then(Copier::new);
        self
    }

    /// How long a node may be silent before it is suspected: from 10 ms to an hour, 1 s by default.
    #[must_use]
    pub fn node_timeout(mut self, timeout: Duration) -> Self {
        self.shape.node_timeout = timeout;
        self
    }

    /// Whether one slot without a live master takes the whole cluster down, as it does by default.
    #[must_use]
    pub fn require_full_coverage(mut self, required: bool) -> Self {
        self.shape.require_full_coverage = required;
        self
    }

    /// Whether a node that is down still serves reads of its own slots. By default it does not.
    #[must_use]
    pub fn allow_reads_when_down(mut self, allowed: bool) -> Self {
        self.shape.reads_when_down = allowed;
        self
    }

    /// A replica stands for election only if its master fed it within 10 s plus `factor + 1` node
    /// timeouts. The default is 10, and 0 lets any replica stand.
    #[must_use]
    pub fn replica_validity_factor(mut self, factor: u32) -> Self {
        self.shape.replica_validity_factor = factor;
        self
    }

    /// Masters refuse writes unless this many replicas have acknowledged within `max_lag`.
    #[must_use]
    pub fn min_replicas_to_write(mut self, replicas: usize, max_lag: Duration) -> Self {
        self.shape.min_replicas = Some((replicas, max_lag));
        self
    }

    /// The bytes of changes that a master keeps for a replica that lags, 64 MiB by default. One
    /// that falls further behind copies everything again. Values weigh as for `max_bytes`.
    #[must_use]
    pub fn replication_backlog(mut self, bytes: usize) -> Self {
        self.shape.backlog = bytes;
        self
    }

    /// How long a client's call may wait for a move or a failover. The default is three node
    /// timeouts and 2 s.
    #[must_use]
    pub fn max_wait(mut self, max_wait: Duration) -> Self {
        self.shape.max_wait = Some(max_wait);
        self
    }

    /// Counts one request in this many for the views of traffic, or none if it is 0. The default is
    /// 1024, and 1 in a [`manual`](Self::manual) cluster.
    #[must_use]
    pub fn sample_traffic(mut self, one_in: u32) -> Self {
        self.shape.sample_one_in = Some(one_in);
        self
    }

    /// Starts no thread: nothing happens until [`Cluster::advance`] or [`Cluster::step`] is called,
    /// or a client has to wait. Unless given a [`clock`](Self::clock), it gets a manual one.
    #[must_use]
    pub fn manual(mut self) -> Self {
        self.shape.is_manual = true;
        self
    }

    /// Fixes the node ids, the tables' hash and every random choice, so that a manual cluster that
    /// one thread drives has the same history each time. This is for tests.
    #[must_use]
    pub fn seed(mut self, seed: u64) -> Self {
        self.options.seed = Some(seed);
        self
    }

    /// Serializes values with `codec`, in dumps, snapshots and a folder.
    #[must_use]
    pub fn codec<D>(self, codec: D) -> ClusterBuilder<V, D> {
        let Self { options, copier, shape, servers, .. } = self;
        ClusterBuilder { options, copier, shape, servers, codec }
    }

    /// Builds the cluster. When it returns, all nodes agree and every slot is served.
    ///
    /// # Errors
    /// If there would be no shard or over 1024 nodes, or the node timeout is out of range.
    pub fn build(self) -> Result<Cluster<V, C>> {
        if !self.servers.is_empty() {
            return Err(invalid("`remote` is for `open`: call add_remote on the cluster instead"));
        }
        let shards = self.shape.shards;
        let cluster = self.without_nodes()?;
        cluster.add_first_shards(shards)?;
        cluster.add_first_replicas()?;
        cluster.finish_building().map(|()| cluster)
    }

    pub(super) fn first_shards(&self) -> usize {
        self.shape.shards
    }

    pub(super) fn without_nodes(mut self) -> Result<Cluster<V, C>> {
        let (is_manual, settings) = (self.shape.is_manual, self.shape.settings()?);
        if is_manual {
            self.options.clock.get_or_insert_with(|| Arc::new(ManualClock::new()));
        }
        let seed = self.options.seed.unwrap_or_else(|| fastrand::u64(..));
        let traffic =
            Traffic::new(self.shape.sample_one_in.unwrap_or(if is_manual { 1 } else { 1024 }));
        let handle = Handle::new(StoreConfig::new(self.options), settings, traffic, seed);
        if let Some(copier) = self.copier {
            handle.replication.copier.get_or_init(|| copier);
        }
        Ok(Cluster { handle, codec: Arc::new(self.codec) })
    }

    /// Builds a client with every slot on a Valkey or Redis. It is the long form of
    /// `slotwise::remote::connect`, takes the same URL or options, and needs the feature `remote`.
    ///
    /// The server bounds and evicts, so the options for shards, bounds and the listener have no effect.
    ///
    /// # Errors
    /// As for `connect` and [`Cluster::add_remote`].
    pub fn connect<R: Remote>(self, options: impl Connect<R>) -> Result<Client<V, C>>
    where
        C: Codec<V>,
    {
        let shape = Shape {
            shards: 1,
            replicas: 0,
            min_replicas: None,
            sample_one_in: Some(0),
            ..self.shape
        };
        let cluster = Self { shape, copier: None, ..self }.build()?;
        cluster.attach(SlotSet::all(), cluster.add_remote(options.connect()?)?)?;
        Ok(cluster.client())
    }
}

impl<V: Send + Sync + 'static, C> Cluster<V, C> {
    pub(super) fn add_first_shards(&self, shards: usize) -> Result<()> {
        let mut control = self.handle.control();
        for range in even_ranges(shards) {
            let shard = control.add_shard()?;
            control.assign(&SlotSet::range(range)?, shard)?;
            control.deliver();
        }
        Ok(())
    }

    pub(super) fn add_first_replicas(&self) -> Result<()> {
        let mut control = self.handle.control();
        for shard in control.members.shards() {
            for _ in 0..self.handle.settings.replicas {
                control.add_replica(shard)?;
                control.deliver();
            }
        }
        Ok(())
    }

    pub(super) fn finish_building(&self) -> Result<()> {
        let mut control = self.handle.control();
        control.settle();
        control.members.events.clear();
        let has_replicas = control.members.list.len() > control.members.shards().len();
        drop(control);
        if has_replicas { self.handle.keep_time().map(drop) } else { Ok(()) }
    }
}

impl Shape {
    fn settings(&self) -> Result<Settings> {
        let Self { shards, replicas, node_timeout, .. } = *self;
        if !(1..=MAX_NODES).contains(&shards.saturating_mul(replicas.saturating_add(1))) {
            return Err(invalid(format!(
                "{shards} shards with {replicas} replicas each: a cluster has 1 to {MAX_NODES} nodes"
            )));
        }
        if !NODE_TIMEOUTS.contains(&node_timeout) {
            let message =
                format!("a node timeout of {node_timeout:?} is not within {NODE_TIMEOUTS:?}");
            return Err(invalid(message));
        }
        let millis = |duration: Duration| duration.as_millis().try_into().unwrap_or(Millis::MAX);
        Ok(Settings {
            rules: Rules {
                node_timeout: millis(node_timeout),
                require_full_coverage: self.require_full_coverage,
                replica_validity_factor: self.replica_validity_factor,
            },
            replicas,
            min_replicas: self.min_replicas.map(|(count, max_lag)| (count, millis(max_lag))),
            reads_when_down: self.reads_when_down,
            backlog: self.backlog as u64,
            max_wait: self.max_wait.unwrap_or(3 * node_timeout + Duration::from_secs(2)),
            is_manual: self.is_manual,
        })
    }
}

impl<V> Default for ClusterBuilder<V> {
    fn default() -> Self {
        let shape = Shape {
            shards: 3,
            replicas: 0,
            node_timeout: Duration::from_secs(1),
            require_full_coverage: true,
            reads_when_down: false,
            replica_validity_factor: 10,
            min_replicas: None,
            backlog: 64 << 20,
            max_wait: None,
            sample_one_in: None,
            is_manual: false,
        };
        Self {
            options: Options::default(),
            copier: None,
            shape,
            servers: Vec::new(),
            codec: Bincode::default(),
        }
    }
}

impl<V, C> fmt::Debug for ClusterBuilder<V, C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("ClusterBuilder").field(&self.shape).field(&self.options).finish()
    }
}
