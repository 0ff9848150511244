//! The removal listener's calls, as a queue for a task.

use std::{
    fmt,
    future::poll_fn,
    task::{Context, Poll, Waker},
};

use super::{
    Cause,
    channel::{Receiver, channel},
};

/// What [`Removals`] delivers.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Removal<V> {
    /// This key's value has left the cache, for this reason.
    Left(Vec<u8>, V, Cause),
    /// This many removals were dropped here, because the queue was full.
    Missed(u64),
}

/// The values that leave a cache, for a task that awaits something for each of them.
///
/// It works on any executor. With the feature `stream`, it is a `Stream`.
#[must_use = "dropping it discards the removals"]
pub struct Removals<V>(Receiver<Removal<V>>);

impl<V: Clone + Send + 'static> Removals<V> {
    /// A listener to give to `on_removal`, and the queue that it fills with clones of the values.
    ///
    /// The queue holds `capacity` removals, and at least one. A writer never waits for it: when it
    /// is full, further removals are dropped, and a [`Removal::Missed`] stands in their place.
    pub fn channel(capacity: usize) -> (impl Fn(&[u8], &V, Cause) + Send + Sync + 'static, Self) {
        let (sender, receiver) = channel(capacity);
        let listener = move |key: &[u8], value: &V, cause| {
            // The clone is made, and if need be dropped, with no lock held.
            let mut value = Some(value.clone());
            let removal = || Removal::Left(key.to_vec(), value.take().expect("sent once"), cause);
            sender.send(removal).into_iter().for_each(Waker::wake);
        };
        (listener, Self(receiver))
    }
}

impl<V> Removals<V> {
    /// The next removal, or `None` once the cache has been dropped. Cancelling this loses none.
    pub async fn recv(&mut self) -> Option<Removal<V>> {
        poll_fn(|context| self.poll_recv(context)).await
    }

    /// The next removal, if one is waiting.
    pub fn try_recv(&mut self) -> Option<Removal<V>> {
        Some(self.0.try_recv()?.unwrap_or_else(Removal::Missed))
    }

    fn poll_recv(&mut self, context: &Context<'_>) -> Poll<Option<Removal<V>>> {
        self.0.poll_recv(context).map(|received| Some(received?.unwrap_or_else(Removal::Missed)))
    }
}

#[cfg(feature = "stream")]
impl<V> futures_core::Stream for Removals<V> {
    type Item = Removal<V>;

    fn poll_next(
        self: std::pin::Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Removal<V>>> {
        self.get_mut().poll_recv(context)
    }
}

impl<V> fmt::Debug for Removals<V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Removals").field("waiting", &self.0.len()).finish()
    }
}
