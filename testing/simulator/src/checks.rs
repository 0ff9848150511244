//! What must hold after every step, and what must hold once every fault has ended.

use slotwise_core::raw::{Keyspace, Target};
use slotwise_router::{ClusterEventKind, Node, Problem, Refusal, Role, raw};

use crate::{world::World, writes::Group};

/// What a node's store has under a key, whether or not the node would serve it.
pub fn stored(node: &Node<u64>, key: &str) -> Option<u64> {
    let store = raw::store(node);
    let key = store.config().key(key.as_bytes());
    store.read_slot(key.slot(), |slot| slot.peek(key).map(|entry| *entry.value()))
}

impl World<'_> {
    pub fn check(&mut self) {
        self.check_events();
        self.check_one_writer_an_epoch();
        for group in &self.groups {
            self.nodes.iter().for_each(|node| check_contents(node, group));
            self.check_promises(group);
        }
    }

    fn check_events(&mut self) {
        for event in self.cluster.take_events() {
            self.say(format_args!("{event}"));
            self.elections.check(&event);
            match event.kind {
                ClusterEventKind::Promoted { .. } => self.count("promotions"),
                ClusterEventKind::EpochCollision { .. } => self.count("epoch collisions"),
                ClusterEventKind::FullSync => self.count("full syncs"),
                ClusterEventKind::PartialSync => self.count("partial syncs"),
                _ => {}
            }
            self.history.push(event);
        }
        self.elections.observe(&self.nodes);
    }

    fn check_one_writer_an_epoch(&mut self) {
        for node in self.nodes.iter().filter(|node| node.role() == Role::Master) {
            let epoch = raw::config_epoch(node, node.shard());
            for slot in self.groups.iter().map(|group| group.slot) {
                // An owner that is migrating the slot tells a whole-slot write to try again.
                if let Ok(()) | Err(Refusal::TryAgain) =
                    node.request().write(Target::slot(slot), |_| ())
                {
                    let writer = *self.writers.entry((slot, epoch)).or_insert(node.id());
                    assert_eq!(writer, node.id(), "slot {slot} has two writers in epoch {epoch}");
                }
            }
        }
    }

    /// Reads each promised key from the master that was elected last, if that serves.
    fn check_promises(&self, group: &Group) {
        let master = |shard| self.cluster.master_of(shard).expect("a shard");
        let mut owner = None;
        for record in group.keys.iter().filter(|record| record.promise.is_some()) {
            let owner = owner.get_or_insert_with(|| {
                master(self.cluster.owner_of(group.slot).expect("an owner"))
            });
            let found = match owner.request().get(&record.key) {
                Err(Refusal::Ask { target, .. }) => {
                    let target = self.cluster.node(target).expect("a member");
                    master(target.shard()).asking().get(&record.key)
                }
                found => found,
            };
            found.into_iter().for_each(|found| record.check_promise(found));
        }
    }

    /// Whether all nodes agree, and every master takes writes.
    pub fn is_calm(&self) -> bool {
        let mut masters = self.nodes.iter().filter(|node| node.role() == Role::Master);
        masters.all(raw::is_serving)
            && self.cluster.check().problems.iter().all(|it| matches!(it, Problem::Open(_)))
    }

    pub fn check_converged(&mut self) {
        self.check_replicas_equal_masters();
        let report = self.cluster.fix().expect("open moves can be finished");
        assert!(report.is_healthy(), "{report}");
        self.check();
        for (client, group) in self.clients.iter().cycle().zip(&mut self.groups) {
            self.last_write += 1;
            let record = &mut group.keys[2];
            client.insert(&record.key, self.last_write).expect("a healed cluster takes writes");
            record.stored(self.last_write);
        }
        self.pass(1000);
        self.check_replicas_equal_masters();
    }

    fn check_replicas_equal_masters(&self) {
        for node in &self.nodes {
            let master = self.cluster.master_of(node.shard()).expect("a shard");
            assert_eq!(node.len(), master.len(), "{node:?} differs from its master in size");
            for record in self.groups.iter().flat_map(|group| &group.keys) {
                let (key, copy) = (&record.key, stored(node, &record.key));
                assert_eq!(copy, stored(&master, key), "{node:?} differs from its master at {key}");
            }
        }
    }
}

/// No node has a value that nobody wrote, or part of a transaction.
fn check_contents(node: &Node<u64>, group: &Group) {
    if raw::store(node).read_slot(group.slot, |slot| slot.is_empty()) {
        return;
    }
    let values = group.keys.each_ref().map(|record| stored(node, &record.key));
    group.keys.iter().zip(values).for_each(|(record, value)| record.check_written(value));
    let [a, b, _] = values;
    let is_whole = a == b || (group.was_split && (a.is_none() || b.is_none()));
    assert!(is_whole, "{node:?} has a torn transaction in slot {}: {a:?} and {b:?}", group.slot);
}
