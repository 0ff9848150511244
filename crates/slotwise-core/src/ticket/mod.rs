//! Tickets: how a slow load, a refresh, a watch or a move learns that its key has changed.
//!
//! A ticket is valid while its record is in the store's [`TicketTable`], and any change to its key
//! removes the record. Tickets are issued and checked under their slot's lock. The records have
//! locks of their own, so that dropping a ticket takes no slot's lock.

mod cycle;
mod flight;
mod shard;
mod table;
#[cfg(all(test, not(shuttle)))]
mod tests;
mod waiter;

use std::{fmt, sync::Arc};

pub(crate) use cycle::Style;
use flight::Flight;
pub use flight::Outcome;
use shard::{TicketId, TicketShard};
pub(crate) use table::TicketTable;
pub use waiter::Waiter;

/// What a ticket is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    /// Noticing a change.
    Watch,
    /// Noticing a change, or the removal of a key that has no value.
    WatchRemoval,
    /// Making writers wait while a key is moved.
    Hold,
    /// Loading a missing key.
    Load,
    /// Reloading a key that is getting old.
    Refresh,
}

/// Shows that a key has not changed since the ticket was issued.
pub struct Ticket {
    shard: Arc<TicketShard>,
    id: TicketId,
    /// What others wait on, for all but a watch.
    flight: Option<Arc<Flight>>,
    is_finished: bool,
}

/// The answer to a request for a ticket that only one caller at a time may have.
#[derive(Debug)]
pub enum Claim {
    /// The caller has it.
    Granted(Ticket),
    /// Another has it.
    Taken(Waiter),
}

impl Ticket {
    /// Whether its key has not changed. Only under the key's slot lock does a yes stay true.
    pub fn is_valid(&self) -> bool {
        self.shard.lock().contains(self.id)
    }

    /// Whether one of the labels with these hashes has been invalidated since this load began.
    pub(crate) fn has_outlived(&self, labels: impl Iterator<Item = u64>) -> bool {
        self.flight.as_ref().is_some_and(|flight| flight.has_outlived(labels))
    }

    /// A place among those who wait for this ticket's load.
    pub(crate) fn waiter(&self) -> Option<Waiter> {
        let flight = self.flight.clone().filter(|flight| !flight.take_over_or_join())?;
        Some(Waiter { shard: self.shard.clone(), id: self.id, flight })
    }

    /// Counts this thread as running the load until the mark is dropped. That ends later marks too.
    pub(crate) fn mark_running(&self) -> cycle::Running {
        cycle::Running::enter(self.flight.as_deref().into_iter(), Style::Blocking)
    }

    /// Runs part of these tickets' load, so that a wait inside it that could never end is caught.
    pub(crate) fn run_all<'a, R>(
        tickets: impl IntoIterator<Item = &'a Self>,
        style: Style,
        loader: impl FnOnce() -> R,
    ) -> R {
        let flights = tickets.into_iter().filter_map(|ticket| ticket.flight.as_deref());
        let _running = cycle::Running::enter(flights, style);
        loader()
    }

    /// Ends the load, and gives its outcome to those who wait, if any do. With none, they load again.
    pub fn finish(mut self, outcome: impl FnOnce() -> Option<Outcome>) {
        self.shard.lock().remove(self.id);
        // Without its record, the flight can gain no waiter.
        if let Some(flight) = self.flight.as_ref().filter(|flight| Arc::strong_count(flight) > 1) {
            flight.end(outcome());
        }
        self.is_finished = true;
    }
}

/// A load that is dropped unfinished passes to one of its waiters.
impl Drop for Ticket {
    fn drop(&mut self) {
        if self.is_finished {
            return;
        }
        let mut records = self.shard.lock();
        let Some(flight) = &self.flight else { return records.remove(self.id) };
        if records.purpose(self.id) == Some(Purpose::Load) && flight.vacate() {
            drop(records);
            flight.wake_successors();
        } else {
            records.remove(self.id);
            drop(records);
            flight.end(None);
        }
    }
}

impl fmt::Debug for Ticket {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Ticket").field("slot", &self.id.slot).finish_non_exhaustive()
    }
}
