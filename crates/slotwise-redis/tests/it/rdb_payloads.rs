//! DUMP payloads of the five types.

use slotwise_core::{ErrorKind, Result, raw::payload};
use slotwise_redis::{List, Rdb, Value};
use test_servers::Server;

use crate::vectors;

fn dump(value: &Value) -> Vec<u8> {
    let mut out = Vec::new();
    payload::write(&Rdb, value, &mut out).unwrap();
    out
}

fn read_body(body: &[u8]) -> Result<Value> {
    let mut sealed = body.to_vec();
    payload::seal(&mut sealed, 0, 9);
    payload::read(&Rdb, &sealed)
}

#[test]
fn every_real_payload_reads_as_the_server_read_it_or_is_refused_by_name() {
    let mut refused = 0;
    for line in vectors::lines("dump.jsonl") {
        let read = payload::read(&Rdb, &vectors::bytes(&line["payload_hex"]));
        let name = line["name"].as_str().unwrap();
        if let Some(value) = vectors::value(&line) {
            assert_eq!(read.as_ref().ok(), Some(&value), "{name}: {read:?}");
            assert_eq!(payload::read(&Rdb, &dump(&value)).unwrap(), value, "{name}");
        } else if vectors::is_unlisted(&line) {
            let value = read.unwrap();
            assert_eq!(value.type_name(), line["type"]);
            assert_eq!(payload::read(&Rdb, &dump(&value)).unwrap(), value, "{name}");
        } else {
            let error = read.unwrap_err();
            let kind = ["array", "module"].into_iter().find(|k| name.contains(k));
            let named = error.to_string().split(" (RDB").next().unwrap().contains(kind.unwrap());
            assert!(error.kind() == ErrorKind::Unsupported && named, "{name}: {error}");
            refused += 1;
        }
    }
    assert_eq!(refused, 2);
}

/// It ends in a part that slotwise does not read.
const REDIS_8_STREAM: u8 = 27;

#[test]
fn a_small_payload_cut_anywhere_is_refused_and_no_changed_byte_panics() {
    for line in vectors::lines("dump.jsonl") {
        let whole = vectors::bytes(&line["payload_hex"]);
        let body = payload::open(&whole).unwrap();
        for at in (0..body.len()).filter(|_| body.len() < 120 && body[0] != REDIS_8_STREAM) {
            assert!(
                read_body(&body[..at]).is_err(),
                "{} cut at {at} of {}, type {}",
                line["name"],
                body.len(),
                body[0]
            );
            for byte in [0, 0x80, 0xFE, 0xFF] {
                let mut changed = body.to_vec();
                changed[at] = byte;
                let _ = read_body(&changed);
            }
        }
    }
}

#[test]
fn values_that_no_server_holds_are_refused() {
    let cases: [(&[u8], &str); 9] = [
        (b"\x01\x00", "a list is empty"),
        (b"\x02\x02\x011\xc0\x01", "a set repeats a member"),
        (b"\x04\x02\x01f\x01a\x01f\x01b", "a hash repeats a field"),
        (b"\x03\x02\x01m\x011\x01m\x012", "a sorted set repeats a member"),
        (b"\x03\x01\x01m\xfd", "a score is not a number"),
        (b"\x10\x09\x09\0\0\0\x01\0\x07\x01\xff", "the listpack here is malformed"),
        (b"\x14\x09\x09\0\0\0\x02\0\x07\x01\xff", "the listpack here is malformed"),
        (b"\x14\x09\x09\0\0\0\x01\0\x07\x02\xff", "the listpack here is malformed"),
        (b"\x0b\x0c\x02\0\0\0\xff\xff\xff\xff\x01\0\x02\0", "the intset here is malformed"),
    ];
    for (body, problem) in cases {
        let error = read_body(body).unwrap_err();
        assert!(error.to_string().ends_with(problem), "{error}");
    }
    let empty = payload::write(&Rdb, &List::new().into(), &mut Vec::new());
    assert_eq!(empty.unwrap_err().kind(), ErrorKind::Codec);
}

#[test]
fn both_spellings_of_a_full_back_length_are_read() {
    let element = vec![b'x'; 16378];
    for back_length in [&[0x7F, 0xFF][..], &[0x00, 0xFF, 0xFF]] {
        let total = (6 + 16383 + back_length.len() + 1) as u32;
        let head = [&[18, 1, 2, 0x80][..], &total.to_be_bytes(), &total.to_le_bytes(), &[1, 0]];
        let entry = [&[0xF0][..], &16378u32.to_le_bytes(), &element, back_length, &[0xFF]];
        let value = read_body(&[head.concat(), entry.concat()].concat()).unwrap();
        assert_eq!(value, List::from_iter([&element]).into());
    }
}

#[test]
#[ignore = "needs redis-server"]
fn a_real_server_restores_our_payloads_and_dumps_the_same_values() {
    let server = Server::start();
    for value in vectors::lines("dump.jsonl").iter().filter_map(vectors::value) {
        server.run(("RESTORE", "k", 0, &dump(&value)[..], "REPLACE"));
        let back: Vec<u8> = server.query(("DUMP", "k"));
        assert_eq!(payload::read(&Rdb, &back).unwrap(), value);
    }
}
