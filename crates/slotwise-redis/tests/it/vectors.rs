//! What real servers wrote, and what they read back from it.

use std::{fs, path::PathBuf};

use serde_json::Value as Json;
use slotwise_redis::{Hash, List, Score, Set, SortedSet, Value};

pub fn fixture(name: &str) -> PathBuf {
    PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures").join(name)
}

pub fn lines(name: &str) -> Vec<Json> {
    let text = fs::read_to_string(fixture(name)).unwrap();
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

pub fn bytes(hex: &Json) -> Vec<u8> {
    hex::decode(hex.as_str().unwrap()).unwrap()
}

/// The value of a line, unless it is unlisted or must be refused.
pub fn value(line: &Json) -> Option<Value> {
    let value = Some(&line["value"]).filter(|value| !value.is_null())?;
    let items = || value.as_array().unwrap().iter();
    let score = |text: &Json| Score::new(text.as_str().unwrap().parse().unwrap()).unwrap();
    Some(match line["type"].as_str().unwrap() {
        "string" => bytes(value).into(),
        "list" => List::from_iter(items().map(bytes)).into(),
        "set" => Set::from_iter(items().map(bytes)).into(),
        "hash" => Hash::from_iter(items().map(|pair| (bytes(&pair[0]), bytes(&pair[1])))).into(),
        "zset" => {
            SortedSet::from_iter(items().map(|pair| (bytes(&pair[0]), score(&pair[1])))).into()
        }
        other => panic!("no value is a {other}"),
    })
}

/// Whether a line is a stream or a hash with deadlines, whose contents the vectors do not list.
pub fn is_unlisted(line: &Json) -> bool {
    line["value"].is_null() && (line["type"] == "hash" || line["type"] == "stream")
}
