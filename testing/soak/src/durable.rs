//! An LRU cache with a folder, typed keys and labels, which is closed and opened again and again.

use std::{collections::BTreeMap, sync::RwLock, thread, time::Duration};

use fastrand::Rng;
use slotwise::{Cache, Eviction, FromKey, Item, Key};
use tempfile::TempDir;

const MAX_ENTRIES: usize = 20_000;

#[derive(Debug, Key, FromKey)]
struct Page {
    #[key(tag)]
    site: u16,
    number: u64,
}

pub struct Durable {
    /// Each value is its page's number.
    cache: RwLock<Cache<u64>>,
    folder: TempDir,
}

impl Durable {
    pub fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        Self { cache: RwLock::new(open(&folder)), folder }
    }

    pub fn write(&self, rng: &mut Rng) {
        let (cache, page) =
            (self.cache.read().unwrap(), Page { site: rng.u16(..), number: rng.u64(..) });
        // Labels keep changing too, so that anything kept for each of them shows.
        let label = |rng: &mut Rng| ("product", cache.stats().inserts / 100 + rng.u64(..100));
        match rng.u16(..1000) {
            0 => _ = cache.invalidate_label(label(rng)),
            1..10 => _ = cache.invalidate_tag(page.site),
            10..500 => cache.insert_item(&page, Item::new(page.number).label(label(rng))).unwrap(),
            _ => assert_eq!(cache.get_or_insert_with(&page, || page.number), page.number),
        }
    }

    pub fn reopen(&self) {
        thread::sleep(Duration::from_secs(20));
        let mut cache = self.cache.write().unwrap();
        cache.raw_store().audit();
        let before = BTreeMap::from_iter(std::mem::take(&mut *cache).iter());
        *cache = open(&self.folder);
        assert!(BTreeMap::from_iter(cache.iter()) == before, "the folder has other entries");
        assert!(before.iter().all(|(key, &value)| Page::from_key(key).unwrap().number == value));
        let bytes = cache.folder_status().unwrap().bytes;
        assert!(bytes < 64 << 20, "the log has grown to {bytes} bytes");
    }
}

fn open(folder: &TempDir) -> Cache<u64> {
    Cache::builder().max_entries(MAX_ENTRIES).eviction(Eviction::Lru).open(folder).unwrap()
}
