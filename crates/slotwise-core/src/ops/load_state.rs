//! The one engine behind every loader: the state of a load of one key or many, and its steps.
//!
//! A caller first loads the keys that nobody else is loading, and only then waits for the others,
//! so two batches never wait for each other.

use std::{any::Any, fmt, future::poll_fn, mem, pin::pin, sync::Arc};

use smallvec::SmallVec;

use super::{Item, Keyspace, Runner, get_many, insert_if};
use crate::{
    KeyBuf, Result, Slot,
    config::StoreConfig,
    key::HashedKey,
    store::{SlotReader, Target},
    ticket::{Claim, Outcome, Purpose, Style, Ticket, Waiter},
    time::Timestamp,
};

/// A loader's error, of any type.
type Failure = Arc<dyn Any + Send + Sync>;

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
    keys: SmallVec<[(KeyBuf, State<V>); 1]>,
    need: Need,
    /// Whether the keys have been looked up, as reads that count.
    has_read: bool,
    /// Whether another loader's error is of the caller's type.
    accepts: fn(&Failure) -> bool,
    /// When the caller's own loader began.
    started: Timestamp,
    /// What that loader failed with, until it has landed.
    own_failure: Option<Failure>,
    failure: Option<Failure>,
    /// Whether the last value that landed was stored.
    pub(super) stored: Result<bool>,
}

enum State<V> {
    /// Nobody is known to be loading it. A waiter that got no result is kept until the next claim.
    Unclaimed {
        _last_wait: Option<Waiter>,
    },
    Ours(Ticket, Option<Item<V>>),
    Theirs(Waiter),
    Done(Option<V>),
}

