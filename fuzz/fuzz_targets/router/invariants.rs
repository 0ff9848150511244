//! What must hold after every step, and at the end.

use std::collections::BTreeSet;

use slotwise::{
    Cause, Slot,
    cluster::{Life, Node, Refusal, Role, SlotSet},
};

use crate::world::{Name, World};

impl World {
    pub fn check_step(&mut self) {
        self.expire();
        if let Some(scan) = &mut self.scan {
            scan.owed.retain(|key| self.model.contains_key(key));
        }
        self.check_owners();
        let nodes = self.cluster.nodes();
        Name::all().for_each(|name| self.check_place(&nodes, &name.key()));
        self.check_removals();
    }

    pub fn check_end(&mut self) {
        let report = self.cluster.fix().unwrap();
        assert!(report.is_healthy(), "{report}");
        self.clients[0].maintain().unwrap();
        self.check_step();
        assert_eq!(self.clients[0].len().unwrap(), self.model.len());

        self.replicate();
        self.expire();
        for replica in self.cluster.nodes().iter().filter(|node| node.role() == Role::Replica) {
            let is_its = |name: &Name| self.cluster.owner_of(name.slot()) == Some(replica.shard());
            for key in Name::all().filter(is_its).map(Name::key) {
                assert_eq!(replica.read_only().get(&key), Ok(self.expected(&key)), "{key}");
            }
        }
    }

    /// Each slot has one owner, and unless a node is out, every node knows which.
    pub fn check_owners(&self) {
        let slots_of = |viewer: &Node<u64>, shard| {
            viewer.topology().unwrap().shard(shard).map(|it| it.slots.clone()).unwrap_or_default()
        };
        let claim = |shard| (shard, slots_of(&self.cluster.master_of(shard).unwrap(), shard));
        let claims: Vec<_> = self.cluster.shards().into_iter().map(claim).collect();
        let covered = claims.iter().fold(SlotSet::default(), |all, claim| all.union(&claim.1));
        let claimed: usize = claims.iter().map(|claim| claim.1.len()).sum();
        assert_eq!((covered.len(), claimed), (Slot::COUNT, Slot::COUNT), "{claims:?}");
        for node in self.cluster.nodes().iter().filter(|_| self.outage.is_none()) {
            let shards = node.topology().unwrap().shards;
            assert!(shards.into_iter().map(|it| (it.id, it.slots)).eq(claims.clone()), "{node:?}");
        }
    }

    /// Wherever a reader starts, the redirects lead it to the same node, and the right value.
    fn check_place(&self, nodes: &[Node<u64>], key: &str) {
        let node = |id| nodes.iter().find(|node| node.id() == id);
        let mut places = BTreeSet::new();
        for start in nodes.iter().filter(|node| node.life() == Life::Running) {
            let (mut at, mut answer) = (start, start.request().get(key));
            if let Err(Refusal::Moved { owner, .. }) = answer
                && let Some(owner) = node(owner)
            {
                (at, answer) = (owner, owner.request().get(key));
            }
            if let Err(Refusal::Ask { target, .. }) = answer
                && let Some(target) = node(target)
            {
                (at, answer) = (target, target.asking().get(key));
            }
            match answer {
                Ok(found) => assert_eq!(found, self.expected(key), "{key} at {at:?}"),
                Err(_) if self.outage.is_some() => continue,
                Err(refusal) => panic!("{key}, from {start:?}, ends with {refusal} at {at:?}"),
            }
            places.insert(at.id());
        }
        assert!(places.len() <= 1, "{key} is served by {places:?}");
    }

    /// Nothing is bounded, and no move or failover reports a value that is still there.
    fn check_removals(&self) {
        for (value, cause) in self.removals.lock().unwrap().drain(..) {
            assert_ne!(cause, Cause::Evicted);
            let is_live = self.model.values().any(|stored| stored.value == value);
            assert!(!is_live, "{value} was reported as {cause:?}");
        }
    }
}
