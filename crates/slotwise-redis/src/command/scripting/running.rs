//! A script while it runs: which commands it may call, and for how long.
//!
//! A script that names keys holds their slot's lock from start to end. One that names none locks a
//! slot for each command.

use std::time::{Duration, Instant};

use slotwise_core::Slot;
use slotwise_router::Life;

use super::{Args, Command, Context, LockedSlot, Result, refusal};
use crate::backend::Redirect;
use crate::command::args;
use crate::command::run::{access, call, check_room, check_writable, rights, with_locked_slot};
use crate::command::table::{self, flags::*};
use crate::host::{Number, RunningScript};
use crate::lua::{Flags, Program, Server};
use crate::resp::Reply;

/// How often a busy node looks after its other clients.
const SERVE_INTERVAL: Duration = Duration::from_millis(1);

pub fn run(
    cx: &mut Context,
    locked: &mut LockedSlot,
    program: &Program,
    args: Args,
    inputs: (Args, Args),
    out: &mut Reply,
) -> Result {
    let is_read_form =
        args[0].last_chunk().is_some_and(|end: &[u8; 3]| end.eq_ignore_ascii_case(b"_ro"));
    let flags = program.flags;
    if flags.has(Flags::NO_CLUSTER) {
        return Err(refusal!("Can not run script on cluster, 'no-cluster' flag is set."));
    } else if is_read_form && !flags.has(Flags::UNDECLARED | Flags::NO_WRITES) {
        return Err(refusal!("Can not execute a script with write flag using *_ro command."));
    } else if !flags.has(Flags::UNDECLARED | Flags::NO_WRITES | Flags::ALLOW_OOM) {
        check_room(cx)?;
    }
    let engine = cx.host.engine.take().ok_or(super::NO_SCRIPT)?;
    let (started, was_executing) =
        (cx.host.now, std::mem::replace(&mut cx.session.executing, true));
    (cx.session.is_in_script, cx.session.script_time) = (true, None);
    locked.stop_time();
    let (may_write, slot) = (!is_read_form && !flags.has(Flags::NO_WRITES), locked.slot());
    let mut running = Running {
        cx,
        locked,
        program,
        args,
        keys: inputs.0,
        may_write,
        has_written: false,
        slot,
        started,
        served: started,
        calls: 0,
    };
    let outcome = engine.run(program, inputs, &mut running, out);
    (cx.host.engine, cx.host.busy, cx.session.executing, cx.session.is_in_script) =
        (Some(engine), None, was_executing, false);
    outcome
}

struct Running<'a, 'cx, 'h, 'b, 'c> {
    cx: &'a mut Context<'cx>,
    locked: &'a mut LockedSlot<'h, 'b, 'c>,
    program: &'a Program,
    args: Args<'a>,
    keys: Args<'a>,
    may_write: bool,
    has_written: bool,
    /// The slot of the first key that it named or used.
    slot: Option<Slot>,
    started: Instant,
    /// When other clients were last served.
    served: Instant,
    calls: u64,
}

fn identify(args: Args, unknown: &str, miscounted: &str) -> Result<&'static Command> {
    let command = table::identify(args).map_err(|_| refusal!("{unknown}"))?;
    if command.accepts(args) { Ok(command) } else { Err(refusal!("{miscounted}")) }
}

