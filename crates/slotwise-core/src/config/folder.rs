//! A store's log, with the codec that its values go through.

use std::{mem, sync::Arc};

use parking_lot::{Mutex, ReentrantMutex};

use super::StoreConfig;
use crate::{
    Codec, Error, ErrorKind, FolderStatus, Result,
    format::{entry_head::EntryHead, snapshot::write_value},
    log::{Compactor, LockedFolder, Log, Threads},
    table::Entry,
    time::WallOffset,
};

/// An open folder. Dropping it ends its threads and flushes it.
pub(crate) struct Folder<V> {
    pub threads: Mutex<Threads>,
    pub log: Arc<Log>,
    pub compactor: Arc<Compactor>,
    pub encoder: Encoder<V>,
    /// Held while entries change stores, and while a compaction copies some, so that it misses none.
    pub moves: ReentrantMutex<()>,
    /// Whether the log is of a cluster, in which an entry that leaves one store enters another.
    pub is_shared: bool,
}

/// A codec, without the `V: 'static` that its own trait object would ask of every call.
trait ValueFormat<V>: Send + Sync {
    fn write(&self, value: &V, out: &mut Vec<u8>) -> Result<()>;
    fn decode(&self, bytes: &[u8]) -> Result<V>;
}

impl<V, C: Codec<V>> ValueFormat<V> for C {
    fn write(&self, value: &V, out: &mut Vec<u8>) -> Result<()> {
        write_value(self, value, out)
    }

    fn decode(&self, bytes: &[u8]) -> Result<V> {
        Codec::decode(self, bytes)
    }
}

pub(crate) struct Encoder<V> {
    codec: Arc<dyn ValueFormat<V>>,
    /// Whether the codec has left reading back to its caller, who must drop the value with no lock held.
    owes_read_back: bool,
    pub writes_edits: bool,
}

impl<V> Encoder<V> {
    pub fn new<C: Codec<V>>(codec: &Arc<C>) -> Self {
        let unchecked = codec.without_read_back();
        Self {
            owes_read_back: unchecked.is_some(),
            writes_edits: codec.edit_reader().is_some(),
            codec: unchecked.map_or_else(|| Arc::clone(codec), Arc::new),
        }
    }

    /// Appends a value that has been read back before.
    #[inline]
    pub fn write(&self, value: &V, out: &mut Vec<u8>) -> Result<()> {
        self.codec.write(value, out)
    }

    /// Appends a new value. One that the next process could not decode is refused now.
    /// Returns the decoded copy, if there is one to drop.
    #[inline]
    pub fn write_checked(&self, value: &V, out: &mut Vec<u8>) -> Result<Option<V>> {
        let start = out.len();
        self.write(value, out)?;
        let copy = self.owes_read_back.then(|| self.codec.decode(&out[start..])).transpose();
        let copy = copy.map_err(|error| error.within("the value would not read back"))?;
        Ok(copy.filter(|_| mem::needs_drop::<V>()))
    }
}

impl<V> StoreConfig<V> {
    #[inline(always)]
    pub(crate) fn folder(&self) -> Option<&Folder<V>> {
        self.folder.get().map(|folder| &**folder)
    }

    pub(crate) fn set_folder(&self, folder: Folder<V>) -> &Folder<V> {
        self.folder.get_or_init(|| Box::new(folder))
    }

    /// All of an entry but its value, as the log has it.
    #[inline]
    pub(crate) fn head_of<'e>(&self, entry: &'e Entry<V>) -> EntryHead<'e> {
        let has_times = entry.can_expire() || entry.meta().refresh_at.is_some();
        EntryHead::of(entry, if has_times { self.wall_offset() } else { WallOffset::NONE })
    }

    /// Whether its stores keep a log in a folder.
    pub fn has_folder(&self) -> bool {
        self.folder.get().is_some()
    }

    /// Fails while a change is missing from the log. A write that can fail ends with this.
    #[inline(always)]
    pub fn check_log(&self) -> Result<()> {
        self.folder().map_or(Ok(()), |folder| folder.log.check())
    }

    /// Lets this thread's writes wait for the disk only once, when the guard is dropped.
    pub fn put_off_flush(&self) -> Option<impl Drop> {
        self.folder().map(|folder| folder.log.put_off_waits(false))
    }

    /// The same for a call that removes many keys, and so also speaks for those that are gone already.
    pub fn put_off_flush_of_all(&self) -> Option<impl Drop> {
        self.folder().map(|folder| folder.log.put_off_waits(true))
    }

    /// Keeps a compaction from reading the stores until the guard is dropped. Take it before any slot's lock.
    pub fn hold_compaction(&self) -> Option<impl Drop> {
        self.folder().map(|folder| folder.moves.lock())
    }

    /// Returns once every write so far is on the disk.
    pub fn sync(&self) -> Result<()> {
        self.expect_folder()?.log.sync()
    }

    /// Compacts the whole log.
    pub fn compact(&self) -> Result<()> {
        self.expect_folder()?.compactor.compact_all()
    }

    /// Has the folder's thread compact the whole log.
    pub fn request_compaction(&self) -> Result<()> {
        self.expect_folder().map(|folder| folder.compactor.request())
    }

    /// The state of the folder, if there is one.
    pub fn folder_status(&self) -> Option<FolderStatus> {
        self.folder().map(|folder| folder.compactor.status())
    }

    /// Replaces the file in which a cluster keeps its layout.
    pub fn write_nodes(&self, bytes: &[u8]) -> Result<()> {
        self.expect_folder()?.log.replace_file(LockedFolder::NODES, bytes)
    }

    /// Replaces the file in which the endpoint keeps its function libraries.
    pub fn write_functions(&self, bytes: &[u8]) -> Result<()> {
        self.expect_folder()?.log.replace_file(LockedFolder::FUNCTIONS, bytes)
    }

    /// That file, if there is one.
    pub fn read_functions(&self) -> Result<Option<Vec<u8>>> {
        self.folder().map_or(Ok(None), |folder| folder.log.read_file(LockedFolder::FUNCTIONS))
    }

    fn expect_folder(&self) -> Result<&Folder<V>> {
        self.as_if_locked(|| ());
        let message = "there is no folder: use the builder's `open` in place of `build`";
        self.folder().ok_or_else(|| Error::new(ErrorKind::Unsupported, message))
    }
}
