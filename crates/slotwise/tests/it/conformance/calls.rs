//! The calls that both types have, in a client's form.

use std::{
    path::Path,
    sync::Arc,
    time::{Duration, SystemTime},
};

use slotwise::{
    Cursor, Filter, Item, Key, LoadGuard, LoadReport, LoadTask, Refresh, Result, SaveReport,
    ScanPage, Slot, Stats, Subscription, Tag, Transaction, Ttl, Update, Watch,
};

use super::{
    resharder::Reach::{self, Everything},
    subject::{Front, Subject},
};

/// Each row says what a call reaches, and what turns a cache's answer into a client's.
macro_rules! calls {
    ($(
        $reach:expr, $wrap:ident:
        fn $name:ident$(<$generic:ident>)?($($argument:ident: $type:ty),*) -> $answer:ty;
    )*) => {
        impl Subject {$(
            pub fn $name$(<$generic>)?(&self, $($argument: $type),*) -> Result<$answer> {
                match self.ready_for($reach)? {
                    Front::Cache(cache) => $wrap(cache.$name($($argument),*)),
                    Front::Client(client) => client.$name($($argument),*),
                }
            }
        )*}
    };
}

type Tx<'a> = Transaction<'a, u64>;
pub type Loaded<T> = Result<T, Arc<&'static str>>;
type Fetched<T> = Result<T, &'static str>;

