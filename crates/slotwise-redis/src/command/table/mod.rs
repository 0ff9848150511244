//! The one table of commands. It drives dispatch, routing, `COMMAND` and the list in the docs.

mod rows;

use std::borrow::Cow;
use std::sync::LazyLock;

use foldhash::HashMap;
use rows::GROUPS;

use super::args::{self, Args, Keyword};
use super::{Reader, Refusal, Result, Writer, migrate, quote, refusal};
use crate::command::session::Context;
use crate::resp::Reply;
use crate::resp::number::parse_integer;

pub struct Command {
    /// In lower case. A subcommand's is `container|name`.
    pub name: &'static str,
    /// The number of words, the name included; negated when it is a minimum.
    pub arity: i8,
    pub flags: Flags,
    pub keys: Keys,
    pub run: Run,
    pub subcommands: &'static [Command],
}

pub type ReadFn = fn(&dyn Reader, Args, &mut Reply) -> Result;
pub type WriteFn = fn(&mut Writer, Args, &mut Reply) -> Result;
pub type ContextFn = fn(&mut Context, Args, &mut Reply) -> Result;

/// What a command runs on.
#[derive(Clone, Copy)]
pub enum Run {
    /// The slot of its keys, locked for reading.
    Read(ReadFn),
    /// The slot of its keys, locked for writing.
    Write(WriteFn),
    /// The connection alone, so a slot may be locked meanwhile.
    Session(ContextFn),
    /// The whole node. It takes locks of its own.
    Node(ContextFn),
    /// The connection's transaction. It is never queued.
    Control(ContextFn),
}

pub type Flags = u8;
pub const WRITE: Flags = 1;
pub const READONLY: Flags = 1 << 1;
pub const ADMIN: Flags = 1 << 2;
pub const ASKING: Flags = 1 << 3;
pub const FAST: Flags = 1 << 4;
pub const NO_AUTH: Flags = 1 << 5;
pub const NO_MULTI: Flags = 1 << 6;

/// Where a command's keys are among its words.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Keys {
    None,
    /// Every `step`th word from `first` to `last`, where -1 is the last word.
    Range {
        first: u8,
        last: i8,
        step: u8,
    },
    /// A count at this index and then that many keys. Any word before the count is a key too.
    Counted(u8),
    /// The third word, or if that is empty, all after `KEYS`.
    Migrate,
}

impl Keys {
    /// The keys among `args`, which have the command's arity. A bad count gives none, so that the
    /// command itself gets to refuse it.
    pub fn find<'a>(self, args: Args<'a>) -> Cow<'a, [&'a [u8]]> {
        match self {
            Self::None => Cow::default(),
            Self::Range { first, last, step } => {
                let run = &args[args::span(first.into(), last.into(), args.len())];
                if step == 1 {
                    run.into()
                } else {
                    run.iter().step_by(step.into()).copied().collect()
                }
            }
            Self::Counted(at) => {
                let at = usize::from(at);
                let count = parse_integer(args[at]).and_then(|count| count.try_into().ok());
                match count.and_then(|count: usize| args[at + 1..].get(..count)) {
                    Some(keys @ [_, ..]) => [&args[1..at], keys].concat().into(),
                    _ => Cow::default(),
                }
            }
            Self::Migrate => migrate::keys(args).into(),
        }
    }
}

impl Command {
    pub fn has(&self, flag: Flags) -> bool {
        self.flags & flag != 0
    }

    /// The names of its flags, as `COMMAND` lists them.
    pub fn flag_names(&self) -> Vec<&'static str> {
        let names = ["write", "readonly", "admin", "asking", "fast", "no_auth", "no_multi"];
        let set = names.into_iter().enumerate().filter(|(bit, _)| self.has(1 << bit));
        let movable = matches!(self.keys, Keys::Counted(_) | Keys::Migrate);
        set.map(|(_, name)| name).chain(movable.then_some("movablekeys")).collect()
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

#[cfg(test)]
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
        let docs = include_str!("../../../../../docs/redis.md").replace("\r\n", "\n");
        assert!(docs.contains(&format!("\n{list}\n")), "docs/redis.md should have:\n\n{list}");
    }
}
