//! The counts of `INFO`, and the slow log.

use std::collections::{BTreeMap, VecDeque};
use std::net::SocketAddr;
use std::time::Duration;

use foldhash::HashMap;

use crate::value::Bytes;

/// Scripts can make up codes without end.
const MOST_ERROR_CODES: usize = 128;

#[derive(Default)]
pub struct Stats {
    pub connections: u64,
    pub rejected_connections: u64,
    pub evicted_scripts: u64,
    pub commands: u64,
    pub by_command: HashMap<&'static str, CommandStats>,
    pub errors: u64,
    pub by_error: BTreeMap<String, u64>,
    pub expired_fields: u64,
    /// The store's counts at the last `CONFIG RESETSTAT`.
    pub store_before: slotwise_core::Stats,
    /// Changes since the last `SAVE`.
    pub changes: u64,
    /// How many clients wait for a pause to end.
    pub held_clients: usize,
    /// Newest first.
    pub slow: VecDeque<SlowCommand>,
    pub next_slow_id: u64,
}

#[derive(Default)]
pub struct CommandStats {
    pub calls: u64,
    pub time: Duration,
    pub rejected: u64,
    pub failed: u64,
}

pub struct SlowCommand {
    pub id: u64,
    pub unix_seconds: u64,
    pub time: Duration,
    pub args: Vec<Bytes>,
    pub address: SocketAddr,
    pub name: String,
}

impl Stats {
    pub fn count_error(&mut self, text: &str) {
        let code =
            text.split_once(' ').map(|it| it.0).filter(|code| code.len() <= 32).unwrap_or("ERR");
        self.errors += 1;
        if self.by_error.len() < MOST_ERROR_CODES || self.by_error.contains_key(code) {
            *self
                .by_error
                .entry(code.replace(|it: char| !it.is_ascii_graphic() || ":,#".contains(it), "_"))
                .or_default() += 1;
        }
    }
}
