//! Transactions and tags.

use std::{collections::HashMap, sync::Barrier};

use slotwise::{
    Cache, Cause, Clock, Error, ErrorKind, Filter, ManualClock, Tag, Transaction, Ttl, Update,
};

use crate::{
    model::script::TAGS,
    support::{listened, on_threads, panic_of, seconds},
};

const A: &str = "{t}a";
const B: &str = "{t}b";

#[test]
fn concurrent_transfers_keep_their_sum() {
    let cache = Cache::new(100);
    let accounts = [0, 1, 2, 3].map(|n| Tag("bank").key(n));
    cache.insert_many(accounts.iter().map(|account| (account, 100_i64))).unwrap();
    let sum = |tx: &Transaction<'_, i64>| {
        tx.keys().iter().map(|key| Ok(*tx.get(key)?.unwrap())).sum::<Result<i64, Error>>()
    };
    on_threads(8, |thread| {
        let mut rng = fastrand::Rng::with_seed(thread);
        for _ in 0..300 {
            let keys = [(); 2].map(|()| &accounts[rng.usize(..4)]);
            cache
                .transaction(&keys, |tx| {
                    tx.update(keys[0], |balance| Update::Replace(balance.unwrap() - 7))?;
                    tx.update(keys[1], |balance| Update::Replace(balance.unwrap() + 7))
                })
                .unwrap();
            assert_eq!(cache.read_tag_transaction("bank", sum).unwrap(), 400);
        }
    });
}

#[test]
fn optimistic_increments_lose_nothing() {
    let cache = Cache::new(10);
    let increment = || {
        let watch = cache.watch(&[A])?;
        let count = cache.get(A).unwrap_or(0);
        std::thread::yield_now();
        cache.commit(watch, |tx| tx.insert(A, count + 1))
    };
    on_threads(4, |_| {
        for _ in 0..50 {
            while let Err(error) = increment() {
                assert_eq!(error.kind(), ErrorKind::Conflict);
            }
        }
    });
    assert_eq!(cache.get(A), Some(200));
}

#[test]
fn after_an_error_or_a_panic_nothing_has_happened() {
    let (cache, heard) = listened(Cache::builder().max_entries(2).clock(ManualClock::new()));
    cache.insert_with_ttl(A, 1, seconds(9)).unwrap();
    cache.insert(B, 2).unwrap();
    let (stats, mut events) = (cache.stats(), cache.subscribe(Filter::all(), 10));
    let meddle = |tx: &mut Transaction<'_, u64>| {
        tx.persist(A)?;
        tx.rename(A, B)?;
        tx.insert("{t}c", 3)?;
        assert_eq!((tx.get(B)?, tx.ttl(B)?), (Some(&1), Some(Ttl::Forever)));
        assert_eq!(tx.keys(), [b"{t}b", b"{t}c"]);
        Ok::<_, Box<dyn std::error::Error>>(())
    };
    let refused = cache.tag_transaction("t", |tx| meddle(tx).and(Err::<(), _>("my own".into())));
    assert_eq!(refused.unwrap_err().to_string(), "my own");
    assert_eq!(
        panic_of(|| cache.tag_transaction("t", |tx| meddle(tx).map(|()| panic!("halfway")))),
        "halfway"
    );
    assert_eq!((cache.stats(), events.try_recv(), heard()), (stats, None, vec![]));
    assert_eq!(cache.get_many(&[A, B, "{t}c"]), [Some(1), Some(2), None]);
    assert_eq!(cache.ttl(A), Some(Ttl::Left(seconds(9))));
}

#[test]
fn keys_of_two_slots_are_refused_with_the_fix() {
    let error = Cache::<()>::new(1)
        .transaction(&["alice", "bob"], |_| -> Result<(), Error> { panic!("it ran") })
        .unwrap_err();
    assert_eq!(error.kind(), ErrorKind::CrossSlot);
    assert!(
        ["CROSSSLOT", "alice", "bob", "{"].iter().all(|part| error.to_string().contains(part)),
        "{error}"
    );
}

#[test]
fn a_key_outside_the_list_or_tag_is_refused() {
    let cache = Cache::new(10);
    let in_same_slot = Tag(TAGS[1]).key("k");
    let outcomes = [
        cache.transaction(&[A], |tx| tx.insert(B, 1)),
        cache.read_transaction(&[A], |tx| tx.get(B).map(drop)),
        cache.tag_transaction(TAGS[0], |tx| tx.insert(&in_same_slot, 1)),
    ];
    assert_eq!(outcomes.map(|outcome| outcome.unwrap_err().kind()), [ErrorKind::UndeclaredKey; 3]);
}

#[test]
fn deadlines_are_set_read_and_cleared_inside_a_transaction() {
    let clock = ManualClock::new();
    let cache = Cache::builder().clock(clock.clone()).build();
    let left = |time| Some(Ttl::Left(seconds(time)));
    cache
        .transaction(&[A, B], |tx| {
            let in_a_minute = clock.now() + seconds(60);
            assert_eq!([tx.contains_key(A)?, tx.expire(A, seconds(1))?], [false; 2]);
            assert_eq!([tx.expire_at(A, in_a_minute)?, tx.persist(A)?], [false; 2]);
            tx.insert_with_ttl(A, 1, seconds(5))?;
            assert_eq!((tx.contains_key(A)?, tx.ttl(A)?), (true, left(5)));
            tx.insert(B, 2)?;
            assert_eq!((tx.expire(B, seconds(7))?, tx.ttl(B)?), (true, left(7)));
            assert_eq!((tx.persist(B)?, tx.ttl(B)?), (true, Some(Ttl::Forever)));
            assert!(tx.expire_at(B, in_a_minute)?);
            Ok::<_, Error>(())
        })
        .unwrap();
    assert_eq!([cache.ttl(A), cache.ttl(B)], [left(5), left(60)]);
}

