//! A table's memory follows its entries, in every layout.

use super::*;

/// A table of the numbers in a range, which grows at its end and shrinks at its start.
struct Window {
    table: Table<()>,
    keys: std::ops::Range<u32>,
    hasher: KeyHasher,
}

impl Window {
    fn of(len: usize) -> Self {
        let mut window = Self { table: Table::default(), keys: 0..0, hasher: KeyHasher::new(7) };
        (0..len).for_each(|_| window.push());
        window
    }

    fn push(&mut self) {
        let key = self.keys.end.to_le_bytes();
        let key = self.hasher.key(&key);
        let entry = Entry::new(key, (), Meta::default(), None, Marks::new(Stamp::default(), 0));
        self.table.insert(key.hash(), entry, &self.hasher);
        self.keys.end += 1;
    }

    fn pop(&mut self) {
        let key = self.keys.next().unwrap().to_le_bytes();
        let key = self.hasher.key(&key);
        let (hash, is_it) = (key.hash(), |entry: &Entry<()>| entry.has_key(key));
        let mut removed = None;
        self.table.remove_if(hash, is_it, |_| true, &mut removed, &self.hasher);
        assert!(removed.is_some());
    }

    fn capacities(&self) -> Vec<usize> {
        match &self.table.0 {
            Single(segment) => vec![segment.capacity()],
            Other(Small(small)) => vec![small.capacity()],
            Other(Segmented(directory)) => {
                directory.parts.iter().map(|part| part.segment.capacity()).collect()
            }
        }
    }

    fn capacity(&self) -> usize {
        self.capacities().iter().sum()
    }
}

#[test]
fn a_large_table_is_cut_into_segments_that_are_neither_large_nor_many() {
    let capacities = Window::of(6 * SEGMENT_LIMIT).capacities();
    assert_eq!(capacities.len(), 8);
    assert!(capacities.iter().all(|&capacity| capacity < 2 * SEGMENT_LIMIT), "{capacities:?}");
}

#[test]
fn a_table_gives_its_room_back_as_it_empties() {
    let mut window = Window::of(3 * SEGMENT_LIMIT);
    while !window.keys.is_empty() {
        window.pop();
        let (len, capacity) = (window.keys.len(), window.capacity());
        assert!(capacity <= 3 * len, "room for {capacity} with {len} entries");
    }
}

#[test]
fn tombstones_do_not_double_a_table() {
    let mut window = Window::of(800);
    for _ in 0..20_000 {
        window.push();
        window.pop();
        assert!(window.capacity() < 1024);
    }
}

#[test]
fn a_few_entries_lie_in_an_array() {
    assert!(matches!(Window::of(SMALL_LIMIT).table.0, Other(Small(_))));
    assert!(matches!(Window::of(SMALL_LIMIT + 1).table.0, Single(_)));
}