calls! {
    one(&key), Ok: fn get(key: impl Key) -> Option<u64>;
    one(&key), Ok: fn read<R>(key: impl Key, f: impl FnOnce(&u64) -> R) -> Option<R>;
    one(&key), Ok: fn peek(key: impl Key) -> Option<u64>;
    one(&key), same: fn insert_item(key: impl Key, item: Item<u64>) -> ();
    one(&key), same:
    fn compute<R>(key: impl Key, f: impl FnMut(Option<&u64>) -> (Update<u64>, R)) -> R;
    one(&key), Ok: fn contains_key(key: impl Key) -> bool;
    one(&key), same: fn insert(key: impl Key, value: u64) -> ();
    one(&key), same: fn insert_with_ttl(key: impl Key, value: u64, ttl: Duration) -> ();
    one(&key), same: fn insert_if_absent(key: impl Key, value: u64) -> bool;
    one(&key), same: fn update(key: impl Key, f: impl FnMut(Option<&u64>) -> Update<u64>) -> ();
    one(&key), same: fn modify<R>(key: impl Key, f: impl FnMut(&mut u64) -> R) -> Option<R>;
    one(&key), Ok: fn remove(key: impl Key) -> Option<u64>;
    each(keys), Ok: fn get_many(keys: &[impl Key]) -> Vec<Option<u64>>;
    each(pairs.iter().map(|it| &it.0)), same: fn insert_many(pairs: Vec<(impl Key, u64)>) -> ();

    one(&key), Ok: fn ttl(key: impl Key) -> Option<Ttl>;
    one(&key), Ok: fn expire(key: impl Key, ttl: Duration) -> bool;
    one(&key), Ok: fn expire_at(key: impl Key, deadline: SystemTime) -> bool;
    one(&key), Ok: fn persist(key: impl Key) -> bool;

    one(&key), Ok: fn get_or_insert_with(key: impl Key, f: impl FnOnce() -> u64) -> u64;
    one(&key), Ok:
    fn try_get_or_insert_with(key: impl Key, f: impl FnOnce() -> Fetched<u64>) -> Loaded<u64>;
    one(&key), Ok:
    fn try_get_or_insert_with_ttl(
        key: impl Key, f: impl FnOnce() -> Fetched<(u64, Duration)>
    ) -> Loaded<u64>;
    each(keys), Ok:
    fn try_get_many_or_insert_with(
        keys: &[u64], f: impl FnMut(Vec<&u64>) -> Fetched<Vec<(u64, u64)>>
    ) -> Loaded<Vec<Option<u64>>>;
    one(&key), Ok:
    fn optionally_get_or_insert_with(key: impl Key, f: impl FnOnce() -> Option<u64>) -> Option<u64>;
    one(&key), Ok:
    fn try_get_or_insert_item_with(
        key: impl Key, f: impl FnOnce() -> Fetched<Option<Item<u64>>>
    ) -> Loaded<Option<u64>>;
    group(&key), Ok: fn get_or_guard(key: impl Key) -> Result<u64, LoadGuard<u64>>;
    group(&key), Ok: fn get_or_refresh(key: impl Key) -> Option<(u64, Option<Refresh<u64>>)>;

    group(keys[0]), same: fn transaction<R>(keys: &[&str], f: impl FnMut(&mut Tx<'_>) -> Result<R>) -> R;
    group(keys[0]), same: fn read_transaction<R>(keys: &[&str], f: impl FnMut(&Tx<'_>) -> Result<R>) -> R;
    group(keys[0]), same: fn watch(keys: &[&str]) -> Watch;
    Reach::Keys(vec![]), same: fn commit<R>(watch: Watch, f: impl FnMut(&mut Tx<'_>) -> Result<R>) -> R;

    group(Tag(tag).key("")), same:
    fn tag_transaction<R>(tag: &str, f: impl FnMut(&mut Tx<'_>) -> Result<R>) -> R;
    group(Tag(tag).key("")), same:
    fn read_tag_transaction<R>(tag: &str, f: impl FnMut(&Tx<'_>) -> Result<R>) -> R;
    one(Tag(tag).key("")), Ok: fn keys_of_tag(tag: &str) -> Vec<Vec<u8>>;
    one(Tag(tag).key("")), Ok: fn invalidate_tag(tag: &str) -> usize;

    one(&key), same: fn dump(key: impl Key) -> Option<Vec<u8>>;
    one(&key), same: fn restore(key: impl Key, payload: &[u8]) -> ();

    Everything, same: fn save(path: &Path) -> SaveReport;
    Everything, same: fn load(path: &Path) -> LoadReport;

    Everything, Ok: fn scan(cursor: Cursor, count: usize) -> ScanPage;
    Everything, Ok: fn retain(keep: impl FnMut(&[u8], &u64) -> bool) -> ();
    Everything, Ok: fn invalidate_prefix(prefix: impl Key) -> usize;
    Everything, Ok: fn invalidate_label(label: impl Key) -> usize;
    Everything, Ok: fn clear() -> ();
    Everything, Ok: fn maintain() -> ();
    Everything, Ok: fn len() -> usize;
    Everything, Ok: fn is_empty() -> bool;
    Everything, Ok: fn bytes() -> usize;
    Everything, Ok: fn stats() -> Stats;
    Everything, Ok: fn subscribe(filter: Filter, capacity: usize) -> Subscription;
}

impl Subject {
    pub async fn get_or_insert_with_async<F: Future<Output = u64>>(
        &self,
        key: &str,
        loader: impl FnOnce() -> F,
    ) -> Result<u64> {
        match self.ready_for(one(key))? {
            Front::Cache(cache) => Ok(cache.get_or_insert_with_async(key, loader).await),
            Front::Client(client) => client.get_or_insert_with_async(key, loader).await,
        }
    }

    pub async fn try_get_or_spawn(
        &self,
        key: &str,
        spawn: impl FnOnce(LoadTask),
        value: u64,
    ) -> Result<Loaded<u64>> {
        let loader = || async move { Ok(value) };
        match self.ready_for(one(key))? {
            Front::Cache(cache) => Ok(cache.try_get_or_spawn(key, spawn, loader).await),
            Front::Client(client) => client.try_get_or_spawn(key, spawn, loader).await,
        }
    }

    /// What `iter` gives.
    pub fn entries(&self) -> Result<Vec<(Vec<u8>, u64)>> {
        match self.ready_for(Everything)? {
            Front::Cache(cache) => Ok(cache.iter().collect()),
            Front::Client(client) => client.iter().collect(),
        }
    }

    fn ready_for(&self, reach: Reach) -> Result<&Front> {
        self.resharder.as_ref().map(|resharder| resharder.before(reach)).transpose()?;
        Ok(&self.front)
    }
}

fn same<T>(answer: T) -> T {
    answer
}

fn one(key: impl Key) -> Reach {
    each([key])
}

fn each(keys: impl IntoIterator<Item: Key>) -> Reach {
    Reach::Keys(keys.into_iter().map(Slot::of).collect())
}

fn group(key: impl Key) -> Reach {
    Reach::Group(Slot::of(key))
}
