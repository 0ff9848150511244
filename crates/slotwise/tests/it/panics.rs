//! A panic in a user's code, or a call back into the cache, leaves the cache whole.

use std::sync::{
    Arc, OnceLock,
    atomic::{AtomicUsize, Ordering::SeqCst},
};

use slotwise::{Cache, Cause, Error, ManualClock, Update};

use crate::support::{panic_of, seconds};

/// A value that panics in one place.
#[derive(Debug, PartialEq)]
enum Fault {
    None,
    Weigher,
    Lifetime,
    Clone,
    Listener,
    Drop,
}

impl Clone for Fault {
    fn clone(&self) -> Self {
        assert!(*self == Self::None, "in clone");
        Self::None
    }
}

impl Drop for Fault {
    fn drop(&mut self) {
        assert!(!matches!(self, Self::Drop), "in drop");
    }
}

fn faulty_cache() -> Cache<Fault> {
    Cache::builder()
        .max_entries(2)
        .max_bytes(
            10_000,
            |_, value| if *value == Fault::Weigher { panic!("in weigher") } else { 0 },
        )
        .expire_after(
            |_, value| if *value == Fault::Lifetime { panic!("in lifetime") } else { None },
        )
        .on_removal(|_, value, _| assert!(*value != Fault::Listener, "in listener"))
        .build()
}

#[track_caller]
fn assert_whole(cache: &Cache<Fault>) {
    cache.raw_store().audit();
    assert_eq!(cache.raw_store().open_tickets(), 0);
    cache.insert("{t}a", Fault::None).unwrap();
    assert_eq!(cache.get("{t}a"), Some(Fault::None));
}

type Call = fn(&Cache<Fault>);

#[test]
fn a_panic_before_a_write_changes_nothing() {
    let calls: [(&str, Call); 9] = [
        ("in weigher", |cache| _ = cache.insert("{t}a", Fault::Weigher)),
        ("in weigher", |cache| _ = cache.update("{t}a", |_| Update::Replace(Fault::Weigher))),
        ("in lifetime", |cache| _ = cache.insert("new", Fault::Lifetime)),
        ("in weigher", |cache| {
            _ = cache.tag_transaction("t", |tx| {
                tx.remove("{t}a")?;
                tx.insert("{t}b", Fault::Weigher)
            });
        }),
        ("in closure", |cache| _ = cache.read("{t}a", |_| panic!("in closure"))),
        ("in closure", |cache| _ = cache.update("{t}a", |_| panic!("in closure"))),
        ("in closure", |cache| _ = cache.modify("{t}a", |_| panic!("in closure"))),
        ("in closure", |cache| cache.retain(|_, _| panic!("in closure"))),
        ("in clone", |cache| _ = cache.get_or_insert_with("new", || Fault::Clone)),
    ];
    for (message, call) in calls {
        let cache = faulty_cache();
        cache.insert("{t}a", Fault::None).unwrap();
        assert_eq!(panic_of(|| call(&cache)), message);
        assert_eq!((cache.len(), cache.get("{t}a")), (1, Some(Fault::None)));
        assert_whole(&cache);
    }
}

#[test]
fn a_panicking_clone_releases_the_lock() {
    let calls: [Call; 4] = [
        |cache| _ = cache.get("{t}a"),
        |cache| _ = cache.get_many(&["{t}a"]),
        |cache| _ = cache.iter().next(),
        |cache| _ = cache.get_or_insert_with("{t}a", || Fault::None),
    ];
    for call in calls {
        let cache = faulty_cache();
        cache.insert("{t}a", Fault::Clone).unwrap();
        assert_eq!(panic_of(|| call(&cache)), "in clone");
        assert_whole(&cache);
    }
}

