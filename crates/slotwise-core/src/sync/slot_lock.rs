//! A reader-writer lock whose readers, while there is no writer, write nothing shared.
//!
//! A plain read lock costs two atomic writes to a line that every reader of the slot also writes.
//! So after a run of reads with no write, the lock becomes *biased*: a reader then only announces
//! itself in its thread's own seat. A writer takes the parking_lot lock, ends the bias, and waits
//! until no seat names this lock. This is the BRAVO scheme of Dice and Kogan.
//!
//! It is sound by Dekker's argument. The reader writes its seat and then reads the bias; the writer
//! writes the bias and then reads the seats; all four are `SeqCst`, so one of them sees the other.
//!
//! The safe twin is the parking_lot lock alone, which is all that runs until the bias is set.
#![allow(unsafe_code)]

use std::{
    cell::UnsafeCell,
    ops::{Deref, DerefMut},
    sync::atomic::{
        AtomicBool, AtomicU8, AtomicUsize,
        Ordering::{Relaxed, Release, SeqCst},
    },
    time::Duration,
};

use crossbeam_utils::{Backoff, CachePadded};
use parking_lot::{RwLock, RwLockReadGuard, RwLockWriteGuard};

use super::ThreadIndex;

/// Ending a bias costs a cache miss for each thread, so it takes this many reads to earn one.
const READS_FOR_BIAS: u8 = 32;

/// For each thread that owns an index, the address of the biased lock that it is reading, or zero.
static SEATS: [CachePadded<AtomicUsize>; ThreadIndex::OWNED] =
    [const { CachePadded::new(AtomicUsize::new(0)) }; ThreadIndex::OWNED];

/// A lock around `T`. `beside` is not locked: it fills what would be padding.
#[derive(Default)]
pub(crate) struct SlotLock<T, B> {
    lock: RwLock<()>,
    /// Changed only under the lock, and cleared only under the exclusive one.
    is_biased: AtomicBool,
    reads_since_write: AtomicU8,
    pub(crate) beside: B,
    data: UnsafeCell<T>,
}

// SAFETY: as for any reader-writer lock, threads either share `&T` or take turns with `&mut T`.
unsafe impl<T: Send + Sync, B: Sync> Sync for SlotLock<T, B> {}

impl<T, B> SlotLock<T, B> {
    /// Runs `f` with the lock shared.
    #[inline(always)]
    pub(crate) fn read<R>(&self, f: impl FnOnce(&T) -> R) -> R {
        let _guard = match self.take_seat() {
            Some(seat) => ReadGuard::Seated { _seat: seat },
            None => ReadGuard::Locked { _lock: self.lock_shared() },
        };
        // SAFETY: a writer exists only while it holds the lock and has seen every seat leave it,
        // and until this returns, we hold either the lock or a seat.
        f(unsafe { &*self.data.get() })
    }

