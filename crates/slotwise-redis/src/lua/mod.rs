//! Lua 5.1 as Redis's scripts know it. What a script may ask of its node is the trait [`Server`].

mod convert;
mod engine;
mod header;
mod library;
mod modules;
mod sandbox;
mod server;

use std::time::Duration;

pub use engine::{Engine, Program, Sha, run_script, sha};
pub use header::{Flags, script_flags};
pub use library::{Catalog, Libraries, Library};
pub use server::Server;

/// How deep tables may nest in a reply or in JSON.
const DEPTH: usize = 1000;

/// What the scripts of one node may use.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    pub bytes: usize,
    pub time: Duration,
}

impl Default for Limits {
    fn default() -> Self {
        Self { bytes: 1 << 30, time: Duration::from_secs(30) }
    }
}

fn fail<T>(message: impl std::fmt::Display) -> mlua::Result<T> {
    Err(mlua::Error::runtime(message))
}
