//! The one table of commands. It drives dispatch, routing, `COMMAND` and the list in the docs.

pub mod flags;
mod keys;
mod rows;

use std::borrow::Cow;
use std::sync::LazyLock;

use flags::{ADMIN, DANGEROUS, FAST, SCRIPTING, SLOW};
use foldhash::HashMap;
pub use keys::{KeySpec, Place, usage};
pub use rows::{GROUPS, LEFT_OUT};

use super::args::{Args, Keyword};
use super::run::LockedSlot;
use super::{Context, Reader, Refusal, Result, Writer, quote, refusal};
use crate::resp::Reply;

pub struct Command {
    /// In lower case. A subcommand's is `container|name`.
    pub name: &'static str,
    /// The number of words, the name included; negated when it is a minimum.
    pub arity: i8,
    pub flags: Flags,
    pub keys: &'static [KeySpec],
    pub run: Run,
    /// The name of its keyspace notifications, if that does not follow from what it changes.
    pub event: Option<&'static str>,
    pub subcommands: &'static [Command],
}

pub type Flags = u64;
pub type ReadFn = fn(&dyn Reader, Args, &mut Reply) -> Result;
pub type WriteFn = fn(&mut Writer, Args, &mut Reply) -> Result;
pub type SlotFn = fn(&mut Context, &mut LockedSlot, Args, &mut Reply) -> Result;
pub type ContextFn = fn(&mut Context, Args, &mut Reply) -> Result;

/// What a command runs on.
#[derive(Clone, Copy)]
pub enum Run {
    /// The slot of its keys, locked for reading.
    Read(ReadFn),
    /// The slot of its keys, locked for writing.
    Write(WriteFn),
    /// The slot of its keys, locked as its flags say, and the connection.
    Slot(SlotFn),
    /// The connection alone, so a slot may be locked meanwhile.
    Session(ContextFn),
    /// The whole node. It takes locks of its own.
    Node(ContextFn),
    /// The connection's transaction. It is never queued.
    Control(ContextFn),
}

impl Command {
    /// Whether it has any of these flags.
    #[inline]
    pub fn has(&self, flags: Flags) -> bool {
        self.flags & flags != 0
    }

    pub fn categories(&self) -> u64 {
        let implied =
            if self.has(FAST) { 0 } else { SLOW } | if self.has(ADMIN) { DANGEROUS } else { 0 };
        (self.flags | implied) & u64::from(u32::MAX)
    }

    /// The keys that decide which node runs it, and which slot is locked.
    #[inline]
    pub fn routed_keys<'a>(&self, args: Args<'a>) -> Cow<'a, [&'a [u8]]> {
        match (self.run, self.keys) {
            (Run::Session(_) | Run::Node(_) | Run::Control(_), _) => Cow::default(),
            (_, [only]) => only.find(args),
            (_, specs) => specs.iter().flat_map(|spec| spec.find(args).into_owned()).collect(),
        }
    }

    pub fn keys_with_usage<'a>(&self, args: Args<'a>) -> Vec<(&'a [u8], u16)> {
        let of_spec = |spec: &KeySpec| {
            let usage = spec.usage_in(args);
            spec.find(args).into_owned().into_iter().map(move |key| (key, usage))
        };
        self.keys.iter().flat_map(of_spec).collect()
    }

    #[inline]
    pub fn needs_slot(&self, keys: Args) -> bool {
        matches!(self.run, Run::Read(_) | Run::Write(_) | Run::Slot(_))
            && !self.takes_own_locks(keys)
    }

    /// Whether it must run with no slot locked, as a script does that names no key.
    #[inline]
    pub fn takes_own_locks(&self, keys: Args) -> bool {
        match self.run {
            Run::Node(_) => true,
            Run::Slot(_) => keys.is_empty() && self.has(SCRIPTING),
            _ => false,
        }
    }

    /// Whether it makes a node forget the owner of slots, of which gossip would remind it.
    pub fn forgets_slots(&self) -> bool {
        matches!(self.name, "cluster|delslots" | "cluster|delslotsrange" | "cluster|flushslots")
    }

    pub fn accepts(&self, args: Args) -> bool {
        let words = usize::from(self.arity.unsigned_abs());
        args.len() == words || self.arity < 0 && args.len() > words
    }

    pub fn subcommand(&self, word: &[u8]) -> Option<&'static Command> {
        let name = |command: &Command| &command.name[self.name.len() + 1..];
        self.subcommands.iter().find(|sub| name(sub).as_bytes().eq_ignore_ascii_case(word))
    }
}

