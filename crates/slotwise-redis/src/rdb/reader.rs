//! Reads an RDB file key by key.

use std::{
    fs::File,
    io::{self, Read},
    path::Path,
};

use slotwise_core::{
    Error, ErrorKind, Result,
    raw::{quoted, rdb::type_name},
};

use super::{decode, extent, opcodes::*, types, window::Window};
use crate::Value;

/// The first version whose files end in a checksum.
const CHECKSUMS_SINCE: u16 = 5;
/// The last version of which every record is known. In a later one, an unknown record may be new.
const FULLY_KNOWN_VERSION: u16 = 9;

/// A key of an RDB file.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Entry {
    /// The key.
    pub key: Vec<u8>,
    /// Its value.
    pub value: Value,
    /// When it expires, in Unix milliseconds. That may be in the past.
    pub deadline_unix_ms: Option<u64>,
    /// How many bytes the key and value take in the file.
    pub stored_bytes: u64,
    /// The number of its database.
    pub database: u64,
}

/// Which keys are stepped over and counted. By default none is, and the first that slotwise cannot
/// hold stops the reading, with its name and the reason.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[must_use]
pub struct Skip {
    other_databases: bool,
    streams: bool,
    unreadable: bool,
    later_commands: bool,
    database: u64,
    has_all_databases: bool,
}

impl Skip {
    /// Whether to step over the keys of databases other than the one that is read.
    pub fn other_databases(self, other_databases: bool) -> Self {
        Self { other_databases, ..self }
    }

    /// Whether to step over streams.
    pub fn streams(self, streams: bool) -> Self {
        Self { streams, ..self }
    }

    /// Whether to step over values that slotwise cannot hold, such as a module's, if their format shows
    /// where they end.
    pub fn unreadable(self, unreadable: bool) -> Self {
        Self { unreadable, ..self }
    }

    /// Reads this database instead of database 0.
    pub fn all_but_database(self, database: u64) -> Self {
        Self { database, other_databases: true, ..self }
    }

    /// Reads every database, so that one key may come more than once.
    #[doc(hidden)]
    pub fn no_database(self) -> Self {
        Self { has_all_databases: true, ..self }
    }

    /// Whether to read the base file of an append-only folder, without the commands after it.
    #[doc(hidden)]
    pub fn later_commands(self, later_commands: bool) -> Self {
        Self { later_commands, ..self }
    }
}

/// What a [`Reader`] has stepped over.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Skipped {
    /// Keys of other databases.
    pub other_databases: u64,
    /// Streams.
    pub streams: u64,
    /// Values that slotwise cannot hold.
    pub unreadable: u64,
    /// Function libraries, which hold no keys. [`Reader::libraries`] has their code.
    pub function_libraries: u64,
    /// Records that modules keep beside the keys.
    pub module_records: u64,
    /// Whether anything follows the checksum. The commands of an append-only file are an error.
    pub trailing_bytes: bool,
    /// Whether this is the base file of an append-only folder.
    #[doc(hidden)]
    pub later_commands: bool,
}

impl Skipped {
    /// How many keys were stepped over.
    pub fn keys(&self) -> u64 {
        self.other_databases + self.streams + self.unreadable
    }
}

/// An iterator over the keys of an RDB file, in memory for one key at a time.
///
/// The checksum comes last, so the entries can be trusted only once the iterator has ended
/// without an error. Every error gives its offset, and ends the iteration.
///
/// Any version is read, as far as its types and records are known. The base file of an append-only
/// folder is refused, because the commands that bring it up to date are in other files.
#[derive(Debug)]
pub struct Reader<R> {
    input: Window<R>,
    version: u16,
    /// Valkey and Redis give the newer types and records different meanings.
    is_valkey: bool,
    skip: Skip,
    skipped: Skipped,
    database: u64,
    libraries: Vec<Vec<u8>>,
    ended: bool,
}

impl Reader<File> {
    /// Opens the file at `path`, and reads its header.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        Self::from_file(open_regular(path.as_ref())?)
    }

    pub(super) fn from_file(file: File) -> Result<Self> {
        let size = file.metadata()?.len();
        Self::start(Window::new(file, Some(size)))
    }
}

pub(super) fn open_regular(path: &Path) -> Result<File> {
    // Asked first, because opening a pipe would wait for its writer.
    let opened = path.metadata().and_then(|metadata| match metadata.is_file() {
        true => File::open(path),
        false => Err(io::Error::new(io::ErrorKind::InvalidInput, "it is not a regular file")),
    });
    opened.map_err(|source| {
        let message = format!("cannot read {}: {source}", path.display());
        Error::with_source(ErrorKind::Io, message, source)
    })
}

