use std::{fmt, sync::atomic::Ordering::Relaxed};

use super::head::{Head, Meta};
use crate::{eviction::Stamp, time::Timestamp};

/// A key with its value, deadlines, weight and hotness. It moves unchanged between sibling stores.
// The head comes first so that a lookup in a table of large values reads one cache line.
#[repr(C)]
pub struct Entry<V> {
    head: Head,
    pub(crate) value: V,
}

/// The low bits of the marks count hits; the rest are the stamp.
const HOTTEST: u16 = 0b11;

impl<V> Entry<V> {
    /// The longest key, as in Redis.
    pub const MAX_KEY_LEN: usize = 512 << 20;

    #[inline(always)]
    pub(crate) fn new(key: &[u8], value: V, meta: Meta, hotness: u8) -> Self {
        Self { head: Head::new(key, meta, u16::from(hotness).min(HOTTEST)), value }
    }

    /// What an entry counts against a bound on bytes: itself, its key and its value's heap.
    #[inline]
    pub fn weight_of(key: &[u8], heap_bytes: u64) -> u64 {
        heap_bytes.saturating_add((size_of::<Self>() + key.len()) as u64)
    }

    /// The key.
    #[inline]
    pub fn key(&self) -> &[u8] {
        self.head.key()
    }

    /// The value.
    #[inline]
    pub fn value(&self) -> &V {
        &self.value
    }

    /// The value, without the rest.
    pub fn into_value(self) -> V {
        self.value
    }

    /// The deadlines, and what the weigher said.
    #[inline]
    pub fn meta(&self) -> Meta {
        self.head.meta()
    }

    /// When the entry expires, as things stand.
    #[inline]
    pub fn expires_at(&self) -> Option<Timestamp> {
        if self.head.can_expire() { self.meta().expires_at() } else { None }
    }

    /// What this entry counts against a bound on bytes.
    #[inline]
    pub fn weight(&self) -> u64 {
        Self::weight_of(self.key(), self.head.heap_bytes())
    }

    #[inline(always)]
    pub(crate) fn heap_bytes(&self) -> u64 {
        self.head.heap_bytes()
    }

    /// Recent hits, from 0 to 3.
    #[inline]
    pub fn hotness(&self) -> u8 {
        (self.head.marks().load(Relaxed) & HOTTEST) as u8
    }

    /// The same entry with another value, such as a clone of this one's.
    pub fn with_value(&self, value: V) -> Self {
        Self::new(self.key(), value, self.meta(), self.hotness())
    }

    #[inline(always)]
    pub(crate) fn has_key(&self, key: &[u8]) -> bool {
        self.head.has_key(key)
    }

    #[inline]
    pub(crate) fn can_expire(&self) -> bool {
        self.head.can_expire()
    }

    #[inline(always)]
    pub(crate) fn set_meta(&mut self, meta: Meta) {
        self.head.set_meta(meta);
    }

    #[inline]
    pub(crate) fn extend_idle(&self, until: Timestamp) {
        self.head.extend_idle(until);
    }

    /// Counts a hit. Two readers may count as one, and a hot entry is not written at all.
    #[inline]
    pub(crate) fn warm(&self) {
        let marks = self.head.marks().load(Relaxed);
        if marks & HOTTEST != HOTTEST {
            self.head.marks().store(marks + 1, Relaxed);
        }
    }

    #[inline]
    pub(crate) fn set_hotness(&mut self, hotness: u8) {
        self.set_marks(self.stamp(), hotness);
    }

    #[inline]
    pub(crate) fn stamp(&self) -> Stamp {
        Stamp::wrapping(self.head.marks().load(Relaxed) >> 2)
    }

    #[inline]
    pub(crate) fn set_stamp(&mut self, stamp: Stamp) {
        self.set_marks(stamp, self.hotness());
    }

    #[inline]
    fn set_marks(&mut self, stamp: Stamp, hotness: u8) {
        self.head.marks().store(stamp.get() << 2 | u16::from(hotness), Relaxed);
    }
}

impl<V: Clone> Clone for Entry<V> {
    fn clone(&self) -> Self {
        self.with_value(self.value.clone())
    }
}

impl<V> fmt::Debug for Entry<V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Entry(\"{}\", {:?})", self.key().escape_ascii(), self.meta())
    }
}
