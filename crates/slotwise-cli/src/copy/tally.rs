//! What became of the keys.

use std::{
    fmt::Display,
    io::{self, Write},
};

use indicatif::HumanCount;
use slotwise_core::raw::quoted;

/// How many troubled keys are named.
const NAMED: usize = 20;

#[derive(Default)]
pub struct Tally {
    pub copied: u64,
    pub already_there: u64,
    pub expired: u64,
    pub skipped: u64,
    pub skipped_libraries: u64,
    pub verified: Option<u64>,
    refused: u64,
    mismatched: u64,
    troubles: Vec<String>,
    dry_run: bool,
}

impl Tally {
    pub fn new(dry_run: bool) -> Self {
        Self { dry_run, ..Self::default() }
    }

    pub fn leave(&mut self, key: &[u8], reason: impl Display) {
        self.refused += 1;
        self.name("left behind", key, reason);
    }

    pub fn mismatch(&mut self, key: &[u8], reason: &str) {
        self.mismatched += 1;
        self.name("differs", key, reason);
    }

    fn name(&mut self, trouble: &str, key: &[u8], reason: impl Display) {
        if self.troubles.len() < NAMED {
            self.troubles.push(format!("{trouble}: {}: {reason}", quoted(key)));
        }
    }

    /// How many keys should have arrived, and did not.
    pub fn failed(&self) -> u64 {
        self.refused + self.mismatched
    }

    pub fn has_counted(&self) -> bool {
        self.copied + self.already_there + self.refused > 0
    }

    pub fn print(&self, out: &mut dyn Write) -> io::Result<()> {
        self.troubles.iter().for_each(|trouble| eprintln!("{trouble}"));
        let unnamed = self.failed() - self.troubles.len() as u64;
        if unnamed > 0 {
            eprintln!("and {} more", HumanCount(unnamed));
        }
        let unless_zero = |count: u64| Some(count).filter(|&count| count > 0);
        let parts = [
            (Some(self.copied), if self.dry_run { "would be copied" } else { "copied" }),
            (unless_zero(self.already_there), "already there"),
            (unless_zero(self.expired), "expired"),
            (unless_zero(self.refused + self.skipped), "left behind"),
            (self.verified, "verified"),
            (unless_zero(self.mismatched), "differ"),
        ];
        let part = |(count, what): (Option<u64>, _)| Some(format!("{} {what}", HumanCount(count?)));
        let parts: Vec<_> = parts.into_iter().filter_map(part).collect();
        writeln!(out, "keys: {}", parts.join(", "))
    }
}
