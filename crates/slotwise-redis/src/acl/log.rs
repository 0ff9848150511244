//! What `ACL LOG` shows: the latest refusals, with repeats counted.

use std::collections::VecDeque;

/// Refusals this close together count as one.
const SAME_WITHIN_MILLIS: u64 = 60_000;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Denial {
    /// `auth`, `command`, `key` or `channel`.
    pub reason: &'static str,
    pub object: String,
    pub user: String,
}

pub struct Entry {
    pub denial: Denial,
    /// `toplevel`, `multi` or `lua`.
    pub context: &'static str,
    pub client: String,
    pub count: u64,
    pub id: u64,
    pub created_at: u64,
    pub updated_at: u64,
}

#[derive(Default)]
pub struct Log {
    /// Newest first.
    pub entries: VecDeque<Entry>,
    next_id: u64,
}

impl Log {
    pub fn add(
        &mut self,
        denial: Denial,
        context: &'static str,
        client: String,
        now: u64,
        limit: usize,
    ) {
        let is_same = |it: &Entry| {
            (&it.denial, it.context) == (&denial, context)
                && now.abs_diff(it.updated_at) <= SAME_WITHIN_MILLIS
        };
        let earlier =
            self.entries.iter().take(10).position(is_same).and_then(|at| self.entries.remove(at));
        let (count, id, created_at) =
            earlier.map_or((0, self.next_id, now), |it| (it.count, it.id, it.created_at));
        self.next_id += u64::from(count == 0);
        self.entries.push_front(Entry {
            denial,
            context,
            client,
            count: count + 1,
            id,
            created_at,
            updated_at: now,
        });
        self.entries.truncate(limit);
    }
}
