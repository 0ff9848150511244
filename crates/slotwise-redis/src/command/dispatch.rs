//! Takes a request from its name to its reply: the checks, the routing, the lock.

use slotwise_core::Slot;
use slotwise_router::raw::Mode;

use super::args::Args;
use super::session::{Context, Flow};
use super::table::{self, ASKING, Command, Flags, NO_AUTH, NO_MULTI, Run, WRITE};
use super::{Refusal, Result, persistence, refusal, replication, topology, transaction};
use crate::backend::{Access, Redirect};
use crate::resp::Reply;

/// Answers one request, which has at least one word.
pub fn dispatch(cx: &mut Context, args: Args, out: &mut Reply) {
    let was_asking = cx.session.asking;
    let command = table::identify(args);
    let is_asking = command.as_ref().is_ok_and(|command| command.name == "asking");
    answer(out, |out| match command.and_then(|command| admit(cx, command, args)) {
        Ok(command) if cx.session.transaction.is_none() => run(cx, command, args, out),
        Ok(command @ Command { run: Run::Control(_), .. }) => run(cx, command, args, out),
        Ok(command) => transaction::queue(cx, command, args, out),
        Err(refusal) => Err(transaction::spoil(cx, args, refusal)),
    });
    if cx.session.flow != Flow::Retry {
        cx.host.commands_processed += 1;
        // It covers the next command, or all of the transaction that the next command opens.
        if was_asking && !is_asking && cx.session.transaction.is_none() {
            cx.session.asking = false;
        }
    }
}

/// Runs a command. If it fails, its error replaces whatever it has written.
pub fn answer(out: &mut Reply, command: impl FnOnce(&mut Reply) -> Result) {
    let start = out.mark();
    if let Err(refusal) = command(out) {
        out.rewind(start);
        out.error(&refusal.0);
    }
}

fn admit(cx: &Context, command: &'static Command, args: Args) -> Result<&'static Command> {
    if !command.accepts(args) {
        Err(Refusal::arity(command.name))
    } else if !cx.session.authenticated && !command.has(NO_AUTH) {
        Err(Refusal::new("NOAUTH Authentication required."))
    } else if command.has(NO_MULTI) && cx.session.transaction.is_some() {
        Err(refusal!("Command not allowed inside a transaction"))
    } else if command.has(WRITE) && cx.host.read_only {
        Err(Refusal::READ_ONLY)
    } else if command.has(WRITE)
        && !matches!(command.name, "del" | "unlink" | "flushall" | "flushdb")
    {
        persistence::check_log(cx).map(|()| command)
    } else {
        Ok(command)
    }
}

fn run(cx: &mut Context, command: &Command, args: Args, out: &mut Reply) -> Result {
    if let Run::Session(run) | Run::Node(run) | Run::Control(run) = command.run {
        return run(cx, args, out);
    }
    let keys = command.keys.find(args);
    let (access, backend) = (access(cx, &keys, command.flags)?, &cx.host.backend);
    let served = match command.run {
        Run::Read(run) => backend.read(&access, &mut |db| answer(out, |out| run(db?, args, out))),
        Run::Write(run) => backend.write(&access, &mut |db| answer(out, |out| run(db, args, out))),
        _ => Ok(()),
    };
    if served.is_ok() && command.has(WRITE) {
        replication::note_write(cx);
    }
    served.or_else(|redirect| take(cx, redirect))
}

/// What the node needs to know to decide whether it serves these keys.
pub fn access<'a>(cx: &Context, keys: Args<'a>, flags: Flags) -> Result<Access<'a>> {
    let slot = Slot::of(keys.first().copied().unwrap_or_default());
    if keys.iter().skip(1).any(|key| Slot::of(key) != slot) {
        return Err(Refusal::CROSS_SLOT);
    }
    let mode = Mode::new(cx.session.asking || flags & ASKING != 0, cx.session.reads_replicas);
    Ok(Access { slot, keys, mode })
}

/// Tells the client where to go instead, or has it wait here, as a paused server does.
pub fn take(cx: &mut Context, redirect: Redirect) -> Result {
    if matches!(redirect, Redirect::WritesPaused | Redirect::Unreachable) && !cx.session.executing {
        cx.session.flow = Flow::Retry;
        return Ok(());
    }
    Err(explain(cx, redirect))
}

pub fn explain(cx: &Context, redirect: Redirect) -> Refusal {
    let (code, slot, node) = match redirect {
        Redirect::Moved { slot, owner } => ("MOVED", slot, owner),
        Redirect::Ask { slot, target } => ("ASK", slot, target),
        Redirect::Elsewhere { .. } => return refusal!("{redirect}, outside this process"),
        Redirect::Unreachable => return Refusal::new("IOERR the node does not answer"),
        _ => return Refusal(redirect.to_string().into()),
    };
    match topology::address(cx, node) {
        Ok(address) => Refusal(format!("{code} {slot} {}:{}", address.ip(), address.port()).into()),
        Err(refusal) => refusal,
    }
}
