//! How long the reads of one connection may be served without asking again.

use std::{
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::SeqCst},
    },
    time::Duration,
};

use slotwise_core::raw::Timestamp;

/// Every near copy points to one, so a single store drops all that a connection has read.
/// Each hit compares it with the clock, which also covers a process that was suspended.
#[derive(Debug, Default)]
pub struct Trust {
    until: AtomicU64,
    heard_at: AtomicU64,
}

impl Trust {
    /// Every change before `heard_at` has been heard of, which is good enough for `staleness`.
    pub fn confirm(&self, heard_at: Timestamp, staleness: Duration) {
        self.heard_at.store(heard_at.to_bits(), SeqCst);
        self.until.store(heard_at.saturating_add(staleness).to_bits(), SeqCst);
    }

    /// Changes may go unheard from now on.
    pub fn suspend(&self) {
        self.until.store(0, SeqCst);
    }

    /// What was read may have changed. Gives a trust for later reads.
    pub fn revoke(&self) -> Arc<Self> {
        let take = |time: &AtomicU64| AtomicU64::new(time.swap(0, SeqCst));
        Arc::new(Self { until: take(&self.until), heard_at: take(&self.heard_at) })
    }

    #[inline(always)]
    pub(crate) fn until(&self) -> Timestamp {
        Timestamp::from_bits(self.until.load(SeqCst))
    }

    pub(crate) fn heard_at(&self) -> Timestamp {
        Timestamp::from_bits(self.heard_at.load(SeqCst))
    }
}
