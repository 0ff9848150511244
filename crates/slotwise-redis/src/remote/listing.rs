//! Lists the servers' keys, a page at a time.
//!
//! SCAN on each node of a cluster misses a key whose slot moves meanwhile to a node that has been
//! scanned. So a cluster is listed slot by slot, and only a standalone server with SCAN.

use std::sync::Arc;

use redis::{Pipeline, Value};
use slotwise_core::{Error, ErrorKind, Result, Slot};
use slotwise_router::raw::remote::Page;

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
    /// The page at `cursor`, from 0. It may leave out keys outside the `slots` and the `pattern`,
    /// and may not: the caller checks both.
    pub fn list(&self, cursor: u64, slots: &dyn Fn(Slot) -> bool, pattern: &[u8]) -> Result<Page> {
        if !self.is_cluster() {
            let mut scan = Commands::default();
            scan.push(Slot::of(""), ("SCAN", cursor, "MATCH", pattern, "COUNT", PAGE_KEYS));
            let (next, keys) = understand(self.run(&scan).remove(0)?)?;
            return Ok(Page { keys, next: Some(next).filter(|&next| next != 0) });
        }
        let mut wanted = Slot::all().skip(cursor as usize).filter(|&slot| slots(slot));
        let page: Vec<Slot> = wanted.by_ref().take(PAGE_SLOTS).collect();
        let (keys, listed) = self.persist(|| self.list_slots(&page))?;
        let next = page.get(listed).copied().or_else(|| wanted.next());
        Ok(Page { keys, next: next.map(|slot| slot.index().into()) })
    }

    /// Roughly how many keys there are.
    pub fn key_count(&self) -> Result<u64> {
        let (mut owners, mut sizes) = (Vec::new(), Commands::default());
        for slot in Slot::all() {
            let owner = self.owner(slot);
            if !owners.iter().any(|known| Arc::ptr_eq(known, &owner)) {
                owners.push(owner);
                sizes.push(slot, "DBSIZE");
            }
        }
        self.run(&sizes).into_iter().map(|size| understand::<u64>(size?)).sum()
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
    let mut link = node.link()?;
    link.send(&commands.get_packed_pipeline(), commands.len())?;
    (0..commands.len()).map(|_| failure::accepted(node, link.receive()?)).collect()
}
