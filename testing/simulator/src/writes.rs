//! What the clients have written, and which of it the cluster has promised to keep.

use slotwise_core::Slot;
use slotwise_router::{NodeId, ShardId};

/// Three keys under one hash tag. The first two are written only together, in transactions.
pub struct Group {
    pub slot: Slot,
    pub keys: [Record; 3],
    /// Whether a key-by-key move has ever been able to part its keys.
    pub was_split: bool,
}

impl Group {
    pub fn new(tag: u64) -> Self {
        let keys = ["a", "b", "alone"].map(|name| Record::new(format!("{{{tag}}}{name}")));
        Self { slot: Slot::of(tag), keys, was_split: false }
    }
}

/// The history of one key. Writes are numbered, and a write's number is the value it stores.
pub struct Record {
    pub key: String,
    values: Vec<u64>,
    last_removal: u64,
    pub promise: Option<Promise>,
}

/// A write that every replica has confirmed.
#[derive(Debug)]
pub struct Promise {
    pub write: u64,
    pub shard: ShardId,
    /// The nodes that had it and have not died since. It must survive as long as one does.
    pub holders: Vec<NodeId>,
}

impl Record {
    fn new(key: String) -> Self {
        Self { key, values: Vec::new(), last_removal: 0, promise: None }
    }

    pub fn stored(&mut self, write: u64) {
        self.values.push(write);
    }

    pub fn removed(&mut self, write: u64) {
        self.last_removal = write;
    }

    pub fn lose_holder(&mut self, node: NodeId) {
        self.promise.take_if(|promise| {
            promise.holders.retain(|&holder| holder != node);
            promise.holders.is_empty()
        });
    }

    /// Any read, from any node.
    pub fn check_written(&self, found: Option<u64>) {
        let is_written = found.is_none_or(|value| self.values.binary_search(&value).is_ok());
        assert!(is_written, "{} is {found:?}, which nobody wrote", self.key);
    }

    /// A read from the slot's rightful master.
    pub fn check_promise(&self, found: Option<u64>) {
        if let Some(promise) = &self.promise {
            let is_kept = found.unwrap_or(self.last_removal) >= promise.write;
            assert!(
                is_kept,
                "{} is {found:?}, and a confirmed write is lost: {promise:?}",
                self.key
            );
        }
    }
}
