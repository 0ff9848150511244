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

crate::sync::thread_local! {
    /// The loads whose loaders are on this thread's stack.
    static RUNNING: RefCell<Vec<FlightId>> = const { RefCell::new(Vec::new()) };
}

/// For each load, the loads that its loader is waiting for. Only a wait inside a loader is here.
static WAITS: parking_lot::Mutex<BTreeMap<FlightId, Vec<FlightId>>> =
    parking_lot::Mutex::new(BTreeMap::new());

/// Marks a loader as running on this thread, until dropped.
pub(crate) struct Running {
    outer_loads: usize,
}

impl Running {
    pub(super) fn enter<'a>(flights: impl Iterator<Item = &'a Flight>) -> Self {
        let outer_loads = RUNNING.try_with(|running| running.borrow().len()).unwrap_or(0);
        let _ = RUNNING.try_with(|running| running.borrow_mut().extend(flights.map(id)));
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
    waiters: Box<[FlightId]>,
    awaited: FlightId,
}

impl Waiting {
    /// # Panics
    /// If that flight cannot end before one of those loaders does.
    pub(super) fn begin(flight: &Flight) -> Self {
        let waiters: Box<[_]> =
            RUNNING.try_with(|running| running.borrow()[..].into()).unwrap_or_default();
        let awaited = id(flight);
        if !waiters.is_empty() {
            let mut waits = WAITS.lock();
            let (mut reached, mut next) = (BTreeSet::new(), vec![awaited]);
            while let Some(flight) = next.pop() {
                if reached.insert(flight) {
                    next.extend(waits.get(&flight).into_iter().flatten());
                }
            }
            assert!(
                !waiters.iter().any(|waiter| reached.contains(waiter)),
                "recursive load: a loader asked for its own key, directly or through the loader \
                 of another key, and would wait for itself for ever",
            );
            waiters.iter().for_each(|&waiter| waits.entry(waiter).or_default().push(awaited));
        }
        Self { waiters, awaited }
    }
}

impl Drop for Waiting {
    fn drop(&mut self) {
        for waiter in &self.waiters {
            let mut waits = WAITS.lock();
            let awaited = waits.entry(*waiter).or_default();
            awaited
                .iter()
                .position(|&flight| flight == self.awaited)
                .map(|at| awaited.swap_remove(at));
            if awaited.is_empty() {
                waits.remove(waiter);
            }
        }
    }
}
