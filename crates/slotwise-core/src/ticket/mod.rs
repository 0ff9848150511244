//! Tickets: how a slow load, a refresh, a watch or a move learns that its key has changed.
//!
//! A ticket is valid while it is on file, and any change to its key takes it off. Tickets are
//! issued, checked and voided under their slot's lock, but filed outside the slot, so that dropping
//! one takes no such lock.

mod cycle;
mod flight;

use std::{collections::BTreeMap, fmt, ops::RangeInclusive, sync::Arc};

pub(crate) use cycle::Style;
pub(crate) use flight::{Flight, Outcome};

use crate::{KeyBuf, Slot, key::HashedKey, ops::Target, sync::Mutex};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Purpose {
    Watch,
    Hold,
    Load,
    Refresh,
}

/// Proof, until its key changes, that it has not.
pub struct Ticket {
    desk: Arc<Desk>,
    number: Number,
    /// What others wait on, for all but a watch.
    flight: Option<Arc<Flight>>,
}

/// The answer to a call that only one at a time may have the ticket for.
pub(crate) enum Claim {
    Granted(Ticket),
    Taken(Arc<Flight>),
}

/// The key's slot and hash, and a serial number.
type Number = (Slot, u32, u64);

struct Stub {
    key: KeyBuf,
    purpose: Purpose,
    flight: Option<Arc<Flight>>,
    /// What the key held, if it lives in another process.
    stamp: Option<u64>,
}

#[derive(Default)]
struct File {
    stubs: BTreeMap<Number, Stub>,
    issued: u64,
}

type Desk = Mutex<File>;

/// A store's valid tickets.
#[derive(Default)]
pub(crate) struct TicketTable([Arc<Desk>; 32]);

impl TicketTable {
    pub(crate) fn issue(&self, key: HashedKey<'_>, purpose: Purpose) -> Ticket {
        let desk = self.desk(key.slot());
        desk.lock().issue(desk, key, purpose)
    }

    pub(crate) fn claim(&self, key: HashedKey<'_>, purpose: Purpose) -> Claim {
        let desk = self.desk(key.slot());
        let mut file = desk.lock();
        match file.flight(key, purpose) {
            Some(flight) => Claim::Taken(flight),
            None => Claim::Granted(file.issue(desk, key, purpose)),
        }
    }

    pub(crate) fn honours(&self, ticket: &Ticket) -> bool {
        Arc::ptr_eq(self.desk(ticket.number.0), &ticket.desk) && ticket.is_valid()
    }

    /// A hold that a writer of these keys should wait for.
    #[cold]
    pub(crate) fn hold_on(&self, target: Target<'_>) -> Option<Arc<Flight>> {
        let file = self.desk(target.slot).lock();
        match target.keys {
            Some(keys) => keys.iter().find_map(|&key| file.flight(key, Purpose::Hold)),
            None => {
                let mut stubs = file.stubs.range(of_slot(target.slot)).map(|(_, stub)| stub);
                stubs.find(|stub| stub.purpose == Purpose::Hold)?.flight.clone()
            }
        }
    }

    /// Voids a key's tickets. Returns whether its slot has others.
    #[cold]
    pub(crate) fn void(&self, key: HashedKey<'_>) -> bool {
        self.void_where(of_key(key), |stub| *stub.key == *key.bytes())
    }

    /// Voids a key's loads, and leaves its watches.
    #[cold]
    pub(crate) fn void_loads(&self, key: HashedKey<'_>) {
        self.void_where(of_key(key), |stub| {
            stub.purpose == Purpose::Load && *stub.key == *key.bytes()
        });
    }

    /// Voids a slot's loads, and leaves its other tickets.
    pub(crate) fn void_loads_in_slot(&self, slot: Slot) {
        self.void_where(of_slot(slot), |stub| stub.purpose == Purpose::Load);
    }

    /// Stamps a key's new tickets, and voids those that have another stamp.
    pub(crate) fn stamp(&self, key: HashedKey<'_>, stamp: u64) {
        let is_void = |_: &Number, stub: &mut Stub| {
            *stub.key == *key.bytes() && *stub.stamp.get_or_insert(stamp) != stamp
        };
        self.desk(key.slot()).lock().stubs.extract_if(of_key(key), is_void).for_each(drop);
    }

