//! Lists the servers' keys, a page at a time.
//!
//! SCAN on each node of a cluster misses a key whose slot moves meanwhile to a node that has been
//! scanned. So a cluster is listed slot by slot, and only a standalone server with SCAN.

use std::{net::IpAddr, sync::Arc};

use redis::{Pipeline, Value};
use slotwise_core::{Error, ErrorKind, Result, Slot};

use super::{
    commands::Commands,
    failure::{self, understand},
    node::Node,
    servers::Servers,
};

/// A page ends with the slot that takes it past this many keys.
const PAGE_KEYS: usize = 4096;
const PAGE_SLOTS: usize = 1024;

/// Some of the servers' keys.
#[derive(Debug)]
pub struct Page {
    /// The keys. Over all pages, every key that stays throughout appears; on a standalone server
    /// one may appear twice.
    pub keys: Vec<Vec<u8>>,
    /// The cursor of the next page.
    pub next: Option<u64>,
}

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

/// What a node says of itself in CLUSTER NODES.
struct View<'a> {
    text: &'a str,
    ranges: Vec<(u16, u16)>,
    /// Each slot that is leaving, and the id of its target.
    moves: Vec<(u16, &'a str)>,
}

impl<'a> View<'a> {
    fn new(text: &'a str) -> Self {
        let is_mine = |line: &&str| line.split(' ').nth(2).is_some_and(|f| f.contains("myself"));
        let slots = text.lines().find(is_mine).unwrap_or_default().split(' ').skip(8);
        let range = |field: &str| {
            let (first, last) = field.split_once('-').unwrap_or((field, field));
            first.parse().ok().zip(last.parse().ok())
        };
        let leaving = |field: &'a str| {
            let (slot, target) = field.trim_matches(['[', ']']).split_once("->-")?;
            Some((slot.parse().ok()?, target))
        };
        let ranges = slots.clone().filter_map(range).collect();
        Self { text, ranges, moves: slots.filter_map(leaving).collect() }
    }

    fn owns(&self, slot: Slot) -> bool {
        self.ranges.iter().any(|&(first, last)| (first..=last).contains(&slot.index()))
    }

    /// Where a slot is going: by host name, if that is how `source` is reached.
    fn target(&self, slot: Slot, source: &Node) -> Option<(&'a str, u16)> {
        let &(_, id) = self.moves.iter().find(|(leaving, _)| *leaving == slot.index())?;
        let line = self.text.lines().find(|line| line.starts_with(id))?;
        let (address, names) = line.split(' ').nth(1)?.split_once('@')?;
        let (ip, port) = address.rsplit_once(':')?;
        let by_name = source.address().0.parse::<IpAddr>().is_err();
        let name = names.split(',').nth(1).filter(|name| by_name && !name.is_empty());
        Some((name.unwrap_or(ip), port.parse().ok()?))
    }
}
