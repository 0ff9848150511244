//! Copying to a file, which appears whole or not at all.

use std::{
    io::{self, Seek, SeekFrom, Write},
    path::{Path, PathBuf},
};

use slotwise_core::{
    Error, ErrorKind, Result,
    raw::{AtomicFile, crc64, payload, snapshot::PayloadWriter},
};
use slotwise_redis::rdb;

use super::{record::Record, tally::Tally};
use crate::data_file::{DataFile, Libraries, SkipArgs};

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
pub enum Format {
    /// For Redis and Valkey. With deadlines on the fields of a hash, for Valkey 9
    Rdb,
    /// The same, but with such deadlines for Redis 7.4 and later
    RedisRdb,
    /// For a slotwise cache's `load`
    Snapshot,
}

pub struct FileTarget {
    path: PathBuf,
    writer: Writer,
    digest: Digest,
}

enum Writer {
    Rdb(rdb::Writer<Output>),
    Snapshot(PayloadWriter<Output>),
}

/// The new file, or nothing in a dry run.
struct Output(Option<AtomicFile>);

impl FileTarget {
    pub fn is_snapshot(&self) -> bool {
        matches!(self.writer, Writer::Snapshot(_))
    }

    pub fn create(
        path: &Path,
        format: Option<Format>,
        overwrite: bool,
        dry_run: bool,
    ) -> Result<Self> {
        let problem = match path.metadata() {
            Ok(metadata) if !metadata.is_file() => Some("is not a regular file"),
            Ok(_) if !overwrite => Some("exists: --overwrite replaces it"),
            _ => None,
        };
        if let Some(problem) = problem {
            let message = format!("{} {problem}", path.display());
            return Err(Error::new(ErrorKind::InvalidArgument, message));
        }
        let file = (!dry_run).then(|| AtomicFile::create(path)).transpose();
        let output = Output(file.map_err(|cause| cannot_write(path, cause.into()))?);
        let named_rdb = path.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("rdb"));
        let writer = match format.unwrap_or(if named_rdb { Format::Rdb } else { Format::Snapshot })
        {
            Format::Rdb => Writer::Rdb(rdb::Writer::seekable(output)),
            Format::RedisRdb => Writer::Rdb(rdb::Writer::seekable(output).for_redis()),
            Format::Snapshot => Writer::Snapshot(PayloadWriter::new(output)),
        };
        Ok(Self { path: path.into(), writer, digest: Digest::default() })
    }

    pub fn write_libraries(&mut self, libraries: &Libraries) -> Result<()> {
        match &mut self.writer {
            Writer::Rdb(writer) => {
                return libraries.values().try_for_each(|code| writer.push_library(code));
            }
            Writer::Snapshot(_) if libraries.is_empty() => {}
            Writer::Snapshot(_) => eprintln!(
                "warning: function libraries skipped: {}, since a snapshot holds only keys",
                libraries.len()
            ),
        }
        Ok(())
    }

    pub fn write(&mut self, batch: &[Record], tally: &mut Tally) -> Result<()> {
        for record in batch {
            let Record { key, stored, hotness } = record;
            let value = match record.value() {
                Ok(value) => value,
                Err(error) => {
                    tally.leave(key, error);
                    continue;
                }
            };
            let written = match &mut self.writer {
                Writer::Rdb(writer) => writer.push(key, &value, stored.deadline),
                Writer::Snapshot(writer) => {
                    writer.push_payload(key, &stored.payload, stored.deadline, *hotness)
                }
            };
            written.map_err(|cause| cannot_write(&self.path, cause))?;
            self.digest.add(record)?;
            tally.copied += 1;
        }
        Ok(())
    }

    /// Puts the file in its place.
    pub fn commit(self) -> Result<Digest> {
        let output = match self.writer {
            Writer::Rdb(writer) => writer.finish(),
            Writer::Snapshot(writer) => writer.finish().map(|(output, _)| output),
        };
        let committed =
            output.and_then(|Output(file)| Ok(file.map_or(Ok(()), AtomicFile::commit)?));
        committed.map(|()| self.digest).map_err(|cause| cannot_write(&self.path, cause))
    }
}

/// Reads a file back, and returns how many keys it has, if they are the ones that were written.
pub fn verify(path: &Path, written: Digest) -> Result<u64> {
    let mut read = Digest::default();
    DataFile::open(path, SkipArgs::default())?
        .read(|entry| read.add(&Record::from_file(entry)?))?;
    if read != written {
        let message = format!("{} does not hold what was written to it", path.display());
        return Err(Error::new(ErrorKind::Corrupt, message));
    }
    Ok(read.keys)
}

/// A checksum of records that does not depend on their order.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Digest {
    keys: u64,
    sum: u64,
}

impl Digest {
    fn add(&mut self, Record { key, stored, .. }: &Record) -> Result<()> {
        let deadline = stored.deadline.map_or(0, |deadline| deadline.min(i64::MAX as u64));
        let checksum = crc64(crc64(deadline, key), payload::open(&stored.payload)?);
        *self = Self { keys: self.keys + 1, sum: self.sum.wrapping_add(checksum) };
        Ok(())
    }
}

fn cannot_write(path: &Path, cause: Error) -> Error {
    Error::new(cause.kind(), format!("cannot write {}: {cause}", path.display()))
}

impl Write for Output {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.as_mut().map_or(Ok(bytes.len()), |file| file.write(bytes))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.as_mut().map_or(Ok(()), Write::flush)
    }
}

impl Seek for Output {
    fn seek(&mut self, place: SeekFrom) -> io::Result<u64> {
        self.0.as_mut().map_or(Ok(0), |file| file.seek(place))
    }
}
