use std::{fmt, time::Duration};

use crate::{Key, KeyBuf, key::bytes_of, label::LabelBuf, time::Lifetime};

/// A value to store, with a lifetime or labels of its own.
///
/// A label names something that the value depends on. `invalidate_label` removes all the entries
/// that have it, in any slots. Labels stay with the value until another is inserted in its place:
/// through `modify`, `Update::Replace`, a refresh, a rename, a snapshot and a move. A DUMP payload
/// has none.
#[derive(Clone)]
#[must_use]
pub struct Item<V> {
    pub(crate) value: V,
    pub(crate) lifetime: Lifetime,
    pub(crate) labels: LabelBuf,
}

impl<V> Item<V> {
    /// With the cache's usual lifetime, and no label.
    #[inline]
    pub fn new(value: V) -> Self {
        Self { value, lifetime: Lifetime::Default, labels: LabelBuf::default() }
    }

    /// Makes it expire this long after it is stored.
    #[inline]
    pub fn ttl(self, ttl: Duration) -> Self {
        Self { lifetime: Lifetime::For(ttl), ..self }
    }

    /// Adds a label. Like keys, labels with the same bytes are the same.
    pub fn label(mut self, label: impl Key) -> Self {
        self.labels.push(bytes_of(&label, &mut KeyBuf::new()));
        self
    }

    /// Adds each of these labels.
    pub fn labels(self, labels: impl IntoIterator<Item: Key>) -> Self {
        labels.into_iter().fold(self, Self::label)
    }
}

impl<V: fmt::Debug> fmt::Debug for Item<V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Item")
            .field("value", &self.value)
            .field("lifetime", &self.lifetime)
            .field("labels", &self.labels.as_list())
            .finish()
    }
}
