//! Commands, packed for the wire.

use std::ops::Range;

use redis::{Cmd, ToRedisArgs};
use slotwise_core::{Error, ErrorKind, Slot};

const ASKING: &[u8] = b"*1\r\n$6\r\nASKING\r\n";

/// A server may be set to hang up on a request of this size, and on no smaller one.
pub const LARGE_REQUEST_BYTES: usize = 1 << 20;

/// Commands to be sent together.
#[derive(Default)]
pub struct Commands {
    bytes: Vec<u8>,
    spans: Vec<(Slot, Range<usize>)>,
    scratch: Cmd,
    /// Whether they change anything, and so must never be sent twice unless refused.
    writes: bool,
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
    pub fn push(&mut self, slot: Slot, command: impl ToRedisArgs) -> &mut Self {
        let start = self.bytes.len();
        self.scratch.clear();
        self.scratch.arg(command).write_packed_command(&mut self.bytes);
        self.spans.push((slot, start..self.bytes.len()));
        self
    }

    pub fn len(&self) -> usize {
        self.spans.len()
    }

    pub fn slot(&self, index: usize) -> Slot {
        self.spans[index].0
    }

    pub fn is_large(&self, index: usize) -> bool {
        self.spans[index].1.len() >= LARGE_REQUEST_BYTES
    }

    /// The error of those that were sent on a connection that was then `lost`.
    pub fn after_losing(&self, lost: &Error) -> Error {
        if !self.writes || lost.kind() == ErrorKind::TooLarge {
            return lost.clone();
        }
        let message = format!("{lost}. The write may or may not have run, and was not repeated");
        Error::new(ErrorKind::OutcomeUnknown, message)
    }

    /// Appends one command to `out`, behind ASKING if it follows an ASK.
    pub fn pack(&self, index: usize, asking: bool, out: &mut Vec<u8>) {
        if asking {
            out.extend_from_slice(ASKING);
        }
        out.extend_from_slice(&self.bytes[self.spans[index].1.clone()]);
    }
}
