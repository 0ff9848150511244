//! Events on their way from writers to subscribers.

use std::{
    fmt,
    future::poll_fn,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
    task::{Context, Poll, Waker},
    time::Duration,
};

use parking_lot::RwLock;

use super::{
    Event, Filter, Observer,
    channel::{Received, Receiver, Sender, channel},
};

/// The most events that a subscription can hold.
const MAX_CAPACITY: usize = 1 << 20;

#[derive(Default)]
pub(crate) struct Subscribers {
    are_any: AtomicBool,
    list: RwLock<Vec<(Filter, Sender<Event>)>>,
    /// Each with the address of its store.
    observers: RwLock<Vec<(usize, Arc<dyn Observer>)>>,
}

impl Subscribers {
    pub(crate) fn add(&self, filter: Filter, capacity: usize) -> Subscription {
        let (sender, receiver) = channel(capacity.min(MAX_CAPACITY));
        self.change(|list| list.push((filter, sender)));
        Subscription(receiver)
    }

    #[inline(always)]
    pub(crate) fn are_any(&self) -> bool {
        self.are_any.load(SeqCst)
    }

    /// Gives `wake_later` the tasks that wait for this event.
    pub(crate) fn publish(
        &self,
        key: &[u8],
        event: impl Fn(Vec<u8>) -> Event,
        mut wake_later: impl FnMut(Waker),
    ) {
        let mut has_closed_one = false;
        for (filter, sender) in self.list.read().iter() {
            has_closed_one |= sender.is_closed();
            if filter.matches(key) {
                sender.send(|| event(key.to_vec())).into_iter().for_each(&mut wake_later);
            }
        }
        if has_closed_one {
            self.change(|_| ());
        }
    }

    pub(crate) fn set_observing(&self, store: usize, observer: Arc<dyn Observer>, is_on: bool) {
        self.change(|_| {
            let mut observers = self.observers.write();
            observers.retain(|(_, other)| !Arc::ptr_eq(other, &observer));
            observers.extend(is_on.then_some((store, observer)));
        });
    }

    pub(crate) fn tell_observers(&self, store: usize, tell: impl Fn(&dyn Observer)) {
        self.observers.read().iter().filter(|it| it.0 == store).for_each(|it| tell(&*it.1));
    }

    /// Tells every subscriber that it may have missed an event. No lock may be held.
    pub(crate) fn announce_gap(&self) {
        let wakers = Vec::from_iter(self.list.read().iter().filter_map(|(_, it)| it.miss()));
        wakers.into_iter().for_each(Waker::wake);
    }

    /// It also forgets the subscriptions that have been dropped.
    fn change(&self, change: impl FnOnce(&mut Vec<(Filter, Sender<Event>)>)) {
        let mut list = self.list.write();
        list.retain(|(_, sender)| !sender.is_closed());
        change(&mut list);
        self.are_any.store(!list.is_empty() || !self.observers.read().is_empty(), SeqCst);
    }
}

/// The events of some keys. Dropping it unsubscribes.
///
/// When it is full, further events are dropped, and an [`Event::Missed`] stands in their place.
/// As an iterator it blocks for each event, and ends when the cache has been dropped.
#[must_use = "dropping it unsubscribes"]
pub struct Subscription(Receiver<Event>);

impl Subscription {
    /// The next event, if one is waiting.
    pub fn try_recv(&mut self) -> Option<Event> {
        self.0.try_recv().map(event)
    }

    /// Blocks for the next event. `None` once the cache has been dropped.
    pub fn recv(&mut self) -> Option<Event> {
        self.0.recv(None).map(event)
    }

    /// Blocks for the next event, for `timeout` at most. `None` if none came, or at once if it
    /// [is closed](Self::is_closed).
    pub fn recv_timeout(&mut self, timeout: Duration) -> Option<Event> {
        self.0.recv(Some(timeout)).map(event)
    }

    /// Whether the cache has been dropped, so that only the events already waiting are left.
    pub fn is_closed(&self) -> bool {
        self.0.is_closed()
    }

    /// The same events, for a task to await.
    pub fn into_stream(self) -> EventStream {
        EventStream(self)
    }
}

fn event(received: Received<Event>) -> Event {
    received.unwrap_or_else(Event::Missed)
}

impl Iterator for Subscription {
    type Item = Event;

    fn next(&mut self) -> Option<Event> {
        self.recv()
    }
}

impl fmt::Debug for Subscription {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Subscription").field("waiting", &self.0.len()).finish()
    }
}

/// A [`Subscription`] for a task, on any executor. With the feature `stream`, it is a `Stream`.
#[derive(Debug)]
#[must_use = "dropping it unsubscribes"]
pub struct EventStream(Subscription);

impl EventStream {
    /// The next event, or `None` once the cache has been dropped. Cancelling this loses no event.
    pub async fn recv(&mut self) -> Option<Event> {
        poll_fn(|context| self.poll_recv(context)).await
    }

    fn poll_recv(&mut self, context: &Context<'_>) -> Poll<Option<Event>> {
        self.0.0.poll_recv(context).map(|received| received.map(event))
    }
}

#[cfg(feature = "stream")]
impl futures_core::Stream for EventStream {
    type Item = Event;

    fn poll_next(self: std::pin::Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Event>> {
        self.get_mut().poll_recv(context)
    }
}
