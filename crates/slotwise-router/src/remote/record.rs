//! A key on a server together with its side keys, which keep the times that a server has no place for.
//!
//! Each time is the deadline of a side key, so it needs no clock of ours. A side key that is missing
//! errs on the safe side: the value is refreshed early, or reads do not extend it.

use std::borrow::Cow;

use slotwise_core::{
    RawBytes,
    raw::{Options, crc64, payload},
};

use super::protocol::{Change, KeyChange, Side, Stored};

#[derive(Clone)]
pub(crate) struct Record {
    /// Its deadline is the one that comes first, whether fixed or idle.
    pub stored: Stored,
    /// Present if reads extend its life, with the deadline that they cannot pass.
    pub limit: Option<Option<u64>>,
    /// When it needs a refresh, unless that time has passed.
    pub refresh_at: Option<u64>,
}

impl Record {
    /// A hash of its value and fixed deadline. It is never 0, which stands for an absent key.
    pub fn version(&self) -> u64 {
        let checksum = self.stored.payload.last_chunk::<8>().copied().unwrap_or_default();
        crc64(self.limit.unwrap_or(self.stored.deadline).unwrap_or(0), &checksum) | 1
    }
}

/// The side keys that a cluster's values have.
#[derive(Clone, Copy)]
pub(crate) struct Sides(&'static [Side]);

impl Sides {
    pub fn of<V>(options: &Options<V>) -> Self {
        Self(match (options.time_to_idle, options.refresh_after) {
            (None, None) => &[],
            (Some(_), None) => &[Side::Idle],
            (None, Some(_)) => &[Side::Fresh],
            (Some(_), Some(_)) => &[Side::Idle, Side::Fresh],
        })
    }

    pub fn len(self) -> usize {
        self.0.len()
    }

    /// What to read for these keys: each, and then its side keys.
    pub fn names(self, keys: &[Vec<u8>]) -> Cow<'_, [Vec<u8>]> {
        if self.0.is_empty() {
            return keys.into();
        }
        let names =
            |key: &Vec<u8>| [vec![key.clone()], self.0.iter().map(|it| it.of(key)).collect()];
        keys.iter().flat_map(names).flatten().collect()
    }

    /// Takes what one key's names hold.
    pub fn record(self, found: &mut impl Iterator<Item = Option<Stored>>) -> Option<Record> {
        let new = |stored| Record { stored, limit: None, refresh_at: None };
        let mut record = found.next().flatten().map(new);
        for (side, marker) in self.0.iter().zip(found) {
            let (Some(record), Some(marker)) = (&mut record, marker) else { continue };
            let says = |is_fixed| text_of(&marker) == Some(idle_text(&record.stored, is_fixed));
            match side {
                Side::Fresh => record.refresh_at = marker.deadline,
                _ if says(true) => record.limit = Some(marker.deadline),
                _ if says(false) => record.limit = Some(None),
                _ => {}
            }
        }
        record
    }

    pub fn records(self, keys: usize, found: Vec<Option<Stored>>) -> Vec<Option<Record>> {
        let mut found = found.into_iter();
        (0..keys).map(|_| self.record(&mut found)).collect()
    }

    pub fn removals(self, key: &[u8]) -> impl Iterator<Item = KeyChange> {
        self.0.iter().map(|side| (side.of(key), Change::Remove))
    }
}

/// The side key that lets reads extend this value. It expires at `limit`, or else with the value.
pub(super) fn idle_marker(key: &[u8], value: &Stored, limit: Option<u64>) -> KeyChange {
    let marker = text(idle_text(value, limit.is_some()), limit.or(value.deadline));
    (Side::Idle.of(key), Change::Put(marker))
}

pub(super) fn fresh_marker(key: &[u8], refresh_at: u64) -> KeyChange {
    (Side::Fresh.of(key), Change::Put(text(Vec::new(), Some(refresh_at))))
}

/// It names the value, so that it does not extend one that another client has put in its place.
fn idle_text(value: &Stored, is_fixed: bool) -> Vec<u8> {
    let checksum = text_of(value).map_or(0, |bytes| crc64(0, &bytes));
    format!("{} {checksum:016x}", if is_fixed { "fixed" } else { "open" }).into()
}

pub(super) fn text(bytes: Vec<u8>, deadline: Option<u64>) -> Stored {
    let mut payload = Vec::new();
    payload::write(&RawBytes, &bytes, &mut payload).expect("a few bytes can be encoded");
    Stored { payload, deadline }
}

pub(super) fn text_of(stored: &Stored) -> Option<Vec<u8>> {
    payload::read(&RawBytes, &stored.payload).ok()
}
