//! The commands that look at all of a node's keys, or all of a slot's.

use slotwise_core::Slot;

use super::Context;
use super::scan::{self, ScanOptions};
use super::{Refusal, Result, refusal};
use crate::command::args::{self, Args, Keyword};
use crate::command::cluster::replication::{is_replica, note_write};
use crate::command::run::redirect_or_retry;
use crate::glob;
use crate::mailbox::Mail;
use crate::resp::Reply;

pub fn dbsize(cx: &mut Context, _: Args, out: &mut Reply) -> Result {
    out.integer(cx.backend.usage().keys);
    Ok(())
}

pub fn flushall(cx: &mut Context, args: Args, out: &mut Reply) -> Result {
    flush(cx, Slot::all(), &args[1..], out)
}

pub fn flushslot(cx: &mut Context, args: Args, out: &mut Reply) -> Result {
    let slot = args::integer(args[2])
        .ok()
        .and_then(slot)
        .ok_or_else(|| refusal!("Invalid or out of range slot"))?;
    flush(cx, [slot].into_iter(), &args[3..], out)
}

fn flush(
    cx: &mut Context,
    mut slots: impl Iterator<Item = Slot>,
    options: Args,
    out: &mut Reply,
) -> Result {
    match options {
        [] => {}
        [mode] if matches!(Keyword::new(mode).as_str(), "sync" | "async") => {}
        _ => return Err(Refusal::SYNTAX),
    }
    if is_replica(cx) {
        return Err(Refusal::new("READONLY You can't write against a read only replica."));
    }
    let (mailbox, keys) = (&cx.host.mailbox, cx.backend.usage().keys);
    let cleared = mailbox.muted(|| slots.try_for_each(|slot| cx.backend.clear(slot)));
    mailbox.send(Mail::Flushed);
    cx.host.stats.changes += keys.saturating_sub(cx.backend.usage().keys) as u64;
    if let Err(redirect) = cleared {
        return redirect_or_retry(cx, redirect);
    }
    note_write(cx);
    out.ok();
    Ok(())
}

pub fn keys(cx: &mut Context, args: Args, out: &mut Reply) -> Result {
    let options = ScanOptions {
        pattern: scan::pattern(args[1])?,
        count: usize::MAX,
        type_name: None,
        has_names_only: false,
    };
    out.bulks(page(cx, 0, &options).1);
    Ok(())
}

pub fn scan(cx: &mut Context, args: Args, out: &mut Reply) -> Result {
    let (cursor, keys) =
        page(cx, scan::cursor(args[1])?, &ScanOptions::parse(args[0], &args[2..])?);
    scan::write_page(out, cursor, &keys);
    Ok(())
}

fn page(cx: &Context, cursor: u64, options: &ScanOptions) -> (u64, Vec<Vec<u8>>) {
    let type_name = options.type_name.as_ref().map(Keyword::as_str);
    cx.backend.scan(cursor, options.count, type_name, &|key| glob::matches(options.pattern, key))
}

pub fn randomkey(cx: &mut Context, _: Args, out: &mut Reply) -> Result {
    let start = fastrand::usize(..Slot::COUNT);
    let slots = Slot::all().skip(start).chain(Slot::all().take(start));
    let mut found = slots.map(|slot| cx.backend.keys_in(slot, 64));
    out.optional(found.find_map(fastrand::choice));
    Ok(())
}

pub fn countkeysinslot(cx: &mut Context, args: Args, out: &mut Reply) -> Result {
    let slot = slot(args::integer(args[2])?).ok_or_else(|| refusal!("Invalid slot"))?;
    out.integer(cx.backend.count_in(slot));
    Ok(())
}

pub fn getkeysinslot(cx: &mut Context, args: Args, out: &mut Reply) -> Result {
    let (Some(slot), count @ 0..) = (slot(args::integer(args[2])?), args::integer(args[3])?) else {
        return Err(refusal!("Invalid slot or number of keys"));
    };
    out.bulks(cx.backend.keys_in(slot, args::saturate(count)));
    Ok(())
}

pub fn slot(number: i64) -> Option<Slot> {
    Slot::new(number.try_into().ok()?).ok()
}
