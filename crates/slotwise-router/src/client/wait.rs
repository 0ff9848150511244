//! Waiting until replicas have a client's writes.

use std::time::Duration;

use slotwise_core::Result;

use crate::{
    Client,
    node::LocalNode,
    replication::{Fate, Write},
};

const POLL: Duration = Duration::from_millis(1);

/// What one handle has written, if the cluster has replicas.
#[derive(Default)]
pub(super) struct Writes {
    /// The last write to each shard, which stands for those before it.
    last: Vec<Write>,
    /// Whether two writes went to histories that had parted, so that one of them cannot last.
    has_lost_one: bool,
}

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
        let (mut writes, has_lost_one) = {
            let mut writes = self.writes.lock();
            (writes.last.clone(), std::mem::take(&mut writes.has_lost_one))
        };
        if writes.is_empty() {
            writes.extend(self.cluster.masters().map(LocalNode::last_write));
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
            self.writes.lock().last.retain(|write| !is_over(write));
            if has_lost_one || fates.iter().any(|fate| fate.1 == Fate::Lost) {
                return Ok(0);
            }
            let held = |fate: &(Write, Fate)| {
                if let Fate::Held(count) = fate.1 { Some(count) } else { None }
            };
            match fates.iter().filter_map(held).min() {
                Some(count) if count >= replicas || waited >= timeout => return Ok(count),
                Some(_) => waited += self.cluster.wait(POLL.max(waited / 16).min(timeout - waited)),
                None => writes = self.cluster.masters().map(LocalNode::last_write).collect(),
            }
        }
    }

    /// Runs a write on a node and, if that succeeds and may have replicas, notes how far it came.
    #[inline(always)]
    pub(super) fn tracking_write<R, E>(
        &self,
        node: &LocalNode<V>,
        write: impl FnOnce() -> Result<R, E>,
    ) -> Result<R, E> {
        let term = self.cluster.copier.get().map(|_| node.log.end().history);
        let result = write();
        if let (Some(term), Ok(_)) = (term, &result) {
            self.track(node, node.last_write_in(term));
        }
        result
    }

    fn track(&self, node: &LocalNode<V>, write: Write) {
        let Writes { last, has_lost_one } = &mut *self.writes.lock();
        match last.iter_mut().find(|known| known.shard == write.shard) {
            Some(known) if known.position.history == write.position.history => {
                known.position.offset = known.position.offset.max(write.position.offset);
            }
            Some(known) => {
                // Another thread's may be the later write, so only the log's end follows both.
                *has_lost_one |= [*known, write].iter().any(|it| !node.log.has_passed(it.position));
                *known = node.last_write();
            }
            None => {
                last.retain(|known| self.cluster.nodes.iter().any(|it| it.shard() == known.shard));
                last.push(write);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use crate::{Cluster, Failover};

    #[test]
    fn a_write_that_is_noted_late_does_not_stand_for_a_newer_one() {
        let cluster = Cluster::builder().shards(1).replicas(1).manual().build().unwrap();
        let (client, shard) = (cluster.client(), cluster.shards()[0]);
        let (old, heir) = (cluster.master_of(shard).unwrap(), cluster.replicas_of(shard).unwrap());
        client.insert("k", 1).unwrap();
        let late = old.local().last_write();
        cluster.failover(heir[0].id(), Failover::Graceful).unwrap();
        client.insert("k", 2).unwrap();
        cluster.step();
        client.track(old.local(), late);
        assert_eq!(client.writes.lock().last, [heir[0].local().last_write()]);
    }

    #[test]
    fn a_client_that_never_waits_keeps_one_write_a_shard() {
        let cluster = Cluster::builder().shards(1).replicas(1).manual().build().unwrap();
        let client = cluster.client();
        for _ in 0..40 {
            client.insert("k", 1).unwrap();
            let heir = cluster.replicas_of(cluster.shards()[0]).unwrap()[0].id();
            cluster.failover(heir, Failover::Graceful).unwrap();
        }
        assert_eq!(client.writes.lock().last.len(), 1);
        assert_eq!(client.wait_for_replicas(1, super::POLL).unwrap(), 1);
    }
}
