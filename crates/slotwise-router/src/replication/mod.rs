//! Copies a master's changes to its replicas.
//!
//! The bus carries only offsets: a master offers one, the replica reads the master's backlog up to it,
//! and acknowledges. So a partition, a delay or a lost message holds replication back as it would
//! on a network, while no value is copied more often than it must be.

mod feed;

use std::{
    sync::{Arc, OnceLock},
    thread::Thread,
};

use feed::Feed;
pub(crate) use feed::{Replication, WriteStatus};
use slotwise_core::raw::sync::Mutex;

use crate::{
    backlog::{Copier, Recorder},
    node::LocalNode,
};

pub(crate) struct ReplicationState<V> {
    /// Set when the first replica is added.
    pub copier: OnceLock<Copier<V>>,
    /// The thread that applies the logs, once there is one.
    pub driver: Arc<OnceLock<Thread>>,
    feeds: Mutex<Vec<Feed>>,
}

impl<V> ReplicationState<V> {
    pub fn new() -> Self {
        Self { copier: OnceLock::new(), driver: Arc::default(), feeds: Mutex::default() }
    }

    pub fn lock(&self) -> Replication<'_, V> {
        Replication { state: self, feeds: self.feeds.lock() }
    }

    fn copier(&self) -> &Copier<V> {
        self.copier.get().expect("every call that adds a replica sets it")
    }

    fn recorder_for(&self, node: &LocalNode<V>) -> Recorder<V> {
        let (backlog, store) = (Arc::clone(&node.backlog), Arc::downgrade(&node.store));
        Recorder { backlog, store, copy: self.copier().value, driver: Arc::clone(&self.driver) }
    }
}