pub fn all() -> impl Iterator<Item = &'static Command> {
    GROUPS.iter().flat_map(|(_, commands)| *commands)
}

pub fn all_with_subcommands() -> impl Iterator<Item = &'static Command> {
    all().flat_map(|command| [command].into_iter().chain(command.subcommands))
}

/// Whether a user's rules can name this, and if so whether it has subcommands. They can name what is
/// left out here, so that a real server's rules can be used as they are.
pub fn is_command(name: &str) -> Option<bool> {
    let container = name.split('|').next().unwrap_or_default();
    let is_left_out = LEFT_OUT.split_whitespace().any(|it| it == name || it == container)
        || !cfg!(feature = "lua") && rows::SCRIPTING_NAMES.contains(&container);
    let known = all_with_subcommands().find(|command| command.name == name);
    known.map(|command| !command.subcommands.is_empty()).or(is_left_out.then_some(false))
}

pub fn by_name(name: &[u8]) -> Option<&'static Command> {
    static INDEX: LazyLock<HashMap<&[u8], &Command>> =
        LazyLock::new(|| all().map(|command| (command.name.as_bytes(), command)).collect());
    INDEX.get(Keyword::new(name).as_bytes()).copied()
}

/// The command or subcommand that `args` start with, whatever their number.
pub fn identify(args: Args) -> Result<&'static Command> {
    let command = by_name(args[0]).ok_or_else(|| unknown(args))?;
    match args.get(1) {
        Some(word) if !command.subcommands.is_empty() => {
            command.subcommand(word).ok_or_else(|| {
                let container = command.name.to_uppercase();
                refusal!("unknown subcommand '{}'. Try {container} HELP.", quote(word))
            })
        }
        _ => Ok(command),
    }
}

fn unknown(args: Args) -> Refusal {
    let mut shown = String::new();
    for word in &args[1..] {
        let Some(room @ 1..) = 128_usize.checked_sub(shown.len()) else { break };
        shown += &format!("'{}' ", quote(&word[..word.len().min(room)]));
    }
    refusal!("unknown command '{}', with args beginning with: {shown}", quote(args[0]))
}

#[cfg(all(test, feature = "lua"))]
mod tests {
    use super::*;

    #[test]
    fn the_docs_list_the_table() {
        let show = |command: &Command| match command.subcommands {
            [] => format!("`{}`", command.name),
            subcommands => {
                let names = subcommands.iter().map(|sub| &sub.name[command.name.len() + 1..]);
                format!("`{}` (`{}`)", command.name, names.collect::<Vec<_>>().join("` `"))
            }
        };
        let mut list = String::from("| Group | Commands |\n|---|---|\n");
        for (title, commands) in GROUPS {
            let names: Vec<_> = commands.iter().map(show).collect();
            list += &format!("| {title} | {} |\n", names.join(" ").to_uppercase());
        }
        let left_out = Vec::from_iter(
            LEFT_OUT.split_whitespace().map(|it| it.replace('|', " ").to_uppercase()),
        );
        list += &format!("| **Left out** | `{}` |\n", left_out.join("` `"));
        let docs = include_str!("../../../../../docs/redis-commands.md").replace("\r\n", "\n");
        assert!(
            docs.contains(&format!("\n{list}\n")),
            "docs/redis-commands.md should have:\n\n{list}"
        );
    }
}
