//! Estimates of how often each slot and the hottest keys are asked for.
//!
//! Counting every request would make each hit a write to shared memory, so requests are sampled.

use std::{
    cell::Cell,
    cmp::Reverse,
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher},
    sync::{
        OnceLock,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

use parking_lot::Mutex;
use slotwise_core::{Slot, raw::Target};

/// How many keys can be candidates for the hottest.
const CANDIDATES: usize = 1024;
/// Longer keys are not worth a copy for each sample.
const LONGEST_KEY: usize = 1024;

thread_local! {
    /// A random number for this thread's next request, or zero before its first. It says nothing of
    /// any rate, since a thread may use several clusters.
    static DICE: Cell<u32> = const { Cell::new(0) };
}

pub(crate) struct Traffic {
    /// One request in this many is sampled, and none if it is zero.
    one_in: u32,
    /// A request is sampled if its random number is below this.
    threshold: u64,
    counts: OnceLock<Counts>,
}

struct Counts {
    slots: Box<[AtomicU64]>,
    keys: Box<[Mutex<Candidate>]>,
}

/// The majority vote of Boyer and Moore among the keys that hash to one place.
#[derive(Default)]
struct Candidate {
    key: Vec<u8>,
    lead: u64,
    samples: u64,
}

impl Traffic {
    pub fn new(one_in: u32) -> Self {
        let threshold = (1_u64 << 32).checked_div(one_in.into()).unwrap_or(0);
        Self { one_in, threshold, counts: OnceLock::new() }
    }

    #[inline(always)]
    pub fn count(&self, target: Target<'_>) {
        let roll = DICE.get();
        // A linear congruential generator, which cannot fall in step with a loop over keys.
        DICE.set(roll.wrapping_mul(747_796_405).wrapping_add(1));
        if u64::from(roll) < self.threshold {
            self.record(roll, target.slot, target.keys.and_then(<[_]>::first).map(|it| it.bytes()));
        }
    }

    #[cold]
    fn record(&self, roll: u32, slot: Slot, key: Option<&[u8]>) {
        if roll == 0 {
            DICE.set(fastrand::u32(..));
            if fastrand::u32(..self.one_in) != 0 {
                return;
            }
        }
        let counts = self.counts.get_or_init(|| Counts {
            slots: Slot::all().map(|_| AtomicU64::new(0)).collect(),
            keys: (0..CANDIDATES).map(|_| Mutex::default()).collect(),
        });
        counts.slots[usize::from(slot.index())].fetch_add(1, Relaxed);
        if let Some(key) = key.filter(|key| key.len() <= LONGEST_KEY) {
            let place = BuildHasherDefault::<DefaultHasher>::new().hash_one(key) as usize;
            if let Some(mut candidate) = counts.keys[place % CANDIDATES].try_lock() {
                candidate.vote(key);
            }
        }
    }

    pub fn requests(&self, slot: Slot) -> u64 {
        let samples = |counts: &Counts| counts.slots[usize::from(slot.index())].load(Relaxed);
        self.counts.get().map_or(0, samples) * u64::from(self.one_in)
    }

    /// Keys with their estimated requests, the hottest first.
    pub fn hottest_keys(&self, count: usize) -> Vec<(Vec<u8>, u64)> {
        let candidates = self.counts.get().into_iter().flat_map(|counts| &counts.keys);
        let sampled = candidates.map(Mutex::lock).filter(|it| it.samples > 0);
        let mut keys: Vec<_> =
            sampled.map(|it| (it.key.clone(), it.samples * u64::from(self.one_in))).collect();
        keys.sort_by_key(|key| Reverse(key.1));
        keys.truncate(count);
        keys
    }

    pub fn reset(&self) {
        if let Some(counts) = self.counts.get() {
            counts.slots.iter().for_each(|count| count.store(0, Relaxed));
            counts.keys.iter().for_each(|candidate| *candidate.lock() = Candidate::default());
        }
    }
}

impl Candidate {
    fn vote(&mut self, key: &[u8]) {
        if self.key != key {
            if self.lead > 0 {
                self.lead -= 1;
                return;
            }
            key.clone_into(&mut self.key);
            self.samples = 0;
        }
        self.lead += 1;
        self.samples += 1;
    }
}
