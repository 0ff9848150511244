//! Runs a write that a master has passed on, with no client and no node.

use std::sync::LazyLock;

use super::args::Args;
use super::data::{hyperloglog, sort};
use super::run::LockedSlot;
use super::table::{self, Run, flags::STREAM, usage};
use super::{Result, Writer, refusal};
use crate::db::Tuning;
use crate::host::{Settings, unix_time};
use crate::resp::Reply;

static TUNING: LazyLock<Tuning> = LazyLock::new(|| Settings::new(None).tuning);

/// Runs `args` with `prefix` in front of every key, and tells which keys it may have changed.
pub fn repeat(
    db: &mut Writer,
    prefix: &[u8],
    args: Args,
    out: &mut Reply,
    mut changed: impl FnMut(&[u8]),
) -> Result {
    let command =
        table::identify(args).map_err(|_| refusal!("slotwise does not have this command"))?;
    if !command.accepts(args) {
        return Err(super::Refusal::arity(command.name));
    }
    let mut renamed = Vec::new();
    for spec in command.keys {
        for &key in spec.find(args).iter() {
            if spec.usage & usage::RO == 0 {
                changed(key);
            }
            // Keys come in order, so the search can go on from the last.
            let from = renamed.last().map_or(0, |&(at, _)| at);
            let at = (from..args.len()).chain(0..from).find(|&at| std::ptr::eq(args[at], key));
            renamed.extend(at.map(|at| (at, [prefix, key].concat())));
        }
    }
    if command.name == "sort" {
        renamed.extend(sort::patterns(args).map(|at| (at, [prefix, args[at]].concat())));
    }
    let mut args = args.to_vec();
    renamed.iter().for_each(|(at, key)| args[*at] = key);
    // The slot's own clock stands still, but a stream notes when things happen.
    db.time = command.has(STREAM).then(|| unix_time().as_millis() as i64);
    db.notes.tuning = *TUNING;
    let slot = slotwise_core::Slot::of(prefix);
    match (command.run, command.name) {
        (Run::Write(run), _) => run(db, &args, out),
        (_, "sort") => {
            sort::run(&mut LockedSlot::Writing(slot, db), &args, sort::Caller::MASTER, out)
        }
        (_, "pfcount") => hyperloglog::count(&mut LockedSlot::Writing(slot, db), &args, out),
        _ => Err(refusal!("slotwise cannot repeat this command")),
    }
}
