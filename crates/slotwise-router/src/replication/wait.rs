//! Redis's WAIT: how many replicas hold a write.

use std::sync::atomic::Ordering::SeqCst;

use super::Position;
use crate::{ClusterEventKind, NodeId, ShardId, control::Control, node::LocalNode};

/// Where a write stands in the log of the node that took it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Write {
    pub(crate) shard: ShardId,
    /// The end of the node's log after the write.
    pub position: Position,
}

/// What has become of a [`Write`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Fate {
    /// This many replicas have acknowledged it so far.
    Held(usize),
    /// Its shard has a master that never got it.
    Lost,
    /// Its shard was drained and removed.
    HandedOn,
}

impl<V: Send + Sync + 'static> LocalNode<V> {
    #[inline]
    pub fn last_write(&self) -> Write {
        let mut position = self.log.end();
        // A replaced master may answer from old data with no change, which its offset cannot show.
        if self.is_master() && self.replaced_in.load(SeqCst) == position.history {
            position.offset = u64::MAX;
        }
        Write { shard: self.shard(), position }
    }

    /// The last write, for a caller that began one while the log's history was `history`. If that
    /// has ended since, nobody can vouch for it.
    pub fn last_write_in(&self, history: u64) -> Write {
        let mut write = self.last_write();
        if self.log.end().history != history {
            write.position = Position { history, offset: u64::MAX };
        }
        write
    }
}

impl<V: Send + Sync + 'static> Control<'_, V> {
    /// Tells the masters that a new reign has replaced, which may not hear of it for long.
    pub fn note_new_master(&self, node: NodeId, event: ClusterEventKind) {
        let (ClusterEventKind::Promoted { epoch } | ClusterEventKind::EpochCollision { epoch }) =
            event
        else {
            return;
        };
        self.node(node).replaced_in.store(0, SeqCst);
        for sibling in self.state.nodes_of(self.node(node).shard()) {
            if sibling != node
                && self.ask(sibling, |it| it.is_master() && it.master_epoch().epoch < epoch)
            {
                let node = self.node(sibling);
                node.view.lock().gossip.abstain();
                node.replaced_in.store(node.log.end().history, SeqCst);
            }
        }
    }

    pub fn fate_of(&self, write: Write) -> Fate {
        let Ok(master) = self.master_of(write.shard) else { return Fate::HandedOn };
        let log = &self.node(master).log;
        if log.has_passed(write.position) {
            Fate::Held(self.replicas_at(master, write.position.offset))
        } else if self.ask(master, |gossip| gossip.has_data()) {
            Fate::Lost
        } else {
            // The master is dead, and its successor may yet turn out to have the write.
            Fate::Held(0)
        }
    }
}
