//! Lists the servers' keys, a page at a time.
//!
//! SCAN on each node of a cluster misses a key whose slot moves meanwhile to a node that has been
//! scanned. So a cluster is listed slot by slot, and only a standalone server with SCAN.

use std::sync::Arc;

use redis::{Pipeline, Value};
use slotwise_core::{Error, ErrorKind, Result, Slot};
use slotwise_router::raw::remote::{ListCursor, Page};

use super::{
    commands::Commands,
    failure::{self, understand},
    node::Node,
    servers::Servers,
    view::View,
};

/// A page ends with the slot that takes it past this many keys.
const PAGE_KEYS: usize = 4096;
const PAGE_SLOTS: usize = 1024;

impl Servers {
    /// The page at `cursor`. It may leave out keys outside the `slots` and the `pattern`, and may
    /// not: the caller checks both. From a cluster, it includes keys that have expired.
    ///
    /// It fails with [`ErrorKind::Conflict`] if the server may have restarted since the first page.
    pub fn list(
        &self,
        cursor: ListCursor,
        slots: &dyn Fn(Slot) -> bool,
        pattern: &[u8],
    ) -> Result<Page> {
        if !self.is_cluster() {
            let node = self.owner(Slot::of(""));
            return self.persist(|| self.scanner.lock().page(&node, cursor, pattern, PAGE_KEYS));
        }
        let mut wanted = Slot::all().skip(cursor.position as usize).filter(|&slot| slots(slot));
        let page: Vec<Slot> = wanted.by_ref().take(PAGE_SLOTS).collect();
        let (keys, listed) = self.persist(|| self.list_slots(&page))?;
        let next = page.get(listed).copied().or_else(|| wanted.next());
        Ok(Page {
            keys,
            next: next.map(|slot| ListCursor { position: slot.index().into(), process: 0 }),
        })
    }

    /// Roughly how many keys there are.
    pub fn key_count(&self) -> Result<u64> {
        let (mut sizes, mut count) = (Commands::default(), 0u64);
        self.masters().into_iter().for_each(|(slot, _)| _ = sizes.push(slot, "DBSIZE"));
        self.stream(&sizes, |_, size| {
            understand(size?).map(|size| count = count.saturating_add(size))
        })?;
        Ok(count)
    }

    /// Drops the keys that have expired, which a cluster lists until it has reclaimed them.
    pub(super) fn retain_existing(&self, keys: &mut Vec<Vec<u8>>) -> Result<()> {
        let (mut questions, mut exists) = (Commands::default(), vec![true; keys.len()]);
        keys.iter().for_each(|key| _ = questions.push(Slot::of(key), ("EXISTS", key)));
        self.stream(&questions, |index, reply| {
            reply.map(|it| exists[index] = it != Value::Int(0))
        })?;
        let mut exists = exists.into_iter();
        keys.retain(|_| exists.next() == Some(true));
        Ok(())
    }

    /// The keys of as many of these slots as make a page, and how many slots that is.
    fn list_slots(&self, slots: &[Slot]) -> Result<(Vec<Vec<u8>>, usize)> {
        let Some(&first) = slots.first() else { return Ok((Vec::new(), 0)) };
        let node = self.owner(first);
        let owned = slots.iter().take_while(|&&slot| Arc::ptr_eq(&self.owner(slot), &node));
        let slots = &slots[..owned.count().max(1)];

        let mut counts = Pipeline::new();
        for slot in slots {
            counts.cmd("CLUSTER").arg("COUNTKEYSINSLOT").arg(slot.index());
        }
        let (mut listing, mut listed, mut total) = (Pipeline::new(), 0, 0usize);
        for (&slot, count) in slots.iter().zip(ask(&node, &counts)?) {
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
        let mut replies = ask(&node, listing.cmd("CLUSTER").arg("NODES"))?;
        let view: String = understand(replies.pop().ok_or_else(failure::unexpected)?)?;
        let view = View::new(&view);
        for &slot in &slots[..listed] {
            if !view.owns(slot) {
                let message =
                    format!("{node} no longer serves slot {slot}, and no other node does yet");
                return Err(Error::new(ErrorKind::Unreachable, message));
            }
            // Keys go one way, so one that had left the source is found at the target.
            if let Some((host, port)) = view.target(slot, &node) {
                let target = self.node_at(host, port, &node);
                replies.extend(ask(&target, Pipeline::new().add_command(keys_in(slot)))?);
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

fn ask(node: &Arc<Node>, commands: &Pipeline) -> Result<Vec<Value>> {
    node.link()?.ask(commands)?.into_iter().map(|reply| failure::accepted(node, reply)).collect()
}
