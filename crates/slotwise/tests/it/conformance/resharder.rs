//! Moves the slots that a call is about to use, so that every call meets a stale map or a slot
//! that is half moved.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{Mutex, MutexGuard},
};

use fastrand::Rng;
use slotwise::{Cluster, Result, Slot, cluster::SlotMove};

/// The most slots that move before one call.
const SLOTS_A_CALL: usize = 6;

/// What a call uses.
pub enum Reach {
    /// Keys of these slots, one at a time.
    Keys(Vec<Slot>),
    /// Several keys of a slot at once, for which the slot must be in one place.
    Group(Slot),
    Everything,
}

pub struct Resharder {
    cluster: Cluster<u64>,
    state: Mutex<State>,
}

struct State {
    used: BTreeSet<Slot>,
    open: BTreeMap<Slot, SlotMove<u64>>,
    pauses: usize,
    rng: Rng,
}

/// Keeps slots where they are, until it is dropped.
pub struct Pause<'a>(&'a Resharder);

impl Resharder {
    pub fn new(cluster: Cluster<u64>) -> Self {
        let (used, open) = Default::default();
        Self { cluster, state: Mutex::new(State { used, open, pauses: 0, rng: Rng::with_seed(7) }) }
    }

    pub fn before(&self, reach: Reach) -> Result<()> {
        let state = &mut *self.state();
        let (mut slots, may_stay_open) = match reach {
            Reach::Keys(slots) => (slots, true),
            Reach::Group(slot) => (vec![slot], false),
            Reach::Everything => (state.used.iter().copied().collect(), true),
        };
        state.used.extend(&slots);
        state.rng.shuffle(&mut slots);
        slots.truncate(if state.pauses > 0 { 0 } else { SLOTS_A_CALL });
        slots.into_iter().try_for_each(|slot| self.stir(state, slot, may_stay_open))
    }

    pub fn pause(&self) -> Pause<'_> {
        let mut state = self.state();
        for moving in std::mem::take(&mut state.open).into_values() {
            moving.finish().unwrap();
        }
        state.pauses += 1;
        Pause(self)
    }

    fn stir(&self, state: &mut State, slot: Slot, may_stay_open: bool) -> Result<()> {
        let State { open, rng, .. } = state;
        let mut moving = match open.remove(&slot) {
            Some(moving) => moving,
            None => {
                let mut others = self.cluster.topology().shards;
                others.retain(|shard| !shard.slots.contains(slot));
                let to = rng.choice(others).unwrap().id;
                if rng.u8(..3) == 0 {
                    return self.cluster.move_slots(slot, to).map(drop);
                }
                self.cluster.begin_move(slot, to)?
            }
        };
        match if may_stay_open { rng.u8(..4) } else { 0 } {
            0 => return moving.finish().map(drop),
            1 => moving.reverse()?,
            _ => _ = moving.step(rng.usize(1..=10))?,
        }
        open.insert(slot, moving);
        Ok(())
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }
}

impl Drop for Pause<'_> {
    fn drop(&mut self) {
        self.0.state().pauses -= 1;
    }
}

impl Drop for Resharder {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            let report = self.cluster.fix().unwrap();
            assert!(report.is_healthy(), "{report}");
        }
    }
}