impl Running<'_, '_, '_, '_, '_> {
    fn admit(&mut self, command: &Command, args: Args) -> Result {
        if command.has(NO_SCRIPT) {
            return Err(refusal!("This Valkey command is not allowed from script"));
        }
        rights::enforce(self.cx, command, args)
            .map_err(|reason| refusal!("ACL failure in script: {reason}"))?;
        if command.has(WRITE | MAY_WRITE) && !self.may_write {
            return Err(refusal!("Write commands are not allowed from read-only scripts."));
        } else if command.has(WRITE) {
            check_writable(self.cx, command)?;
        }
        // A script that has begun to write is not stopped half way.
        if command.has(DENY_OOM) && self.program.flags.has(Flags::UNDECLARED) && !self.has_written {
            check_room(self.cx)?;
        }
        Ok(())
    }

    fn check_keys(&mut self, keys: Args) -> Result {
        let is_declared = |key: &&[u8]| self.keys.len() <= 32 && self.keys.contains(key);
        if keys.iter().all(is_declared) {
            return Ok(());
        }
        let elsewhere =
            || refusal!("Script attempted to access keys that do not hash to the same slot");
        let slot = access(self.cx, keys, 0).map_err(|_| elsewhere())?.slot;
        let is_locked = self.locked.slot().is_some();
        if *self.slot.get_or_insert(slot) != slot
            && (is_locked || !self.program.flags.has(Flags::UNDECLARED | Flags::ALLOW_CROSS_SLOT))
        {
            return Err(elsewhere());
        }
        // While the slot moves, a key that is not here may be on the other node.
        if is_locked && self.cx.backend.member().is_some_and(|member| member.is_open(slot)) {
            let db = self.locked.reader()?;
            if keys.iter().any(|key| !db.contains(key) && !self.keys.contains(key)) {
                return Err(refusal!(
                    "Unable to execute a command on an undeclared key in script because undergoing migration"
                ));
            }
        }
        Ok(())
    }
}

impl Server for Running<'_, '_, '_, '_, '_> {
    fn call(&mut self, args: Args, out: &mut Reply) -> Result {
        let command = identify(
            args,
            "Unknown command called from script",
            "Wrong number of args calling command from script",
        )?;
        self.admit(command, args)?;
        let keys = command.routed_keys(args);
        self.check_keys(&keys)?;
        self.has_written |= command.has(WRITE);
        if self.locked.slot().is_some() && command.takes_own_locks(&keys) {
            return Err(refusal!(
                "'{}' works on the whole node, so only a script that names no keys may call it",
                command.name
            ));
        } else if self.locked.slot().is_some() || !command.needs_slot(&keys) {
            call(self.cx, self.locked, command, (args, &keys), out);
            return Ok(());
        }
        with_locked_slot(self.cx, &keys, command.flags, |cx, locked| {
            call(cx, locked, command, (args, &keys), out)
        })?
        .map_err(|redirect| match redirect {
            Redirect::Moved { .. } | Redirect::Ask { .. } => {
                refusal!("Script attempted to access a non local key in a cluster node")
            }
            other => crate::command::run::explain(self.cx, other),
        })
    }

    fn may_run(&mut self, args: Args) -> Result<bool> {
        let command = identify(
            args,
            "Invalid command passed to server.acl_check_cmd()",
            "Wrong number of args for server.acl_check_cmd()",
        )?;
        Ok(rights::check(&self.cx.session.user, command, args).is_ok())
    }

    fn check_limits(&mut self) -> Result {
        self.calls += 1;
        // Most scripts end before the clock is worth reading.
        if self.calls < 8 {
            return Ok(());
        }
        let (now, Context { host, backend, sockets, .. }) = (Instant::now(), &mut *self.cx);
        let (time, limit) = (now - self.started, host.setup.script_limits.time);
        if time > limit {
            return Err(refusal!(
                "Script stopped, because it ran for more than {limit:?}. What it has written stays."
            ));
        } else if host.mailbox.is_stopped() || backend.life() == Life::Killed {
            return Err(refusal!("Script stopped with its node."));
        }
        let threshold = host.settings.size(Number::BusyMillis) as u128;
        if threshold == 0 || time.as_millis() < threshold || now - self.served < SERVE_INTERVAL {
            return Ok(());
        }
        let (started, is_function) = (self.started, self.program.is_function);
        let describe = || RunningScript {
            started,
            is_function,
            function: is_function.then(|| args::owned(self.args).into()),
            has_written: false,
            is_killed: false,
        };
        host.busy.get_or_insert_with(describe).has_written = self.has_written;
        sockets.serve_others(host, *backend);
        self.served = Instant::now();
        match host.busy {
            Some(RunningScript { is_killed: true, .. }) => Err(refusal!(
                "Script killed by user with {} KILL...",
                if is_function { "FUNCTION" } else { "SCRIPT" }
            )),
            _ => Ok(()),
        }
    }
}
