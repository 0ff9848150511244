//! Keeping the folder's file of nodes up to date.
//!
//! The log knows slots, not shards, so a crash may leave either side of a local move as the owner.
//! A move to or from a server decides where keys are looked for, and is saved before it takes effect.

use std::collections::BTreeSet;

use slotwise_core::{Result, raw::folder::try_rewrite_slot};

use super::Ownership;
use crate::{
    NodeId, ShardId, SlotSet,
    gossip::Gossip,
    membership::Members,
    nodes_file::{NodesFile, Shard},
};

impl<V: Send + Sync + 'static> Ownership<'_, V> {
    /// Writes the file, if the cluster has a folder and has changed.
    pub fn save(&self, members: &mut Members<'_, V>) -> Result<()> {
        if members.is_saved {
            self.rewrite_closed_slots(members);
        }
        self.save_as(members, |_| ())
    }

    /// While a slot is open, two nodes may hold one key, and the log cannot tell their changes apart.
    fn rewrite_closed_slots(&self, members: &mut Members<'_, V>) {
        let mut open = BTreeSet::new();
        for (_, master) in members.masters() {
            open.extend(members.node(master).view.lock().marks.keys());
        }
        let closed = members.open_slots.difference(&open);
        members.rewrite_in_log(closed.filter_map(|&it| Some((self.owner_of(members, it)?, it))));
        members.open_slots = open;
    }

    /// Writes the file as it will be once a shard has these slots.
    pub(super) fn save_move(
        &self,
        members: &mut Members<'_, V>,
        slots: &SlotSet,
        to: ShardId,
    ) -> Result<()> {
        self.save_as(members, |file| file.give(slots, to))
    }

    /// Puts on the disk what a master has copied from a server.
    pub(super) fn save_keys(
        members: &Members<'_, V>,
        master: NodeId,
        slots: &SlotSet,
    ) -> Result<()> {
        let store = &members.node(master).store;
        if !store.config().has_folder() {
            return Ok(());
        }
        slots.iter().try_for_each(|slot| try_rewrite_slot(store, slot))?;
        store.config().sync()
    }

    fn save_as(
        &self,
        members: &mut Members<'_, V>,
        change: impl FnOnce(&mut NodesFile),
    ) -> Result<()> {
        if !members.is_saved {
            return Ok(());
        }
        let mut file = self.describe(members);
        change(&mut file);
        // After a failure, nobody knows which of the two the disk has.
        if members.saved.take_if(|saved| *saved != file).is_some() || members.saved.is_none() {
            members.config.write_nodes(file.to_text().as_bytes())?;
            members.saved = Some(file);
        }
        Ok(())
    }

    fn describe(&self, members: &Members<'_, V>) -> NodesFile {
        let local = members.masters().into_iter().map(|(id, master)| {
            members.ask(master, |it| Shard {
                id,
                master: Some(it.master_epoch()),
                server: 0,
                slots: it.slots().clone(),
            })
        });
        let remote = self.remotes.all().into_iter().map(|backend| Shard {
            id: backend.id,
            master: None,
            server: backend.server.fingerprint(),
            slots: backend.slots(),
        });
        let epochs = members.list.iter().map(|it| members.ask(it.id, Gossip::current_epoch));
        NodesFile {
            current_epoch: epochs.max().unwrap_or(0),
            next_shard: members.next_shard,
            nodes: members.list.iter().map(|member| (member.id, member.shard)).collect(),
            shards: local.chain(remote).collect(),
            drained: self.drained.clone(),
        }
    }
}
