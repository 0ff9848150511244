//! Loading missing values once, however many ask for them.
//!
//! A thread's calls are those of a task, with a runner that blocks.

use std::{collections::HashMap, convert::Infallible, future::ready, sync::Arc, time::Duration};

use super::{Item, Load, Need, Runner, now};
use crate::{Key, KeyBuf, ticket::Style};

/// A key's value, from the cache, from `loader`, or from the loader of a caller that came first.
#[inline]
pub fn load<V, R, E>(
    runner: &R,
    key: impl Key,
    need: Need,
    loader: impl FnOnce() -> Result<Option<Item<V>>, E>,
) -> Result<Result<Option<V>, Arc<E>>, R::Error>
where
    V: Clone + Send + Sync + 'static,
    R: Runner<V>,
    E: Send + Sync + 'static,
{
    #[inline(never)]
    fn out_of_line<T>(f: impl FnOnce() -> T) -> T {
        f()
    }
    let has_read = match runner.get_at_once(&key)? {
        Some(Some(value)) => return Ok(Ok(Some(value))),
        missed => missed.is_some(),
    };
    out_of_line(|| {
        let mut load = Load::new::<E>([KeyBuf::of(&key)], need, has_read);
        now(load_missing(runner, &mut load, || ready(loader()), |loaded| loaded))
    })
}

/// [`load`] for a task. `outcome` says what the output of the loader's future comes to.
pub async fn load_async<V, R, E, F>(
    runner: &R,
    key: impl Key,
    need: Need,
    loader: impl FnOnce() -> F,
    outcome: impl FnOnce(F::Output) -> Result<Option<Item<V>>, E>,
) -> Result<Result<Option<V>, Arc<E>>, R::Error>
where
    V: Clone + Send + Sync + 'static,
    R: Runner<V>,
    E: Send + Sync + 'static,
    F: Future,
{
    let mut load = match begin::<V, R, E>(runner, key, need)? {
        Ok(value) => return Ok(Ok(Some(value))),
        Err(load) => load,
    };
    load_missing(runner, &mut load, loader, outcome).await
}

type ValueOrLoad<V> = Result<V, Box<Load<V>>>;

/// A key's value if it can be read at once, and otherwise a load of it, which is boxed to keep the
/// futures of hits small.
#[inline]
pub(super) fn begin<V: Clone, R: Runner<V>, E: 'static>(
    runner: &R,
    key: impl Key,
    need: Need,
) -> Result<ValueOrLoad<V>, R::Error> {
    Ok(match runner.get_at_once(&key)? {
        Some(Some(value)) => Ok(value),
        missed => Err(Box::new(Load::new::<E>([KeyBuf::of(&key)], need, missed.is_some()))),
    })
}

async fn load_missing<V, R, E, F>(
    runner: &R,
    load: &mut Load<V>,
    loader: impl FnOnce() -> F,
    outcome: impl FnOnce(F::Output) -> Result<Option<Item<V>>, E>,
) -> Result<Result<Option<V>, Arc<E>>, R::Error>
where
    V: Clone + Send + Sync + 'static,
    R: Runner<V>,
    E: Send + Sync + 'static,
    F: Future,
{
    if load.acquire(runner).await? {
        let found = outcome(load.run_async(loader).await);
        load.answer_one(found);
        runner.land(load).await?;
    }
    Ok(load.finish_one())
}

/// The values of `keys`, with the missing ones from `loader`, which returns those that it finds.
#[allow(clippy::type_complexity, reason = "it is the public method's own type")]
pub fn load_many<'k, V, R, K, E, Found, FoundKey>(
    runner: &R,
    keys: &'k [K],
    mut loader: impl FnMut(Vec<&'k K>) -> Result<Found, E>,
) -> Result<Result<Vec<Option<V>>, Arc<E>>, R::Error>
where
    V: Clone + Send + Sync + 'static,
    R: Runner<V>,
    K: Key,
    E: Send + Sync + 'static,
    Found: IntoIterator<Item = (FoundKey, V)>,
    FoundKey: Key,
{
    now(load_many_async(runner, keys, |missing| ready(loader(missing))))
}

/// [`load_many`] for a task.
pub async fn load_many_async<'k, V, R, K, E, F, Found, FoundKey>(
    runner: &R,
    keys: &'k [K],
    mut loader: impl FnMut(Vec<&'k K>) -> F,
) -> Result<Result<Vec<Option<V>>, Arc<E>>, R::Error>
where
    V: Clone + Send + Sync + 'static,
    R: Runner<V>,
    K: Key,
    E: Send + Sync + 'static,
    F: Future<Output = Result<Found, E>>,
    Found: IntoIterator<Item = (FoundKey, V)>,
    FoundKey: Key,
{
    let mut load = Load::new::<E>(keys.iter().map(KeyBuf::of), Need::Answer, false);
    while load.acquire(runner).await? {
        let ours: Vec<_> = load.ours().map(|(index, _)| &keys[index]).collect();
        let by_key = |found: Found| -> HashMap<_, _> {
            // A lazy iterator is still the loader at work.
            let pairs = || found.into_iter().map(|(key, value)| (KeyBuf::of(key), value)).collect();
            load.run(Style::Blocking, pairs)
        };
        let found = load.run_async(|| loader(ours)).await.map(by_key);
        load.answer(found.map(|mut found| move |key: &_| found.remove(key).map(Item::new)));
        runner.land(&mut load).await?;
    }
    Ok(load.finish().map(Iterator::collect))
}

/// What a loader that gives only a value has loaded.
#[inline(always)]
pub fn plain<V, E>(loaded: Result<V, E>) -> Result<Option<Item<V>>, E> {
    loaded.map(|value| Some(Item::new(value)))
}

/// What a loader that may find nothing has loaded.
pub fn optional<V>(loaded: Option<V>) -> Result<Option<Item<V>>, Infallible> {
    Ok(loaded.map(Item::new))
}

/// What a loader that chooses its value's lifetime has loaded.
pub fn with_ttl<V, E>(loaded: Result<(V, Duration), E>) -> Result<Option<Item<V>>, E> {
    loaded.map(|(value, ttl)| Some(Item::new(value).ttl(ttl)))
}

/// The result of a load that needs a value, by a loader that always gives one.
#[inline(always)]
pub fn present<V, E>(result: Result<Option<V>, E>) -> Result<V, E> {
    result.map(|value| value.expect("a load that needs a value ends with one"))
}

/// The result of a loader that cannot fail.
#[inline(always)]
pub fn loaded<V>(result: Result<V, Arc<Infallible>>) -> V {
    result.unwrap_or_else(|never| match *never {})
}
