//! Publishing and subscribing.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use slotwise_router::raw::Mode;

use super::{Context, Result, refusal, scan};
use crate::backend::{Access, Redirect};
use crate::command::args::{self, Args};
use crate::command::run::{access, redirect_or_retry};
use crate::host::{Flow, Kind};
use crate::mailbox::Message;
use crate::resp::Reply;
use crate::{glob, limits};

/// Whether this node's shard has the slot of these shard channels. If not, the client is redirected.
fn serves(cx: &mut Context, channels: Args) -> Result<bool> {
    let access = Access { mode: Mode::new(false, true), ..access(cx, channels, 0)? };
    if channels.is_empty() || cx.backend.member().is_none_or(|member| member.has_slot(access.slot))
    {
        return Ok(true);
    }
    // A slot may be locked, and finding the owner takes another lock.
    if cx.session.executing {
        return Err(refusal!("this node does not serve the slot of the shard channel"));
    }
    redirect_or_retry(cx, cx.backend.check(&access, false).err().unwrap_or(Redirect::TryAgain))
        .map(|()| false)
}

pub fn subscribe(cx: &mut Context, args: Args, out: &mut Reply, kind: Kind) -> Result {
    match kind {
        Kind::Shard if cx.session.executing => {
            return Err(refusal!("SSUBSCRIBE isn't allowed for a DENY BLOCKING client"));
        }
        Kind::Shard if !serves(cx, &args[1..])? => return Ok(()),
        Kind::Pattern => args[1..].iter().try_for_each(|word| scan::pattern(word).map(drop))?,
        _ => {}
    }
    if cx.session.subscription_bytes > limits::SUBSCRIBER_BYTES {
        return Err(refusal!(
            "the subscriptions take more than {} bytes",
            limits::SUBSCRIBER_BYTES
        ));
    }
    cx.host.mailbox.has_subscribers.store(true, SeqCst);
    for name in &args[1..] {
        cx.host.channels.subscribe(cx.session, kind, name);
        kind.confirm(true, Some(name), cx.session, out);
    }
    Ok(())
}

pub fn unsubscribe(cx: &mut Context, args: Args, out: &mut Reply, kind: Kind) -> Result {
    if kind == Kind::Shard && !serves(cx, &args[1..])? {
        return Ok(());
    }
    let names = if args.len() > 1 {
        args::owned(&args[1..])
    } else {
        cx.session.subscriptions[kind as usize].iter().cloned().collect()
    };
    for name in &names {
        cx.host.channels.unsubscribe(cx.session, kind, name);
        kind.confirm(false, Some(name), cx.session, out);
    }
    if names.is_empty() {
        kind.confirm(false, None, cx.session, out);
    }
    Ok(())
}

/// As in Redis, the reply counts this node's subscribers only.
pub fn publish(cx: &mut Context, args: Args, out: &mut Reply, is_sharded: bool) -> Result {
    if is_sharded && !serves(cx, &args[1..2])? || cx.session.flow == Flow::Retry {
        return Ok(());
    }
    out.integer(cx.host.channels.deliver(&mut cx.host.clients, is_sharded, args[1], args[2]));
    if cx.backend.member().is_some() {
        cx.host.published.add(Arc::new(Message {
            is_sharded,
            channel: args[1].into(),
            payload: args[2].into(),
        }));
    }
    Ok(())
}

pub fn channels(cx: &mut Context, args: Args, out: &mut Reply, kind: Kind) -> Result {
    let pattern = match args[2..] {
        [] => b"*",
        [pattern] => scan::pattern(pattern)?,
        _ => return Err(args::bad_subcommand(args)),
    };
    out.bulks(Vec::from_iter(
        cx.host.channels.names(kind).filter(|name| glob::matches(pattern, name)),
    ));
    Ok(())
}

pub fn numsub(cx: &mut Context, args: Args, out: &mut Reply, kind: Kind) -> Result {
    out.array(2 * (args.len() - 2));
    for name in &args[2..] {
        out.bulk(name);
        out.integer(cx.host.channels.subscribers(kind, name).count());
    }
    Ok(())
}

pub fn numpat(cx: &mut Context, _: Args, out: &mut Reply) -> Result {
    out.integer(cx.host.channels.names(Kind::Pattern).len());
    Ok(())
}
