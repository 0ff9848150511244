//! What calls say while the disk fails, and once it works again.

use slotwise::{Cache, Durability, ErrorKind, ManualClock};
use test_disk::{Fault, TestDisk};

use super::listed;
use crate::support::{on_threads, seconds};

fn open(disk: &TestDisk) -> Cache<Vec<u8>> {
    Cache::builder().open_with("folder", disk.options().durability(Durability::EveryWrite)).unwrap()
}

#[test]
fn a_write_that_finds_no_room_leaves_no_stale_value_and_removals_go_on() {
    let disk = TestDisk::default();
    let cache = open(&disk);
    cache.insert_many([("k", vec![1]), ("{k}2", vec![1])]).unwrap();
    disk.fail_after(0, Fault::Once, &[]);
    assert_eq!(cache.insert("k", vec![2; 100_000]).unwrap_err().kind(), ErrorKind::Io);
    assert!(cache.folder_status().unwrap().failure.is_some());
    assert_eq!(open(&disk.after_kill()).get_many(&["k", "{k}2"]), [None, Some(vec![1])]);
    assert_eq!(cache.remove("{k}2"), Some(vec![1]));
    assert!(open(&disk.after_power_cut(0)).is_empty());
}

#[test]
fn a_removal_that_is_not_flushed_fails_later_writes_until_a_compaction_mends_the_log() {
    let disk = TestDisk::default();
    let cache = open(&disk);
    ["{a}revoked", "{a}kept", "b"].iter().for_each(|key| cache.insert(key, vec![]).unwrap());
    disk.fail_after(0, Fault::ForGood, &[]);
    assert_eq!(cache.remove("{a}revoked"), Some(vec![]));
    for failed in [cache.insert("c", vec![]), cache.sync(), cache.compact()] {
        assert!(failed.unwrap_err().to_string().contains("the test disk failed"));
    }
    assert!(cache.folder_status().unwrap().failure.is_some());
    let next = open(&disk.after_kill());
    assert_eq!(Vec::from_iter(listed(next.iter()).into_keys()), ["b"]);
    assert_eq!(next.folder_status().unwrap().opened.lost_slots.len(), 1);

    disk.mend();
    cache.compact().unwrap();
    cache.insert("c", vec![]).unwrap();
    let next = open(&disk.after_power_cut(0));
    assert_eq!(Vec::from_iter(listed(next.iter()).into_keys()), ["b", "c", "{a}kept"]);
}

#[test]
fn a_read_touches_no_disk() {
    let disk = TestDisk::default();
    let cache = open(&disk);
    cache.insert("k", vec![1]).unwrap();
    let bytes = cache.folder_status().unwrap().bytes;
    disk.fail_after(0, Fault::ForGood, &[]);
    assert_eq!(
        (cache.get("k"), cache.get("other"), cache.iter().count()),
        (Some(vec![1]), None, 1)
    );
    assert_eq!((disk.struck(), cache.folder_status().unwrap().bytes), (None, bytes));
}

#[test]
fn a_read_that_reclaims_its_key_waits_for_no_flush() {
    let (disk, clock) = (TestDisk::default(), ManualClock::new());
    let options = disk.options().durability(Durability::EveryWrite);
    let cache = Cache::<u64>::builder().clock(clock.clone()).open_with("folder", options).unwrap();
    cache.insert_with_ttl("k", 1, seconds(1)).unwrap();
    clock.advance(seconds(1));
    disk.fail_after(0, Fault::ForGood, &[]);
    assert_eq!((cache.get("k"), cache.len(), disk.struck()), (None, 0, None));
}

#[test]
fn a_removal_that_finds_nothing_waits_for_the_flush_of_the_one_before() {
    let disk = TestDisk::default();
    let cache = open(&disk);
    cache.insert("k", vec![1]).unwrap();
    let _not_flushed_yet = cache.raw_store().config().put_off_flush();
    assert_eq!(cache.remove("k"), Some(vec![1]));
    on_threads(1, |_| assert_eq!(cache.remove("k"), None));
    assert!((0..8).all(|seed| open(&disk.after_power_cut(seed)).is_empty()));
}

#[test]
fn a_watched_write_and_a_clear_of_slots_that_share_a_lock_are_logged() {
    let disk = TestDisk::default();
    let cache = open(&disk);
    let watch = cache.watch(&["k"]).unwrap();
    cache.insert("k", vec![1]).unwrap();
    assert_eq!(open(&disk.after_kill()).get("k"), Some(vec![1]));
    assert_eq!(cache.commit(watch, |tx| tx.remove("k")).unwrap_err().kind(), ErrorKind::Conflict);

    cache.insert_many((0..1000).map(|key| (key, vec![]))).unwrap();
    cache.clear();
    assert!(open(&disk.after_kill()).is_empty());
}

#[test]
fn a_write_after_half_a_compaction_survives_a_power_cut() {
    for operations in 0.. {
        let disk = TestDisk::default();
        let cache = open(&disk);
        cache.insert("foo", vec![1; 300_000]).unwrap();
        disk.fail_after(operations, Fault::Once, &["11-"]);
        _ = cache.compact();
        if disk.struck().is_none() {
            return assert!(operations > 5);
        }
        if cache.insert("foo", vec![2]).is_ok() {
            let survives = |seed| open(&disk.after_power_cut(seed)).get("foo") == Some(vec![2]);
            assert!((0..3).all(survives), "operation {operations}");
        }
    }
}

#[test]
fn a_compaction_that_ends_with_nothing_left_to_copy_ends_the_failure_too() {
    for operations in 0.. {
        let disk = TestDisk::default();
        let cache = open(&disk);
        cache.insert("foo", vec![1; 300_000]).unwrap();
        disk.fail_after(operations, Fault::Once, &["11-"]);
        _ = cache.compact();
        if disk.struck().is_none() {
            return assert!(operations > 5);
        }
        cache.clear();
        cache.compact().unwrap();
        assert!(cache.folder_status().unwrap().failure.is_none(), "operation {operations}");
    }
}

#[test]
fn a_key_that_has_been_exported_does_not_come_back() {
    let disk = TestDisk::default();
    let cache = open(&disk);
    cache.insert("k", vec![1]).unwrap();
    let mut export = cache.export_slot(slotwise::Slot::of("k")).unwrap();
    let batch = export.next_batch().unwrap().unwrap();
    assert_eq!(export.acknowledge(&batch), 1);
    assert!(open(&disk.after_kill()).is_empty());
}
