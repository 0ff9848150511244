use std::{fmt, sync::atomic::Ordering::Relaxed};

use super::{Marks, Meta, Stamp, head::Head};
use crate::{
    key::{Fingerprint, HashedKey, KeyHasher},
    label::{LabelList, Labels},
    slot::Ends,
    time::Timestamp,
};

/// A key with its value, deadlines, weight, labels and hotness. It moves unchanged between sibling
/// stores.
// The head comes first so that a lookup in a table of large values reads one cache line.
#[repr(C)]
pub struct Entry<V> {
    head: Head,
    pub(crate) value: V,
}

impl<V> Entry<V> {
    /// The longest key, as in Redis.
    pub const MAX_KEY_LEN: usize = 512 << 20;

    #[inline(always)]
    pub(crate) fn new(
        key: HashedKey<'_>,
        value: V,
        meta: Meta,
        labels: Option<Labels>,
        marks: Marks,
    ) -> Self {
        Self { head: Head::new(key.bytes(), key.ends(), meta, labels, marks.0), value }
    }

    /// What an entry counts against a bound on bytes: itself, its key and its value's heap.
    #[inline]
    pub fn weight_of(key: &[u8], heap_bytes: u64) -> u64 {
        heap_bytes.saturating_add((size_of::<Self>() + key.len()) as u64)
    }

    /// The key.
    #[inline(always)]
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

    /// The labels, if it has any.
    #[inline]
    pub fn labels(&self) -> Option<&Labels> {
        self.head.labels()
    }

    /// The labels, as files store them.
    #[inline]
    pub fn label_list(&self) -> LabelList<'_> {
        self.labels().map(Labels::list).unwrap_or_default()
    }

    /// When the entry expires, as things stand.
    #[inline]
    pub fn expires_at(&self) -> Option<Timestamp> {
        if self.head.can_expire() { self.meta().expires_at() } else { None }
    }

    /// What this entry counts against a bound on bytes.
    #[inline(always)]
    pub fn weight(&self) -> u64 {
        Self::weight_of(self.key(), self.head.heap_bytes())
    }

    /// How much it is in use, from 0 to 3.
    #[inline]
    pub fn hotness(&self) -> u8 {
        self.marks().hotness()
    }

    /// The same entry with another value, such as a clone of this one's.
    pub fn with_value(&self, value: V) -> Self {
        let (key, labels) = (self.key(), self.labels().cloned());
        let marks = Marks::new(Stamp::default(), self.hotness());
        Self { head: Head::new(key, Ends::of(key), self.meta(), labels, marks.0), value }
    }

    /// Gives `f` the key and the value.
    #[inline(always)]
    pub(crate) fn open<R>(self, f: impl FnOnce(&[u8], V) -> R) -> R {
        f(self.head.key(), self.value)
    }

    #[inline(always)]
    pub(crate) fn heap_bytes(&self) -> u64 {
        self.head.heap_bytes()
    }

    #[inline(always)]
    pub(crate) fn has_key(&self, key: HashedKey<'_>) -> bool {
        self.head.has_key(key.bytes(), key.ends())
    }

    #[inline(always)]
    pub(crate) fn fingerprint(&self, hasher: &KeyHasher) -> Fingerprint {
        hasher.fingerprint(self.key())
    }

    #[inline(always)]
    pub(crate) fn hash(&self, hasher: &KeyHasher) -> u32 {
        self.fingerprint(hasher).hash()
    }

    #[inline(always)]
    pub(crate) fn can_expire(&self) -> bool {
        self.head.can_expire()
    }

    /// Whether it has no time, weight or label.
    #[inline(always)]
    pub(crate) fn is_plain(&self) -> bool {
        self.head.is_plain()
    }

    #[inline(always)]
    pub(crate) fn set_meta(&mut self, meta: Meta) {
        self.head.set_meta(meta);
    }

    /// Replaces all that describes the value.
    #[inline(always)]
    pub(crate) fn describe(&mut self, meta: Meta, labels: Option<Labels>) {
        self.head.describe(meta, labels);
    }

    #[inline]
    pub(crate) fn extend_idle(&self, until: Timestamp) {
        self.head.extend_idle(until);
    }

    #[inline(always)]
    pub(crate) fn marks(&self) -> Marks {
        Marks(self.head.marks().load(Relaxed))
    }

    /// Readers call this too. They all make the same change, so a race between them loses nothing.
    #[inline(always)]
    pub(crate) fn set_marks(&self, marks: Marks) {
        self.head.marks().store(marks.0, Relaxed);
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
