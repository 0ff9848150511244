//! The end of the whole process, whatever its cluster was doing, and the restart from its folder.

use slotwise_router::{Node, Role};

use crate::{
    checks::stored,
    elections::Elections,
    world::{World, clients_of},
    writes::{Group, Promise},
};

impl World<'_> {
    pub fn crash_or_compact(&mut self) {
        let Some(disk) = &self.shape.disk else { return };
        let (what, next) = match self.rng.u8(..3) {
            0 => ("restarts after a kill", disk.after_kill()),
            1 => ("restarts after a power cut", disk.after_power_cut(self.rng.u64(..))),
            _ => {
                self.cluster.compact().expect("the disk works");
                return self.count("compactions");
            }
        };
        self.say(format_args!("-- {what}, from:\n{}", self.cluster.topology()));
        self.count(what);
        let before = self.values_at_masters();

        self.shape.disk = Some(next);
        self.cluster = self.shape.build(self.rng.u64(..));
        (self.nodes, self.clients) = (self.cluster.nodes(), clients_of(&self.cluster));
        self.moves.clear();
        self.elections = Elections::default();

        assert!(self.cluster.check().is_healthy(), "{}", self.cluster.check());
        assert_eq!(self.values_at_masters(), before, "the restart has changed keys");
        self.check_each_key_is_at_its_owner();
        self.promise_to_all_members();
    }

    /// What the masters that were elected last have of each key: the owner's, or else that of the
    /// shard to which its slot is moving.
    fn values_at_masters(&self) -> Vec<[Option<u64>; 3]> {
        let values = |group: &Group| {
            let open =
                self.moves.iter().map(|it| it.open_slot()).filter(|it| it.slot == group.slot);
            let shards = self.cluster.owner_of(group.slot).into_iter().chain(open.map(|it| it.to));
            let masters = Vec::from_iter(shards.flat_map(|shard| self.cluster.master_of(shard)));
            group.keys.each_ref().map(|it| masters.iter().find_map(|node| stored(node, &it.key)))
        };
        self.groups.iter().map(values).collect()
    }

    fn check_each_key_is_at_its_owner(&self) {
        let masters = self.nodes.iter().filter(|node| node.role() == Role::Master);
        let at_owners = self.values_at_masters().into_iter().flatten().flatten().count();
        assert_eq!(masters.map(Node::len).sum::<usize>(), at_owners, "a key is on two masters");
    }

    /// Every node starts with its shard's keys, so each holds the confirmed writes again.
    fn promise_to_all_members(&mut self) {
        for at in 0..self.groups.len() {
            let shard = self.cluster.owner_of(self.groups[at].slot).expect("an owner");
            let holders = Vec::from_iter(self.members(shard).map(Node::id));
            for promise in self.groups[at].keys.iter_mut().flat_map(|it| &mut it.promise) {
                *promise = Promise { write: promise.write, shard, holders: holders.clone() };
            }
        }
    }
}
