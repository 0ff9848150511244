//! One hashbrown table, kept no larger than its entries need.

use std::mem;

use hashbrown::HashTable;

use super::{
    Entry,
    hint::{PrefetchAddress, widen},
};
use crate::key::KeyHasher;

pub(super) struct Segment<V>(HashTable<Entry<V>>);

impl<V> Default for Segment<V> {
    fn default() -> Self {
        Self(HashTable::new())
    }
}

impl<V> Segment<V> {
    pub(super) fn with_capacity(entries: usize) -> Self {
        Self(HashTable::with_capacity(entries))
    }

    #[inline]
    pub(super) fn len(&self) -> usize {
        self.0.len()
    }

    #[inline]
    pub(super) fn capacity(&self) -> usize {
        self.0.capacity()
    }

    /// Changes when the table is reallocated. The low bit marks a full table, which the next insert
    /// rebuilds, perhaps at the same size.
    #[inline]
    pub(super) fn placement(&self) -> usize {
        self.0.num_buckets() * 2 + usize::from(self.len() == self.capacity())
    }

    #[inline]
    pub(super) fn allocated(&self) -> usize {
        self.0.allocation_size()
    }

    #[inline(always)]
    pub(super) fn find(&self, hash: u32, is_it: impl Fn(&Entry<V>) -> bool) -> Option<&Entry<V>> {
        self.0.find(widen(hash), is_it)
    }

    #[inline(always)]
    pub(super) fn find_mut(
        &mut self,
        hash: u32,
        is_it: impl Fn(&Entry<V>) -> bool,
    ) -> Option<&mut Entry<V>> {
        self.0.find_mut(widen(hash), is_it)
    }

    /// Adds an entry whose key is not here.
    #[inline(always)]
    pub(super) fn insert(&mut self, hash: u32, entry: Entry<V>, hasher: &KeyHasher) {
        // Left to itself, hashbrown doubles a table that is merely full of tombstones.
        if self.len() == self.capacity() {
            self.rebuild(self.len() + 1, hasher);
        }
        self.0.insert_unique(widen(hash), entry, |entry| widen(entry.hash(hasher)));
    }

    #[inline(always)]
    pub(super) fn remove_if(
        &mut self,
        hash: u32,
        is_it: impl Fn(&Entry<V>) -> bool,
        goes: impl FnOnce(&mut Entry<V>) -> bool,
        out: &mut Option<Entry<V>>,
        hasher: &KeyHasher,
    ) {
        if let Ok(mut found) = self.0.find_entry(widen(hash), is_it)
            && goes(found.get_mut())
        {
            *out = Some(found.remove().0);
            self.shrink_if_sparse(hasher);
        }
    }

    /// Moves the entries that `goes` chooses to `out`. It must not panic.
    pub(super) fn extract(
        &mut self,
        mut goes: impl FnMut(&Entry<V>) -> bool,
        out: &mut Vec<Entry<V>>,
        hasher: &KeyHasher,
    ) {
        out.extend(self.0.extract_if(|entry| goes(entry)));
        self.shrink_if_sparse(hasher);
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &Entry<V>> {
        self.0.iter()
    }

    pub(super) fn into_entries(self) -> impl Iterator<Item = Entry<V>> {
        self.0.into_iter()
    }

    #[inline(never)]
    pub(super) fn address(&self) -> PrefetchAddress {
        let of_bucket = |bucket| {
            Some(PrefetchAddress::table(self.0.get_bucket(bucket)?, bucket, self.0.num_buckets()))
        };
        self.0.iter_buckets().next().and_then(of_bucket).unwrap_or_default()
    }

    /// Halves a table that would then be three quarters full, and frees an empty one.
    #[inline(always)]
    fn shrink_if_sparse(&mut self, hasher: &KeyHasher) {
        let buckets = self.0.num_buckets();
        if self.len() * 8 <= buckets * 3 && (buckets > 16 || self.len() == 0) {
            self.rebuild(self.len(), hasher);
        }
    }

    /// Leaves some room, so that the next rebuild is not one insert away.
    #[inline(never)]
    fn rebuild(&mut self, entries: usize, hasher: &KeyHasher) {
        let entries = entries + (entries / 32).max(usize::from(entries > 16));
        let hash = |entry: &Entry<V>| widen(entry.hash(hasher));
        for entry in mem::replace(self, Self::with_capacity(entries)).into_entries() {
            self.0.insert_unique(hash(&entry), entry, hash);
        }
    }
}
