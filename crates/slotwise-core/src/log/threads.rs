//! A folder's two threads. A flush must not wait for a compaction, so each has its own.

use std::{
    io, mem,
    sync::Arc,
    thread::{self, JoinHandle},
    time::{Duration, Instant},
};

use parking_lot::{Condvar, Mutex};

use super::{Compactor, Durability, Log};

/// Half of the second that a power cut may lose. The flush itself has the other half.
const PERIOD: Duration = Duration::from_millis(500);

/// Wakes or stops a thread that sleeps between rounds.
#[derive(Default)]
pub(super) struct Signal {
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    is_woken: bool,
    is_stopped: bool,
}

impl Signal {
    #[cold]
    pub fn wake(&self) {
        self.state.lock().is_woken = true;
        self.changed.notify_one();
    }

    pub fn is_stopped(&self) -> bool {
        self.state.lock().is_stopped
    }

    fn stop(&self) {
        self.state.lock().is_stopped = true;
        self.changed.notify_one();
    }

    /// Runs `round` once in each period, and when woken, until stopped.
    fn repeat(&self, mut round: impl FnMut()) {
        while !self.is_stopped() {
            let next = Instant::now() + PERIOD;
            round();
            let is_quiet = |it: &mut State| !mem::take(&mut it.is_woken) && !it.is_stopped;
            self.changed.wait_while_until(&mut self.state.lock(), is_quiet, next);
        }
    }
}

/// Dropping it ends the threads, and flushes the log.
pub(crate) struct Threads {
    log: Arc<Log>,
    flusher_signal: Arc<Signal>,
    handles: Vec<JoinHandle<()>>,
}

impl Threads {
    pub fn new(log: Arc<Log>) -> Self {
        Self { log, flusher_signal: Arc::default(), handles: Vec::new() }
    }

    pub fn start(&mut self, compactor: Arc<Compactor>) -> io::Result<()> {
        if self.log.durability != Durability::System {
            let (log, signal) = (Arc::clone(&self.log), Arc::clone(&self.flusher_signal));
            // A failure is kept by its range, which tells the next writer.
            self.spawn("slotwise-flush", move || signal.repeat(|| _ = log.sync()))?;
        }
        let log = Arc::clone(&self.log);
        self.spawn("slotwise-compact", move || {
            log.compactor_signal.repeat(|| compactor.compact_what_is_due());
        })
    }

    fn spawn(&mut self, name: &str, run: impl FnOnce() + Send + 'static) -> io::Result<()> {
        self.handles.push(thread::Builder::new().name(name.into()).spawn(run)?);
        Ok(())
    }
}

impl Drop for Threads {
    fn drop(&mut self) {
        self.flusher_signal.stop();
        self.log.compactor_signal.stop();
        // The compactor has the last handle to the store, if the app drops its own during a step.
        let is_other = |handle: &JoinHandle<()>| handle.thread().id() != thread::current().id();
        self.handles.drain(..).filter(is_other).for_each(|handle| _ = handle.join());
        self.log.close();
    }
}
