//! A FIFO of handles that knows their total weight.
//!
//! It is a list of short runs, so it never copies itself to grow, and holds no memory to spare.

use std::{collections::VecDeque, mem};

use super::Handle;

/// The handles of a full run.
const RUN: usize = 256;

#[derive(Default)]
pub(super) struct Queue {
    /// The oldest run, of which `popped` have left.
    front: Vec<Handle>,
    popped: usize,
    middle: VecDeque<Vec<Handle>>,
    back: Vec<Handle>,
    len: usize,
    weight: u64,
}

impl Queue {
    #[inline]
    pub(super) fn len(&self) -> usize {
        self.len
    }

    #[inline]
    pub(super) fn weight(&self) -> u64 {
        self.weight
    }

    #[inline(always)]
    pub(super) fn push(&mut self, handle: Handle) {
        if self.back.len() == RUN {
            self.close_run();
        }
        self.back.push(handle);
        self.len += 1;
        self.weight += handle.weight();
    }

    #[inline(always)]
    pub(super) fn pop(&mut self) -> Option<Handle> {
        if self.popped == self.front.len() {
            self.open_run();
        }
        let handle = *self.front.get(self.popped)?;
        self.popped += 1;
        self.len -= 1;
        self.weight -= handle.weight();
        Some(handle)
    }

    /// The next handles to come out, unless their run ends among them.
    #[inline(always)]
    pub(super) fn front<const N: usize>(&self) -> Option<&[Handle; N]> {
        self.front.get(self.popped..)?.first_chunk()
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = Handle> {
        let middle = self.middle.iter().flatten();
        self.front[self.popped..].iter().chain(middle).chain(&self.back).copied()
    }

    /// It moves whole runs, and no single handle.
    pub(super) fn append(&mut self, mut other: Self) {
        other.front.drain(..other.popped);
        let runs = [mem::take(&mut self.back), other.front].into_iter().chain(other.middle);
        self.middle.extend(runs.filter(|run| !run.is_empty()));
        self.back = other.back;
        self.len += other.len;
        self.weight += other.weight;
    }

    #[cold]
    fn close_run(&mut self) {
        self.middle.push_back(mem::replace(&mut self.back, Vec::with_capacity(RUN)));
    }

    #[cold]
    fn open_run(&mut self) {
        self.popped = 0;
        self.front.clear();
        match self.middle.pop_front() {
            Some(run) => self.front = run,
            None => mem::swap(&mut self.front, &mut self.back),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Slot, key::Position, table::Stamp};

    #[test]
    fn is_a_fifo_at_every_length() {
        let (mut queue, mut twin) = (Queue::default(), VecDeque::new());
        let mut hashes = 0..;
        for (pushes, pops) in [(0, 1), (3, 2), (RUN, 5), (3 * RUN + 1, RUN), (9, 4 * RUN), (2, 1)] {
            let mut other = Queue::default();
            for (count, hash) in hashes.by_ref().take(pushes).enumerate() {
                let half = if count < pushes / 2 { &mut queue } else { &mut other };
                half.push(Handle::new(Position::new(Slot::FIRST, hash), Stamp::default(), 4));
                twin.push_back(hash);
            }
            queue.append(other);
            (0..pops).for_each(|_| assert_eq!(queue.pop().map(Handle::hash), twin.pop_front()));
            assert!(queue.iter().map(Handle::hash).eq(twin.iter().copied()));
            assert_eq!((queue.len(), queue.weight()), (twin.len(), 4 * twin.len() as u64));
        }
    }
}
