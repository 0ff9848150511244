//! The names of shards and nodes.

use std::{fmt, str::FromStr};

use slotwise_core::{Error, ErrorKind};

/// A shard: a master, its replicas and the slots they own. The id outlives the nodes that serve it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ShardId(pub(crate) u32);

impl ShardId {
    /// Shards are numbered from 0 as they are added, and a number is never used again.
    pub const fn index(self) -> u32 {
        self.0
    }
}

impl fmt::Display for ShardId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("shard {}", self.0))
    }
}

/// A node. It prints and parses as 40 hex digits, like a Redis node id; `{:.8}` abbreviates it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct NodeId(u64);

/// The most nodes that a cluster can have at once.
pub(crate) const MAX_NODES: usize = 1024;

impl NodeId {
    /// Random bits lead, so that ids sort in no particular order, as Redis's do.
    pub(crate) fn new(random: u64, index: usize) -> Self {
        Self(random - random % MAX_NODES as u64 + index as u64)
    }

    /// Where in the cluster's table of servers the node runs.
    pub(crate) const fn index(self) -> usize {
        (self.0 % MAX_NODES as u64) as usize
    }

    pub(crate) const fn to_bits(self) -> u64 {
        self.0
    }

    pub(crate) const fn from_bits(bits: u64) -> Self {
        Self(bits)
    }
}

impl fmt::Display for NodeId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const ODD: u128 = 0x9e37_79b9_7f4a_7c15_f39c_c060_5ced_c835;
        let filler = u128::from(self.0).wrapping_mul(ODD) >> 32;
        f.pad(&format!("{:016x}{filler:024x}", self.0))
    }
}

impl fmt::Debug for NodeId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "NodeId({self:.8})")
    }
}

impl FromStr for NodeId {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let id = text.get(..16).and_then(|digits| u64::from_str_radix(digits, 16).ok()).map(Self);
        id.filter(|id| id.to_string() == text).ok_or_else(|| {
            Error::new(ErrorKind::InvalidArgument, format!("{text:?} is not the id of a node"))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_node_id_survives_its_text_and_nothing_else_parses() {
        let id = NodeId::new(0xdead_beef_ffff_ffff, 7);
        let text = id.to_string();
        assert_eq!((text.len(), format!("{id:.8}").as_str(), id.index()), (40, "deadbeef", 7));
        assert_eq!(text.parse::<NodeId>().unwrap(), id);
        for bad in ["", &text[..39], &"f".repeat(40), &"€".repeat(14)] {
            assert!(bad.parse::<NodeId>().is_err(), "{bad}");
        }
    }
}
