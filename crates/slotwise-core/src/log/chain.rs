//! Reading the files of one range: which of them count, and how far.

use super::disk::Disk;
use crate::{
    Error, ErrorKind, Result,
    format::log::{FileName, Header, Operation, State, range_of, slots_of, split_record},
    rdb::Reader,
};

/// The files that hold a range, oldest first, with their checksums verified.
#[derive(Default)]
pub(crate) struct Chain {
    pub(super) files: Vec<ChainFile>,
    /// The file that says that a change is missing. If there is one, no file counts.
    pub(super) incomplete: Option<(FileName, Header)>,
    /// For each slot, where its operations are: a file's index and an offset.
    pub(super) operations: Vec<Vec<(u32, usize)>>,
    /// The bytes after the last sound record that are not zeros, with those between them.
    pub torn_bytes: u64,
}

pub(super) struct ChainFile {
    pub name: FileName,
    pub header: Header,
    pub bytes: Vec<u8>,
    /// Where its sound records end.
    pub end: usize,
}

impl Chain {
    /// `names` are all the range's files, oldest first.
    pub(super) fn read(disk: &dyn Disk, names: &[FileName]) -> Result<Self> {
        let mut chain = Self::default();
        for &name in names.iter().rev() {
            if let Some(later) = chain.files.last().filter(|later| later.name != name.next()) {
                return Err(lacks_earlier(later.name));
            }
            let bytes = disk.read(&name.to_string()).map_err(|it| Error::from(it).within(name))?;
            let header = Header::read(name, &bytes).map_err(|error| error.within(name))?;
            let state = header.state;
            if state == State::Incomplete {
                return Ok(Self { incomplete: Some((name, header)), ..Self::default() });
            }
            chain.files.push(ChainFile { name, end: header.len, header, bytes });
            if state == State::Whole {
                chain.files.reverse();
                return chain.scan().map(|()| chain);
            }
        }
        chain.files.last().map(|oldest| lacks_earlier(oldest.name)).map_or(Ok(chain), Err)
    }

    /// Finds the operations. A file counts only if the one before it ends with its seal.
    fn scan(&mut self) -> Result<()> {
        let slots = slots_of(self.files[0].name.range);
        self.operations =
            vec![Vec::new(); usize::from(slots.end().index() - slots.start().index()) + 1];
        for index in 0..self.files.len() {
            let file = &mut self.files[index];
            let is_sealed = file.scan(index as u32, &mut self.operations);
            if !is_sealed.map_err(|error| error.within(file.name))? {
                return self.cut_after(index);
            }
        }
        Err(missing(self.files[self.files.len() - 1].name.next()))
    }

    fn cut_after(&mut self, index: usize) -> Result<()> {
        let (last, later) = (&self.files[index], &self.files[index + 1..]);
        // Files are flushed in order, so no crash leaves a later one ahead.
        if last.header.flushed > last.end as u64
            || later.iter().any(|file| file.header.flushed > file.header.len as u64)
        {
            let problem = "a record that had reached the disk is missing or has a wrong checksum";
            return Err(Reader::at(last.end, &[]).corrupt(problem).within(last.name));
        }
        for file in &self.files[index..] {
            self.torn_bytes += len_before_zeros(&file.bytes[file.end..]) as u64;
        }
        self.files.truncate(index + 1);
        Ok(())
    }

    /// Whether a change to the range could not be logged, so that it must start empty.
    pub fn is_incomplete(&self) -> bool {
        self.incomplete.is_some()
    }

    pub fn has_records(&self) -> bool {
        self.files.iter().any(|file| file.end > file.header.len)
    }

    /// The header of its first file, if any file counts.
    pub fn header(&self) -> Option<&Header> {
        self.files.first().map(|file| &file.header)
    }
}

impl ChainFile {
    /// Returns whether the file ends with its seal.
    fn scan(&mut self, index: u32, operations: &mut [Vec<(u32, usize)>]) -> Result<bool> {
        while let Some(mut record) = split_record(&self.bytes, self.end) {
            self.end = record.offset() + record.rest().len();
            while !record.rest().is_empty() {
                let start = record.clone();
                let Some(slot) = Operation::read(&mut record)?.slot() else { return Ok(true) };
                if range_of(slot) != self.name.range {
                    return Err(start.corrupt(format_args!("slot {slot} belongs in another file")));
                }
                operations[usize::from(slot.index()) % operations.len()]
                    .push((index, start.offset()));
            }
        }
        Ok(false)
    }
}

fn len_before_zeros(mut bytes: &[u8]) -> usize {
    while let Some(shorter) = bytes.strip_suffix(&[0; 1024]) {
        bytes = shorter;
    }
    bytes.iter().rposition(|&byte| byte != 0).map_or(0, |at| at + 1)
}

fn lacks_earlier(name: FileName) -> Error {
    missing(FileName { generation: name.generation.saturating_sub(1), ..name })
}

fn missing(name: FileName) -> Error {
    Error::new(ErrorKind::Corrupt, format!("the file {name} is missing"))
}
