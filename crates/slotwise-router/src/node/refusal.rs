//! A node's answer when it does not serve a request.

use std::fmt;

use slotwise_core::{Error, ErrorKind, Slot};

use crate::{NodeId, ShardId};

/// Why a [`Node`](crate::Node) did not serve a request. Nothing has happened.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Refusal {
    /// MOVED: go to the slot's owner, now and from now on.
    Moved {
        /// The keys' slot.
        slot: Slot,
        /// The master that serves it.
        owner: NodeId,
    },
    /// ASK: the slot is moving and the keys are not here. Go to the target this once, asking.
    Ask {
        /// The keys' slot.
        slot: Slot,
        /// The master that is importing it.
        target: NodeId,
    },
    /// TRYAGAIN: the slot is moving, and the keys may be on both sides.
    TryAgain,
    /// CROSSSLOT: the keys are in different slots.
    CrossSlot,
    /// CLUSTERDOWN: the node is in a minority, or full coverage is required and a slot is lost.
    ClusterDown,
    /// CLUSTERDOWN for this slot alone: it has no owner, or its master has failed.
    SlotNotServed,
    /// NOREPLICAS: the master has too few good replicas to take a write.
    NoReplicas,
    /// The write must wait: for a graceful failover, for the end of a move to a server, or, in a
    /// half-moved slot, for the replicas to learn that its key was removed.
    WritesPaused,
    /// The node is dead, paused or removed, and gives no answer.
    Unreachable,
    /// The slot is served by a shard that has no node in this process.
    Elsewhere {
        /// The keys' slot.
        slot: Slot,
        /// The shard that serves it.
        shard: ShardId,
    },
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Moved { slot, owner } => write!(f, "MOVED {slot} {owner:.8}"),
            Self::Ask { slot, target } => write!(f, "ASK {slot} {target:.8}"),
            Self::TryAgain => write!(f, "TRYAGAIN Multiple keys request during rehashing of slot"),
            Self::CrossSlot => write!(f, "CROSSSLOT Keys in request don't hash to the same slot"),
            Self::ClusterDown => write!(f, "CLUSTERDOWN The cluster is down"),
            Self::SlotNotServed => write!(f, "CLUSTERDOWN Hash slot not served"),
            Self::NoReplicas => write!(f, "NOREPLICAS Not enough good replicas to write."),
            Self::WritesPaused => write!(f, "TRYAGAIN Writes are paused for a failover or a move"),
            Self::Unreachable => write!(f, "no answer"),
            Self::Elsewhere { slot, shard } => write!(f, "slot {slot} is served by {shard}"),
        }
    }
}

impl std::error::Error for Refusal {}

impl Refusal {
    /// The refusal behind an error of a [`Node`](crate::Node), or the last one a client met.
    pub fn of(error: &Error) -> Option<Self> {
        std::error::Error::source(error)?.downcast_ref().copied()
    }

    pub(crate) fn kind(self) -> ErrorKind {
        match self {
            Self::Moved { .. } | Self::Ask { .. } | Self::Elsewhere { .. } => ErrorKind::Redirected,
            Self::TryAgain => ErrorKind::TryAgain,
            Self::CrossSlot => ErrorKind::CrossSlot,
            Self::ClusterDown | Self::SlotNotServed => ErrorKind::ClusterDown,
            Self::NoReplicas => ErrorKind::NoReplicas,
            Self::WritesPaused | Self::Unreachable => ErrorKind::Unreachable,
        }
    }
}

impl From<Refusal> for Error {
    fn from(refusal: Refusal) -> Self {
        Self::with_source(refusal.kind(), refusal.to_string(), refusal)
    }
}
