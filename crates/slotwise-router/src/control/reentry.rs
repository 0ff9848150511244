//! Catches a value whose `Clone` or `Drop` calls the cluster that is moving or copying it.

use std::cell::Cell;

slotwise_core::raw::sync::thread_local! {
    /// The address of the cluster whose control plane this thread has locked.
    static CONTROLLED: Cell<usize> = const { Cell::new(0) };
}

/// Turns a deadlock on the control plane's lock into a panic that says why.
pub(crate) struct Inside(usize);

impl Inside {
    /// Whether this thread has locked the control plane of the cluster at this address.
    pub fn is_in(cluster: usize) -> bool {
        CONTROLLED.with(Cell::get) == cluster
    }

    pub fn enter(cluster: usize) -> Self {
        let outer = CONTROLLED.with(|controlled| controlled.replace(cluster));
        assert!(
            outer != cluster,
            "re-entrant call: a value's Clone or Drop ran during a move or on a replica, and \
             called the Cluster. It may use a Client",
        );
        Self(outer)
    }
}

impl Drop for Inside {
    fn drop(&mut self) {
        CONTROLLED.with(|controlled| controlled.set(self.0));
    }
}
