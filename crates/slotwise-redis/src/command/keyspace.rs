//! The commands that look at all of a node's keys, or all of a slot's.

use slotwise_core::Slot;

use super::args::{self, Args, Keyword};
use super::dispatch::take;
use super::replication::{is_replica, note_write};
use super::scan::{self, ScanOptions};
use super::session::Context;
use super::{Refusal, Result, refusal};
use crate::glob;
use crate::resp::Reply;

pub fn dbsize(cx: &mut Context, _: Args, out: &mut Reply) -> Result {
    out.integer(cx.host.backend.usage().keys);
    Ok(())
}

pub fn flushall(cx: &mut Context, args: Args, out: &mut Reply) -> Result {
    match args[1..] {
        [] => {}
        [mode] if matches!(Keyword::new(mode).as_str(), "sync" | "async") => {}
        _ => return Err(Refusal::SYNTAX),
    }
    if is_replica(cx) {
        return Err(Refusal::new("READONLY You can't write against a read only replica."));
    }
    if let Err(redirect) = cx.host.backend.clear() {
        return take(cx, redirect);
    }
    note_write(cx);
    out.ok();
    Ok(())
}

pub fn keys(cx: &mut Context, args: Args, out: &mut Reply) -> Result {
    let options =
        ScanOptions { pattern: scan::pattern(args[1])?, count: usize::MAX, type_name: None };
    out.bulks(page(cx, 0, &options).1);
    Ok(())
}

pub fn scan(cx: &mut Context, args: Args, out: &mut Reply) -> Result {
    let (cursor, keys) = page(cx, scan::cursor(args[1])?, &ScanOptions::parse(&args[2..], true)?);
    scan::write_page(out, cursor, &keys);
    Ok(())
}

fn page(cx: &Context, cursor: u64, options: &ScanOptions) -> (u64, Vec<Vec<u8>>) {
    let type_name = options.type_name.as_ref().map(Keyword::as_str);
    cx.host
        .backend
        .scan(cursor, options.count, type_name, &|key| glob::matches(options.pattern, key))
}

pub fn randomkey(cx: &mut Context, _: Args, out: &mut Reply) -> Result {
    let start = fastrand::usize(..Slot::COUNT);
    let slots = Slot::all().skip(start).chain(Slot::all().take(start));
    let mut found = slots.map(|slot| cx.host.backend.keys_in(slot, 64));
    out.optional(found.find_map(fastrand::choice));
    Ok(())
}

pub fn countkeysinslot(cx: &mut Context, args: Args, out: &mut Reply) -> Result {
    let slot = slot(args::integer(args[2])?).ok_or_else(|| refusal!("Invalid slot"))?;
    out.integer(cx.host.backend.count_in(slot));
    Ok(())
}

pub fn getkeysinslot(cx: &mut Context, args: Args, out: &mut Reply) -> Result {
    let (Some(slot), count @ 0..) = (slot(args::integer(args[2])?), args::integer(args[3])?) else {
        return Err(refusal!("Invalid slot or number of keys"));
    };
    out.bulks(cx.host.backend.keys_in(slot, args::saturate(count)));
    Ok(())
}

pub fn slot(number: i64) -> Option<Slot> {
    Slot::new(number.try_into().ok()?).ok()
}
