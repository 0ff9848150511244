//! `CLUSTER SLOT-STATS`, with the one figure that Valkey keeps by default.

use slotwise_core::Slot;

use super::orders::{member, slot};
use super::{Context, Refusal, Result, refusal};
use crate::command::args::{self, Args, Keyword, Options};
use crate::resp::Reply;

pub fn slot_stats(cx: &mut Context, args: Args, out: &mut Reply) -> Result {
    let member = member(cx)?;
    let owned = Slot::all().filter(|&slot| member.has_slot(slot));
    let counted = |slot| (slot, cx.backend.count_in(slot));
    let rows = match (Keyword::new(args[2]).as_str(), &args[3..]) {
        ("slotsrange", [first, last]) => match (slot(first)?, slot(last)?) {
            (first, last) if first > last => {
                return Err(refusal!(
                    "Start slot number {first} is greater than end slot number {last}"
                ));
            }
            (first, last) => {
                owned.filter(|slot| (first..=last).contains(slot)).map(counted).collect()
            }
        },
        ("orderby", [metric, rest @ ..]) if metric.eq_ignore_ascii_case(b"key-count") => {
            ranked(owned.map(counted).collect(), rest)?
        }
        ("orderby", _) => return Err(refusal!("Unrecognized sort metric for ORDERBY.")),
        _ => return Err(args::bad_subcommand(args)),
    };
    out.array(rows.len());
    for (slot, keys) in rows {
        out.array(2);
        out.integer(slot.index());
        out.map(1);
        out.field("key-count").integer(keys);
    }
    Ok(())
}

fn ranked(mut rows: Vec<(Slot, usize)>, words: Args) -> Result<Vec<(Slot, usize)>> {
    let (mut options, mut limit, mut sign) = (Options(words), 16, -1);
    while let Some(option) = options.keyword() {
        match option.as_str() {
            "limit" => limit = args::within(options.value()?, 1, Slot::COUNT as i64)?,
            "asc" => sign = 1,
            "desc" => sign = -1,
            _ => return Err(Refusal::SYNTAX),
        }
    }
    rows.sort_by_key(|row| sign * row.1 as i64);
    rows.truncate(limit as usize);
    Ok(rows)
}
