//! The commands of streams.

pub mod add;
pub mod claim;
pub mod group;
pub mod info;
pub mod pending;
pub mod read;

use super::{Reader, Refusal, Result, Writer, quote, refusal};
use crate::command::args::{self, Args, Options};
use crate::resp::Reply;
use crate::value::Edit;
use crate::value::stream::{Counters, Group, Stream, StreamEdit, StreamEntry, StreamId};

const BAD_ID: Refusal = Refusal::new("ERR Invalid stream ID specified as stream command argument");

fn number(digits: &[u8]) -> Result<u64> {
    str::from_utf8(digits).ok().and_then(|it| it.parse().ok()).ok_or(BAD_ID)
}

/// `millis-sequence`, or `millis` alone with this sequence.
fn id_or(word: &[u8], sequence: u64) -> Result<StreamId> {
    let mut parts = word.splitn(2, |&byte| byte == b'-');
    Ok(StreamId::new(
        number(parts.next().unwrap_or_default())?,
        parts.next().map_or(Ok(sequence), number)?,
    ))
}

fn id(word: &[u8]) -> Result<StreamId> {
    id_or(word, 0)
}

fn ids(words: Args) -> Result<Vec<StreamId>> {
    let mut ids = words.iter().map(|word| id(word)).collect::<Result<Vec<_>>>()?;
    ids.sort_unstable();
    ids.dedup();
    Ok(ids)
}

/// An id, or `-` or `+`.
fn any_id(word: &[u8], sequence: u64) -> Result<StreamId> {
    match word {
        b"-" => Ok(StreamId::MIN),
        b"+" => Ok(StreamId::MAX),
        _ => id_or(word, sequence),
    }
}

/// The first id of an interval, which `(` leaves out.
fn first_id(word: &[u8]) -> Result<StreamId> {
    match word {
        [b'(', rest @ ..] if !rest.is_empty() => {
            id(rest)?.next().ok_or_else(|| refusal!("invalid start ID for the interval"))
        }
        _ => any_id(word, 0),
    }
}

fn last_id(word: &[u8]) -> Result<StreamId> {
    match word {
        [b'(', rest @ ..] if !rest.is_empty() => id_or(rest, u64::MAX)?
            .previous()
            .ok_or_else(|| refusal!("invalid end ID for the interval")),
        _ => any_id(word, u64::MAX),
    }
}

fn group_of<'a>(db: &'a dyn Reader, key: &[u8], name: &[u8]) -> Result<(&'a Stream, &'a Group)> {
    let found = db.stream(key)?.and_then(|stream| Some((stream, stream.groups().get(name)?)));
    found.ok_or_else(|| {
        Refusal(
            format!("NOGROUP No such key '{}' or consumer group '{}'", quote(key), quote(name))
                .into(),
        )
    })
}

fn no_group(key: &[u8], name: &[u8]) -> Refusal {
    Refusal(
        format!("NOGROUP No such consumer group '{}' for key name '{}'", quote(name), quote(key))
            .into(),
    )
}

fn write_id(out: &mut Reply, id: StreamId) {
    let (mut text, mut digits) = (Vec::with_capacity(41), itoa::Buffer::new());
    text.extend_from_slice(digits.format(id.millis).as_bytes());
    text.push(b'-');
    text.extend_from_slice(digits.format(id.sequence).as_bytes());
    out.bulk(text);
}

fn write_ids(out: &mut Reply, ids: &[StreamId]) {
    out.array(ids.len());
    ids.iter().for_each(|&id| write_id(out, id));
}

fn write_entry(out: &mut Reply, (id, fields): &StreamEntry) {
    out.array(2);
    write_id(out, *id);
    out.bulks(fields.words());
}

fn write_entries(out: &mut Reply, entries: &[&StreamEntry]) {
    out.array(entries.len());
    entries.iter().for_each(|entry| write_entry(out, entry));
}

/// Applies an edit that may add to the stream.
fn change(db: &mut Writer, key: &[u8], edit: StreamEdit) -> Result {
    const BOOKKEEPING: usize = 256;
    db.grow(
        key,
        BOOKKEEPING + 4 * edit.heap_bytes().min(BOOKKEEPING) + edit.heap_bytes(),
        Edit::Stream(edit),
    )
}

