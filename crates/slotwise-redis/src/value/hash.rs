use std::fmt;

use super::members::Members;
use super::{ALLOCATION, shown};

/// A Redis hash: fields and their values, in no promised order.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Hash(Box<Fields>);

#[derive(Clone, Debug, Default, PartialEq, Eq)]
struct Fields {
    members: Members<Box<[u8]>, Box<[u8]>>,
    value_bytes: usize,
}

impl Hash {
    /// An empty hash.
    pub fn new() -> Self {
        Self::default()
    }

    /// The number of fields.
    pub fn len(&self) -> usize {
        self.0.members.len()
    }

    /// Whether there are no fields.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The value of a field.
    pub fn get(&self, field: impl AsRef<[u8]>) -> Option<&[u8]> {
        self.0.members.get(field.as_ref()).map(|(_, value)| &**value)
    }

    /// Sets a field, and returns the value it had.
    pub fn insert(&mut self, field: impl AsRef<[u8]>, value: impl AsRef<[u8]>) -> Option<Vec<u8>> {
        let value = value.as_ref();
        self.0.value_bytes += value.len();
        let old = self.0.members.insert(field.as_ref().into(), value.into())?;
        self.0.value_bytes -= old.len();
        Some(old.into())
    }

    /// Removes a field, and returns the value it had.
    pub fn remove(&mut self, field: impl AsRef<[u8]>) -> Option<Vec<u8>> {
        let (_, old) = self.0.members.remove(field.as_ref())?;
        self.0.value_bytes -= old.len();
        Some(old.into())
    }

    /// Every field with its value.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&[u8], &[u8])> {
        self.0.members.iter().map(|(field, value)| (field, &**value))
    }

    pub(crate) fn at(&self, position: usize) -> Option<(&[u8], &[u8])> {
        self.0.members.at(position).map(|(field, value)| (field, &**value))
    }

    pub(super) fn weight(&self) -> usize {
        self.0.members.weight() + self.len() * ALLOCATION + self.0.value_bytes
    }
}

impl<F: AsRef<[u8]>, V: AsRef<[u8]>> FromIterator<(F, V)> for Hash {
    fn from_iter<I: IntoIterator<Item = (F, V)>>(fields: I) -> Self {
        let mut hash = Self::new();
        hash.extend(fields);
        hash
    }
}

impl<F: AsRef<[u8]>, V: AsRef<[u8]>> Extend<(F, V)> for Hash {
    fn extend<I: IntoIterator<Item = (F, V)>>(&mut self, fields: I) {
        for (field, value) in fields {
            self.insert(field, value);
        }
    }
}

impl fmt::Debug for Hash {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map()
            .entries(self.iter().map(|(field, value)| (shown(field), shown(value))))
            .finish()
    }
}
