//! Everything of an entry but its value, in 32 bytes.
//!
//! An entry pays only for what it uses. Its key comes first in a run of bytes, and its optional
//! fields are counted from the end. Up to 28 such bytes stand in the table itself, which saves a
//! cache miss on every lookup.

use std::sync::atomic::{AtomicU16, AtomicU64, Ordering::Relaxed};

use super::{
    Meta,
    key_bytes::{padded, same},
};
use crate::{
    label::Labels,
    slot::{Ends, short::SHORT_KEY},
    time::Timestamp,
};

const DEADLINE: u8 = 1 << 7;
const WEIGHT: u8 = 1 << 6;
/// This flag and the next are never an inline entry's.
const IDLE: u8 = 1 << 5;
const REFRESH: u8 = 1;
/// The bits of an inline entry's shape that hold the length of its key.
const INLINE_LEN: u8 = 0b1_1111;

/// `shape` holds the flags above. `marks` belongs to the eviction policy.
#[repr(u8)]
pub(super) enum Head {
    /// The first 16 bytes hold only the key, padded with zeros. A weight takes four bytes.
    Inline {
        shape: u8,
        marks: AtomicU16,
        bytes: [u8; SHORT_KEY],
    },
    /// Each field takes eight bytes.
    Spilled {
        shape: u8,
        marks: AtomicU16,
        key_len: u32,
        idle: AtomicU64,
        bytes: Box<[u8]>,
    },
    Labelled {
        shape: u8,
        marks: AtomicU16,
        labels: Labels,
        rest: Box<Head>,
    },
}

/// The fields that go in a spilled run of bytes, last first, each with its flag.
#[inline(always)]
fn fields(meta: Meta) -> [(u8, Option<u64>); 3] {
    [
        (DEADLINE, meta.deadline.map(Timestamp::to_bits)),
        (WEIGHT, Some(meta.heap_bytes).filter(|&bytes| bytes > 0)),
        (REFRESH, meta.refresh_at.map(Timestamp::to_bits)),
    ]
}

#[inline(always)]
fn flags_of(meta: Meta) -> u8 {
    let idle = if meta.idle_deadline.is_some() { IDLE } else { 0 };
    fields(meta).iter().fold(idle, |flags, (flag, field)| flags | field.map_or(0, |_| *flag))
}

/// Where an inline entry's weight starts.
#[inline(always)]
fn weight_offset(flags: u8) -> usize {
    if flags & DEADLINE == 0 { SHORT_KEY - 4 } else { SHORT_KEY - 12 }
}

/// Whether an entry with no labels needs no allocation for its key and fields.
#[inline]
pub(crate) fn fits_inline(key_len: usize, meta: Meta) -> bool {
    let room = match flags_of(meta) {
        flags if flags & (IDLE | REFRESH) != 0 || meta.heap_bytes > u32::MAX.into() => {
            return false;
        }
        0 => SHORT_KEY,
        DEADLINE => SHORT_KEY - 8,
        flags => weight_offset(flags),
    };
    key_len <= room
}

impl Head {
    /// The key must be shorter than 4 GiB.
    #[inline(always)]
    pub(super) fn new(
        key: &[u8],
        ends: Ends,
        meta: Meta,
        labels: Option<Labels>,
        marks: u16,
    ) -> Self {
        if labels.is_none() && flags_of(meta) == 0 && key.len() <= SHORT_KEY {
            Self::Inline { shape: key.len() as u8, marks: marks.into(), bytes: padded(key, ends) }
        } else {
            Self::with_fields(key, meta, labels, marks)
        }
    }

    fn with_fields(key: &[u8], meta: Meta, labels: Option<Labels>, marks: u16) -> Self {
        let (shape, marks) = (flags_of(meta), AtomicU16::new(marks));
        if let Some(labels) = labels {
            let rest = Box::new(Self::with_fields(key, meta, None, 0));
            return Self::Labelled { shape, marks, labels, rest };
        }
        let mut head = if fits_inline(key.len(), meta) {
            let bytes = padded(key, Ends::of(key));
            Self::Inline { shape: shape | key.len() as u8, marks, bytes }
        } else {
            let size = key.len() + 8 * (shape & !IDLE).count_ones() as usize;
            let mut bytes = Vec::with_capacity(size);
            bytes.extend_from_slice(key);
            bytes.resize(size, 0);
            let (key_len, idle) = (key.len() as u32, AtomicU64::new(0));
            Self::Spilled { shape, marks, key_len, idle, bytes: bytes.into() }
        };
        head.write_fields(meta);
        head
    }

