use std::{fmt, iter::FusedIterator};

use slotwise_core::{Bincode, Cursor, Result, ScanPage, Slot, raw::ops};

use crate::{Client, remote::RemoteBackend};

/// # Listing
///
/// `scan` and `iter` give every key that is there throughout exactly once, even if its slot moves or its
/// master is replaced meanwhile. With remote shards, a key may come twice.
impl<V: Send + Sync + 'static, C> Client<V, C> {
    /// About `count` keys from `cursor` on, and where to go on.
    pub fn scan(&self, cursor: Cursor, count: usize) -> Result<ScanPage> {
        self.scan_everywhere(cursor, count, |entry| entry.key().to_vec(), RemoteBackend::live_keys)
            .map(ops::Listed::into_page)
    }

    /// How many keys a slot has.
    pub fn count_keys_in_slot(&self, slot: Slot) -> Result<usize> {
        ops::count_keys_in_slot(self, slot)
    }

    /// Up to `limit` of a slot's keys.
    pub fn keys_in_slot(&self, slot: Slot, limit: usize) -> Result<Vec<Vec<u8>>> {
        ops::keys_in_slot(self, slot, limit)
    }

    /// Every key with a clone of its value. It ends after the first error.
    pub fn iter(&self) -> ClientIter<'_, V, C>
    where
        V: Clone,
    {
        ClientIter { client: self, pager: ops::Pager::start() }
    }
}

/// The entries of a cluster, from [`Client::iter`].
#[must_use = "iterators are lazy"]
pub struct ClientIter<'a, V, C = Bincode> {
    client: &'a Client<V, C>,
    pager: ops::Pager<V>,
}

impl<V: Clone + Send + Sync + 'static, C> Iterator for ClientIter<'_, V, C> {
    type Item = Result<(Vec<u8>, V)>;

    fn next(&mut self) -> Option<Self::Item> {
        self.pager.next(&self.client.cluster.config, |cursor, count, item| {
            let remote = |backend: &RemoteBackend<V>, keys| backend.entries(keys, item);
            self.client.scan_everywhere(cursor, count, item, remote)
        })
    }
}

impl<V: Clone + Send + Sync + 'static, C> FusedIterator for ClientIter<'_, V, C> {}

impl<'a, V: Clone + Send + Sync + 'static, C> IntoIterator for &'a Client<V, C> {
    type Item = Result<(Vec<u8>, V)>;
    type IntoIter = ClientIter<'a, V, C>;

    fn into_iter(self) -> Self::IntoIter {
        self.iter()
    }
}

impl<V, C> fmt::Debug for ClientIter<'_, V, C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ClientIter").finish_non_exhaustive()
    }
}
