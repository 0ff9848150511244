//! Which keys have been written since a move copied them.

use std::{collections::HashSet, mem};

use parking_lot::Mutex;
use slotwise_core::{Slot, raw::Target};

/// While no move is tracking, it notes nothing.
#[derive(Debug, Default)]
pub(crate) struct Changes(Mutex<Option<State>>);

#[derive(Debug, Default)]
struct State {
    changed: Changed,
    is_sealed: bool,
}

#[derive(Debug, Default)]
pub(crate) struct Changed {
    pub keys: HashSet<Vec<u8>>,
    /// Slots in which any key may have changed.
    pub slots: HashSet<Slot>,
}

impl Changes {
    /// Notes a write that is about to be made under its slot's lock. False if it must wait.
    pub fn admit(&self, target: Target<'_>) -> bool {
        let mut state = self.0.lock();
        let Some(State { changed, is_sealed }) = &mut *state else { return true };
        match target.keys {
            _ if *is_sealed => return false,
            Some(keys) => changed.keys.extend(keys.iter().map(|key| key.bytes().to_vec())),
            None => _ = changed.slots.insert(target.slot),
        }
        true
    }

    /// Notes writes that have been sent to a server, whatever came of them.
    pub fn note(&self, keys: Vec<Vec<u8>>) {
        if let Some(state) = &mut *self.0.lock() {
            state.changed.keys.extend(keys);
        }
    }

    pub fn track(&self) -> Tracking<'_> {
        *self.0.lock() = Some(State::default());
        Tracking(self)
    }
}

/// Ends the tracking when dropped.
pub(crate) struct Tracking<'a>(&'a Changes);

impl Tracking<'_> {
    /// Few enough keys to copy in one round trip, while writers wait.
    const FEW: usize = 256;
    /// Writers that outrun this many rounds are held for a longer last one.
    const ROUNDS: usize = 4;

    /// Batches of changes to copy while writers go on, until few are left.
    pub fn catch_up(&self) -> impl Iterator<Item = Changed> {
        let many = |state: &&mut State| state.changed.keys.len() > Self::FEW;
        (0..Self::ROUNDS).map_while(move |_| {
            self.0.0.lock().as_mut().filter(many).map(|state| mem::take(&mut state.changed))
        })
    }

    /// Admits no more writes, and gives the last changes.
    pub fn seal(&self) -> Changed {
        let sealed = State { changed: Changed::default(), is_sealed: true };
        self.0.0.lock().replace(sealed).unwrap_or_default().changed
    }
}

impl Drop for Tracking<'_> {
    fn drop(&mut self) {
        *self.0.0.lock() = None;
    }
}
