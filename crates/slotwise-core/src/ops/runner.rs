//! Where the steps of a load run: on a blocked thread, in a task, or on a pool.

use std::{
    future::ready,
    pin::pin,
    task::{Context, Poll, Waker},
};

use super::{Keyspace, Load};

/// A part of a load that touches the keyspace.
pub type Step<V, S> = fn(&mut Load<V>, &S) -> Result<(), <S as Keyspace<V>>::Error>;

/// Runs the steps of loads. The loader itself always runs in the caller.
pub trait Runner<V> {
    /// What the steps are given.
    type Space: Keyspace<V>;

    /// Whether waiting for another caller's load blocks the thread.
    const BLOCKS: bool;

    /// The keyspace, if the caller may use it directly.
    fn space(&self) -> Option<&Self::Space>;

    /// Runs `step`.
    fn step(
        &self,
        load: &mut Load<V>,
        step: Step<V, Self::Space>,
    ) -> impl Future<Output = Result<(), <Self::Space as Keyspace<V>>::Error>> + Send;
}

/// Runs each step at once, on the calling thread.
#[derive(Debug)]
pub struct InPlace<'a, S, const BLOCKS: bool>(&'a S);

/// For a thread. Its futures are never pending: get their output with [`now`].
#[inline(always)]
pub fn blocking<S>(space: &S) -> InPlace<'_, S, true> {
    InPlace(space)
}

/// For a task whose keyspace does not block.
#[inline(always)]
pub fn in_task<S>(space: &S) -> InPlace<'_, S, false> {
    InPlace(space)
}

impl<V, S: Keyspace<V>, const BLOCKS: bool> Runner<V> for InPlace<'_, S, BLOCKS> {
    type Space = S;

    const BLOCKS: bool = BLOCKS;

    #[inline(always)]
    fn space(&self) -> Option<&S> {
        Some(self.0)
    }

    #[inline]
    fn step(
        &self,
        load: &mut Load<V>,
        step: Step<V, S>,
    ) -> impl Future<Output = Result<(), S::Error>> + Send {
        ready(step(load, self.0))
    }
}

/// The output of a future that blocks instead of waiting.
#[inline]
pub fn now<F: Future>(future: F) -> F::Output {
    match pin!(future).poll(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(output) => output,
        Poll::Pending => unreachable!("a blocking load never waits as a task does"),
    }
}
