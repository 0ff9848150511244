//! The way from a slot to its partition, which takes no lock.

use std::{array, iter, mem, sync::atomic::Ordering::Relaxed};

use super::{Level, Partition, PartitionData, SPLIT, TICKETED};
use crate::{
    Slot,
    key::KeyHasher,
    sync::OnceBox,
    table::{SEGMENT_LIMIT, Table},
};

pub(super) const SLOTS_PER_GROUP: usize = 64;
const GROUPS: usize = Slot::COUNT / SLOTS_PER_GROUP;

pub(crate) struct Partitions<V> {
    root: Partition<V>,
    groups: OnceBox<Groups<V>>,
    /// The entries at which a shared partition is crowded.
    limit: usize,
}

struct Groups<V> {
    shared: [Partition<V>; GROUPS],
    split: [OnceBox<[Partition<V>; SLOTS_PER_GROUP]>; GROUPS],
}

impl<V> Partitions<V> {
    /// Tests give a low `limit`, so that partitions split all the time.
    pub(crate) fn new(limit: Option<usize>) -> Self {
        Self {
            root: Partition::new(Level::Root, Slot::FIRST, 0, PartitionData::default()),
            groups: OnceBox::new(),
            limit: limit.unwrap_or(SEGMENT_LIMIT),
        }
    }

    /// A slot's partition. It may be split by the time that it has been locked.
    #[inline(always)]
    pub(crate) fn find(&self, slot: Slot) -> &Partition<V> {
        let Some(groups) = self.groups.get() else { return &self.root };
        let index = usize::from(slot.index()) % Slot::COUNT;
        match groups.split[index / SLOTS_PER_GROUP].get() {
            None => &groups.shared[index / SLOTS_PER_GROUP],
            Some(slots) => &slots[index % SLOTS_PER_GROUP],
        }
    }

    /// The partitions in use, unless one splits meanwhile.
    pub(crate) fn iter(&self) -> impl Iterator<Item = &Partition<V>> {
        let after = |it: &&Partition<V>| Some(self.find(it.slots().end().next()?));
        iter::successors(Some(self.find(Slot::FIRST)), after)
    }

    /// Marks a partition as crowded if it now has too many entries.
    #[inline(always)]
    pub(crate) fn note_growth(&self, partition: &Partition<V>, table: &Table<V>) {
        if table.len() >= self.limit {
            partition.set_crowded();
        }
    }

    /// Gives the entries of a shared partition, which the caller has locked, to new children.
    ///
    /// `announce` sees each child's first slot and data before any other thread can. Returns the
    /// bytes that the children themselves take.
    pub(crate) fn split(
        &self,
        parent: &Partition<V>,
        table: Table<V>,
        hasher: &KeyHasher,
        announce: impl FnMut(Slot, &PartitionData<V>),
    ) -> usize {
        let bytes = if let Some(groups) = self.groups.get() {
            let slots = Box::new(children(parent, Level::Slot, table, hasher, announce));
            let group = usize::from(parent.first_slot().index()) / SLOTS_PER_GROUP;
            size_of_val(groups.split[group].get_or_init(|| slots))
        } else {
            let shared = children(parent, Level::Group, table, hasher, announce);
            let groups = Box::new(Groups { shared, split: [const { OnceBox::new() }; GROUPS] });
            size_of_val(self.groups.get_or_init(|| groups))
        };
        parent.lock.header.flags.fetch_or(SPLIT, Relaxed);
        bytes
    }
}

fn children<V, const COUNT: usize>(
    parent: &Partition<V>,
    level: Level,
    table: Table<V>,
    hasher: &KeyHasher,
    mut announce: impl FnMut(Slot, &PartitionData<V>),
) -> [Partition<V>; COUNT] {
    let first = parent.first_slot().index();
    let width = if level == Level::Group { SLOTS_PER_GROUP as u16 } else { 1 };
    let mut parts: [PartitionData<V>; COUNT] = array::from_fn(|_| PartitionData::default());
    for entry in table.into_entries() {
        let position = hasher.key(entry.key()).position();
        let part = &mut parts[usize::from((position.slot().index() - first) / width)];
        let (weight, expires_at) = (entry.weight(), entry.expires_at());
        part.table.insert(position.hash(), entry, hasher);
        part.table.recount(position.hash(), weight as i64, expires_at);
        part.due = expires_at.map_or(part.due, |deadline| deadline.min(part.due));
    }
    array::from_fn(|index| {
        let first_slot = Slot::wrapping(first + index as u16 * width);
        announce(first_slot, &parts[index]);
        Partition::new(level, first_slot, parent.flags() & TICKETED, mem::take(&mut parts[index]))
    })
}
