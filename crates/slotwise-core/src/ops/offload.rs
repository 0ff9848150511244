//! Loading for a task whose keyspace may block, as one with slots on a server does.
//!
//! The loader runs in the task, and every step that touches the keyspace runs wherever the keyspace
//! sends it. Nothing holds a thread while it waits for another caller's load.

use std::sync::Arc;

use super::{
    Keyspace,
    bulk_load::{Answers, BulkLoad, Loaded},
};
use crate::{Error, KeyBuf};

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
    F: Future<Output = Result<Answers<V>, E>>,
{
    let mut batch = through.offload(&keys, |space, keys| BulkLoad::read(space, keys)).await?;
    while batch.needs_a_round() {
        let claim = |space: &_, keys: &[_]| batch.claim(space, keys).map(|()| batch);
        batch = through.offload(&keys, claim).await?;
        let ours: Vec<_> = batch.ours().collect();
        if !ours.is_empty() {
            let answers = batch.run_async(|| loader(ours)).await;
            let land = |space: &_, keys: &[_]| {
                batch.land(space, keys, answers);
                batch
            };
            batch = through.offload(&keys, land).await;
        }
        batch.wait_async().await;
    }
    Ok(batch.finish())
}