#[test]
fn renames_carry_deadlines_and_only_an_overwritten_value_leaves() {
    let (cache, heard) = listened(Cache::builder().clock(ManualClock::new()));
    cache.insert_with_ttl(A, 1, seconds(9)).unwrap();
    cache.insert(B, 2).unwrap();
    let rename_all = |renames: &[(&str, &str)]| {
        cache
            .tag_transaction("t", |tx| {
                renames.iter().try_for_each(|(from, to)| tx.rename(from, to).map(drop))
            })
            .unwrap();
    };
    rename_all(&[(A, "{t}spare"), (B, A), ("{t}spare", B), (B, B)]);
    assert_eq!((cache.get_many(&[A, B]), heard()), (vec![Some(2), Some(1)], vec![]));
    assert_eq!([A, B].map(|key| cache.ttl(key).unwrap()), [Ttl::Forever, Ttl::Left(seconds(9))]);
    rename_all(&[(A, B)]);
    assert_eq!(
        (cache.get_many(&[A, B]), heard()),
        (vec![None, Some(2)], vec![(1, Cause::Replaced)])
    );
    cache.raw_store().audit();
}

#[test]
fn a_commit_makes_its_room_elsewhere_or_fails_whole() {
    let cache = Cache::new(100);
    cache.insert_many((0..100).map(|n| (n, n))).unwrap();
    let fill = |count| {
        cache.tag_transaction("t", |tx| (0..count).try_for_each(|n| tx.insert(Tag("t").key(n), n)))
    };
    assert_eq!(fill(101).unwrap_err().kind(), ErrorKind::TooLarge);
    assert!((0..100).all(|n| cache.contains_key(n)));
    fill(100).unwrap();
    assert_eq!((cache.keys_of_tag("t").len(), cache.len()), (100, 100));
}

#[test]
fn a_commit_spares_its_new_keys_even_when_all_others_are_hot() {
    let cache = Cache::new(10);
    cache.insert_many((0..10).map(|n| (n, n))).unwrap();
    (0..30).for_each(|n| assert!(cache.get(n % 10).is_some()));
    let fill =
        cache.tag_transaction("t", |tx| (0..6).try_for_each(|n| tx.insert(Tag("t").key(n), n)));
    fill.unwrap();
    assert_eq!((cache.keys_of_tag("t").len(), cache.len()), (6, 10));
}

#[test]
fn a_commit_tells_its_keys_from_others_with_the_same_hash() {
    let cache = Cache::builder().max_entries(1).seed(1).build();
    let (config, mut seen) = (cache.raw_store().config(), HashMap::new());
    let with_its_twin =
        |key: String| Some((seen.insert(config.key(key.as_bytes()).hash(), key.clone())?, key));
    let (old, new) = (0..).map(|n| format!("{{t}}{n}")).find_map(with_its_twin).unwrap();

    cache.insert(&old, 1).unwrap();
    cache.transaction(&[&new], |tx| tx.insert(&new, 2)).unwrap();
    assert_eq!(cache.get_many(&[&old, &new]), [None, Some(2)]);

    // A key that was only read gives way to one that was written.
    cache.transaction(&[&old, &new], |tx| tx.insert(&old, 3)).unwrap();
    assert_eq!(cache.get_many(&[&old, &new]), [Some(3), None]);
    cache.raw_store().audit();
}

#[test]
fn no_key_expires_in_the_middle_of_a_transaction() {
    let clock = ManualClock::new();
    let cache = Cache::builder().clock(clock.clone()).build();
    cache.insert_with_ttl(A, 1, seconds(1)).unwrap();
    let seen = cache.transaction(&[A], |tx| {
        clock.advance(seconds(5));
        tx.contains_key(A)
    });
    assert!(seen.unwrap() && !cache.contains_key(A));
}

#[test]
fn listing_a_tag_keeps_none_of_its_keys_from_idling() {
    let clock = ManualClock::new();
    let cache = Cache::builder().clock(clock.clone()).time_to_idle(seconds(10)).build();
    cache.insert_many([("{t}listed", 1), ("{t}read", 2), ("{t}removed", 3)]).unwrap();
    clock.advance(seconds(6));
    let listed = cache.tag_transaction("t", |tx| {
        tx.get("{t}read")?;
        tx.remove("{t}removed")?;
        tx.insert("{t}new", 4)?;
        Ok::<_, Error>(tx.keys())
    });
    assert_eq!(listed.unwrap(), [&b"{t}listed"[..], b"{t}new", b"{t}read"]);
    clock.advance(seconds(6));
    assert_eq!(cache.get_many(&["{t}listed", "{t}read"]), [None, Some(2)]);
}

#[test]
fn read_transactions_share_the_lock() {
    let (cache, both_inside) = (Cache::<()>::new(1), Barrier::new(2));
    on_threads(2, |_| {
        _ = cache.read_transaction(&[A], |_| Ok::<_, Error>(both_inside.wait())).unwrap()
    });
}

#[test]
fn invalidating_a_tag_spares_another_in_its_slot() {
    let cache = Cache::new(10_000);
    cache.insert_many((0..4000).map(|n| (Tag(TAGS[n % 2]).key(n), n))).unwrap();
    assert_eq!(cache.invalidate_tag(TAGS[0]), 2000);
    assert_eq!((cache.keys_of_tag(TAGS[1]).len(), cache.len()), (2000, 2000));
    cache.raw_store().audit();
}
