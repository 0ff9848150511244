//! A reader-writer lock whose readers, while there is no writer, write nothing shared.
//!
//! A plain read lock costs two atomic writes to a cache line that every other reader also writes.
//! So after a run of reads with no write, the lock becomes *biased*: a reader then only puts the
//! lock's address in a flag of its own thread. A writer takes the plain lock, ends the bias, and
//! waits until no flag names this lock. This is the BRAVO scheme of Dice and Kogan.
//!
//! It is sound by Dekker's argument. The reader writes its flag and then reads the bias; the writer
//! writes the bias and then reads the flags; all four are `SeqCst`, so one of them sees the other.
//! `tests/biased_lock.rs` checks the orderings with loom.
//!
//! The safe twin is the plain lock alone, which is all that runs until the bias is set.
#![allow(unsafe_code)]

use std::{
    cell::UnsafeCell,
    ops::{Deref, DerefMut},
};

use super::lock_parts::{
    AtomicBool, AtomicU8, AtomicUsize, READS_FOR_BIAS, Relaxed, Release, RwLock, RwLockReadGuard,
    RwLockWriteGuard, SeqCst, all_reader_flags, assign_reader_flags, my_reader_flags, wait_while,
};

/// A lock around `T`. `header` is not locked: it fills what would be padding.
pub(crate) struct BiasedLock<T, H = ()> {
    lock: RwLock<()>,
    /// Changed only under the lock, and cleared only under the exclusive one.
    is_biased: AtomicBool,
    reads_since_write: AtomicU8,
    pub(crate) header: H,
    data: UnsafeCell<T>,
}

// SAFETY: as for any reader-writer lock, threads either share `&T` or have `&mut T` one at a time.
unsafe impl<T: Send + Sync, H: Sync> Sync for BiasedLock<T, H> {}

impl<T, H> BiasedLock<T, H> {
    #[inline]
    pub(crate) fn new(data: T, header: H) -> Self {
        let (lock, is_biased, reads_since_write) = Default::default();
        Self { lock, is_biased, reads_since_write, header, data: UnsafeCell::new(data) }
    }

    #[inline(always)]
    pub(crate) fn read(&self) -> ReadGuard<'_, T> {
        let held = match self.raise_flag(0).or_else(|| self.raise_flag(1)) {
            Some(flag) => Held::Flag { _flag: flag },
            None => Held::Lock { _lock: self.count_read(self.lock.read()) },
        };
        ReadGuard { data: &self.data, _held: held }
    }

    /// [`read`](Self::read), if that takes no waiting.
    #[inline(always)]
    pub(crate) fn try_read(&self) -> Option<ReadGuard<'_, T>> {
        let held = match self.raise_flag(0) {
            Some(flag) => Held::Flag { _flag: flag },
            None => Held::Lock { _lock: self.count_read(self.lock.try_read()?) },
        };
        Some(ReadGuard { data: &self.data, _held: held })
    }

    #[inline]
    pub(crate) fn write(&self) -> WriteGuard<'_, T> {
        let guard = self.lock.write();
        if self.is_biased.load(Relaxed) {
            self.end_bias();
        }
        self.exclusive(guard)
    }

    #[inline(always)]
    pub(crate) fn try_write(&self) -> Option<WriteGuard<'_, T>> {
        let guard = self.lock.try_write()?;
        (!self.is_biased.load(Relaxed) || self.try_end_bias()).then(|| self.exclusive(guard))
    }

    /// `None` if the lock is not biased, or this thread is using that flag for another lock.
    #[inline(always)]
    fn raise_flag(&self, which: usize) -> Option<RaisedFlag> {
        if !self.is_biased.load(Relaxed) {
            return None;
        }
        let flag = Some(&my_reader_flags()?[which]).filter(|flag| flag.load(Relaxed) == 0)?;
        flag.store(self.address(), SeqCst);
        let flag = RaisedFlag(flag);
        self.is_biased.load(SeqCst).then_some(flag)
    }

    #[inline(always)]
    fn count_read<'a>(&self, guard: RwLockReadGuard<'a, ()>) -> RwLockReadGuard<'a, ()> {
        match self.reads_since_write.load(Relaxed) {
            reads if reads < READS_FOR_BIAS => self.reads_since_write.store(reads + 1, Relaxed),
            _ => self.set_bias(),
        }
        guard
    }

    #[cold]
    fn set_bias(&self) {
        assign_reader_flags();
        // Readers that use a flag get the last writer's changes through this store.
        self.is_biased.store(true, Release);
    }

    #[inline(always)]
    fn exclusive<'a>(&'a self, guard: RwLockWriteGuard<'a, ()>) -> WriteGuard<'a, T> {
        self.reads_since_write.store(0, Relaxed);
        WriteGuard { data: &self.data, guard }
    }

    #[cold]
    fn end_bias(&self) {
        self.is_biased.store(false, SeqCst);
        wait_while(|| self.is_flagged());
    }

    #[cold]
    fn try_end_bias(&self) -> bool {
        self.is_biased.store(false, SeqCst);
        let is_read = self.is_flagged();
        if is_read {
            // The next writer must look for that reader too.
            self.is_biased.store(true, Release);
        }
        !is_read
    }

    fn is_flagged(&self) -> bool {
        all_reader_flags().any(|flag| flag.load(SeqCst) == self.address())
    }

    #[inline(always)]
    fn address(&self) -> usize {
        std::ptr::from_ref(self).addr()
    }
}

pub(crate) struct ReadGuard<'a, T> {
    data: &'a UnsafeCell<T>,
    _held: Held<'a>,
}

enum Held<'a> {
    Flag { _flag: RaisedFlag },
    Lock { _lock: RwLockReadGuard<'a, ()> },
}

struct RaisedFlag(&'static AtomicUsize);

impl Drop for RaisedFlag {
    #[inline(always)]
    fn drop(&mut self) {
        self.0.store(0, Release);
    }
}

impl<T> Deref for ReadGuard<'_, T> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        // SAFETY: a writer exists only while it holds the lock and has seen no flag name it. This
        // guard holds either the lock or such a flag.
        unsafe { &*self.data.get() }
    }
}

/// Made only by a thread that holds the lock alone, and has ended the bias with no reader left.
/// The bias cannot be set again until this is dropped.
pub(crate) struct WriteGuard<'a, T> {
    data: &'a UnsafeCell<T>,
    guard: RwLockWriteGuard<'a, ()>,
}

impl<T> WriteGuard<'_, T> {
    /// Hands the lock to whoever waits, who would otherwise lose it to a writer that comes again.
    pub(crate) fn unlock_fairly(self) {
        RwLockWriteGuard::unlock_fair(self.guard);
    }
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
