//! Reads payloads with every codec. Whatever is accepted must survive another trip.

#![no_main]

use std::{collections::BTreeMap, ffi::CString, fmt::Debug};

use serde::{Deserialize, Serialize};
use slotwise_core::{
    Bincode, Codec, MessagePack, RawBytes, Text,
    raw::{payload, rdb},
};

/// Every shape of serde's data model, recursive.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
enum Shape {
    Unit,
    Numbers(u8, i64, u128, bool, char),
    Text(String),
    Bytes(CString),
    Nothings(Vec<()>),
    List(Vec<Shape>),
    Map(BTreeMap<String, Shape>),
    Struct { next: Option<Box<Shape>> },
    Buffered(Untagged),
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
enum Untagged {
    Number(u32),
    List(Vec<Untagged>),
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    assert!(payload::open(bytes).map_or(true, |body| body.len() + 10 == bytes.len()));

    // With a sound checksum, the bytes reach the string parser.
    let mut sealed = bytes.to_vec();
    payload::seal(&mut sealed, 0, rdb::VERSION);
    read::<Vec<u8>>(RawBytes, &sealed);
    read::<String>(Text, &sealed);
    read::<Shape>(Bincode::default(), &sealed);

    // With a sound header too, they reach serde.
    read::<Shape>(Bincode::default(), &behind_header(b"\xFFSW\x07bincode\x00", bytes));
    read::<Shape>(MessagePack::default(), &behind_header(b"\xFFSW\x07msgpack\x00", bytes));
});

fn behind_header(header: &[u8], encoding: &[u8]) -> Vec<u8> {
    let mut sealed = Vec::new();
    payload::write(&RawBytes, &[header, encoding].concat(), &mut sealed).unwrap();
    sealed
}

fn read<V: Debug + PartialEq>(codec: impl Codec<V>, bytes: &[u8]) {
    let Ok(value) = payload::read(&codec, bytes) else { return };
    let mut again = Vec::new();
    // A shorter encoding allows fewer `()`, so writing may be refused.
    if payload::write(&codec, &value, &mut again).is_ok() {
        assert_eq!(payload::read(&codec, &again).unwrap(), value);
    }
}
