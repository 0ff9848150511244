//! Where the keys come from.

use std::{hash::BuildHasher, mem};

use foldhash::{HashSet, quality::RandomState};
use indicatif::ProgressBar;
use slotwise_core::{Error, ErrorKind, Result};
use slotwise_redis::remote::raw::{ListCursor, Selection, Servers, block_on};

use super::{place::Place, record::Record};
use crate::data_file::{self, DataFile, Libraries, SkipArgs};

pub struct Source {
    from: From,
    selection: Selection,
    key_count: u64,
    skipped_keys: u64,
    pub libraries: Libraries,
}

enum From {
    File(Box<DataFile>),
    Servers(Box<Servers>),
}

impl Source {
    /// Reads a file to its end first, so that nothing is copied from a damaged one.
    pub fn open(
        place: Place,
        skip: SkipArgs,
        selection: Selection,
        accepts_gaps: bool,
    ) -> Result<Self> {
        let (from, key_count, skipped_keys, libraries) = match place {
            Place::File(path) => {
                let (file, mut count) = (DataFile::open(&path, skip)?, 0);
                let about = file.read(|_| {
                    count += 1;
                    Ok(())
                })?;
                data_file::warn_of(&about.skipped);
                (From::File(Box::new(file)), count, about.skipped.keys(), about.libraries)
            }
            Place::Servers(servers) => {
                // The count only scales the progress bar, and a user may not be allowed it.
                let count = block_on(servers.key_count()).unwrap_or(0);
                let skipped_keys = warn_of_unlisted(&servers, accepts_gaps)?;
                let libraries = block_on(servers.libraries())?.unwrap_or_else(|| {
                    eprintln!(
                        "warning: the source refuses FUNCTION DUMP, and no library is copied"
                    );
                    Libraries::new()
                });
                (From::Servers(servers), count, skipped_keys, libraries)
            }
        };
        Ok(Self { from, selection, key_count, skipped_keys, libraries })
    }

    pub fn key_count(&self) -> u64 {
        self.key_count
    }

    pub fn skipped_keys(&self) -> u64 {
        self.skipped_keys
    }

    /// Calls `take` once with each key that is selected, under its new name.
    pub fn read(
        &self,
        bar: &ProgressBar,
        mut take: impl FnMut(Record) -> Result<()>,
    ) -> Result<()> {
        match &self.from {
            From::Servers(servers) => self.read_servers(servers, bar, take),
            From::File(file) => file
                .read(|entry| {
                    bar.inc(1);
                    let Some(key) = self.selection.target_of(&entry.key) else { return Ok(()) };
                    take(Record { key, ..Record::from_file(entry)? })
                })
                .map(drop),
        }
    }

    fn read_servers(
        &self,
        servers: &Servers,
        bar: &ProgressBar,
        mut take: impl FnMut(Record) -> Result<()>,
    ) -> Result<()> {
        let (mut next, mut recent) = (Some(ListCursor::START), RecentKeys::default());
        while let Some(cursor) = next {
            let mut page =
                block_on(servers.list(cursor, &|_| true, &self.selection.scan_pattern())).map_err(
                    |error| match error.kind() {
                        ErrorKind::Conflict => {
                            Error::new(error.kind(), format!("{error}: run the copy again"))
                        }
                        _ => error,
                    },
                )?;
            bar.inc(page.keys.len() as u64);
            let mut targets = Vec::new();
            page.keys.retain(|key| {
                let target = self
                    .selection
                    .target_of(key)
                    .filter(|_| servers.is_cluster() || recent.is_new(key));
                target.map(|target| targets.push(target)).is_some()
            });
            block_on(servers.read_sparingly(&page.keys, |index, stored| match stored? {
                Some(stored) => take(Record::from_server(mem::take(&mut targets[index]), stored)?),
                None => Ok(()),
            }))?;
            next = page.next;
        }
        Ok(())
    }
}

/// Says what the servers hold that the copy will not reach. Returns how many keys that is.
fn warn_of_unlisted(servers: &Servers, accepts_gaps: bool) -> Result<u64> {
    let unlisted = block_on(servers.unlisted())?;
    if unlisted.is_cut_off && !accepts_gaps {
        let message = "the source is a replica whose link to its master is down, so it may lack \
                       keys: copy from the master, or pass --accept-skipped";
        return Err(Error::new(ErrorKind::Refused, message));
    }
    for (database, keys) in &unlisted.other_databases {
        eprintln!(
            "warning: keys of database {database} skipped: {keys}. End the URL in /{database} to \
             copy them, or pass --accept-skipped"
        );
    }
    if !unlisted.knows_databases {
        eprintln!(
            "warning: the source refuses INFO and SELECT or DBSIZE, so other databases may hold keys too"
        );
    }
    Ok(unlisted.other_databases.into_values().fold(0, u64::saturating_add))
}

/// Catches the keys that SCAN repeats, since a server refuses an RDB file that has a key twice.
///
/// SCAN repeats keys when the table shrinks, and only from the buckets just behind its cursor:
/// as many as the factor it shrank by. So the latest keys are enough to remember.
#[derive(Default)]
struct RecentKeys {
    hashers: [RandomState; 2],
    newer: HashSet<[u64; 2]>,
    older: HashSet<[u64; 2]>,
}

impl RecentKeys {
    const REMEMBERED: usize = 100_000;

    fn is_new(&mut self, key: &[u8]) -> bool {
        if self.newer.len() == Self::REMEMBERED {
            self.older = mem::take(&mut self.newer);
        }
        let fingerprint = self.hashers.each_ref().map(|hasher| hasher.hash_one(key));
        !self.older.contains(&fingerprint) && self.newer.insert(fingerprint)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_repeat_is_caught_across_a_change_of_generation() {
        let mut recent = RecentKeys::default();
        let mut is_new = |number: usize| recent.is_new(&number.to_le_bytes());
        assert!((0..RecentKeys::REMEMBERED + 5).all(&mut is_new));
        assert!(!is_new(RecentKeys::REMEMBERED - 5) && !is_new(RecentKeys::REMEMBERED + 1));
    }
}
