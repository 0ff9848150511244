//! Up to eight entries, with their control bytes in the partition's own cache line.
//!
//! A slot that has a partition to itself often holds a handful. A hashbrown table would give one
//! entry four buckets, and cost each lookup another trip to memory for its control bytes.

use std::mem;

use super::{Entry, hint::PrefetchAddress};

pub(super) const SMALL_LIMIT: usize = 8;

pub(super) struct SmallTable<V> {
    /// For each place, seven bits of its entry's hash under a set bit, or zero.
    tags: u64,
    places: Box<[Option<Entry<V>>]>,
}

const LOW_BITS: u64 = u64::from_le_bytes([0x01; SMALL_LIMIT]);
const HIGH_BITS: u64 = u64::from_le_bytes([0x80; SMALL_LIMIT]);

#[inline(always)]
fn tag(hash: u32) -> u64 {
    u64::from(hash as u8 | 0x80)
}

impl<V> Default for SmallTable<V> {
    #[inline]
    fn default() -> Self {
        Self { tags: 0, places: Box::default() }
    }
}

impl<V> SmallTable<V> {
    #[inline]
    pub(super) fn len(&self) -> usize {
        (((self.tags & HIGH_BITS) >> 7).wrapping_mul(LOW_BITS) >> 56) as usize
    }

    #[cfg(test)]
    pub(super) fn capacity(&self) -> usize {
        self.places.len()
    }

    pub(super) fn allocated(&self) -> usize {
        size_of_val(&*self.places)
    }

    #[inline]
    pub(super) fn is_full(&self) -> bool {
        self.tags & HIGH_BITS == HIGH_BITS
    }

    #[inline(always)]
    pub(super) fn find(&self, hash: u32, is_it: impl Fn(&Entry<V>) -> bool) -> Option<&Entry<V>> {
        Some(self.search(hash, is_it)?.1)
    }

    #[inline(always)]
    pub(super) fn find_mut(
        &mut self,
        hash: u32,
        is_it: impl Fn(&Entry<V>) -> bool,
    ) -> Option<&mut Entry<V>> {
        let (place, _) = self.search(hash, is_it)?;
        self.places[place].as_mut()
    }

    /// Adds an entry whose key is not here. It must not be full.
    #[inline(always)]
    pub(super) fn insert(&mut self, hash: u32, entry: Entry<V>) {
        let place = (!self.tags & HIGH_BITS).trailing_zeros() as usize / 8;
        self.tags |= tag(hash) << (8 * place);
        if place == self.places.len() {
            self.grow();
        }
        self.places[place] = Some(entry);
    }

    #[inline(never)]
    fn grow(&mut self) {
        if self.places.is_empty() {
            return self.places = Box::new([None]);
        }
        // A fresh block is cheaper than `realloc` at these sizes.
        let mut old = mem::take(&mut self.places);
        self.places =
            (0..(old.len() + 2).min(SMALL_LIMIT)).map(|place| old.get_mut(place)?.take()).collect();
    }

    #[inline(always)]
    pub(super) fn remove_if(
        &mut self,
        hash: u32,
        is_it: impl Fn(&Entry<V>) -> bool,
        goes: impl FnOnce(&mut Entry<V>) -> bool,
        out: &mut Option<Entry<V>>,
    ) {
        if let Some((place, _)) = self.search(hash, is_it)
            && self.places[place].as_mut().is_some_and(goes)
        {
            *out = self.take(place);
            self.shrink_if_sparse();
        }
    }

    pub(super) fn extract(
        &mut self,
        mut goes: impl FnMut(&Entry<V>) -> bool,
        out: &mut Vec<Entry<V>>,
    ) {
        for place in 0..self.places.len() {
            if self.places[place].as_ref().is_some_and(&mut goes) {
                out.extend(self.take(place));
            }
        }
        self.shrink_if_sparse();
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &Entry<V>> {
        self.places.iter().flatten()
    }

    pub(super) fn into_entries(self) -> impl Iterator<Item = Entry<V>> {
        self.places.into_iter().flatten()
    }

    #[inline]
    pub(super) fn address(&self) -> PrefetchAddress {
        PrefetchAddress::array(self.places.as_ptr())
    }

    #[inline(always)]
    fn search(&self, hash: u32, is_it: impl Fn(&Entry<V>) -> bool) -> Option<(usize, &Entry<V>)> {
        let differences = self.tags ^ (tag(hash) * LOW_BITS);
        // The high bit of each zero byte, and now and then of the byte above one.
        let mut candidates = differences.wrapping_sub(LOW_BITS) & !differences & HIGH_BITS;
        while candidates != 0 {
            let place = candidates.trailing_zeros() as usize / 8;
            if let Some(Some(entry)) = self.places.get(place)
                && is_it(entry)
            {
                return Some((place, entry));
            }
            candidates &= candidates - 1;
        }
        None
    }

    #[inline]
    fn take(&mut self, place: usize) -> Option<Entry<V>> {
        self.tags &= !(0xFF << (8 * place));
        self.places[place].take()
    }

    #[inline]
    fn shrink_if_sparse(&mut self) {
        if self.tags == 0 {
            self.places = Box::default();
        } else if self.len() * 3 <= self.places.len() {
            self.compact();
        }
    }

    fn compact(&mut self) {
        let mut places = Vec::with_capacity(self.len());
        let tags = mem::take(&mut self.tags).to_le_bytes();
        for (tag, entry) in
            tags.into_iter().zip(mem::take(&mut self.places)).filter(|(tag, _)| *tag != 0)
        {
            self.tags |= u64::from(tag) << (8 * places.len());
            places.push(entry);
        }
        self.places = places.into();
    }
}
