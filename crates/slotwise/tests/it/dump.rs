//! DUMP and RESTORE.

use std::{sync::LazyLock, time::Duration};

use slotwise::{
    Bincode, Cache, Clock, ErrorKind, ManualClock, RawBytes, RestoreOptions, Slot, SnapshotOptions,
    Text, Ttl,
};
use test_servers::Server;

/// `300_u64` in `Bincode::with_version(3)`.
const PAYLOAD: &[u8] = include_bytes!("../fixtures/v1.payload");
const MINUTE: Duration = Duration::from_secs(60);

fn cache(clock: &ManualClock) -> Cache<u64> {
    Cache::builder()
        .codec(Bincode::with_version(3))
        .clock(clock.clone())
        .time_to_live(MINUTE)
        .build()
}

#[test]
fn a_payload_is_written_and_read_as_specified() {
    let cache = cache(&ManualClock::new());
    assert_eq!(cache.dump("k").unwrap(), None);
    cache.restore("k", PAYLOAD).unwrap();
    assert_eq!(cache.get("k"), Some(300));
    assert_eq!(cache.dump("k").unwrap().unwrap(), PAYLOAD);
}

#[test]
fn an_existing_key_stays_unless_it_may_be_replaced() {
    let cache = cache(&ManualClock::new());
    cache.insert("k", 1).unwrap();
    assert_eq!(cache.restore("k", PAYLOAD).unwrap_err().kind(), ErrorKind::KeyExists);
    assert_eq!(cache.get("k"), Some(1));
    cache.restore_with("k", PAYLOAD, RestoreOptions::new().replace()).unwrap();
    assert_eq!(cache.get("k"), Some(300));
}

#[test]
fn a_restored_key_takes_a_lifetime_a_deadline_or_the_default() {
    let clock = ManualClock::new();
    let (cache, options) = (cache(&clock), RestoreOptions::new());
    cache.restore("usual", PAYLOAD).unwrap();
    cache.restore_with("ttl", PAYLOAD, options.ttl(2 * MINUTE)).unwrap();
    cache.restore_with("at", PAYLOAD, options.deadline(clock.now() + 3 * MINUTE)).unwrap();
    let left = ["usual", "ttl", "at"].map(|key| cache.ttl(key));
    assert_eq!(left, [1, 2, 3].map(|minutes| Some(Ttl::Left(minutes * MINUTE))));

    let past = options.deadline(clock.now() - MINUTE);
    cache.restore_with("new", PAYLOAD, past).unwrap();
    assert_eq!(cache.restore_with("at", PAYLOAD, past).unwrap_err().kind(), ErrorKind::KeyExists);
    cache.restore_with("at", PAYLOAD, past.replace()).unwrap();
    assert_eq!(cache.len(), 2);
}

#[test]
fn any_flipped_bit_or_truncation_is_refused_and_replaces_nothing() {
    let cache = cache(&ManualClock::new());
    cache.insert("k", 1).unwrap();
    let restore = |bytes: &[u8]| cache.restore_with("k", bytes, RestoreOptions::new().replace());
    for bit in 0..PAYLOAD.len() * 8 {
        let mut damaged = PAYLOAD.to_vec();
        damaged[bit / 8] ^= 1 << (bit % 8);
        assert_eq!(restore(&damaged).unwrap_err().kind(), ErrorKind::Corrupt);
        assert_eq!(restore(&PAYLOAD[..bit / 8]).unwrap_err().kind(), ErrorKind::Corrupt);
    }
    assert_eq!(cache.get("k"), Some(1));
}

#[test]
fn a_newer_version_number_alone_does_not_refuse_a_payload() {
    let cache = Cache::<Vec<u8>>::builder().codec(RawBytes).build();
    for version in [15, 17, 81, u16::MAX] {
        let mut payload = b"\x00\x01a".to_vec();
        slotwise_core::raw::payload::seal(&mut payload, 0, version);
        cache.restore(version, &payload).unwrap();
        assert_eq!(cache.get(version).unwrap(), b"a");
    }
}

