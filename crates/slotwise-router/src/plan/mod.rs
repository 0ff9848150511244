//! What a reshard will do, and how far it has come.

pub(crate) mod planner;

use std::fmt;

use crate::{ShardId, SlotSet};

/// What a move to a server does with a key that the server has already.
///
/// Keys that only the server has are never touched, and become part of the cluster.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ExistingKeys {
    /// The move fails with [`KeyExists`](slotwise_core::ErrorKind::KeyExists), and both values stay as they are.
    #[default]
    Refuse,
    /// The server's value stays, and the cluster's is dropped.
    Keep,
    /// The cluster's value replaces the server's.
    Overwrite,
}

/// What [`Cluster::plan`](crate::Cluster::plan) evens out.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Balance {
    /// The number of slots.
    #[default]
    Slots,
    /// The number of slots, in proportion to these weights. A shard that is not named weighs 1.
    Weights(Vec<(ShardId, u32)>),
    /// The bytes held.
    Bytes,
    /// The requests served, as [`Cluster::slot_usage`](crate::Cluster::slot_usage) reports them.
    Traffic,
}

/// Slots that go from one shard to another.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Move {
    /// The slots.
    pub slots: SlotSet,
    /// The shard that owns them now.
    pub from: ShardId,
    /// The shard that will.
    pub to: ShardId,
}

/// Moves that have not been made yet. Read or print it, then [`run`](crate::Cluster::run) it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use = "a plan does nothing until it is run"]
pub struct Plan {
    pub(crate) moves: Vec<Move>,
    /// The shard that it is meant to empty.
    pub(crate) drains: Option<ShardId>,
    pub(crate) is_key_by_key: bool,
    pub(crate) existing: ExistingKeys,
}

impl Plan {
    pub(crate) fn new(moves: Vec<Move>) -> Self {
        Self { moves, drains: None, is_key_by_key: false, existing: ExistingKeys::default() }
    }

    /// The moves, in the order in which they will be made.
    pub fn moves(&self) -> &[Move] {
        &self.moves
    }

    /// How many slots will move.
    pub fn slot_count(&self) -> usize {
        self.moves.iter().map(|step| step.slots.len()).sum()
    }

    /// Whether there is nothing to do.
    pub fn is_empty(&self) -> bool {
        self.moves.is_empty()
    }

    /// Makes the moves as Redis does, with MIGRATING and IMPORTING, instead of by hand-over.
    pub fn key_by_key(self) -> Self {
        Self { is_key_by_key: true, ..self }
    }

    /// Says what a move to a remote shard does with a key that the server has already.
    pub fn existing_keys(self, existing: ExistingKeys) -> Self {
        Self { existing, ..self }
    }
}

/// How far a [`Plan`] has come.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Progress {
    /// Slots that have their new owner.
    pub slots_moved: usize,
    /// Slots in the plan.
    pub slots_planned: usize,
    /// Keys that went with them.
    pub keys_moved: usize,
    /// Keys that stayed on a server when their slots came back, since the codec cannot read them.
    pub keys_unreadable: usize,
    /// Keys that went to a real cluster that does not allow `WAIT`. Its replicas may not have them yet.
    pub keys_unconfirmed: usize,
}

impl Progress {
    /// Whether the whole plan has been carried out, and no key stayed behind.
    pub fn is_complete(&self) -> bool {
        self.slots_moved == self.slots_planned && self.keys_unreadable == 0
    }
}

impl fmt::Display for Move {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{} -> {}: {} of its slots ({})",
            self.from,
            self.to,
            self.slots.len(),
            self.slots
        )
    }
}

impl fmt::Display for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let lines: Vec<String> = self.moves.iter().map(Move::to_string).collect();
        f.write_str(&if lines.is_empty() { "nothing to move".into() } else { lines.join("\n") })
    }
}

impl fmt::Display for Progress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{} of {} slots, {} keys",
            self.slots_moved, self.slots_planned, self.keys_moved
        )?;
        if self.keys_unreadable > 0 {
            write!(f, ", {} unreadable keys left on the server", self.keys_unreadable)?;
        }
        if self.keys_unconfirmed > 0 {
            write!(f, ", {} not confirmed by the server's replicas", self.keys_unconfirmed)?;
        }
        Ok(())
    }
}
