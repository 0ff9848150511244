//! Lists the servers' keys, a page at a time.
//!
//! SCAN on each node of a cluster misses a key whose slot moves meanwhile to a node that has been
//! scanned. So a cluster is listed slot by slot, and only a standalone server with SCAN.

use std::sync::Arc;

use redis::{Pipeline, Value};
use slotwise_core::{Result, Slot};
use slotwise_router::raw::remote::{ListCursor, Page};

use super::{Servers, commands::Commands};
use crate::remote::{
    failure::{self, Reason, understand},
    net::{Link, Node, View},
};

/// A page ends with the slot that takes it past this many keys.
const PAGE_KEYS: usize = 4096;
const PAGE_SLOTS: usize = 1024;

impl Servers {
    /// The page at `cursor`. It may leave out keys outside the `slots` and the `pattern`, and may
    /// not: the caller checks both. From a cluster, it includes keys that have expired.
    ///
    /// It fails with `ErrorKind::Conflict` if the server may have restarted since the first page.
    pub async fn list(
        &self,
        cursor: ListCursor,
        slots: &(dyn Fn(Slot) -> bool + Sync),
        pattern: &[u8],
    ) -> Result<Page> {
        self.map.discover().await?;
        if !self.is_cluster() {
            let node = self.map.owner(Slot::of(""));
            let page = || async {
                self.scanner.lock().await.page(&node, cursor, pattern, PAGE_KEYS).await
            };
            return self.persist(page).await;
        }
        let wanted = Slot::all().skip(cursor.position as usize).filter(|&slot| slots(slot));
        let wanted: Vec<Slot> = wanted.take(PAGE_SLOTS + 1).collect();
        let page = &wanted[..wanted.len().min(PAGE_SLOTS)];
        let (keys, listed) = self.persist(|| self.list_slots(page)).await?;
        let next = wanted.get(listed);
        Ok(Page {
            keys,
            next: next.map(|slot| ListCursor { position: slot.index().into(), process: 0 }),
        })
    }

    /// Roughly how many keys there are.
    pub async fn key_count(&self) -> Result<u64> {
        self.map.discover().await?;
        let mut sizes = Commands::default();
        self.map.masters().into_iter().for_each(|(slot, _)| _ = sizes.push(slot, "DBSIZE"));
        let sizes = self
            .run(&sizes)
            .await
            .into_iter()
            .map(|size| understand::<u64>(size?.value).map(u128::from));
        sizes.sum::<Result<u128>>().map(|sum| sum.try_into().unwrap_or(u64::MAX))
    }

    /// Whether each key exists.
    pub(in crate::remote) async fn exist(&self, keys: &[Vec<u8>]) -> Result<Vec<bool>> {
        let mut questions = Commands::default();
        keys.iter().for_each(|key| _ = questions.push(Slot::of(key), ("EXISTS", key)));
        self.run(&questions).await.into_iter().map(|it| Ok(it?.value != Value::Int(0))).collect()
    }

    /// The keys of as many of these slots as make a page, and how many slots that is.
    async fn list_slots(&self, slots: &[Slot]) -> Result<(Vec<Vec<u8>>, usize)> {
        let Some(&first) = slots.first() else { return Ok((Vec::new(), 0)) };
        let node = self.map.owner(first);
        let other = slots.iter().position(|&slot| !Arc::ptr_eq(&self.map.owner(slot), &node));
        let slots = &slots[..other.unwrap_or(slots.len()).max(1)];

        let mut counts = Pipeline::new();
        for slot in slots {
            counts.cmd("CLUSTER").arg("COUNTKEYSINSLOT").arg(slot.index());
        }
        let (mut listing, mut listed, mut total) = (Pipeline::new(), 0, 0usize);
        for (&slot, count) in slots.iter().zip(ask(&node, &counts).await?) {
            let count = understand(count)?;
            if count > 0 {
                listing.add_command(keys_in(slot));
            }
            (listed, total) = (listed + 1, total.saturating_add(count));
            if total >= PAGE_KEYS {
                break;
            }
        }
        // These commands never redirect, so the node is asked afterwards what it owns.
        let mut replies = ask(&node, listing.cmd("CLUSTER").arg("NODES")).await?;
        let view: String = understand(replies.pop().ok_or_else(failure::unexpected)?)?;
        let view = View::new(&view);
        for &slot in &slots[..listed] {
            if !view.owns(slot) {
                let message =
                    format!("{node} no longer serves slot {slot}, and no other node does yet");
                return Err(Reason::Moving.error(message));
            }
            // Keys go one way, so one that had left the source is found at the target.
            if let Some((host, port)) = view.target(slot, &node.address.host) {
                let target = self.map.node_at(host, port, &node);
                replies.extend(ask(&target, Pipeline::new().add_command(keys_in(slot))).await?);
            }
        }
        let mut keys = understand::<Vec<Vec<Vec<u8>>>>(Value::Array(replies))?.concat();
        if !view.moves.is_empty() {
            keys.sort_unstable();
            keys.dedup();
        }
        Ok((keys, listed))
    }
}

fn keys_in(slot: Slot) -> redis::Cmd {
    redis::cmd("CLUSTER").arg("GETKEYSINSLOT").arg(slot.index()).arg(i32::MAX).take()
}

async fn ask(node: &Arc<Node>, commands: &Pipeline) -> Result<Vec<Value>> {
    let replies = Link::shared(node, false).await?.ask(commands).await?;
    replies.into_iter().map(|reply| failure::accepted(node, reply)).collect()
}
