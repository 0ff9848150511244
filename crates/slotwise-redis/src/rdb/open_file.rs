//! A data file of either kind, held open so that it can be checked first and used after.

use std::{
    fs::File,
    io::{Read, Seek},
    path::Path,
};

use slotwise_core::{
    Error, ErrorKind, Result,
    raw::snapshot::{InputFile, is_snapshot},
};

use super::{Reader, Skip};

/// An RDB file or a snapshot, told apart by their first bytes.
#[derive(Debug)]
pub enum OpenFile {
    /// Read through a small window.
    Rdb(RdbFile),
    /// Read a block at a time.
    Snapshot(InputFile),
}

/// An RDB file that can be read more than once.
#[derive(Debug)]
pub struct RdbFile(File);

impl OpenFile {
    /// Opens the file at `path`. An error names the path.
    pub fn open(path: &Path) -> Result<Self> {
        let mut start = Vec::new();
        let file = super::reader::open_regular(path)?;
        (&file).take(8).read_to_end(&mut start)?;
        if is_snapshot(&start) {
            InputFile::open(path).map(Self::Snapshot)
        } else if start.starts_with(b"REDIS") || start.starts_with(b"VALKEY") {
            Ok(Self::Rdb(RdbFile(file)))
        } else {
            let message = format!(
                "{} is neither an RDB file nor a snapshot: byte 0 should start REDIS, VALKEY or SLOTWISE",
                path.display()
            );
            Err(Error::new(ErrorKind::Corrupt, message))
        }
    }
}

impl RdbFile {
    /// A reader from the start. Readers share a position, so use one at a time.
    pub fn reader(&self, skip: Skip) -> Result<Reader<File>> {
        let mut file = self.0.try_clone()?;
        file.rewind()?;
        Ok(Reader::from_file(file)?.skipping(skip))
    }
}
