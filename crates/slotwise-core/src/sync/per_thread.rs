//! A value for each thread, made when that thread first asks.

use crossbeam_utils::CachePadded;

use super::{OnceBox, ThreadIndex};

/// Threads past the first 64 share values, and a new thread may inherit an ended one's.
pub(crate) struct PerThread<T>([OnceBox<CachePadded<T>>; ThreadIndex::COUNT]);

impl<T: Default> PerThread<T> {
    pub(crate) fn new() -> Self {
        Self([const { OnceBox::new() }; ThreadIndex::COUNT])
    }

    /// This thread's value, if it has been made and no other thread shares it.
    #[inline(always)]
    pub(crate) fn if_exclusive(&self) -> Option<&T> {
        Some(self.0[ThreadIndex::if_owned()?.get()].get()?)
    }

    #[inline(always)]
    pub(crate) fn mine(&self) -> &T {
        self.if_exclusive().unwrap_or_else(|| self.shared_or_new())
    }

    #[cold]
    fn shared_or_new(&self) -> &T {
        self.0[ThreadIndex::current().get()].get_or_init(Box::default)
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &T> {
        self.0.iter().filter_map(|value| Some(&**value.get()?))
    }
}
