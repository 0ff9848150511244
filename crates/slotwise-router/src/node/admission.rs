//! Redis's table of redirects: whether a node serves a request, from its own state alone.

/// What a slot is to a node. It is read and written under that slot's lock.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct SlotState(pub u8);

impl SlotState {
    pub const FOREIGN: Self = Self(0);
    pub const OWNED: Self = Self(1);
    pub const MIGRATING: Self = Self(2);
    pub const IMPORTING: Self = Self(3);
    /// Handed over a moment ago, before the node's view has been told.
    pub const HANDED_OVER: Self = Self(4);
    /// Owned, and being copied to a server. Writes are noted, and held at the very end.
    pub const LEAVING: Self = Self(5);
}

/// What a node is, as bits that one load reads.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Status(pub u8);

impl Status {
    pub const RUNNING: u8 = 1;
    pub const MASTER: u8 = 1 << 1;
    pub const UP: u8 = 1 << 2;
    pub const HAS_DATA: u8 = 1 << 3;
    pub const SERVING: u8 = Self::RUNNING | Self::MASTER | Self::UP | Self::HAS_DATA;
    pub const WRITES_PAUSED: u8 = 1 << 4;
    pub const LACKS_REPLICAS: u8 = 1 << 5;
    pub const KILLED: u8 = 1 << 6;
    pub const READS_WHEN_DOWN: u8 = 1 << 7;

    #[inline(always)]
    pub fn has(self, bits: u8) -> bool {
        self.0 & bits == bits
    }
}

/// What a connection has said before its request.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Mode {
    pub(crate) asking: bool,
    pub(crate) read_only: bool,
    local: bool,
    /// ASKING counts only while the node's count of imports is still this.
    pub(crate) imports: Option<u64>,
}

impl Mode {
    /// As MIGRATE does, runs on a master that is migrating or importing, wherever the keys are.
    pub const LOCAL: Self = Self { local: true, ..Self::new(false, false) };

    /// After ASKING, READONLY, both or neither.
    #[inline]
    pub const fn new(asking: bool, read_only: bool) -> Self {
        Self { asking, read_only, local: false, imports: None }
    }
}

/// Which of a request's keys a node holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Presence {
    All,
    /// There is one distinct key, and it is absent.
    OneAbsent,
    AllAbsent,
    Mixed,
}

/// Why a request is not served. Naming another node takes the view, which has its own lock.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Denial {
    Unreachable,
    Down,
    NotMine,
    HandedOver,
    Ask,
    TryAgain,
    WritesPaused,
    NoReplicas,
}

/// Whether this is the common case: a node that is up reads a slot that its shard owns outright.
#[inline(always)]
pub(super) fn can_read_fast(status: Status, state: SlotState, mode: Mode) -> bool {
    let needed = if mode.read_only { Status::SERVING & !Status::MASTER } else { Status::SERVING };
    status.has(needed) && state == SlotState::OWNED
}

/// The same for a write, which takes a master that nothing holds back.
#[inline(always)]
pub(super) fn can_write_fast(status: Status, state: SlotState) -> bool {
    status.0 & !Status::READS_WHEN_DOWN == Status::SERVING && state == SlotState::OWNED
}

pub(super) fn admit(
    status: Status,
    state: SlotState,
    is_write: bool,
    mode: Mode,
    presence: impl FnOnce() -> Presence,
) -> Result<(), Denial> {
    if !status.has(Status::RUNNING) {
        return Err(Denial::Unreachable);
    }
    let reads_anyway = !is_write && status.has(Status::READS_WHEN_DOWN | Status::HAS_DATA);
    if !status.has(Status::UP) && !reads_anyway {
        return Err(Denial::Down);
    }
    let is_master = status.has(Status::MASTER);
    let speaks_for_shard =
        is_master || (mode.read_only && !is_write && status.has(Status::HAS_DATA));
    match state {
        SlotState::OWNED | SlotState::LEAVING if speaks_for_shard => {}
        SlotState::MIGRATING | SlotState::IMPORTING if is_master && mode.local => {}
        SlotState::MIGRATING if speaks_for_shard => match presence() {
            Presence::All => {}
            Presence::OneAbsent | Presence::AllAbsent => return Err(Denial::Ask),
            Presence::Mixed => return Err(Denial::TryAgain),
        },
        SlotState::IMPORTING if is_master && mode.asking => match presence() {
            Presence::All | Presence::OneAbsent => {}
            Presence::AllAbsent | Presence::Mixed => return Err(Denial::TryAgain),
        },
        SlotState::HANDED_OVER => return Err(Denial::HandedOver),
        _ => return Err(Denial::NotMine),
    }
    match is_write {
        true if status.has(Status::WRITES_PAUSED) => Err(Denial::WritesPaused),
        true if status.has(Status::LACKS_REPLICAS) => Err(Denial::NoReplicas),
        _ => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use super::{Denial::*, *};

    #[test]
    fn every_row_of_rediss_table() {
        let (master, replica) = (Status::SERVING, Status::SERVING & !Status::MASTER);
        let plain = Mode::default();
        let (asking, read_only) =
            (Mode { asking: true, ..plain }, Mode { read_only: true, ..plain });
        let (run, moved) = (Ok(()), Err(NotMine));
        let half_moved = [run, Err(Ask), Err(Ask), Err(TryAgain)];
        let rows = [
            (master, SlotState::OWNED, true, plain, [run; 4]),
            (master, SlotState::MIGRATING, true, plain, half_moved),
            (master, SlotState::MIGRATING, true, asking, half_moved),
            (master, SlotState::IMPORTING, true, plain, [moved; 4]),
            (master, SlotState::IMPORTING, true, asking, [run, run, Err(TryAgain), Err(TryAgain)]),
            (master, SlotState::FOREIGN, false, asking, [moved; 4]),
            (replica, SlotState::OWNED, false, read_only, [run; 4]),
            (replica, SlotState::MIGRATING, false, read_only, half_moved),
            (replica, SlotState::OWNED, true, read_only, [moved; 4]),
            (replica, SlotState::OWNED, false, plain, [moved; 4]),
        ];
        for (row, (status, state, is_write, mode, expected)) in rows.into_iter().enumerate() {
            let columns =
                [Presence::All, Presence::OneAbsent, Presence::AllAbsent, Presence::Mixed];
            let found = columns.map(|keys| admit(Status(status), state, is_write, mode, || keys));
            assert_eq!(found, expected, "row {row}");
        }
    }
}