fn shrink(db: &mut Writer, key: &[u8], edit: StreamEdit) {
    db.shrink(key, Edit::Stream(edit));
}

/// Notes that a consumer was here, and makes these entries its own. It is created if need be.
fn deliver(
    db: &mut Writer,
    [key, group, consumer]: [&[u8]; 3],
    is_active: bool,
    entries: Box<[(StreamId, i64, u64)]>,
) -> Result {
    let (old, now) =
        (group_of(db, key, group)?.1.consumers().get(consumer).map(|it| it.active_at), db.now());
    let active_at = if is_active { now } else { old.unwrap_or(-1) };
    db.notes.event = old.is_none().then_some("xgroup-createconsumer");
    let edit = StreamEdit::Deliver {
        group: group.into(),
        consumer: consumer.into(),
        seen_at: now,
        active_at,
        entries,
    };
    change(db, key, edit).map(|()| db.notes.event = None)
}

pub fn xlen(db: &dyn Reader, args: Args, out: &mut Reply) -> Result {
    db.stream(args[1]).map(|stream| out.integer(stream.map_or(0, Stream::len)))
}

pub fn range(db: &dyn Reader, args: Args, out: &mut Reply, is_reversed: bool) -> Result {
    let (first, last) = if is_reversed { (args[3], args[2]) } else { (args[2], args[3]) };
    let (first, last, mut options, mut count) =
        (first_id(first)?, last_id(last)?, Options(&args[4..]), usize::MAX);
    while let Some(option) = options.keyword() {
        count = match option.as_str() {
            "count" => args::saturate(args::integer(options.value()?)?.max(0)),
            _ => return Err(Refusal::SYNTAX),
        };
    }
    match db.stream(args[1])?.map(|stream| stream.range(first, last)) {
        None => out.array(0),
        Some(_) if count == 0 => out.null_array(),
        Some(entries) if is_reversed => {
            write_entries(out, &Vec::from_iter(entries.rev().take(count)))
        }
        Some(entries) => write_entries(out, &Vec::from_iter(entries.take(count))),
    }
    Ok(())
}

pub fn xdel(db: &mut Writer, args: Args, out: &mut Reply) -> Result {
    let mut found = Vec::new();
    if let Some(stream) = db.reader().stream(args[1])? {
        found.extend(ids(&args[2..])?.into_iter().filter(|&id| stream.get(id).is_some()));
    }
    out.integer(found.len());
    if !found.is_empty() {
        shrink(db, args[1], StreamEdit::Delete(found.into()));
    }
    Ok(())
}

pub fn xsetid(db: &mut Writer, args: Args, out: &mut Reply) -> Result {
    let (last_id, mut options, mut added, mut deleted) =
        (id(args[2])?, Options(&args[3..]), None, StreamId::MIN);
    let too_small = |than: &str| Err(refusal!("The ID specified in XSETID is smaller than {than}"));
    while let Some(option) = options.keyword() {
        match option.as_str() {
            "entriesadded" => {
                let count = u64::try_from(args::integer(options.value()?)?);
                added = Some(count.map_err(|_| refusal!("entries_added must be positive"))?);
            }
            "maxdeletedid" => deleted = id(options.value()?)?,
            _ => return Err(Refusal::SYNTAX),
        }
        if last_id < deleted {
            return too_small("the provided max_deleted_entry_id");
        }
    }
    let stream = db.reader().stream(args[1])?.ok_or(Refusal::NO_SUCH_KEY)?;
    let old = stream.counters();
    // Redis 7.0 allows it, and a replay must take whatever its master has.
    if last_id < old.highest_deleted && db.time.is_none() {
        return too_small("current max_deleted_entry_id");
    } else if stream.entries().next_back().is_some_and(|top| last_id < top.0) {
        return too_small("the target stream top item");
    } else if added.is_some_and(|added| added < stream.len() as u64) {
        return Err(refusal!(
            "The entries_added specified in XSETID is smaller than the target stream length"
        ));
    }
    let highest_deleted = if deleted == StreamId::MIN { old.highest_deleted } else { deleted };
    out.ok();
    change(
        db,
        args[1],
        StreamEdit::SetCounters(Counters {
            last_id,
            highest_deleted,
            added: added.unwrap_or(old.added),
        }),
    )
}
