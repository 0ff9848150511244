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
    ticket::{Claim, Flight, Outcome, Ticket},
    time::Lifetime,
};

type Loaded<V, E> = Result<Vec<Option<V>>, Arc<E>>;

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
    let mut batch = Batch::read(space, keys)?;
    while let Some(waits) = batch.claim(space)? {
        if !batch.ours.is_empty() {
            let found = batch.run(|| loader(batch.our_keys()));
            batch.land(space, found);
        }
        for (index, flight) in waits {
            if batch.error.is_none() {
                batch.receive(index, flight.wait());
            }
        }
    }
    Ok(batch.error.map_or(Ok(batch.values), Err))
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
    let mut batch = Batch::read(space, keys)?;
    loop {
        let Some(waits) = batch.claim(space)? else { break };
        if !batch.ours.is_empty() {
            let mut future = pin!(batch.run(|| loader(batch.our_keys())));
            let found = poll_fn(|context| batch.run(|| future.as_mut().poll(context))).await;
            batch.land(space, found);
        }
        for (index, flight) in waits {
            if batch.error.is_none() {
                let outcome = flight.wait_async().await;
                batch.receive(index, outcome);
            }
        }
    }
    Ok(batch.error.map_or(Ok(batch.values), Err))
}

/// Other callers' loads, each with the position of its key.
type Waits = Vec<(usize, Arc<Flight>)>;

struct Batch<'k, K, V, E> {
    keys: &'k [K],
    values: Vec<Option<V>>,
    error: Option<Arc<E>>,
    /// The positions of the keys that nobody is known to be loading.
    unclaimed: Vec<usize>,
    ours: Vec<(usize, Ticket)>,
}

impl<'k, K: Key, V: Clone + Send + Sync + 'static, E: Send + Sync + 'static> Batch<'k, K, V, E> {
    fn read<S: Keyspace<V>>(space: &S, keys: &'k [K]) -> Result<Self, S::Error> {
        let values = get_many(space, keys)?;
        let unclaimed = (0..keys.len()).filter(|&index| values[index].is_none()).collect();
        Ok(Self { keys, values, error: None, unclaimed, ours: Vec::new() })
    }

    /// Starts a round, unless the batch is done. A repeated key waits for our own load of it.
    fn claim<S: Keyspace<V>>(&mut self, space: &S) -> Result<Option<Waits>, S::Error> {
        if self.unclaimed.is_empty() || self.error.is_some() {
            return Ok(None);
        }
        // Taking a turn may call the listener, which must not wait for a load of ours.
        let (mut waits, mut running) = (Vec::new(), Vec::new());
        for index in mem::take(&mut self.unclaimed) {
            match take_turn(space, &self.keys[index])? {
                Turn::Found(value) => self.values[index] = Some(value),
                Turn::Missing(Claim::Granted(ticket)) => {
                    running.push(ticket.mark_running());
                    self.ours.push((index, ticket));
                }
                Turn::Missing(Claim::Taken(flight)) => waits.push((index, flight)),
            }
        }
        Ok(Some(waits))
    }

    fn our_keys(&self) -> Vec<&'k K> {
        self.ours.iter().map(|&(index, _)| &self.keys[index]).collect()
    }

    fn run<R>(&self, loader: impl FnOnce() -> R) -> R {
        Ticket::run_all(self.ours.iter().map(|(_, ticket)| ticket), loader)
    }

    fn land(
        &mut self,
        space: &impl Keyspace<V>,
        found: Result<impl IntoIterator<Item = (impl Key, V)>, E>,
    ) {
        // A lazy iterator is still the loader at work.
        let mut found: Result<HashMap<KeyBuf, V>, Arc<E>> = self.run(|| {
            Ok(found
                .map_err(Arc::new)?
                .into_iter()
                .map(|(key, value)| (KeyBuf::of(key), value))
                .collect())
        });
        // Nor may a listener that storing calls wait for the keys that land later.
        let mut running: Vec<_> = self.ours.iter().rev().map(|(_, it)| it.mark_running()).collect();
        for (index, ticket) in mem::take(&mut self.ours) {
            running.pop();
            let key = &self.keys[index];
            let loaded = match &mut found {
                Ok(found) => {
                    found.remove(&KeyBuf::of(key)).map(|value| Ok((value, Lifetime::Default)))
                }
                Err(error) => Some(Err(error.clone())),
            };
            match loaded {
                Some(loaded) => self.settle(index, land(space, key, ticket, loaded)),
                None => ticket.finish(|| Outcome::Absent),
            }
        }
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
