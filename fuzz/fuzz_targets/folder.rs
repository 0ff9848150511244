//! Any log is refused, or opens to entries that a second opening finds again. Salvaging always opens.

#![no_main]

use std::{collections::BTreeMap, sync::LazyLock};

use slotwise::{Cache, FolderOptions, ManualClock, Result};
use slotwise_core::raw::{crc64, folder::Disk};
use slotwise_redis::{Rdb, Value};
use test_disk::TestDisk;

const FILE: &str = "00-1.log";

static CLOCK: LazyLock<ManualClock> = LazyLock::new(ManualClock::new);

/// An empty folder whose files end with their headers.
static EMPTY: LazyLock<(TestDisk, u64)> = LazyLock::new(|| {
    let disk = TestDisk::default();
    let header = open(disk.options()).unwrap().folder_status().unwrap().bytes / 16;
    disk.list().unwrap().iter().for_each(|it| disk.open(&it.0).unwrap().truncate(header).unwrap());
    (disk, header)
});

type Input<'a> = (Vec<&'a [u8]>, &'a [u8], Option<(u8, u8)>);

libfuzzer_sys::fuzz_target!(|input: Input<'_>| {
    let (records, mut bytes) = (input.0, Vec::new());
    for record in records {
        let len = record.len() as u64;
        bytes.extend([&len.to_le_bytes(), &crc64(len, record).to_le_bytes(), record].concat());
    }
    bytes.extend(input.1);
    let disk = EMPTY.0.after_kill();
    let file = disk.open(FILE).unwrap();
    file.write_at(EMPTY.1, &bytes).unwrap();
    // Past the version, since a newer one is refused even when salvaging.
    input.2.into_iter().for_each(|(at, byte)| file.write_at(10 + u64::from(at), &[byte]).unwrap());

    let first = open(disk.options()).unwrap_or_else(|_| open(disk.options().salvage()).unwrap());
    let entries = |cache: Cache<Value, Rdb>| BTreeMap::from_iter(cache.iter());
    assert!(entries(first) == entries(open(disk.options()).unwrap()));
});

fn open(options: FolderOptions) -> Result<Cache<Value, Rdb>> {
    Cache::builder().codec(Rdb).clock(CLOCK.clone()).open_with("folder", options)
}
