//! Which of the 16384 slots a key belongs to.

#[cfg(target_arch = "x86_64")]
mod clmul;
mod ends;
pub(crate) mod portable;
pub(crate) mod short;
#[cfg(target_arch = "x86_64")]
mod vector;

use std::{fmt, ops::RangeInclusive};

pub(crate) use ends::Ends;

use crate::{Error, ErrorKind, Result};

/// Consecutive slots.
pub type Slots = RangeInclusive<Slot>;

/// One of the 16384 hash slots, numbered as in Redis Cluster.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Slot(u16);

impl Slot {
    /// How many slots there are.
    pub const COUNT: usize = 16384;

    pub(crate) const FIRST: Self = Self(0);
    pub(crate) const LAST: Self = Self(Self::COUNT as u16 - 1);

    /// The slot with this number.
    ///
    /// # Errors
    /// [`ErrorKind::InvalidArgument`] from 16384 up.
    #[inline]
    pub fn new(index: u16) -> Result<Self> {
        if usize::from(index) < Self::COUNT {
            Ok(Self(index))
        } else {
            let message = format!("there is no slot {index}: slots run from 0 to 16383");
            Err(Error::new(ErrorKind::InvalidArgument, message))
        }
    }

    #[inline]
    pub(crate) fn of_bytes(key: &[u8]) -> Self {
        SlotHasher::detect().slot_of(key, Ends::of(key))
    }

    /// The slot that the low 14 bits name.
    #[inline]
    pub(crate) const fn wrapping(bits: u16) -> Self {
        Self(bits % Self::COUNT as u16)
    }

    /// This slot's number, below 16384.
    #[inline]
    pub const fn index(self) -> u16 {
        self.0
    }

    pub(crate) fn next(self) -> Option<Self> {
        (self != Self::LAST).then(|| Self(self.0 + 1))
    }

    /// Every slot, in order.
    pub fn all() -> impl DoubleEndedIterator<Item = Self> + ExactSizeIterator + Clone {
        (0..Self::COUNT as u16).map(Self)
    }
}

impl fmt::Display for Slot {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// The fastest way to a key's slot on this CPU.
#[derive(Clone, Copy, Debug)]
pub(crate) struct SlotHasher {
    #[cfg(target_arch = "x86_64")]
    clmul: Option<vector::Clmul>,
}

impl SlotHasher {
    #[inline]
    pub(crate) fn detect() -> Self {
        Self {
            #[cfg(target_arch = "x86_64")]
            clmul: vector::Clmul::detect(),
        }
    }

    #[inline(always)]
    #[cfg_attr(not(target_arch = "x86_64"), allow(unused_variables))]
    pub(crate) fn slot_of(self, key: &[u8], ends: Ends) -> Slot {
        #[cfg(target_arch = "x86_64")]
        if let Some(clmul) = self.clmul {
            return Slot::wrapping(clmul.crc_of_key(key, ends));
        }
        portable::slot_of(key)
    }
}

/// The hash tag of a key, without its braces.
#[inline]
pub fn hash_tag(key: &[u8]) -> Option<&[u8]> {
    find_tag(key, |bytes, needle| bytes.iter().position(|&byte| byte == needle))
}

#[inline(always)]
fn find_tag(key: &[u8], find: impl Fn(&[u8], u8) -> Option<usize>) -> Option<&[u8]> {
    let rest = &key[find(key, b'{')? + 1..];
    Some(&rest[..find(rest, b'}')?]).filter(|tag| !tag.is_empty())
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    fn by_definition(key: &[u8]) -> Slot {
        Slot::wrapping(crc16::State::<crc16::XMODEM>::calculate(hash_tag(key).unwrap_or(key)))
    }

    fn assert_both_paths_give(key: &[u8], expected: Slot) {
        assert_eq!(Slot::of_bytes(key), expected, "{}", key.escape_ascii());
        assert_eq!(portable::slot_of(key), expected, "{}", key.escape_ascii());
    }

    #[test]
    fn agrees_with_real_servers() {
        let vectors = include_str!("../../tests/fixtures/keyslot.tsv");
        assert!(vectors.lines().count() > 500);
        for line in vectors.lines() {
            let (key, slot) = line.split_once('\t').unwrap();
            assert_both_paths_give(&hex::decode(key).unwrap(), Slot(slot.parse().unwrap()));
        }
    }

    #[test]
    fn agrees_with_the_definition_at_every_length_and_alignment() {
        let mut random = fastrand::Rng::with_seed(1);
        let bytes: Vec<u8> = (0..400).map(|_| random.u8(..b'{')).collect();
        for start in 0..64 {
            for key in (0..300).map(|len| &bytes[start..start + len]) {
                assert_both_paths_give(key, by_definition(key));
            }
        }
    }

    #[test]
    fn finds_braces_at_every_position() {
        for len in 1..70 {
            for (open, close) in (0..len).flat_map(|open| (0..len).map(move |close| (open, close)))
            {
                let mut key: Vec<u8> = (1..=len as u8).collect();
                (key[open], key[close]) = (b'{', b'}');
                assert_both_paths_give(&key, by_definition(&key));
            }
        }
    }

    #[test]
    fn refuses_numbers_past_the_last_slot() {
        assert_eq!(Slot::new(16383).unwrap().index(), 16383);
        assert_eq!(Slot::new(16384).unwrap_err().kind(), ErrorKind::InvalidArgument);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 2000, ..Default::default() })]

        #[test]
        fn agrees_with_the_definition_on_keys_full_of_braces(
            key in prop::collection::vec(prop_oneof![1 => Just(b'{'), 1 => Just(b'}'), 12 => any::<u8>()], 0..150),
        ) {
            assert_both_paths_give(&key, by_definition(&key));
        }
    }
}
