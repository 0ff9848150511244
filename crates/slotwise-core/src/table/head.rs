//! Everything of an entry but its value, in 32 bytes.
//!
//! An entry pays only for what it uses. Its key comes first in a run of bytes, and its optional
//! fields are counted from the end. Up to 28 such bytes stand in the table itself, which saves a
//! cache miss on every lookup.

use std::sync::atomic::{AtomicU16, AtomicU64, Ordering::Relaxed};

use super::key_bytes::{padded, same};
use crate::{key::SHORT_KEY, time::Timestamp};

/// What is known of an entry besides its key and value.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Meta {
    /// When it expires, however often it is read.
    pub deadline: Option<Timestamp>,
    /// When it expires unless it is read before.
    pub idle_deadline: Option<Timestamp>,
    /// When a reader should reload it.
    pub refresh_at: Option<Timestamp>,
    /// What the weigher said of it.
    pub heap_bytes: u64,
}

impl Meta {
    /// The earlier of the two deadlines.
    #[inline]
    pub fn expires_at(&self) -> Option<Timestamp> {
        match (self.deadline, self.idle_deadline) {
            (Some(fixed), Some(idle)) => Some(fixed.min(idle)),
            (fixed, idle) => fixed.or(idle),
        }
    }

    /// The fields that go in the run of bytes, last first, each with its flag.
    #[inline]
    fn fields(&self) -> [(u8, Option<u64>); 3] {
        [
            (DEADLINE, self.deadline.map(Timestamp::to_bits)),
            (WEIGHT, Some(self.heap_bytes).filter(|&bytes| bytes > 0)),
            (REFRESH, self.refresh_at.map(Timestamp::to_bits)),
        ]
    }

    #[inline(always)]
    fn flags(&self) -> u8 {
        let idle = if self.idle_deadline.is_some() { IDLE } else { 0 };
        self.fields().iter().fold(idle, |flags, (flag, field)| flags | field.map_or(0, |_| *flag))
    }
}

const DEADLINE: u8 = 1 << 7;
const WEIGHT: u8 = 1 << 6;
/// This flag and the next are for spilled entries only.
const IDLE: u8 = 1 << 5;
const REFRESH: u8 = 1;
/// The bits of an inline entry's shape that hold the length of its key.
const INLINE_LEN: u8 = 0b1_1111;

/// `shape` holds the flags above. `marks` belongs to the eviction policy.
#[repr(u8)]
pub(super) enum Head {
    Inline { shape: u8, marks: AtomicU16, bytes: [u8; SHORT_KEY] },
    Spilled { shape: u8, marks: AtomicU16, key_len: u32, idle: AtomicU64, bytes: Box<[u8]> },
}

impl Head {
    /// The key must be shorter than 4 GiB.
    #[inline(always)]
    pub(super) fn new(key: &[u8], meta: Meta, marks: u16) -> Self {
        if meta.flags() == 0 && key.len() <= SHORT_KEY {
            Self::Inline {
                shape: key.len() as u8,
                marks: AtomicU16::new(marks),
                bytes: padded(key),
            }
        } else {
            Self::with_fields(key, meta, marks)
        }
    }

    fn with_fields(key: &[u8], meta: Meta, marks: u16) -> Self {
        let (flags, marks) = (meta.flags(), AtomicU16::new(marks));
        let size = key.len() + 8 * (flags & !IDLE).count_ones() as usize;
        let mut head = if size <= SHORT_KEY && flags & (IDLE | REFRESH) == 0 {
            Self::Inline { shape: flags | key.len() as u8, marks, bytes: padded(key) }
        } else {
            let mut bytes = Vec::with_capacity(size);
            bytes.extend_from_slice(key);
            bytes.resize(size, 0);
            let (key_len, idle) = (key.len() as u32, AtomicU64::new(0));
            Self::Spilled { shape: flags, marks, key_len, idle, bytes: bytes.into() }
        };
        if flags != 0 {
            head.write_fields(meta);
        }
        head
    }

    #[inline]
    pub(super) fn key(&self) -> &[u8] {
        match self {
            Self::Inline { shape, bytes, .. } => &bytes[..usize::from(shape & INLINE_LEN)],
            Self::Spilled { key_len, bytes, .. } => &bytes[..*key_len as usize],
        }
    }

    /// It branches on the length of `key`, which is known long before the entry has loaded.
    #[inline(always)]
    pub(super) fn has_key(&self, key: &[u8]) -> bool {
        let len = key.len();
        match (len <= SHORT_KEY, self) {
            (true, Self::Inline { shape, bytes, .. }) => {
                same(key, &bytes[..len]) & (usize::from(shape & INLINE_LEN) == len)
            }
            (false, Self::Inline { .. }) => false,
            (_, Self::Spilled { key_len, bytes, .. }) => {
                bytes.get(..len).is_some_and(|bytes| same(key, bytes)) & (*key_len as usize == len)
            }
        }
    }

