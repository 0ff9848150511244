//! Where a command's keys are among its words, and what it does to them.

use std::borrow::Cow;

use crate::command::args::{self, Args};
use crate::resp::number::parse_integer;

/// Redis's flags for a key, each a bit at the place of its name.
pub mod usage {
    pub const NAMES: [&str; 10] = [
        "RO",
        "RW",
        "OW",
        "RM",
        "access",
        "update",
        "insert",
        "delete",
        "not_key",
        "variable_flags",
    ];
    pub const RO: u16 = 1;
    pub const RW: u16 = 1 << 1;
    pub const OW: u16 = 1 << 2;
    pub const RM: u16 = 1 << 3;
    pub const ACCESS: u16 = 1 << 4;
    pub const UPDATE: u16 = 1 << 5;
    pub const INSERT: u16 = 1 << 6;
    pub const DELETE: u16 = 1 << 7;
    pub const CHANGES: u16 = UPDATE | INSERT | DELETE;
    /// A shard channel, which has a slot as a key does.
    pub const NOT_KEY: u16 = 1 << 8;
    /// It depends on the command's options.
    pub const VARIABLE: u16 = 1 << 9;
}

#[derive(Clone, Copy)]
pub struct KeySpec {
    pub place: Place,
    pub usage: u16,
}

#[derive(Clone, Copy)]
pub enum Place {
    /// Every `step`th word from `first` to `last`, where -1 is the last word.
    Range { first: u8, last: i8, step: u8 },
    /// A count at this index, and then that many keys with `step` words each.
    Counted { at: u8, step: u8 },
    /// Wherever the command's options say.
    Parsed(for<'a> fn(Args<'a>) -> Args<'a>),
    /// The first half of the words after `STREAMS`.
    Streams,
}

pub const fn key(at: u8, usage: u16) -> KeySpec {
    range(at, at as i8, 1, usage)
}

pub const fn range(first: u8, last: i8, step: u8, usage: u16) -> KeySpec {
    KeySpec { place: Place::Range { first, last, step }, usage }
}

pub const fn counted(at: u8, step: u8, usage: u16) -> KeySpec {
    KeySpec { place: Place::Counted { at, step }, usage }
}

pub const fn parsed(find: for<'a> fn(Args<'a>) -> Args<'a>, usage: u16) -> KeySpec {
    KeySpec { place: Place::Parsed(find), usage }
}

pub const STREAMS: KeySpec = KeySpec { place: Place::Streams, usage: usage::RO | usage::ACCESS };

impl KeySpec {
    /// The keys among `args`, which have the command's arity. A bad count gives none, so that the
    /// command itself gets to refuse it.
    #[inline]
    pub fn find<'a>(self, args: Args<'a>) -> Cow<'a, [&'a [u8]]> {
        let (run, step) = match self.place {
            Place::Range { first, last, step } => {
                (&args[args::span(first.into(), last.into(), args.len())], step)
            }
            Place::Counted { at, step } => {
                let (at, words) = (usize::from(at), |count: i64| {
                    usize::try_from(count).ok()?.checked_mul(step.into())
                });
                (
                    parse_integer(args[at])
                        .and_then(words)
                        .and_then(|len| args[at + 1..].get(..len))
                        .unwrap_or_default(),
                    step,
                )
            }
            Place::Parsed(find) => (find(args), 1),
            Place::Streams => (crate::command::data::stream::read::keys(args), 1),
        };
        if step == 1 { run.into() } else { run.iter().step_by(step.into()).copied().collect() }
    }

    /// Its usage by this very command.
    pub fn usage_in(self, args: Args) -> u16 {
        use usage::*;
        let has = |from: usize, word: &str| {
            args.iter().skip(from).any(|it| it.eq_ignore_ascii_case(word.as_bytes()))
        };
        match self.usage & VARIABLE {
            0 => self.usage,
            // Its reply tells whether the comparison held.
            _ if args[0].eq_ignore_ascii_case(b"set") && !has(3, "get") && !has(3, "ifeq") => {
                OW | UPDATE
            }
            _ if args[0].eq_ignore_ascii_case(b"bitfield")
                && !has(2, "set")
                && !has(2, "incrby") =>
            {
                RO | ACCESS
            }
            _ => self.usage & !VARIABLE,
        }
    }
}
