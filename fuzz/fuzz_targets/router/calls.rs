//! A client's calls, each made on the cluster and then on the model.

use std::{collections::BTreeSet, time::Duration};

use arbitrary::Arbitrary;
use slotwise::{Client, Clock, Cursor, Error, ErrorKind, Result, Ttl, Update};

use crate::world::{Name, Stored, World};

#[derive(Arbitrary, Clone, Copy, Debug)]
pub enum Call {
    Get(Name),
    GetMany([Name; 3]),
    Insert(Name),
    InsertIfAbsent(Name),
    Replace(Name),
    Load(Name),
    Remove(Name),
    Expire { key: Name, millis: u8 },
    Ttl(Name),
    Rename { from: Name, steps: u8 },
    KeysOfTag(Name),
    InvalidateTag(Name),
    Scan { count: u8 },
    Clear,
    Wait { millis: u8 },
}

/// A scan that is under way.
pub struct Scan {
    cursor: Cursor,
    /// The keys that have been there since it began, and that it has yet to return.
    pub owed: BTreeSet<String>,
}

impl World {
    pub fn call(&mut self, client: u8, call: Call) {
        let client = self.clients[usize::from(client) % self.clients.len()].clone();
        let Err(error) = self.try_call(&client, call) else { return };
        // The model has not changed, so the invariants will show that the call had no effect.
        let is_excused = match (error.kind(), call) {
            (ErrorKind::TryAgain, Call::Rename { from, .. }) => self.is_half_moved(from.slot()),
            _ => self.outage.is_some(),
        };
        assert!(is_excused, "{call:?} failed: {error:?}");
    }

    fn try_call(&mut self, client: &Client<u64>, call: Call) -> Result<()> {
        self.last_value += 1;
        let fresh = Stored { value: self.last_value, deadline: None };
        match call {
            Call::Get(name) => {
                let found = self.answer(client.get(name.key()))?;
                assert_eq!(found, self.expected(&name.key()));
            }
            Call::GetMany(names) => {
                let (keys, start) = (names.map(Name::key), self.clock.now());
                let found = self.answer(client.get_many(&keys))?;
                // If it had to wait, each key was read at another time.
                if self.clock.now() == start {
                    assert_eq!(found, keys.map(|key| self.expected(&key)));
                }
            }
            Call::Insert(name) => {
                self.answer(client.insert(name.key(), fresh.value))?;
                self.model.insert(name.key(), fresh);
            }
            Call::InsertIfAbsent(name) => {
                let is_stored = self.answer(client.insert_if_absent(name.key(), fresh.value))?;
                assert_eq!(is_stored, !self.model.contains_key(&name.key()));
                self.model.entry(name.key()).or_insert(fresh);
            }
            Call::Replace(name) => {
                let mut old = None;
                self.answer(client.update(name.key(), |value| {
                    old = value.copied();
                    Update::Replace(fresh.value)
                }))?;
                assert_eq!(old, self.expected(&name.key()));
                self.model.entry(name.key()).or_insert(fresh).value = fresh.value;
            }
            Call::Load(name) => {
                let found = self.answer(client.get_or_insert_with(name.key(), || fresh.value))?;
                assert_eq!(found, self.model.entry(name.key()).or_insert(fresh).value);
            }
            Call::Remove(name) => {
                let old = self.answer(client.remove(name.key()))?;
                assert_eq!(old, self.model.remove(&name.key()).map(|stored| stored.value));
            }
            Call::Expire { key, millis } => {
                let deadline = self.clock.now() + Duration::from_millis(millis.into());
                let has_value = self.answer(client.expire_at(key.key(), deadline))?;
                let stored = self.model.get_mut(&key.key());
                assert_eq!(has_value, stored.map(|it| it.deadline = Some(deadline)).is_some());
            }
            Call::Ttl(name) => {
                let ttl = self.answer(client.ttl(name.key()))?;
                let left = |at: std::time::SystemTime| at.duration_since(self.clock.now()).unwrap();
                let ttl_of = |it: &Stored| it.deadline.map(left).map_or(Ttl::Forever, Ttl::Left);
                assert_eq!(ttl, self.model.get(&name.key()).map(ttl_of));
            }
            Call::Rename { from, steps } => {
                let keys = [from.key(), from.sibling(steps)];
                let renamed = client.transaction(&keys, |tx| tx.rename(&keys[0], &keys[1]));
                let (is_renamed, [from, to]) = (self.answer(renamed)?, keys);
                let moved = self.model.remove(&from);
                assert_eq!(is_renamed, moved.is_some());
                self.model.extend(moved.map(|stored| (to, stored)));
            }
            Call::KeysOfTag(name) => {
                let mut keys = self.answer(client.keys_of_tag(name.tag()))?;
                keys.sort();
                assert!(keys.iter().eq(self.keys_of_tag(name).iter().map(String::as_bytes)));
            }
            Call::InvalidateTag(name) => {
                let count = self.answer(client.invalidate_tag(name.tag()))?;
                let keys = self.keys_of_tag(name);
                assert_eq!(count, keys.len());
                self.model.retain(|key, _| !keys.contains(key));
            }
            Call::Scan { count } => self.scan_on(client, usize::from(count % 4))?,
            // It goes a slot at a time, so an outage could stop it halfway.
            Call::Clear if self.outage.is_some() => {}
            Call::Clear => {
                client.clear()?;
                self.model.clear();
            }
            Call::Wait { millis } => self.cluster.advance(Duration::from_millis(millis.into())),
        }
        Ok(())
    }

    /// A call that waits steps the clock, and takes effect when it has stopped waiting.
    fn answer<T>(&mut self, result: Result<T, Error>) -> Result<T> {
        self.expire();
        result
    }

    fn keys_of_tag(&self, name: Name) -> Vec<String> {
        let prefix = format!("{{{}}}", name.tag());
        self.model.keys().filter(|key| key.starts_with(&prefix)).cloned().collect()
    }

    fn scan_on(&mut self, client: &Client<u64>, count: usize) -> Result<()> {
        let before: BTreeSet<_> = self.model.keys().cloned().collect();
        let new_scan = Scan { cursor: Cursor::START, owed: before.clone() };
        let cursor = self.scan.get_or_insert(new_scan).cursor;
        let page = self.answer(client.scan(cursor, count))?;
        let mut owed = self.scan.take().unwrap().owed;
        for key in page.keys.into_iter().map(|key| String::from_utf8(key).unwrap()) {
            assert!(before.contains(&key), "the scan made up {key}");
            owed.remove(&key);
        }
        owed.retain(|key| self.model.contains_key(key));
        assert!(page.next.is_some() || owed.is_empty(), "the scan missed {owed:?}");
        self.scan = page.next.map(|cursor| Scan { cursor, owed });
        Ok(())
    }
}
