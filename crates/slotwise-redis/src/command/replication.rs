//! `WAIT`, `ROLE` and `SHUTDOWN`, and the replication section of `INFO`.

use std::time::{Duration, Instant};

use slotwise_router::{NodeInfo, Role, Topology, raw};

use super::args::{self, Args, Keyword};
use super::cluster::{member, node};
use super::session::{Context, Flow};
use super::topology::address;
use super::{Refusal, Result, persistence, refusal};
use crate::resp::Reply;
use crate::resp::number::parse_integer;

/// This node's place in its shard.
#[derive(Default)]
pub struct ReplicationStatus {
    pub offset: u64,
    pub master: Option<NodeInfo>,
    /// Those that are connected.
    pub replicas: Vec<NodeInfo>,
}

impl ReplicationStatus {
    pub fn of(cx: &Context) -> Self {
        member(cx)
            .ok()
            .and_then(|member| Self::within(&member.topology().ok()?))
            .unwrap_or_default()
    }

    fn within(view: &Topology) -> Option<Self> {
        let me = view.node(view.viewer)?;
        let follows_me = |node: &&NodeInfo| node.master == Some(me.id) && node.is_connected;
        Some(Self {
            offset: me.offset,
            master: me.master.and_then(|master| view.node(master)).cloned(),
            replicas: view.nodes.iter().filter(follows_me).cloned().collect(),
        })
    }
}

pub fn is_replica(cx: &Context) -> bool {
    cx.host.backend.member().is_some_and(|member| member.role() == Role::Replica)
}

/// Remembers how far the replicas must come to have what this client has written.
pub fn note_write(cx: &mut Context) {
    cx.session.written = cx.host.backend.member().map(|member| member.last_write());
}

pub fn role(cx: &mut Context, _: Args, out: &mut Reply) -> Result {
    let ReplicationStatus { offset, master, replicas } = ReplicationStatus::of(cx);
    if let Some(master) = master {
        let address = address(cx, master.id)?;
        out.array(5);
        out.bulk("slave");
        out.bulk(address.ip().to_string());
        out.integer(address.port());
        out.bulk(if master.is_connected { "connected" } else { "connect" });
        out.integer(offset);
        return Ok(());
    }
    out.array(3);
    out.bulk("master");
    out.integer(offset);
    out.array(replicas.len());
    for replica in replicas {
        let address = address(cx, replica.id)?;
        out.bulks([
            address.ip().to_string(),
            address.port().to_string(),
            replica.offset.to_string(),
        ]);
    }
    Ok(())
}

pub fn wait(cx: &mut Context, args: Args, out: &mut Reply) -> Result {
    let since = cx.session.waiting_since.take().unwrap_or_else(Instant::now);
    if is_replica(cx) {
        return Err(refusal!(
            "WAIT cannot be used with replica instances. Please also note that since Redis 4.0 if \
             a replica is configured to be writable (which is not the default) writes to replicas \
             are just local and are not propagated."
        ));
    }
    let wanted = args::integer(args[1])?;
    let timeout = match parse_integer(args[2]) {
        None => return Err(refusal!("timeout is not an integer or out of range")),
        Some(..0) => return Err(refusal!("timeout is negative")),
        Some(0) => Duration::MAX,
        Some(millis) => Duration::from_millis(millis.unsigned_abs()),
    };
    let confirmed = cx.host.backend.member().map_or(0, |member| {
        member.replicas_with(*cx.session.written.get_or_insert_with(|| member.last_write()))
    });
    if confirmed as i64 >= wanted || cx.session.executing || since.elapsed() >= timeout {
        out.integer(confirmed);
    } else {
        (cx.session.flow, cx.session.waiting_since) = (Flow::Retry, Some(since));
    }
    Ok(())
}

pub fn shutdown(cx: &mut Context, args: Args, _: &mut Reply) -> Result {
    let (mut saves, mut is_forced) = (cx.host.backend.folder().is_some(), false);
    for word in &args[1..] {
        match Keyword::new(word).as_str() {
            "now" => {}
            "force" => is_forced = true,
            "nosave" => saves = false,
            "save" => saves = true,
            "abort" => return Err(refusal!("No shutdown in progress.")),
            _ => return Err(Refusal::SYNTAX),
        }
    }
    if saves {
        node(cx)?;
        persistence::sync(cx).or_else(|refusal| if is_forced { Ok(()) } else { Err(refusal) })?;
    }
    raw::kill(node(cx)?)?;
    cx.session.flow = Flow::Close;
    Ok(())
}
