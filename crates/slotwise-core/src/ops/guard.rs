//! Loads that end somewhere else than they began: by a guard, or in a task of their own.

use std::{convert::Infallible, fmt, future::ready, pin::Pin, sync::Arc};

use parking_lot::Mutex;

use super::{Item, Keyspace, Load, Need, Runner, load::begin, now, present};
use crate::{Key, Result};

/// A load that runs by itself, for the app's executor to spawn.
pub type LoadTask = Pin<Box<dyn Future<Output = ()> + Send>>;

/// Whether a value was stored, once that is known. For a caller that blocks, it is known at once.
pub type Landing = Pin<Box<dyn Future<Output = Result<bool>> + Send>>;

/// Lands a load in a keyspace that it keeps alive.
pub struct LoadFinisher<V>(Box<dyn Fn(Load<V>, bool) -> Landing + Send + Sync>);

impl<V: Clone + Send + Sync + 'static> LoadFinisher<V> {
    /// `land` is given the load, and whether the caller blocks.
    pub fn new(land: impl Fn(Load<V>, bool) -> Landing + Send + Sync + 'static) -> Self {
        Self(Box::new(land))
    }

    /// One that lands on the calling thread.
    pub fn in_place(space: impl Keyspace<V> + Send + Sync + 'static) -> Self {
        Self::new(move |mut load, _| {
            Box::pin(ready(load.land(&space).map_err(Into::into).and(load.stored)))
        })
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
#[must_use = "dropping it leaves the load to the next caller"]
pub struct LoadGuard<V> {
    load: Box<Load<V>>,
    finisher: LoadFinisher<V>,
}

impl<V> LoadGuard<V> {
    /// Stores the value, unless the key has been written or invalidated since the guard was given.
    /// Returns whether it did. The waiters get the value either way, unless one of its labels has
    /// been invalidated, or its lease on a server is void: then they load again.
    ///
    /// # Errors
    /// As for the cache's `insert`.
    pub fn insert(self, value: V) -> Result<bool> {
        self.insert_item(Item::new(value))
    }

    /// [`insert`](Self::insert), with a lifetime or labels of its own.
    pub fn insert_item(mut self, item: Item<V>) -> Result<bool> {
        self.load.answer_one(Ok::<_, Infallible>(Some(item)));
        now(self.finisher.0(*self.load, true))
    }

    /// [`insert`](Self::insert) for a task, which it does not block on a remote slot.
    pub async fn insert_async(self, value: V) -> Result<bool> {
        self.insert_item_async(Item::new(value)).await
    }

    /// [`insert_item`](Self::insert_item) for a task, which it does not block on a remote slot.
    pub async fn insert_item_async(mut self, item: Item<V>) -> Result<bool> {
        self.load.answer_one(Ok::<_, Infallible>(Some(item)));
        self.finisher.0(*self.load, false).await
    }
}

impl<V> fmt::Debug for LoadGuard<V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("LoadGuard").finish_non_exhaustive()
    }
}

/// A key's value, or else the duty to load it.
pub async fn get_or_guard<V: Clone + Send + Sync + 'static, R: Runner<V>>(
    runner: &R,
    key: impl Key,
    finisher: impl FnOnce() -> LoadFinisher<V>,
) -> Result<Result<V, LoadGuard<V>>, R::Error> {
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
) -> Result<Result<V, Arc<E>>, R::Error>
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
        // Waiters get no value that may be outdated for them. The caller that began the load does.
        let kept = Arc::new(Mutex::new(None));
        let keep = kept.clone();
        drop(spawn(Box::pin(async move {
            let found = own.run_async(|| future).await;
            *keep.lock() = found.as_ref().ok().cloned();
            drop(keep);
            own.answer_one(super::plain(found));
            let _the_caller_has_its_value = finisher.0(own, false).await;
        })));
        if !load.wait(R::BLOCKS).await {
            let lost =
                "a spawned load ended with no result: its loader panicked, or its task was dropped";
            return Ok(Ok(kept.lock().take().expect(lost)));
        }
    }
    Ok(present(load.finish_one()))
}
