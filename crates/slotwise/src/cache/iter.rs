use std::{fmt, iter::FusedIterator, sync::Arc};

use slotwise_core::raw::{Store, ops};

use super::infallible;
use crate::{Cache, Cursor, ScanPage};

/// # Listing
///
/// Both calls hold no lock between steps, and do not count as reads. They give every key that is
/// there throughout exactly once, whatever grows or shrinks meanwhile. A key that comes or goes
/// during the walk may or may not be given.
impl<V, C> Cache<V, C> {
    /// About `count` keys from `cursor` on, and where to go on.
    ///
    /// ```
    /// use slotwise::{Cache, Cursor};
    ///
    /// let cache = Cache::new(100);
    /// cache.insert_many((0..25).map(|n| (n, ())))?;
    ///
    /// let (mut found, mut next) = (0, Some(Cursor::START));
    /// while let Some(cursor) = next {
    ///     let page = cache.scan(cursor, 10);
    ///     found += page.keys.len();
    ///     next = page.next;
    /// }
    /// assert_eq!(found, 25);
    /// # Ok::<_, slotwise::Error>(())
    /// ```
    pub fn scan(&self, cursor: Cursor, count: usize) -> ScanPage {
        infallible(ops::scan(&self.store, cursor, count, |entry| entry.key().to_vec())).into_page()
    }

    /// Every key with a clone of its value. They are read a few hundred at a time.
    pub fn iter(&self) -> Iter<'_, V>
    where
        V: Clone,
    {
        Iter { store: &self.store, pager: ops::Pager::start() }
    }
}

/// The entries of a cache, from [`Cache::iter`].
#[must_use = "iterators are lazy"]
pub struct Iter<'a, V> {
    store: &'a Arc<Store<V>>,
    pager: ops::Pager<V>,
}

impl<V: Clone> Iterator for Iter<'_, V> {
    type Item = (Vec<u8>, V);

    fn next(&mut self) -> Option<Self::Item> {
        let scan = |cursor, count, item| ops::scan(self.store, cursor, count, item);
        self.pager.next(self.store.config(), scan).map(infallible)
    }
}

impl<V: Clone> FusedIterator for Iter<'_, V> {}

impl<'a, V: Clone, C> IntoIterator for &'a Cache<V, C> {
    type Item = (Vec<u8>, V);
    type IntoIter = Iter<'a, V>;

    fn into_iter(self) -> Iter<'a, V> {
        self.iter()
    }
}

impl<V> fmt::Debug for Iter<'_, V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Iter").finish_non_exhaustive()
    }
}
