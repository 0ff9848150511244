//! Streams: entries in the order of their ids.

mod edit;
mod group;

use std::collections::{BTreeMap, VecDeque};
use std::fmt;

pub(crate) use edit::StreamEdit;
pub(crate) use group::{Group, Pending};
use slotwise_core::raw::rdb::{Reader, write_length, write_string};

use super::{ALLOCATION, Bytes, shown};

/// The id of a stream's entry, which Redis writes as `millis-sequence`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct StreamId {
    /// Usually the Unix millisecond in which the entry was added.
    pub millis: u64,
    /// It tells apart the entries of one millisecond.
    pub sequence: u64,
}

impl StreamId {
    pub(crate) const MIN: Self = Self::new(0, 0);
    pub(crate) const MAX: Self = Self::new(u64::MAX, u64::MAX);

    /// The id `millis-sequence`.
    pub const fn new(millis: u64, sequence: u64) -> Self {
        Self { millis, sequence }
    }

    pub(crate) fn to_bits(self) -> u128 {
        u128::from(self.millis) << 64 | u128::from(self.sequence)
    }

    pub(crate) fn from_bits(bits: u128) -> Self {
        Self::new((bits >> 64) as u64, bits as u64)
    }

    pub(crate) fn next(self) -> Option<Self> {
        self.to_bits().checked_add(1).map(Self::from_bits)
    }

    pub(crate) fn previous(self) -> Option<Self> {
        self.to_bits().checked_sub(1).map(Self::from_bits)
    }
}

impl fmt::Display for StreamId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}", self.millis, self.sequence)
    }
}

/// An entry's fields and values by turns, in one allocation.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Fields(Bytes);

impl Fields {
    pub fn new(words: &[impl AsRef<[u8]>]) -> Self {
        let mut bytes =
            Vec::with_capacity(words.iter().map(|it| it.as_ref().len() + 1).sum::<usize>() + 1);
        write_length(&mut bytes, words.len() as u64);
        words.iter().for_each(|word| write_string(&mut bytes, word.as_ref()));
        Self(bytes.into())
    }

    pub fn words(&self) -> impl ExactSizeIterator<Item = &[u8]> {
        let mut reader = Reader::new(&self.0);
        (0..reader.count().unwrap_or(0)).map(move |_| reader.plain_string().unwrap_or_default())
    }

    pub fn bytes(&self) -> usize {
        self.0.len()
    }

    fn pairs(&self) -> impl Iterator<Item = (&[u8], &[u8])> {
        self.words().step_by(2).zip(self.words().skip(1).step_by(2))
    }
}

pub(crate) type StreamEntry = (StreamId, Fields);

/// A run of entries, as in Redis, whose approximate trimming removes only whole ones. Never empty.
#[derive(Clone, Debug)]
pub(crate) struct Node {
    pub entries: VecDeque<StreamEntry>,
    /// What has ever been added to it.
    added: usize,
    added_bytes: usize,
}

impl Node {
    pub fn last_id(&self) -> StreamId {
        self.entries.back().map_or(StreamId::MIN, |entry| entry.0)
    }
}

/// A Redis stream: a log of entries, each with an id and some fields.
///
/// Its consumer groups go wherever it goes, and are changed through Redis commands.
///
/// ```
/// # use slotwise_redis::{Stream, StreamId};
/// let mut orders = Stream::new();
/// assert!(orders.push(StreamId::new(1, 0), [("item", "tea")]));
/// assert!(!orders.push(StreamId::new(0, 7), [("item", "late")]));
/// assert_eq!((orders.len(), orders.last_id().to_string()), (1, "1-0".into()));
/// ```
#[derive(Clone, Default)]
pub struct Stream(Box<Contents>);

#[derive(Clone, Debug, Default)]
struct Contents {
    nodes: VecDeque<Node>,
    len: usize,
    bytes: usize,
    counters: Counters,
    groups: BTreeMap<Bytes, Group>,
}

/// What a stream remembers of entries that may be gone.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Counters {
    pub last_id: StreamId,
    pub highest_deleted: StreamId,
    pub added: u64,
}

impl Stream {
    /// The defaults of Redis for a node's entries and bytes.
    pub(crate) const NODE_LIMITS: (usize, usize) = (100, 4096);

    /// An empty stream.
    pub fn new() -> Self {
        Self::default()
    }

    /// The number of entries.
    pub fn len(&self) -> usize {
        self.0.len
    }

    /// Whether there are no entries.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The highest id that was ever added, or `0-0`.
    pub fn last_id(&self) -> StreamId {
        self.0.counters.last_id
    }

    /// Adds an entry. False, with no effect, if `id` is not above the last one or there is no field.
    pub fn push<T: AsRef<[u8]>>(
        &mut self,
        id: StreamId,
        fields: impl IntoIterator<Item = (T, T)>,
    ) -> bool {
        let words = Vec::from_iter(fields.into_iter().flat_map(<[T; 2]>::from));
        let fields = Fields::new(&words);
        let starts_node = self.is_node_full(Self::NODE_LIMITS, &fields);
        !words.is_empty() && self.append(id, fields, starts_node)
    }

    /// Every entry's id with its fields and values, oldest first.
    pub fn iter(
        &self,
    ) -> impl DoubleEndedIterator<Item = (StreamId, impl Iterator<Item = (&[u8], &[u8])>)> {
        self.entries().map(|(id, fields)| (*id, fields.pairs()))
    }

    pub(crate) fn entries(&self) -> impl DoubleEndedIterator<Item = &StreamEntry> {
        self.0.nodes.iter().flat_map(|node| &node.entries)
    }

