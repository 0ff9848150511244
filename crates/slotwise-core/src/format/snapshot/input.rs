//! Where a snapshot's bytes are. A file is never mapped, since its owner may cut it at any time.

use std::{
    fs::File,
    io::{self, Read, Seek, SeekFrom},
    path::Path,
    time::SystemTime,
};

use parking_lot::Mutex;

use crate::{Error, ErrorKind, Result};

/// How much is read at once from a file that is being read in order, and from one that is not.
const READ_AHEAD: usize = 128 << 10;
const SMALLEST_READ: usize = 512;

/// A snapshot in memory, or in a file.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub enum Input<'a> {
    Memory(&'a [u8]),
    File(&'a InputFile),
}

/// An open file. Reading it fails once it has been changed in place.
#[derive(Debug)]
pub struct InputFile {
    file: Mutex<File>,
    version: (usize, Option<SystemTime>),
}

/// The part of a file that one reader has read last.
#[derive(Debug, Default)]
pub struct ReadBuffer {
    start: usize,
    bytes: Vec<u8>,
}

impl<'a, T: AsRef<[u8]> + ?Sized> From<&'a T> for Input<'a> {
    fn from(bytes: &'a T) -> Self {
        Self::Memory(bytes.as_ref())
    }
}

impl<'a> Input<'a> {
    /// The length of the snapshot.
    pub fn size(self) -> usize {
        match self {
            Self::Memory(bytes) => bytes.len(),
            Self::File(file) => file.version.0,
        }
    }

    /// The bytes from `offset` on: `len` of them, or as many as there are.
    #[inline]
    pub(super) fn get<'b>(
        self,
        offset: usize,
        len: usize,
        buffer: &'b mut ReadBuffer,
    ) -> Result<&'b [u8]>
    where
        'a: 'b,
    {
        let (start, end) = (offset.min(self.size()), offset.saturating_add(len).min(self.size()));
        let file = match self {
            Self::Memory(bytes) => return Ok(&bytes[start..end]),
            Self::File(file) => file,
        };
        let held = buffer.start..=buffer.start + buffer.bytes.len();
        if !held.contains(&start) || !held.contains(&end) {
            let least = if held.contains(&start) { READ_AHEAD } else { SMALLEST_READ };
            file.read(start, (end - start).max(least).min(self.size() - start), buffer)?;
        }
        Ok(&buffer.bytes[start - buffer.start..end - buffer.start])
    }
}

impl InputFile {
    /// Opens the file at `path`. An error names the path.
    pub fn open(path: &Path) -> Result<Self> {
        let open = || {
            // Asked first, because opening a pipe would wait for its writer.
            if !path.metadata()?.is_file() {
                return Err(io::Error::new(
                    io::ErrorKind::InvalidInput,
                    "it is not a regular file",
                ));
            }
            let file = File::open(path)?;
            Ok(Self { version: version(&file)?, file: Mutex::new(file) })
        };
        open().map_err(|source| {
            let message = format!("cannot read {}: {source}", path.display());
            Error::with_source(ErrorKind::Io, message, source)
        })
    }

    fn read(&self, start: usize, len: usize, buffer: &mut ReadBuffer) -> io::Result<()> {
        let mut file = self.file.lock();
        buffer.start = start;
        buffer.bytes.resize(len, 0);
        let read = file
            .seek(SeekFrom::Start(start as u64))
            .and_then(|_| file.read_exact(&mut buffer.bytes));
        // Its checksum was verified in an earlier pass, and says nothing of new bytes.
        let is_same = version(&file)? == self.version;
        let read = if is_same {
            read
        } else {
            Err(io::Error::other("it was changed while it was being read"))
        };
        read.inspect_err(|_| buffer.bytes.clear())
    }
}

fn version(file: &File) -> io::Result<(usize, Option<SystemTime>)> {
    let metadata = file.metadata()?;
    Ok((metadata.len().try_into().map_err(io::Error::other)?, metadata.modified().ok()))
}
