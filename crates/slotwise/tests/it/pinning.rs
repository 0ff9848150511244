//! Entries that must not be evicted.

use std::sync::Arc;

use slotwise::{Cache, Cluster, ErrorKind, Eviction, ManualClock, Update};

use crate::support::{on_threads, seconds};

fn is_in_use(_: &[u8], value: &Arc<u64>) -> bool {
    Arc::strong_count(value) > 1
}

#[test]
fn an_entry_in_use_outlasts_any_number_of_inserts() {
    for eviction in [Eviction::Adaptive, Eviction::Lru] {
        let cache =
            Cache::builder().max_entries(3000).eviction(eviction).pinned_if(is_in_use).build();
        let in_use = Vec::from_iter((0..2000).map(Arc::new));
        cache.insert_many(in_use.iter().map(|it| (**it, it.clone()))).unwrap();
        on_threads(3, |thread| {
            (0..3000).for_each(|key| cache.insert((thread, key), Arc::new(0)).unwrap())
        });
        assert!((0..2000).all(|key| cache.contains_key(key)) && cache.len() == 3000);
    }
}

#[test]
fn a_cache_full_of_pinned_entries_refuses_every_kind_of_write() {
    for eviction in [Eviction::Adaptive, Eviction::Lru] {
        let clock = ManualClock::new();
        let builder = Cache::builder().max_entries(2).eviction(eviction).clock(clock.clone());
        let (cache, pin, new) = (builder.pinned_if(is_in_use).build(), Arc::new(1), || Arc::new(2));
        cache.insert("a", pin.clone()).unwrap();
        cache.insert_with_ttl("b", pin.clone(), seconds(1)).unwrap();
        let refusals = [
            cache.insert("c", new()),
            cache.insert_if_absent("c", new()).map(drop),
            cache.update("c", |_| Update::Insert(new())),
            cache.transaction(&["c"], |tx| tx.insert("c", new())),
        ];
        assert_eq!(refusals.map(|it| it.unwrap_err().kind()), [ErrorKind::Full; 4]);
        assert_eq!((cache.get_or_insert_with("c", new), cache.len()), (new(), 2));
        cache.insert("a", pin.clone()).unwrap();

        clock.advance(seconds(1));
        cache.insert("c", pin.clone()).unwrap();
        drop(pin);
        assert_eq!(
            cache.insert("d", new()).map_err(|it| it.kind()),
            Err(ErrorKind::Full),
            "two entries share it"
        );
        cache.remove("a");
        cache.insert_many([("d", new()), ("e", new())]).unwrap();
        cache.raw_store().audit();
    }
}

#[test]
fn a_client_is_refused_alike() {
    let cluster =
        Cluster::builder().shards(1).max_entries(1).pinned_if(|_, &it| it).build().unwrap();
    let client = cluster.client();
    client.insert("pinned", true).unwrap();
    assert_eq!(client.insert("other", false).unwrap_err().kind(), ErrorKind::Full);
    client.insert("pinned", false).unwrap();
    client.insert("other", false).unwrap();
}

#[test]
fn pinned_entries_outlast_a_lowered_bound() {
    for eviction in [Eviction::Adaptive, Eviction::Lru] {
        let cache =
            Cache::builder().max_entries(10).eviction(eviction).pinned_if(is_in_use).build();
        let mut pins = Vec::from_iter((0..5).map(Arc::new));
        cache.insert_many(pins.iter().map(|it| (**it, it.clone()))).unwrap();
        cache.insert("loose", Arc::new(9)).unwrap();
        cache.set_max_entries(2);
        assert!((0..5).all(|key| cache.contains_key(key)) && cache.len() == 5);
        pins.pop();
        assert_eq!(cache.insert("new", Arc::new(9)).unwrap_err().kind(), ErrorKind::Full);
        drop(pins);
        cache.insert("new", Arc::new(9)).unwrap();
        assert!(cache.contains_key("new") && cache.len() == 2);
    }
}
