//! The checks that a request passes before it runs, in Redis's order.

use super::{
    Context, LockedSlot, Refusal, Result, call, redirect_or_retry, refusal, refuse, rights,
    transaction, with_locked_slot,
};
use crate::command::args::Args;
use crate::command::server::persistence;
use crate::command::table::{self, Command, Run, flags::*};
use crate::host::{Flow, Number, Replies};
use crate::resp::Reply;

/// What a node is taken to use when it has no keys.
const BASE_BYTES: usize = 64 << 10;

/// Answers one request, which has at least one word.
pub fn dispatch(cx: &mut Context, args: Args, out: &mut Reply) {
    let (start, replies, was_asking) = (out.mark(), cx.session.replies, cx.session.asking);
    let command = table::identify(args);
    let name = command.as_ref().map_or("", |command| command.name);
    if let Err(refusal) = command.and_then(|command| admit_and_run(cx, command, args, out)) {
        let refusal = transaction::spoil(cx, args, refusal);
        cx.host.stats.by_command.entry(name).or_default().rejected += 1;
        refuse(cx, out, start, &refusal);
    }
    let session = &mut *cx.session;
    if session.flow == Flow::Retry {
        return;
    }
    (session.last_command, session.active_at) =
        (if name.is_empty() { "NULL" } else { name }, cx.host.now);
    // ASKING and CLIENT CACHING apply to the next command, or to the whole MULTI that it opens.
    if session.transaction.is_none() {
        session.asking &= !was_asking || name == "asking";
        session.tracking.iter_mut().for_each(|it| it.is_excepted &= name.starts_with("client|"));
    }
    if replies != Replies::On && !matches!(name, "client|reply" | "reset") {
        session.replies = if replies == Replies::SkipNext { Replies::On } else { replies };
        // What confirms a subscription is no reply.
        if !name.ends_with("subscribe") {
            out.rewind(start);
        }
    }
}

/// An error is a refusal to run it.
#[inline]
fn admit_and_run(
    cx: &mut Context,
    command: &'static Command,
    args: Args,
    out: &mut Reply,
) -> Result {
    let is_queueing = cx.session.transaction.is_some();
    if !command.accepts(args) {
        return Err(Refusal::arity(command.name));
    } else if !cx.session.authenticated && !command.has(NO_AUTH) {
        return Err(Refusal::new("NOAUTH Authentication required."));
    } else if is_queueing && command.has(NO_MULTI) {
        return Err(refusal!("Command '{}' not allowed inside a transaction", command.name));
    }
    rights::enforce(cx, command, args)
        .map_err(|reason| Refusal(format!("NOPERM {reason}").into()))?;
    check_busy(cx, command)?;
    let queued =
        cx.session.transaction.as_ref().filter(|_| command.name == "exec").map_or(0, |it| it.flags);
    if command.has(WRITE) {
        check_writable(cx, command)?;
    }
    if (command.flags | queued) & DENY_OOM != 0 {
        check_room(cx)?;
    }
    if cx.session.is_subscribed() && !out.is_resp3() && !works_while_subscribed(command.name) {
        return Err(refusal!(
            "Can't execute '{}': only (P|S)SUBSCRIBE / (P|S)UNSUBSCRIBE / PING / QUIT / RESET are allowed in this context",
            command.name
        ));
    }
    if cx.session.is_monitor && command.has(READ | WRITE) {
        return Err(refusal!("Replica can't interact with the keyspace"));
    }
    if cx.host.pause.is_some()
        && cx.host.is_paused((flags_of(cx, command, args) | queued) & (WRITE | MAY_WRITE) != 0)
    {
        cx.session.flow = Flow::Retry;
        return Ok(());
    }
    if is_queueing && !matches!(command.run, Run::Control(_)) {
        return transaction::queue(cx, command, args, out);
    }
    run(cx, command, args, out)
}

/// Locks the command's slot, if it needs one, and runs it. An error is a refusal to run it.
#[inline]
pub(super) fn run(
    cx: &mut Context,
    command: &'static Command,
    args: Args,
    out: &mut Reply,
) -> Result {
    let keys = command.routed_keys(args);
    if !command.needs_slot(&keys) || cx.host.setup.read_only && command.has(WRITE) {
        call(cx, &mut LockedSlot::Nothing, command, (args, &keys), out);
        return Ok(());
    }
    let flags = flags_of(cx, command, args);
    with_locked_slot(cx, &keys, flags, |cx, locked| call(cx, locked, command, (args, &keys), out))?
        .or_else(|redirect| redirect_or_retry(cx, redirect))
}

/// A command's flags, less what a script has promised not to do.
#[inline]
#[cfg_attr(not(feature = "lua"), allow(unused_variables))]
pub(super) fn flags_of(cx: &Context, command: &Command, args: Args) -> table::Flags {
    #[cfg(feature = "lua")]
    if command.has(SCRIPTING) && crate::command::scripting::promises_no_writes(cx, command, args) {
        return command.flags & !MAY_WRITE;
    }
    command.flags
}

fn works_while_subscribed(name: &str) -> bool {
    name.ends_with("subscribe") || matches!(name, "ping" | "quit" | "reset")
}

#[inline]
fn check_busy(cx: &Context, command: &Command) -> Result {
    // WATCH would need the lock that the script may hold.
    let script =
        cx.host.busy.as_ref().filter(|_| !command.has(ALLOW_BUSY) || command.name == "watch");
    script.map_or(Ok(()), |script| Err(script.refusal()))
}

#[inline]
pub fn check_writable(cx: &Context, command: &Command) -> Result {
    let (setup, only_removes) = (&cx.host.setup, || matches!(command.name, "del" | "unlink"));
    if setup.read_only
        && !(setup.allows_del
            && only_removes()
            && cx.session.transaction.is_none()
            && !cx.session.executing)
    {
        return Err(Refusal::READ_ONLY);
    }
    persistence::check_log(cx).or_else(|refusal| {
        if only_removes() || command.name.starts_with("flush") { Ok(()) } else { Err(refusal) }
    })
}

/// Refuses to grow a node that is over its `maxmemory`, and may not evict.
#[inline]
pub fn check_room(cx: &Context) -> Result {
    let settings = &cx.host.settings;
    let resident = || memory_stats::memory_stats().map_or(0, |process| process.physical_mem);
    let used = || cx.backend.usage().bytes.map_or_else(resident, |bytes| bytes + BASE_BYTES);
    if settings[Number::MaxMemory] > 0
        && !settings.evicts()
        && used() > settings.size(Number::MaxMemory)
    {
        return Err(Refusal::new("OOM command not allowed when used memory > 'maxmemory'."));
    }
    Ok(())
}
