//! `XGROUP`.

use super::{any_id, change, deliver, id, no_group, shrink};
use crate::command::args::{self, Args, Options};
use crate::command::{Refusal, Result, Writer, refusal};
use crate::resp::Reply;
use crate::value::stream::{Group, Stream, StreamEdit, StreamId};

const NO_KEY: Refusal = Refusal::new(
    "ERR The XGROUP subcommand requires the key to exist. Note that for CREATE you may want to use the MKSTREAM \
     option to create an empty stream automatically.",
);

fn stream<'a>(db: &'a Writer, args: Args) -> Result<&'a Stream> {
    db.reader().stream(args[2])?.ok_or(NO_KEY)
}

fn group<'a>(db: &'a Writer, args: Args) -> Result<&'a Group> {
    stream(db, args)?.groups().get(args[3]).ok_or_else(|| no_group(args[2], args[3]))
}

/// Whether to create the stream, and how many entries the group has read.
fn options(args: Args, may_create: bool) -> Result<(bool, Option<u64>)> {
    let (mut options, mut creates, mut entries_read) = (Options(&args[5..]), false, None);
    while let Some(option) = options.keyword() {
        match (option.as_str(), options.0.len()) {
            ("mkstream", _) if may_create => creates = true,
            ("entriesread", 1..) => match args::integer(options.value()?)? {
                ..-1 => return Err(refusal!("value for ENTRIESREAD must be positive or -1")),
                count => entries_read = count.try_into().ok(),
            },
            _ => return Err(args::bad_subcommand(args)),
        }
    }
    Ok((creates, entries_read))
}

pub fn create(db: &mut Writer, args: Args, out: &mut Reply) -> Result {
    let (creates, entries_read) = options(args, true)?;
    let stream = if creates { db.reader().stream(args[2])? } else { Some(stream(db, args)?) };
    let last_id =
        if args[4] == b"$" { stream.map_or(StreamId::MIN, Stream::last_id) } else { id(args[4])? };
    if stream.is_some_and(|stream| stream.groups().contains_key(args[3])) {
        return Err(Refusal::new("BUSYGROUP Consumer Group name already exists"));
    }
    out.ok();
    change(db, args[2], StreamEdit::SetGroup { group: args[3].into(), last_id, entries_read })
}

pub fn setid(db: &mut Writer, args: Args, out: &mut Reply) -> Result {
    let (_, entries_read) = options(args, false)?;
    group(db, args)?;
    let last_id = if args[4] == b"$" { stream(db, args)?.last_id() } else { any_id(args[4], 0)? };
    out.ok();
    change(db, args[2], StreamEdit::SetGroup { group: args[3].into(), last_id, entries_read })
}

pub fn destroy(db: &mut Writer, args: Args, out: &mut Reply) -> Result {
    let exists = stream(db, args)?.groups().contains_key(args[3]);
    out.flag(exists);
    if exists {
        shrink(db, args[2], StreamEdit::RemoveGroup(args[3].into()));
    }
    Ok(())
}

pub fn createconsumer(db: &mut Writer, args: Args, out: &mut Reply) -> Result {
    let is_new = !group(db, args)?.consumers().contains_key(args[4]);
    out.flag(is_new);
    if is_new { deliver(db, [args[2], args[3], args[4]], false, [].into()) } else { Ok(()) }
}

pub fn delconsumer(db: &mut Writer, args: Args, out: &mut Reply) -> Result {
    let pending = group(db, args)?.consumers().get(args[4]).map(|consumer| consumer.pending.len());
    out.integer(pending.unwrap_or(0));
    if pending.is_some() {
        shrink(
            db,
            args[2],
            StreamEdit::RemoveConsumer { group: args[3].into(), consumer: args[4].into() },
        );
    }
    Ok(())
}
