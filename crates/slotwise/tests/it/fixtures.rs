//! Files that releases have written. `tests/fixtures/README.md` says what each holds.

use std::time::{Duration, UNIX_EPOCH};

use slotwise::{
    Batch, Cache, CacheBuilder, Cluster, Item, ManualClock, Slot, SnapshotOptions, Tag, Ttl,
};

fn clock() -> ManualClock {
    ManualClock::starting_at(UNIX_EPOCH + Duration::from_secs(1 << 30))
}

fn builder<V: Send + Sync + 'static>() -> CacheBuilder<V> {
    Cache::builder().clock(clock())
}

type Order = (String, Vec<u32>, Option<f64>);

fn order(number: u32) -> Order {
    (
        "größe ".repeat(number as usize % 40),
        (0..number % 5).collect(),
        (number % 2 == 1).then_some(0.5),
    )
}

#[test]
fn a_first_release_snapshot_of_many_kinds_of_entry_opens_whole() {
    let file = include_bytes!("../fixtures/v1-mixed.snapshot");
    let cache = builder::<Order>().build();
    let client = Cluster::<Order>::builder().clock(clock()).build().unwrap().client();
    assert_eq!(cache.load_from(file, SnapshotOptions::new()).unwrap().loaded, 400);
    assert_eq!(client.load_from(file, SnapshotOptions::new()).unwrap().loaded, 400);
    for number in 0..200 {
        let (plain, tagged) = (("a:b", number), Tag(number % 3).key((number, "{x}")));
        assert_eq!(
            [cache.get(plain), client.get(&tagged).unwrap()],
            [(); 2].map(|()| Some(order(number)))
        );
        let left = Ttl::Left(Duration::from_secs(1 + u64::from(number)));
        assert_eq!([cache.ttl(plain), cache.ttl(&tagged)], [Some(Ttl::Forever), Some(left)]);
    }
}

#[cfg(feature = "msgpack")]
#[test]
fn a_first_release_snapshot_in_message_pack_opens() {
    let cache = builder::<Order>().codec(slotwise::MessagePack::with_version(2)).build();
    cache
        .load_from(include_bytes!("../fixtures/v1-msgpack.snapshot"), SnapshotOptions::new())
        .unwrap();
    assert_eq!(cache.get("k"), Some(order(3)));
}

fn labelled() -> Cache<u64> {
    let cache = builder().build();
    cache.insert_item("foo", Item::new(300).label("a").label(("b", 7))).unwrap();
    cache
}

#[test]
fn labels_are_written_and_read_in_the_second_format() {
    let (snapshot, batch) =
        (include_bytes!("../fixtures/v2.snapshot"), include_bytes!("../fixtures/v2.batch"));
    let mut written = Vec::new();
    labelled().save_to(&mut written, SnapshotOptions::new()).unwrap();
    assert_eq!(written, snapshot);
    let exported = labelled().export_slot(Slot::of("foo")).unwrap().next_batch().unwrap().unwrap();

    let targets = [(); 3].map(|()| builder::<u64>().build());
    targets[0].load_from(snapshot, SnapshotOptions::new()).unwrap();
    targets[1].import(&Batch::from_bytes(batch).unwrap()).unwrap();
    targets[2].import(&exported).unwrap();
    for target in targets {
        assert_eq!((target.get("foo"), target.invalidate_label("b:7")), (Some(300), 1));
    }
}
