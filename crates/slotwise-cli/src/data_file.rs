//! An RDB file or a snapshot, read key by key.

use std::path::{Path, PathBuf};

use slotwise_core::{
    Error, Result,
    raw::{payload, snapshot::Snapshot},
};
use slotwise_redis::{
    Rdb, Value,
    rdb::{Skip, Skipped, raw::OpenFile},
};

use crate::address;

/// The flags of every command that reads an RDB file.
#[derive(Clone, Copy, Debug, Default, clap::Args)]
pub struct SkipArgs {
    /// In an RDB file, count streams and step over them instead of stopping
    #[arg(long)]
    skip_streams: bool,
    /// In an RDB file, do the same for the keys of databases other than 0
    #[arg(long)]
    skip_other_databases: bool,
}

impl From<SkipArgs> for Skip {
    fn from(args: SkipArgs) -> Self {
        Self::default().streams(args.skip_streams).other_databases(args.skip_other_databases)
    }
}

pub struct Entry {
    pub key: Vec<u8>,
    pub value: Value,
    pub deadline: Option<u64>,
    pub hotness: u8,
    /// The size of the key and the value in their stored form.
    pub bytes: u64,
}

/// A file's format, and what was skipped in it.
pub struct About {
    pub format: String,
    pub skipped: Skipped,
}

/// An open file. Renaming another file over its path does not change what is read.
pub struct DataFile {
    path: PathBuf,
    file: OpenFile,
    skip: Skip,
}

impl DataFile {
    pub fn open(path: &Path, skip: SkipArgs) -> Result<Self> {
        address::expect_file(path)?;
        Ok(Self { path: path.into(), file: OpenFile::open(path)?, skip: skip.into() })
    }

    /// Also reads the base file of an append-only folder, whose keys may be out of date.
    pub fn even_if_outdated(self) -> Self {
        Self { skip: self.skip.later_commands(true), ..self }
    }

    /// Calls `visit` with each key. Only an `Ok` at the end shows that the file is sound.
    pub fn read(&self, mut visit: impl FnMut(Entry) -> Result<()>) -> Result<About> {
        let in_file =
            |error: Error| Error::new(error.kind(), format!("{}: {error}", self.path.display()));
        match &self.file {
            OpenFile::Rdb(file) => {
                let mut reader = file.reader(self.skip).map_err(in_file)?;
                for entry in &mut reader {
                    let entry = entry.map_err(in_file)?;
                    let (deadline, bytes) = (entry.deadline_unix_ms, entry.stored_bytes);
                    visit(Entry {
                        key: entry.key,
                        value: entry.value,
                        deadline,
                        hotness: 0,
                        bytes,
                    })?;
                }
                let format = format!("RDB version {}", reader.version());
                Ok(About { format, skipped: reader.skipped().clone() })
            }
            OpenFile::Snapshot(bytes) => {
                let (snapshot, mut dump) = (Snapshot::verify(bytes).map_err(in_file)?, Vec::new());
                for entry in snapshot.entries() {
                    dump.clear();
                    entry.write_payload(&mut dump);
                    visit(Entry {
                        key: entry.key.into(),
                        value: payload::read(&Rdb, &dump).map_err(in_file)?,
                        deadline: entry.times.expires_at(),
                        hotness: entry.hotness,
                        bytes: (entry.key.len() + payload::open(&dump)?.len()) as u64,
                    })?;
                }
                let codec = snapshot.codec().map(|codec| format!(" of {codec}"));
                let format = format!("snapshot{}", codec.unwrap_or_default());
                Ok(About { format, skipped: Skipped::default() })
            }
        }
    }
}

pub fn warn_of(skipped: &Skipped) {
    let counts = [
        (skipped.other_databases, "keys of other databases"),
        (skipped.streams, "streams"),
        (skipped.function_libraries, "function libraries"),
        (skipped.module_records, "module records"),
    ];
    for (count, what) in counts.into_iter().filter(|&(count, _)| count > 0) {
        eprintln!("warning: {what} skipped: {count}");
    }
    if skipped.later_commands {
        eprintln!("warning: this is the base of an append-only folder: later writes are not in it");
    }
    if skipped.trailing_bytes {
        eprintln!("warning: bytes after the file's checksum skipped");
    }
}
