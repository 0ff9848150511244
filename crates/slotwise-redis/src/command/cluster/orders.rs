//! The commands that change the cluster, or how this node routes for a client.

use std::net::IpAddr;
use std::sync::Arc;

use slotwise_core::Slot;
use slotwise_router::{Failover, Node, NodeId, NodeInfo, SetSlot, SlotSet, Topology, raw};

use super::Context;
use super::{Refusal, Result, keyspace, quote, refusal};
use crate::Value;
use crate::backend::{Backend, Member};
use crate::command::args::{Args, Keyword};
use crate::resp::Reply;
use crate::resp::number::parse_integer;

pub fn member<'a>(cx: &'a Context) -> Result<&'a dyn Member> {
    cx.backend.member().ok_or_else(|| refusal!("This instance has cluster support disabled"))
}

/// This node, to be given an order.
pub fn node<'a>(cx: &'a Context) -> Result<&'a Node<Value>> {
    member(cx)?;
    cx.backend.node().ok_or(Refusal::READ_ONLY)
}

/// The node with the id in `word`, or an error that starts with `complaint`.
pub fn known_node<'a>(view: &'a Topology, word: &[u8], complaint: &str) -> Result<&'a NodeInfo> {
    let node = quote(word).parse().ok().and_then(|id| view.node(id));
    node.ok_or_else(|| refusal!("{complaint} {}", quote(word)))
}

fn known_id(cx: &Context, word: &[u8], complaint: &str) -> Result<NodeId> {
    Ok(known_node(&member(cx)?.topology()?, word, complaint)?.id)
}

/// The node of this cluster at an address. Nothing is resolved, and nothing is connected to.
pub fn node_at(cx: &Context, host: &[u8], port: &[u8]) -> Result<(NodeId, Arc<dyn Backend>)> {
    let (host, port, local) = (quote(host), quote(port), cx.session.local.ip().to_canonical());
    let is_here = host.parse::<IpAddr>() == Ok(local) || host == "localhost" && local.is_loopback();
    let (announced, shift) = &cx.host.setup.announced;
    let real = port.parse::<u16>().ok().and_then(|port| (i32::from(port) - shift).try_into().ok());
    let node = real
        .filter(|_| is_here || announced.as_deref() == Some(&host))
        .and_then(|port| cx.host.ports.node_at(port));
    let node = node.and_then(|node| Some((node.member()?.id(), node)));
    node.ok_or_else(|| {
        refusal!("{host}:{port} is not a node of this cluster, and no other is reached")
    })
}

pub fn slot(word: &[u8]) -> Result<Slot> {
    parse_integer(word)
        .and_then(keyspace::slot)
        .ok_or_else(|| refusal!("Invalid or out of range slot"))
}

/// The slots of a subcommand: each alone, or as ranges if its name says so.
fn slots(args: Args) -> Result<SlotSet> {
    let mut slots = args[2..].iter().map(|word| slot(word)).collect::<Result<Vec<_>>>()?;
    let name = quote(args[1]).to_lowercase();
    if name.ends_with("range") {
        let ends = std::mem::take(&mut slots);
        let (ranges, []) = ends.as_chunks() else {
            return Err(Refusal::arity(&format!("cluster|{name}")));
        };
        for &[first, last] in ranges.iter().take(Slot::COUNT) {
            if first > last {
                return Err(refusal!(
                    "start slot number {first} is greater than end slot number {last}"
                ));
            } else if slots.len() <= Slot::COUNT {
                slots.extend(
                    Slot::all().skip(first.index().into()).take_while(|&slot| slot <= last),
                );
            }
        }
    }
    slots.sort_unstable();
    match slots.iter().zip(slots.iter().skip(1)).find(|(a, b)| a == b) {
        Some((slot, _)) => Err(refusal!("Slot {slot} specified multiple times")),
        None => Ok(slots.into_iter().collect()),
    }
}

