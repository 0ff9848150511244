//! Where the steps of a load run: on a blocked thread, in a task, or over a network.

use std::{
    future::ready,
    pin::pin,
    task::{Context, Poll, Waker},
};

use super::{Keyspace, Load, get};
use crate::Key;

/// Runs the steps of loads. The loader itself always runs in the caller.
pub trait Runner<V> {
    /// Why a slot could not be reached.
    type Error;

    /// Whether waiting blocks the thread.
    const BLOCKS: bool;

    /// Reads a key, unless that would mean waiting.
    fn get_at_once(&self, key: &impl Key) -> Result<Option<Option<V>>, Self::Error>;

    /// Runs [`Load::claim`], and does the same for any remote keys.
    fn claim(&self, load: &mut Load<V>) -> impl Future<Output = Result<(), Self::Error>> + Send;

    /// Runs [`Load::land`], and does the same for any remote keys.
    fn land(&self, load: &mut Load<V>) -> impl Future<Output = Result<(), Self::Error>> + Send;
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

impl<V, S, const BLOCKS: bool> Runner<V> for InPlace<'_, S, BLOCKS>
where
    V: Clone + Send + Sync + 'static,
    S: Keyspace<V>,
{
    type Error = S::Error;

    const BLOCKS: bool = BLOCKS;

    #[inline(always)]
    fn get_at_once(&self, key: &impl Key) -> Result<Option<Option<V>>, S::Error> {
        get(self.0, key).map(Some)
    }

    fn claim(&self, load: &mut Load<V>) -> impl Future<Output = Result<(), S::Error>> + Send {
        ready(load.claim(self.0))
    }

    fn land(&self, load: &mut Load<V>) -> impl Future<Output = Result<(), S::Error>> + Send {
        ready(load.land(self.0))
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
