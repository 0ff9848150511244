//! What can happen next: a client's call, a reshard, a fault, or the passing of time.

use std::time::Duration;

use slotwise_core::{Error, ErrorKind, Result};
use slotwise_router::{Failover, Life, Node, NodeId, ShardId, SlotSet, raw};

use crate::{
    world::{LONGEST_DELAY, World},
    writes::Promise,
};

const MAX_NODES: usize = 12;

impl World<'_> {
    pub fn act(&mut self) {
        match self.rng.u32(..100) {
            0..25 => self.write(),
            25..32 => self.read(),
            32..44 => self.reshard(),
            44..47 => self.change_members(),
            47..58 => self.inject_fault(),
            58..68 => self.mend(),
            68..70 => self.fail_over(),
            70..73 => self.crash_or_compact(),
            _ => {
                let longest = [20, 300, 1500][self.rng.usize(..3)];
                let millis = self.rng.u64(1..longest);
                self.pass(millis);
            }
        }
    }

    fn write(&mut self) {
        // A handle of its own, so that waiting for replicas is about this write alone.
        let client = self.clients[self.rng.usize(..self.clients.len())].clone();
        let (at, kind) = (self.rng.usize(..self.groups.len()), self.rng.u32(..5));
        self.last_write += 1;
        let (write, group) = (self.last_write, &mut self.groups[at]);
        let [a, b, alone] = group.keys.each_ref().map(|record| record.key.as_str());
        let (result, written) = match kind {
            0 => (client.remove(alone).map(drop), 2..3),
            1 | 2 => (client.insert(alone, write), 2..3),
            _ => (
                client.transaction(&[a, b], |tx| tx.insert(a, write).and(tx.insert(b, write))),
                0..2,
            ),
        };
        let (slot, key) = (group.slot, &self.groups[at].keys[written.start].key);
        self.say(format_args!(
            "-- write {write} of kind {kind} to {key} (slot {slot}): {result:?}"
        ));
        if self.outcome("writes", result).is_none() {
            return;
        }
        for record in &mut self.groups[at].keys[written.clone()] {
            if kind == 0 { record.removed(write) } else { record.stored(write) }
        }

        let Some(shard) = self.home_of(at, written.start).filter(|_| self.rng.bool()) else {
            return;
        };
        let holders: Vec<_> = self.members(shard).map(Node::id).collect();
        let (replicas, patience) = (holders.len() - 1, Duration::from_millis(self.rng.u64(..300)));
        let confirmed = client.wait_for_replicas(replicas, patience).expect("waiting cannot fail");
        if confirmed == replicas && replicas > 0 {
            self.say(format_args!("-- all {replicas} replicas of {shard} confirm it"));
            self.count("writes confirmed by every replica");
            for record in &mut self.groups[at].keys[written] {
                record.promise = Some(Promise { write, shard, holders: holders.clone() });
            }
        }
    }

    fn read(&mut self) {
        let (client, at) =
            (self.rng.usize(..self.clients.len()), self.rng.usize(..self.groups.len()));
        let key = self.rng.usize(..3);
        let found = self.clients[client].get(&self.groups[at].keys[key].key);
        if let Some(found) = self.outcome("reads", found) {
            self.groups[at].keys[key].check_written(found);
        }
    }

    fn reshard(&mut self) {
        let (at, to) = (self.rng.usize(..self.groups.len()), self.some_node().shard());
        let slot = self.groups[at].slot;
        let open = self.rng.choice(0..self.moves.len());
        match (self.rng.u32(..10), open) {
            (0..3, Some(open)) => {
                let result = self.moves[open].step(1);
                self.report("key-by-key steps", self.moves[open].open_slot(), result);
            }
            (3, Some(open)) => {
                let result = self.moves[open].reverse();
                self.report("moves reversed", self.moves[open].open_slot(), result);
            }
            (4..6, Some(open)) => {
                let result = self.moves[open].finish();
                if self.report("key-by-key moves", self.moves[open].open_slot(), result).is_some() {
                    drop(self.moves.remove(open));
                }
            }
            // The other groups are never split, so that their transactions are checked strictly.
            (0..7, _) if at % 2 == 0 => {
                let begun = self.cluster.begin_move(slot, to);
                if let Some(begun) = self.report("moves begun", (slot, to), begun) {
                    self.groups.iter_mut().for_each(|group| group.was_split |= group.slot == slot);
                    self.moves.push(begun);
                }
            }
            _ => {
                let first = slot.index().saturating_sub(self.rng.u16(..20));
                let slots = SlotSet::range(first..=slot.index()).expect("slots");
                let result = self.cluster.move_slots(&slots, to);
                self.report("hand-overs", (slots, to), result);
            }
        }
        self.follow_moved_keys();
    }

    fn change_members(&mut self) {
        let node = self.some_node();
        let (id, shard, has_room) = (node.id(), node.shard(), self.nodes.len() < MAX_NODES);
        match self.rng.u32(..10) {
            0..3 if has_room => {
                _ = self.report("replicas added", shard, self.cluster.add_replica(shard))
            }
            3..5 if has_room => _ = self.report("shards added", (), self.cluster.add_shard()),
            5 => self.reshard_with_a_fault(shard),
            _ => {
                if self.report("replicas removed", id, self.cluster.remove_replica(id)).is_some() {
                    self.lose(id);
                }
            }
        }
        self.nodes = self.cluster.nodes();
    }

    /// Drains and removes a shard, unless a fault comes between two batches of the hand-over.
    fn reshard_with_a_fault(&mut self, shard: ShardId) {
        let (cluster, strike_at) = (self.cluster.clone(), self.rng.usize(..8000));
        let Ok(plan) = cluster.plan_drain(shard) else { return };
        let mut has_struck = false;
        let result = cluster.run_with_progress(&plan, |progress| {
            self.follow_moved_keys();
            if progress.slots_moved >= strike_at && !std::mem::replace(&mut has_struck, true) {
                self.inject_fault();
                self.pass(1200);
            }
            std::ops::ControlFlow::Continue(())
        });
        if self.report("drains", shard, result).is_some() {
            self.report("shards removed", shard, cluster.remove_shard(shard));
        }
    }

    fn inject_fault(&mut self) {
        let node = self.some_node();
        let node = if self.rng.bool() {
            node
        } else {
            self.cluster.master_of(node.shard()).expect("a shard")
        };
        let (id, other, cluster) = (node.id(), self.some_node().id(), self.cluster.clone());
        let millis = Duration::from_millis;
        match self.rng.u32(..12) {
            0..3 => {
                self.report("kills", id, cluster.kill(id));
                self.lose(id);
            }
            3 => {
                self.report("restarts", id, cluster.restart(id));
                self.lose(id);
            }
            4 | 5 => _ = self.report("pauses", id, cluster.pause(id)),
            6 | 7 => {
                let mut side = vec![id];
                side.extend(self.nodes.iter().map(Node::id).filter(|_| self.rng.u32(..5) == 0));
                self.report("partitions", &side, cluster.partition(&side));
            }
            8 => _ = self.report("links cut", (id, other), cluster.cut_link(id, other)),
            9 | 10 => {
                let delay = millis(0)..=millis([20, 200, 800, LONGEST_DELAY][self.rng.usize(..4)]);
                self.report("delays", &delay, cluster.delay_messages(delay.clone()));
            }
            _ => {
                let loss = self.rng.f64() / 2.0;
                self.report("losses", loss, cluster.drop_messages(loss));
            }
        }
    }

    fn mend(&mut self) {
        let stopped: Vec<_> =
            self.nodes.iter().filter(|it| it.life() != Life::Running).cloned().collect();
        match self.rng.choice(stopped).filter(|_| self.rng.u32(..3) > 0) {
            Some(node) if node.life() == Life::Killed => {
                self.report("restarts", node.id(), self.cluster.restart(node.id()));
            }
            Some(node) => _ = self.report("resumptions", node.id(), self.cluster.resume(node.id())),
            None => {
                self.cluster.heal();
                self.report("healings", (), Ok(()));
            }
        }
    }

    fn fail_over(&mut self) {
        let node = self.some_node();
        let mode = [Failover::Graceful, Failover::Force, Failover::Takeover][self.rng.usize(..3)];
        // Sometimes all of a shard's replicas compete.
        let rivals = if self.rng.bool() {
            self.members(node.shard()).cloned().collect()
        } else {
            vec![node]
        };
        // An operator who forces an empty replica in has chosen to lose the data.
        for node in rivals.iter().filter(|node| mode == Failover::Graceful || raw::has_data(node)) {
            self.report("manual failovers", (node.id(), mode), raw::start_failover(node, mode));
        }
    }

    /// A promise goes with its key, to every node of the new shard that could become its master.
    fn follow_moved_keys(&mut self) {
        for (at, key) in (0..self.groups.len()).flat_map(|at| [(at, 0), (at, 1), (at, 2)]) {
            let promised = self.groups[at].keys[key].promise.as_ref().map(|promise| promise.shard);
            if let Some(promised) = promised
                && let Some(shard) = self.home_of(at, key).filter(|&shard| shard != promised)
            {
                let holders =
                    self.members(shard).filter(|it| raw::has_data(it)).map(Node::id).collect();
                let promise = &mut self.groups[at].keys[key].promise;
                *promise = promise.take().map(|promise| Promise { shard, holders, ..promise });
                promise.take_if(|promise| promise.holders.is_empty());
            }
        }
    }

    /// The shard that answers for a key: the owner, or the target of a move if the owner lacks it.
    fn home_of(&self, at: usize, key: usize) -> Option<ShardId> {
        let group = &self.groups[at];
        let owner = self.cluster.owner_of(group.slot)?;
        let Some(open) =
            self.moves.iter().map(|it| it.open_slot()).find(|it| it.slot == group.slot)
        else {
            return Some(owner);
        };
        let holds = |node| crate::checks::stored(node, &group.keys[key].key).is_some();
        Some(if self.members(owner).any(holds) { owner } else { open.to })
    }

    pub fn members(&self, shard: ShardId) -> impl Iterator<Item = &Node<u64>> {
        self.nodes.iter().filter(move |node| node.shard() == shard)
    }

    fn some_node(&mut self) -> Node<u64> {
        self.nodes[self.rng.usize(..self.nodes.len())].clone()
    }

    fn lose(&mut self, node: NodeId) {
        self.groups
            .iter_mut()
            .flat_map(|group| &mut group.keys)
            .for_each(|it| it.lose_holder(node));
    }

    fn report<T>(
        &mut self,
        what: &'static str,
        about: impl std::fmt::Debug,
        result: Result<T>,
    ) -> Option<T> {
        self.say(format_args!("-- {what}: {about:?}: {:?}", result.as_ref().map(drop)));
        self.outcome(what, result)
    }

    /// Counts a success. Under faults a call may fail, but only in the ways that are documented.
    fn outcome<T>(&mut self, what: &'static str, result: Result<T, Error>) -> Option<T> {
        use ErrorKind::*;
        match &result {
            Ok(_) => self.count(what),
            Err(error) => assert!(
                matches!(
                    error.kind(),
                    Unreachable | ClusterDown | TryAgain | Redirected | Topology
                ),
                "{what}: {error}"
            ),
        }
        result.ok()
    }
}
