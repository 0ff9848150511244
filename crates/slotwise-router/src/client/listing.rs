use std::{fmt, iter::FusedIterator, vec};

use slotwise_core::{
    Bincode, Cursor, Result, ScanPage, Slot,
    raw::{Entry, Timestamp, ops},
};

use crate::{Client, remote::Outpost};

/// # Listing
///
/// `scan` and `iter` give every key that is there throughout exactly once, even if its slot moves or its
/// master is replaced meanwhile. With remote shards, a key may come twice.
impl<V: Send + Sync + 'static, C> Client<V, C> {
    /// About `count` keys from `cursor` on, and where to go on.
    pub fn scan(&self, cursor: Cursor, count: usize) -> Result<ScanPage> {
        self.scan_everywhere(cursor, count, |entry| entry.key().to_vec(), Outpost::live_keys)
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
        ClientIter { client: self, page: Vec::new().into_iter(), next: Some(Cursor::START) }
    }
}

type Item<V> = (Vec<u8>, V);

/// The entries of a cluster, from [`Client::iter`].
pub struct ClientIter<'a, V, C = Bincode> {
    client: &'a Client<V, C>,
    page: vec::IntoIter<(Item<V>, Option<Timestamp>)>,
    next: Option<Cursor>,
}

impl<V: Clone + Send + Sync + 'static, C> Iterator for ClientIter<'_, V, C> {
    type Item = Result<(Vec<u8>, V)>;

    fn next(&mut self) -> Option<Self::Item> {
        loop {
            // An entry may expire while its page waits for the caller.
            let is_live = |deadline| deadline > self.client.cluster.family.now();
            if let Some((item, _)) = self.page.find(|(_, deadline)| deadline.is_none_or(is_live)) {
                return Some(Ok(item));
            }
            let copy = |it: &Entry<V>| ((it.key().to_vec(), it.value().clone()), it.expires_at());
            let remote = |outpost: &Outpost<V>, keys| outpost.entries(keys, copy);
            match self.client.scan_everywhere(self.next.take()?, 256, copy, remote) {
                Ok(page) => (self.page, self.next) = (page.keys.into_iter(), page.next),
                Err(error) => return Some(Err(error)),
            }
        }
    }
}

impl<V: Clone + Send + Sync + 'static, C> FusedIterator for ClientIter<'_, V, C> {}

impl<V, C> fmt::Debug for ClientIter<'_, V, C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ClientIter").field("next", &self.next).finish_non_exhaustive()
    }
}
