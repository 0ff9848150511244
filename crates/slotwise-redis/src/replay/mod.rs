//! Rebuilds a server's data from an RDB file and the commands that came after it.
//!
//! An append-only file and a replica's stream are both that.

mod append_only;
mod database;
mod rewrite;

use std::collections::BTreeMap;
use std::io::Read;
use std::mem;

pub use append_only::{is_append_only, read_append_only};
pub use database::Database;
use database::PREFIX;
use slotwise_core::raw::quoted;
use slotwise_core::{Error, ErrorKind, Result};

use crate::command::{self, Keyword};
use crate::db::{self, Refusal};
use crate::rdb::{self, Skip, Skipped, libraries};
use crate::resp::number::parse_integer;
use crate::resp::{Parser, Reply};

/// What one command or one transaction has done to the database that is watched.
#[derive(Default)]
pub struct Effect {
    pub keys: Vec<Vec<u8>>,
    /// The whole database was replaced, so the keys need not change together.
    pub is_wholesale: bool,
    /// A key has come from another node of a cluster.
    pub has_imported: bool,
    /// Whole slots have moved, in a way that only a new RDB file shows.
    pub needs_full_sync: bool,
    pub has_changed_libraries: bool,
}

/// A server's data, part of the way through its commands.
#[derive(Default)]
pub struct Replay {
    pub databases: BTreeMap<u64, Database>,
    /// The code of each function library, by its name.
    pub libraries: BTreeMap<Vec<u8>, Vec<u8>>,
    /// The database whose keys an [`Effect`] lists.
    pub watched: Option<u64>,
    /// How many bytes of commands have had their effect.
    pub offset: u64,
    selected: u64,
    unparsed: Vec<u8>,
    parser: Parser,
    /// The commands since `MULTI`, as they came.
    transaction: Option<Vec<u8>>,
    effect: Effect,
}

impl Replay {
    /// Adds all of an RDB file. Gives what was skipped, and the file's length up to its checksum's end.
    pub fn load(&mut self, file: impl Read, skip: Skip) -> Result<(Skipped, usize)> {
        let mut reader = rdb::Reader::new(file)?.skipping(skip.no_database().later_commands(true));
        for entry in &mut reader {
            let rdb::Entry { key, value, deadline_unix_ms, database, .. } = entry?;
            let inserted =
                self.databases.entry(database).or_default().insert(&key, value, deadline_unix_ms);
            inserted.map_err(|Refusal(cause)| {
                Error::new(ErrorKind::TooLarge, format!("{}: {cause}", quoted(&key)))
            })?;
        }
        reader.libraries().iter().for_each(|code| self.add_library(code));
        Ok((reader.skipped().clone(), reader.offset()))
    }

    fn add_library(&mut self, code: &[u8]) {
        self.libraries.insert(libraries::name_of(code).into(), code.into());
    }

    /// Forgets a command or a transaction that has only begun, and gives its length.
    pub fn end_file(&mut self) -> usize {
        (self.parser, self.selected, self.offset) = Default::default();
        mem::take(&mut self.unparsed).len() + self.transaction.take().map_or(0, |it| it.len())
    }

    /// Takes the next bytes, wherever they are cut. After an error, it must not be used again.
    pub fn feed(&mut self, bytes: &[u8], mut tell: impl FnMut(Effect)) -> Result<()> {
        let (mut input, mut parser) = (mem::take(&mut self.unparsed), mem::take(&mut self.parser));
        input.extend_from_slice(bytes);
        parser.longest_word = usize::MAX / 2;
        let (mut rest, out) = (&input[..], &mut Reply::new(0));
        loop {
            let offset = self.offset;
            let damaged = |cause: &dyn std::fmt::Display| {
                Error::new(
                    ErrorKind::Corrupt,
                    format!("damaged commands after byte {offset}: {cause}"),
                )
            };
            let Some(request) = parser.parse(rest, usize::MAX).map_err(|cause| damaged(&cause))?
            else {
                break;
            };
            let (args, raw) = (Vec::from_iter(request.words()), &rest[..request.len]);
            let is = |name: &str| {
                raw[0] == b'*'
                    && args.first().is_some_and(|it| it.eq_ignore_ascii_case(name.as_bytes()))
            };
            match &mut self.transaction {
                // An append-only file may have comments.
                _ if !matches!(raw[0], b'*' | b'#' | b'\r' | b'\n') => {
                    return Err(damaged(&"this is no command"));
                }
                None if is("multi") => self.transaction = Some(raw.into()),
                None => self.run_one(raw, &args, out)?,
                Some(queued) => queued.extend_from_slice(raw),
            }
            if is("exec")
                && let Some(queued) = self.transaction.take()
            {
                self.run_all(&queued, out)?;
            }
            if self.transaction.is_none() {
                tell(mem::take(&mut self.effect));
            }
            rest = &rest[request.len..];
        }
        input.drain(..input.len() - rest.len());
        crate::limits::shrink_buffer(&mut input);
        (self.unparsed, self.parser) = (input, parser);
        Ok(())
    }

