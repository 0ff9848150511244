//! Loads snapshots and imports batches whose checksums are sound. Each applies whole or not at all.

#![no_main]

use std::sync::{Arc, LazyLock};

use slotwise_core::{
    Batch, Bincode, Codec, RawBytes, Slot, SnapshotOptions,
    raw::{self, Options, Store, StoreConfig, crc64, ops, rdb, snapshot::Snapshot},
};

const BINCODE: &[u8] = b"\xFFSW\x07bincode\x00";

/// Kept between runs, since building one takes longer than most runs do.
static STORE: LazyLock<Arc<Store<Vec<u8>>>> = LazyLock::new(|| {
    let store = Store::new(StoreConfig::new(Options::default()));
    store.set_bounds(|bounds| bounds.entries = Some(3));
    store
});

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Some((&mode, bytes)) = bytes.split_first() else { return };
    match mode % 4 {
        0 => load(RawBytes, &with_footer(bytes)),
        1 => load(RawBytes, &around_entries(b"", mode / 4, bytes)),
        2 => load(Bincode::default(), &around_entries(BINCODE, mode / 4, bytes)),
        _ => import(&with_checksum([b"SLOTMOVE\x01\x00", bytes].concat())),
    }
});

fn with_checksum(mut bytes: Vec<u8>) -> Vec<u8> {
    bytes.extend(crc64(0, &bytes).to_le_bytes());
    bytes
}

/// The input is the header's codec, the blocks, the index and the index's offset.
fn with_footer(bytes: &[u8]) -> Vec<u8> {
    with_checksum([b"SLOTWISE\x01\x00", bytes, b"SLOT-END"].concat())
}

/// The input is the entries of one block, of the slot of the tag `a`.
fn around_entries(codec: &[u8], count: u8, entries: &[u8]) -> Vec<u8> {
    let (mut file, slot) = (Vec::new(), Slot::of("a").index().to_le_bytes());
    rdb::write_string(&mut file, codec);
    let block = 10 + file.len() as u64;
    file.extend(slot);
    file.extend([0, count]);
    rdb::write_string(&mut file, entries);
    let index = 10 + file.len() as u64;
    file.extend(slot);
    file.extend([block, count.into(), index].map(u64::to_le_bytes).as_flattened());
    with_footer(&file)
}

fn load(codec: impl Codec<Vec<u8>>, file: &[u8]) {
    let Ok(report) = raw::load_snapshot(&*STORE, &codec, file, SnapshotOptions::new()) else {
        return assert!(STORE.is_empty());
    };
    let snapshot = Snapshot::verify(file).unwrap();
    let left_out = report.expired + report.already_present + report.no_room;
    assert_eq!(report.loaded + left_out, snapshot.count());
    assert!(report.loaded <= 3 && STORE.len() as u64 <= report.loaded);
    let Ok(()) = ops::clear(&*STORE);
}

fn import(bytes: &[u8]) {
    let Ok(batch) = Batch::from_bytes(bytes) else { return };
    // A batch with labels is written in version 2, so the version and the checksum may differ.
    let body = |bytes: &[u8]| bytes[10..bytes.len() - 8].to_vec();
    assert_eq!((batch.items().count(), body(&batch.to_bytes())), (batch.len(), body(bytes)));
    if raw::import(&*STORE, &RawBytes, &batch).is_err() {
        assert!(STORE.is_empty());
    }
    STORE.write_slot(batch.slot(), |slot| slot.clear());
}
