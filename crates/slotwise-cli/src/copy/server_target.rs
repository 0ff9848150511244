//! Copying to a server or a cluster.

use std::sync::Arc;

use slotwise_core::{ErrorKind, Result, raw::quoted};
use slotwise_redis::rdb::raw::older_payload;
use slotwise_redis::remote::raw::{Change, LARGE_REQUEST_BYTES, Servers, Stored, block_on};

use super::{record::Record, tally::Tally};
use crate::data_file::Libraries;

const EXISTS: &str = "the target has another value or deadline, which --overwrite replaces";
const TOO_BIG: &str = "The value may be over the target's client-query-buffer-limit";

pub struct ServerTarget {
    servers: Arc<Servers>,
    overwrite: bool,
}

impl ServerTarget {
    pub fn new(servers: Arc<Servers>, overwrite: bool) -> Self {
        Self { servers, overwrite }
    }

    pub fn write(&self, batch: &[Record], tally: &mut Tally) -> Result<()> {
        let change = if self.overwrite { Change::Put } else { Change::Add };
        let changes: Vec<_> =
            batch.iter().map(|it| (it.key.clone(), change(it.stored.clone()))).collect();
        let (mut existing, mut stop) = (Vec::new(), Ok(()));
        for (record, mut outcome) in batch.iter().zip(block_on(self.servers.write(&changes))) {
            if outcome.as_ref().is_err_and(|error| error.kind() == ErrorKind::Refused)
                && let Some(payload) = older_payload(&record.stored.payload)
            {
                let again = (record.key.clone(), change(Stored { payload, ..record.stored }));
                outcome = block_on(self.servers.write(&[again])).remove(0);
            }
            match outcome {
                Ok(true) => tally.copied += 1,
                Ok(false) => existing.push(record),
                Err(error) => match error.kind() {
                    ErrorKind::Refused | ErrorKind::TooLarge => tally.leave(&record.key, error),
                    // A server hangs up without a word on a request over its query buffer's limit.
                    ErrorKind::OutcomeUnknown
                        if record.stored.payload.len() >= LARGE_REQUEST_BYTES =>
                    {
                        tally.leave(&record.key, format!("{error}. {TOO_BIG}"));
                    }
                    _ => stop = Err(error),
                },
            }
        }
        stop?;
        self.look_up(&existing, |record, theirs| match theirs {
            Some(theirs) if record.is_same_as(&theirs) => tally.already_there += 1,
            _ => tally.leave(&record.key, EXISTS),
        })
    }

    /// Returns how many of them the target has refused.
    pub fn write_libraries(&self, libraries: &Libraries) -> Result<u64> {
        let theirs = if libraries.is_empty() { None } else { block_on(self.servers.libraries())? }
            .unwrap_or_default();
        let refusals = libraries.iter().filter_map(|(name, code)| match theirs.get(name) {
            Some(other) if other != code && !self.overwrite => {
                Some((name, "the target has another, which --overwrite replaces".into()))
            }
            _ => block_on(self.servers.load_library(code))
                .err()
                .map(|error| (name, error.to_string())),
        });
        let warn = |(name, reason): &(&Vec<u8>, String)| {
            eprintln!(
                "warning: function library {} skipped: {reason}. --accept-skipped accepts that",
                quoted(name)
            )
        };
        Ok(refusals.inspect(warn).count() as u64)
    }

    /// Counts what [`write`](Self::write) would do.
    pub fn rehearse(&self, batch: &[Record], tally: &mut Tally) -> Result<()> {
        if self.overwrite {
            tally.copied += batch.len() as u64;
            return Ok(());
        }
        self.look_up(&Vec::from_iter(batch), |record, theirs| match theirs {
            None => tally.copied += 1,
            Some(theirs) if record.is_same_as(&theirs) => tally.already_there += 1,
            Some(_) => tally.leave(&record.key, EXISTS),
        })
    }

    pub fn verify(&self, batch: &[Record], tally: &mut Tally) -> Result<()> {
        tally.verified.get_or_insert(0);
        self.look_up(&Vec::from_iter(batch), |record, theirs| match theirs {
            Some(theirs) if record.is_same_as(&theirs) => *tally.verified.get_or_insert(0) += 1,
            Some(_) => tally.mismatch(&record.key, "the target has another value or deadline"),
            None if record.has_expired() => {}
            None => tally.mismatch(&record.key, "the target does not have it"),
        })
    }

    pub fn look_up(
        &self,
        records: &[&Record],
        mut judge: impl FnMut(&Record, Option<Stored>),
    ) -> Result<()> {
        let keys: Vec<_> = records.iter().map(|record| &record.key).collect();
        block_on(self.servers.read_sparingly(&keys, |index, theirs| {
            theirs.map(|theirs| judge(records[index], theirs))
        }))
    }
}