    #[inline(always)]
    pub(super) fn key(&self) -> &[u8] {
        match self {
            Self::Inline { shape, bytes, .. } => {
                &bytes[..usize::from(shape & INLINE_LEN).min(SHORT_KEY)]
            }
            Self::Spilled { key_len, bytes, .. } => &bytes[..*key_len as usize],
            Self::Labelled { rest, .. } => rest.key_out_of_line(),
        }
    }

    #[inline(never)]
    fn key_out_of_line(&self) -> &[u8] {
        self.key()
    }

    #[inline(always)]
    pub(super) fn has_key(&self, key: &[u8], ends: Ends) -> bool {
        let Self::Inline { shape, bytes, .. } = self else { return self.has_spilled_key(key) };
        let last = bytes.get(key.len().saturating_sub(16)..).and_then(<[u8]>::first_chunk);
        let own = bytes.first_chunk().zip(last).map(|(first, last)| Ends::load(first, last));
        usize::from(shape & INLINE_LEN) == key.len() && own == Some(ends)
    }

    #[inline(never)]
    fn has_spilled_key(&self, key: &[u8]) -> bool {
        let own = self.key();
        own.len() == key.len() && same(key, own)
    }

    #[inline(always)]
    pub(super) fn heap_bytes(&self) -> u64 {
        if self.shape() & WEIGHT == 0 { 0 } else { self.meta().heap_bytes }
    }

    #[inline(always)]
    pub(super) fn marks(&self) -> &AtomicU16 {
        let (Self::Inline { marks, .. }
        | Self::Spilled { marks, .. }
        | Self::Labelled { marks, .. }) = self;
        marks
    }

    #[inline(always)]
    pub(super) fn can_expire(&self) -> bool {
        self.shape() & (DEADLINE | IDLE) != 0
    }

    #[inline(always)]
    pub(super) fn is_plain(&self) -> bool {
        match *self {
            Self::Inline { shape, .. } => shape & !INLINE_LEN == 0,
            Self::Spilled { shape, .. } => shape == 0,
            Self::Labelled { .. } => false,
        }
    }

    #[inline(always)]
    pub(super) fn labels(&self) -> Option<&Labels> {
        if let Self::Labelled { labels, .. } = self { Some(labels) } else { None }
    }

    #[inline]
    pub(super) fn meta(&self) -> Meta {
        let Self::Inline { shape, bytes, .. } = self else { return self.spilled_meta() };
        let deadline = bytes.last_chunk().filter(|_| shape & DEADLINE != 0);
        let weight = bytes[weight_offset(*shape)..].first_chunk().filter(|_| shape & WEIGHT != 0);
        Meta {
            deadline: deadline.map(|bits| Timestamp::from_bits(u64::from_ne_bytes(*bits))),
            heap_bytes: weight.map_or(0, |bits| u32::from_ne_bytes(*bits).into()),
            ..Meta::default()
        }
    }

    fn spilled_meta(&self) -> Meta {
        let Self::Spilled { shape, bytes, idle, .. } = self else {
            return self.unlabelled().meta();
        };
        let mut words = bytes.as_rchunks().1.iter().rev().map(|word| u64::from_ne_bytes(*word));
        let mut field = |flag: u8| if shape & flag == 0 { None } else { words.next() };
        Meta {
            deadline: field(DEADLINE).map(Timestamp::from_bits),
            heap_bytes: field(WEIGHT).unwrap_or(0),
            refresh_at: field(REFRESH).map(Timestamp::from_bits),
            idle_deadline: (shape & IDLE != 0).then(|| Timestamp::from_bits(idle.load(Relaxed))),
        }
    }

    #[inline(always)]
    pub(super) fn set_meta(&mut self, meta: Meta) {
        self.describe(meta, self.labels().cloned());
    }

    #[inline(always)]
    pub(super) fn describe(&mut self, meta: Meta, labels: Option<Labels>) {
        let flags = flags_of(meta);
        let keeps_shape = labels.is_none()
            && match *self {
                Self::Inline { shape, .. } => {
                    shape & !INLINE_LEN == flags && meta.heap_bytes <= u32::MAX.into()
                }
                Self::Spilled { shape, .. } => shape == flags,
                Self::Labelled { .. } => false,
            };
        if !keeps_shape {
            self.rebuild(meta, labels);
        } else if flags != 0 {
            self.write_fields(meta);
        }
    }

