//! What one node knows about the others.

use super::Millis;
use crate::{Health, NodeId, ShardId};

#[derive(Clone, Debug)]
pub(super) struct Peer {
    pub id: NodeId,
    pub shard: ShardId,
    pub offset: u64,
    pub has_data: bool,
    pub health: Health,
    pub failed_at: Millis,
    /// The voters that say it is failing, and when each last said so.
    pub reports: Vec<(NodeId, Millis)>,
    pub heard_at: Millis,
    pub pinged_at: Millis,
    /// Since when it has owed an answer.
    pub awaited_since: Option<Millis>,
    /// Its link broke or was refused, which only a dead process does.
    pub is_dead: bool,
    /// It may not know this node yet, so pings to it are MEETs.
    pub is_stranger: bool,
    /// When this node last voted to replace it.
    pub voted_against_at: Option<Millis>,
}

impl Peer {
    pub fn new(id: NodeId, shard: ShardId, now: Millis) -> Self {
        Self {
            id,
            shard,
            offset: 0,
            // Until it says otherwise: a master that came back empty must not give up on it.
            has_data: true,
            health: Health::Online,
            failed_at: now,
            reports: Vec::new(),
            heard_at: now,
            pinged_at: now,
            awaited_since: None,
            is_dead: false,
            is_stranger: false,
            voted_against_at: None,
        }
    }
}

/// Peers in the order of their ids, which keeps every walk over them reproducible.
#[derive(Clone, Debug, Default)]
pub(super) struct Peers(Vec<Peer>);

impl Peers {
    pub fn get(&self, id: NodeId) -> Option<&Peer> {
        self.position(id).ok().map(|at| &self.0[at])
    }

    pub fn get_mut(&mut self, id: NodeId) -> Option<&mut Peer> {
        self.position(id).ok().map(|at| &mut self.0[at])
    }

    pub fn get_or_add(&mut self, id: NodeId, shard: ShardId, now: Millis) -> &mut Peer {
        let at = self.position(id).unwrap_or_else(|at| {
            self.0.insert(at, Peer::new(id, shard, now));
            at
        });
        &mut self.0[at]
    }

    pub fn remove(&mut self, id: NodeId) -> Option<Peer> {
        self.position(id).ok().map(|at| self.0.remove(at))
    }

    fn position(&self, id: NodeId) -> Result<usize, usize> {
        self.0.binary_search_by_key(&id, |peer| peer.id)
    }
}

impl std::ops::Deref for Peers {
    type Target = [Peer];

    fn deref(&self) -> &[Peer] {
        &self.0
    }
}

impl std::ops::DerefMut for Peers {
    fn deref_mut(&mut self) -> &mut [Peer] {
        &mut self.0
    }
}
