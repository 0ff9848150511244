//! The rows of the table: name, arity, flags, keys, and what runs. The first four are Valkey 9's.

mod data;
#[cfg(feature = "lua")]
mod scripts;
mod server;

use super::flags::{READ, SLOW, WRITE};
use super::{Command, ContextFn, Flags, KeySpec, ReadFn, Run, SlotFn, WriteFn};
use crate::command::server::describe;

/// The commands under their headings.
pub static GROUPS: &[(&str, &[Command])] = &[
    ("Strings", data::STRINGS),
    ("Bitmaps", data::BITMAPS),
    ("HyperLogLog", data::HYPERLOGLOGS),
    ("Hashes", data::HASHES),
    ("Lists", data::LISTS),
    ("Sets", data::SETS),
    ("Sorted sets", data::SORTED_SETS),
    ("Geo", data::PLACES),
    ("Streams", data::STREAM_COMMANDS),
    ("Keys", data::KEYS),
    ("Transactions", server::TRANSACTIONS),
    #[cfg(feature = "lua")]
    ("Scripts", scripts::SCRIPTS),
    ("Publish and subscribe", server::CHANNELS),
    ("Connection", server::CONNECTIONS),
    ("Server", server::SERVER),
    ("Cluster", server::CLUSTER),
];

/// The commands of Valkey 9.1 that are not here.
pub const LEFT_OUT: &str = "client|capa client|import-source client|no-touch clusterscan cluster|cancelslotmigrations \
    cluster|count-failure-reports cluster|getslotmigrations cluster|links cluster|migrateslots \
    cluster|reset cluster|set-config-epoch cluster|syncslots commandlog debug failover latency \
    lolwut memory|doctor memory|malloc-stats memory|purge memory|stats module pfselftest psync \
    replicaof script|debug slaveof";

pub const SCRIPTING_NAMES: [&str; 8] =
    ["eval", "eval_ro", "evalsha", "evalsha_ro", "fcall", "fcall_ro", "function", "script"];

type Name = &'static str;
type Keys = &'static [KeySpec];

const fn row(name: Name, arity: i8, flags: Flags, keys: Keys, run: Run) -> Command {
    Command { name, arity, flags, keys, run, event: None, subcommands: &[] }
}

const fn read(name: Name, arity: i8, flags: Flags, keys: Keys, run: ReadFn) -> Command {
    row(name, arity, flags | READ, keys, Run::Read(run))
}

const fn write(name: Name, arity: i8, flags: Flags, keys: Keys, run: WriteFn) -> Command {
    row(name, arity, flags | WRITE, keys, Run::Write(run))
}

const fn slot(name: Name, arity: i8, flags: Flags, keys: Keys, run: SlotFn) -> Command {
    row(name, arity, flags, keys, Run::Slot(run))
}

const fn session(name: Name, arity: i8, flags: Flags, run: ContextFn) -> Command {
    row(name, arity, flags, &[], Run::Session(run))
}

const fn node(name: Name, arity: i8, flags: Flags, run: ContextFn) -> Command {
    row(name, arity, flags, &[], Run::Node(run))
}

const fn control(name: Name, arity: i8, flags: Flags, run: ContextFn) -> Command {
    row(name, arity, flags, &[], Run::Control(run))
}

const fn container(name: Name, subcommands: &'static [Command]) -> Command {
    Command { subcommands, ..session(name, -2, SLOW, describe::help) }
}

impl Command {
    const fn with_keys(self, keys: Keys) -> Self {
        Self { keys, ..self }
    }

    const fn announcing(self, event: &'static str) -> Self {
        Self { event: Some(event), ..self }
    }
}
