//! `MULTI`, `EXEC`, `DISCARD` and `WATCH`.
//!
//! As in Redis, and unlike in a Rust transaction, a command that fails undoes none before it.

use slotwise_router::raw;

use super::{
    Context, LockedSlot, Refusal, Result, access, call, redirect_or_retry, refusal, refuse, rights,
    with_locked_slot, writes,
};
use crate::backend::Redirect;
use crate::command::args::{self, Args};
use crate::command::table::{self, Command, Flags, flags::*};
use crate::host::{Flow, Transaction, Watches};
use crate::limits;
use crate::resp::Reply;

/// Counts `words` against what a client may have us keep for it.
fn charge(bytes: &mut usize, words: Args, what: &str) -> Result {
    const BOOKKEEPING: usize = 64;
    let total = *bytes + words.iter().map(|word| word.len() + BOOKKEEPING).sum::<usize>();
    if total > limits::REQUEST_BYTES {
        return Err(refusal!("{what} take more than {} bytes", limits::REQUEST_BYTES));
    }
    *bytes = total;
    Ok(())
}

pub fn multi(cx: &mut Context, _: Args, out: &mut Reply) -> Result {
    cx.session.transaction = Some(Transaction::default());
    out.ok();
    Ok(())
}

pub fn discard(cx: &mut Context, args: Args, out: &mut Reply) -> Result {
    cx.session.transaction.take().ok_or_else(|| refusal!("DISCARD without MULTI"))?;
    unwatch(cx, args, out)
}

pub fn unwatch(cx: &mut Context, _: Args, out: &mut Reply) -> Result {
    cx.session.watches = Watches::default();
    out.ok();
    Ok(())
}

pub fn watch(cx: &mut Context, args: Args, out: &mut Reply) -> Result {
    check_route(cx, &args[1..], 0)?;
    let Watches { by_key, bytes } = &mut cx.session.watches;
    for &key in &args[1..] {
        if !by_key.contains_key(key) {
            charge(bytes, &[key], "the watched keys")?;
            by_key.insert(key.into(), cx.backend.watch(key));
        }
    }
    out.ok();
    Ok(())
}

/// Refuses keys that this node would not serve now.
fn check_route(cx: &mut Context, keys: Args, flags: Flags) -> Result {
    let access = access(cx, keys, flags)?;
    if keys.is_empty() || cx.host.busy.is_some() {
        return Ok(());
    }
    match cx.backend.check(&access, writes(cx, flags)) {
        Ok(()) | Err(Redirect::WritesPaused | Redirect::Unreachable) => Ok(()),
        Err(redirect) => redirect_or_retry(cx, redirect),
    }
}

pub fn queue(cx: &mut Context, command: &'static Command, args: Args, out: &mut Reply) -> Result {
    check_route(cx, &command.routed_keys(args), command.flags)?;
    let flags = super::dispatch::flags_of(cx, command, args);
    let transaction = cx.session.transaction.get_or_insert_default();
    charge(&mut transaction.bytes, args, "the queued commands")?;
    transaction.queue.push(args::owned(args));
    transaction.flags |= flags;
    out.status("QUEUED");
    Ok(())
}

/// Notes that a command was refused before it could be queued or run, and gives its error.
pub fn spoil(cx: &mut Context, args: Args, refusal: Refusal) -> Refusal {
    if args[0].eq_ignore_ascii_case(b"exec") {
        (cx.session.transaction, cx.session.watches) = Default::default();
        let cause = refusal.0.trim_start_matches("ERR ");
        return Refusal(format!("EXECABORT Transaction discarded because of: {cause}").into());
    }
    if let Some(transaction) = &mut cx.session.transaction {
        transaction.spoiled = true;
    }
    refusal
}

