//! Which keys are copied, and what they are called on the target.

use slotwise_core::Result;
use slotwise_redis::{
    rdb::raw::matches,
    remote::raw::{Names, Side},
};

pub struct Selection {
    from: Names,
    to: Names,
    pattern: Vec<u8>,
    /// A snapshot is for a cache, whose codec could not read them.
    pub keeps_side_keys: bool,
}

impl Selection {
    pub fn new(from_namespace: &[u8], to_namespace: &[u8], pattern: &[u8]) -> Result<Self> {
        let (from, to) = (Names::new(from_namespace)?, Names::new(to_namespace)?);
        Ok(Self { from, to, pattern: pattern.into(), keeps_side_keys: true })
    }

    /// The name that a key of the source gets, if it is copied. A side key goes with its value.
    pub fn target_of(&self, name: &[u8]) -> Option<Vec<u8>> {
        let name = self.from.inner(name)?;
        let key = match Side::split(&name) {
            None => &name,
            Some((side, key)) if side != Side::Lease && self.keeps_side_keys => key,
            Some(_) => return None,
        };
        matches(&self.pattern, key).then(|| self.to.outer(&name))
    }

    /// A pattern for SCAN that all those keys match.
    pub fn scan_pattern(&self) -> Vec<u8> {
        [b"*", &self.from.pattern(None, None)[..], &self.pattern].concat()
    }
}
