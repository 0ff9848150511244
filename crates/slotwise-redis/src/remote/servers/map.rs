//! Which server has which slot.

use std::{
    collections::HashSet,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use parking_lot::{Mutex, RwLock};
use redis::{ServerError, Value};
use slotwise_core::{Error, ErrorKind, Result, Slot};

use crate::remote::{
    failure::{self, Reason, says, understand},
    net::{
        Address, Common, Info, Link, Node,
        runtime::{self, Task},
    },
};

/// How often calls that have given up make the map be read again.
const REFRESH_PAUSE: Duration = Duration::from_millis(200);

pub struct SlotMap {
    pub common: Arc<Common>,
    seeds: Vec<Arc<Node>>,
    table: RwLock<Table>,
    reading: tokio::sync::Mutex<()>,
    background: Mutex<Option<Task>>,
    /// Whether the servers are older than Redis 7.0, and so lack PEXPIRETIME.
    is_old: AtomicBool,
    refuses_old: bool,
}

struct Table {
    /// They are asked for the map in this order.
    nodes: Vec<Arc<Node>>,
    /// A hint for each slot. A slot with no owner has any node, which says so when asked.
    owners: Vec<Arc<Node>>,
}

impl SlotMap {
    pub fn new(seeds: Vec<Address>, common: Arc<Common>, refuses_old: bool) -> Arc<Self> {
        let seeds = Vec::from_iter(seeds.into_iter().map(|seed| Node::new(seed, &common)));
        let table = Table { nodes: seeds.clone(), owners: vec![seeds[0].clone(); Slot::COUNT] };
        let (table, (reading, background, is_old)) = (RwLock::new(table), Default::default());
        Arc::new(Self { common, seeds, table, reading, background, is_old, refuses_old })
    }

    pub fn is_cluster(&self) -> bool {
        self.common.is_cluster.get() == Some(&true)
    }

    pub fn is_old(&self) -> bool {
        self.is_old.load(Relaxed)
    }

    pub fn nodes(&self) -> Vec<Arc<Node>> {
        self.table.read().nodes.clone()
    }

    pub fn owner(&self, slot: Slot) -> Arc<Node> {
        self.table.read().owners[usize::from(slot.index())].clone()
    }

    /// Every node that owns a slot, with the first of its slots.
    pub fn masters(&self) -> Vec<(Slot, Arc<Node>)> {
        let mut masters: Vec<(Slot, Arc<Node>)> = Vec::new();
        for (slot, owner) in Slot::all().zip(&self.table.read().owners) {
            if !masters.iter().rev().any(|(_, known)| Arc::ptr_eq(known, owner)) {
                masters.push((slot, owner.clone()));
            }
        }
        masters
    }

    /// Reads the map for the first time, unless that has been done.
    pub async fn discover(&self) -> Result<()> {
        if self.common.is_cluster.get().is_some() {
            return Ok(());
        }
        if let Some(error) =
            self.seeds.iter().map(|it| it.check_breaker().err()).reduce(Option::and).flatten()
        {
            return Err(error);
        }
        Box::pin(self.read_first()).await
    }

    async fn read_first(&self) -> Result<()> {
        let _reading = self.reading.lock().await;
        if self.common.is_cluster.get().is_some() {
            return Ok(());
        }
        let (is_cluster, name) = (self.read(true).await?, &self.seeds[0]);
        if !is_cluster && self.seeds.len() > 1 {
            let message = format!("{name} is not part of a cluster: give only its URL");
            return Err(Error::new(ErrorKind::InvalidArgument, message));
        }
        if self.refuses_old && self.is_old() {
            let message =
                format!("{name} is too old for a shard: use Valkey or Redis 7.0 or later");
            return Err(Error::new(ErrorKind::Unsupported, message));
        }
        self.common.is_cluster.get_or_init(|| is_cluster);
        Ok(())
    }

    /// Reads the map again. If nobody answers, the old one stays, and the next try will fail.
    pub async fn refresh(&self) {
        if let Some(_reading) = self.reading.try_lock().ok().filter(|_| self.is_cluster()) {
            _ = self.read(false).await;
        }
    }

    /// [`refresh`](Self::refresh) in the background.
    pub fn refresh_soon(self: &Arc<Self>) {
        let mut background = self.background.lock();
        if self.is_cluster() && background.as_ref().is_none_or(Task::is_finished) {
            let map = self.clone();
            *background = Some(runtime::spawn(async move {
                map.refresh().await;
                drop(map);
                runtime::sleep(REFRESH_PAUSE).await;
            }));
        }
    }

    /// Takes the map from the first node that has one. Returns whether it is a cluster's.
    async fn read(&self, may_be_standalone: bool) -> Result<bool> {
        let (mut failures, mut met_empty_node) = (Vec::new(), false);
        for node in self.nodes() {
            // The next to be asked is another, since this one's map may be out of date.
            self.table.write().nodes.sort_by_key(|other| Arc::ptr_eq(other, &node));
            match self.slot_ranges(&node).await {
                Ok(None) if may_be_standalone => return Ok(false),
                Ok(Some(ranges)) if !ranges.is_empty() => {
                    return self.adopt(ranges, &node).map(|()| true);
                }
                // It has left the cluster, or has not joined one yet.
                Ok(_) => met_empty_node = true,
                Err(error) => failures.push(error),
            }
        }
        if met_empty_node {
            return Ok(true);
        }
        let message = Vec::from_iter(failures.iter().map(Error::to_string)).join("; ");
        let is_busy = |error| Reason::of(error) == Some(Reason::NotServing);
        // A refused password says more than a seed that is down.
        Err(match failures.iter().find(|error| !failure::may_pass(error)) {
            Some(telling) => Error::new(telling.kind(), message),
            None if failures.iter().any(is_busy) => Reason::NotServing.error(message),
            None => Error::new(ErrorKind::Unreachable, message),
        })
    }

    /// A node's reply to CLUSTER SLOTS, unless it is a standalone server.
    async fn slot_ranges(&self, node: &Arc<Node>) -> Result<Option<Vec<Vec<Value>>>> {
        // HELLO is the one way to learn the mode that no ACL can forbid. Before Redis 6 there is
        // neither. PEXPIRETIME, with no key, only shows whether the command exists.
        let (mut link, mut questions) = (Link::spare(node).await?, redis::pipe());
        questions.cmd("HELLO").arg(2).cmd("PEXPIRETIME").cmd("CLUSTER").arg("SLOTS");
        let [hello, expiry, slots] =
            link.ask(&questions).await?.try_into().expect("one reply each");
        self.is_old.store(says(&expiry, "unknown command"), Relaxed);
        let hello_says = |mode: &str| {
            let field = ["mode", mode].map(|word| Value::BulkString(word.into()));
            hello.as_sequence().is_some_and(|fields| fields.chunks(2).any(|it| it == field))
        };
        if hello_says("standalone") || says(&slots, "cluster support disabled") {
            return Ok(None);
        }
        if !says(&slots, "unknown command") {
            return understand(failure::accepted(&link.node, slots)?).map(Some);
        }
        if hello_says("cluster")
            || Info::ask(&mut link, "cluster").await?.get("cluster_enabled") == Some("1")
        {
            let message = format!(
                "{} is part of a cluster, but its CLUSTER command is disabled, so the other nodes \
                 cannot be found",
                link.node
            );
            return Err(Error::new(ErrorKind::Unsupported, message));
        }
        Ok(None)
    }

    fn adopt(&self, ranges: Vec<Vec<Value>>, teller: &Node) -> Result<()> {
        let mut listed: HashSet<_> = self.seeds.iter().map(Arc::as_ptr).collect();
        for range in ranges {
            let [first, last, nodes @ ..] = &range[..] else { return Err(failure::unexpected()) };
            let slots = understand::<usize>(first.clone())?..=understand(last.clone())?;
            // Replicas are remembered too: after a failover, only they may be left to ask.
            let nodes = nodes.iter().map(|described| {
                let Some([host, port, ..]) = described.as_sequence() else {
                    return Err(failure::unexpected());
                };
                let host = understand::<Option<String>>(host.clone())?.unwrap_or_default();
                Ok(self.node_at(&host, understand(port.clone())?, teller))
            });
            let nodes = nodes.collect::<Result<Vec<_>>>()?;
            listed.extend(nodes.iter().map(Arc::as_ptr));
            let mut table = self.table.write();
            let owned = table.owners.get_mut(slots).zip(nodes.first());
            let (owners, master) = owned.ok_or_else(failure::unexpected)?;
            owners.fill(master.clone());
        }
        // A node that has left the cluster must not be probed for ever.
        let Table { nodes, owners } = &mut *self.table.write();
        let owns = |node: &Arc<Node>| owners.iter().any(|owner| Arc::ptr_eq(owner, node));
        nodes.retain(|it| {
            listed.contains(&Arc::as_ptr(it)) || it.check_breaker().is_ok() || owns(it)
        });
        Ok(())
    }

    /// The node at an address that `teller` gave. An empty host stands for the teller's own.
    pub fn node_at(&self, host: &str, port: u16, teller: &Node) -> Arc<Node> {
        let host = if host.is_empty() { &teller.address.host } else { host };
        let nodes = &mut self.table.write().nodes;
        let known = nodes.iter().find(|it| it.address.host == host && it.address.port == port);
        known.cloned().unwrap_or_else(|| {
            let node = teller.peer(host, port);
            nodes.push(node.clone());
            node
        })
    }

    /// Learns from a MOVED. For an ASK, gives the node to ask.
    pub fn redirect(&self, from: &Node, refusal: &ServerError) -> Option<Arc<Node>> {
        let details = refusal.details().filter(|_| ["MOVED", "ASK"].contains(&refusal.code()))?;
        let (slot, address) = details.split_once(' ')?;
        let (host, port) = address.rsplit_once(':')?;
        let node = self.node_at(host, port.parse().ok()?, from);
        if refusal.code() == "ASK" {
            return Some(node);
        }
        *self.table.write().owners.get_mut(slot.parse::<usize>().ok()?)? = node;
        None
    }
}