    /// The entries from `first` to `last`.
    pub(crate) fn range(
        &self,
        first: StreamId,
        last: StreamId,
    ) -> impl DoubleEndedIterator<Item = &StreamEntry> {
        let (start, nodes) = (self.node_of(first), &self.0.nodes);
        let end = nodes.len().min(self.node_of(last) + 1).max(start);
        nodes.range(start..end).flat_map(move |node| {
            let start = node.entries.partition_point(|entry| entry.0 < first);
            node.entries
                .range(start..node.entries.partition_point(|entry| entry.0 <= last).max(start))
        })
    }

    pub(crate) fn get(&self, id: StreamId) -> Option<&StreamEntry> {
        self.range(id, id).next()
    }

    pub(crate) fn first_id(&self) -> StreamId {
        self.entries().next().map_or(StreamId::MIN, |entry| entry.0)
    }

    pub(crate) fn nodes(&self) -> &VecDeque<Node> {
        &self.0.nodes
    }

    pub(crate) fn counters(&self) -> Counters {
        self.0.counters
    }

    pub(crate) fn groups(&self) -> &BTreeMap<Bytes, Group> {
        &self.0.groups
    }

    /// A limit of 0 is none.
    pub(crate) fn is_node_full(&self, (entries, bytes): (usize, usize), next: &Fields) -> bool {
        self.0.nodes.back().is_none_or(|node| {
            (1..=node.added).contains(&entries)
                || (1..=node.added_bytes + next.bytes()).contains(&bytes)
        })
    }

    pub(crate) fn append(&mut self, id: StreamId, fields: Fields, starts_node: bool) -> bool {
        let Contents { nodes, len, bytes, counters, .. } = &mut *self.0;
        if id <= counters.last_id || nodes.back().is_some_and(|node| id <= node.last_id()) {
            return false;
        }
        if starts_node || nodes.is_empty() {
            nodes.back_mut().into_iter().for_each(|node| node.entries.shrink_to_fit());
            nodes.push_back(Node { entries: VecDeque::new(), added: 0, added_bytes: 0 });
        }
        (*len, *bytes) = (*len + 1, *bytes + fields.bytes());
        (counters.last_id, counters.added) = (id, counters.added.saturating_add(1));
        let last = nodes.len() - 1;
        let node = &mut nodes[last];
        // About what Redis's listpack spends on an entry's id and flags.
        (node.added, node.added_bytes) = (node.added + 1, node.added_bytes + fields.bytes() + 8);
        node.entries.push_back((id, fields));
        true
    }

    pub(crate) fn set_counters(&mut self, counters: Counters) {
        self.0.counters = counters;
    }

    pub(crate) fn group_mut(&mut self, name: &[u8]) -> &mut Group {
        self.0.groups.entry(name.into()).or_default()
    }

    fn remove(&mut self, id: StreamId) -> Option<()> {
        let at = self.node_of(id);
        let entries = &mut self.0.nodes.get_mut(at)?.entries;
        let (_, fields) = entries.remove(entries.binary_search_by_key(&id, |it| it.0).ok()?)?;
        if entries.is_empty() {
            self.0.nodes.remove(at);
        }
        (self.0.len, self.0.bytes) = (self.0.len - 1, self.0.bytes - fields.bytes());
        Some(())
    }

    /// The first node that reaches `id`.
    fn node_of(&self, id: StreamId) -> usize {
        self.0.nodes.partition_point(|node| node.last_id() < id)
    }

    /// Whether an entry from `id` on has been deleted, which makes counting by distance wrong.
    pub(crate) fn has_gaps_from(&self, id: StreamId) -> bool {
        let deleted = self.0.counters.highest_deleted;
        !self.is_empty() && deleted != StreamId::MIN && deleted >= id
    }

    /// How many entries were ever added up to `id`, if that can be known.
    pub(crate) fn added_up_to(&self, id: StreamId) -> Option<u64> {
        let (Counters { last_id, highest_deleted, added }, first) =
            (self.0.counters, self.first_id());
        if added == 0 || id == last_id || self.is_empty() && id < last_id {
            return Some(added);
        }
        let has_no_gap = (highest_deleted == StreamId::MIN || highest_deleted < first)
            && (id == StreamId::MIN || id >= highest_deleted);
        let trimmed = added.saturating_sub(self.len() as u64);
        (id < last_id && has_no_gap && id <= first).then(|| trimmed + u64::from(id == first))
    }

    pub(super) fn weight(&self) -> usize {
        let groups = self.0.groups.iter().map(|(name, group)| name.len() + group.weight());
        let entries = self.len() * (size_of::<StreamEntry>() + ALLOCATION) + self.0.bytes;
        size_of::<Contents>() + entries + groups.sum::<usize>()
    }
}

impl Stream {
    /// Whether they are equal in all that a master tells its replicas, which leaves out consumers' times and counts.
    #[doc(hidden)]
    pub fn agrees_with(&self, other: &Self) -> bool {
        fn positions(stream: &Stream) -> impl Iterator<Item = impl PartialEq> {
            stream.0.groups.iter().map(|(name, group)| {
                (
                    name,
                    group.last_id,
                    Vec::from_iter(group.pending().iter().map(|(id, it)| (id, &it.consumer))),
                )
            })
        }
        self.last_id() == other.last_id()
            && self.entries().eq(other.entries())
            && positions(self).eq(positions(other))
    }
}

impl PartialEq for Stream {
    fn eq(&self, other: &Self) -> bool {
        (self.counters(), self.groups()) == (other.counters(), other.groups())
            && self.entries().eq(other.entries())
    }
}

impl Eq for Stream {}

impl fmt::Debug for Stream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let entries =
            self.entries().map(|(id, it)| (id.to_string(), Vec::from_iter(it.words().map(shown))));
        f.debug_map().entries(entries).finish()
    }
}
