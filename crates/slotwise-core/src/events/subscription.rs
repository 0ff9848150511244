//! Bounded channels from writers to subscribers. A writer never waits for one.

use std::{
    fmt,
    sync::{
        Arc, Weak,
        atomic::{AtomicBool, AtomicU64, Ordering::SeqCst},
    },
    time::Duration,
};

use crossbeam_channel::{Receiver, Sender};
use parking_lot::RwLock;

use super::{Event, Filter};

/// The most events that a subscription can hold. Their room is allocated at once.
const MAX_CAPACITY: usize = 1 << 20;

/// An event, and how many were dropped just before it.
type Message = (u64, Event);

#[derive(Default)]
pub(crate) struct Subscribers(Arc<List>);

#[derive(Default)]
struct List {
    is_occupied: AtomicBool,
    subscribers: RwLock<Vec<Subscriber>>,
}

struct Subscriber {
    filter: Filter,
    sender: Sender<Message>,
    missed: Arc<AtomicU64>,
}

impl Subscribers {
    pub(crate) fn add(&self, filter: Filter, capacity: usize) -> Subscription {
        let (sender, receiver) = crossbeam_channel::bounded(capacity.clamp(1, MAX_CAPACITY));
        let missed = Arc::<AtomicU64>::default();
        let mut subscribers = self.0.subscribers.write();
        subscribers.push(Subscriber { filter, sender, missed: missed.clone() });
        self.0.is_occupied.store(true, SeqCst);
        Subscription { receiver, missed, after_gap: None, list: Arc::downgrade(&self.0) }
    }

    #[inline(always)]
    pub(crate) fn are_any(&self) -> bool {
        self.0.is_occupied.load(SeqCst)
    }

    #[inline(always)]
    pub(crate) fn publish(&self, key: &[u8], event: impl Fn(Vec<u8>) -> Event) {
        if self.are_any() {
            self.send(key, event);
        }
    }

    #[cold]
    fn send(&self, key: &[u8], event: impl Fn(Vec<u8>) -> Event) {
        let subscribers = self.0.subscribers.read();
        for Subscriber { sender, missed, .. } in
            subscribers.iter().filter(|it| it.filter.matches(key))
        {
            let gap = missed.swap(0, SeqCst);
            // Asking first saves copying the key for a subscriber that has stopped reading.
            if sender.is_full() || sender.try_send((gap, event(key.to_vec()))).is_err() {
                missed.fetch_add(gap + 1, SeqCst);
            }
        }
    }
}

/// The events of some keys. Dropping it unsubscribes.
///
/// When it is full, further events are dropped, and an [`Event::Missed`] stands in their place.
/// As an iterator it blocks for each event, and ends when the cache has been dropped.
#[must_use = "dropping it unsubscribes"]
pub struct Subscription {
    receiver: Receiver<Message>,
    missed: Arc<AtomicU64>,
    /// The event behind a gap that has just been reported.
    after_gap: Option<Event>,
    list: Weak<List>,
}

impl Subscription {
    /// The next event, if one is waiting.
    pub fn try_recv(&mut self) -> Option<Event> {
        // Polling a quiet subscription must not get in the writers' way.
        let is_quiet =
            self.after_gap.is_none() && self.receiver.is_empty() && self.missed.load(SeqCst) == 0;
        if is_quiet { None } else { self.receive(|_| None) }
    }

    /// Blocks for the next event. `None` once the cache has been dropped.
    pub fn recv(&mut self) -> Option<Event> {
        self.receive(|receiver| receiver.recv().ok())
    }

    /// Blocks for the next event, for `timeout` at most. `None` if none came, or at once if it
    /// [is closed](Self::is_closed).
    pub fn recv_timeout(&mut self, timeout: Duration) -> Option<Event> {
        self.receive(|receiver| receiver.recv_timeout(timeout).ok())
    }

    /// Whether the cache has been dropped, so that only the events already waiting are left.
    pub fn is_closed(&self) -> bool {
        self.list.strong_count() == 0
    }

    fn receive(
        &mut self,
        wait: impl FnOnce(&Receiver<Message>) -> Option<Message>,
    ) -> Option<Event> {
        if self.after_gap.is_some() {
            return self.after_gap.take();
        }
        let (gap, event) = match self.receiver.try_recv() {
            Ok(message) => message,
            Err(_) => match self.last_gap() {
                0 => wait(&self.receiver)?,
                gap => return Some(Event::Missed(gap)),
            },
        };
        if gap == 0 {
            return Some(event);
        }
        self.after_gap = Some(event);
        Some(Event::Missed(gap))
    }

    /// The events dropped since the last one that was sent.
    fn last_gap(&self) -> u64 {
        // A writer that found the channel full may not have counted its event yet: wait it out.
        let list = self.list.upgrade();
        let _no_writers = list.as_ref().map(|list| list.subscribers.write());
        if self.receiver.is_empty() { self.missed.swap(0, SeqCst) } else { 0 }
    }
}

impl Iterator for Subscription {
    type Item = Event;

    fn next(&mut self) -> Option<Event> {
        self.recv()
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        if let Some(list) = self.list.upgrade() {
            let mut subscribers = list.subscribers.write();
            subscribers.retain(|subscriber| !Arc::ptr_eq(&subscriber.missed, &self.missed));
            list.is_occupied.store(!subscribers.is_empty(), SeqCst);
        }
    }
}

impl fmt::Debug for Subscription {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Subscription").field("waiting", &self.receiver.len()).finish()
    }
}
