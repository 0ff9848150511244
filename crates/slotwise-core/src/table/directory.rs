//! A large slot, split into segments by the leading bits of the hash (extendible hashing).
//!
//! One hash tag can put millions of keys in a slot. Splitting keeps every rehash, scan step and
//! search for expired entries as small as one segment.

use std::{iter, mem};

use super::{Entry, hint::PrefetchAddress, segment::Segment};
use crate::{key::KeyHasher, time::Timestamp};

/// A segment splits rather than outgrow 2048 buckets. Keys with no tag then split no slot below
/// 25 million entries.
pub(crate) const SEGMENT_LIMIT: usize = 1700;
/// Past this many bits segments grow instead: keys with one hash could never be parted.
const MAX_DEPTH: u32 = 20;

pub(super) struct Directory<V> {
    /// For each value of the hash's leading `depth` bits, its part.
    index: Vec<u32>,
    depth: u32,
    pub(super) parts: Vec<Part<V>>,
    pub(super) len: usize,
    pub(super) weight: u64,
    /// The bytes of all the segments.
    pub(super) allocated: usize,
}

pub(super) struct Part<V> {
    pub(super) segment: Segment<V>,
    address: PrefetchAddress,
    /// How many leading bits its hashes share.
    depth: u32,
    /// None of its entries expires before this.
    pub(super) due: Timestamp,
}

impl<V> Directory<V> {
    #[cold]
    pub(super) fn boxed(segment: Segment<V>) -> Box<Self> {
        let (len, weight) = (segment.len(), segment.iter().map(Entry::weight).sum());
        let due = segment.iter().filter_map(Entry::expires_at).min().unwrap_or(Timestamp::MAX);
        Box::new(Self {
            allocated: segment.allocated(),
            index: vec![0],
            depth: 0,
            parts: vec![Part { address: segment.address(), segment, depth: 0, due }],
            len,
            weight,
        })
    }

    #[inline]
    pub(super) fn part(&self, hash: u32) -> &Part<V> {
        &self.parts[self.index_of(hash)]
    }

    /// The segment for `hash`, whose likely entry it starts loading.
    #[inline]
    pub(super) fn prefetch(&self, hash: u32) -> &Segment<V> {
        let part = self.part(hash);
        part.address.prefetch::<V>(hash);
        &part.segment
    }

    #[inline]
    pub(super) fn part_mut(&mut self, hash: u32) -> &mut Part<V> {
        let index = self.index_of(hash);
        &mut self.parts[index]
    }

    /// The first hash of the part after the one that holds `hash`.
    pub(super) fn end_of_part(&self, hash: u32) -> Option<u32> {
        (hash | u32::MAX >> self.part(hash).depth).checked_add(1)
    }

    pub(super) fn recount(&mut self, hash: u32, added_weight: i64, expires_at: Option<Timestamp>) {
        self.weight = self.weight.wrapping_add_signed(added_weight);
        if let Some(deadline) = expires_at {
            let part = self.part_mut(hash);
            part.due = part.due.min(deadline);
        }
    }

    pub(super) fn insert(&mut self, hash: u32, entry: Entry<V>, hasher: &KeyHasher) {
        let part = self.part(hash);
        if part.segment.len() >= SEGMENT_LIMIT && part.depth < MAX_DEPTH {
            self.split(hash, hasher);
        }
        self.change(self.index_of(hash), |part| part.segment.insert(hash, entry, hasher));
    }

    /// Runs a change that adds or removes a part's entries, and keeps the sums.
    #[inline]
    pub(super) fn change<R>(&mut self, index: usize, change: impl FnOnce(&mut Part<V>) -> R) -> R {
        let part = &mut self.parts[index];
        self.len -= part.segment.len();
        self.allocated -= part.segment.allocated();
        let (placement, result) = (part.segment.placement(), change(part));
        if part.segment.placement() != placement {
            part.address = part.segment.address();
        }
        self.len += part.segment.len();
        self.allocated += part.segment.allocated();
        result
    }

    #[inline]
    pub(super) fn index_of(&self, hash: u32) -> usize {
        self.index[self.prefix(hash)] as usize
    }

    #[inline]
    fn prefix(&self, hash: u32) -> usize {
        (u64::from(hash) << self.depth >> u32::BITS) as usize
    }

    #[cold]
    fn split(&mut self, hash: u32, hasher: &KeyHasher) {
        if self.part(hash).depth == self.depth {
            self.index = self.index.iter().flat_map(|&part| iter::repeat_n(part, 2)).collect();
            self.depth += 1;
        }
        let index = self.index_of(hash);
        let lower = &mut self.parts[index];
        self.allocated -= lower.segment.allocated();
        lower.depth += 1;
        let (depth, due) = (lower.depth, lower.due);
        let half = || Segment::with_capacity(SEGMENT_LIMIT / 2);
        let mut upper = half();
        let deciding_bit = 1 << (u32::BITS - depth);
        for entry in mem::replace(&mut lower.segment, half()).into_entries() {
            let hash = entry.hash(hasher);
            let side = if hash & deciding_bit == 0 { &mut lower.segment } else { &mut upper };
            side.insert(hash, entry, hasher);
        }
        lower.address = lower.segment.address();
        self.allocated += lower.segment.allocated() + upper.allocated();
        let first = self.prefix((hash | deciding_bit) & !(deciding_bit - 1));
        self.index[first..][..1 << (self.depth - depth)].fill(self.parts.len() as u32);
        self.parts.push(Part { address: upper.address(), segment: upper, depth, due });
    }
}
