//! Locking a slot, and running one command: for a client, a transaction or a script alike.

use slotwise_core::Slot;
use slotwise_router::raw::Mode;

use super::{Context, Reader, Refusal, Result, Writer, refusal};
use crate::backend::{Access, Redirect, Routed};
use crate::command::args::Args;
use crate::command::cluster::{replication, topology};
use crate::command::server::monitor;
use crate::command::table::{Command, Flags, Run, flags::*};
use crate::db::{Class, Notice};
use crate::host::{Flow, Tracking};
use crate::mailbox::Mail;
use crate::resp::{Mark, Reply};

/// The slot that is locked while a command runs.
pub enum LockedSlot<'a, 'b, 'c> {
    Nothing,
    Reading(Slot, Result<&'a dyn Reader>),
    Writing(Slot, &'a mut Writer<'b, 'c>),
}

impl<'b, 'c> LockedSlot<'_, 'b, 'c> {
    #[cfg_attr(not(feature = "lua"), allow(dead_code))]
    pub fn slot(&self) -> Option<Slot> {
        match self {
            Self::Nothing => None,
            Self::Reading(slot, _) | Self::Writing(slot, _) => Some(*slot),
        }
    }

    /// Keeps even a deadline that is set from now on from passing.
    pub fn stop_time(&mut self) {
        if let Self::Writing(_, db) = self {
            db.stop_time();
        }
    }

    #[inline]
    pub fn reader(&self) -> Result<&dyn Reader> {
        match self {
            Self::Nothing => Err(refusal!("no slot is locked")),
            Self::Reading(_, db) => db.clone(),
            Self::Writing(_, db) => Ok(db.reader()),
        }
    }

    #[inline]
    pub fn writer(&mut self) -> Result<&mut Writer<'b, 'c>> {
        match self {
            Self::Writing(_, db) => Ok(db),
            _ => Err(Refusal::new("READONLY You can't write against a read only replica.")),
        }
    }
}

/// Whether commands with these flags lock their slot for writing.
#[inline]
pub fn writes(cx: &Context, flags: Flags) -> bool {
    let only_reads =
        || cx.host.setup.read_only || cx.session.reads_replicas && replication::is_replica(cx);
    flags & WRITE != 0 || flags & MAY_WRITE != 0 && flags & PUBSUB == 0 && !only_reads()
}

/// Runs `run` with the slot of `keys` locked as commands with these flags need it.
#[inline]
pub fn with_locked_slot(
    cx: &mut Context,
    keys: Args,
    flags: Flags,
    mut run: impl FnMut(&mut Context, &mut LockedSlot),
) -> Result<Routed<()>> {
    let (access, backend) = (access(cx, keys, flags)?, cx.backend);
    if !writes(cx, flags) {
        return Ok(
            backend.read(&access, &mut |db| run(cx, &mut LockedSlot::Reading(access.slot, db)))
        );
    }
    let served =
        backend.write(&access, &mut |db| run(cx, &mut LockedSlot::Writing(access.slot, db)));
    Ok(served.map(|()| replication::note_write(cx)))
}

/// Runs a command that has been admitted. If it fails, its error replaces whatever it has written.
#[inline]
pub fn call(
    cx: &mut Context,
    locked: &mut LockedSlot,
    command: &'static Command,
    (args, keys): (Args, Args),
    out: &mut Reply,
) {
    let (start, started, is_repeat) = (out.mark(), cx.host.now, cx.session.blocked.is_some());
    // A script is shown before the commands that it runs.
    let is_script = command.has(SCRIPTING) && matches!(command.run, Run::Slot(_));
    if is_script {
        monitor::show(cx, command, args);
    }
    if let LockedSlot::Writing(_, db) = locked {
        (db.notes.tuning, db.notes.event) = (cx.host.settings.tuning, command.event);
    }
    let outcome = match command.run {
        Run::Read(run) => locked.reader().and_then(|db| run(db, args, out)),
        Run::Write(run) => match locked {
            LockedSlot::Nothing => remove(cx, keys, out),
            _ => locked.writer().and_then(|db| run(db, args, out)),
        },
        Run::Slot(run) => run(cx, locked, args, out),
        Run::Session(run) | Run::Node(run) | Run::Control(run) => run(cx, args, out),
    };
    if let LockedSlot::Writing(_, db) = locked {
        cx.host.stats.changes += std::mem::take(&mut db.notes.changes);
        db.notes.notices.drain(..).for_each(|notice| cx.host.mailbox.send(Mail::Notice(notice)));
    }
    if let Err(refusal) = &outcome {
        refuse(cx, out, start, refusal);
    } else if command.has(READ) {
        note_read(cx, locked, keys);
    }
    if cx.session.flow == Flow::Retry {
        return;
    }
    if !is_script && !is_repeat {
        monitor::show(cx, command, args);
    }
    cx.host.now = std::time::Instant::now();
    if cx.session.flow != Flow::Blocked {
        let (time, stats) =
            (cx.host.now - started, cx.host.stats.by_command.entry(command.name).or_default());
        (stats.calls, stats.time, stats.failed) =
            (stats.calls + 1, stats.time + time, stats.failed + u64::from(outcome.is_err()));
        (cx.host.stats.commands, cx.session.commands) =
            (cx.host.stats.commands + 1, cx.session.commands + 1);
        monitor::log_if_slow(cx, command, args, time);
    }
}

/// `DEL` at an endpoint whose values are of another type.
#[cold]
fn remove(cx: &mut Context, keys: Args, out: &mut Reply) -> Result {
    match cx.backend.remove(&access(cx, keys, WRITE)?) {
        Ok(count) => out.integer(count),
        Err(redirect) => return redirect_or_retry(cx, redirect),
    }
    Ok(())
}

#[inline]
fn note_read(cx: &mut Context, locked: &LockedSlot, keys: Args) {
    for &key in keys.iter().filter(|_| Tracking::covers(cx.session)) {
        // Earlier writes of this transaction or script are still in the mail, and would undo the note.
        match cx.session.executing {
            true => cx.host.mailbox.send(Mail::Read { client: cx.session.id, key: key.into() }),
            false => cx.host.tracking.note_read(cx.session.id, key),
        }
    }
    if cx.host.settings.tuning.classes & Class::MISS != 0
        && let Ok(db) = locked.reader()
    {
        let missing = keys.iter().filter(|key| !db.contains(key));
        missing.for_each(|&key| {
            cx.host.mailbox.send(Mail::Notice(Notice { event: "keymiss", key: key.into() }))
        });
    }
}

/// Writes an error in place of all since `start`.
pub fn refuse(cx: &mut Context, out: &mut Reply, start: Mark, refusal: &Refusal) {
    out.rewind(start);
    out.error(&refusal.0);
    cx.host.stats.count_error(&refusal.0);
}

/// What the node needs to know to decide whether it serves these keys.
#[inline]
pub fn access<'a>(cx: &Context, keys: Args<'a>, flags: Flags) -> Result<Access<'a>> {
    let slot = Slot::of(keys.first().copied().unwrap_or_default());
    if keys.iter().skip(1).any(|key| Slot::of(key) != slot) {
        return Err(Refusal::CROSS_SLOT);
    }
    let mode = Mode::new(cx.session.asking || flags & ASKING != 0, cx.session.reads_replicas);
    Ok(Access { slot, keys, mode })
}

/// Tells the client where to go instead, or has it wait here, as a paused server does.
pub fn redirect_or_retry(cx: &mut Context, redirect: Redirect) -> Result {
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