#[test]
fn a_sound_checksum_does_not_excuse_what_it_covers() {
    let cache = Cache::<Vec<u8>>::builder().codec(RawBytes).build();
    let cases: [(&[u8], _, _); 4] = [
        (b"\x63\x01a", 15, "unknown type"),
        (b"\x04\x01\x01f\x01v", 9, "holds a hash"),
        (b"\x00\x81\x00\x00\x01\x00\x00\x00\x00\x00", 9, "1099511627776 bytes should follow"),
        (b"\x00\xc3\x02\x80\xff\xff\xff\xff\x00a", 9, "does not expand to its 4294967295 bytes"),
    ];
    for (body, version, cause) in cases {
        let mut payload = body.to_vec();
        slotwise_core::raw::payload::seal(&mut payload, 0, version);
        let error = cache.restore("k", &payload).unwrap_err();
        assert!(error.to_string().contains(cause), "{error}");
    }
    assert!(cache.is_empty());
}

#[test]
#[ignore = "needs redis-server"]
fn payloads_go_to_a_real_server_and_back() {
    let server = Server::start();
    let text = Cache::<String>::builder().codec(Text).build();
    let typed = Cache::<String>::default();
    let mut random = fastrand::Rng::with_seed(9);
    let noise: String = (0..70_000).map(|_| random.alphanumeric()).collect();
    let repetitive = "slotwise ".repeat(5000);
    let values = ["", "-7", "30000", "2000000000", "größe", &noise[..64], &noise, &repetitive];
    for (key, value) in values.into_iter().enumerate() {
        text.insert(key, value.to_owned()).unwrap();
        server.run(("RESTORE", key, 0, &text.dump(key).unwrap().unwrap()[..]));
        assert_eq!(server.query::<String>(("GET", key)), value);
        text.remove(key);
        text.restore(key, &server.query::<Vec<u8>>(("DUMP", key))).unwrap();
        assert_eq!(text.get(key).unwrap(), value);

        typed.insert(key, value.to_owned()).unwrap();
        server.run(("RESTORE", key, 0, &typed.dump(key).unwrap().unwrap()[..], "REPLACE"));
        typed.remove(key);
        typed.restore(key, &server.query::<Vec<u8>>(("DUMP", key))).unwrap();
        assert_eq!(typed.get(key).unwrap(), value);
    }
    server.run(("RPUSH", "list", "a"));
    let error = text.restore("list", &server.query::<Vec<u8>>(("DUMP", "list"))).unwrap_err();
    assert!(error.to_string().contains("holds a list"), "{error}");
}

#[test]
fn a_value_that_would_not_read_back_does_not_leave() {
    let cache = Cache::<Vec<()>>::default();
    cache.insert("k", vec![(); 10_000]).unwrap();
    let mut export = cache.export_slot(Slot::of("k")).unwrap();
    for error in [cache.dump("k").unwrap_err(), export.next_batch().unwrap_err()] {
        assert!(error.to_string().contains("would not read back"), "{error}");
    }
    cache.insert("k", Vec::new()).unwrap();
    let batch = export.next_batch().unwrap().unwrap();
    assert_eq!(export.acknowledge(&batch), 1);
}

#[test]
fn values_are_dropped_with_no_lock_held() {
    #[derive(serde::Serialize, serde::Deserialize)]
    struct CallsBack;
    static CACHE: LazyLock<Cache<CallsBack>> = LazyLock::new(Cache::default);
    impl Drop for CallsBack {
        fn drop(&mut self) {
            CACHE.contains_key("any");
        }
    }

    CACHE.insert("k", CallsBack).unwrap();
    let (payload, mut file) = (CACHE.dump("k").unwrap().unwrap(), Vec::new());
    assert_eq!(CACHE.restore("k", &payload).unwrap_err().kind(), ErrorKind::KeyExists);
    CACHE.save_to(&mut file, SnapshotOptions::new()).unwrap();
    assert_eq!(CACHE.load_from(&file, SnapshotOptions::new()).unwrap().already_present, 1);
    let mut export = CACHE.export_slot(Slot::of("k")).unwrap();
    let batch = export.next_batch().unwrap().unwrap();
    assert_eq!(export.acknowledge(&batch), 1);
    assert!(CACHE.import(&batch).unwrap() && !CACHE.import(&batch).unwrap());
}
