//! Loading all the missing keys of a batch in one call.
//!
//! A batch first loads the keys that nobody else is loading, and only then waits for the others, so
//! two batches never wait for each other.

use std::{collections::HashMap, future::poll_fn, mem, pin::pin, sync::Arc};

use super::{
    Keyspace, get_many,
    load::{Turn, land, share, take_turn},
};
use crate::{
    Key, KeyBuf,
    ticket::{Claim, Outcome, Style, Ticket, Waiter},
    time::Lifetime,
};

pub(super) type Loaded<V, E> = Result<Vec<Option<V>>, Arc<E>>;

/// The values of `keys`, with the missing ones from `loader`, which returns those that it finds.
pub fn load_many<'k, V, S, K, E, Found, FoundKey>(
    space: &S,
    keys: &'k [K],
    mut loader: impl FnMut(Vec<&'k K>) -> Result<Found, E>,
) -> Result<Loaded<V, E>, S::Error>
where
    V: Clone + Send + Sync + 'static,
    S: Keyspace<V>,
    K: Key,
    E: Send + Sync + 'static,
    Found: IntoIterator<Item = (FoundKey, V)>,
    FoundKey: Key,
{
    let mut batch = BulkLoad::read(space, keys)?;
    while batch.needs_a_round() {
        batch.claim(space, keys)?;
        let ours: Vec<_> = batch.ours().map(|index| &keys[index]).collect();
        if !ours.is_empty() {
            let found = batch.run(Style::Blocking, || loader(ours));
            batch.land(space, keys, found.map(|found| batch.answers(keys, found)));
        }
        batch.wait();
    }
    Ok(batch.finish())
}

/// [`load_many`] for a task.
pub async fn load_many_async<'k, V, S, K, E, F, Found, FoundKey>(
    space: &S,
    keys: &'k [K],
    mut loader: impl FnMut(Vec<&'k K>) -> F,
) -> Result<Loaded<V, E>, S::Error>
where
    V: Clone + Send + Sync + 'static,
    S: Keyspace<V>,
    K: Key,
    E: Send + Sync + 'static,
    F: Future<Output = Result<Found, E>>,
    Found: IntoIterator<Item = (FoundKey, V)>,
    FoundKey: Key,
{
    let mut batch = BulkLoad::read(space, keys)?;
    while batch.needs_a_round() {
        batch.claim(space, keys)?;
        let ours: Vec<_> = batch.ours().map(|index| &keys[index]).collect();
        if !ours.is_empty() {
            let found = batch.run_async(|| loader(ours)).await;
            batch.land(space, keys, found.map(|found| batch.answers(keys, found)));
        }
        batch.wait_async().await;
    }
    Ok(batch.finish())
}

/// What a loader has for each of the keys that it was asked for, in their order.
pub(super) type Answers<V> = Vec<Option<(V, Lifetime)>>;

/// How far a batch has come. It borrows no keys, so that its steps can run on other threads.
pub(super) struct BulkLoad<V, E> {
    values: Vec<Option<V>>,
    error: Option<Arc<E>>,
    /// The positions of the keys that nobody is known to be loading.
    unclaimed: Vec<usize>,
    ours: Vec<(usize, Ticket)>,
    /// Other callers' loads, each with the position of its key.
    theirs: Vec<(usize, Waiter)>,
}

impl<V: Clone + Send + Sync + 'static, E: Send + Sync + 'static> BulkLoad<V, E> {
    pub(super) fn read<S: Keyspace<V>>(space: &S, keys: &[impl Key]) -> Result<Self, S::Error> {
        let values = get_many(space, keys)?;
        let unclaimed = (0..keys.len()).filter(|&index| values[index].is_none()).collect();
        Ok(Self { values, error: None, unclaimed, ours: Vec::new(), theirs: Vec::new() })
    }

    pub(super) fn needs_a_round(&self) -> bool {
        !self.unclaimed.is_empty() && self.error.is_none()
    }

