//! Failures that must lose nothing: one node at a time, once replicas have every write.

use arbitrary::Arbitrary;
use slotwise::cluster::{Failover, Life, Node, Problem, Role};

use crate::world::{NODE_TIMEOUT, World, pick};

const MAX_REPLICAS: usize = 2;

#[derive(Arbitrary, Clone, Copy, Debug)]
pub enum Fault {
    Kill(u8),
    Pause(u8),
    Isolate(u8),
    Promote {
        node: u8,
        mode: u8,
    },
    AddReplica(u8),
    RemoveReplica(u8),
    /// Long enough for an election.
    Wait,
    Recover,
}

impl World {
    pub fn inject(&mut self, fault: Fault) {
        let cluster = self.cluster.clone();
        let node = |choice| pick(cluster.nodes(), choice).unwrap();
        match fault {
            Fault::Wait => cluster.advance(NODE_TIMEOUT * 3),
            Fault::Recover => self.recover(),
            _ if self.outage.is_some() => {}
            Fault::Kill(choice) => {
                let victim = node(choice);
                if !cluster.replicas_of(victim.shard()).unwrap().is_empty() {
                    self.replicate();
                    cluster.kill(victim.id()).unwrap();
                    self.outage = Some(victim.id());
                }
            }
            Fault::Pause(choice) => {
                self.replicate();
                cluster.pause(node(choice).id()).unwrap();
                self.outage = Some(node(choice).id());
            }
            Fault::Isolate(choice) => {
                self.replicate();
                cluster.partition(&[node(choice).id()]).unwrap();
                // Until a master notices that it is alone, it takes writes that will be lost.
                cluster.advance(NODE_TIMEOUT * 3);
                self.outage = Some(node(choice).id());
            }
            Fault::Promote { node: choice, mode } if node(choice).role() == Role::Replica => {
                let modes = vec![Failover::Graceful, Failover::Force, Failover::Takeover];
                let mode = pick(modes, mode).unwrap();
                // The graceful kind must catch up by itself.
                if mode != Failover::Graceful {
                    self.replicate();
                }
                cluster.failover(node(choice).id(), mode).unwrap();
                self.await_agreement();
            }
            Fault::Promote { .. } => {}
            Fault::AddReplica(shard) => {
                if cluster.replicas_of(self.shard(shard)).unwrap().len() < MAX_REPLICAS {
                    cluster.add_replica(self.shard(shard)).unwrap();
                }
            }
            Fault::RemoveReplica(choice) => {
                let node = node(choice);
                let is_replica = node.role() == Role::Replica;
                assert_eq!(cluster.remove_replica(node.id()).is_ok(), is_replica);
            }
        }
    }

    /// Ends the outage as an operator would, and demands that the cluster mends itself.
    pub fn recover(&mut self) {
        let Some(id) = self.outage.take() else { return };
        // It may have been removed with its shard.
        if let Ok(node) = self.cluster.node(id) {
            if node.life() == Life::Killed {
                self.replace_if_master(&node);
                self.cluster.restart(id).unwrap();
            }
            self.cluster.resume(id).unwrap();
        }
        self.cluster.heal();
        // A failover may be under way, and a write that it overtakes may be lost.
        self.cluster.advance(NODE_TIMEOUT * 12);
        self.await_agreement();
    }

    /// Without a majority of masters there has been no election.
    fn replace_if_master(&self, node: &Node<u64>) {
        if self.cluster.master_of(node.shard()).unwrap().id() == node.id() {
            let heir = self.cluster.replicas_of(node.shard()).unwrap()[0].id();
            self.cluster.failover(heir, Failover::Takeover).unwrap();
        }
    }

    pub fn replicate(&self) {
        self.cluster.advance(NODE_TIMEOUT / 4);
    }

    fn await_agreement(&self) {
        let is_settled = || {
            let problems = self.cluster.check().problems;
            problems.iter().all(|problem| matches!(problem, Problem::Open(_)))
        };
        for _ in 0..20 {
            if is_settled() {
                return;
            }
            self.cluster.advance(NODE_TIMEOUT * 3);
        }
        panic!("the cluster did not mend: {}", self.cluster.check());
    }
}
