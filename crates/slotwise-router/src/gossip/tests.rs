//! The protocol's rules, on bare state machines.

use super::{message::Rumour, *};
use crate::{ClusterEventKind as Kind, Health, bus::Bus};

const T: Millis = 1000;
const RULES: Rules =
    Rules { node_timeout: T, require_full_coverage: true, replica_validity_factor: 10 };

/// Node `n` belongs to shard `n % shards`, and the first of each shard is its master.
struct Net {
    nodes: Vec<Gossip>,
    bus: Bus<Message>,
    now: Millis,
    events: Vec<(Millis, usize, Kind)>,
}

fn id(node: usize) -> NodeId {
    NodeId::new(0, node)
}

impl Net {
    /// Nodes that know their own shard's master and nothing else.
    fn strangers(shards: usize, nodes: usize, epoch: impl Fn(usize) -> Epoch) -> Self {
        let node = |n: usize| {
            let (at, shard) = (n % shards, ShardId((n % shards) as u32));
            let master_epoch = MasterEpoch { master: id(at), epoch: epoch(at) };
            let mut node = Gossip::new(id(n), shard, master_epoch, RULES, n as u64);
            let slots = (at * 16384 / shards) as u16..=((at + 1) * 16384 / shards - 1) as u16;
            node.assign(
                0,
                &SlotSet::range(slots).unwrap(),
                shard,
                Some(id(at)),
                master_epoch.epoch,
            );
            node.replicated(0, 0);
            node
        };
        Self { nodes: (0..nodes).map(node).collect(), bus: Bus::new(1), now: 0, events: vec![] }
    }

    /// Each node meets only the one before it.
    fn chained(mut self) -> Self {
        for n in 1..self.nodes.len() {
            let shard = self.nodes[n - 1].shard;
            self.nodes[n].meet(0, id(n - 1), shard);
        }
        self.run(10 * T);
        self.events.clear();
        self
    }

    fn new(shards: usize, nodes: usize) -> Self {
        Self::strangers(shards, nodes, |shard| shard as Epoch + 1).chained()
    }

    fn flush(&mut self, n: usize) {
        for output in self.nodes[n].take_output() {
            match output {
                Output::Send(to, message) => self.bus.send(self.now, id(n), to, message),
                Output::Event(kind) => self.events.push((self.now, n, kind)),
            }
        }
    }

    fn run(&mut self, duration: Millis) {
        for _ in 0..duration / 100 {
            self.now += 100;
            for n in 0..self.nodes.len() {
                let node = &mut self.nodes[n];
                if self.bus.connects(node.me, node.master_epoch.master) && node.has_data {
                    node.replicated(self.now, node.offset);
                }
                node.tick(self.now);
                self.flush(n);
            }
            while let Some(envelope) = self.bus.receive(self.now) {
                let to = envelope.to.index();
                self.nodes[to].receive(self.now, envelope.message);
                self.flush(to);
            }
        }
    }

    fn isolate(&mut self, n: usize) {
        (0..self.nodes.len()).for_each(|other| self.bus.cut(id(n), id(other)));
    }

    fn promoted(&self) -> Vec<usize> {
        let events = self.events.iter().filter(|event| matches!(event.2, Kind::Promoted { .. }));
        events.map(|event| event.1).collect()
    }

    /// Hands one message from node `from` straight to node `to`, and says whether it won a vote.
    fn tell(&mut self, from: usize, to: usize, body: Body) -> bool {
        self.nodes[from].send(id(to), body);
        let Some(Output::Send(_, message)) = self.nodes[from].output.pop() else { unreachable!() };
        self.nodes[to].receive(self.now, message);
        self.nodes[to].take_output().any(|it| matches!(it, Output::Event(Kind::Voted { .. })))
    }

    fn ask(&mut self, candidate: usize, epoch: Epoch) -> bool {
        self.nodes[candidate].current_epoch = epoch;
        self.tell(candidate, 0, Body::RequestVote { epoch, manual: false })
    }
}

#[test]
fn a_chain_of_meets_becomes_a_full_mesh() {
    for node in &Net::new(10, 30).nodes {
        let info = node.topology(0).info();
        assert_eq!((info.known_nodes, info.slots_ok, info.is_up), (30, 16384, true));
    }
}

#[test]
fn masters_that_share_an_epoch_end_with_one_each() {
    let net = Net::strangers(5, 5, |_| 1).chained();
    let mut epochs: Vec<_> = net.nodes.iter().map(|node| node.master_epoch.epoch).collect();
    assert_eq!(epochs[4], 1, "the largest id keeps its epoch");
    epochs.sort_unstable();
    epochs.dedup();
    assert_eq!(epochs.len(), 5);
}

