//! The watches of one slot take turns, so that a process's own calls do not abort each other.

use std::{collections::HashMap, sync::Arc, time::Duration};

use parking_lot::Mutex;
use slotwise_core::{Error, ErrorKind, Result, Slot};

use crate::remote::net::runtime;

pub type Turn = tokio::sync::OwnedMutexGuard<()>;

#[derive(Debug)]
pub struct Turns {
    slots: Mutex<HashMap<Slot, Arc<tokio::sync::Mutex<()>>>>,
    /// A turn may be with a future that nobody polls.
    max_wait: Duration,
}

impl Turns {
    pub fn new(max_wait: Duration) -> Self {
        Self { slots: Mutex::default(), max_wait }
    }

    pub async fn take(&self, slot: Slot) -> Result<Turn> {
        let queue = self.slots.lock().entry(slot).or_default().clone();
        runtime::within(self.max_wait, queue.lock_owned()).await.ok_or_else(|| {
            let message = format!(
                "other calls on slot {slot} of the server took over {:?}, and the call had no effect",
                self.max_wait
            );
            Error::new(ErrorKind::Unreachable, message)
        })
    }
}
