//! Loading for a task whose keyspace may block, as one with slots on a server does.
//!
//! The loader runs in the task, and every step that touches the keyspace runs wherever the keyspace
//! sends it. Nothing holds a thread while it waits for another caller's load.

use std::{future::poll_fn, pin::pin, sync::Arc};

use super::{
    Keyspace, get_many,
    load::{Turn, land, share, take_turn},
};
use crate::{
    Error, KeyBuf,
    ticket::{Claim, Outcome, Ticket},
    time::Lifetime,
};

/// Runs steps that may block without blocking the task.
pub trait Offload<V> {
    /// What the steps are given.
    type Space: Keyspace<V, Error = Error>;

    /// Runs `step`, which touches only `keys`.
    fn offload<R: Send + 'static>(
        &self,
        keys: &Arc<[KeyBuf]>,
        step: impl FnOnce(&Self::Space, &[KeyBuf]) -> R + Send + 'static,
    ) -> impl Future<Output = R> + Send;
}

type Loaded<V, E> = Result<Vec<Option<V>>, Arc<E>>;

/// The values of `keys`. `loader` gets the positions of missing ones, and answers for each in turn.
pub async fn load_offloaded<V, O, E, F>(
    through: &O,
    keys: Arc<[KeyBuf]>,
    mut loader: impl FnMut(Vec<usize>) -> F,
) -> Result<Loaded<V, E>, Error>
where
    V: Clone + Send + Sync + 'static,
    O: Offload<V>,
    E: Send + Sync + 'static,
    F: Future<Output = Result<Vec<Option<(V, Lifetime)>>, E>>,
{
    let mut values = through.offload(&keys, |space, keys| get_many(space, keys)).await?;
    let mut missing: Vec<usize> = (0..keys.len()).filter(|&at| values[at].is_none()).collect();
    while !missing.is_empty() {
        let asked = std::mem::take(&mut missing);
        let turns = through.offload(&keys, |space, keys| {
            let turn = |at: usize| Ok((at, take_turn(space, &keys[at])?));
            asked.into_iter().map(turn).collect::<Result<Vec<_>, Error>>()
        });
        let (mut ours, mut waits) = (Vec::new(), Vec::new());
        for (at, turn) in turns.await? {
            match turn {
                Turn::Found(value) => values[at] = Some(value),
                Turn::Missing(Claim::Granted(ticket)) => ours.push((at, ticket)),
                Turn::Missing(Claim::Taken(flight)) => waits.push((at, flight)),
            }
        }
        if !ours.is_empty() {
            let found = {
                let (positions, tickets): (_, Vec<_>) =
                    ours.iter().map(|(at, it)| (*at, it)).unzip();
                let tickets = || tickets.iter().copied();
                let mut future = pin!(Ticket::run_all(tickets(), || loader(positions)));
                poll_fn(|task| Ticket::run_all(tickets(), || future.as_mut().poll(task))).await
            };
            match through.offload(&keys, |space, keys| land_all(space, keys, ours, found)).await {
                Ok(landed) => landed.into_iter().for_each(|(at, value)| values[at] = Some(value)),
                Err(error) => return Ok(Err(error)),
            }
        }
        for (at, flight) in waits {
            let outcome = flight.wait_async().await;
            if !matches!(outcome, Some(Outcome::Absent)) {
                match share(outcome) {
                    Some(Ok(value)) => values[at] = Some(value),
                    Some(Err(error)) => return Ok(Err(error)),
                    None => missing.push(at),
                }
            }
        }
    }
    Ok(Ok(values))
}

fn land_all<V: Clone + Send + Sync + 'static, E: Send + Sync + 'static>(
    space: &impl Keyspace<V>,
    keys: &[KeyBuf],
    ours: Vec<(usize, Ticket)>,
    found: Result<Vec<Option<(V, Lifetime)>>, E>,
) -> Result<Vec<(usize, V)>, Arc<E>> {
    let (mut found, mut landed) = (found.map(Vec::into_iter).map_err(Arc::new), Vec::new());
    for (at, ticket) in ours {
        let loaded = found.as_mut().map(|found| found.next().flatten()).map_err(|it| it.clone());
        match loaded.transpose() {
            Some(loaded) => {
                landed.extend(land(space, &keys[at], ticket, loaded).map(|it| (at, it)))
            }
            None => ticket.finish(|| Outcome::Absent),
        }
    }
    found.map(|_| landed)
}
