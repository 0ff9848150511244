//! What a follower asks of the servers at either end.

use std::{collections::BTreeSet, sync::Arc};

use futures_util::future::join_all;
use redis::Value;
use slotwise_core::{Error, ErrorKind, Result, Slot, raw::quoted};

use super::{Servers, commands::Commands, records::as_string};
use crate::{
    rdb::raw::older_payload,
    remote::{
        failure::{self, understand},
        net::{Info, Link, Node},
    },
};

/// A place in a master's stream of writes.
#[derive(Clone, PartialEq, Eq)]
pub struct Position {
    pub history: String,
    pub offset: u64,
}

/// What a key is to hold: a payload with its deadline in Unix milliseconds, or nothing.
pub struct Update {
    pub key: Vec<u8>,
    pub held: Option<(Vec<u8>, Option<u64>)>,
}

impl Servers {
    /// Every master as of now, with those that are only about to get their first slot.
    pub(crate) async fn all_masters(&self) -> Vec<Arc<Node>> {
        self.map.refresh().await;
        let mut masters = Vec::from_iter(self.map.masters().into_iter().map(|(_, node)| node));
        let teller = masters[0].clone();
        let view = async {
            understand::<String>(Link::spare(&teller).await?.ask_one(("CLUSTER", "NODES")).await?)
        };
        let view = if self.is_cluster() { view.await.unwrap_or_default() } else { String::new() };
        for line in view.lines() {
            // Such a line ends before its slots.
            if let [_, address, "master", _, _, _, _, "connected"] =
                Vec::from_iter(line.split(' '))[..]
                && let Some((host, port)) =
                    address.split('@').next().and_then(|it| it.rsplit_once(':'))
                && let Ok(port) = port.parse()
            {
                let node = self.map.node_at(host, port, &teller);
                masters.extend((!masters.iter().any(|it| Arc::ptr_eq(it, &node))).then_some(node));
            }
        }
        masters
    }

    pub(crate) async fn position(node: &Arc<Node>) -> Result<Position> {
        let reply = Link::spare(node).await?.ask_one(("INFO", "replication")).await?;
        let info = Info::of(failure::accepted(node, reply)?);
        if info.get("master_link_status") == Some("down") {
            return Err(Error::new(ErrorKind::Unreachable, format!("{node} has lost its master")));
        }
        let position = || {
            Some(Position {
                history: info.get("master_replid")?.into(),
                offset: info.get("master_repl_offset")?.parse().ok()?,
            })
        };
        position().ok_or_else(|| {
            Error::new(
                ErrorKind::Unsupported,
                format!("{node} cannot be followed: that needs Valkey, or Redis 4 or later"),
            )
        })
    }

    /// Names the processes that own slots. After a change, writes that they confirmed may be gone.
    pub(crate) async fn processes(&self) -> Result<BTreeSet<String>> {
        self.map.refresh().await;
        let mut processes = BTreeSet::new();
        for (_, master) in self.map.masters() {
            let info = Info::ask(&mut Link::spare(&master).await?, "server").await?;
            processes.insert(format!("{master} {}", info.get("run_id").unwrap_or_default()));
        }
        Ok(processes)
    }

    /// Whether both reach the same database of the same process.
    pub async fn is_same_as(&self, other: &Self) -> Result<bool> {
        let ids = |names: BTreeSet<String>| {
            BTreeSet::from_iter(
                names.iter().filter_map(|it| it.split_whitespace().nth(1).map(String::from)),
            )
        };
        Ok(self.database() == other.database()
            && !ids(self.processes().await?).is_disjoint(&ids(other.processes().await?)))
    }

    /// Writes each of `groups` as a transaction, and then `loose`. Any of it may be repeated.
    pub(crate) async fn update(&self, groups: &[Vec<Update>], loose: &[Update]) -> Result<()> {
        let write = async |is_older| {
            join_all(groups.iter().map(|group| self.update_together(group, is_older)))
                .await
                .into_iter()
                .collect::<Result<()>>()?;
            let mut commands = Commands::writing();
            loose.iter().for_each(|update| self.push_update(&mut commands, update, is_older));
            let replies = self.run(&commands).await;
            replies.into_iter().zip(loose).try_for_each(|(reply, update)| {
                reply.map(drop).map_err(|error| naming(&update.key, error))
            })
        };
        match write(false).await {
            Err(error) if error.kind() == ErrorKind::Refused => write(true).await,
            outcome => outcome,
        }
    }

    async fn update_together(&self, group: &[Update], is_older: bool) -> Result<()> {
        let slot = Slot::of(&group[0].key);
        let attempt = async |node: Arc<Node>, asking| {
            let mut commands = Commands::writing();
            commands.push(slot, "MULTI");
            group.iter().for_each(|update| self.push_update(&mut commands, update, is_older));
            let replies = self
                .execute(&mut Link::shared(&node, true).await?, commands, asking)
                .await?
                .ok_or_else(failure::unexpected)?;
            let check = |(reply, update): (Value, &Update)| {
                failure::accepted(&node, reply)
                    .map(drop)
                    .map_err(|error| naming(&update.key, error))
            };
            Ok(replies.into_iter().zip(group).try_for_each(check)?)
        };
        self.persist(|| self.at_owner(slot, &attempt)).await
    }

    /// The deadline is the source's own date, as a replica would keep it.
    fn push_update(&self, commands: &mut Commands, Update { key, held }: &Update, is_older: bool) {
        let slot = Slot::of(key);
        let string = held
            .as_ref()
            .and_then(|(payload, _)| as_string(payload))
            .filter(|_| !self.map.is_old());
        match (held, string) {
            (None, _) => commands.push(slot, ("UNLINK", key)),
            (Some((_, deadline)), Some(string)) => {
                commands.push(slot, ("SET", key, string, deadline.map(|date| ("PXAT", date))))
            }
            (Some((payload, deadline)), None) => {
                let older = is_older.then(|| older_payload(payload)).flatten();
                commands.push(
                    slot,
                    (
                        "RESTORE",
                        key,
                        deadline.unwrap_or(0),
                        older.as_ref().unwrap_or(payload),
                        "REPLACE",
                        "ABSTTL",
                    ),
                )
            }
        };
    }
}

fn naming(key: &[u8], error: Error) -> Error {
    Error::new(error.kind(), format!("cannot write {}: {error}", quoted(key)))
}
