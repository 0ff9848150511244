//! Iterating over a scan, with no lock held between two entries.

use std::vec;

use super::{Cursor, Listed};
use crate::{config::StoreConfig, table::Entry, time::Timestamp};

/// A copy of an entry, with the time at which it expires.
pub type Paged<V> = (Vec<u8>, V, Option<Timestamp>);

/// The rest of a scan.
#[derive(Debug)]
pub struct Pager<V> {
    page: vec::IntoIter<Paged<V>>,
    next: Option<Cursor>,
}

impl<V: Clone> Pager<V> {
    /// Before the first entry.
    pub fn start() -> Self {
        Self { page: Vec::new().into_iter(), next: Some(Cursor::START) }
    }

    /// The next key and value, from `scan(cursor, count, item)` if need be. An error is the last.
    pub fn next<E>(
        &mut self,
        config: &StoreConfig<V>,
        scan: impl Fn(Cursor, usize, fn(&Entry<V>) -> Paged<V>) -> Result<Listed<Paged<V>>, E>,
    ) -> Option<Result<(Vec<u8>, V), E>> {
        loop {
            // An entry may expire while its page waits for the caller.
            let is_live = |(.., deadline): &Paged<V>| deadline.is_none_or(|at| at > config.now());
            if let Some((key, value, _)) = self.page.find(is_live) {
                return Some(Ok((key, value)));
            }
            let copy = |it: &Entry<V>| (it.key().to_vec(), it.value().clone(), it.expires_at());
            match scan(self.next.take()?, 256, copy) {
                Ok(page) => (self.page, self.next) = (page.keys.into_iter(), page.next),
                Err(error) => return Some(Err(error)),
            }
        }
    }
}
