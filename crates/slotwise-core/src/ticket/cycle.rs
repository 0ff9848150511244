//! Catches a loader that waits for its own key, directly or through other threads' loaders.

use std::{
    cell::RefCell,
    collections::{BTreeMap, BTreeSet},
};

use super::Flight;

/// A flight's address, which is its own for as long as anyone runs it or waits for it.
type FlightId = usize;

fn id(flight: &Flight) -> FlightId {
    std::ptr::from_ref(flight).addr()
}

/// How a loader runs, or how a caller waits.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Style {
    Blocking,
    Polled,
}

/// Whether a loader really depends on a wait that happens inside it.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Dependence {
    Certain,
    /// A blocking loader may drive an executor, which polls other tasks besides its own.
    Possible,
}

crate::sync::thread_local! {
    /// The loads whose loaders are on this thread's stack, outermost first.
    static RUNNING: RefCell<Vec<(FlightId, Style)>> = const { RefCell::new(Vec::new()) };
}

type Links = Vec<(FlightId, Dependence)>;

/// For each load, the loads that its loader is waiting for. Only a wait inside a loader is here.
static WAITS: parking_lot::Mutex<BTreeMap<FlightId, Links>> =
    parking_lot::Mutex::new(BTreeMap::new());

/// Marks a loader as running on this thread, until dropped.
pub(crate) struct Running {
    outer_loads: usize,
}

impl Running {
    pub(super) fn enter<'a>(flights: impl Iterator<Item = &'a Flight>, style: Style) -> Self {
        let outer_loads = RUNNING.try_with(|running| running.borrow().len()).unwrap_or(0);
        let marks = flights.map(|flight| (id(flight), style));
        let _ = RUNNING.try_with(|running| running.borrow_mut().extend(marks));
        Self { outer_loads }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = RUNNING.try_with(|running| running.borrow_mut().truncate(self.outer_loads));
    }
}

/// Marks this thread's running loaders as waiting for a flight, until dropped.
pub(super) struct Waiting {
    waiters: Box<[(FlightId, Dependence)]>,
    awaited: FlightId,
}

impl Waiting {
    /// `None` if that flight may be unable to end before one of those loaders does.
    ///
    /// # Panics
    /// If it is certain to be.
    pub(super) fn begin(flight: &Flight, style: Style) -> Option<Self> {
        let (waiters, awaited) = (running_loaders(style), id(flight));
        if !waiters.is_empty() {
            let mut waits = WAITS.lock();
            let closes_cycle = |counts: fn(Dependence) -> bool| {
                let reached = reachable(&waits, awaited, counts);
                waiters.iter().any(|&(waiter, link)| counts(link) && reached.contains(&waiter))
            };
            if closes_cycle(|_| true) {
                assert!(
                    !closes_cycle(|link| link == Dependence::Certain),
                    "recursive load: a loader asked for its own key, directly or through the \
                     loader of another key, and would wait for itself for ever",
                );
                return None;
            }
            for &(waiter, link) in &waiters {
                waits.entry(waiter).or_default().push((awaited, link));
            }
        }
        Some(Self { waiters: waiters.into(), awaited })
    }
}

impl Drop for Waiting {
    fn drop(&mut self) {
        for &(waiter, link) in &self.waiters {
            let mut waits = WAITS.lock();
            let links = waits.entry(waiter).or_default();
            links.iter().position(|&it| it == (self.awaited, link)).map(|at| links.swap_remove(at));
            if links.is_empty() {
                waits.remove(&waiter);
            }
        }
    }
}

/// This thread's loaders, each with its dependence on a wait of this style.
fn running_loaders(wait: Style) -> Links {
    let mut link = Dependence::Certain;
    let mut link_of = |&(flight, loader): &(FlightId, Style)| {
        if (wait, loader) == (Style::Polled, Style::Blocking) {
            link = Dependence::Possible;
        }
        (flight, link)
    };
    RUNNING
        .try_with(|running| running.borrow().iter().rev().map(&mut link_of).collect())
        .unwrap_or_default()
}

/// `start`, and all that it waits for through links that count.
fn reachable(
    waits: &BTreeMap<FlightId, Links>,
    start: FlightId,
    counts: fn(Dependence) -> bool,
) -> BTreeSet<FlightId> {
    let (mut reached, mut next) = (BTreeSet::new(), vec![start]);
    while let Some(flight) = next.pop() {
        if reached.insert(flight) {
            let links = waits.get(&flight).into_iter().flatten();
            next.extend(links.filter(|&&(_, link)| counts(link)).map(|&(awaited, _)| awaited));
        }
    }
    reached
}
