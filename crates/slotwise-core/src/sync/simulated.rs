//! Shuttle's locks behind the part of parking_lot's interface that the store uses.
#![allow(missing_docs, missing_debug_implementations)]

use std::{
    ops::{Deref, DerefMut},
    sync::{OnceLock, PoisonError, TryLockError, TryLockResult},
    time::Duration,
};

use shuttle::sync;

fn unless_busy<G>(attempt: TryLockResult<G>) -> Option<G> {
    match attempt {
        Ok(guard) => Some(guard),
        Err(TryLockError::Poisoned(poisoned)) => Some(poisoned.into_inner()),
        Err(TryLockError::WouldBlock) => None,
    }
}

/// The lock is made on first use: a split makes many partitions, and a test touches a handful.
pub(crate) struct BiasedLock<T, H = ()> {
    lock: OnceLock<Box<sync::RwLock<T>>>,
    initial: std::sync::Mutex<Option<T>>,
    pub(crate) header: H,
}

pub(crate) type ReadGuard<'a, T> = sync::RwLockReadGuard<'a, T>;

pub(crate) struct WriteGuard<'a, T>(sync::RwLockWriteGuard<'a, T>);

impl<T, H> BiasedLock<T, H> {
    pub(crate) fn new(data: T, header: H) -> Self {
        Self { lock: OnceLock::new(), initial: Some(data).into(), header }
    }

    pub(crate) fn read(&self) -> ReadGuard<'_, T> {
        self.lock().read().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn try_read(&self) -> Option<ReadGuard<'_, T>> {
        unless_busy(self.lock().try_read())
    }

    pub(crate) fn write(&self) -> WriteGuard<'_, T> {
        WriteGuard(self.lock().write().unwrap_or_else(PoisonError::into_inner))
    }

    pub(crate) fn try_write(&self) -> Option<WriteGuard<'_, T>> {
        unless_busy(self.lock().try_write()).map(WriteGuard)
    }

    fn lock(&self) -> &sync::RwLock<T> {
        let initial = || self.initial.lock().unwrap().take().expect("it is taken once");
        self.lock.get_or_init(|| Box::new(sync::RwLock::new(initial())))
    }
}

impl<T> WriteGuard<'_, T> {
    pub(crate) fn unlock_fairly(self) {}
}

impl<T> Deref for WriteGuard<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

impl<T> DerefMut for WriteGuard<'_, T> {
    fn deref_mut(&mut self) -> &mut T {
        &mut self.0
    }
}

#[derive(Default)]
pub struct Mutex<T>(sync::Mutex<T>);

/// Empty only while a [`Condvar`] waits with it.
pub struct MutexGuard<'a, T>(Option<sync::MutexGuard<'a, T>>);

impl<T> Mutex<T> {
    pub fn new(value: T) -> Self {
        Self(sync::Mutex::new(value))
    }

    pub fn lock(&self) -> MutexGuard<'_, T> {
        MutexGuard(Some(self.0.lock().unwrap_or_else(PoisonError::into_inner)))
    }

    /// No time passes in a simulation, so this waits for as long as it takes.
    pub fn try_lock_for(&self, _: std::time::Duration) -> Option<MutexGuard<'_, T>> {
        Some(self.lock())
    }

    pub fn try_lock(&self) -> Option<MutexGuard<'_, T>> {
        unless_busy(self.0.try_lock()).map(|guard| MutexGuard(Some(guard)))
    }
}

impl<T> Deref for MutexGuard<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        self.0.as_ref().expect("locked")
    }
}

impl<T> DerefMut for MutexGuard<'_, T> {
    fn deref_mut(&mut self) -> &mut T {
        self.0.as_mut().expect("locked")
    }
}

#[derive(Default)]
pub struct Condvar(sync::Condvar);

impl Condvar {
    pub fn wait<T>(&self, guard: &mut MutexGuard<'_, T>) {
        guard.0 =
            guard.0.take().map(|held| self.0.wait(held).unwrap_or_else(PoisonError::into_inner));
    }

    /// Simulated time never runs out.
    pub fn wait_for<T>(&self, guard: &mut MutexGuard<'_, T>, _: Duration) {
        self.wait(guard);
    }

    pub fn notify_all(&self) {
        self.0.notify_all();
    }
}
