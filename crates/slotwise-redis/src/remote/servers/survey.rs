//! What servers hold besides the keys of the database in use.

use std::collections::BTreeMap;

use redis::Value;
use slotwise_core::Result;

use super::Servers;
use crate::remote::{
    failure,
    net::{Info, Link},
};

/// What a listing does not reach.
#[derive(Debug, Default)]
pub struct Unlisted {
    /// How many keys each other database has. Empty if the URL chooses a database.
    pub other_databases: BTreeMap<u64, u64>,
    /// False if a server refused to say what its databases hold.
    pub knows_databases: bool,
    /// Whether a server is a replica that has lost its master, and so may lack any of its keys.
    pub is_cut_off: bool,
}

impl Servers {
    /// Asks every master.
    pub async fn unlisted(&self) -> Result<Unlisted> {
        self.persist(|| async {
            let mut unlisted = Unlisted { knows_databases: true, ..<_>::default() };
            for (_, master) in self.map.masters() {
                let mut link = Link::spare(&master).await?;
                let replication = Info::ask(&mut link, "replication").await?;
                unlisted.is_cut_off |= replication.get("master_link_status") == Some("down");
                if self.options.names_database() {
                    continue;
                }
                let keyspace = Info::ask(&mut link, "keyspace").await?;
                let sizes = match keyspace.was_refused() && !self.is_cluster() {
                    true => ask_each_database(&mut link).await?,
                    false => Some(keyspace.fields().filter_map(size).collect()),
                };
                unlisted.knows_databases &= sizes.is_some();
                for (database, keys) in
                    sizes.into_iter().flatten().filter(|&(db, keys)| db > 0 && keys > 0)
                {
                    let total = unlisted.other_databases.entry(database).or_default();
                    *total = total.saturating_add(keys);
                }
            }
            Ok(unlisted)
        })
        .await
    }
}

/// The sizes of the usual 16 databases, for a user who may not run INFO. The link is at database 0.
async fn ask_each_database(link: &mut Link) -> Result<Option<Vec<(u64, u64)>>> {
    let mut questions = redis::pipe();
    (1..16).for_each(|database| _ = questions.cmd("SELECT").arg(database).cmd("DBSIZE"));
    let replies = link.ask(questions.cmd("SELECT").arg(0)).await?;
    let size = |(database, replies): (u64, &[Value])| match replies {
        [Value::Okay, Value::Int(keys)] => Some((database, keys.unsigned_abs())),
        [select, _] if failure::says(select, "out of range") => Some((database, 0)),
        _ => None,
    };
    Ok((1..).zip(replies.chunks_exact(2)).map(size).collect())
}

/// Reads a field such as `db1:keys=1000,expires=0`.
fn size((name, value): (&str, &str)) -> Option<(u64, u64)> {
    let keys = value.split(',').find_map(|part| part.strip_prefix("keys="))?;
    Some((name.strip_prefix("db")?.parse().ok()?, keys.parse().ok()?))
}
