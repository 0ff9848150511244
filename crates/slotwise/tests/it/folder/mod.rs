//! A cache or a cluster that keeps a log in a folder.

mod cluster;
mod failing_disk;
mod model;
mod opening;
mod processes;

use std::collections::BTreeMap;

/// Entries with their keys as text.
fn listed<V>(entries: impl IntoIterator<Item = (Vec<u8>, V)>) -> BTreeMap<String, V> {
    entries.into_iter().map(|(key, value)| (String::from_utf8(key).unwrap(), value)).collect()
}
