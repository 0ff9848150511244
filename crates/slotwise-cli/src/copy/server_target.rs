//! Copying to a server or a cluster.

use slotwise_core::{ErrorKind, Result};
use slotwise_redis::remote::raw::{Change, LARGE_REQUEST_BYTES, Servers, Stored, block_on};

use super::{record::Record, tally::Tally};

const EXISTS: &str = "the target has another value or deadline, which --overwrite replaces";
const TOO_BIG: &str = "The value may be over the target's client-query-buffer-limit";

pub struct ServerTarget {
    servers: Box<Servers>,
    overwrite: bool,
}

impl ServerTarget {
    pub fn new(servers: Box<Servers>, overwrite: bool) -> Self {
        Self { servers, overwrite }
    }

    pub fn write(&self, batch: &[Record], tally: &mut Tally) -> Result<()> {
        let change = if self.overwrite { Change::Put } else { Change::Add };
        let changes: Vec<_> =
            batch.iter().map(|it| (it.key.clone(), change(it.stored.clone()))).collect();
        let (mut existing, mut stop) = (Vec::new(), Ok(()));
        for (record, outcome) in batch.iter().zip(block_on(self.servers.write(&changes))) {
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

    fn look_up(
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