pub fn asking(cx: &mut Context, _: Args, out: &mut Reply) -> Result {
    member(cx)?;
    cx.session.asking = true;
    out.ok();
    Ok(())
}

pub fn read_replicas(cx: &mut Context, out: &mut Reply, allowed: bool) -> Result {
    member(cx)?;
    cx.session.reads_replicas = allowed;
    out.ok();
    Ok(())
}

pub fn keyslot(_: &mut Context, args: Args, out: &mut Reply) -> Result {
    out.integer(Slot::of(args[2]).index());
    Ok(())
}

pub fn addslots(cx: &mut Context, args: Args, out: &mut Reply) -> Result {
    node(cx)?.add_slots(slots(args)?)?;
    out.ok();
    Ok(())
}

/// `redis-cli --cluster fix` sends this after `ADDSLOTS`, which here already takes a winning epoch.
pub fn bumpepoch(cx: &mut Context, _: Args, out: &mut Reply) -> Result {
    let node = node(cx)?;
    let before = node.topology()?.info().my_epoch;
    node.add_slots(SlotSet::default())?;
    let after = node.topology()?.info().my_epoch;
    out.status(&format!("{} {after}", if after > before { "BUMPED" } else { "STILL" }));
    Ok(())
}

pub fn delslots(cx: &mut Context, args: Args, out: &mut Reply) -> Result {
    node(cx)?.delete_slots(slots(args)?)?;
    out.ok();
    Ok(())
}

pub fn flushslots(cx: &mut Context, _: Args, out: &mut Reply) -> Result {
    if cx.backend.usage().keys > 0 {
        return Err(refusal!("DB must be empty to perform CLUSTER FLUSHSLOTS."));
    }
    let member = member(cx)?;
    node(cx)?
        .delete_slots(Slot::all().filter(|&slot| member.has_slot(slot)).collect::<SlotSet>())?;
    out.ok();
    Ok(())
}

pub fn setslot(cx: &mut Context, args: Args, out: &mut Reply) -> Result {
    const STRANGER: &str = "I don't know about node";
    let slot = slot(args[2])?;
    let change = match (Keyword::new(args[3]).as_str(), &args[4..]) {
        ("migrating", [id]) => SetSlot::Migrating(known_id(cx, id, STRANGER)?),
        ("importing", [id]) => SetSlot::Importing(known_id(cx, id, STRANGER)?),
        ("node", [id]) => SetSlot::Node(known_id(cx, id, "Unknown node")?),
        ("stable", []) => SetSlot::Stable,
        _ => {
            return Err(refusal!(
                "Invalid CLUSTER SETSLOT action or number of arguments. Try CLUSTER HELP"
            ));
        }
    };
    node(cx)?.set_slot(slot, change)?;
    out.ok();
    Ok(())
}

pub fn meet(cx: &mut Context, args: Args, out: &mut Reply) -> Result {
    if args.len() > 5 {
        return Err(Refusal::SYNTAX);
    }
    node(cx)?.meet(node_at(cx, args[2], args[3])?.0)?;
    out.ok();
    Ok(())
}

pub fn forget(cx: &mut Context, args: Args, out: &mut Reply) -> Result {
    node(cx)?.forget(known_id(cx, args[2], "Unknown node")?)?;
    out.ok();
    Ok(())
}

pub fn replicate(cx: &mut Context, args: Args, out: &mut Reply) -> Result {
    node(cx)?.replicate(known_id(cx, args[2], "Unknown node")?)?;
    out.ok();
    Ok(())
}

pub fn failover(cx: &mut Context, args: Args, out: &mut Reply) -> Result {
    let mode = match args[2..] {
        [] => Failover::default(),
        [word] if word.eq_ignore_ascii_case(b"force") => Failover::Force,
        [word] if word.eq_ignore_ascii_case(b"takeover") => Failover::Takeover,
        _ => return Err(Refusal::SYNTAX),
    };
    raw::start_failover(node(cx)?, mode)?;
    out.ok();
    Ok(())
}