impl<R: Read> Reader<R> {
    /// Reads the header from `source`, which needs no buffer.
    pub fn new(source: R) -> Result<Self> {
        Self::start(Window::new(source, None))
    }

    fn start(mut input: Window<R>) -> Result<Self> {
        let (version, is_valkey) = parse_header(input.peek(9)?)?;
        input.skip(9)?;
        let (skip, skipped) = Default::default();
        Ok(Self {
            input,
            version,
            is_valkey,
            skip,
            skipped,
            database: 0,
            libraries: Vec::new(),
            ended: false,
        })
    }

    /// Steps over these keys instead of stopping at them.
    pub fn skipping(self, skip: Skip) -> Self {
        Self { skip, ..self }
    }

    /// The file's RDB version.
    pub fn version(&self) -> u16 {
        self.version
    }

    /// What has been stepped over so far.
    pub fn skipped(&self) -> &Skipped {
        &self.skipped
    }

    /// The code of the function libraries that have come so far.
    pub fn libraries(&self) -> &[Vec<u8>] {
        &self.libraries
    }

    /// How many bytes have been read.
    #[doc(hidden)]
    pub fn offset(&self) -> usize {
        self.input.offset()
    }

    fn next_entry(&mut self) -> Result<Option<Entry>> {
        let mut deadline = None;
        loop {
            let input = &mut self.input;
            input.release();
            match input.byte()? {
                END => return self.check_ending().map(|()| None),
                DATABASE => self.database = input.length()?,
                DEADLINE_MS => deadline = Some(i64::from_le_bytes(input.array()?)),
                DEADLINE_SECONDS => {
                    deadline = Some(i64::from(i32::from_le_bytes(input.array()?)) * 1000);
                }
                FREQUENCY => input.skip(1)?,
                IDLE_TIME => input.skip_lengths(1)?,
                SIZE_HINT => input.skip_lengths(2)?,
                SLOT_SIZES => input.skip_lengths(3)?,
                METADATA => self.metadata()?,
                FUNCTION_LIBRARY => {
                    let start = input.offset();
                    input.skip_string()?;
                    self.libraries.push(input.since(start).string()?.into_owned());
                    self.skipped.function_libraries += 1;
                }
                MODULE_DATA => {
                    extent::skip_module_data(input)?;
                    self.skipped.module_records += 1;
                }
                opcode @ 0x80.. => return Err(self.unknown_record(opcode)),
                rdb_type => {
                    // To a server, -1 is no deadline and any other negative one has passed.
                    let deadline =
                        deadline.take().filter(|&at| at != -1).map(|at| at.max(0) as u64);
                    if let Some(entry) = self.key_record(rdb_type, deadline)? {
                        return Ok(Some(entry));
                    }
                }
            }
        }
    }

    fn metadata(&mut self) -> Result<()> {
        let start = self.input.offset();
        extent::skip_two_strings(&mut self.input)?;
        let mut field = self.input.since(start);
        if *field.string()? != *b"aof-base" || *field.string()? == *b"0" {
            return Ok(());
        }
        self.skipped.later_commands = true;
        if self.skip.later_commands {
            return Ok(());
        }
        let message = format!(
            "the aof-base field at byte {} says that this is only the start of an append-only \
             folder, and later writes are in its other files: read the whole folder, as `slotwise copy` does",
            start - 1
        );
        Err(Error::new(ErrorKind::Unsupported, message))
    }

    /// The error for the record whose first byte was just read.
    fn unknown_record(&self, opcode: u8) -> Error {
        let offset = self.input.offset() - 1;
        let reason = if self.is_valkey && opcode == VALKEY_SLOT_IMPORT {
            "the server was importing slots, so it had only some of their keys. Save the file \
             again when the migration has ended"
        } else if self.version > FULLY_KNOWN_VERSION {
            "if a newer server wrote the file, upgrade slotwise"
        } else {
            let problem = format!("no record of this version starts with {opcode:#04x}");
            return self.input.since(offset).corrupt(problem);
        };
        let message =
            format!("the record {opcode:#04x} at byte {offset} is not supported: {reason}");
        Error::new(ErrorKind::Unsupported, message)
    }

