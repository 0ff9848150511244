//! Each call, made on the cache and on its twin.

use std::{collections::BTreeMap, iter};

use slotwise::{Cursor, Error, ErrorKind, Update};

use super::{
    Pair,
    script::{Call, Name, Sweep, TransactionStep},
    twin::{Twin, Value},
};

impl Pair {
    pub(super) fn call(&mut self, call: &Call) {
        let (cache, usual) = (self.cache.clone(), self.twin.usual_deadline());
        let mut written = Vec::new();
        let mut write = |pair: &mut Self, size| {
            let value = pair.value(size);
            written.push(value);
            value
        };
        match *call {
            Call::Get(key) => assert_eq!(cache.get(key.text()), self.twin.get(key)),
            Call::GetMany(keys) => {
                assert_eq!(
                    cache.get_many(&keys.map(Name::text)),
                    keys.map(|key| self.twin.get(key))
                );
            }
            Call::Insert(key, size) => {
                let value = write(self, size);
                assert_eq!(
                    cache.insert(key.text(), value).is_ok(),
                    self.twin.insert(key, value, usual)
                );
            }
            Call::InsertWithTtl(key, size, ttl) => {
                let value = write(self, size);
                let fits = self.twin.insert(key, value, Some(self.twin.now + ttl.0));
                assert_eq!(cache.insert_with_ttl(key.text(), value, ttl.0).is_ok(), fits);
            }
            Call::InsertIfAbsent(key, size) => {
                let value = write(self, size);
                let expected = match self.twin.peek(key) {
                    Some(_) => Some(false),
                    None => self.twin.insert(key, value, usual).then_some(true),
                };
                assert_eq!(cache.insert_if_absent(key.text(), value).ok(), expected);
            }
            Call::InsertMany(entries) => {
                let entries = entries.map(|(key, size)| (key, self.value(size)));
                let fit = entries.map(|(key, value)| self.twin.insert(key, value, usual));
                let stored = cache.insert_many(entries.map(|(key, value)| (key.text(), value)));
                assert_eq!(stored.is_ok(), !fit.contains(&false));
                return self.compare_after_batch();
            }
            Call::Update(key, size) => {
                let (old, new) = (self.twin.peek(key), size.map(|size| write(self, size)));
                let deadline = self.twin.live.get(&key).map_or(usual, |entry| entry.deadline);
                let fits = new.is_none_or(|value| self.twin.insert(key, value, deadline));
                if new.is_none() {
                    self.twin.remove(key);
                }
                let updated = cache.update(key.text(), |seen| {
                    assert_eq!(seen.copied(), old);
                    new.map_or(Update::Remove, Update::Replace)
                });
                assert_eq!(updated.is_ok(), fits);
            }
            Call::Resize(key, size) => {
                let resized = self.twin.get(key).map(|value| Value { size, ..value });
                let fits = resized.is_none_or(|value| self.twin.fits(1, Twin::weight(key, value)));
                if self.twin.edit(key, |entry| entry.value.size = size) && !fits {
                    self.twin.remove(key);
                }
                let modified = cache.modify(key.text(), |value| value.size = size);
                assert_eq!(modified.ok(), fits.then_some(resized.map(drop)));
                written.extend(resized);
            }
            Call::SetTtl(key, ttl) => {
                let deadline = ttl.map(|ttl| self.twin.now + ttl.0);
                let found = ttl.map_or_else(
                    || cache.persist(key.text()),
                    |ttl| cache.expire(key.text(), ttl.0),
                );
                assert_eq!(found, self.twin.edit(key, |entry| entry.deadline = deadline));
            }
            Call::Remove(key) => assert_eq!(cache.remove(key.text()), self.twin.remove(key)),
            Call::Transaction { key, commit, steps } => written = self.transact(key, commit, steps),
            Call::Advance(span) => {
                self.clock.advance(span.0);
                self.twin.now += span.0;
                self.twin.expire();
            }
            Call::Sweep(ref sweep) => self.sweep(sweep),
        }
        self.compare(&written);
    }

    /// Returns the values that it committed.
    fn transact(
        &mut self,
        key: Name,
        commit: bool,
        steps: [(bool, TransactionStep); 3],
    ) -> Vec<Value> {
        let keys = [key, key.sibling()];
        let mut draft = BTreeMap::new();
        let outcome = self.cache.clone().transaction(&keys.map(Name::text), |tx| {
            for (on_sibling, step) in steps {
                let key = keys[usize::from(on_sibling)];
                let seen = draft.get(&key).copied().unwrap_or(self.twin.peek(key));
                match step {
                    TransactionStep::Get => assert_eq!(tx.get(key.text())?.copied(), seen),
                    TransactionStep::Insert(size) => {
                        let value = self.value(size);
                        tx.insert(key.text(), value)?;
                        draft.insert(key, Some(value));
                    }
                    TransactionStep::Remove => {
                        assert_eq!(tx.remove(key.text())?, seen.is_some());
                        draft.insert(key, None);
                    }
                }
            }
            if commit { Ok(()) } else { Err(Error::new(ErrorKind::InvalidArgument, "abandoned")) }
        });
        let weights = draft.iter().filter_map(|(&key, &value)| Some(Twin::weight(key, value?)));
        let commits = commit && self.twin.fits(weights.clone().count(), weights.sum());
        assert_eq!(outcome.is_ok(), commits);
        if !commits {
            return Vec::new();
        }
        for (&key, &value) in &draft {
            match value {
                Some(value) => self.twin.put(key, value, self.twin.usual_deadline()),
                None => _ = self.twin.remove(key),
            }
        }
        keys.iter().for_each(|&key| _ = self.twin.get(key));
        draft.into_values().flatten().collect()
    }

    fn sweep(&mut self, sweep: &Sweep) {
        let Self { cache, twin, .. } = self;
        match *sweep {
            Sweep::InvalidateTagOf(key) => {
                let Some(tag) = key.tag() else { return };
                let tagged = Name::all().filter(|other| other.tag() == Some(tag));
                assert_eq!(
                    cache.invalidate_tag(tag),
                    tagged.filter_map(|key| twin.remove(key)).count()
                );
            }
            Sweep::RetainOdd => {
                cache.retain(|_, value| value.id % 2 == 1);
                for key in Name::all() {
                    if twin.peek(key).is_none_or(|value| value.id % 2 == 0) {
                        twin.remove(key);
                    }
                }
            }
            Sweep::Clear => {
                cache.clear();
                Name::all().for_each(|key| _ = twin.remove(key));
            }
            Sweep::Scan(count) => {
                let page = |cursor| cache.scan(cursor, usize::from(count % 4));
                let pages = iter::successors(Some(page(Cursor::START)), |last| last.next.map(page));
                let mut found: Vec<_> = pages.flat_map(|page| page.keys).collect();
                let mut expected: Vec<_> =
                    twin.live.keys().map(|key| key.text().into_bytes()).collect();
                found.sort();
                expected.sort();
                assert_eq!(found, expected);
            }
            Sweep::Maintain => {
                cache.maintain();
                assert_eq!(cache.len(), twin.live.len(), "expired entries remain");
            }
            Sweep::SetBounds(bounds) => {
                // One at a time, so that each eviction has a bound to answer to.
                cache.set_max_entries(bounds.entries);
                twin.config.bounds.entries = bounds.entries;
                self.compare(&[]);
                self.cache.set_max_bytes(bounds.bytes);
                self.twin.config.bounds.bytes = bounds.bytes;
            }
        }
    }
}
