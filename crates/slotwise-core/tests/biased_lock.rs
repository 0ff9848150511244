//! Runs the biased lock's own code on loom's atomics, in every order that its orderings allow.
//!
//! Loom takes a `SeqCst` access for no more than acquire and release, but does model fences. So the
//! atomics here put a fence between a `SeqCst` store and what follows, as processors do.

// Each model is a module that holds the lock's source beside its own `lock_parts`.
#![allow(clippy::duplicate_mod)]

use loom::sync::atomic::{self, Ordering};

macro_rules! fenced {
    ($name:ident, $type:ty) => {
        #[derive(Default)]
        struct $name(atomic::$name);

        impl $name {
            fn load(&self, order: Ordering) -> $type {
                self.0.load(order)
            }

            fn store(&self, value: $type, order: Ordering) {
                self.0.store(value, order);
                if order == Ordering::SeqCst {
                    atomic::fence(order);
                }
            }
        }
    };
}
fenced!(AtomicBool, bool);
fenced!(AtomicUsize, usize);

/// Loom's lock, with parking_lot's methods.
#[derive(Default)]
struct RwLock<T>(loom::sync::RwLock<T>);
struct RwLockWriteGuard<'a, T>(#[allow(dead_code)] loom::sync::RwLockWriteGuard<'a, T>);

impl<T> RwLock<T> {
    fn read(&self) -> loom::sync::RwLockReadGuard<'_, T> {
        self.0.read().unwrap()
    }

    fn try_read(&self) -> Option<loom::sync::RwLockReadGuard<'_, T>> {
        self.0.try_read().ok()
    }

    fn write(&self) -> RwLockWriteGuard<'_, T> {
        RwLockWriteGuard(self.0.write().unwrap())
    }

    fn try_write(&self) -> Option<RwLockWriteGuard<'_, T>> {
        self.0.try_write().ok().map(RwLockWriteGuard)
    }
}

impl<T> RwLockWriteGuard<'_, T> {
    fn unlock_fair(self) {}
}

const THREADS: usize = 3;

loom::lazy_static! {
    static ref READER_FLAGS: [[AtomicUsize; 2]; THREADS] = Default::default();
}

loom::thread_local! {
    static THREAD: std::cell::Cell<usize> = Default::default();
}

macro_rules! model {
    ($name:ident, Release = $release:ident, SeqCst = $sequential:ident $(, #[$fails:meta])?) => {
        #[path = "../src/sync"]
        mod $name {
            #[allow(dead_code, clippy::absurd_extreme_comparisons)]
            mod biased_lock;

            #[allow(non_upper_case_globals)]
            mod lock_parts {
                pub(super) use loom::sync::{RwLockReadGuard, atomic::{AtomicU8, Ordering::Relaxed}};

                pub(super) use crate::{AtomicBool, AtomicUsize, RwLock, RwLockWriteGuard};
                use crate::{Ordering, READER_FLAGS, THREAD};

                pub const Release: Ordering = Ordering::$release;
                pub const SeqCst: Ordering = Ordering::$sequential;
                pub const READS_FOR_BIAS: u8 = 0;

                pub fn assign_reader_flags() {}

                pub(super) fn my_reader_flags() -> Option<&'static [AtomicUsize; 2]> {
                    READER_FLAGS.get(THREAD.with(|thread| thread.get()))
                }

                pub(super) fn all_reader_flags() -> impl Iterator<Item = &'static AtomicUsize> {
                    READER_FLAGS.iter().flatten()
                }

                pub fn wait_while(is_busy: impl Fn() -> bool) {
                    while is_busy() {
                        loom::thread::yield_now();
                    }
                }
            }

            #[test]
            $(#[$fails])?
            fn no_read_races_a_write() {
                use biased_lock::BiasedLock;
                type Lock = BiasedLock<loom::cell::Cell<u8>>;
                let read: fn(&Lock) = |lock| _ = lock.read().get();
                let try_read: fn(&Lock) = |lock| _ = lock.try_read().map(|it| it.get());
                let write: fn(&Lock) = |lock| lock.write().set(1);
                let try_twice: fn(&Lock) = |lock| (0..2).for_each(|_| _ = lock.try_write().map(|it| it.set(1)));
                // The read sets the bias again, for a reader that then takes no lock.
                let write_and_read: fn(&Lock) = |lock| {
                    lock.write().set(1);
                    lock.read().get();
                };
                for calls in [[read, write], [try_read, write], [read, try_twice], [read, write_and_read]] {
                    crate::explore(move || Lock::new(loom::cell::Cell::new(0), ()), read, calls);
                }
            }
        }
    };
}

model!(as_written, Release = Release, SeqCst = SeqCst);
model!(all_relaxed, Release = Relaxed, SeqCst = Relaxed, #[should_panic = "Causality violation"]);
model!(without_release, Release = Relaxed, SeqCst = SeqCst, #[should_panic = "Causality violation"]);

/// Biases a new lock, and races the calls on it. Loom's cell fails if two accesses are unordered.
fn explore<L: 'static>(
    new: impl Fn() -> L + Send + Sync + 'static,
    bias: fn(&L),
    calls: [fn(&L); 2],
) {
    loom::model(move || {
        let lock = std::rc::Rc::new(new());
        READER_FLAGS[0][0].load(Ordering::Relaxed);
        bias(&lock);
        let threads = [1, 2].map(|number| {
            let lock = lock.clone();
            loom::thread::spawn(move || {
                THREAD.with(|thread| thread.set(number));
                calls[number - 1](&lock);
            })
        });
        threads.into_iter().for_each(|thread| thread.join().unwrap());
    });
}
