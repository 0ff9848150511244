//! The journal's other end.

use crate::{Cause, change::Effect, store::SlotWriter};

/// Repeats another store's effect, whether or not the entry has expired by now.
pub fn apply<V>(slot: &mut SlotWriter<'_, V>, effect: Effect<V>) {
    let config = slot.config();
    match effect {
        Effect::Put(entry) => slot.put_entry(entry),
        Effect::Remove { key } => {
            if let Some(entry) = slot.partition.detach(config.key(&key), Cause::Removed) {
                slot.partition.depart(&key, entry.value, Cause::Removed);
            }
        }
        Effect::Deadline { key, deadline } => {
            _ = slot.overwrite_deadline(config.key(&key), deadline)
        }
        Effect::Edit { key, edit, heap_bytes } => {
            let key = config.key(&key);
            if let Some(entry) = slot.find_mut(key) {
                edit.apply(&mut entry.value);
                if let Some(idle) = config.options.time_to_idle {
                    entry.extend_idle(config.time.after(idle));
                }
                let staged = slot.stage_edit(edit);
                slot.commit_edit(key, heap_bytes, staged);
            }
        }
        Effect::Clear => slot.clear(),
    }
}
