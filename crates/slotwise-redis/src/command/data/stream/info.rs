//! `XINFO`.

use super::{no_group, write_entries, write_entry, write_id};
use crate::command::args::{self, Args};
use crate::command::{Reader, Refusal, Result};
use crate::resp::Reply;
use crate::value::stream::{Group, Pending, Stream, StreamId};

fn existing<'a>(db: &'a dyn Reader, args: Args) -> Result<&'a Stream> {
    db.stream(args[2])?.ok_or(Refusal::NO_SUCH_KEY)
}

pub fn stream(db: &dyn Reader, args: Args, out: &mut Reply) -> Result {
    let (stream, is) =
        (existing(db, args)?, |word: &[u8], name: &str| word.eq_ignore_ascii_case(name.as_bytes()));
    let count = match args[3..] {
        [] => None,
        [full] if is(full, "full") => Some(10),
        [full, option, count] if is(full, "full") && is(option, "count") => {
            Some(args::integer(count)?.try_into().unwrap_or(10))
        }
        _ => return Err(args::bad_subcommand(args)),
    };
    out.map(if count.is_some() { 9 } else { 10 });
    out.field("length").integer(stream.len());
    // The nodes are in a queue here, which counts as the tree's root.
    out.field("radix-tree-keys").integer(stream.nodes().len());
    out.field("radix-tree-nodes").integer(stream.nodes().len() + 1);
    write_id(out.field("last-generated-id"), stream.last_id());
    write_id(out.field("max-deleted-entry-id"), stream.counters().highest_deleted);
    out.field("entries-added").integer(stream.counters().added);
    write_id(out.field("recorded-first-entry-id"), stream.first_id());
    if let Some(count) = count.map(args::zero_is_all) {
        write_entries(out.field("entries"), &Vec::from_iter(stream.entries().take(count)));
        out.field("groups").array(stream.groups().len());
        stream
            .groups()
            .iter()
            .for_each(|(name, group)| write_whole_group(stream, (name, group), count, out));
        return Ok(());
    }
    out.field("groups").integer(stream.groups().len());
    for (name, entry) in
        [("first-entry", stream.entries().next()), ("last-entry", stream.entries().next_back())]
    {
        match entry {
            Some(entry) => write_entry(out.field(name), entry),
            None => out.field(name).null(),
        }
    }
    Ok(())
}

fn write_progress(stream: &Stream, group: &Group, out: &mut Reply) {
    let added = stream.counters().added;
    let is_exact = !stream.has_gaps_from(group.last_id);
    let read = group
        .entries_read
        .filter(|_| is_exact && added > 0)
        .or_else(|| stream.added_up_to(group.last_id));
    write_id(out.field("last-delivered-id"), group.last_id);
    for (name, number) in [
        ("entries-read", group.entries_read.map(|it| it as i64)),
        ("lag", read.map(|it| added.wrapping_sub(it) as i64)),
    ] {
        match number {
            Some(number) => out.field(name).integer(number),
            None => out.field(name).null(),
        }
    }
}

fn write_whole_group(
    stream: &Stream,
    (name, group): (&[u8], &Group),
    count: usize,
    out: &mut Reply,
) {
    let write_pending =
        |out: &mut Reply, (&id, pending): (&StreamId, &Pending), names_consumer: bool| {
            out.array(3 + usize::from(names_consumer));
            write_id(out, id);
            names_consumer.then(|| out.bulk(&pending.consumer));
            out.integer(pending.delivered_at);
            out.integer(pending.deliveries);
        };
    out.map(7);
    out.field("name").bulk(name);
    write_progress(stream, group, out);
    out.field("pel-count").integer(group.pending().len());
    out.field("pending").array(group.pending().len().min(count));
    group.pending().iter().take(count).for_each(|it| write_pending(out, it, true));
    out.field("consumers").array(group.consumers().len());
    for (name, consumer) in group.consumers() {
        out.map(5);
        out.field("name").bulk(name);
        out.field("seen-time").integer(consumer.seen_at);
        out.field("active-time").integer(consumer.active_at);
        out.field("pel-count").integer(consumer.pending.len());
        out.field("pending").array(consumer.pending.len().min(count));
        let own = consumer.pending.iter().filter_map(|id| group.pending().get_key_value(id));
        own.take(count).for_each(|it| write_pending(out, it, false));
    }
}

pub fn groups(db: &dyn Reader, args: Args, out: &mut Reply) -> Result {
    let stream = existing(db, args)?;
    out.array(stream.groups().len());
    for (name, group) in stream.groups() {
        out.map(6);
        out.field("name").bulk(name);
        out.field("consumers").integer(group.consumers().len());
        out.field("pending").integer(group.pending().len());
        write_progress(stream, group, out);
    }
    Ok(())
}

pub fn consumers(db: &dyn Reader, args: Args, out: &mut Reply) -> Result {
    let group =
        existing(db, args)?.groups().get(args[3]).ok_or_else(|| no_group(args[2], args[3]))?;
    let since = |time: i64| db.now().saturating_sub(time).max(0);
    out.array(group.consumers().len());
    for (name, consumer) in group.consumers() {
        out.map(4);
        out.field("name").bulk(name);
        out.field("pending").integer(consumer.pending.len());
        out.field("idle").integer(since(consumer.seen_at));
        out.field("inactive").integer(if consumer.active_at < 0 {
            -1
        } else {
            since(consumer.active_at)
        });
    }
    Ok(())
}
