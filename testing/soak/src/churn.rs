//! A bounded cache with deadlines, whose keys keep changing so that anything kept per key shows.

use std::{
    sync::atomic::{AtomicU64, Ordering::Relaxed},
    thread,
    time::Duration,
};

use fastrand::Rng;
use futures_lite::future::{block_on, poll_once, yield_now};
use slotwise::{Cache, Cursor, Error, ErrorKind, Event, Filter, Key, KeyBuf, Tag, Update};

const MAX_ENTRIES: usize = 50_000;
const MAX_BYTES: usize = 12 << 20;
/// What closures on all threads may have added, and not yet made room for.
const OVERSHOOT: usize = 64;

static ALIVE: AtomicU64 = AtomicU64::new(0);
static HEARD: AtomicU64 = AtomicU64::new(0);

/// A value that knows its key, and is counted until it is dropped.
struct Marked(Vec<u8>);

impl Marked {
    fn new(key: &[u8], rng: &mut Rng) -> Self {
        Self::counted(key.repeat(rng.usize(1..20)))
    }

    fn counted(bytes: Vec<u8>) -> Self {
        ALIVE.fetch_add(1, Relaxed);
        Self(bytes)
    }

    fn check(&self, key: &[u8]) {
        assert!(self.0.chunks(key.len()).all(|part| part == key), "the value of another key");
    }
}

impl Clone for Marked {
    fn clone(&self) -> Self {
        Self::counted(self.0.clone())
    }
}

impl Drop for Marked {
    fn drop(&mut self) {
        ALIVE.fetch_sub(1, Relaxed);
    }
}

pub struct Churn {
    cache: Cache<Marked>,
    /// The lowest number that a key still has.
    oldest: AtomicU64,
}

impl Churn {
    pub fn new() -> Self {
        let cache = Cache::<Marked>::builder()
            .max_entries(MAX_ENTRIES)
            .max_bytes(MAX_BYTES, |_, value| value.0.len())
            .time_to_live(Duration::from_secs(20))
            .time_to_idle(Duration::from_secs(10))
            .refresh_after(Duration::from_millis(100))
            .on_removal(|key, value, _| {
                value.check(key);
                HEARD.fetch_add(1, Relaxed);
            })
            .build();
        Self { cache, oldest: AtomicU64::new(0) }
    }

    /// Low numbers are far more popular.
    fn number(&self, rng: &mut Rng) -> u64 {
        self.oldest.load(Relaxed) + 1e6_f64.powf(rng.f64()) as u64
    }

    fn key(&self, rng: &mut Rng) -> KeyBuf {
        match self.number(rng) {
            number if number % 4 == 0 => Tag(number / 64).key(number),
            number if number % 4 == 1 => KeyBuf::of(("a key too long for its entry", number)),
            number => KeyBuf::of(("item", number)),
        }
    }

    pub fn read_or_write(&self, rng: &mut Rng) {
        let (cache, key) = (&self.cache, self.key(rng));
        let (value, ttl) = (Marked::new(&key, rng), Duration::from_millis(rng.u64(..2000)));
        match rng.u8(..12) {
            0..=2 => cache.insert(&key, value).unwrap(),
            3 => cache.insert_with_ttl(&key, value, ttl).unwrap(),
            4 => cache.update(&key, |_| Update::Replace(value)).unwrap(),
            5 => _ = cache.modify(&key, |old| old.0.clone_from(&value.0)).unwrap(),
            6 => _ = cache.remove(&key).inspect(|old| old.check(&key)),
            7 => _ = if rng.bool() { cache.expire(&key, ttl) } else { cache.persist(&key) },
            8 => {
                let keys = [(); 8].map(|()| self.key(rng));
                check_all(&keys, cache.get_many(&keys));
            }
            _ => _ = cache.read(&key, |value| value.check(&key)),
        }
        self.oldest.fetch_add((rng.u8(..16) == 0).into(), Relaxed);
        assert!(cache.len() <= MAX_ENTRIES + OVERSHOOT, "{cache:?}");
        assert!(cache.bytes() <= MAX_BYTES + OVERSHOOT * 1024, "{cache:?}");
    }

    pub fn load(&self, rng: &mut Rng) {
        let (cache, key) = (&self.cache, self.key(rng));
        let value = Marked::new(&key, rng);
        let slowly = |value| async {
            yield_now().await;
            value
        };
        match rng.u8(..6) {
            0 => cache.get_or_insert_with(&key, || value).check(&key),
            1 => _ = cache.try_get_or_insert_with(&key, || Err("down")),
            2 => block_on(cache.get_or_insert_with_async(&key, || slowly(value))).check(&key),
            // This one is cancelled.
            3 => _ = block_on(poll_once(cache.get_or_insert_with_async(&key, || slowly(value)))),
            4 => {
                let keys = [(); 8].map(|()| self.key(rng));
                let values = cache.try_get_many_or_insert_with(&keys, |missing| {
                    let found = missing.into_iter().map(|key| (key, Marked::new(key, rng)));
                    Ok::<_, Error>(Vec::from_iter(found))
                });
                check_all(&keys, values.unwrap());
            }
            _ => {
                let refresh = cache.get_or_refresh(&key).and_then(|(_, refresh)| refresh);
                refresh.filter(|_| rng.bool()).map(|refresh| refresh.complete(value).unwrap());
            }
        }
    }

    pub fn tag_or_scan(&self, rng: &mut Rng) {
        let (cache, tag) = (&self.cache, self.number(rng) / 64);
        let key = Tag(tag).key("total");
        match rng.u16(..1000) {
            0 => cache.set_max_entries(rng.usize(MAX_ENTRIES * 99 / 100..=MAX_ENTRIES)),
            1..100 => _ = cache.invalidate_tag(tag),
            100..200 => {
                let cursor = Cursor::from(rng.u64(..1 << 46));
                let keys = cache.scan(cursor, 20).keys;
                check_all(&keys, cache.get_many(&keys));
            }
            200..600 => {
                let watch = cache.watch(&[&key]).unwrap();
                let outcome = cache.commit(watch, |tx| tx.insert(&key, Marked::new(&key, rng)));
                assert!(outcome.err().is_none_or(|error| error.kind() == ErrorKind::Conflict));
            }
            _ => cache
                .tag_transaction(tag, |tx| {
                    tx.keys().iter().take(2).try_for_each(|key| tx.remove(key).map(drop))?;
                    tx.insert(&key, Marked::new(&key, rng))
                })
                .unwrap(),
        }
    }

    /// Subscribes for a moment, and is too slow to keep up.
    pub fn subscribe(&self, rng: &mut Rng) {
        let mut events = self.cache.subscribe(Filter::prefix("item:"), rng.usize(1..1000));
        thread::sleep(Duration::from_millis(20));
        for event in (0..2000).map_while(|_| events.try_recv()) {
            if let Event::Written(key) | Event::Removed(key, _) = event {
                assert!(key.starts_with(b"item:"), "an event that the filter excludes");
            }
        }
    }

    pub fn audit(&self) {
        let store = self.cache.raw_store();
        store.audit();
        assert_eq!(store.open_tickets(), 0, "tickets outlived their loads");
        self.cache.clear();
        assert_eq!(HEARD.load(Relaxed), self.cache.stats().inserts, "each value leaves once");
        assert_eq!(ALIVE.load(Relaxed), 0, "values outlived the cache's entries");
        println!("{:?}", self.cache.stats());
    }
}

fn check_all(keys: &[impl Key], values: Vec<Option<Marked>>) {
    for (key, value) in keys.iter().zip(values) {
        value.inspect(|value| value.check(&KeyBuf::of(key)));
    }
}
