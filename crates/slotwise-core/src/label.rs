//! Labels: names that an app gives to entries, so as to remove all that share one.
//!
//! An entry's [`Labels`] are in the index for as long as any copy of the entry exists. Sibling
//! stores share the index, so a move or a failover has nothing to update.

use std::{
    collections::BTreeMap,
    fmt,
    hash::BuildHasher,
    iter,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::SeqCst},
    },
};

use foldhash::quality::FixedState;
use parking_lot::Mutex;

use crate::{
    Result,
    rdb::{self, Reader},
};

/// What one label of one entry takes in the index.
const INDEX_ROW_BYTES: usize = 56;
/// What an entry with labels takes besides.
const FIXED_BYTES: usize = 128;

/// Some labels, each written as an RDB string. Files store them in this form.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct LabelList<'a>(&'a [u8]);

impl<'a> LabelList<'a> {
    /// Checks bytes that came from a file.
    #[inline]
    pub(crate) fn parse(bytes: &'a [u8]) -> Result<Self> {
        let mut reader = Reader::new(bytes);
        while !reader.rest().is_empty() {
            reader.plain_string()?;
        }
        Ok(Self(bytes))
    }

    /// Whether there are no labels.
    #[inline]
    pub fn is_empty(self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn as_bytes(self) -> &'a [u8] {
        self.0
    }

    pub(crate) fn iter(self) -> impl Iterator<Item = &'a [u8]> {
        let mut reader = Reader::new(self.0);
        iter::from_fn(move || (!reader.rest().is_empty()).then(|| reader.plain_string().ok())?)
    }
}

impl fmt::Debug for LabelList<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.iter().map(crate::error::quoted)).finish()
    }
}

/// An owned [`LabelList`].
#[derive(Clone, Default, PartialEq, Eq)]
pub(crate) struct LabelBuf(Vec<u8>);

impl LabelBuf {
    pub(crate) fn push(&mut self, label: &[u8]) {
        rdb::write_string(&mut self.0, label);
    }

    #[inline]
    pub(crate) fn as_list(&self) -> LabelList<'_> {
        LabelList(&self.0)
    }
}

/// The labels of one key, registered in the index until the last clone is dropped.
#[derive(Clone)]
pub struct Labels(Arc<Registration>);

struct Registration {
    index: Arc<LabelIndex>,
    serial: u64,
    list: Box<[u8]>,
    bytes: u64,
}

impl Labels {
    /// The labels themselves.
    pub fn list(&self) -> LabelList<'_> {
        LabelList(&self.0.list)
    }

    /// What they count against a bound on bytes.
    pub(crate) fn bytes(&self) -> u64 {
        self.0.bytes
    }
}

impl Drop for Registration {
    fn drop(&mut self) {
        let mut rows = self.index.rows.lock();
        for label in LabelList(&self.list).iter() {
            rows.remove(&(self.index.hash(label), self.serial));
        }
    }
}

impl fmt::Debug for Labels {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.list().fmt(f)
    }
}

/// The hash of a label, and the serial number of a [`Registration`].
type RowId = (u64, u64);

/// Finds the keys that may have a label.
pub(crate) struct LabelIndex {
    hasher: FixedState,
    registered: AtomicU64,
    renames: AtomicU64,
    rows: Mutex<BTreeMap<RowId, Arc<[u8]>>>,
}

impl LabelIndex {
    pub(crate) fn new() -> Arc<Self> {
        let hasher = FixedState::with_seed(crate::random::seed());
        let (registered, renames, rows) = Default::default();
        Arc::new(Self { hasher, registered, renames, rows })
    }

    pub(crate) fn hash(&self, label: &[u8]) -> u64 {
        self.hasher.hash_one(label)
    }

    pub(crate) fn register(self: &Arc<Self>, key: &[u8], list: LabelList<'_>) -> Labels {
        let (serial, key) = (self.registered.fetch_add(1, SeqCst), Arc::<[u8]>::from(key));
        let mut bytes = FIXED_BYTES + key.len() + list.0.len();
        let mut rows = self.rows.lock();
        for label in list.iter() {
            rows.insert((self.hash(label), serial), key.clone());
            bytes += INDEX_ROW_BYTES;
        }
        let (index, list) = (self.clone(), list.0.into());
        Labels(Arc::new(Registration { index, serial, list, bytes: bytes as u64 }))
    }

    /// Every key that has the label, and perhaps some that had it or have one with the same hash.
    pub(crate) fn keys(&self, label: &[u8]) -> Vec<Arc<[u8]>> {
        const ROWS_PER_LOCK: usize = 1024;
        let (hash, end) = (self.hash(label), self.registered.load(SeqCst));
        let (mut keys, mut from) = (Vec::new(), 0);
        while from < end {
            let rows = self.rows.lock();
            let page = rows.range((hash, from)..(hash, end)).take(ROWS_PER_LOCK);
            from = end;
            for (&(_, serial), key) in page {
                keys.push(key.clone());
                from = serial + 1;
            }
        }
        keys
    }

    pub(crate) fn note_rename(&self) {
        self.renames.fetch_add(1, SeqCst);
    }

    /// If this changes during an invalidation, an entry may have left a listed key for another.
    pub(crate) fn renames(&self) -> u64 {
        self.renames.load(SeqCst)
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.rows.lock().is_empty()
    }
}
