//! The one thread that keeps a cluster's time, unless the app steps it by hand.

use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    sync::{
        Arc, OnceLock,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
    thread::{self, JoinHandle},
    time::Duration,
};

use slotwise_core::Result;

use super::Shared;

/// The least time between two steps. Writes in between reach the replicas as one batch.
const MIN_PAUSE: Duration = Duration::from_millis(1);

/// Owned by every handle to a cluster and not by the thread, which ends with the last handle.
#[derive(Debug, Default)]
pub(crate) struct Driver {
    thread: OnceLock<JoinHandle<()>>,
    is_stopped: Arc<AtomicBool>,
}

impl Driver {
    /// Starts the thread, unless time is already being kept. The caller holds the control lock.
    pub fn start<V: Send + Sync + 'static>(&self, shared: &Arc<Shared<V>>) -> Result<()> {
        if shared.is_ticking() {
            return Ok(());
        }
        let (cluster, is_stopped) = (Arc::clone(shared), Arc::clone(&self.is_stopped));
        let handle = thread::Builder::new().name("slotwise-driver".into()).spawn(move || {
            while !is_stopped.load(SeqCst) {
                // A value's `Clone` or `Drop` may panic. The replica it was for then starts afresh.
                let idle = catch_unwind(AssertUnwindSafe(|| cluster.control().idle_for()));
                thread::sleep(MIN_PAUSE);
                thread::park_timeout(idle.unwrap_or_default().saturating_sub(MIN_PAUSE));
            }
        })?;
        shared.replication.driver.get_or_init(|| handle.thread().clone());
        self.thread.get_or_init(|| handle);
        Ok(())
    }
}

impl Drop for Driver {
    fn drop(&mut self) {
        self.is_stopped.store(true, SeqCst);
        // A value that holds the last handle may be dropped by the thread itself.
        let others = |handle: &JoinHandle<()>| handle.thread().id() != thread::current().id();
        if let Some(handle) = self.thread.take().filter(others) {
            handle.thread().unpark();
            let _ = handle.join();
        }
    }
}
