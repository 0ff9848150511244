//! Shuttle's locks behind the part of parking_lot's interface that the store uses.
#![allow(missing_docs, missing_debug_implementations)]

use std::{
    ops::{Deref, DerefMut},
    sync::{LazyLock, PoisonError, TryLockError, TryLockResult},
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

/// Made on first use: each schedule builds a store, and touches a handful of its 16384 slots.
pub(crate) struct SlotLock<T, B> {
    lock: LazyLock<Box<sync::RwLock<T>>>,
    pub(crate) beside: B,
}

impl<T: Default, B: Default> Default for SlotLock<T, B> {
    fn default() -> Self {
        Self { lock: LazyLock::new(Box::default), beside: B::default() }
    }
}

impl<T, B> SlotLock<T, B> {
    pub(crate) fn read<R>(&self, f: impl FnOnce(&T) -> R) -> R {
        f(&self.lock.read().unwrap_or_else(PoisonError::into_inner))
    }

    pub(crate) fn write(&self) -> sync::RwLockWriteGuard<'_, T> {
        self.lock.write().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn try_write(&self) -> Option<sync::RwLockWriteGuard<'_, T>> {
        unless_busy(self.lock.try_write())
    }

    pub(crate) fn unlock_fairly(&self, guard: sync::RwLockWriteGuard<'_, T>) {
        drop(guard);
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
