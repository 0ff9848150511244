//! `WAIT`, `ROLE` and `SHUTDOWN`, and the replication section of `INFO`.

use slotwise_router::{NodeInfo, Role, Topology, raw};

use super::Context;
use super::{Refusal, Result, persistence, refusal};
use crate::command::args::{self, Args, Keyword};
use crate::command::cluster::orders::{member, node};
use crate::command::cluster::topology::address;
use crate::command::data::blocking::Wait;
use crate::host::Flow;
use crate::resp::Reply;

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
    cx.backend.member().is_some_and(|member| member.role() == Role::Replica)
}

/// Remembers how far the replicas must come to have what this client has written.
pub fn note_write(cx: &mut Context) {
    cx.session.written = cx.backend.member().map(|member| member.last_write());
}

pub fn role(cx: &mut Context, _: Args, out: &mut Reply) -> Result {
    let ReplicationStatus { offset, master, replicas } = ReplicationStatus::of(cx);
    if let Some(master) = master {
        let address = address(cx, master.id)?;
        out.array(5);
        out.bulk("slave");
        out.bulk(address.ip());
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

/// How many replicas have this client's writes.
pub fn confirmed(cx: &mut Context) -> usize {
    cx.backend.member().map_or(0, |member| {
        member.replicas_with(*cx.session.written.get_or_insert_with(|| member.last_write()))
    })
}

pub fn wait(cx: &mut Context, args: Args, out: &mut Reply) -> Result {
    if is_replica(cx) {
        return Err(refusal!(
            "WAIT cannot be used with replica instances. Please also note that since Redis 4.0 if \
             a replica is configured to be writable (which is not the default) writes to replicas \
             are just local and are not propagated."
        ));
    }
    let (wanted, timeout) = (args::integer(args[1])?, args::timeout_millis(args[2])?);
    // Asked for first, so that no acknowledgement falls between the count and the wait.
    cx.backend
        .member()
        .into_iter()
        .for_each(|member| member.wake_on_ack(&cx.host.mailbox.clone().into()));
    let confirmed = confirmed(cx);
    if confirmed as i64 >= wanted
        || !(Wait { keys: &[], type_name: "", needs_key: false, timeout }).begin(cx, args)
    {
        out.integer(confirmed);
    }
    Ok(())
}

/// A cluster has one log, so replicas have no files to wait for.
pub fn waitaof(cx: &mut Context, args: Args, out: &mut Reply) -> Result {
    let (local, replicas) = (args::within(args[1], 0, 1)?, args::count(args[2])?);
    args::timeout_millis(args[3])?;
    let has_folder = cx.backend.folder().is_some();
    if local > 0 && !has_folder {
        return Err(refusal!(
            "WAITAOF cannot be used when numlocal is set but appendonly is disabled."
        ));
    } else if replicas > 0 {
        return Err(refusal!("replicas keep no log of their own here: use WAITAOF 1 0 and WAIT"));
    } else if has_folder {
        persistence::sync(cx)?;
    }
    out.array(2);
    out.flag(has_folder);
    out.integer(0);
    Ok(())
}

pub fn shutdown(cx: &mut Context, args: Args, _: &mut Reply) -> Result {
    let (mut saves, mut is_forced) = (cx.backend.folder().is_some(), false);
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
    // The script holds a lock that killing the node needs, so it ends first.
    if let Some(script) = &mut cx.host.busy {
        if saves {
            return Err(Refusal::new(
                "BUSY Valkey is busy running a script. You can only call SCRIPT KILL or SHUTDOWN NOSAVE.",
            ));
        }
        (script.is_killed, cx.session.flow) = (true, Flow::Retry);
        return Ok(());
    }
    if saves {
        node(cx)?;
        persistence::sync(cx).or_else(|refusal| if is_forced { Ok(()) } else { Err(refusal) })?;
    }
    raw::kill(node(cx)?)?;
    cx.session.flow = Flow::Close;
    Ok(())
}
