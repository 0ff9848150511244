//! Commands, each with the slot that routes it.

use redis::{Cmd, Pipeline, ToRedisArgs};
use slotwise_core::{Error, ErrorKind, Slot};
use smallvec::SmallVec;

/// Commands to be sent together.
#[derive(Default)]
pub struct Commands {
    pub pipeline: Pipeline,
    slots: SmallVec<[Slot; 4]>,
    /// Whether they change anything, and so must never be sent twice unless refused.
    pub writes: bool,
    /// Whether they count as done only once their master's replicas have them.
    pub is_durable: bool,
}

impl Commands {
    pub fn writing() -> Self {
        Self { writes: true, ..Self::default() }
    }

    pub fn writing_durably() -> Self {
        Self { is_durable: true, ..Self::writing() }
    }

    /// Adds a command for the owner of `slot`.
    pub fn push(&mut self, slot: Slot, words: impl ToRedisArgs) -> &mut Self {
        self.pipeline.add_command(Cmd::with_capacity(4, 64).arg(words).take());
        self.slots.push(slot);
        self
    }

    pub fn len(&self) -> usize {
        self.slots.len()
    }

    pub fn slot(&self, index: usize) -> Slot {
        self.slots[index]
    }

    pub fn get(&self, index: usize) -> &Cmd {
        self.pipeline.cmd_iter().nth(index).expect("the index is one of these commands'")
    }

    /// The commands with these indexes, each behind ASKING if it says so.
    pub fn choose(&self, chosen: impl Iterator<Item = (usize, bool)>) -> Pipeline {
        let mut pipeline = Pipeline::new();
        for (index, asking) in chosen {
            if asking {
                pipeline.cmd("ASKING");
            }
            pipeline.add_command(self.get(index).clone());
        }
        pipeline
    }

    /// The error of those that were sent on a connection that was then `lost`.
    pub fn after_losing(&self, lost: Error) -> Error {
        if !self.writes || lost.kind() == ErrorKind::TooLarge {
            return lost;
        }
        let message = format!("{lost}. The write may or may not have run, and was not repeated");
        Error::new(ErrorKind::OutcomeUnknown, message)
    }
}
