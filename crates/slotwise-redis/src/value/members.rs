//! The table under hashes, sets and sorted sets.

use std::borrow::Borrow;
use std::hash::Hash;
use std::ops::Range;

use indexmap::IndexMap;

/// Members in a dense array with a hash index, which gives random picks and scans for free.
///
/// A new member goes last, and a removal moves the last member into the gap. Positions therefore
/// follow from the sequence of edits alone, and are the same on a master and its replicas.
#[derive(Clone, Debug)]
pub(super) struct Members<K, V> {
    map: IndexMap<K, V>,
    name_bytes: usize,
}

impl<K, V> Default for Members<K, V> {
    fn default() -> Self {
        Self { map: IndexMap::new(), name_bytes: 0 }
    }
}

impl<K: Hash + Eq, V: PartialEq> PartialEq for Members<K, V> {
    fn eq(&self, other: &Self) -> bool {
        self.map == other.map
    }
}

impl<K: Hash + Eq, V: Eq> Eq for Members<K, V> {}

impl<K: Hash + Eq + Borrow<[u8]>, V> Members<K, V> {
    pub fn len(&self) -> usize {
        self.map.len()
    }

    pub fn weight(&self) -> usize {
        // Each member also costs its cached hash and its place in the index.
        let each = size_of::<(K, V)>() + 2 * size_of::<usize>() + super::ALLOCATION;
        size_of::<Self>() + self.len() * each + self.name_bytes
    }

    pub fn get(&self, name: &[u8]) -> Option<(&K, &V)> {
        self.map.get_key_value(name)
    }

    pub fn at(&self, position: usize) -> Option<(&[u8], &V)> {
        self.map.get_index(position).map(|(name, value)| (name.borrow(), value))
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&[u8], &V)> {
        self.map.iter().map(|(name, value)| (name.borrow(), value))
    }

    pub fn insert(&mut self, name: K, value: V) -> Option<V> {
        let bytes = name.borrow().len();
        let old = self.map.insert(name, value);
        if old.is_none() {
            self.name_bytes += bytes;
        }
        old
    }

    pub fn remove(&mut self, name: &[u8]) -> Option<(K, V)> {
        let removed = self.map.swap_remove_entry(name)?;
        self.name_bytes -= name.len();
        if self.len() < self.map.capacity() / 4 {
            self.map.shrink_to(self.len() * 2);
        }
        Some(removed)
    }
}

/// The positions that one call of a scan visits, among `len` members. Their start is the next
/// cursor.
///
/// A scan walks from the last position to the first. Members only ever move towards the first, so
/// one that is there throughout cannot slip behind the cursor, and the scan always ends.
pub(crate) fn scan_page(len: usize, cursor: u64, count: usize) -> Range<usize> {
    let end = if cursor == 0 { len } else { cursor.min(len as u64) as usize };
    end.saturating_sub(count)..end
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    #[test]
    fn a_scan_sees_every_member_that_stays_while_others_come_and_go() {
        let name = |n: u32| Box::<[u8]>::from(n.to_be_bytes());
        for seed in 0..50 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let mut members = Members::default();
            (0..300).for_each(|n| _ = members.insert(name(n), ()));
            let mut owed: HashSet<_> = (0..300).map(name).collect();
            let mut cursor = 0;
            loop {
                let page = scan_page(members.len(), cursor, 7);
                cursor = page.start as u64;
                page.for_each(|at| _ = owed.remove(members.at(at).unwrap().0));
                if cursor == 0 {
                    break;
                }
                for _ in 0..rng.usize(..20) {
                    let gone = name(rng.u32(..400));
                    members.remove(&gone);
                    owed.remove(&gone);
                }
                (0..rng.usize(..9)).for_each(|_| _ = members.insert(name(rng.u32(..400)), ()));
            }
            assert_eq!(owed, HashSet::new(), "seed {seed}");
            assert_eq!(members.name_bytes, 4 * members.len());
        }
    }
}
