//! What a cluster was built with.

use std::time::Duration;

use crate::gossip::{Millis, Rules};

#[derive(Clone, Copy, Debug)]
pub(crate) struct Settings {
    pub rules: Rules,
    /// How many replicas a new shard gets.
    pub replicas: usize,
    /// How many replicas a write needs, and how lately each must have acknowledged.
    pub min_replicas: Option<(usize, Millis)>,
    pub reads_when_down: bool,
    pub backlog: u64,
    pub max_wait: Duration,
    pub is_manual: bool,
}
