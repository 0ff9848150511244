use std::fmt;

use super::members::Members;
use super::shown;

/// A Redis set: distinct members, in no promised order.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Set(Box<Members<Box<[u8]>, ()>>);

impl Set {
    /// An empty set.
    pub fn new() -> Self {
        Self::default()
    }

    /// The number of members.
    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// Whether there are no members.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Whether this is a member.
    pub fn contains(&self, member: impl AsRef<[u8]>) -> bool {
        self.0.get(member.as_ref()).is_some()
    }

    /// Adds a member, and returns whether it is new.
    pub fn insert(&mut self, member: impl AsRef<[u8]>) -> bool {
        self.0.insert(member.as_ref().into(), ()).is_none()
    }

    /// Removes a member, and returns whether it was one.
    pub fn remove(&mut self, member: impl AsRef<[u8]>) -> bool {
        self.0.remove(member.as_ref()).is_some()
    }

    /// Every member.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = &[u8]> {
        self.0.iter().map(|(member, ())| member)
    }

    pub(crate) fn at(&self, position: usize) -> Option<&[u8]> {
        self.0.at(position).map(|(member, ())| member)
    }

    pub(super) fn weight(&self) -> usize {
        self.0.weight()
    }
}

impl<M: AsRef<[u8]>> FromIterator<M> for Set {
    fn from_iter<I: IntoIterator<Item = M>>(members: I) -> Self {
        let mut set = Self::new();
        set.extend(members);
        set
    }
}

impl<M: AsRef<[u8]>> Extend<M> for Set {
    fn extend<I: IntoIterator<Item = M>>(&mut self, members: I) {
        for member in members {
            self.insert(member);
        }
    }
}

impl fmt::Debug for Set {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.iter().map(shown)).finish()
    }
}
