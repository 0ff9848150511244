//! A change to a store, who makes it, and what waits until its lock is released.
//!
//! Every change is a [`Change`] that goes through the store's one `commit`, which gives it to each
//! sink: the counts, tickets, subscribers, the listener, the journal and the log.

mod departures;
mod journal;
mod log_batch;

pub(crate) use departures::{Departures, cause_at};
pub use journal::{Edit, Effect, Effects, Journal};
pub(crate) use journal::{JournalBatch, Payload};
pub(crate) use log_batch::LogBatch;

use crate::{Cause, capacity::Usage, slot::Slots, table::Table, time::Timestamp};

/// Who is writing, which decides who hears of it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    /// An app's call, or the evictions and expiries that it brings about. Every sink hears.
    App,
    /// Entries pass to or from another store or a server. Tickets and the journal hear, but for
    /// the app nothing has happened.
    Transfer,
    /// A follower repeats its master's changes. It is like a transfer, and also ignores the bounds.
    Master,
    /// Entries that live on a server are put in for one call, or taken out again. Nobody hears.
    Loan,
}

/// A change that a table already shows.
pub(crate) enum Change<'a, V> {
    /// One key has changed.
    Key {
        key: &'a [u8],
        hash: u32,
        kind: KeyChange,
        /// The room that its entry took, and takes now.
        before: Usage,
        after: Usage,
        /// Its new deadline, if it has been given one.
        expires_at: Option<Timestamp>,
    },
    /// These slots have lost all their entries, which are in `table`.
    Emptied { slots: &'a Slots, table: &'a Table<V>, usage: Usage, now: Timestamp },
    /// An empty slot has been given a whole table. The journal is sent its entries afterwards.
    Installed { usage: Usage, due: Timestamp },
}

/// The sinks that get a writer's changes as one batch.
pub(crate) struct Batches<'a, V> {
    pub journal: Option<JournalBatch<'a, V>>,
    pub log: Option<LogBatch<'a, V>>,
}

/// Where each of [`Batches`] keeps what it needs of a value. That is made before the change, since
/// making it runs an app's code.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Staged {
    pub journal: Option<u32>,
    pub log: Option<u32>,
}

#[derive(Clone, Copy)]
pub(crate) enum KeyChange {
    /// It has a new value.
    Stored(Staged),
    /// Its value was changed in place.
    Edited(Staged),
    Deadline,
    Removed(Cause),
}

impl<V> Clone for Change<'_, V> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<V> Copy for Change<'_, V> {}
