//! `XPENDING` and `XACK`.

use super::{first_id, group_of, ids, last_id, shrink, write_id};
use crate::command::args::{self, Args};
use crate::command::{Reader, Refusal, Result, Writer};
use crate::resp::Reply;
use crate::value::stream::{Group, StreamEdit, StreamId};

pub fn xack(db: &mut Writer, args: Args, out: &mut Reply) -> Result {
    let mut found = Vec::new();
    if let Some(group) =
        db.reader().stream(args[1])?.and_then(|stream| stream.groups().get(args[2]))
    {
        found.extend(ids(&args[3..])?.into_iter().filter(|id| group.pending().contains_key(id)));
    }
    out.integer(found.len());
    if !found.is_empty() {
        shrink(db, args[1], StreamEdit::Acknowledge { group: args[2].into(), ids: found.into() });
    }
    Ok(())
}

pub fn xpending(db: &dyn Reader, args: Args, out: &mut Reply) -> Result {
    let (idle, rest) = match args[3..] {
        [] => return group_of(db, args[1], args[2]).map(|(_, group)| summarize(group, out)),
        [option, idle, _, ..] if option.eq_ignore_ascii_case(b"idle") && args.len() <= 9 => {
            (args::integer(idle)?, &args[5..])
        }
        _ => (0, &args[3..]),
    };
    let ([first, last, count, consumer @ ..], ..=9) = (rest, args.len()) else {
        return Err(Refusal::SYNTAX);
    };
    let (count, first, last) =
        (args::saturate(args::integer(count)?.max(0)), first_id(first)?, last_id(last)?);
    let ((_, group), now) = (group_of(db, args[1], args[2])?, db.now());
    let ids: Box<dyn Iterator<Item = &StreamId>> = match consumer.first() {
        Some(name) => Box::new(
            group.consumers().get(*name).into_iter().flat_map(|it| it.pending.range(first..)),
        ),
        None => Box::new(group.pending().range(first..).map(|it| it.0)),
    };
    let pending =
        ids.take_while(|&&id| id <= last).filter_map(|id| group.pending().get_key_value(id));
    let found = Vec::from_iter(
        pending.filter(|it| idle == 0 || now.saturating_sub(it.1.delivered_at) >= idle).take(count),
    );
    out.array(found.len());
    for (&id, pending) in found {
        out.array(4);
        write_id(out, id);
        out.bulk(&pending.consumer);
        out.integer(now.saturating_sub(pending.delivered_at).max(0));
        out.integer(pending.deliveries);
    }
    Ok(())
}

fn summarize(group: &Group, out: &mut Reply) {
    out.array(4);
    out.integer(group.pending().len());
    out.optional(group.pending().keys().next().map(StreamId::to_string));
    out.optional(group.pending().keys().next_back().map(StreamId::to_string));
    let busy = Vec::from_iter(group.consumers().iter().filter(|it| !it.1.pending.is_empty()));
    if busy.is_empty() {
        out.null_array()
    } else {
        out.array(busy.len())
    }
    busy.into_iter().for_each(|(name, consumer)| {
        out.bulks([&**name, consumer.pending.len().to_string().as_bytes()])
    });
}
