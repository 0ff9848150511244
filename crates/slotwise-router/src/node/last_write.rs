//! Marks how far a node's backlog has come, for Redis's WAIT.

use std::sync::atomic::Ordering::SeqCst;

use super::LocalNode;
use crate::{ShardId, backlog::BacklogPosition};

/// Where a write stands in the backlog of the node that took it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Write {
    pub(crate) shard: ShardId,
    /// The end of the node's backlog after the write.
    pub position: BacklogPosition,
}

impl<V: Send + Sync + 'static> LocalNode<V> {
    #[inline]
    pub fn last_write(&self) -> Write {
        let mut position = self.backlog.end();
        // A replaced master may answer from old data with no change, which its offset cannot show.
        if self.is_master() && self.replaced_in.load(SeqCst) == position.history {
            position.offset = u64::MAX;
        }
        Write { shard: self.shard(), position }
    }

    /// The last write, for a caller that began one while the backlog's history was `history`. If that
    /// has ended since, nobody can vouch for it.
    pub fn last_write_in(&self, history: u64) -> Write {
        let mut write = self.last_write();
        if self.backlog.end().history != history {
            write.position = BacklogPosition { history, offset: u64::MAX };
        }
        write
    }
}