#[test]
fn values_leave_even_if_their_drop_or_the_listener_panics() {
    let calls: [Call; 4] = [
        |cache| _ = cache.invalidate_tag("t"),
        |cache| cache.clear(),
        |cache| cache.set_max_entries(0),
        |cache| {
            _ = cache.transaction(&["{u}a", "{u}b"], |tx| {
                tx.insert("{u}a", Fault::None).and(tx.insert("{u}b", Fault::None))
            })
        },
    ];
    for call in calls {
        for (fault, message) in
            [((|| Fault::Drop) as fn() -> _, "in drop"), (|| Fault::Listener, "in listener")]
        {
            let cache = faulty_cache();
            cache.insert_many([("{t}a", fault()), ("{t}b", fault())]).unwrap();
            assert_eq!(panic_of(|| call(&cache)), message);
            assert!(cache.keys_of_tag("t").is_empty());
            cache.set_max_entries(2);
            assert_whole(&cache);
        }
    }
}

#[test]
fn a_removal_is_heard_of_even_if_the_listener_panics_over_another_value() {
    static REMOVALS: AtomicUsize = AtomicUsize::new(0);
    let clock = ManualClock::new();
    let cache = Cache::builder()
        .clock(clock.clone())
        .on_removal(|_, (), cause| {
            assert!(cause == Cause::Removed, "in listener");
            REMOVALS.fetch_add(1, SeqCst);
        })
        .build();
    cache.insert("removed", ()).unwrap();
    cache.insert_with_ttl("expired", (), seconds(1)).unwrap();
    clock.advance(seconds(60));
    assert_eq!(panic_of(|| cache.remove("removed")), "in listener");
    assert_eq!((cache.len(), REMOVALS.load(SeqCst)), (0, 1));
}

#[test]
fn a_closure_that_calls_back_is_caught_whichever_key_it_names() {
    let (cache, other) = (Cache::new(10), Cache::new(10));
    cache.insert("a", 1).unwrap();
    other.insert("a", 2).unwrap();
    let inner: [&dyn Fn(); 5] = [
        &|| _ = cache.get("a"),
        &|| _ = cache.clone().insert("elsewhere", 1),
        &|| cache.maintain(),
        &|| cache.set_max_entries(5),
        &|| _ = other.read("a", |_| cache.get("elsewhere")),
    ];
    for call in inner {
        let in_transaction = || {
            call();
            Ok::<_, Error>(())
        };
        let messages = [
            panic_of(|| cache.read("a", |_| call())),
            panic_of(|| cache.modify("a", |_| call())),
            panic_of(|| cache.transaction(&["a"], |_| in_transaction())),
            panic_of(|| cache.read_transaction(&["a"], |_| in_transaction())),
        ];
        assert!(messages.iter().all(|message| message.contains("re-entrant")), "{messages:?}");
    }
    assert_eq!(cache.read("a", |_| other.get("a")), Some(Some(2)));
}

#[test]
fn values_are_dropped_once_and_with_no_lock_held() {
    static CACHE: OnceLock<Cache<Arc<CallsBack>>> = OnceLock::new();
    static DROPS: AtomicUsize = AtomicUsize::new(0);
    struct CallsBack;
    impl Drop for CallsBack {
        fn drop(&mut self) {
            CACHE.get().unwrap().contains_key("k");
            DROPS.fetch_add(1, SeqCst);
        }
    }
    let (cache, value) = (CACHE.get_or_init(|| Cache::new(1)), || Arc::new(CallsBack));
    cache.insert_many([("evicted", value()), ("k", value()), ("k", value())]).unwrap();
    assert!(!cache.insert_if_absent("k", value()).unwrap());
    cache.update("k", |_| Update::Replace(value())).unwrap();
    let undeclared = cache.transaction(&["k"], |tx| {
        tx.insert("k", value())?;
        tx.insert("k", value())?;
        tx.insert("other", value())
    });
    assert!(undeclared.is_err());
    let (watch, never_stored) = (cache.watch(&["k"]).unwrap(), value());
    cache.retain(|_, _| false);
    assert!(cache.commit(watch, |tx| tx.insert("k", never_stored)).is_err());
    cache.set_max_entries(0);
    assert!(cache.update("k", |_| Update::Replace(value())).is_err());
    assert_eq!(DROPS.load(SeqCst), 10);
}