impl<V> Load<V> {
    pub(super) fn new<E: 'static>(keys: impl IntoIterator<Item = KeyBuf>, need: Need) -> Self {
        Self {
            keys: keys
                .into_iter()
                .map(|key| (key, State::Unclaimed { _last_wait: None }))
                .collect(),
            need,
            has_read: false,
            accepts: |failure| failure.is::<E>(),
            started: Timestamp::MIN,
            own_failure: None,
            failure: None,
            stored: Ok(false),
        }
    }

    /// For a caller that has already missed these keys.
    pub(super) fn after_miss(self) -> Self {
        Self { has_read: true, ..self }
    }

    /// The slots of its keys.
    pub fn slots(&self) -> Vec<Slot> {
        self.keys.iter().map(|(key, _)| Slot::of(key)).collect()
    }

    /// The keys that are the caller's to load now, each with its position.
    pub(super) fn ours(&self) -> impl Iterator<Item = (usize, &KeyBuf)> + Clone {
        let keys = self.keys.iter().enumerate();
        keys.filter_map(|(index, (key, state))| {
            matches!(state, State::Ours(..)).then_some((index, key))
        })
    }

    /// Runs part of the caller's loader.
    pub(super) fn run<R>(&self, style: Style, loader: impl FnOnce() -> R) -> R {
        Ticket::run_all(self.keys.iter().filter_map(|(_, state)| state.ticket()), style, loader)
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
                for (key, state) in &mut self.keys {
                    if let State::Ours(_, item) = state {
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
        for (key, state) in &mut self.keys {
            if let Some(waiter) = state.ticket().and_then(Ticket::waiter) {
                delegate.keys.push((key.clone(), mem::replace(state, State::Theirs(waiter))));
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
        let value = |(_, state)| if let State::Done(value) = state { value } else { None };
        Ok(self.keys.drain(..).map(value))
    }

    /// [`finish`](Self::finish) for a load of one key.
    pub(super) fn finish_one<E: Send + Sync + 'static>(&mut self) -> Result<Option<V>, Arc<E>> {
        self.finish().map(|mut values| values.next().flatten())
    }
}

impl<V: Clone + Send + Sync + 'static> Load<V> {
    /// Claims and waits until some keys are the caller's to load. False once the load is over.
    pub(super) async fn acquire<R: Runner<V>>(
        &mut self,
        runner: &R,
    ) -> Result<bool, <R::Space as Keyspace<V>>::Error> {
        while self.ours().next().is_none() {
            self.wait(R::BLOCKS).await;
            let is_unclaimed = |(_, state): &(_, _)| matches!(state, State::Unclaimed { .. });
            if self.failure.is_some() || !self.keys.iter().any(is_unclaimed) {
                return Ok(false);
            }
            runner.step(self, Self::claim).await?;
        }
        Ok(true)
    }

    /// Waits for the keys that others are loading. False if one of them gave no result.
    pub(super) async fn wait(&mut self, blocks: bool) -> bool {
        let mut has_all = true;
        for (_, state) in &mut self.keys {
            let State::Theirs(waiter) = state else { continue };
            let outcome = match (&self.failure, blocks) {
                (Some(_), _) => break,
                (None, true) => waiter.wait(),
                (None, false) => waiter.wait_async().await,
            };
            *state = match outcome {
                Some(Outcome::Value(value)) => State::Done(value.downcast_ref().cloned()),
                Some(Outcome::Absent) if self.need == Need::Answer => State::Done(None),
                Some(Outcome::Failure(failure)) if (self.accepts)(&failure) => {
                    self.failure = Some(failure);
                    State::Done(None)
                }
                _ => {
                    has_all = false;
                    let _last_wait = mem::replace(state, State::Done(None)).into_waiter();
                    State::Unclaimed { _last_wait }
                }
            };
        }
        has_all
    }

    /// The step that finds out who loads each key. A repeated key waits for our own load of it.
    fn claim<S: Keyspace<V>>(&mut self, space: &S) -> Result<(), S::Error> {
        if !mem::replace(&mut self.has_read, true) {
            let values = get_many(space, &Vec::from_iter(self.keys.iter().map(|(key, _)| key)))?;
            let hits = self.keys.iter_mut().zip(values).filter(|(_, value)| value.is_some());
            hits.for_each(|((_, state), value)| *state = State::Done(value));
        }
        // A claim may call the listener, which must not wait for a load of ours.
        let mut running = SmallVec::<[_; 1]>::new();
        for (key, state) in &mut self.keys {
            if let State::Unclaimed { .. } = state {
                *state = claim_key(space, space.config().key(key))?;
                running.extend(state.ticket().map(Ticket::mark_running));
            }
        }
        if !running.is_empty() {
            self.started = space.config().now();
        }
        Ok(())
    }

    /// The step that caches what was loaded, and passes it to the waiters.
    pub(super) fn land<S: Keyspace<V>>(&mut self, space: &S) -> Result<(), S::Error> {
        let (config, failure) = (space.config(), self.own_failure.take());
        count_load(config, self.ours().map(|(_, key)| key), self.started, failure.is_some());
        // Nor may a listener that storing calls wait for the keys that land later.
        let tickets = self.keys.iter().rev().filter_map(|(_, state)| state.ticket());
        let mut running: SmallVec<[_; 1]> = tickets.map(Ticket::mark_running).collect();
        for (key, state) in self.keys.iter_mut().filter(|(_, state)| state.ticket().is_some()) {
            running.pop();
            let State::Ours(ticket, item) = mem::replace(state, State::Done(None)) else {
                continue;
            };
            let key = config.key(key);
            *state = State::Done(match (item, &failure) {
                (Some(item), _) => Some(land_value(space, key, ticket, item, &mut self.stored)?),
                (None, None) => {
                    land_absence(space, key, ticket);
                    None
                }
                (None, Some(failure)) => {
                    let stale = land_failure(space, key, ticket, failure);
                    if stale.is_none() {
                        self.failure = Some(failure.clone());
                    }
                    stale
                }
            });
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

fn claim_key<V: Clone, S: Keyspace<V>>(
    space: &S,
    key: HashedKey<'_>,
) -> Result<State<V>, S::Error> {
    let mut is_first_look = true;
    loop {
        // The listener runs before the write returns, and must not wait for our own ticket.
        let mut _running = None;
        let state = space.write(Target::key(&key), |slot| {
            if let Some(entry) = slot.reader().touch(key) {
                return Some(State::Done(Some(entry.value().clone())));
            }
            // A listener may reload what has expired, so it hears before we take the ticket.
            if slot.reclaim(key) && slot.partition.is_listened_to() && mem::take(&mut is_first_look)
            {
                return None;
            }
            Some(match slot.reader().claim(key, Purpose::Load) {
                Claim::Granted(ticket) => {
                    _running = Some(ticket.mark_running());
                    State::Ours(ticket, None)
                }
                Claim::Taken(waiter) => State::Theirs(waiter),
            })
        })?;
        if let Some(state) = state {
            return Ok(state);
        }
    }
}

/// The caller has its value, even if that cannot be stored.
fn land_value<V: Clone + Send + Sync + 'static, S: Keyspace<V>>(
    space: &S,
    key: HashedKey<'_>,
    ticket: Ticket,
    Item { value, lifetime, labels }: Item<V>,
    stored: &mut Result<bool>,
) -> Result<V, S::Error> {
    let (config, list) = (space.config(), labels.as_list());
    if !list.is_empty() {
        space.allow_labels(key.slot())?;
    }
    let is_outdated = || {
        !list.is_empty() && ticket.has_outlived(list.iter().map(|it| config.label_index().hash(it)))
    };
    let is_current = |slot: SlotReader<'_, V>| slot.honours(&ticket) && !is_outdated();
    let labels = config.register_labels(key.bytes(), list);
    // A listener that this calls must not wait for this load.
    let running = ticket.mark_running();
    let outcome = insert_if(space, key, value.clone(), lifetime, labels.as_ref(), is_current);
    *stored = outcome.unwrap_or_else(|error| Err(error.into()));
    drop(running);
    // Some of the waiters may have come after the invalidation of a label.
    let is_shared = !is_outdated();
    ticket.finish(|| is_shared.then(|| Outcome::Value(Arc::new(value.clone()))));
    Ok(value)
}

/// An old value must not stand in for a later failure, now that the loader has found none.
fn land_absence<V, S: Keyspace<V>>(space: &S, key: HashedKey<'_>, ticket: Ticket) {
    if space.config().options.stale_if_error.is_some() {
        _ = space.write(Target::key(&key), |slot| slot.purge_if_expired(key));
    }
    ticket.finish(|| Some(Outcome::Absent));
}

/// Returns the key's old value, if that is to be served in place of the failure.
fn land_failure<V: Clone + Send + Sync + 'static, S: Keyspace<V>>(
    space: &S,
    key: HashedKey<'_>,
    ticket: Ticket,
    failure: &Failure,
) -> Option<V> {
    let stale = space.config().options.stale_if_error.and_then(|_| {
        space.read(Target::key(&key), |slot| slot.stale(key).map(|it| it.value().clone())).ok()?
    });
    ticket.finish(|| {
        Some(match &stale {
            Some(value) => Outcome::Value(Arc::new(value.clone())),
            None => Outcome::Failure(failure.clone()),
        })
    });
    stale
}

impl<V> State<V> {
    fn ticket(&self) -> Option<&Ticket> {
        if let Self::Ours(ticket, _) = self { Some(ticket) } else { None }
    }

    fn into_waiter(self) -> Option<Waiter> {
        if let Self::Theirs(waiter) = self { Some(waiter) } else { None }
    }
}

/// A load of no keys.
impl<V> Default for Load<V> {
    fn default() -> Self {
        Self::new::<()>([], Need::Answer)
    }
}

impl<V> fmt::Debug for Load<V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.keys.iter().map(|(key, _)| key)).finish()
    }
}