    #[inline(always)]
    pub(super) fn heap_bytes(&self) -> u64 {
        let (Self::Inline { shape, .. } | Self::Spilled { shape, .. }) = self;
        if shape & WEIGHT == 0 { 0 } else { self.meta().heap_bytes }
    }

    #[inline]
    pub(super) fn marks(&self) -> &AtomicU16 {
        let (Self::Inline { marks, .. } | Self::Spilled { marks, .. }) = self;
        marks
    }

    #[inline]
    pub(super) fn can_expire(&self) -> bool {
        let (Self::Inline { shape, .. } | Self::Spilled { shape, .. }) = self;
        shape & (DEADLINE | IDLE) != 0
    }

    #[inline]
    pub(super) fn meta(&self) -> Meta {
        let flags = self.flags();
        if flags == 0 {
            return Meta::default();
        }
        let (bytes, idle): (&[u8], _) = match self {
            Self::Inline { bytes, .. } => (bytes, None),
            Self::Spilled { bytes, idle, .. } => {
                (bytes, (flags & IDLE != 0).then(|| idle.load(Relaxed)))
            }
        };
        let mut words = bytes.as_rchunks().1.iter().rev().map(|word| u64::from_ne_bytes(*word));
        let mut field = |flag: u8| if flags & flag == 0 { None } else { words.next() };
        Meta {
            deadline: field(DEADLINE).map(Timestamp::from_bits),
            heap_bytes: field(WEIGHT).unwrap_or(0),
            refresh_at: field(REFRESH).map(Timestamp::from_bits),
            idle_deadline: idle.map(Timestamp::from_bits),
        }
    }

    #[inline(always)]
    pub(super) fn set_meta(&mut self, meta: Meta) {
        match meta.flags() {
            flags if flags != self.flags() => self.reshape(meta),
            0 => {}
            _ => self.write_fields(meta),
        }
    }

    /// Moves the idle deadline forward. Readers do this under the shared lock.
    #[inline]
    pub(super) fn extend_idle(&self, until: Timestamp) {
        if let Self::Spilled { idle, .. } = self
            && idle.load(Relaxed) < until.to_bits()
        {
            idle.fetch_max(until.to_bits(), Relaxed);
        }
    }

    #[inline]
    fn flags(&self) -> u8 {
        match self {
            Self::Inline { shape, .. } => shape & !INLINE_LEN,
            Self::Spilled { shape, .. } => *shape,
        }
    }

    #[cold]
    fn reshape(&mut self, meta: Meta) {
        *self = Self::new(self.key(), meta, self.marks().load(Relaxed));
    }

    #[inline]
    fn write_fields(&mut self, meta: Meta) {
        let bytes: &mut [u8] = match self {
            Self::Inline { bytes, .. } => bytes,
            Self::Spilled { bytes, idle, .. } => {
                *idle.get_mut() = meta.idle_deadline.map_or(0, Timestamp::to_bits);
                bytes
            }
        };
        let mut words = bytes.as_rchunks_mut().1.iter_mut().rev();
        for (_, field) in meta.fields() {
            if let Some((field, word)) = field.and_then(|field| Some((field, words.next()?))) {
                *word = field.to_ne_bytes();
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn every_meta() -> impl Iterator<Item = Meta> {
        let time = |used: bool, bits| used.then_some(Timestamp::from_bits(bits));
        (0..16).map(move |set| Meta {
            deadline: time(set & 1 != 0, 0x0102_0304_0506_0708),
            idle_deadline: time(set & 2 != 0, 22),
            refresh_at: time(set & 4 != 0, 33),
            heap_bytes: (set & 8) << 40,
        })
    }

    #[test]
    fn keeps_any_key_through_any_change_of_fields() {
        for key in (0..50).map(|len| (100..100 + len).collect::<Vec<u8>>()) {
            for (first, second) in every_meta().flat_map(|a| every_meta().map(move |b| (a, b))) {
                let mut head = Head::new(&key, first, 77);
                assert_eq!((head.key(), head.meta()), (&*key, first));
                head.set_meta(second);
                assert_eq!((head.key(), head.meta()), (&*key, second));
                assert!(head.has_key(&key) && !head.has_key(&[&key[..], &[0]].concat()));
                assert_eq!(head.can_expire(), second.expires_at().is_some());
                assert_eq!(head.marks().load(Relaxed), 77);
            }
        }
    }

    #[test]
    fn takes_32_bytes() {
        assert_eq!(size_of::<Head>(), 32);
    }
}
