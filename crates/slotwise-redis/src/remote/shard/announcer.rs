//! Tells subscribers of the changes that any client makes on the servers.
//!
//! Each master broadcasts the names of the keys that change, on a connection of its own. That needs
//! no setting on the server, as keyspace notifications would.

use std::{mem, sync::Arc, time::Duration};

use futures_util::future::join_all;
use parking_lot::Mutex;
use slotwise_core::{ErrorKind, Result};
use slotwise_router::raw::remote::{Announcements, Answer, Side, Subscriber};
use tokio::sync::Notify;

use crate::remote::{
    names::Names,
    net::{
        Connection, Node, Push, open_tracking,
        runtime::{self, Task},
    },
    servers::Servers,
};

/// How often the connections are tested, and compared with the cluster's masters.
const CHECK_PAUSE: Duration = Duration::from_millis(500);

/// What the names that wait to be announced may weigh. Further changes count as missed.
const MAX_QUEUED_BYTES: usize = 8 << 20;

type Connections = Vec<(Arc<Node>, Connection)>;

pub struct Announcer {
    servers: Arc<Servers>,
    names: Names,
    subscriber: Box<dyn Subscriber>,
    queue: Arc<Queue>,
    /// `None` while nobody listens.
    connections: tokio::sync::Mutex<Option<Connections>>,
}

#[derive(Default)]
struct Queue {
    changes: Mutex<Changes>,
    filled: Notify,
}

#[derive(Default)]
struct Changes {
    names: Vec<Vec<u8>>,
    bytes: usize,
    has_gap: bool,
}

impl Queue {
    fn push(&self, push: Push<'_>) {
        let mut changes = self.changes.lock();
        match push {
            Push::Changed(name) if Side::split(name).is_some() => return,
            Push::Changed(name) if changes.bytes < MAX_QUEUED_BYTES => {
                changes.bytes += name.len() + size_of::<Vec<u8>>();
                changes.names.push(name.into());
            }
            _ => changes.has_gap = true,
        }
        self.filled.notify_one();
    }
}

/// Dropping it closes the connections.
struct Running {
    announcer: Arc<Announcer>,
    _tasks: [Task; 2],
}

impl Announcements for Running {
    fn connect(&self) -> Answer<'_, Result<()>> {
        Box::pin(async {
            match self.announcer.connect().await {
                // The subscriber hears of a gap once the server is up.
                Err(error)
                    if error.kind() == ErrorKind::Unreachable && self.announcer.has_breaker() =>
                {
                    Ok(())
                }
                connected => connected,
            }
        })
    }
}

impl Announcer {
    pub fn start(
        servers: Arc<Servers>,
        names: Names,
        subscriber: Box<dyn Subscriber>,
    ) -> Box<dyn Announcements> {
        let (queue, connections) = Default::default();
        let announcer = Arc::new(Self { servers, names, subscriber, queue, connections });
        let _tasks = [
            runtime::spawn(announcer.clone().deliver()),
            runtime::spawn(announcer.clone().check()),
        ];
        Box::new(Running { announcer, _tasks })
    }

    fn has_breaker(&self) -> bool {
        self.servers.map.common.has_breaker
    }

    async fn deliver(self: Arc<Self>) {
        loop {
            self.queue.filled.notified().await;
            let Changes { names, has_gap, .. } = mem::take(&mut *self.queue.changes.lock());
            let exist = self.servers.exist(&names).await;
            for (name, &exists) in names.iter().zip(exist.iter().flatten()) {
                self.names.inner(name).iter().for_each(|key| self.subscriber.changed(key, exists));
            }
            if has_gap || exist.is_err() {
                self.subscriber.missed();
            }
        }
    }

    async fn check(self: Arc<Self>) {
        loop {
            runtime::sleep(CHECK_PAUSE).await;
            let mut connections = self.connections.lock().await;
            if !self.subscriber.is_listening() {
                *connections = None;
                continue;
            }
            let mut tests = Vec::new();
            connections.iter().flatten().for_each(|(_, connection)| tests.push(connection.test()));
            join_all(tests).await;
            drop(connections);
            self.servers.map.refresh_soon();
            let _tried_again_after_the_pause = self.connect().await;
        }
    }

    /// Makes sure of one connection to each master.
    async fn connect(&self) -> Result<()> {
        let mut connections = self.connections.lock().await;
        let is_late = connections.is_some();
        let connections = connections.get_or_insert_default();
        self.servers.map.discover().await?;
        let masters = self.servers.map.masters();
        connections.retain(|(node, connection)| {
            connection.is_open() && masters.iter().any(|(_, master)| Arc::ptr_eq(master, node))
        });
        let mut outcome = Ok(());
        for (_, master) in masters {
            if connections.iter().any(|(node, _)| Arc::ptr_eq(node, &master)) {
                continue;
            }
            match self.open(&master).await {
                Ok(connection) => connections.push((master, connection)),
                Err(error) => {
                    outcome = Err(error);
                    continue;
                }
            }
            if is_late {
                self.queue.push(Push::Flushed);
            }
        }
        outcome
    }

    async fn open(&self, master: &Node) -> Result<Connection> {
        master.check_breaker()?;
        let (queue, prefix) = (self.queue.clone(), self.names.namespace().to_vec());
        let options = ("BCAST", (!prefix.is_empty()).then_some(("PREFIX", prefix)));
        open_tracking(&master.address, options, move |push| queue.push(push), || ()).await
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn changes_past_8_mib_count_as_missed() {
        let (queue, name) = (Queue::default(), vec![b'k'; 1024 - size_of::<Vec<u8>>()]);
        (0..8192).for_each(|_| queue.push(Push::Changed(&name)));
        assert!(!queue.changes.lock().has_gap);
        queue.push(Push::Changed(&name));
        let changes = queue.changes.lock();
        assert_eq!((changes.names.len(), changes.has_gap), (8192, true));
    }
}
