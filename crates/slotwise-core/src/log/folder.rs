//! Locking a folder, and making its files ready to be appended to.

use std::{
    io,
    path::{Path, PathBuf},
    sync::Arc,
};

use crossbeam_utils::CachePadded;

use super::{
    Chain, FolderOptions, Log, OpenReport, Replayed,
    disk::{Disk, LOCK, SPARE, SystemDisk, TEMPORARY},
    file::{LogFile, write_spare},
    range::Range,
};
use crate::{
    CodecId, Error, ErrorKind, Result,
    error::quoted,
    format::log::{FileName, RANGES, RecordBuffer, State, slots_of},
};

/// The ending that salvaging gives a damaged file.
const DAMAGED: &str = ".damaged";

/// A folder that this process has to itself, and has not changed yet.
pub struct LockedFolder {
    path: PathBuf,
    pub(crate) options: FolderOptions,
    disk: Arc<dyn Disk>,
    files: Vec<(String, u64)>,
}

/// What is to be done with the files of a range that has been read.
pub(crate) enum Plan {
    /// Go on in these files, which have sound records up to one offset and end at another.
    Continue(Vec<(FileName, u64, u64)>),
    /// Start empty, after cutting this file, which is marked incomplete, to this length.
    Discard(Option<(FileName, u64)>),
    /// Start empty, and keep the files under other names.
    Salvage,
}

/// A range's plan, and records to append first.
pub(crate) type RangeStart = (Plan, RecordBuffer);

impl Plan {
    pub fn of(chain: &Chain) -> Self {
        let extents = chain.files.iter().map(|it| (it.name, it.end as u64, it.bytes.len() as u64));
        match &chain.incomplete {
            None if !chain.files.is_empty() => Self::Continue(extents.collect()),
            mark => Self::Discard(mark.as_ref().map(|(name, header)| (*name, header.len as u64))),
        }
    }
}

/// Whether `path` is a folder with a log in it.
pub fn is_folder(path: &Path) -> bool {
    let files = SystemDisk::at(path).and_then(|disk| disk.list()).unwrap_or_default();
    files.iter().any(|(name, _)| FileName::parse(name).is_some())
}

impl LockedFolder {
    /// The file in which a cluster keeps its layout.
    pub const NODES: &str = "nodes";

    /// The file in which the endpoint keeps its function libraries.
    pub const FUNCTIONS: &str = "functions";

    /// Locks the folder at `path`, which is created if there is none.
    pub fn lock(path: &Path, options: FolderOptions) -> Result<Self> {
        let lock = || {
            let disk = options.disk.clone().map_or_else(|| lock_system_folder(path), Ok)?;
            let files = disk.list()?;
            refuse_strangers(&files).map(|()| (disk, files))
        };
        let (disk, files) = lock().map_err(|error| cannot_open(path, error))?;
        Ok(Self { path: path.into(), options, disk, files })
    }

    /// Says of an error that it kept this folder from opening.
    pub fn explain(&self, error: Error) -> Error {
        cannot_open(&self.path, error)
    }

    /// A small file such as [`NODES`](Self::NODES), if the folder has it.
    pub fn read_file(&self, name: &str) -> Result<Option<Vec<u8>>> {
        let is_there = self.files.iter().any(|file| file.0 == name);
        let bytes = is_there.then(|| self.disk.read(name)).transpose();
        bytes.map_err(|cause| self.explain(Error::from(cause).within(name)))
    }

