//! The subcommands of `CLUSTER` that show the cluster as this node sees it.

use std::fmt::Write;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use slotwise_router::{Health, NodeId, NodeInfo, Role, SlotMark, Topology};

use super::Context;
use super::{Result, refusal};
use crate::command::args::Args;
use crate::command::cluster::orders::{known_node, member};
use crate::resp::Reply;

/// Where a client finds a node.
pub struct Address(String, u16);

impl Address {
    pub fn ip(&self) -> &str {
        &self.0
    }

    pub fn port(&self) -> u16 {
        self.1
    }
}

/// Unless a host is announced, all nodes share the IP address by which this client found this one.
pub fn address(cx: &Context, node: NodeId) -> Result<Address> {
    let ((host, shift), port) = (&cx.host.setup.announced, cx.host.ports.port_of(node)?);
    let host = host.clone().unwrap_or_else(|| cx.session.local.ip().to_canonical().to_string());
    Ok(Address(host, (i32::from(port) + shift).try_into().unwrap_or(0)))
}

/// Shards have numbers here, which it pads to the length of Redis's ids.
pub fn myshardid(cx: &mut Context, _: Args, out: &mut Reply) -> Result {
    member(cx).map(|member| {
        out.bulk(format!("{:040x}", slotwise_router::raw::shard_number(member.shard())))
    })
}

pub fn myid(cx: &mut Context, _: Args, out: &mut Reply) -> Result {
    member(cx).map(|member| out.bulk(member.id().to_string()))
}

pub fn info(cx: &mut Context, _: Args, out: &mut Reply) -> Result {
    let lines = format!("{}\n", member(cx)?.topology()?.info());
    out.text(&lines.replace('\n', "\r\n"));
    Ok(())
}

pub fn nodes(cx: &mut Context, _: Args, out: &mut Reply) -> Result {
    let view = member(cx)?.topology()?;
    let lines = view.nodes.iter().map(|node| Ok(node_line(cx, &view, node)? + "\n"));
    out.text(&lines.collect::<Result<String>>()?);
    Ok(())
}

pub fn replicas(cx: &mut Context, args: Args, out: &mut Reply) -> Result {
    let view = member(cx)?.topology()?;
    let master = known_node(&view, args[2], "Unknown node")?;
    if master.role != Role::Master {
        return Err(refusal!("The specified node is not a master"));
    }
    let replicas = view.nodes.iter().filter(|node| node.master == Some(master.id));
    out.bulks(replicas.map(|node| node_line(cx, &view, node)).collect::<Result<Vec<_>>>()?);
    Ok(())
}

pub fn slots(cx: &mut Context, _: Args, out: &mut Reply) -> Result {
    let view = member(cx)?.topology()?;
    let mut ranges = view.slot_ranges();
    ranges.retain(|range| range.shard.master.is_some());
    out.array(ranges.len());
    for range in ranges {
        let alive =
            |id: &&NodeId| view.node(**id).is_some_and(|node| node.health != Health::Failed);
        let replicas = range.shard.replicas.iter().filter(alive);
        let nodes: Vec<_> = range.shard.master.iter().chain(replicas).collect();
        out.array(2 + nodes.len());
        out.integer(range.slots.start().index());
        out.integer(range.slots.end().index());
        for &node in nodes {
            let address = address(cx, node)?;
            out.array(4);
            out.bulk(address.ip());
            out.integer(address.port());
            out.bulk(node.to_string());
            out.map(0);
        }
    }
    Ok(())
}

pub fn shards(cx: &mut Context, _: Args, out: &mut Reply) -> Result {
    let view = member(cx)?.topology()?;
    out.array(view.shards.len());
    for shard in &view.shards {
        out.map(2);
        out.field("slots").array(2 * shard.slots.ranges().count());
        for range in shard.slots.ranges() {
            out.integer(range.start().index());
            out.integer(range.end().index());
        }
        let nodes: Vec<_> = view.nodes.iter().filter(|node| node.shard == shard.id).collect();
        out.field("nodes").array(nodes.len());
        for node in nodes {
            let address = address(cx, node.id)?;
            out.map(7);
            out.field("id").bulk(node.id.to_string());
            out.field("port").integer(address.port());
            out.field("ip").bulk(address.ip());
            out.field("endpoint").bulk(address.ip());
            out.field("role").bulk(node.role.to_string());
            out.field("replication-offset").integer(node.offset);
            out.field("health").bulk(if node.health == Health::Failed { "fail" } else { "online" });
        }
    }
    Ok(())
}

fn node_line(cx: &Context, view: &Topology, node: &NodeInfo) -> Result<String> {
    let (address, is_viewer) = (address(cx, node.id)?, node.id == view.viewer);
    let unix_ms = |ago: Duration| {
        let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
        now.saturating_sub(ago).as_millis()
    };
    // The bus is inside the process, so it has no port.
    let mut line = format!(
        "{id} {ip}:{port}@0 {myself}{role}{health} {master} {ping} {pong} {epoch} {link}",
        id = node.id,
        ip = address.ip(),
        port = address.port(),
        myself = if is_viewer { "myself," } else { "" },
        role = if node.role == Role::Master { "master" } else { "slave" },
        health = match node.health {
            Health::Suspected => ",fail?",
            Health::Failed => ",fail",
            _ => "",
        },
        master = node.master.map_or("-".into(), |master| master.to_string()),
        ping = node.awaited_for.map_or(0, unix_ms),
        pong = unix_ms(node.silent_for),
        epoch = node.config_epoch,
        link = if node.is_connected { "connected" } else { "disconnected" },
    );
    let Some(shard) = view.shard(node.shard).filter(|shard| shard.master == Some(node.id)) else {
        return Ok(line);
    };
    for (first, last) in shard.slots.ranges().map(|range| range.into_inner()) {
        _ = if first == last { write!(line, " {first}") } else { write!(line, " {first}-{last}") };
    }
    for (slot, mark) in view.open_slots.iter().filter(|_| is_viewer) {
        let (arrow, other) = match *mark {
            SlotMark::Migrating(target) => ("->-", target),
            SlotMark::Importing(source) => ("-<-", source),
            _ => continue,
        };
        if let Some(other) = view.shard(other).and_then(|shard| shard.master) {
            _ = write!(line, " [{slot}{arrow}{other}]");
        }
    }
    Ok(line)
}
