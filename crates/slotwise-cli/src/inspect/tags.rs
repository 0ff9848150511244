//! Finds the heaviest hash tags in bounded memory, though a file may have a tag for every key.

use std::cmp::Reverse;

use foldhash::HashMap;
use slotwise_core::raw::hash_tag;

use super::report::Size;

/// A tag is always kept if its share of the tagged bytes is more than 1 over this number.
const KEPT: usize = 1 << 15;

/// Exact sizes while the tags are few. Past that, the candidates of the Misra-Gries summary,
/// which a second pass counts exactly.
#[derive(Default)]
pub struct Tags {
    sizes: HashMap<Vec<u8>, Size>,
    thinned: bool,
}

impl Tags {
    pub fn add(&mut self, key: &[u8], size: Size) {
        let Some(tag) = hash_tag(key) else { return };
        match self.sizes.get_mut(tag) {
            Some(known) => *known += size,
            None => drop(self.sizes.insert(tag.into(), size)),
        }
        if self.sizes.len() > 2 * KEPT {
            self.thin();
        }
    }

    /// Drops the lighter half of the tags, and subtracts the largest dropped size from the rest.
    fn thin(&mut self) {
        let mut all: Vec<_> = self.sizes.drain().collect();
        let (kept, (_, median), _) =
            all.select_nth_unstable_by_key(KEPT, |(_, size)| Reverse(size.bytes));
        kept.iter_mut().for_each(|(_, size)| size.bytes -= median.bytes);
        self.sizes.extend(all.into_iter().take(KEPT));
        self.thinned = true;
    }

    pub fn is_exact(&self) -> bool {
        !self.thinned
    }

    /// Keeps the candidates and forgets their sizes, for [`recount`](Self::recount).
    pub fn reset(&mut self) {
        self.sizes.values_mut().for_each(|size| *size = Size::default());
    }

    pub fn recount(&mut self, key: &[u8], size: Size) {
        if let Some(known) = hash_tag(key).and_then(|tag| self.sizes.get_mut(tag)) {
            *known += size;
        }
    }

    pub fn heaviest(self, count: usize) -> Vec<(Vec<u8>, Size)> {
        let mut all: Vec<_> = self.sizes.into_iter().collect();
        all.sort_unstable_by(|a, b| b.1.bytes.cmp(&a.1.bytes).then_with(|| a.0.cmp(&b.0)));
        all.truncate(count);
        all
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_heavy_tag_of_light_keys_is_found_among_more_tags_than_fit() {
        let keys = (0..5 * KEPT).map(|index| match index % 1000 {
            0 => (b"{heavy}".to_vec(), Size { keys: 1, bytes: 5 }),
            _ => (format!("{{{index}}}").into_bytes(), Size { keys: 1, bytes: 10 }),
        });
        let mut tags = Tags::default();
        keys.clone().for_each(|(key, size)| tags.add(&key, size));
        assert!(!tags.is_exact() && tags.sizes.len() <= 2 * KEPT);
        tags.reset();
        keys.for_each(|(key, size)| tags.recount(&key, size));
        assert_eq!(tags.heaviest(1), [(b"heavy".into(), Size { keys: 164, bytes: 820 })]);
    }
}
