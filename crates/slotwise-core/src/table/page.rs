use super::Entry;

/// The entries within a range of hashes or positions, which no growth or move changes.
#[derive(Debug)]
pub struct Page<'a, V, At = u32> {
    /// The entries, unsorted.
    pub entries: Vec<&'a Entry<V>>,
    /// Where the next page starts, unless this is the last.
    pub next: Option<At>,
}

impl<V, At: Copy + Ord> Page<'_, V, At> {
    /// Keeps the entries from `from` on, in the order of `at`: about `limit` of them, and at least
    /// one if there is any. Entries that tie are never parted.
    pub(crate) fn cut(self, from: At, limit: usize, at: impl Fn(&Entry<V>) -> At) -> Self {
        let (limit, mut next) = (limit.max(1), self.next);
        let placed = self.entries.into_iter().map(|entry| (at(entry), entry));
        let mut placed: Vec<_> = placed.filter(|&(at, _)| at >= from).collect();
        if placed.len() > limit {
            let (_, &mut (last, _), later) =
                placed.select_nth_unstable_by_key(limit - 1, |&(at, _)| at);
            next = later.iter().map(|&(at, _)| at).filter(|&at| at > last).min().or(next);
            placed.retain(|&(at, _)| at <= last);
        }
        Self { entries: placed.into_iter().map(|(_, entry)| entry).collect(), next }
    }
}