    /// Runs the command whose bytes are `raw`, unless it is a comment or a blank line.
    fn run_one(&mut self, raw: &[u8], args: &[&[u8]], out: &mut Reply) -> Result<()> {
        if let (b'*', [name, rest @ ..]) = (raw[0], args) {
            self.run(args, out).map_err(|Refusal(cause)| {
                    let (name, key) = (quoted(name), quoted(rest.first().unwrap_or(&&b""[..])));
                    Error::new(
                        ErrorKind::Unsupported,
                        format!(
                            "cannot replay the command {name} {key}: {}. Copy from an RDB file or without following, or keep the app from running it",
                            cause.trim_start_matches("ERR ").escape_debug()
                        ),
                    )
                })?;
        }
        self.offset += raw.len() as u64;
        Ok(())
    }

    /// Runs the commands of a whole transaction.
    fn run_all(&mut self, mut raw: &[u8], out: &mut Reply) -> Result<()> {
        let mut parser = Parser::default();
        parser.longest_word = usize::MAX / 2;
        while let Ok(Some(request)) = parser.parse(raw, usize::MAX) {
            let own = raw.split_off(..request.len).unwrap_or_default();
            self.run_one(own, &Vec::from_iter(request.words()), out)?;
        }
        Ok(())
    }

    fn run(&mut self, args: &[&[u8]], out: &mut Reply) -> db::Result {
        let number = |word: &[u8]| {
            parse_integer(word)
                .and_then(|it| u64::try_from(it).ok())
                .ok_or(Refusal::NO_SUCH_DATABASE)
        };
        let option = |name: &str| {
            args.iter()
                .skip(3)
                .position(|it| it.eq_ignore_ascii_case(name.as_bytes()))
                .map(|at| at + 3)
        };
        match (Keyword::new(args[0]).as_str(), &args[1..]) {
            ("ping" | "replconf" | "multi" | "exec" | "publish" | "spublish" | "script", _) => {}
            ("cluster" | "trimslots" | "sflush", _) => self.effect.needs_full_sync = true,
            ("select", [database]) => self.selected = number(database)?,
            ("flushdb", _) => _ = self.replace(self.selected, None),
            ("flushall", _) => Vec::from_iter(self.databases.keys().copied())
                .into_iter()
                .for_each(|it| _ = self.replace(it, None)),
            ("swapdb", [one, other]) => {
                let (one, other) = (number(one)?, number(other)?);
                let (first, second) = (self.replace(one, None), self.replace(other, None));
                self.replace(one, second);
                self.replace(other, first);
            }
            ("move", [key, to, ..]) => {
                self.copy(key, number(to)?, key)?;
                self.run(&[b"del", key], out)?;
            }
            ("copy", [from, to, ..]) => self.copy(
                from,
                option("db")
                    .and_then(|at| args.get(at + 1))
                    .map_or(Ok(self.selected), |it| number(it))?,
                to,
            )?,
            ("function", [verb, words @ ..]) => {
                self.change_libraries(Keyword::new(verb).as_str(), words)?
            }
            (name, _) => {
                self.effect.has_imported |= name == "restore-asking";
                let dated = rewrite::with_date(name, args)
                    .or_else(|| rewrite::without_conditions(name, args));
                let dated =
                    dated.as_ref().map(|words| Vec::from_iter(words.iter().map(Vec::as_slice)));
                let (is_watched, keys) =
                    (self.watched == Some(self.selected), &mut self.effect.keys);
                let note = |key: &[u8]| keys.extend(is_watched.then(|| key.to_vec()));
                self.databases.entry(self.selected).or_default().write(|db| {
                    command::repeat(db, PREFIX, dated.as_deref().unwrap_or(args), out, note)
                })?;
            }
        }
        Ok(())
    }

    fn replace(&mut self, number: u64, new: Option<Database>) -> Option<Database> {
        let old = self.databases.remove(&number);
        if self.watched == Some(number) {
            self.effect.keys.extend(old.iter().chain(&new).flat_map(Database::keys));
            self.effect.is_wholesale = true;
        }
        self.databases.extend(new.map(|new| (number, new)));
        old
    }

    fn copy(&mut self, from: &[u8], database: u64, to: &[u8]) -> db::Result {
        let held = self
            .databases
            .get(&self.selected)
            .and_then(|it| it.read(from, |value, deadline| (value.clone(), deadline)));
        let Some((value, deadline)) = held else { return Ok(()) };
        self.effect.keys.extend((self.watched == Some(database)).then(|| to.to_vec()));
        self.databases.entry(database).or_default().insert(to, value, deadline)
    }

    fn change_libraries(&mut self, verb: &str, words: &[&[u8]]) -> db::Result {
        self.effect.has_changed_libraries = true;
        match (verb, words) {
            ("load", [.., code]) => self.add_library(code),
            ("delete", [name]) => _ = self.libraries.remove(*name),
            ("flush", _) => self.libraries.clear(),
            ("restore", [payload, policy @ ..]) => {
                self.libraries
                    .retain(|_, _| !policy.iter().any(|it| it.eq_ignore_ascii_case(b"flush")));
                libraries::of_payload(payload)?.iter().for_each(|code| self.add_library(code));
            }
            _ => return Err(Refusal::SYNTAX),
        }
        Ok(())
    }
}