    /// Starts a round. A repeated key waits for our own load of it.
    pub(super) fn claim<S: Keyspace<V>>(
        &mut self,
        space: &S,
        keys: &[impl Key],
    ) -> Result<(), S::Error> {
        // Taking a turn may call the listener, which must not wait for a load of ours.
        let mut running = Vec::new();
        for index in mem::take(&mut self.unclaimed) {
            match take_turn(space, &keys[index])? {
                Turn::Found(value) => self.values[index] = Some(value),
                Turn::Missing(Claim::Granted(ticket)) => {
                    running.push(ticket.mark_running());
                    self.ours.push((index, ticket));
                }
                Turn::Missing(Claim::Taken(flight)) => self.theirs.push((index, flight)),
            }
        }
        Ok(())
    }

    /// The positions of the keys that are ours to load in this round.
    pub(super) fn ours(&self) -> impl Iterator<Item = usize> {
        self.ours.iter().map(|&(index, _)| index)
    }

    fn run<R>(&self, style: Style, loader: impl FnOnce() -> R) -> R {
        Ticket::run_all(self.ours.iter().map(|(_, ticket)| ticket), style, loader)
    }

    pub(super) async fn run_async<F: Future>(&self, loader: impl FnOnce() -> F) -> F::Output {
        let mut future = pin!(self.run(Style::Blocking, loader));
        poll_fn(|context| self.run(Style::Polled, || future.as_mut().poll(context))).await
    }

    /// Matches what a loader found with the keys that it was asked for.
    fn answers(
        &self,
        keys: &[impl Key],
        found: impl IntoIterator<Item = (impl Key, V)>,
    ) -> Answers<V> {
        let by_key = |(key, value)| (KeyBuf::of(key), (value, Lifetime::Default));
        // A lazy iterator is still the loader at work.
        let mut found: HashMap<_, _> =
            self.run(Style::Blocking, || found.into_iter().map(by_key).collect());
        self.ours().map(|index| found.remove(&KeyBuf::of(&keys[index]))).collect()
    }

    pub(super) fn land(
        &mut self,
        space: &impl Keyspace<V>,
        keys: &[impl Key],
        answers: Result<Answers<V>, E>,
    ) {
        let mut answers = answers.map(Vec::into_iter).map_err(Arc::new);
        // Nor may a listener that storing calls wait for the keys that land later.
        let mut running: Vec<_> = self.ours.iter().rev().map(|(_, it)| it.mark_running()).collect();
        for (index, ticket) in mem::take(&mut self.ours) {
            running.pop();
            let loaded = match &mut answers {
                Ok(answers) => answers.next().flatten().map(Ok),
                Err(error) => Some(Err(error.clone())),
            };
            match loaded {
                Some(loaded) => self.settle(index, land(space, &keys[index], ticket, loaded)),
                None => ticket.finish(|| Outcome::Absent),
            }
        }
    }

    fn wait(&mut self) {
        for (index, flight) in mem::take(&mut self.theirs) {
            if self.error.is_none() {
                self.receive(index, flight.wait());
            }
        }
    }

    pub(super) async fn wait_async(&mut self) {
        for (index, flight) in mem::take(&mut self.theirs) {
            if self.error.is_none() {
                let outcome = flight.wait_async().await;
                self.receive(index, outcome);
            }
        }
    }

    pub(super) fn finish(self) -> Loaded<V, E> {
        self.error.map_or(Ok(self.values), Err)
    }

    fn receive(&mut self, index: usize, outcome: Option<Outcome>) {
        if !matches!(outcome, Some(Outcome::Absent)) {
            match share(outcome) {
                Some(result) => self.settle(index, result),
                None => self.unclaimed.push(index),
            }
        }
    }

    fn settle(&mut self, index: usize, result: Result<V, Arc<E>>) {
        match result {
            Ok(value) => self.values[index] = Some(value),
            Err(error) => self.error = Some(error),
        }
    }
}
