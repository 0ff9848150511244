//! What calls say while the disk fails, and once it works again.

use slotwise::{Cache, Durability, ErrorKind};
use test_disk::{Fault, TestDisk};

use super::listed;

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
