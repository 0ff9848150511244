//! Which of the 16384 slots a key belongs to.

use std::fmt;

use crate::{Error, ErrorKind, Result};

/// One of the 16384 hash slots, numbered as in Redis Cluster.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Slot(u16);

impl Slot {
    /// How many slots there are.
    pub const COUNT: usize = 16384;

    /// The slot with this number, or an error from 16384 up.
    pub fn new(index: u16) -> Result<Self> {
        if usize::from(index) < Self::COUNT {
            Ok(Self(index))
        } else {
            let message = format!("there is no slot {index}: slots run from 0 to 16383");
            Err(Error::new(ErrorKind::InvalidArgument, message))
        }
    }

    /// The slot of a key.
    pub fn of(key: impl AsRef<[u8]>) -> Self {
        let key = key.as_ref();
        let hashed = hash_tag(key).unwrap_or(key);
        Self(crc16::State::<crc16::XMODEM>::calculate(hashed) % Self::COUNT as u16)
    }

    /// This slot's number, below 16384.
    pub const fn index(self) -> u16 {
        self.0
    }

    /// Every slot, in order.
    pub fn all() -> impl DoubleEndedIterator<Item = Self> + ExactSizeIterator + Clone {
        (0..Self::COUNT as u16).map(Self)
    }
}

fn hash_tag(key: &[u8]) -> Option<&[u8]> {
    let rest = &key[key.iter().position(|&byte| byte == b'{')? + 1..];
    Some(&rest[..rest.iter().position(|&byte| byte == b'}')?]).filter(|tag| !tag.is_empty())
}

impl fmt::Display for Slot {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