    /// Reads a key and its value. Gives nothing for one that is stepped over.
    fn key_record(&mut self, rdb_type: u8, deadline: Option<u64>) -> Result<Option<Entry>> {
        let start = self.input.offset();
        self.input.skip_string()?;
        let key = self.input.since(start).string()?.into_owned();
        let refuse = |reason: String| {
            let message = format!("the key {} at byte {} {reason}", quoted(&key), start - 1);
            Err(Error::new(ErrorKind::Unsupported, message))
        };
        let is_new = self.is_valkey && rdb_type > types::VALKEY_TIMED_HASH;
        let name = if is_new { "a value of an unknown type" } else { type_name(rdb_type) };
        let what = || format!("is {name} (RDB type {rdb_type})");
        let is_read = self.skip.has_all_databases || self.database == self.skip.database;
        if !is_read && !self.skip.other_databases {
            return refuse(format!(
                "is in database {}, and a cluster has only database 0: \
                 ask to skip other databases, or choose one",
                self.database
            ));
        }
        let value_start = self.input.offset();
        if !extent::skip_value(rdb_type, self.is_valkey, &mut self.input)? {
            return refuse(
                what()
                    + ", which slotwise can neither hold nor skip: delete it on the server, and save again",
            );
        }
        let counter = match rdb_type {
            _ if !is_read => Some(&mut self.skipped.other_databases),
            _ if types::is_stream(rdb_type) && self.skip.streams => Some(&mut self.skipped.streams),
            types::MODULE if self.skip.unreadable => Some(&mut self.skipped.unreadable),
            types::MODULE => {
                return refuse(
                    what() + ", which slotwise cannot hold: ask to skip unreadable values",
                );
            }
            _ => None,
        };
        if let Some(counter) = counter {
            *counter += 1;
            return Ok(None);
        }
        let value = decode::value(rdb_type, &mut self.input.since(value_start))?;
        let stored_bytes = (self.input.offset() - start + 1) as u64;
        // Old servers could save an empty collection. Like the new ones, read it as no key.
        Ok((!value.is_empty_collection()).then_some(Entry {
            key,
            value,
            deadline_unix_ms: deadline,
            stored_bytes,
            database: self.database,
        }))
    }

    fn check_ending(&mut self) -> Result<()> {
        let (offset, computed) = (self.input.offset(), self.input.checksum());
        let stored = match self.version {
            CHECKSUMS_SINCE.. => u64::from_le_bytes(self.input.array()?),
            _ => 0,
        };
        let next = self.input.peek(1)?.first().copied();
        self.skipped.trailing_bytes = next.is_some();
        let problem = match stored {
            _ if matches!(next, Some(b'*' | b'#')) && [0, computed].contains(&stored) => {
                (self.skipped.trailing_bytes, self.skipped.later_commands) = (false, true);
                if self.skip.later_commands {
                    return Ok(());
                }
                let message = format!(
                    "commands start at byte {}, as in an append-only file, and the keys before \
                     them are out of date: replay them, as `slotwise copy` does",
                    self.input.offset()
                );
                return Err(Error::new(ErrorKind::Unsupported, message));
            }
            // With no checksum, only this tells a damaged byte from the real end.
            0 if self.skipped.trailing_bytes => "the file goes on after its end mark",
            0 => return Ok(()),
            _ if stored == computed => return Ok(()),
            _ => "the checksum here does not match the bytes before it",
        };
        Err(self.input.since(offset).corrupt(problem))
    }
}

impl<R: Read> Iterator for Reader<R> {
    type Item = Result<Entry>;

    fn next(&mut self) -> Option<Self::Item> {
        if self.ended {
            return None;
        }
        let next = self.next_entry().transpose();
        self.ended = !matches!(next, Some(Ok(_)));
        next
    }
}

/// The file's version, and whether Valkey wrote it in its own format.
fn parse_header(file: &[u8]) -> Result<(u16, bool)> {
    let header = file.get(..9).and_then(|header| str::from_utf8(header).ok()).unwrap_or_default();
    let is_valkey = header.starts_with("VALKEY");
    let digits = header.strip_prefix(if is_valkey { "VALKEY" } else { "REDIS" });
    let Some(version @ 1..) = digits.and_then(|digits| digits.parse().ok()) else {
        let message =
            "this is not an RDB file: byte 0 starts neither REDIS nor VALKEY and a version";
        return Err(Error::new(ErrorKind::Corrupt, message));
    };
    Ok((version, is_valkey))
}
