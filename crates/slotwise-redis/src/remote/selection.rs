//! Which keys are copied, and what they are called on the target.

use slotwise_core::Result;
use slotwise_router::raw::remote::Side;

use super::names::Names;
use crate::glob::matches;

/// A pattern, and a namespace for each end.
#[derive(Debug)]
pub struct Selection {
    from: Names,
    to: Names,
    pattern: Vec<u8>,
    /// A snapshot is for a cache, whose codec could not read them.
    pub keeps_side_keys: bool,
}

impl Selection {
    /// Fails if a namespace is not valid.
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

    /// The key of the source that would get this name, if there is one.
    pub fn source_of(&self, name: &[u8]) -> Option<Vec<u8>> {
        Some(self.from.outer(&self.to.inner(name)?))
            .filter(|key| self.target_of(key).is_some_and(|it| it == name))
    }

    /// A pattern for SCAN that all those keys match.
    pub fn scan_pattern(&self) -> Vec<u8> {
        [b"*", &self.from.pattern(None, None)[..], &self.pattern].concat()
    }
}
