use std::collections::BTreeMap;

use super::*;
use crate::{
    Bincode, Codec, ErrorKind, RawBytes,
    format::{crc64::crc64, payload},
};

const NONE: Times = Times { deadline: None, idle_deadline: None, refresh_at: None };
const ALL: Times = Times { deadline: Some(5000), idle_deadline: Some(40), refresh_at: Some(300) };

/// Two entries in slot 12182 and, in a second block, one in slot 5061.
fn small_file() -> Vec<u8> {
    let codec = Bincode::with_version(3);
    let mut writer = Writer::new(Vec::new(), Codec::<u64>::id(&codec), false);
    let head = |key, times, hotness| EntryHead { times, hotness, ..EntryHead::bare(key) };
    let mut block = Block::default();
    block.push(&codec, head(b"foo", NONE, 3), &1_u64).unwrap();
    block.push(&codec, head(b"{foo}2", ALL, 0), &300_u64).unwrap();
    writer.write_block(Slot::of("foo"), &block).unwrap();
    block.clear();
    block.push(&codec, head(b"bar", NONE, 1), &2_u64).unwrap();
    writer.write_block(Slot::of("bar"), &block).unwrap();
    writer.finish().unwrap().0
}

fn repair_checksum(file: &mut [u8]) {
    let (checked, checksum) = file.split_last_chunk_mut().unwrap();
    *checksum = crc64(0, checked).to_le_bytes();
}

#[test]
fn entries_come_back_with_their_deadlines_and_as_payloads() {
    let (file, codec) = (small_file(), Bincode::with_version(3));
    let snapshot = Snapshot::verify(&file).unwrap();
    let mut found = Vec::new();
    let keep = |_, entry: Entry<'_>| {
        let mut dumped = Vec::new();
        entry.write_payload(&mut dumped);
        let value: u64 = entry.decode(&codec)?;
        assert_eq!(payload::read::<u64>(&codec, &dumped)?, value);
        found.push((entry.key.to_vec(), value, entry.times, entry.hotness));
        Ok(())
    };
    snapshot.visit_in_order(keep).unwrap();
    let entries = [("foo", 1, NONE, 3), ("{foo}2", 300, ALL, 0), ("bar", 2, NONE, 1)];
    assert_eq!(found, entries.map(|it| (it.0.into(), it.1, it.2, it.3)));
    assert_eq!((snapshot.count(), snapshot.count_in(Slot::of("foo"))), (3, 2));
}

#[test]
fn payloads_in_any_order_can_be_read_by_slot() {
    let mut writer = PayloadWriter::new(Vec::new());
    let mut expected = BTreeMap::new();
    // Enough bytes that each slot gets two blocks.
    for number in 0..90_u8 {
        let (key, value) = (format!("{{{}}}{number}", number % 3), vec![number; 100_000]);
        let mut dumped = Vec::new();
        payload::write(&RawBytes, &value, &mut dumped).unwrap();
        writer.push_payload(key.as_bytes(), &dumped, None, 0).unwrap();
        expected.insert(key.into_bytes(), value);
    }
    let refused = writer.push_payload(b"k", b"not from DUMP", None, 0).unwrap_err();
    assert_eq!(refused.kind(), ErrorKind::Corrupt);

    let (file, len) = writer.finish().unwrap();
    assert_eq!(file.len() as u64, len);
    let snapshot = Snapshot::verify(&file).unwrap();
    let mut found = BTreeMap::new();
    for slot in snapshot.slots() {
        let keep = |entry: Entry<'_>| {
            found.insert(entry.key.to_vec(), entry.decode::<Vec<u8>>(&RawBytes)?);
            Ok(())
        };
        snapshot.check_entries(slot, &mut ReadBuffer::default(), keep).unwrap();
    }
    assert!(found == expected);
}

#[test]
fn every_flipped_bit_and_every_truncation_is_refused() {
    let file = small_file();
    for bit in 0..file.len() * 8 {
        let mut damaged = file.clone();
        damaged[bit / 8] ^= 1 << (bit % 8);
        assert!(Snapshot::verify(&damaged).is_err(), "bit {bit}");
    }
    for len in 1..file.len() {
        let error = Snapshot::verify(&file[..len]).unwrap_err();
        assert!(error.to_string().contains("cut short"), "{len} bytes: {error}");
    }
}

#[test]
fn a_sound_checksum_does_not_excuse_an_unsound_file() {
    let file = small_file();
    let block = 23;
    let index = file.len() - 24 - 2 * 18;
    let cases = [
        (8, 3, "format version 3"),
        (11, 0, "name and version are malformed"),
        (block + 1, 0xFF, "there is no slot"),
        (block + 2, 23, "previous one"),
        (block + 3, 1, "the index does not match"),
        (block + 3, 60, "cannot be 60 entries"),
        (block + 4, 0x80, "bytes should follow"),
        (block + 5, 0x83, "unknown flags"),
        (block + 7, b'g', "a key of another slot"),
        (block + 44, 2, "longer than its entries"),
        (index + 2, 24, "the index does not match"),
        (file.len() - 17, 1, "past its end"),
    ];
    for (offset, byte, cause) in cases {
        let mut forged = file.clone();
        forged[offset] = byte;
        repair_checksum(&mut forged);
        let error = Snapshot::verify(&forged).unwrap_err();
        assert!(error.to_string().contains(cause), "byte {offset}: {error}");
    }
}

#[test]
fn a_foreign_file_is_named() {
    for (file, cause) in [("", "empty"), ("REDIS0011", "RDB file"), ("{}", "not a slotwise")] {
        let error = Snapshot::verify(file.as_bytes()).unwrap_err();
        assert!(error.to_string().contains(cause), "{error}");
    }
}
