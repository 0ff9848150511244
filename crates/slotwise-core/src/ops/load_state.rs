//! The one engine behind every loader: the state of a load of one key or many, and its steps.
//!
//! A caller first loads the keys that nobody else is loading, and only then waits for the others,
//! so two batches never wait for each other.

use std::{fmt, future::poll_fn, mem, pin::pin, sync::Arc};

use smallvec::SmallVec;

use super::{Item, KeyLoad, KeyState, Keyspace, Runner, get_many, load_key::Failure};
use crate::{
    KeyBuf, Result,
    config::StoreConfig,
    ticket::{Outcome, Style, Ticket},
    time::Timestamp,
};

/// What will do for a caller as the result of another caller's load.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Need {
    /// A value. If the other loader found none, the caller loads for itself.
    Value,
    /// A value, or the news that there is none.
    Answer,
}

/// How far a load has come. It borrows nothing, so that its steps can run on other threads.
pub struct Load<V> {
    /// In the caller's order.
    pub keys: SmallVec<[KeyLoad<V>; 1]>,
    need: Need,
    /// Whether another loader's error is of the caller's type.
    accepts: fn(&Failure) -> bool,
    /// When the caller's own loader began.
    pub started: Timestamp,
    /// What that loader failed with, until it has landed.
    own_failure: Option<Failure>,
    failure: Option<Failure>,
    /// Whether the last value that landed was stored.
    pub stored: Result<bool>,
}

impl<V> Load<V> {
    /// `has_read` says whether the caller has already missed these keys.
    pub(super) fn new<E: 'static>(
        keys: impl IntoIterator<Item = KeyBuf>,
        need: Need,
        has_read: bool,
    ) -> Self {
        let unclaimed =
            |key| KeyLoad { key, state: KeyState::Unclaimed(None), has_read, remote: None };
        Self {
            keys: keys.into_iter().map(unclaimed).collect(),
            need,
            accepts: |failure| failure.is::<E>(),
            started: Timestamp::MIN,
            own_failure: None,
            failure: None,
            stored: Ok(false),
        }
    }

    /// The keys that are the caller's to load now, each with its position.
    pub(super) fn ours(&self) -> impl Iterator<Item = (usize, &KeyBuf)> + Clone {
        let keys = self.keys.iter().enumerate();
        keys.filter_map(|(index, it)| it.ticket().map(|_| (index, &it.key)))
    }

    /// Runs part of the caller's loader.
    pub(super) fn run<R>(&self, style: Style, loader: impl FnOnce() -> R) -> R {
        Ticket::run_all(self.keys.iter().filter_map(KeyLoad::ticket), style, loader)
    }

    /// Runs the caller's loader. Its future is made in place, so this one holds it only once.
    pub(super) async fn run_async<F: Future>(&self, loader: impl FnOnce() -> F) -> F::Output {
        let mut future = pin!(self.run(Style::Blocking, loader));
        poll_fn(|context| self.run(Style::Polled, || future.as_mut().poll(context))).await
    }

    /// Takes in what the loader found for each of [our keys](Self::ours), or its error.
    pub(super) fn answer<E: Send + Sync + 'static>(
        &mut self,
        found: Result<impl FnMut(&KeyBuf) -> Option<Item<V>>, E>,
    ) {
        match found {
            Ok(mut item_of) => {
                for KeyLoad { key, state, .. } in &mut self.keys {
                    if let KeyState::Ours(_, item) = state {
                        *item = item_of(key);
                    }
                }
            }
            Err(error) => self.own_failure = Some(Arc::new(error)),
        }
    }

    /// [`answer`](Self::answer) for a load of one key.
    pub(super) fn answer_one<E: Send + Sync + 'static>(
        &mut self,
        found: Result<Option<Item<V>>, E>,
    ) {
        self.answer(found.map(|mut item| move |_: &_| item.take()));
    }

    /// Hands our keys to a new load, for which this one then waits.
    pub(super) fn delegate(&mut self) -> Self {
        let mut delegate = Self { keys: SmallVec::new(), started: self.started, ..Self::default() };
        for ours in &mut self.keys {
            if let Some(waiter) = ours.ticket().and_then(Ticket::waiter) {
                let (key, state) = (ours.key.clone(), KeyState::Theirs(waiter));
                let waiting = KeyLoad { key, state, has_read: true, remote: None };
                delegate.keys.push(mem::replace(ours, waiting));
            }
        }
        delegate
    }

    /// The values, in the order of the keys.
    pub(super) fn finish<E: Send + Sync + 'static>(
        &mut self,
    ) -> Result<impl Iterator<Item = Option<V>>, Arc<E>> {
        if let Some(failure) = self.failure.take() {
            return Err(failure.downcast().expect("only the caller's type of error is accepted"));
        }
        let value =
            |it: KeyLoad<V>| if let KeyState::Done(value) = it.state { value } else { None };
        Ok(self.keys.drain(..).map(value))
    }

    /// [`finish`](Self::finish) for a load of one key.
    pub(super) fn finish_one<E: Send + Sync + 'static>(&mut self) -> Result<Option<V>, Arc<E>> {
        self.finish().map(|mut values| values.next().flatten())
    }
}

