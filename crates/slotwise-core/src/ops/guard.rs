//! Loads that end somewhere else than they began: by a guard, or in a task of their own.

use std::{convert::Infallible, fmt, pin::Pin, sync::Arc};

use super::{
    Item, Keyspace, Load, Need, Runner,
    load::{RunError, begin},
    present,
};
use crate::{Key, Result};

/// A load that runs by itself, for the app's executor to spawn.
pub type LoadTask = Pin<Box<dyn Future<Output = ()> + Send>>;

type LandNow<V> = Box<dyn Fn(&mut Load<V>) -> Result<()> + Send + Sync>;
type Landing<V> = Pin<Box<dyn Future<Output = Result<Load<V>>> + Send>>;
type LandInTask<V> = Box<dyn Fn(Load<V>) -> Landing<V> + Send + Sync>;

/// Lands a load in a keyspace that it keeps alive.
pub struct LoadFinisher<V> {
    now: LandNow<V>,
    /// For a keyspace that may block.
    in_task: Option<LandInTask<V>>,
}

impl<V: Clone + Send + Sync + 'static> LoadFinisher<V> {
    /// One that lands on the calling thread.
    pub fn new(space: impl Keyspace<V> + Send + Sync + 'static) -> Self {
        Self { now: Box::new(move |load| load.land(&space).map_err(Into::into)), in_task: None }
    }

    /// The same, except that a task lands through `runner`.
    #[must_use]
    pub fn through(self, runner: impl Runner<V> + Clone + Send + Sync + 'static) -> Self {
        let land = move |mut load| -> Landing<V> {
            let runner = runner.clone();
            Box::pin(async move {
                runner.step(&mut load, Load::land).await.map_err(Into::into)?;
                Ok(load)
            })
        };
        Self { in_task: Some(Box::new(land)), ..self }
    }
}

impl<V> LoadFinisher<V> {
    async fn land(&self, mut load: Load<V>) -> Result<bool> {
        match &self.in_task {
            Some(land) => land(load).await?.stored,
            None => (self.now)(&mut load).and(load.stored),
        }
    }
}

impl<V> fmt::Debug for LoadFinisher<V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("LoadFinisher").finish_non_exhaustive()
    }
}

/// The duty to load a missing key, for code that cannot be a closure. It can go to any thread or task.
///
/// Other callers that load the key wait for it, and share its value. Dropping it passes the duty to
/// one of them. Whoever holds it must not load the same key again, which would wait for ever.
#[doc(alias = "PlaceholderGuard")]
#[derive(Debug)]
#[must_use = "dropping it leaves the load to the next caller"]
pub struct LoadGuard<V> {
    load: Box<Load<V>>,
    finisher: LoadFinisher<V>,
}

impl<V> LoadGuard<V> {
    /// Stores the value, unless the key has been written or invalidated since the guard was given.
    /// Returns whether it did. The waiters get the value either way, unless one of its labels has
    /// been invalidated: then they load again.
    ///
    /// # Errors
    /// As for the cache's `insert`.
    pub fn insert(self, value: V) -> Result<bool> {
        self.insert_item(Item::new(value))
    }

    /// [`insert`](Self::insert), with a lifetime or labels of its own.
    pub fn insert_item(mut self, item: Item<V>) -> Result<bool> {
        self.load.answer_one(Ok::<_, Infallible>(Some(item)));
        (self.finisher.now)(&mut self.load).and(self.load.stored)
    }

    /// [`insert_item`](Self::insert_item) for a guard from an `AsyncClient`, which does not block
    /// its task on the network.
    pub async fn insert_item_async(mut self, item: Item<V>) -> Result<bool> {
        self.load.answer_one(Ok::<_, Infallible>(Some(item)));
        self.finisher.land(*self.load).await
    }
}

/// A key's value, or else the duty to load it.
pub async fn get_or_guard<V: Clone + Send + Sync + 'static, R: Runner<V>>(
    runner: &R,
    key: impl Key,
    finisher: impl FnOnce() -> LoadFinisher<V>,
) -> Result<Result<V, LoadGuard<V>>, RunError<V, R>> {
    let mut load = match begin::<V, R, Infallible>(runner, key, Need::Value)? {
        Ok(value) => return Ok(Ok(value)),
        Err(load) => load,
    };
    if load.acquire(runner).await? {
        return Ok(Err(LoadGuard { load, finisher: finisher() }));
    }
    Ok(Ok(super::loaded(present(load.finish_one()))))
}

/// A load whose loader runs in a task of its own, which goes on if this future is dropped.
pub async fn load_spawned<V, R, E, F, H>(
    runner: &R,
    key: impl Key,
    finisher: impl FnOnce() -> LoadFinisher<V>,
    spawn: impl FnOnce(LoadTask) -> H,
    loader: impl FnOnce() -> F,
) -> Result<Result<V, Arc<E>>, RunError<V, R>>
where
    V: Clone + Send + Sync + 'static,
    R: Runner<V>,
    E: Send + Sync + 'static,
    F: Future<Output = Result<V, E>> + Send + 'static,
{
    let mut load = match begin::<V, R, E>(runner, key, Need::Value)? {
        Ok(value) => return Ok(Ok(value)),
        Err(load) => load,
    };
    if load.acquire(runner).await? {
        let (mut own, finisher, future) = (load.delegate(), finisher(), loader());
        drop(spawn(Box::pin(async move {
            let found = own.run_async(|| future).await;
            own.answer_one(super::plain(found));
            let _the_caller_has_its_value = finisher.land(own).await;
        })));
        assert!(
            load.wait(R::BLOCKS).await,
            "a spawned load ended with no result: its loader panicked, or its task was dropped"
        );
    }
    Ok(present(load.finish_one()))
}
