//! An ordered set that also finds items by rank.

use std::cmp::Ordering;

/// A weight-balanced binary tree. The sizes that balance it also give ranks in logarithmic time.
#[derive(Clone, Debug)]
pub(super) struct Ranked<T>(Option<Box<Node<T>>>);

#[derive(Clone, Debug)]
struct Node<T> {
    item: T,
    len: usize,
    children: [Ranked<T>; 2],
}

const LEFT: usize = 0;
const RIGHT: usize = 1;

impl<T> Default for Ranked<T> {
    fn default() -> Self {
        Self(None)
    }
}

impl<T: Ord> Ranked<T> {
    pub const NODE_BYTES: usize = size_of::<Node<T>>();

    fn len(&self) -> usize {
        self.0.as_ref().map_or(0, |node| node.len)
    }

    pub fn get(&self, mut rank: usize) -> Option<&T> {
        let mut tree = self;
        loop {
            let Node { item, children: [left, right], .. } = tree.0.as_deref()?;
            match rank.cmp(&left.len()) {
                Ordering::Less => tree = left,
                Ordering::Equal => return Some(item),
                Ordering::Greater => (tree, rank) = (right, rank - left.len() - 1),
            }
        }
    }

    /// How many items come before the first for which `before` is false.
    pub fn partition_point(&self, before: impl Fn(&T) -> bool) -> usize {
        let (mut tree, mut rank) = (self, 0);
        while let Some(Node { item, children: [left, right], .. }) = tree.0.as_deref() {
            (tree, rank) = if before(item) { (right, rank + left.len() + 1) } else { (left, rank) };
        }
        rank
    }

    /// Adds an item that is not in the set.
    pub fn insert(&mut self, item: T) {
        match &mut self.0 {
            None => self.0 = Some(Box::new(Node { item, len: 1, children: Default::default() })),
            Some(node) => {
                node.children[usize::from(item > node.item)].insert(item);
                node.rebalance();
            }
        }
    }

    pub fn remove(&mut self, item: &T) {
        let Some(node) = &mut self.0 else { return };
        match item.cmp(&node.item) {
            Ordering::Less => node.children[LEFT].remove(item),
            Ordering::Greater => node.children[RIGHT].remove(item),
            Ordering::Equal => match node.children[RIGHT].pop_first() {
                Some(next) => node.item = next,
                None => return self.0 = node.children[LEFT].0.take(),
            },
        }
        node.rebalance();
    }

    fn pop_first(&mut self) -> Option<T> {
        let node = self.0.as_mut()?;
        if let Some(first) = node.children[LEFT].pop_first() {
            node.rebalance();
            return Some(first);
        }
        let right = node.children[RIGHT].0.take();
        std::mem::replace(&mut self.0, right).map(|first| first.item)
    }
}

impl<T: Ord> Node<T> {
    fn weight(&self, side: usize) -> usize {
        self.children[side].len() + 1
    }

    fn recount(&mut self) {
        self.len = self.weight(LEFT) + self.weight(RIGHT) - 1;
    }

    /// Restores the balance after one item came or went below. The factors 3 and 2 are the only
    /// whole numbers for which one single or double rotation always does.
    fn rebalance(&mut self) {
        self.recount();
        for (heavy, light) in [(LEFT, RIGHT), (RIGHT, LEFT)] {
            if self.weight(heavy) > 3 * self.weight(light)
                && let Some(child) = &mut self.children[heavy].0
            {
                if child.weight(light) >= 2 * child.weight(heavy) {
                    child.lift(light);
                }
                return self.lift(heavy);
            }
        }
    }

    /// Rotates the child on `side` into this node's place.
    fn lift(&mut self, side: usize) {
        let Some(mut other) = self.children[side].0.take() else { return };
        self.children[side].0 = other.children[1 - side].0.take();
        self.recount();
        std::mem::swap(self, &mut other);
        self.children[1 - side].0 = Some(other);
        self.recount();
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    fn audit(tree: &Ranked<u16>) {
        let Some(node) = &tree.0 else { return };
        let (left, right) = (node.weight(LEFT), node.weight(RIGHT));
        assert!(left <= 3 * right && right <= 3 * left);
        assert_eq!(node.len, left + right - 1);
        node.children.iter().for_each(audit);
    }

    #[test]
    fn agrees_with_a_btree_and_stays_balanced() {
        let mut rng = fastrand::Rng::with_seed(1);
        let (mut tree, mut model) = (Ranked::default(), BTreeSet::new());
        for step in 0..3000 {
            let item = if step < 200 { step } else { rng.u16(..300) };
            if model.insert(item) {
                tree.insert(item);
            } else {
                model.remove(&item);
                tree.remove(&item);
            }
            audit(&tree);
            let rank = model.range(..item).count();
            assert_eq!(tree.partition_point(|other| *other < item), rank);
            assert_eq!(tree.get(rank), model.iter().nth(rank));
        }
    }
}
