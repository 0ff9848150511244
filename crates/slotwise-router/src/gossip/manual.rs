//! Failovers that an operator asks for.

use super::{
    Epoch, Gossip, Millis,
    election::Election,
    message::{Body, Header},
};
use crate::NodeId;

/// How long a replica pursues a manual failover. Its master pauses for twice as long.
pub(crate) const MANUAL_FAILOVER_TIMEOUT: Millis = 5000;

/// The three modes of Redis's `CLUSTER FAILOVER`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Failover {
    /// The master pauses writes, and the replica catches up and is elected. No write is lost.
    #[default]
    Graceful,
    /// The replica does without its master, but still needs the votes of a majority of masters.
    /// What it has not received is lost: everything, if it has never synced.
    Force,
    /// The replica does without the votes too, and loses as much.
    Takeover,
}

/// A replica's side of a manual failover.
#[derive(Debug)]
pub(super) struct ManualFailover {
    pub deadline: Millis,
    /// The offset to reach before standing, once the master has named it.
    target: Option<u64>,
    is_forced: bool,
}

/// A master's side of a manual failover.
#[derive(Debug)]
pub(super) struct WritePause {
    replica: NodeId,
    attempt: Millis,
    until: Millis,
    offset: Option<u64>,
}

impl Gossip {
    /// Starts to replace this replica's master. Only a takeover uses `fresh_epoch`.
    pub fn fail_over(&mut self, now: Millis, mode: Failover, fresh_epoch: Epoch) {
        let deadline = now + MANUAL_FAILOVER_TIMEOUT;
        self.election = None;
        match mode {
            Failover::Graceful => {
                self.manual = Some(ManualFailover { deadline, target: None, is_forced: false })
            }
            Failover::Force => {
                self.manual = Some(ManualFailover { deadline, target: None, is_forced: true })
            }
            Failover::Takeover => self.promote(now, fresh_epoch),
        }
        self.pursue_manual_failover(now);
        self.review(now);
    }

    pub fn is_failing_over(&self) -> bool {
        self.manual.is_some()
    }

    /// The node has obeyed [`ServingStatus::writes_paused`](super::ServingStatus), and its backlog ends here.
    pub fn writes_stopped(&mut self, offset: u64) {
        if let Some(pause) = &mut self.pause {
            pause.offset = Some(offset);
            let (replica, attempt) = (pause.replica, pause.attempt);
            self.send(replica, Body::WritesPaused { attempt, offset });
        }
    }

    pub(super) fn pursue_manual_failover(&mut self, now: Millis) {
        self.pause.take_if(|pause| now >= pause.until);
        if self.manual.take_if(|manual| now >= manual.deadline).is_some() {
            self.election.take_if(|it| matches!(it, Election::Running { manual: true, .. }));
        }
        if let Some(ManualFailover { deadline, target: None, is_forced: false }) = self.manual {
            self.send(self.master_epoch.master, Body::PauseWrites { attempt: deadline });
        }
    }

    pub(super) fn manual_failover_is_ready(&self) -> bool {
        let has_reached = |target| self.is_synced && self.offset >= target;
        self.manual.as_ref().is_some_and(|it| it.is_forced || it.target.is_some_and(has_reached))
    }

    pub(super) fn pause_writes(&mut self, now: Millis, from: &Header, attempt: Millis) {
        if self.is_master() && self.has_data && from.master_epoch.master == self.me {
            let offset = self.pause.as_ref().and_then(|pause| pause.offset);
            let until = now + 2 * MANUAL_FAILOVER_TIMEOUT;
            self.pause = Some(WritePause { replica: from.sender, attempt, until, offset });
            if let Some(offset) = offset {
                self.writes_stopped(offset);
            }
        }
    }

    pub(super) fn aim_for(&mut self, attempt: Millis, offset: u64) {
        if let Some(manual) = self.manual.as_mut().filter(|manual| manual.deadline == attempt) {
            manual.target = Some(offset);
            self.needs_review = true;
        }
    }
}
