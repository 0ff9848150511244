//! `MULTI`, `EXEC`, `DISCARD` and `WATCH`.
//!
//! As in Redis, and unlike in a Rust transaction, a command that fails undoes none before it.

use std::sync::Arc;

use foldhash::HashMap;

use super::args::{self, Args};
use super::dispatch::{access, answer, take};
use super::replication::note_write;
use super::session::{Context, Flow};
use super::table::{Command, Flags, Run, WRITE};
use super::{Reader, Refusal, Result, Writer, refusal};
use crate::backend::{Access, Redirect, Routed, Watch};
use crate::limits;
use crate::resp::Reply;
use crate::value::Bytes;

/// The commands queued since `MULTI`.
#[derive(Default)]
pub struct Transaction {
    queue: Vec<(&'static Command, Box<[Bytes]>)>,
    bytes: usize,
    /// A command was refused, so `EXEC` will run none.
    spoiled: bool,
}

/// The keys that a client watches.
#[derive(Default)]
pub struct Watches {
    by_key: HashMap<Box<[u8]>, Watch>,
    bytes: usize,
}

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
    if cx.session.transaction.is_some() {
        return Err(refusal!("MULTI calls can not be nested"));
    }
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
    if cx.session.transaction.is_some() {
        check_route(cx, &args[1..], 0).map_err(|refusal| spoil(cx, args, refusal))?;
        return Err(refusal!("WATCH inside MULTI is not allowed"));
    }
    check_route(cx, &args[1..], 0)?;
    let Watches { by_key, bytes } = &mut cx.session.watches;
    for &key in &args[1..] {
        if !by_key.contains_key(key) {
            charge(bytes, &[key], "the watched keys")?;
            by_key.insert(key.into(), cx.host.backend.watch(key));
        }
    }
    out.ok();
    Ok(())
}

/// Refuses keys that this node would not serve now.
fn check_route(cx: &mut Context, keys: Args, flags: Flags) -> Result {
    match cx.host.backend.check(&access(cx, keys, flags)?, flags & WRITE != 0) {
        Ok(()) | Err(Redirect::WritesPaused | Redirect::Unreachable) => Ok(()),
        Err(redirect) => take(cx, redirect),
    }
}

pub fn queue(cx: &mut Context, command: &'static Command, args: Args, out: &mut Reply) -> Result {
    let queued = check_route(cx, &routed_keys(command, args), command.flags).and_then(|()| {
        let transaction = cx.session.transaction.get_or_insert_default();
        charge(&mut transaction.bytes, args, "the queued commands")?;
        transaction.queue.push((command, args::owned(args)));
        Ok(())
    });
    out.status("QUEUED");
    queued.map_err(|refusal| spoil(cx, args, refusal))
}

fn routed_keys<'a>(command: &Command, args: Args<'a>) -> Vec<&'a [u8]> {
    let routed = matches!(command.run, Run::Read(_) | Run::Write(_));
    if routed { command.keys.find(args).into_owned() } else { Vec::new() }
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

type Step<'a> = (&'static Command, Vec<&'a [u8]>);

fn execute(
    cx: &mut Context,
    transaction: &Transaction,
    watches: &Watches,
    out: &mut Reply,
) -> Result {
    let queue = transaction.queue.iter();
    let steps: Vec<Step> = queue
        .map(|(command, args)| (*command, args.iter().map(|word| &**word).collect()))
        .collect();
    let keys: Vec<_> =
        steps.iter().flat_map(|(command, args)| routed_keys(command, args)).collect();
    let flags = steps.iter().fold(0, |flags, (command, _)| flags | command.flags & WRITE);
    if transaction.spoiled {
        return Err(Refusal::new("EXECABORT Transaction discarded because of previous errors."));
    }

    // The watches are checked, and the first stretch of commands is run, in one hold of the lock.
    let (access, mut rest) = (access(cx, &keys, flags)?, &steps[..]);
    let first = hold(cx, &access, flags, &mut |cx, db| {
        cx.session.executing = watches.by_key.values().all(|key| cx.host.backend.honours(key));
        if cx.session.executing {
            out.array(steps.len());
            run_stretch(cx, db, &mut rest, out);
        } else {
            out.null_array();
            rest = &[];
        }
    });
    if let Err(redirect) = first {
        return take(cx, redirect);
    }
    while let [(command, args), later @ ..] = rest {
        if let Run::Node(run) = command.run {
            answer(out, |out| run(cx, args, out));
            rest = later;
        } else if hold(cx, &access, flags, &mut |cx, db| run_stretch(cx, db, &mut rest, out))
            .is_err()
        {
            // Not a redirect, which would have the client run the whole transaction again.
            out.error("ERR this node stopped serving the slot in the middle of the transaction");
            rest = later;
        }
    }
    Ok(())
}

/// The slot of a transaction, locked as its commands need it.
enum Held<'a, 'b, 'c> {
    Reading(Result<&'a dyn Reader>),
    Writing(&'a mut Writer<'b, 'c>),
}

fn hold(
    cx: &mut Context,
    access: &Access,
    flags: Flags,
    run: &mut dyn FnMut(&mut Context, Held),
) -> Routed<()> {
    let backend = Arc::clone(&cx.host.backend);
    if flags & WRITE == 0 {
        return backend.read(access, &mut |db| run(cx, Held::Reading(db)));
    }
    backend.write(access, &mut |db| run(cx, Held::Writing(db)))?;
    note_write(cx);
    Ok(())
}

/// Runs steps up to the first that works on the whole node, which must not meet a locked slot.
fn run_stretch(cx: &mut Context, mut db: Held, steps: &mut &[Step], out: &mut Reply) {
    while let [(command, args), later @ ..] = steps {
        match (command.run, &mut db) {
            (Run::Read(run), Held::Reading(db)) => answer(out, |out| run(db.clone()?, args, out)),
            (Run::Read(run), Held::Writing(db)) => answer(out, |out| run(*db, args, out)),
            (Run::Write(run), Held::Writing(db)) => answer(out, |out| run(db, args, out)),
            (Run::Session(run), _) => answer(out, |out| run(cx, args, out)),
            (Run::Node(_), _) => return,
            (Run::Write(_) | Run::Control(_), _) => {
                unreachable!("{} is never queued thus", command.name)
            }
        }
        *steps = later;
    }
}
