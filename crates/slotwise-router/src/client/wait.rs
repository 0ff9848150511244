//! Waiting until replicas have a client's writes.

use std::time::Duration;

use slotwise_core::Result;

use crate::{
    Client,
    node::Server,
    replication::{Fate, Write},
};

const POLL: Duration = Duration::from_millis(1);

/// # Replicas
impl<V: Send + Sync + 'static, C> Client<V, C> {
    /// Waits until `replicas` replicas have this handle's writes, like Redis's WAIT.
    ///
    /// Returns how many have them: the least over the shards it wrote to, and fewer than asked
    /// for if `timeout` ran out. It undoes nothing. If a failover has lost one of the writes, it
    /// returns 0 at once, and reports that loss only once.
    ///
    /// A clone is another handle, as if another connection. One that has written nothing waits
    /// for every write that the cluster has taken so far.
    pub fn wait_for_replicas(&self, replicas: usize, timeout: Duration) -> Result<usize> {
        let mut writes = self.writes.lock().clone();
        if writes.is_empty() {
            writes.extend(self.cluster.masters().map(Server::last_write));
        }
        let mut waited = Duration::ZERO;
        loop {
            let mut control = self.cluster.control();
            control.settle();
            let fates: Vec<_> =
                writes.iter().map(|&write| (write, control.fate_of(write))).collect();
            drop(control);
            let is_over = |write: &Write| {
                [Fate::Lost, Fate::HandedOn].iter().any(|&it| fates.contains(&(*write, it)))
            };
            self.writes.lock().retain(|write| !is_over(write));
            if fates.iter().any(|fate| fate.1 == Fate::Lost) {
                return Ok(0);
            }
            let held = |fate: &(Write, Fate)| {
                if let Fate::Held(count) = fate.1 { Some(count) } else { None }
            };
            match fates.iter().filter_map(held).min() {
                Some(count) if count >= replicas || waited >= timeout => return Ok(count),
                Some(_) => waited += self.cluster.wait(POLL.max(waited / 16).min(timeout - waited)),
                None => writes = self.cluster.masters().map(Server::last_write).collect(),
            }
        }
    }

    /// Runs a write on a node and, if that succeeds and may have replicas, notes how far it came.
    #[inline(always)]
    pub(super) fn noting<R, E>(
        &self,
        server: &Server<V>,
        write: impl FnOnce() -> Result<R, E>,
    ) -> Result<R, E> {
        let term = self.cluster.copier.get().map(|_| server.log.end().history);
        let result = write();
        if let (Some(term), Ok(_)) = (term, &result) {
            self.note(server.last_write_in(term));
        }
        result
    }

    fn note(&self, write: Write) {
        let mut writes = self.writes.lock();
        match writes.iter_mut().find(|known| known.position.history == write.position.history) {
            Some(known) => known.position.offset = known.position.offset.max(write.position.offset),
            None => writes.push(write),
        }
    }
}