pub fn exec(cx: &mut Context, _: Args, out: &mut Reply) -> Result {
    let transaction =
        cx.session.transaction.take().ok_or_else(|| refusal!("EXEC without MULTI"))?;
    let watches = std::mem::take(&mut cx.session.watches);
    let outcome = execute(cx, &transaction, &watches, out);
    cx.session.executing = false;
    if cx.session.flow == Flow::Retry {
        (cx.session.transaction, cx.session.watches) = (Some(transaction), watches);
    }
    outcome
}

struct Step<'a> {
    command: &'static Command,
    args: Args<'a>,
    keys: Vec<&'a [u8]>,
}

fn execute(
    cx: &mut Context,
    transaction: &Transaction,
    watches: &Watches,
    out: &mut Reply,
) -> Result {
    let mut steps = Vec::new();
    let queue = Vec::from_iter(transaction.queue.iter().map(|words| args::borrowed(words)));
    for args in &queue {
        let command = table::identify(args)?;
        steps.push(Step { command, keys: command.routed_keys(args).into_owned(), args });
    }
    let keys: Vec<_> = steps.iter().flat_map(|step| step.keys.iter().copied()).collect();
    let locking = steps.iter().filter(|step| step.command.needs_slot(&step.keys));
    let flags = locking.fold(0, |flags, step| flags | step.command.flags & (WRITE | MAY_WRITE));
    access(cx, &keys, flags)?;
    if transaction.spoiled {
        return Err(Refusal::new("EXECABORT Transaction discarded because of previous errors."));
    }

    // `redis-cli --cluster fix` sends DELSLOTS and ADDSLOTS, and counts on no gossip between them.
    let forgets_slots = steps.iter().any(|step| step.command.forgets_slots());
    let _hold = cx.backend.node().filter(|_| forgets_slots).map(raw::hold_gossip);

    // The watches are checked, and the first stretch of commands is run, in one hold of the lock.
    let mut rest = &steps[..];
    let first = with_locked_slot(cx, &keys, flags, |cx, locked| {
        cx.session.executing = watches.by_key.values().all(|key| cx.backend.honours(key));
        if cx.session.executing {
            out.array(steps.len());
            run_stretch(cx, locked, &mut rest, out);
        } else {
            out.null_array();
            rest = &[];
        }
    })?;
    if let Err(redirect) = first {
        return redirect_or_retry(cx, redirect);
    }
    while let [step, later @ ..] = rest {
        if step.command.takes_own_locks(&step.keys) {
            run_step(cx, &mut LockedSlot::Nothing, step, out);
            rest = later;
        } else if with_locked_slot(cx, &keys, flags, |cx, locked| {
            run_stretch(cx, locked, &mut rest, out)
        })?
        .is_err()
        {
            // Not a redirect, which would have the client run the whole transaction again.
            out.error("ERR this node stopped serving the slot in the middle of the transaction");
            rest = later;
        }
    }
    Ok(())
}

/// Runs steps up to the first that works on the whole node, which must not meet a locked slot.
fn run_stretch(cx: &mut Context, locked: &mut LockedSlot, steps: &mut &[Step], out: &mut Reply) {
    locked.stop_time();
    while let [step, later @ ..] = steps
        && !step.command.takes_own_locks(&step.keys)
    {
        run_step(cx, locked, step, out);
        *steps = later;
    }
}

fn run_step(
    cx: &mut Context,
    locked: &mut LockedSlot,
    Step { command, args, keys }: &Step,
    out: &mut Reply,
) {
    let Err(reason) = rights::enforce(cx, command, args) else {
        return call(cx, locked, command, (args, keys), out);
    };
    let reason = match reason.rsplit(' ').next() {
        Some("key") => "no permission to touch the specified keys",
        Some("channel") => "no permission to access one of the channels used as arguments",
        _ => "no permission to execute the command or subcommand",
    };
    let text = format!(
        "NOPERM ACLs rules changed between the moment the transaction was accumulated and the EXEC call. \
         This command is no longer allowed for the following reason: {reason}"
    );
    refuse(cx, out, out.mark(), &Refusal(text.into()));
}
