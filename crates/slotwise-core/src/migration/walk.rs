//! Finding the next keys of a slot that is being emptied.

use crate::{
    Slot,
    store::{SlotReader, Store},
    table::Entry,
};

/// A place in a slot, so that a batch need not search all of a big one.
#[derive(Debug, Default)]
pub(super) struct Walk {
    from: u32,
}

impl Walk {
    /// Offers entries to `take` until it refuses one, going round the slot at most once.
    pub(super) fn offer<'a, V>(
        &mut self,
        slot: SlotReader<'a, V>,
        mut take: impl FnMut(&'a Entry<V>) -> bool,
    ) {
        let (mut has_offered, mut began_at_start) = (false, self.from == 0);
        loop {
            let page = slot.page(self.from, usize::MAX);
            has_offered |= !page.entries.is_empty();
            if !page.entries.into_iter().all(&mut take) {
                return;
            }
            self.from = page.next.unwrap_or(0);
            if page.next.is_none() && (has_offered || std::mem::replace(&mut began_at_start, true))
            {
                return;
            }
        }
    }
}

/// Reclaims what is left of a slot that has no live entry. False if it has one after all.
pub fn reclaim_expired<V>(store: &Store<V>, slot: Slot) -> bool {
    store.write_slot(slot, |slot| {
        let is_done = slot.reader().entries().next().is_none();
        if is_done && !slot.reader().is_empty() {
            slot.clear();
        }
        is_done
    })
}
