//! Waiting until replicas have a client's writes.

use std::time::Duration;

use slotwise_core::Result;

use crate::{
    Client,
    control::Timeout,
    node::{LocalNode, Write},
    replication::WriteStatus,
};

const POLL: Duration = Duration::from_millis(1);

/// However short its timeout, a call waits this long for a step of the control plane to end.
const MIN_WAIT_FOR_CONTROL: Duration = Duration::from_millis(10);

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
        let (mut timeout, mut count) = (Timeout::start(&self.cluster, timeout), 0);
        while let Some(control) =
            self.cluster.settled_within(timeout.left().max(MIN_WAIT_FOR_CONTROL))
        {
            let status =
                |&write: &Write| (write, control.replication.status_of(&control.members, write));
            let statuses: Vec<_> = writes.iter().map(status).collect();
            drop(control);
            let has = |write: &Write, status| statuses.contains(&(*write, status));
            self.writes
                .lock()
                .last
                .retain(|it| !has(it, WriteStatus::Lost) && !has(it, WriteStatus::Moved));
            if has_lost_one || writes.iter().any(|write| has(write, WriteStatus::Lost)) {
                return Ok(0);
            }
            let counts = statuses.iter().filter_map(|(_, status)| status.replicas());
            let Some(least) = counts.min() else {
                writes = self.cluster.masters().map(LocalNode::last_write).collect();
                continue;
            };
            count = least;
            if count >= replicas || !timeout.sleep(POLL.max(timeout.elapsed() / 16)) {
                break;
            }
        }
        Ok(count)
    }

    /// Runs a write on a node and, if that succeeds and may have replicas, notes how far it came.
    #[inline(always)]
    pub(super) fn tracking_write<R, E>(
        &self,
        node: &LocalNode<V>,
        write: impl FnOnce() -> Result<R, E>,
    ) -> Result<R, E> {
        let term = self.cluster.replication.copier.get().map(|_| node.backlog.end().history);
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
                // Another thread's may be the later write, so only the backlog's end follows both.
                *has_lost_one |=
                    [*known, write].iter().any(|it| !node.backlog.has_passed(it.position));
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
        let (old, successor) =
            (cluster.master_of(shard).unwrap(), cluster.replicas_of(shard).unwrap());
        client.insert("k", 1).unwrap();
        let late = old.local().last_write();
        cluster.failover(successor[0].id(), Failover::Graceful).unwrap();
        client.insert("k", 2).unwrap();
        cluster.step();
        client.track(old.local(), late);
        assert_eq!(client.writes.lock().last, [successor[0].local().last_write()]);
    }

    #[test]
    fn a_client_that_never_waits_keeps_one_write_a_shard() {
        let cluster = Cluster::builder().shards(1).replicas(1).manual().build().unwrap();
        let client = cluster.client();
        for _ in 0..40 {
            client.insert("k", 1).unwrap();
            let successor = cluster.replicas_of(cluster.shards()[0]).unwrap()[0].id();
            cluster.failover(successor, Failover::Graceful).unwrap();
        }
        assert_eq!(client.writes.lock().last.len(), 1);
        assert_eq!(client.wait_for_replicas(1, super::POLL).unwrap(), 1);
    }
}
