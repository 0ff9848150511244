//! What happens in a cluster, as a history that a test can read.

use std::{fmt, time::Duration};

use crate::NodeId;

/// Something that one node did or noticed. See [`crate::Cluster::take_events`].
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct ClusterEvent {
    /// When, in the cluster's own time, which starts at zero.
    pub at: Duration,
    /// The node it happened on.
    pub node: NodeId,
    /// What happened.
    pub kind: ClusterEventKind,
}

/// What a [`ClusterEvent`] reports.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ClusterEventKind {
    /// The node was killed, and its data is gone.
    Killed,
    /// The node was started again, empty.
    Restarted,
    /// The node was paused.
    Paused,
    /// The node was resumed.
    Resumed,
    /// It has not heard from this peer within the node timeout: Redis's PFAIL.
    Suspected(NodeId),
    /// It holds this peer to have failed: Redis's FAIL.
    Failed(NodeId),
    /// It no longer suspects this peer, or holds it to have failed.
    Recovered(NodeId),
    /// It stopped serving: its answer is CLUSTERDOWN.
    Down,
    /// It serves again.
    Up,
    /// It asked the masters for their votes.
    Stood {
        /// The epoch of the election.
        epoch: u64,
    },
    /// It gave its vote.
    Voted {
        /// The replica it voted for.
        candidate: NodeId,
        /// The epoch of the election.
        epoch: u64,
    },
    /// It became the master of its shard.
    Promoted {
        /// Its new config epoch.
        epoch: u64,
    },
    /// It became a replica of this master.
    Follows(NodeId),
    /// It shared its config epoch with another master, and took a new one.
    EpochCollision {
        /// Its new config epoch.
        epoch: u64,
    },
    /// It copied all of its master's data.
    FullSync,
    /// It caught up from its master's backlog after a break.
    PartialSync,
}

impl fmt::Display for ClusterEvent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:7.3}s {:.8} {}", self.at.as_secs_f64(), self.node, self.kind)
    }
}

impl fmt::Display for ClusterEventKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Killed => write!(f, "is killed"),
            Self::Restarted => write!(f, "restarts, empty"),
            Self::Paused => write!(f, "is paused"),
            Self::Resumed => write!(f, "is resumed"),
            Self::Suspected(peer) => write!(f, "suspects {peer:.8} (PFAIL)"),
            Self::Failed(peer) => write!(f, "marks {peer:.8} as failed (FAIL)"),
            Self::Recovered(peer) => write!(f, "finds {peer:.8} healthy again"),
            Self::Down => write!(f, "stops serving (CLUSTERDOWN)"),
            Self::Up => write!(f, "serves again"),
            Self::Stood { epoch } => write!(f, "asks for votes in epoch {epoch}"),
            Self::Voted { candidate, epoch } => {
                write!(f, "votes for {candidate:.8} in epoch {epoch}")
            }
            Self::Promoted { epoch } => write!(f, "becomes master in epoch {epoch}"),
            Self::Follows(master) => write!(f, "becomes a replica of {master:.8}"),
            Self::EpochCollision { epoch } => write!(f, "resolves a collision with epoch {epoch}"),
            Self::FullSync => write!(f, "copies its master's data"),
            Self::PartialSync => write!(f, "catches up from its master's log"),
        }
    }
}
