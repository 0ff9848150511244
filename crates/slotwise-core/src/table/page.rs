use super::Entry;
use crate::key::KeyHasher;

/// The entries of a slot within a range of hashes, which no growth or move changes.
#[derive(Debug)]
pub struct Page<'a, V> {
    /// The entries, unsorted.
    pub entries: Vec<&'a Entry<V>>,
    /// The hash at which the next page starts, unless this is the slot's last.
    pub next: Option<u32>,
}

impl<V> Page<'_, V> {
    /// Keeps the entries from the hash `from` on: about `limit` of them, and at least one if there
    /// is any. Entries with the same hash are never parted.
    pub(super) fn cut(self, from: u32, limit: usize, hasher: &KeyHasher) -> Self {
        let (limit, mut next) = (limit.max(1), self.next);
        if from == 0 && self.entries.len() <= limit {
            return self;
        }
        let hashed = self.entries.into_iter().map(|entry| (hasher.hash(entry.key()), entry));
        let mut hashed: Vec<_> = hashed.filter(|&(hash, _)| hash >= from).collect();
        if hashed.len() > limit {
            let (_, &mut (last, _), _) =
                hashed.select_nth_unstable_by_key(limit - 1, |&(hash, _)| hash);
            hashed.retain(|&(hash, _)| hash <= last);
            next = last.checked_add(1);
        }
        Self { entries: hashed.into_iter().map(|(_, entry)| entry).collect(), next }
    }
}