#[test]
fn the_replica_with_the_most_data_wins_and_the_old_master_returns_as_a_replica() {
    let mut net = Net::new(3, 9);
    net.nodes[6].replicated(net.now, 5);
    net.isolate(0);
    net.run(2 * T);
    assert_eq!(net.promoted(), [6]);
    assert!(!net.nodes[0].is_up, "the minority stops serving");
    net.bus.heal();
    net.run(T);
    for node in &net.nodes {
        assert_eq!(node.layout.master(ShardId(0)), Some(id(6)));
        assert!(node.is_up && node.health_of(id(0)) == Health::Online);
    }
}

#[test]
fn one_masters_suspicion_is_not_a_failure() {
    let mut net = Net::new(3, 6);
    net.bus.cut(id(0), id(1));
    net.run(5 * T);
    assert_eq!(net.nodes[1].health_of(id(0)), Health::Suspected);
    assert_eq!(net.nodes[2].health_of(id(0)), Health::Online);
    net.bus.heal();
    net.run(T);
    assert_eq!(net.nodes[1].health_of(id(0)), Health::Online);
}

#[test]
fn only_a_fresh_report_from_a_voter_counts() {
    let failing = || vec![Rumour { node: id(2), shard: ShardId(2), health: Health::Suspected }];
    let outcome = |reporter: usize, age: Millis| {
        let mut net = Net::new(3, 6);
        net.tell(reporter, 0, Body::Pong(failing()));
        net.nodes[0].peers.get_mut(id(2)).unwrap().health = Health::Suspected;
        net.nodes[0].fail_if_agreed(net.now + age, id(2));
        net.nodes[0].health_of(id(2))
    };
    assert_eq!(outcome(1, 2 * T), Health::Failed);
    assert_eq!(outcome(1, 2 * T + 1), Health::Suspected);
    assert_eq!(outcome(4, 0), Health::Suspected);
}

#[test]
fn fail_clears_at_once_for_a_replica_and_after_two_timeouts_for_a_master() {
    let mut net = Net::new(3, 6);
    [1, 4].into_iter().for_each(|n| net.nodes[0].mark_failed(net.now, id(n)));
    net.run(T);
    assert_eq!([1, 4].map(|n| net.nodes[0].health_of(id(n))), [Health::Failed, Health::Online]);
    net.run(2 * T);
    assert_eq!(net.nodes[0].health_of(id(1)), Health::Online);
}

#[test]
fn each_condition_of_a_vote_is_enforced() {
    let mut net = Net::new(3, 9);
    assert!(!net.ask(4, 10), "its master has not failed");
    [1, 2].into_iter().for_each(|n| net.nodes[0].mark_failed(net.now, id(n)));
    assert!(!net.ask(4, 9), "the epoch is old");
    assert!(net.ask(4, 10));
    assert!(!net.ask(5, 10), "one vote an epoch");
    assert!(!net.ask(7, 11), "a rival has just had the vote");
    net.now += 2 * T;
    assert!(net.ask(7, 12));
    net.nodes[5].master_epoch.epoch -= 1;
    assert!(!net.ask(5, 13), "its claim is outdated");
}

#[test]
fn a_replica_whose_data_is_too_old_stands_only_when_forced() {
    let mut net = Net::new(3, 6);
    net.bus.cut(id(0), id(3));
    net.run(22 * T);
    net.isolate(0);
    net.run(10 * T);
    assert_eq!(net.promoted(), []);
    net.nodes[3].fail_over(net.now, Failover::Force, 0);
    net.run(100);
    assert_eq!(net.promoted(), [3]);
}

#[test]
fn a_graceful_failover_waits_for_the_masters_last_write() {
    let mut net = Net::new(3, 6);
    net.nodes[3].fail_over(net.now, Failover::Graceful, 0);
    net.run(100);
    assert!(net.nodes[0].serving_status().writes_paused);
    net.nodes[0].writes_stopped(7);
    net.run(T);
    assert_eq!(net.promoted(), []);
    net.nodes[3].replicated(net.now, 7);
    net.run(100);
    assert_eq!(net.promoted(), [3]);
    assert!(!net.nodes[0].serving_status().writes_paused);
}

#[test]
fn a_forgotten_node_stays_out_for_a_minute() {
    let mut net = Net::new(3, 6);
    net.nodes[0].forget(net.now, id(4));
    net.run(59 * T);
    assert!(!net.nodes[0].knows(id(4)));
    net.run(5 * T);
    assert!(net.nodes[0].knows(id(4)));
}

#[test]
fn a_master_that_hears_no_result_pauses_for_ten_seconds() {
    let mut net = Net::new(3, 6);
    net.nodes[3].fail_over(net.now, Failover::Graceful, 0);
    net.run(100);
    net.bus.cut(id(0), id(3));
    net.run(9900);
    assert!(net.nodes[0].serving_status().writes_paused);
    net.run(100);
    assert!(!net.nodes[0].serving_status().writes_paused);
}
