//! The clients that are blocked: on which keys, in which order, and until when.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Instant;

use foldhash::HashMap;
use indexmap::IndexSet;

use super::Session;
use crate::value::Bytes;

/// A command that waits. It is run again whenever it may be able to finish.
pub struct Blocked {
    pub args: Box<[Bytes]>,
    /// Empty if it waits for replicas.
    pub keys: Box<[Bytes]>,
    /// The type that a key must have to be of use.
    pub type_name: &'static str,
    /// Whether it must also hear that its key is gone, as a consumer group's reader must.
    pub needs_key: bool,
    pub deadline: Option<Instant>,
    pub is_asking: bool,
    /// Whether `CLIENT REPLY` has turned its reply off.
    pub is_silent: bool,
    /// Its place among all who wait.
    pub turn: u64,
}

#[derive(Default)]
pub struct Waiting {
    /// The ids of the clients, by their turns.
    all: BTreeMap<u64, usize>,
    by_key: HashMap<Bytes, BTreeMap<u64, usize>>,
    for_replicas: BTreeMap<u64, usize>,
    deadlines: BTreeSet<(Instant, usize)>,
    /// The keys that have changed since their clients last looked.
    ready: IndexSet<Bytes>,
    last_turn: u64,
    pub needing_keys: usize,
    /// Whether every client should look again.
    pub is_stale: bool,
}

impl Waiting {
    pub fn len(&self) -> usize {
        self.all.len()
    }

    pub fn key_count(&self) -> usize {
        self.by_key.len()
    }

    pub fn has_keys(&self) -> bool {
        !self.by_key.is_empty()
    }

    pub fn add(&mut self, session: &mut Session, blocked: Blocked) {
        self.last_turn += 1;
        let (turn, id) = (self.last_turn, session.id);
        self.all.insert(turn, id);
        blocked
            .keys
            .iter()
            .for_each(|key| _ = self.by_key.entry(key.clone()).or_default().insert(turn, id));
        self.for_replicas.extend(blocked.keys.is_empty().then_some((turn, id)));
        self.deadlines.extend(blocked.deadline.map(|deadline| (deadline, id)));
        self.needing_keys += usize::from(blocked.needs_key);
        session.blocked = Some(Box::new(Blocked { turn, ..blocked }));
    }

    pub fn remove(&mut self, session: &mut Session) -> Option<Box<Blocked>> {
        let blocked = session.blocked.take()?;
        self.all.remove(&blocked.turn);
        self.for_replicas.remove(&blocked.turn);
        for key in &blocked.keys {
            if self
                .by_key
                .get_mut(key)
                .is_some_and(|it| it.remove(&blocked.turn).is_some() && it.is_empty())
            {
                self.by_key.remove(key);
            }
        }
        blocked
            .deadline
            .into_iter()
            .for_each(|deadline| _ = self.deadlines.remove(&(deadline, session.id)));
        self.needing_keys -= usize::from(blocked.needs_key);
        Some(blocked)
    }

    pub fn note_change(&mut self, key: &[u8]) {
        if self.by_key.contains_key(key) {
            self.ready.insert(key.into());
        }
    }

    pub fn note_change_of_all(&mut self) {
        // A reshard reports one slot after another.
        if self.ready.len() < self.by_key.len() {
            self.ready.extend(self.by_key.keys().cloned());
        }
    }

    pub fn has_ready(&self) -> bool {
        !self.ready.is_empty()
    }

    pub fn take_ready(&mut self) -> IndexSet<Bytes> {
        std::mem::take(&mut self.ready)
    }

    /// The turn and the id of the first client of a key that comes after `turn`.
    pub fn next_for(&self, key: &[u8], turn: u64) -> Option<(u64, usize)> {
        self.by_key.get(key)?.range(turn + 1..).next().map(|(&turn, &id)| (turn, id))
    }

    pub fn ids(&self) -> Vec<usize> {
        self.all.values().copied().collect()
    }

    pub fn ids_for_replicas(&self) -> Vec<usize> {
        self.for_replicas.values().copied().collect()
    }

    pub fn next_deadline(&self) -> Option<(Instant, usize)> {
        self.deadlines.first().copied()
    }
}
