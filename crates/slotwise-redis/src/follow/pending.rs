//! The keys that the target has yet to be given, under the source's names.

use foldhash::HashMap;
use foldhash::fast::RandomState;
use indexmap::IndexSet;
use slotwise_core::Slot;

use crate::remote::raw::Selection;
use crate::replay::Effect;

type Keys = IndexSet<Vec<u8>, RandomState>;

#[derive(Default)]
pub struct Pending {
    pub loose: Keys,
    /// Keys that have changed together, by their slot on the target.
    pub joined: HashMap<Slot, Keys>,
}

impl Pending {
    pub fn add(&mut self, Effect { keys, is_wholesale, .. }: Effect, selection: &Selection) {
        if is_wholesale || keys.len() < 2 {
            return self.loose.extend(keys);
        }
        let mut keys = Vec::from_iter(
            keys.into_iter().filter_map(|key| Some((Slot::of(selection.target_of(&key)?), key))),
        );
        keys.sort_unstable();
        keys.dedup();
        for group in keys.chunk_by_mut(|one, other| one.0 == other.0) {
            let set = if group.len() > 1 {
                self.joined.entry(group[0].0).or_default()
            } else {
                &mut self.loose
            };
            set.extend(group.iter_mut().map(|(_, key)| std::mem::take(key)));
        }
    }

    pub fn is_empty(&self) -> bool {
        self.loose.is_empty() && self.joined.is_empty()
    }
}