    #[inline(always)]
    pub(crate) fn write(&self) -> WriteGuard<'_, T> {
        let guard = self.lock.write();
        if self.is_biased.load(Relaxed) {
            self.wait_for_seated_readers();
        }
        self.exclusive(guard)
    }

    #[inline(always)]
    pub(crate) fn try_write(&self) -> Option<WriteGuard<'_, T>> {
        let guard = self.lock.try_write()?;
        (!self.is_biased.load(Relaxed) || self.try_end_bias()).then(|| self.exclusive(guard))
    }

    /// Hands the lock to whoever waits, who would otherwise lose it to a writer that comes again.
    pub(crate) fn unlock_fairly(&self, guard: WriteGuard<'_, T>) {
        RwLockWriteGuard::unlock_fair(guard._guard);
    }

    #[inline(always)]
    fn take_seat(&self) -> Option<Seat> {
        if !self.is_biased.load(Relaxed) {
            return None;
        }
        // The seat is in use if this is a closure of one cache reading another.
        let seat =
            Some(&SEATS[ThreadIndex::if_owned()?.get()]).filter(|seat| seat.load(Relaxed) == 0)?;
        seat.store(self.address(), SeqCst);
        let seat = Seat(seat);
        self.is_biased.load(SeqCst).then_some(seat)
    }

    #[inline]
    fn lock_shared(&self) -> RwLockReadGuard<'_, ()> {
        let guard = self.lock.read();
        match self.reads_since_write.load(Relaxed) {
            reads @ ..READS_FOR_BIAS => self.reads_since_write.store(reads + 1, Relaxed),
            _ => self.offer_seats(),
        }
        guard
    }

    #[cold]
    fn offer_seats(&self) {
        // A thread is given its index, and with it a seat, when it first asks.
        ThreadIndex::current();
        // Seated readers get the last writer's changes through this store.
        self.is_biased.store(true, Release);
    }

    #[inline(always)]
    fn exclusive<'a>(&'a self, guard: RwLockWriteGuard<'a, ()>) -> WriteGuard<'a, T> {
        self.reads_since_write.store(0, Relaxed);
        WriteGuard { data: &self.data, _guard: guard }
    }

    #[cold]
    fn wait_for_seated_readers(&self) {
        self.is_biased.store(false, SeqCst);
        let backoff = Backoff::new();
        while self.has_seated_reader() {
            // A reader's closure may be slow, and leaving a seat wakes nobody.
            if backoff.is_completed() {
                std::thread::sleep(Duration::from_micros(20));
            } else {
                backoff.snooze();
            }
        }
    }

    #[cold]
    fn try_end_bias(&self) -> bool {
        self.is_biased.store(false, SeqCst);
        let is_read = self.has_seated_reader();
        if is_read {
            // The next writer must look for that reader too.
            self.is_biased.store(true, Release);
        }
        !is_read
    }

    fn has_seated_reader(&self) -> bool {
        ThreadIndex::owned().any(|thread| SEATS[thread.get()].load(SeqCst) == self.address())
    }

    #[inline(always)]
    fn address(&self) -> usize {
        std::ptr::from_ref(self).addr()
    }
}

enum ReadGuard<'a> {
    Seated { _seat: Seat },
    Locked { _lock: RwLockReadGuard<'a, ()> },
}

struct Seat(&'static AtomicUsize);

impl Drop for Seat {
    #[inline(always)]
    fn drop(&mut self) {
        self.0.store(0, Release);
    }
}

/// Made only by a thread that holds the lock alone, and has seen the bias off with no reader seated.
/// The bias cannot be set again until this is dropped.
pub(crate) struct WriteGuard<'a, T> {
    data: &'a UnsafeCell<T>,
    _guard: RwLockWriteGuard<'a, ()>,
}

impl<T> Deref for WriteGuard<'_, T> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        // SAFETY: while this guard lives, no other thread reaches the data.
        unsafe { &*self.data.get() }
    }
}

impl<T> DerefMut for WriteGuard<'_, T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: as above, and `&mut self` rules out a second borrow through this guard.
        unsafe { &mut *self.data.get() }
    }
}

#[cfg(test)]
mod tests {
    use std::thread;

    use super::*;

    fn biased() -> SlotLock<(u64, u64), ()> {
        let lock = SlotLock::default();
        (0..=READS_FOR_BIAS).for_each(|_| lock.read(|_| ()));
        assert!(lock.is_biased.load(Relaxed));
        lock
    }

    #[test]
    fn a_seated_reader_keeps_writers_out_as_the_plain_lock_does() {
        let (lock, twin) = (biased(), RwLock::new(()));
        let can_write = || (lock.try_write().is_some(), twin.try_write().is_some());
        lock.read(|_| {
            let _reading = twin.read();
            assert_eq!(lock.lock.is_locked(), ThreadIndex::if_owned().is_none());
            assert_eq!([can_write(), can_write()], [(false, false); 2]);
        });
        assert_eq!(can_write(), (true, true));
    }

    #[test]
    fn reading_a_second_lock_keeps_the_seat_of_the_first() {
        let (outer, inner) = (biased(), biased());
        outer.read(|_| {
            inner.read(|_| assert!(inner.try_write().is_none()));
            assert!(outer.try_write().is_none());
        });
    }

    #[test]
    fn readers_never_see_half_a_write() {
        let lock = biased();
        thread::scope(|scope| {
            for _ in 0..3 {
                scope.spawn(|| {
                    for step in 1..=100_000 {
                        lock.read(|(a, b)| assert_eq!(a, b));
                        if step % 200 == 0 {
                            let mut pair = lock.write();
                            pair.0 += 1;
                            thread::yield_now();
                            pair.1 += 1;
                        }
                    }
                });
            }
        });
        assert_eq!(*lock.write(), (1500, 1500));
    }
}
