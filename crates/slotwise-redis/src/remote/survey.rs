//! What servers hold besides the keys of the database in use.

use std::collections::BTreeMap;

use slotwise_core::Result;

use super::{failure::understand, info::Info, servers::Servers};

/// What a listing does not reach.
#[derive(Debug, Default)]
pub struct Unlisted {
    /// How many keys each other database has. Empty if the URL chooses a database.
    pub other_databases: BTreeMap<u64, u64>,
    /// False if a server refused to say what its databases hold.
    pub knows_databases: bool,
    /// How many libraries of functions there are, as far as the user may see.
    pub function_libraries: u64,
}

impl Servers {
    /// Asks every master.
    pub fn unlisted(&self) -> Result<Unlisted> {
        self.persist(|| {
            let mut unlisted = Unlisted { knows_databases: true, ..Unlisted::default() };
            for (_, master) in self.masters() {
                let mut link = master.link()?;
                let libraries =
                    understand::<Vec<redis::Value>>(link.ask_one(("FUNCTION", "LIST"))?);
                let libraries = libraries.map_or(0, |libraries| libraries.len() as u64);
                // The masters of a cluster are given the same libraries.
                unlisted.function_libraries = unlisted.function_libraries.max(libraries);
                if self.options().names_database() {
                    continue;
                }
                let keyspace = Info::ask(&mut link, "keyspace")?;
                unlisted.knows_databases &= !keyspace.was_refused();
                for (database, keys) in
                    keyspace.fields().filter_map(size).filter(|&(db, keys)| db > 0 && keys > 0)
                {
                    let total = unlisted.other_databases.entry(database).or_default();
                    *total = total.saturating_add(keys);
                }
            }
            Ok(unlisted)
        })
    }
}

/// Reads a field such as `db1:keys=1000,expires=0`.
fn size((name, value): (&str, &str)) -> Option<(u64, u64)> {
    let keys = value.split(',').find_map(|part| part.strip_prefix("keys="))?;
    Some((name.strip_prefix("db")?.parse().ok()?, keys.parse().ok()?))
}