    /// Moves the idle deadline forward. Readers do this under the shared lock.
    #[inline]
    pub(super) fn extend_idle(&self, until: Timestamp) {
        if let Self::Spilled { idle, .. } = self.unlabelled()
            && idle.load(Relaxed) < until.to_bits()
        {
            idle.fetch_max(until.to_bits(), Relaxed);
        }
    }

    #[inline]
    fn unlabelled(&self) -> &Self {
        if let Self::Labelled { rest, .. } = self { rest } else { self }
    }

    #[inline(always)]
    fn shape(&self) -> u8 {
        let (Self::Inline { shape, .. }
        | Self::Spilled { shape, .. }
        | Self::Labelled { shape, .. }) = self;
        *shape
    }

    #[cold]
    fn rebuild(&mut self, meta: Meta, labels: Option<Labels>) {
        *self = Self::with_fields(self.key(), meta, labels, self.marks().load(Relaxed));
    }

    /// The shape must already be that of `meta`.
    #[inline]
    fn write_fields(&mut self, meta: Meta) {
        match self {
            Self::Inline { shape, bytes, .. } => {
                if let Some(deadline) = meta.deadline {
                    bytes[SHORT_KEY - 8..].copy_from_slice(&deadline.to_bits().to_ne_bytes());
                }
                if meta.heap_bytes > 0 {
                    let weight = (meta.heap_bytes as u32).to_ne_bytes();
                    bytes[weight_offset(*shape)..][..4].copy_from_slice(&weight);
                }
            }
            Self::Spilled { bytes, idle, .. } => {
                *idle.get_mut() = meta.idle_deadline.map_or(0, Timestamp::to_bits);
                let words = bytes.as_rchunks_mut().1.iter_mut().rev();
                let fields = fields(meta).into_iter().filter_map(|(_, field)| field);
                words.zip(fields).for_each(|(word, field)| *word = field.to_ne_bytes());
            }
            Self::Labelled { .. } => unreachable!("a head with labels is always rebuilt"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::label::{LabelBuf, LabelIndex};

    fn every_description() -> Vec<(Meta, Option<Labels>)> {
        let time = |used: bool, bits| used.then_some(Timestamp::from_bits(bits));
        let mut list = LabelBuf::default();
        list.push(b"label");
        let labels = LabelIndex::new().register(b"key", list.as_list());
        let describe = |set: u64| {
            let meta = Meta {
                deadline: time(set & 1 != 0, 0x0102_0304_0506_0708),
                idle_deadline: time(set & 2 != 0, 22),
                refresh_at: time(set & 4 != 0, 33),
                heap_bytes: [0, u32::MAX.into(), 1 << 40][set as usize / 16],
            };
            (meta, (set & 8 != 0).then(|| labels.clone()))
        };
        (0..48).map(describe).collect()
    }

    #[test]
    fn keeps_any_key_through_any_change_of_fields() {
        let all = every_description();
        for key in (0..50).map(|len| (100..100 + len).collect::<Vec<u8>>()) {
            let has = |head: &Head, key: &[u8]| head.has_key(key, Ends::of(key));
            for (old, new) in all.iter().flat_map(|old| all.iter().map(move |new| (old, new))) {
                let mut head = Head::new(&key, Ends::of(&key), old.0, old.1.clone(), 77);
                assert_eq!((head.key(), head.meta()), (&*key, old.0));
                head.describe(new.0, new.1.clone());
                assert_eq!((head.key(), head.meta()), (&*key, new.0));
                assert!(has(&head, &key) && !has(&head, &[&key[..], &[0]].concat()));
                assert_eq!(head.can_expire(), new.0.expires_at().is_some());
                assert_eq!(head.labels().is_some(), new.1.is_some());
                assert_eq!(head.is_plain(), new.0 == Meta::default() && new.1.is_none());
                assert_eq!(head.marks().load(Relaxed), 77);
            }
        }
    }

    #[test]
    fn keys_that_differ_in_any_one_byte_are_different() {
        for key in (0..70).map(|len| vec![7; len]) {
            let head = Head::new(&key, Ends::of(&key), Meta::default(), None, 0);
            for position in 0..key.len() {
                let mut other = key.clone();
                other[position] = 8;
                assert!(!head.has_key(&other, Ends::of(&other)), "{position} of {}", key.len());
            }
        }
    }

    #[test]
    fn takes_32_bytes() {
        assert_eq!(size_of::<Head>(), 32);
    }
}
