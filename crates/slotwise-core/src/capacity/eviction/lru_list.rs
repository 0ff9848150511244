//! Positions in the order of their last use, each found in constant time.

use std::{iter, mem};

use hashbrown::HashTable;

use crate::{Slot, key::Position};

/// The index is in parts, so that growing one of them is a short pause.
const INDEX_PARTS: usize = 64;

/// A node's place in the list's array.
pub(super) type NodeId = u32;

/// The node that stands both before the oldest and after the newest.
const END: NodeId = 0;

pub(super) struct LruList {
    nodes: Vec<Node>,
    /// The first unused node, or [`END`]. Each points to the next by `newer`.
    free: NodeId,
    index: [HashTable<NodeId>; INDEX_PARTS],
    len: usize,
}

#[derive(Clone, Copy)]
struct Node {
    position: Position,
    /// An unused node points at itself.
    older: NodeId,
    newer: NodeId,
}

impl Default for LruList {
    fn default() -> Self {
        let end = Node { position: Position::new(Slot::FIRST, 0), older: END, newer: END };
        let index = [const { HashTable::new() }; INDEX_PARTS];
        Self { nodes: vec![end], free: END, index, len: 0 }
    }
}

impl LruList {
    pub(super) fn len(&self) -> usize {
        self.len
    }

    /// One more than the highest id in use.
    pub(super) fn id_limit(&self) -> usize {
        self.nodes.len()
    }

    /// `None` for an id that is not in use.
    pub(super) fn get(&self, id: NodeId) -> Option<Position> {
        Some(self.nodes.get(id as usize).filter(|node| id != END && node.older != id)?.position)
    }

    /// The node after `id` in the order of use, or the oldest of all.
    pub(super) fn newer_than(&self, id: Option<NodeId>) -> Option<(NodeId, Position)> {
        let id = self.nodes[id.unwrap_or(END) as usize].newer;
        (id != END).then(|| (id, self.nodes[id as usize].position))
    }

    /// From the oldest to the newest.
    pub(super) fn iter(&self) -> impl Iterator<Item = Position> {
        iter::successors(self.newer_than(None), |&(id, _)| self.newer_than(Some(id))).map(|it| it.1)
    }

    #[inline]
    pub(super) fn find(&self, position: Position) -> Option<NodeId> {
        let is_it = |&id: &NodeId| self.nodes[id as usize].position == position;
        self.index[part_of(position)].find(hash(position), is_it).copied()
    }

    #[inline]
    pub(super) fn make_newest(&mut self, id: NodeId) {
        self.unlink(id);
        self.link_as_newest(id);
    }

    /// Adds a position as the newest, or moves it there.
    pub(super) fn insert(&mut self, position: Position) {
        if let Some(id) = self.find(position) {
            return self.make_newest(id);
        }
        let id = self.allocate(position);
        self.link_as_newest(id);
    }

    pub(super) fn remove(&mut self, id: NodeId) {
        let position = self.nodes[id as usize].position;
        if let Ok(found) = self.index[part_of(position)].find_entry(hash(position), |&it| it == id)
        {
            found.remove();
        }
        self.unlink(id);
        self.nodes[id as usize] = Node { position, older: id, newer: self.free };
        self.free = id;
        self.len -= 1;
    }

    /// Gives memory back once three quarters of the nodes are unused. That changes every id.
    pub(super) fn shrink_if_sparse(&mut self) {
        if self.len < self.nodes.len() / 4 && self.nodes.len() > 1024 {
            mem::take(self).iter().for_each(|position| self.insert(position));
        }
    }

    fn allocate(&mut self, position: Position) -> NodeId {
        let (node, mut id) = (Node { position, older: END, newer: END }, self.free);
        if id == END {
            id = self.nodes.len().try_into().expect("an LRU cache has under 2^32 entries");
            if self.nodes.len() == self.nodes.capacity() {
                // Doubling would leave too much unused.
                self.nodes.reserve_exact(self.nodes.len() / 4 + 8);
            }
            self.nodes.push(node);
        } else {
            self.free = mem::replace(&mut self.nodes[id as usize], node).newer;
        }
        let rehash = |&id: &NodeId| hash(self.nodes[id as usize].position);
        self.index[part_of(position)].insert_unique(hash(position), id, rehash);
        self.len += 1;
        id
    }

    #[inline]
    fn unlink(&mut self, id: NodeId) {
        let Node { older, newer, .. } = self.nodes[id as usize];
        self.nodes[older as usize].newer = newer;
        self.nodes[newer as usize].older = older;
    }

    #[inline]
    fn link_as_newest(&mut self, id: NodeId) {
        let older = mem::replace(&mut self.nodes[END as usize].older, id);
        self.nodes[older as usize].newer = id;
        (self.nodes[id as usize].older, self.nodes[id as usize].newer) = (older, END);
    }
}

#[inline]
fn hash(position: Position) -> u64 {
    position.to_bits().wrapping_mul(0x9E37_79B9_7F4A_7C15)
}

#[inline]
fn part_of(position: Position) -> usize {
    (position.hash() >> 26) as usize % INDEX_PARTS
}
