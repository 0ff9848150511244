//! What nodes say to each other.

use super::{Epoch, MasterEpoch, Millis};
use crate::{Health, NodeId, ShardId, SlotSet};

#[derive(Clone, Debug)]
pub(crate) struct Message {
    pub(super) header: Header,
    pub(super) body: Body,
}

/// What every message says about its sender.
#[derive(Clone, Debug)]
pub(super) struct Header {
    pub sender: NodeId,
    pub shard: ShardId,
    /// The master of the sender's shard, which may be the sender.
    pub master_epoch: MasterEpoch,
    /// The slots of the sender's shard. From its master, they are a claim.
    pub slots: SlotSet,
    pub current_epoch: Epoch,
    pub offset: u64,
    pub has_data: bool,
}

impl Header {
    pub fn is_from_master(&self) -> bool {
        self.master_epoch.master == self.sender
    }
}

#[derive(Clone, Debug)]
pub(super) enum Body {
    /// A ping that makes a stranger accept the sender.
    Meet(Vec<Rumour>),
    Ping(Vec<Rumour>),
    Pong(Vec<Rumour>),
    /// A quorum of masters agrees that this node has failed.
    Fail(NodeId),
    /// The receiver's shard has a newer master than the receiver knows.
    Update(ShardId, MasterEpoch),
    RequestVote {
        epoch: Epoch,
        manual: bool,
    },
    Vote {
        epoch: Epoch,
    },
    /// A replica starts a manual failover, which its deadline identifies.
    PauseWrites {
        attempt: Millis,
    },
    /// The master's answer: no write follows this offset.
    WritesPaused {
        attempt: Millis,
        offset: u64,
    },
}

/// What the sender thinks of a third node.
#[derive(Clone, Copy, Debug)]
pub(super) struct Rumour {
    pub node: NodeId,
    pub shard: ShardId,
    pub health: Health,
}