    /// Voids the tickets of some of a slot's keys. Returns whether it has others.
    pub(crate) fn void_in_slot(&self, slot: Slot, of_key: impl Fn(&[u8]) -> bool) -> bool {
        self.void_where(of_slot(slot), |stub| of_key(&stub.key))
    }

    pub(crate) fn len(&self) -> usize {
        self.0.iter().map(|desk| desk.lock().stubs.len()).sum()
    }

    fn void_where(&self, numbers: RangeInclusive<Number>, is_void: impl Fn(&Stub) -> bool) -> bool {
        let slot = numbers.start().0;
        let mut file = self.desk(slot).lock();
        file.stubs.extract_if(numbers, |_, stub| is_void(stub)).for_each(drop);
        file.stubs.range(of_slot(slot)).next().is_some()
    }

    fn desk(&self, slot: Slot) -> &Arc<Desk> {
        &self.0[usize::from(slot.index()) % self.0.len()]
    }
}

fn of_slot(slot: Slot) -> RangeInclusive<Number> {
    (slot, 0, 0)..=(slot, u32::MAX, u64::MAX)
}

fn of_key(key: HashedKey<'_>) -> RangeInclusive<Number> {
    (key.slot(), key.hash(), 0)..=(key.slot(), key.hash(), u64::MAX)
}

impl File {
    fn issue(&mut self, desk: &Arc<Desk>, key: HashedKey<'_>, purpose: Purpose) -> Ticket {
        self.issued += 1;
        let number = (key.slot(), key.hash(), self.issued);
        let flight = (purpose != Purpose::Watch).then(Arc::default);
        self.stubs.insert(
            number,
            Stub { key: KeyBuf::of(key.bytes()), purpose, flight: flight.clone(), stamp: None },
        );
        Ticket { desk: desk.clone(), number, flight }
    }

    fn flight(&self, key: HashedKey<'_>, purpose: Purpose) -> Option<Arc<Flight>> {
        let stubs = self.stubs.range(of_key(key)).map(|(_, stub)| stub);
        stubs
            .filter(|stub| stub.purpose == purpose && *stub.key == *key.bytes())
            .find_map(|stub| stub.flight.clone().filter(|flight| !flight.is_passed_over()))
    }
}

impl Ticket {
    /// Whether its key has not changed. Only under the key's slot lock does a yes stay true.
    pub fn is_valid(&self) -> bool {
        self.desk.lock().stubs.contains_key(&self.number)
    }

    /// Runs part of this ticket's load, so that a wait inside it that could never end is caught.
    pub(crate) fn run<R>(&self, style: Style, loader: impl FnOnce() -> R) -> R {
        Self::run_all([self], style, loader)
    }

    /// [`run`](Self::run) until the mark is dropped, on this thread. That ends later marks too.
    pub(crate) fn mark_running(&self) -> cycle::Running {
        cycle::Running::enter(self.flight.as_deref().into_iter(), Style::Blocking)
    }

    /// [`run`](Self::run) for a loader of many keys.
    pub(crate) fn run_all<'a, R>(
        tickets: impl IntoIterator<Item = &'a Self>,
        style: Style,
        loader: impl FnOnce() -> R,
    ) -> R {
        let flights = tickets.into_iter().filter_map(|ticket| ticket.flight.as_deref());
        let _running = cycle::Running::enter(flights, style);
        loader()
    }

    /// Ends the load, and gives its outcome to those who wait, if any do.
    pub(crate) fn finish(mut self, outcome: impl FnOnce() -> Outcome) {
        self.desk.lock().stubs.remove(&self.number);
        // Off the file, the flight can gain no waiter.
        if let Some(flight) = self.flight.as_ref().filter(|flight| Arc::strong_count(flight) > 1) {
            flight.end(Some(outcome()));
        }
        self.flight = None;
    }
}

/// A load that is dropped unfinished passes to one of its waiters.
impl Drop for Ticket {
    fn drop(&mut self) {
        self.desk.lock().stubs.remove(&self.number);
        if let Some(flight) = &self.flight {
            flight.end(None);
        }
    }
}

impl fmt::Debug for Ticket {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Ticket").field("slot", &self.number.0).finish_non_exhaustive()
    }
}
