//! Moving keys between sibling stores, which needs neither a codec nor a copy.

use super::{Walk, reclaim_expired};
use crate::{
    KeyBuf, Result, Slot,
    store::{SlotReader, Store, Usage},
};

/// Empties a slot into a sibling store, some keys at a time.
///
/// Each step holds both locks, so a key is always in exactly one store. It fires no events, and is
/// journaled on both sides. Dropping it loses only its place.
#[derive(Debug)]
pub struct KeyMover {
    slot: Slot,
    walk: Walk,
}

impl KeyMover {
    /// A mover at the start of `slot`.
    pub fn new(slot: Slot) -> Self {
        Self { slot, walk: Walk::default() }
    }

    /// Makes room in `target` for up to `max_keys` keys and moves them, if `allowed` says so of
    /// the source and the target under their locks. Returns how many moved, which may be 0, or
    /// `None` if the source's slot is empty.
    ///
    /// # Errors
    /// `TooLarge` if the next entry can never fit the target.
    pub fn step<V>(
        &mut self,
        source: &Store<V>,
        target: &Store<V>,
        max_keys: usize,
        allowed: impl FnOnce(SlotReader<'_, V>, SlotReader<'_, V>) -> bool,
    ) -> Result<Option<usize>> {
        let (keys, need) = self.choose(source, target, max_keys);
        if keys.is_empty() {
            return Ok((!reclaim_expired(source, self.slot)).then_some(0));
        }
        let mut room = target.reserve(need)?;
        Ok(Some(source.write_both(target, self.slot, |source, target| {
            if !allowed(source.reader(), target.reader()) {
                return 0;
            }
            target.spend(&mut room);
            let (mut bytes_left, mut moved) = (need.bytes, 0);
            for key in &keys {
                let key = source.family().key(key);
                // A value that has grown past its room waits for the next step.
                let weight = source.reader().peek(key).map(|entry| entry.weight());
                if let Some(left) = weight.and_then(|weight| bytes_left.checked_sub(weight))
                    && let Some(entry) = source.quietly(|source| source.unlink(key))
                {
                    target.quietly(|target| target.put_entry(entry));
                    (bytes_left, moved) = (left, moved + 1);
                }
            }
            moved
        })))
    }

    /// The next keys, no more than the target's bounds can hold unless there is only one.
    fn choose<V>(
        &mut self,
        source: &Store<V>,
        target: &Store<V>,
        max_keys: usize,
    ) -> (Vec<KeyBuf>, Usage) {
        let bounds = target.bounds();
        let max_keys = max_keys.min(bounds.entries.unwrap_or(usize::MAX));
        let max_bytes = bounds.bytes.map_or(u64::MAX, |bytes| bytes as u64);
        let (mut keys, mut need) = (Vec::new(), Usage::default());
        source.read_slot(self.slot, |slot| {
            self.walk.offer(slot, |entry| {
                let with_it = need + Usage::entry(entry.weight());
                let fits = keys.is_empty() || (keys.len() < max_keys && with_it.bytes <= max_bytes);
                if fits {
                    keys.push(KeyBuf::of(entry.key()));
                    need = with_it;
                }
                fits
            });
        });
        (keys, need)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        ErrorKind, ops,
        store::{Family, Options},
        time::Lifetime,
    };

    /// Neither `Clone` nor serializable.
    struct Opaque(usize);

    #[test]
    fn keys_move_when_allowed_and_within_the_targets_bounds() {
        let family = Family::new(Options::default());
        let (source, target) = (Store::new(family.clone()), Store::new(family));
        for number in 0..2000 {
            ops::insert(&source, format!("{{t}}{number}"), Opaque(number), Lifetime::Default)
                .unwrap()
                .unwrap();
        }
        let mut mover = KeyMover::new(Slot::of("t"));
        let mut step = |allowed| mover.step(&source, &target, 300, |_, _| allowed);
        assert_eq!(step(false).unwrap(), Some(0));
        target.set_bounds(|bounds| bounds.entries = Some(0));
        assert_eq!(step(true).unwrap_err().kind(), ErrorKind::TooLarge);
        target.set_bounds(|bounds| bounds.entries = Some(100));
        assert_eq!(step(true).unwrap(), Some(100));
        target.set_bounds(|bounds| bounds.entries = Some(2000));
        while step(true).unwrap().is_some() {}

        assert_eq!((source.len(), target.len(), target.stats().inserts), (0, 2000, 0));
        assert_eq!(ops::read(&target, "{t}7", |value| value.0).unwrap(), Some(7));
        target.audit();
    }
}
