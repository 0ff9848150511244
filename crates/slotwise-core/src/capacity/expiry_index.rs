//! The partitions that hold deadlines, in the order in which they are due.

use std::{
    collections::BTreeSet,
    sync::atomic::{AtomicU64, Ordering::Relaxed},
};

use crate::{Slot, sync::Mutex, time::Timestamp};

/// A partition is named by its first slot.
pub(crate) struct ExpiryIndex {
    partitions: Mutex<BTreeSet<(Timestamp, Slot)>>,
    /// The first of their times, to read without the lock.
    first: AtomicU64,
}

impl ExpiryIndex {
    pub(crate) fn new() -> Self {
        Self { partitions: Mutex::default(), first: AtomicU64::new(Timestamp::MAX.to_bits()) }
    }

    #[inline(always)]
    pub(crate) fn first(&self) -> Option<Timestamp> {
        Some(Timestamp::from_bits(self.first.load(Relaxed))).filter(|&time| time != Timestamp::MAX)
    }

    /// The first few partitions that are due, in case some are locked.
    pub(crate) fn due(&self, now: Timestamp) -> impl Iterator<Item = Slot> + use<> {
        let partitions = self.partitions.lock();
        let mut due = partitions.iter().take_while(|(time, _)| *time <= now).map(|&(_, slot)| slot);
        std::array::from_fn::<_, 4, _>(|_| due.next()).into_iter().flatten()
    }

    /// Moves a partition, whose lock the caller holds. [`Timestamp::MAX`] stands for no deadline.
    pub(crate) fn reschedule(&self, partition: Slot, old: Timestamp, new: Timestamp) {
        if old == new {
            return;
        }
        let mut partitions = self.partitions.lock();
        partitions.remove(&(old, partition));
        if new != Timestamp::MAX {
            partitions.insert((new, partition));
        }
        let first = partitions.first().map_or(Timestamp::MAX, |&(time, _)| time);
        self.first.store(first.to_bits(), Relaxed);
    }

    pub(crate) fn all(&self) -> BTreeSet<(Timestamp, Slot)> {
        self.partitions.lock().clone()
    }
}
