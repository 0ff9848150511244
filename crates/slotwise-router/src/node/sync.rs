//! A replica's side: reading its master's backlog, or copying all of its data.

use slotwise_core::{
    Slot,
    raw::{Effect, Entry, Target, node},
};

use super::LocalNode;
use crate::backlog::{BacklogPosition, Chunk, Copier, Record};

/// How many records ahead the slot's lock is fetched from memory.
const LOOK_AHEAD: usize = 8;

/// A copy of more entries than this gets a partition of its own.
const MAX_SHARED_ENTRIES: usize = 64;

impl<V: Send + Sync + 'static> LocalNode<V> {
    /// Redis's partial resync. False if the master's backlog no longer reaches back to this replica.
    pub fn continue_from(&self, master: &Self, up_to: u64, copier: &Copier<V>) -> bool {
        let from = self.backlog.end();
        let Some(chunks) = master.backlog.read(from) else { return false };
        let end = BacklogPosition { offset: up_to.max(from.offset), ..master.backlog.end() };
        if end != from {
            // Should a value's `Clone` panic, the next sync is a full one.
            self.backlog.invalidate();
            for chunk in &chunks {
                self.apply(chunk, copier, |_, offset| (from.offset..end.offset).contains(&offset));
            }
            self.backlog.restart(end, Some(&master.backlog));
        }
        true
    }

    /// Redis's full sync. It copies a slot at a time while the master's writers go on, and then
    /// applies what each slot has gained since.
    pub fn copy_all_from(&self, master: &Self, copier: &Copier<V>) {
        self.backlog.invalidate();
        let held = master.backlog.hold();
        let start = master.backlog.end();
        // From each of these slots on, the backlog was this long when the slot was copied.
        let mut copied_at = vec![(0, start.offset)];
        let used = master.view.lock().used.clone();
        let used = used.union(&self.view.lock().used);
        self.view.lock().used = used.clone();
        // Once what it had before has been replaced, no other slot needs a look.
        let mut old_entries = self.store.len();
        // `read_slot` leaves a partition shared only if it is empty, so one step covers all its slots.
        used.in_steps(|rest| {
            let slot = *rest.start();
            let (entries, offset, their_last) = master.store.read_slot(slot, |slot| {
                let copy = |entry: &Entry<V>| entry.with_value((copier.value)(entry.value()));
                let entries = slot.including_expired().entries().map(copy);
                let entries = (!slot.is_empty()).then(|| entries.collect::<Vec<_>>());
                (entries, master.backlog.end().offset, *slot.locked_slots().end())
            });
            if copied_at.last().is_some_and(|last| last.1 != offset) {
                copied_at.push((slot.index(), offset));
            }
            let (old, our_last) = match old_entries {
                0 => (0, their_last),
                _ => self.store.read_slot(slot, |slot| (slot.len(), *slot.locked_slots().end())),
            };
            old_entries -= old;
            if entries.is_some() || old > 0 {
                // In a partition that slots share, the next split would have to move them all.
                let is_large = entries.as_ref().is_some_and(|it| it.len() > MAX_SHARED_ENTRIES);
                let target = if is_large { Target::slot(slot).alone() } else { Target::slot(slot) };
                self.store.write_at_once(target, |slot| {
                    slot.clear();
                    entries.into_iter().flatten().for_each(|entry| slot.put_entry(entry));
                });
            }
            their_last.min(our_last)
        });
        let end = master.backlog.end();
        let is_news = |slot: Slot, offset| {
            let copied = copied_at[copied_at.partition_point(|run| run.0 <= slot.index()) - 1].1;
            (copied..end.offset).contains(&offset)
        };
        let chunks = master.backlog.read(start).expect("a held backlog keeps everything");
        drop(held);
        for chunk in chunks {
            self.apply(&chunk, copier, is_news);
        }
        self.backlog.restart(end, Some(&master.backlog));
    }

    fn apply(
        &self,
        chunk: &Chunk<Record<V>>,
        copier: &Copier<V>,
        wanted: impl Fn(Slot, u64) -> bool,
    ) {
        let (mut at, mut effects) = (0, Vec::new());
        for batch in chunk.records.split_inclusive(|record| record.is_last) {
            if let Some(later) = chunk.records.get(at + LOOK_AHEAD) {
                self.store.prefetch_slot(later.slot);
            }
            if wanted(batch[0].slot, chunk.start + at as u64) {
                effects.extend(batch.iter().map(|record| (copier.effect)(&record.effect)));
                let clears = effects.iter().any(|effect| matches!(effect, Effect::Clear));
                let target = if clears { Target::slot } else { Target::partition };
                self.store.write_at_once(target(batch[0].slot), |slot| {
                    effects.drain(..).for_each(|effect| node::apply(slot, effect));
                });
            }
            at += batch.len();
        }
    }
}