impl<V: Clone + Send + Sync + 'static> Load<V> {
    /// Claims and waits until some keys are the caller's to load. False once the load is over.
    pub(super) async fn acquire<R: Runner<V>>(&mut self, runner: &R) -> Result<bool, R::Error> {
        while self.ours().next().is_none() {
            self.wait(R::BLOCKS).await;
            if self.failure.is_some() || !self.keys.iter().any(KeyLoad::is_unclaimed) {
                return Ok(false);
            }
            runner.claim(self).await?;
        }
        Ok(true)
    }

    /// Waits for the keys that others are loading. False if one of them gave no result.
    pub(super) async fn wait(&mut self, blocks: bool) -> bool {
        let mut has_all = true;
        for KeyLoad { state, .. } in &mut self.keys {
            let KeyState::Theirs(waiter) = state else { continue };
            let outcome = match (&self.failure, blocks) {
                (Some(_), _) => break,
                (None, true) => waiter.wait(),
                (None, false) => waiter.wait_async().await,
            };
            *state = match outcome {
                Some(Outcome::Value(value)) => KeyState::Done(value.downcast_ref().cloned()),
                Some(Outcome::Absent) if self.need == Need::Answer => KeyState::Done(None),
                Some(Outcome::Failure(failure)) if (self.accepts)(&failure) => {
                    self.failure = Some(failure);
                    KeyState::Done(None)
                }
                _ => {
                    has_all = false;
                    match mem::replace(state, KeyState::Done(None)) {
                        KeyState::Theirs(waiter) => KeyState::Unclaimed(Some(waiter)),
                        other => other,
                    }
                }
            };
        }
        has_all
    }

    /// The step that finds out who loads each local key. A repeated key waits for our own load of it.
    pub fn claim<S: Keyspace<V>>(&mut self, space: &S) -> Result<(), S::Error> {
        let is_unread = |it: &KeyLoad<V>| it.remote.is_none() && !it.has_read;
        let unread = Vec::from_iter(self.keys.iter().filter(|it| is_unread(it)).map(|it| &it.key));
        let values = get_many(space, &unread)?;
        for (key, value) in self.keys.iter_mut().filter(|it| is_unread(it)).zip(values) {
            key.has_read = true;
            if value.is_some() {
                key.state = KeyState::Done(value);
            }
        }
        // A claim may call the listener, which must not wait for a load of ours.
        let mut running = SmallVec::<[_; 1]>::new();
        for key in self.keys.iter_mut().filter(|it| it.remote.is_none() && it.is_unclaimed()) {
            key.claim(space)?;
            running.extend(key.ticket().map(Ticket::mark_running));
        }
        if !running.is_empty() {
            self.started = space.config().now();
        }
        Ok(())
    }

    /// The step that caches what was loaded, and passes it to the waiters. It leaves what was found for
    /// remote keys to the runner.
    pub fn land<S: Keyspace<V>>(&mut self, space: &S) -> Result<(), S::Error> {
        let (config, failure) = (space.config(), self.own_failure.take());
        count_load(config, self.ours().map(|(_, key)| key), self.started, failure.is_some());
        // Nor may a listener that storing calls wait for the keys that land later.
        let tickets = self.keys.iter().rev().filter_map(KeyLoad::ticket);
        let mut running: SmallVec<[_; 1]> = tickets.map(Ticket::mark_running).collect();
        for key in self.keys.iter_mut().filter(|key| key.ticket().is_some()) {
            running.pop();
            match (&key.state, &failure) {
                (_, None) if key.remote.is_some() => {}
                (KeyState::Ours(_, Some(_)), _) => {
                    self.stored = key.store(space)?;
                    // Some of the waiters may have come after the invalidation of a label.
                    key.finish(None, !key.is_outdated(space));
                }
                (_, None) => key.land_absence(space),
                (_, Some(failure)) => {
                    if !key.land_failure(space, failure) {
                        self.failure = Some(failure.clone());
                    }
                }
            }
        }
        Ok(())
    }
}

/// Gives a loader's run to the statistics and to `tracing`.
pub(super) fn count_load<'k, V>(
    config: &StoreConfig<V>,
    keys: impl Iterator<Item = &'k KeyBuf> + Clone,
    started: Timestamp,
    has_failed: bool,
) {
    let time = config.now().since(started);
    config.loads.count(time, has_failed);
    crate::trace::loaded(config, keys, time, has_failed);
}

/// A load of no keys.
impl<V> Default for Load<V> {
    fn default() -> Self {
        Self::new::<()>([], Need::Answer, false)
    }
}

impl<V> fmt::Debug for Load<V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.keys.iter().map(|it| &it.key)).finish()
    }
}
