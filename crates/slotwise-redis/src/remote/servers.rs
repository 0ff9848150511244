//! Which server has which slot.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering},
};

use parking_lot::{Mutex, RwLock};
use redis::{ServerError, Value};
use slotwise_core::{Error, ErrorKind, Result, Slot};

use super::{
    Options,
    failure::{self, Patience, says, understand},
    info::Info,
    node::{Link, Node},
    scanner::Scanner,
};

/// A real cluster, or a standalone server as a cluster of one.
#[derive(Debug)]
pub struct Servers {
    options: Options,
    is_cluster: bool,
    map: RwLock<Map>,
    refreshing: Mutex<()>,
    /// Whether the servers are older than Redis 7.0, and so lack PEXPIRETIME.
    pub(super) is_old: AtomicBool,
    /// Whether a server's clock may be read by writing to it, if there is no other way.
    pub(super) may_write_probes: bool,
    pub(super) scanner: Mutex<Scanner>,
}

#[derive(Debug)]
struct Map {
    /// Every node met so far. They are asked for the map in this order.
    nodes: Vec<Arc<Node>>,
    /// A hint for each slot. A slot with no owner has any node, which says so when asked.
    owners: Vec<Arc<Node>>,
}

/// Where a refusal sends a command.
pub(super) enum Redirect {
    /// To the slot's owner, as the map now has it.
    Moved,
    Ask(Arc<Node>),
}

impl Servers {
    /// Asks the seeds in turn for the slot map, until one answers.
    pub fn connect(options: Options) -> Result<Self> {
        let nodes: Vec<_> = options.seeds()?.into_iter().map(Node::new).collect();
        let (seeds, owners) = (nodes.clone(), vec![nodes[0].clone(); Slot::COUNT]);
        let mut servers = Self {
            options,
            is_cluster: true,
            map: RwLock::new(Map { nodes, owners }),
            refreshing: Mutex::default(),
            is_old: AtomicBool::new(false),
            may_write_probes: false,
            scanner: Mutex::default(),
        };
        // A server that is there but busy is waited for. A wrong address fails at once.
        let is_busy =
            |error: &Error| failure::may_pass(error) && seeds.iter().any(|it| it.has_answered());
        let mut patience = servers.patience();
        servers.is_cluster = loop {
            match servers.read_map(true) {
                Err(error) if is_busy(&error) && patience.try_again() => {}
                is_cluster => break is_cluster?,
            }
        };
        if !servers.is_cluster && seeds.len() > 1 {
            let message = format!("{} is not part of a cluster: give only its URL", servers.name());
            return Err(Error::new(ErrorKind::InvalidArgument, message));
        }
        Ok(servers)
    }

    /// Whether this is a cluster rather than a standalone server.
    pub fn is_cluster(&self) -> bool {
        self.is_cluster
    }

    /// The address of one node, for messages.
    pub fn name(&self) -> String {
        self.map.read().nodes[0].to_string()
    }

    pub(super) fn owner(&self, slot: Slot) -> Arc<Node> {
        self.map.read().owners[usize::from(slot.index())].clone()
    }

    /// Every node that owns a slot, with the first of its slots.
    pub(super) fn masters(&self) -> Vec<(Slot, Arc<Node>)> {
        let mut masters: Vec<(Slot, Arc<Node>)> = Vec::new();
        for (slot, owner) in Slot::all().zip(&self.map.read().owners) {
            if !masters.iter().rev().any(|(_, known)| Arc::ptr_eq(known, owner)) {
                masters.push((slot, owner.clone()));
            }
        }
        masters
    }

    pub(super) fn options(&self) -> &Options {
        &self.options
    }

    pub(super) fn patience(&self) -> Patience {
        Patience::new(self.options.retry_for)
    }

    /// Reads the map again. If nobody answers, the old one stays, and the next try will fail.
    pub(super) fn refresh(&self) {
        if let Some(_refreshing) = self.refreshing.try_lock().filter(|_| self.is_cluster) {
            _ = self.read_map(false);
        }
    }

    /// Runs `call` until it gives something other than a failure that may pass.
    pub(super) fn persist<T>(&self, mut call: impl FnMut() -> Result<T>) -> Result<T> {
        let mut patience = self.patience();
        loop {
            match call() {
                Err(error) if failure::may_pass(&error) && patience.try_again() => self.refresh(),
                outcome => return outcome,
            }
        }
    }

    /// Takes the map from the first node that has one. Returns whether it is a cluster's.
    fn read_map(&self, may_be_standalone: bool) -> Result<bool> {
        let nodes = self.map.read().nodes.clone();
        let (mut failures, mut met_empty_node) = (Vec::new(), false);
        for node in nodes {
            let ranges = node.link().and_then(|mut link| self.slot_ranges(&mut link));
            // The next to be asked is another, since this one's map may be out of date.
            self.map.write().nodes.sort_by_key(|other| Arc::ptr_eq(other, &node));
            match ranges {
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
        // A refused password says more than a seed that is down.
        let telling = failures.iter().find(|error| !failure::may_pass(error));
        let messages: Vec<_> = failures.iter().map(Error::to_string).collect();
        Err(Error::new(telling.unwrap_or(&failures[0]).kind(), messages.join("; ")))
    }

    /// A node's reply to CLUSTER SLOTS, unless it is a standalone server.
    fn slot_ranges(&self, link: &mut Link) -> Result<Option<Vec<Vec<Value>>>> {
        // HELLO is the one way to learn the mode that no ACL can forbid. Before Redis 6 there is
        // neither. PEXPIRETIME, with no key, only shows whether the command exists.
        let mut questions = redis::pipe();
        questions.cmd("HELLO").arg(2).cmd("PEXPIRETIME").cmd("CLUSTER").arg("SLOTS");
        let [hello, expiry, slots] = link.ask(&questions)?.try_into().expect("one reply each");
        self.is_old.store(says(&expiry, "unknown command"), Ordering::Relaxed);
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
        if hello_says("cluster") || Info::ask(link, "cluster")?.get("cluster_enabled") == Some("1")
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
            let mut map = self.map.write();
            let owned = map.owners.get_mut(slots).zip(nodes.first());
            let (owners, master) = owned.ok_or_else(failure::unexpected)?;
            owners.fill(master.clone());
        }
        Ok(())
    }

    /// The node at an address that `teller` gave. An empty host stands for the teller's own.
    pub(super) fn node_at(&self, host: &str, port: u16, teller: &Node) -> Arc<Node> {
        let host = if host.is_empty() { teller.address().0 } else { host };
        let nodes = &mut self.map.write().nodes;
        nodes.iter().find(|node| node.address() == (host, port)).cloned().unwrap_or_else(|| {
            let node = teller.peer(host, port);
            nodes.push(node.clone());
            node
        })
    }

    /// Learns what a refusal says about where commands should go.
    pub(super) fn redirect(&self, from: &Node, refusal: &ServerError) -> Option<Redirect> {
        match refusal.code() {
            "MOVED" | "ASK" => {}
            // The name of a standalone master may lead elsewhere after a failover.
            "READONLY" => {
                from.disconnect();
                return None;
            }
            _ => return None,
        }
        let (slot, address) = refusal.details()?.split_once(' ')?;
        let (host, port) = address.rsplit_once(':')?;
        let node = self.node_at(host, port.parse().ok()?, from);
        if refusal.code() == "ASK" {
            return Some(Redirect::Ask(node));
        }
        *self.map.write().owners.get_mut(slot.parse::<usize>().ok()?)? = node;
        Some(Redirect::Moved)
    }
}
