//! Delays the `Drop` of values until a remote call or a move has released its locks.
//!
//! A value's `Drop` may call the client. In the middle of a remote call that would wait for a lock
//! that this thread holds, or abort the call's own WATCH.

use std::{
    any::Any,
    cell::RefCell,
    panic::{AssertUnwindSafe, catch_unwind, resume_unwind},
    thread,
};

use parking_lot::Mutex;

type Values = Box<dyn Any + Send>;

thread_local! {
    /// `Some` while this thread is inside a [`DropScope`].
    static DELAYED: RefCell<Option<Vec<Values>>> = const { RefCell::new(None) };
}

/// Collects what this thread gives to [`drop_later`]. The outermost scope drops it all at its end.
pub(crate) struct DropScope {
    is_outermost: bool,
}

impl DropScope {
    pub fn begin() -> Self {
        let begin = |delayed: &RefCell<Option<_>>| {
            let mut delayed = delayed.borrow_mut();
            let is_outermost = delayed.is_none();
            delayed.get_or_insert_with(Vec::new);
            is_outermost
        };
        // The list is gone while a thread's other locals are being dropped.
        Self { is_outermost: DELAYED.try_with(begin).unwrap_or(false) }
    }
}

impl Drop for DropScope {
    fn drop(&mut self) {
        if !self.is_outermost {
            return;
        }
        let mut first_panic = None;
        for values in DELAYED.take().unwrap_or_default() {
            first_panic = first_panic.or(catch_unwind(AssertUnwindSafe(|| drop(values))).err());
        }
        if let Some(panic) = first_panic.filter(|_| !thread::panicking()) {
            resume_unwind(panic);
        }
    }
}

/// Drops `values` when this thread's [`DropScope`] ends, or now if there is none.
pub(crate) fn drop_later(values: impl Any + Send) {
    let mut values: Option<Values> = Some(Box::new(values));
    _ = DELAYED.try_with(|it| it.borrow_mut().as_mut().map(|list| list.extend(values.take())));
}

/// A list whose remaining items go to [`drop_later`], even after an error or a panic.
pub(crate) struct DroppedLater<T: Send + 'static>(pub Vec<T>);

impl<T: Send> Drop for DroppedLater<T> {
    fn drop(&mut self) {
        if !self.0.is_empty() {
            drop_later(std::mem::take(&mut self.0));
        }
    }
}

/// A [`DropScope`] for a call that may go on in another thread. Its values go when it does.
#[derive(Default)]
pub(crate) struct Garbage(Mutex<Vec<Values>>);

impl Garbage {
    /// Keeps what `f` gives to [`drop_later`], even if it panics.
    pub fn collect<R>(&self, f: impl FnOnce() -> R) -> R {
        struct Collecting<'a>(&'a Garbage, Option<Vec<Values>>);
        impl Drop for Collecting<'_> {
            fn drop(&mut self) {
                let collected = DELAYED.try_with(|it| it.replace(self.1.take())).ok().flatten();
                self.0.0.lock().extend(collected.into_iter().flatten());
            }
        }
        let outer = DELAYED.try_with(|it| it.replace(Some(Vec::new()))).ok().flatten();
        let _collecting = Collecting(self, outer);
        f()
    }
}

impl Drop for Garbage {
    fn drop(&mut self) {
        let _one_panic_stops_no_other_drop = DropScope::begin();
        self.0.get_mut().drain(..).for_each(drop_later);
    }
}
