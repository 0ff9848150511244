//! Loading a data file into a cluster.

use std::path::Path;

use slotwise_core::{
    Error, LoadReport, Result, SnapshotOptions,
    raw::{
        Keyspace, Target,
        node::put_in_free_room,
        payload,
        snapshot::{Input, Snapshot},
    },
};
use slotwise_router::Client;

use super::{
    Skip, Skipped,
    open_file::{OpenFile, RdbFile},
};
use crate::{Rdb, Value};

/// Verifies all of an RDB file or a snapshot, and then adds its keys.
///
/// As with [`Client::load`], live keys win, expired ones are dropped, and nothing is evicted: the
/// report counts the keys that found no room. The second part says what was stepped over.
///
/// The values of a snapshot with another codec become the strings that a real server would hold
/// after restoring their payloads.
///
/// # Errors
/// If the file is damaged, or has a key that cannot be held and is not to be skipped. Nothing has
/// been added then.
pub fn load(
    client: &Client<Value, Rdb>,
    path: impl AsRef<Path>,
    skip: Skip,
) -> Result<(LoadReport, Skipped)> {
    let path = path.as_ref();
    let flush = client.config().put_off_flush();
    let loaded = match OpenFile::open(path)? {
        OpenFile::Rdb(file) => load_rdb(client, &file, skip),
        OpenFile::Snapshot(file) => {
            load_snapshot(client, Input::File(&file)).map(|report| (report, Skipped::default()))
        }
    };
    drop(flush);
    loaded.and_then(|loaded| client.config().check_log().map(|()| loaded)).map_err(|error| {
        Error::new(error.kind(), format!("cannot load {}: {error}", path.display()))
    })
}

fn load_rdb(
    client: &Client<Value, Rdb>,
    file: &RdbFile,
    skip: Skip,
) -> Result<(LoadReport, Skipped)> {
    let mut checking = file.reader(skip)?;
    checking.try_for_each(|entry| entry.map(drop))?;
    client.maintain()?;
    let mut report = LoadReport::default();
    for entry in file.reader(skip)? {
        let entry = entry?;
        add(client, &entry.key, entry.value, entry.deadline_unix_ms, &mut report)?;
    }
    Ok((report, checking.skipped().clone()))
}

fn load_snapshot(client: &Client<Value, Rdb>, file: Input<'_>) -> Result<LoadReport> {
    if Snapshot::open(file)?.codec().is_none() {
        return client.load_input(file, SnapshotOptions::new());
    }
    // Every value of a codec with a header is a string, so none can fail after this check.
    let snapshot = Snapshot::verify(file)?;
    client.maintain()?;
    let (mut report, mut dump) = (LoadReport::default(), Vec::new());
    // Hottest first, in case there is no room for all.
    for hotness in (0..=3).rev() {
        snapshot.visit_in_order(|_, entry| {
            if entry.hotness != hotness {
                return Ok(());
            }
            dump.clear();
            entry.write_payload(&mut dump);
            add(
                client,
                entry.key,
                payload::read(&Rdb, &dump)?,
                entry.times.expires_at(),
                &mut report,
            )
        })?;
    }
    Ok(report)
}

fn add(
    client: &Client<Value, Rdb>,
    key: &[u8],
    value: Value,
    deadline_unix_ms: Option<u64>,
    report: &mut LoadReport,
) -> Result<()> {
    let (key, wall) = (client.config().key(key), client.config().wall_offset());
    let deadline = deadline_unix_ms.map(|millis| wall.timestamp_of_millis(millis));
    if deadline.is_some_and(|deadline| deadline <= client.config().now()) {
        report.expired += 1;
        return Ok(());
    }
    let count = client.write(Target::key(&key), |slot| {
        if slot.reader().peek(key).is_some() {
            return Ok(&mut report.already_present);
        }
        let mut value = Some(value);
        put_in_free_room(slot, key, &mut value, deadline.into())
            .map(|()| if value.is_none() { &mut report.loaded } else { &mut report.no_room })
    })??;
    *count += 1;
    Ok(())
}
