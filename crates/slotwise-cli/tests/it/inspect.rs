//! `slotwise inspect` and `slotwise keyslot`.

use std::fs;

use serde_json::{Value as Json, json};
use slotwise_redis::{List, Value, rdb::Writer};
use tempfile::NamedTempFile;

use crate::program::{fixture, run, text};

fn sample() -> NamedTempFile {
    let mut writer = Writer::new(NamedTempFile::new().unwrap());
    writer.push(b"{foo}:a", &Value::from("12345"), None).unwrap();
    writer.push(b"{foo}:b", &List::from_iter(["x"]).into(), Some(1)).unwrap();
    writer.push(b"{bar}\x1b[2J", &Value::from(vec![0; 8]), Some(u64::MAX)).unwrap();
    writer.finish().unwrap()
}

#[test]
fn the_report_counts_types_keys_tags_and_shards() {
    let file = sample();
    let printed = run(["inspect", &text(&file), "--json", "--top", "1"]);
    let expected = json!({
        "format": "RDB version 9", "keys": 3, "bytes": 47, "with_deadline": 2, "expired": 1,
        "skipped_unreadable": 0, "function_libraries": 0, "databases": { "0": { "keys": 3, "bytes": 47 } },
        "skipped_streams": 0, "skipped_in_other_databases": 0,
        "types": { "list": { "keys": 1, "bytes": 12 }, "string": { "keys": 2, "bytes": 35 } },
        "biggest_keys": [{ "key": "{bar}\\x1b[2J", "type": "string", "slot": 5061, "bytes": 20 }],
        "heaviest_tags": [{ "tag": "foo", "slot": 12182, "keys": 2, "bytes": 27 }],
        "all_tags_ranked": true,
        "shards": [
            { "first_slot": 0, "last_slot": 5460, "keys": 1, "bytes": 20 },
            { "first_slot": 5461, "last_slot": 10922, "keys": 0, "bytes": 0 },
            { "first_slot": 10923, "last_slot": 16383, "keys": 2, "bytes": 27 },
        ],
    });
    assert_eq!(serde_json::from_str::<Json>(&printed.out).unwrap(), expected);

    let printed = run(["inspect", &text(&file), "--shards", "2"]);
    printed.ends(0, r"{bar}\x1b[2J").ends(0, &format!("57.4% {}\n", "#".repeat(30)));
    assert!(!printed.out.contains('\x1b'));
}

#[test]
fn what_cannot_be_read_is_refused_with_the_reason() {
    let streams = fixture("streams-redis-7.0.15");
    run(["inspect", &streams]).ends(0, "8 keys").ends(0, "Databases");
    run(["inspect", &streams, "--skip-streams", "--skip-other-databases"])
        .ends(0, "4 keys")
        .ends(0, "warning: streams skipped: 2");

    let file = sample();
    let whole = fs::read(&file).unwrap();
    fs::write(&file, &whole[..30]).unwrap();
    run(["inspect", &text(&file)]).ends(2, "damaged data at byte 27");
    fs::write(&file, "hello").unwrap();
    run(["inspect", &text(&file)]).ends(2, "neither an RDB file nor a snapshot");
    run(["inspect", "no-such-file"]).ends(2, "cannot read no-such-file");
}

#[test]
fn keyslot_prints_each_slot_and_escapes_the_key() {
    let printed = run(["keyslot", "foo", "{bar}\n", ""]);
    assert_eq!(printed.out, "12182\tfoo\n5061\t{bar}\\n\n0\t\n");
}
