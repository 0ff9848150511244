use std::collections::VecDeque;
use std::fmt;
use std::ops::Range;

use super::{ALLOCATION, shown};

/// A Redis list: a sequence that is cheap to edit at both ends and to index.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct List(Box<Elements>);

#[derive(Clone, Debug, Default, PartialEq, Eq)]
struct Elements {
    deque: VecDeque<Box<[u8]>>,
    bytes: usize,
}

impl List {
    /// An empty list.
    pub fn new() -> Self {
        Self::default()
    }

    /// The number of elements.
    pub fn len(&self) -> usize {
        self.0.deque.len()
    }

    /// Whether there are no elements.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The element at an index, counted from the front.
    pub fn get(&self, index: usize) -> Option<&[u8]> {
        self.0.deque.get(index).map(|element| &**element)
    }

    /// Replaces the element at an index and returns the old one. Past the end it does nothing.
    pub fn set(&mut self, index: usize, element: impl AsRef<[u8]>) -> Option<Vec<u8>> {
        let element = element.as_ref();
        let old = std::mem::replace(self.0.deque.get_mut(index)?, element.into());
        self.0.bytes = self.0.bytes + element.len() - old.len();
        Some(old.into())
    }

    /// Adds an element at the front, which Redis calls the left.
    pub fn push_front(&mut self, element: impl AsRef<[u8]>) {
        self.insert(0, element.as_ref());
    }

    /// Adds an element at the back, which Redis calls the right.
    pub fn push_back(&mut self, element: impl AsRef<[u8]>) {
        self.insert(self.len(), element.as_ref());
    }

    /// Removes the first element.
    pub fn pop_front(&mut self) -> Option<Vec<u8>> {
        self.remove(0)
    }

    /// Removes the last element.
    pub fn pop_back(&mut self) -> Option<Vec<u8>> {
        self.remove(self.len().checked_sub(1)?)
    }

    /// Every element, front to back.
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = &[u8]> + ExactSizeIterator {
        self.range(0..self.len())
    }

    pub(crate) fn range(
        &self,
        indexes: Range<usize>,
    ) -> impl DoubleEndedIterator<Item = &[u8]> + ExactSizeIterator {
        self.0.deque.range(indexes).map(|element| &**element)
    }

    pub(crate) fn insert(&mut self, index: usize, element: &[u8]) {
        self.0.bytes += element.len();
        self.0.deque.insert(index, element.into());
    }

    /// Removes the elements at these indexes, which ascend, moving only the shorter side.
    pub(crate) fn remove_all(&mut self, indexes: &[usize]) {
        let indexes = &indexes[..indexes.partition_point(|&index| index < self.len())];
        let (Some(&first), Some(&last)) = (indexes.first(), indexes.last()) else { return };
        let Elements { deque, bytes } = &mut *self.0;
        let (mut removed, mut kept) = (indexes.iter().peekable(), first);
        for index in first..=last {
            if removed.next_if_eq(&&index).is_none() {
                deque.swap(kept, index);
                kept += 1;
            }
        }
        *bytes -= deque.drain(kept..=last).map(|element| element.len()).sum::<usize>();
        self.shrink();
    }

    /// Keeps only the elements at these indexes.
    pub(crate) fn trim(&mut self, keep: Range<usize>) {
        for _ in keep.end..self.len() {
            self.pop_back();
        }
        for _ in 0..keep.start.min(self.len()) {
            self.pop_front();
        }
    }

    fn remove(&mut self, index: usize) -> Option<Vec<u8>> {
        let old = self.0.deque.remove(index)?;
        self.0.bytes -= old.len();
        self.shrink();
        Some(old.into())
    }

    fn shrink(&mut self) {
        let len = self.len();
        if len < self.0.deque.capacity() / 4 {
            self.0.deque.shrink_to(len * 2);
        }
    }

    pub(super) fn weight(&self) -> usize {
        size_of::<Elements>() + self.len() * (size_of::<Box<[u8]>>() + ALLOCATION) + self.0.bytes
    }
}

impl<E: AsRef<[u8]>> FromIterator<E> for List {
    fn from_iter<I: IntoIterator<Item = E>>(elements: I) -> Self {
        let mut list = Self::new();
        list.extend(elements);
        list
    }
}

impl<E: AsRef<[u8]>> Extend<E> for List {
    fn extend<I: IntoIterator<Item = E>>(&mut self, elements: I) {
        for element in elements {
            self.push_back(element);
        }
    }
}

impl fmt::Debug for List {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.iter().map(shown)).finish()
    }
}
