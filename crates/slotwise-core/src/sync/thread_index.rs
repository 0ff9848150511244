//! A small number for each live thread, to index state that no other thread writes, and the flags
//! that come with it for the biased lock.

use std::{
    cell::Cell,
    sync::atomic::{
        AtomicU64, AtomicUsize,
        Ordering::{Relaxed, SeqCst},
    },
};

use crossbeam_utils::CachePadded;

/// A number below [`ThreadIndex::COUNT`]. The first 64 live threads each own one; later ones share.
#[derive(Clone, Copy)]
pub(crate) struct ThreadIndex(usize);

const OWNED: usize = u64::BITS as usize;
const SHARED: usize = 16;

/// One bit for each index that a live thread owns.
static TAKEN: AtomicU64 = AtomicU64::new(0);

/// A thread has two, because a miss reads the ghost table under its partition's lock.
type ReaderFlags = [AtomicUsize; 2];

static READER_FLAGS: [CachePadded<ReaderFlags>; OWNED] =
    [const { CachePadded::new([const { AtomicUsize::new(0) }; 2]) }; OWNED];

thread_local! {
    /// `None` for a thread that owns no index.
    static FLAGS: Cell<Option<&'static ReaderFlags>> = const { Cell::new(None) };
    /// Past [`ThreadIndex::COUNT`] until the thread first asks.
    static INDEX: Cell<usize> = const { Cell::new(usize::MAX) };
    static LEASE: Lease = const { Lease };
}

impl ThreadIndex {
    pub(crate) const COUNT: usize = OWNED + SHARED;

    #[inline]
    pub(crate) fn current() -> Self {
        match INDEX.get() {
            index @ ..Self::COUNT => Self(index),
            _ => Self(assign()),
        }
    }

    /// This thread's index, if it has been given one that no other live thread has.
    #[inline(always)]
    pub(crate) fn if_owned() -> Option<Self> {
        Some(Self(INDEX.get())).filter(|index| index.0 < OWNED)
    }

    #[inline]
    pub(crate) fn get(self) -> usize {
        self.0
    }
}

#[cfg(not(shuttle))]
#[inline(always)]
pub(super) fn my_reader_flags() -> Option<&'static ReaderFlags> {
    FLAGS.get()
}

/// The flags of every thread that may have one raised.
#[cfg(not(shuttle))]
pub(super) fn all_reader_flags() -> impl Iterator<Item = &'static AtomicUsize> {
    let threads = u64::BITS - TAKEN.load(SeqCst).leading_zeros();
    READER_FLAGS[..threads as usize].iter().flat_map(|flags| flags.iter())
}

#[cold]
fn assign() -> usize {
    static SHARERS: AtomicUsize = AtomicUsize::new(0);
    let take_lowest_free = |taken: u64| Some(taken | taken.checked_add(1)?);
    // A thread that is already ending could not give an index back.
    let owned = LEASE.try_with(|_| TAKEN.fetch_update(SeqCst, SeqCst, take_lowest_free));
    let index = match owned {
        Ok(Ok(taken)) => taken.trailing_ones() as usize,
        _ => OWNED + SHARERS.fetch_add(1, Relaxed) % SHARED,
    };
    INDEX.set(index);
    FLAGS.set(READER_FLAGS.get(index).map(|flags| &**flags));
    index
}

/// Gives the thread's index back when the thread ends.
struct Lease;

impl Drop for Lease {
    fn drop(&mut self) {
        FLAGS.set(None);
        let index = INDEX.replace(OWNED);
        if index < OWNED {
            TAKEN.fetch_and(!(1 << index), SeqCst);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::{collections::HashSet, sync::Barrier, thread};

    use super::*;

    #[test]
    fn no_two_live_threads_own_one_index() {
        let all_have_asked = Barrier::new(2 * ThreadIndex::COUNT);
        let ask = || {
            let index = ThreadIndex::current().get();
            all_have_asked.wait();
            index
        };
        let indices: Vec<_> = thread::scope(|scope| {
            let threads: Vec<_> = (0..2 * ThreadIndex::COUNT).map(|_| scope.spawn(ask)).collect();
            threads.into_iter().map(|thread| thread.join().unwrap()).collect()
        });
        let mut owned = HashSet::new();
        for index in indices {
            assert!(index < ThreadIndex::COUNT && (index >= OWNED || owned.insert(index)));
        }
    }
}