    /// Calls `visit` with every entry, and changes nothing. Returns the codec's name and version,
    /// and how many ranges of 1024 slots are left out because the disk failed under them.
    pub fn read(
        &self,
        mut visit: impl FnMut(Replayed<'_>) -> Result<()>,
    ) -> Result<(Option<String>, usize)> {
        let (mut codec, mut incomplete, mut has_records) = (None, 0, false);
        for range in 0..RANGES {
            let chain = self.read_range(range).map_err(|error| self.explain(error))?;
            codec = codec.or(chain.header().and_then(|it| it.codec()).map(|id| id.to_string()));
            incomplete += usize::from(chain.is_incomplete());
            has_records |= chain.has_records();
            chain.replay(|_, mut entries| (&mut entries).try_for_each(&mut visit))?;
        }
        match self.missing_range().filter(|_| has_records) {
            Some(error) => Err(self.explain(error)),
            None => Ok((codec, incomplete)),
        }
    }

    /// Whether no change has ever been logged here.
    pub fn is_unused(&self) -> Result<bool> {
        let is_unused = |range| {
            let is_first = self.names(range).iter().all(|name| name.generation == 1);
            self.read_range(range).map(|chain| is_first && !chain.has_records())
        };
        (0..RANGES).map(is_unused).find(|it| !matches!(it, Ok(true))).unwrap_or(Ok(true))
    }

    pub(crate) fn bytes(&self) -> u64 {
        self.files.iter().map(|(_, len)| len).sum()
    }

    pub(crate) fn read_range(&self, range: usize) -> Result<Chain> {
        Chain::read(&*self.disk, &self.names(range))
    }

    /// The error for a range with no file. That is damage, unless no range has a record yet.
    pub(crate) fn missing_range(&self) -> Option<Error> {
        let range = (0..RANGES).find(|&range| self.names(range).is_empty())?;
        let (first, last) = slots_of(range).into_inner();
        let message =
            format!("the file {range:02}-*.log, with slots {first} to {last}, is missing");
        Some(Error::new(ErrorKind::Corrupt, message))
    }

    /// A range's files, oldest first.
    pub(crate) fn names(&self, range: usize) -> Vec<FileName> {
        let names = self.files.iter().filter_map(|(name, _)| FileName::parse(name));
        let mut names = Vec::from_iter(names.filter(|name| name.range == range));
        names.sort_unstable();
        names
    }

    /// Carries out each range's plan. Only now does anything in the folder change.
    pub(crate) fn start(
        &self,
        ranges: Vec<RangeStart>,
        codec: CodecId<'static>,
        opened: OpenReport,
    ) -> Result<Log> {
        for (name, _) in self.files.iter().filter(|(name, _)| name.ends_with(TEMPORARY)) {
            self.disk.remove(name)?;
        }
        let prepared =
            ranges.iter().enumerate().map(|(range, it)| self.prepare(range, &it.0, codec));
        let chains = prepared.collect::<io::Result<Vec<_>>>()?;
        // The process before may have been killed between naming a file and flushing the folder.
        self.disk.flush()?;
        for (range, chain) in chains.iter().enumerate() {
            let is_used = |name: &FileName| chain.iter().any(|file| file.name == *name);
            for name in self.names(range).iter().filter(|name| !is_used(name)) {
                match ranges[range].0 {
                    Plan::Salvage => {
                        self.disk.rename(&name.to_string(), &format!("{name}{DAMAGED}"))?
                    }
                    _ => self.disk.remove(&name.to_string())?,
                }
            }
        }
        self.disk.flush()?;
        // The disk may be full already.
        _ = write_spare(&*self.disk);

        let (failures, mut chains) = (Arc::default(), chains.into_iter());
        let range = |_| {
            let mut chain = chains.next().expect("each range has a plan");
            let newest = chain.pop().expect("each plan leaves a file");
            CachePadded::new(Range::new(chain, newest, Arc::clone(&failures)))
        };
        let log = Log {
            ranges: Box::new(std::array::from_fn(range)),
            failures,
            durability: self.options.durability,
            codec,
            opened,
            compactor_signal: <_>::default(),
            disk: Arc::clone(&self.disk),
        };
        for (range, (_, mut record)) in ranges.into_iter().enumerate() {
            if !record.is_empty() {
                log.append(range, &mut record);
                log.ranges[range].flush();
            }
        }
        Ok(log)
    }

    fn prepare(&self, range: usize, plan: &Plan, codec: CodecId<'_>) -> io::Result<Vec<LogFile>> {
        let disk = &*self.disk;
        match *plan {
            Plan::Continue(ref files) => {
                return files
                    .iter()
                    .map(|&(name, end, len)| LogFile::open(disk, name, end, len))
                    .collect();
            }
            // The disk may still be full.
            Plan::Discard(Some((name, len))) => {
                let file = disk.open(&name.to_string())?;
                file.flush().and_then(|()| file.truncate(len))?;
            }
            Plan::Discard(None) | Plan::Salvage => {}
        }
        let name =
            self.names(range).last().map_or(FileName { range, generation: 1 }, |it| it.next());
        Ok(vec![LogFile::create(disk, name, State::Whole, codec)?])
    }
}

impl std::fmt::Debug for LockedFolder {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("LockedFolder").field(&self.path).finish()
    }
}

fn lock_system_folder(path: &Path) -> Result<Arc<dyn Disk>> {
    let mut disk = SystemDisk::at(path)?;
    disk.create()?;
    // Not even a lock file is left in someone else's folder.
    refuse_strangers(&disk.list()?)?;
    if !disk.lock()? {
        let message = "it is in use by another process, or by another cache of this one";
        return Err(io::Error::new(io::ErrorKind::ResourceBusy, message).into());
    }
    Ok(Arc::new(disk))
}

fn refuse_strangers(files: &[(String, u64)]) -> Result<()> {
    let is_known = |name: &str| {
        let stem = name.strip_suffix(TEMPORARY).or(name.strip_suffix(DAMAGED)).unwrap_or(name);
        // File systems and desktops put their own files into any folder.
        let is_the_systems =
            name == "lost+found" || name.starts_with('.') && !name.ends_with(TEMPORARY);
        FileName::parse(stem).is_some()
            || [LockedFolder::NODES, LockedFolder::FUNCTIONS].contains(&stem)
            || [LOCK, SPARE].contains(&name)
            || is_the_systems
    };
    files.iter().find(|(name, _)| !is_known(name)).map_or(Ok(()), |(name, _)| {
        let name = quoted(name.as_bytes());
        let message =
            format!("it holds {name}, which is not slotwise's: choose a folder of its own");
        Err(Error::new(ErrorKind::InvalidArgument, message))
    })
}

fn cannot_open(path: &Path, error: Error) -> Error {
    error.within(format_args!("cannot open the folder {}", path.display()))
}
