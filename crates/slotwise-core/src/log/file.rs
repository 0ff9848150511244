//! One file that is being appended to.
//!
//! Room is reserved by writing zeros, which is where a full disk shows. Records are then copied into
//! a window on that room, which takes no system call.

use std::{io, sync::Arc};

use super::disk::{self, Disk, DiskFile, SPARE, Window};
use crate::{
    CodecId,
    format::log::{FLUSHED_AT, FileName, Header, MUTABLE_LEN, STATE_AT, State, flushed_word},
};

/// Room that only removals may use, so that a disk can fill without any of them being lost.
pub(super) const HEADROOM: u64 = 64 << 10;
/// A file grows by a quarter, within these limits. A writer waits while it does.
const SMALLEST_STEP: u64 = 16 << 10;
const LARGEST_STEP: u64 = 256 << 10;

pub(super) struct LogFile {
    pub name: FileName,
    pub file: Arc<dyn DiskFile>,
    /// Mapped, so that the file can be marked incomplete when nothing else can be written.
    header: Box<dyn Window>,
    window: Box<dyn Window>,
    window_start: u64,
    /// Where the next record goes.
    pub end: u64,
    reserved: u64,
    /// How much is known to be on the disk, and how much the header says is.
    pub flushed: u64,
    noted: u64,
}

impl LogFile {
    /// A new file. Its name is on the disk once the folder is flushed.
    pub fn create(
        disk: &dyn Disk,
        name: FileName,
        state: State,
        codec: CodecId<'_>,
    ) -> io::Result<Self> {
        let header = Header::write(name, state, codec);
        let (end, reserved) = (header.len() as u64, header.len() as u64 + HEADROOM + SMALLEST_STEP);
        let write = |file: &dyn DiskFile| {
            file.write_at(0, &header).and_then(|()| write_zeros(file, end, reserved))
        };
        Self::map(name, disk::replace(disk, &name.to_string(), write)?, end, reserved)
    }

    /// A file of length `len` whose records end at `end`. What follows them is erased.
    pub fn open(disk: &dyn Disk, name: FileName, end: u64, len: u64) -> io::Result<Self> {
        let (file, reserved) = (disk.open(&name.to_string())?, len.max(end + 1));
        write_zeros(&*file, end, reserved)?;
        file.flush()?;
        Self::map(name, file, end, reserved)
    }

    fn map(name: FileName, file: Arc<dyn DiskFile>, end: u64, reserved: u64) -> io::Result<Self> {
        let (header, window) = (file.map(0, MUTABLE_LEN)?, map(&*file, end, reserved)?);
        Ok(Self {
            name,
            file,
            header,
            window,
            window_start: end,
            end,
            reserved,
            flushed: end,
            noted: 0,
        })
    }

    #[inline]
    pub fn room(&self) -> u64 {
        self.reserved - self.end
    }

    #[inline]
    pub fn reserve(&mut self, bytes: u64) -> io::Result<()> {
        if self.room() >= bytes { Ok(()) } else { self.grow(bytes) }
    }

    #[cold]
    fn grow(&mut self, bytes: u64) -> io::Result<()> {
        let reserved = self.end + bytes + (self.end / 4).clamp(SMALLEST_STEP, LARGEST_STEP);
        // On a full disk, half a step would only take the room that a compaction needs.
        let give_back = |_: &_| _ = self.file.truncate(self.reserved);
        write_zeros(&*self.file, self.reserved, reserved).inspect_err(give_back)?;
        self.window.submit()?;
        self.window = map(&*self.file, self.end, reserved)?;
        (self.window_start, self.reserved) = (self.end, reserved);
        Ok(())
    }

    /// Appends a record for which room has been reserved.
    #[inline]
    pub fn append(&mut self, record: &[u8]) {
        self.window.write((self.end - self.window_start) as usize, record);
        self.end += record.len() as u64;
    }

    pub fn set_state(&mut self, state: State) {
        self.header.write(STATE_AT, &[state as u8]);
    }

    /// Writes in the header how much is on the disk. False if it says so already.
    pub fn note_flushed(&mut self) -> bool {
        let is_news = self.noted != self.flushed;
        if is_news {
            self.header.write(FLUSHED_AT, &flushed_word(self.flushed));
            self.noted = self.flushed;
        }
        is_news
    }

    /// Readies the file for a flush.
    pub fn submit(&self) -> io::Result<()> {
        self.header.submit().and_then(|()| self.window.submit())
    }
}

/// Sets aside the room in which a compaction can start when the disk is full.
pub(super) fn write_spare(disk: &dyn Disk) -> io::Result<()> {
    write_zeros(&*disk.open(SPARE)?, 0, 4 * (HEADROOM + SMALLEST_STEP))
}

fn map(file: &dyn DiskFile, start: u64, end: u64) -> io::Result<Box<dyn Window>> {
    file.map(start, usize::try_from(end - start).map_err(io::Error::other)?)
}

fn write_zeros(file: &dyn DiskFile, start: u64, end: u64) -> io::Result<()> {
    static ZEROS: [u8; 64 << 10] = [0; 64 << 10];
    (start..end).step_by(ZEROS.len()).try_for_each(|offset| {
        file.write_at(offset, &ZEROS[..(end - offset).min(ZEROS.len() as u64) as usize])
    })
}
