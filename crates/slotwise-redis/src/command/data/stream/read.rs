//! `XREAD` and `XREADGROUP`.

use std::time::Duration;

use super::{change, deliver, group_of, id, write_entries, write_entry, write_id};
use crate::command::args::{self, Args, Keyword, Options};
use crate::command::data::blocking::Wait;
use crate::command::run::LockedSlot;
use crate::command::{Context, Reader, Refusal, Result, Writer, quote, refusal};
use crate::resp::{Mark, Reply};
use crate::value::stream::{Stream, StreamEdit, StreamId};

#[derive(Default)]
struct Request<'a> {
    keys: Args<'a>,
    ids: Args<'a>,
    count: usize,
    /// `Some(None)` waits for ever.
    timeout: Option<Option<Duration>>,
    /// The group and the consumer.
    reader: Option<(&'a [u8], &'a [u8])>,
    needs_no_ack: bool,
}

/// The keys, for the table.
pub fn keys(args: Args) -> Args {
    let mut rest = &args[1..];
    while let Some(word) = rest.split_off_first() {
        match Keyword::new(word).as_str() {
            "streams" if rest.len().is_multiple_of(2) => return &rest[..rest.len() / 2],
            "block" | "count" => _ = rest.split_off(..1),
            "group" => _ = rest.split_off(..2),
            "noack" => {}
            _ => break,
        }
    }
    &[]
}

fn parse(args: Args, is_group: bool) -> Result<Request> {
    let (mut request, mut options) =
        (Request { count: usize::MAX, ..Request::default() }, Options(&args[1..]));
    let only_groups = |option| {
        Err(refusal!(
            "The {option} option is only supported by XREADGROUP. You called XREAD instead."
        ))
    };
    loop {
        match (options.keyword().ok_or(Refusal::SYNTAX)?.as_str(), options.0.len()) {
            ("block", 1..) => request.timeout = Some(args::timeout_millis(options.value()?)?),
            ("count", 1..) => {
                request.count =
                    args::zero_is_all(args::saturate(args::integer(options.value()?)?.max(0)))
            }
            ("group", 2..) if !is_group => return only_groups("GROUP"),
            ("group", 2..) => request.reader = Some((options.value()?, options.value()?)),
            ("noack", _) if !is_group => return only_groups("NOACK"),
            ("noack", _) => request.needs_no_ack = true,
            ("streams", 1..) => break,
            _ => return Err(Refusal::SYNTAX),
        }
    }
    if !options.0.len().is_multiple_of(2) {
        let (name, sign) = if is_group { ("xreadgroup", '>') } else { ("xread", '$') };
        return Err(refusal!(
            "Unbalanced '{name}' list of streams: for each stream key an ID or '{sign}' must be specified."
        ));
    }
    (request.keys, request.ids) = options.0.split_at(options.0.len() / 2);
    Ok(request)
}

impl Request<'_> {
    /// Puts the count in front of the streams that were written since `start`, or waits if there are none.
    fn finish(&self, cx: &mut Context, args: Args, (start, found): (Mark, usize), out: &mut Reply) {
        let wait = |timeout| Wait {
            keys: self.keys,
            type_name: "stream",
            needs_key: self.reader.is_some(),
            timeout,
        };
        if found > 0 {
            let streams = out.since(start).to_vec();
            out.rewind(start);
            if out.is_resp3() {
                out.map(found)
            } else {
                out.array(found)
            }
            out.put(&streams);
        } else if !self.timeout.is_some_and(|timeout| wait(timeout).begin(cx, args)) {
            out.null_array();
        }
    }
}

fn write_key(out: &mut Reply, key: &[u8]) {
    if !out.is_resp3() {
        out.array(2);
    }
    out.bulk(key);
}

pub fn xread(cx: &mut Context, locked: &mut LockedSlot, args: Args, out: &mut Reply) -> Result {
    let (request, db) = (parse(args, false)?, locked.reader()?);
    let (start, mut found, mut resolved) = (out.mark(), 0, Vec::new());
    for (&key, &word) in request.keys.iter().zip(request.ids) {
        let stream = db.stream(key)?;
        let newest = stream.filter(|it| !it.is_empty()).and_then(|it| it.last_id().previous());
        let after = match (word, stream.map_or(StreamId::MIN, Stream::last_id)) {
            (b"$", last) => last,
            (b"+", last) => newest.unwrap_or(last),
            (b">", _) => {
                return Err(refusal!(
                    "The > ID can be specified only when calling XREADGROUP using the GROUP <group> <consumer> option."
                ));
            }
            _ => id(word)?,
        };
        let later = stream
            .zip(after.next())
            .into_iter()
            .flat_map(|(stream, first)| stream.range(first, StreamId::MAX));
        let entries = Vec::from_iter(later.take(request.count));
        if !entries.is_empty() {
            write_key(out, key);
            write_entries(out, &entries);
            found += 1;
        }
        resolved.push(after.to_string());
    }
    // When it runs again, `$` must still mean what is last now.
    let again = args[..args.len() - resolved.len()]
        .iter()
        .copied()
        .chain(resolved.iter().map(String::as_bytes));
    request.finish(cx, &Vec::from_iter(again), (start, found), out);
    Ok(())
}

pub fn xreadgroup(
    cx: &mut Context,
    locked: &mut LockedSlot,
    args: Args,
    out: &mut Reply,
) -> Result {
    let (request, db) = (parse(args, true)?, locked.writer()?);
    let (group, consumer) =
        request.reader.ok_or_else(|| refusal!("Missing GROUP option for XREADGROUP"))?;
    let position = |(key, word): (&&[u8], &&[u8])| {
        db.reader().stream(key)?;
        group_of(db, key, group)
            .map_err(|it| Refusal(format!("{} in XREADGROUP with GROUP option", it.0).into()))?;
        match *word {
            b">" => Ok(None),
            b"$" | b"+" => Err(refusal!(
                "The {0} ID is meaningless in the context of XREADGROUP: you want to read the history of this consumer by \
                 specifying a proper ID, or use the > ID to get new messages. The {0} ID would just return an empty result set.",
                quote(word)
            )),
            _ => id(word).map(Some),
        }
    };
    let positions =
        request.keys.iter().zip(request.ids).map(position).collect::<Result<Vec<_>>>()?;
    let (start, mut found, is_repeat) = (out.mark(), 0, cx.session.blocked.is_some());
    for (&key, position) in request.keys.iter().zip(positions) {
        let names = [key, group, consumer];
        // Reading must not wake the other readers, who would wake this one.
        found += usize::from(cx.host.mailbox.muted(|| match position {
            Some(after) => read_history(db, names, after, request.count, out).map(|()| true),
            None => read_new(db, names, &request, is_repeat, out),
        })?);
    }
    request.finish(cx, args, (start, found), out);
    Ok(())
}

fn read_new(
    db: &mut Writer,
    names @ [key, group, _]: [&[u8]; 3],
    request: &Request,
    is_repeat: bool,
    out: &mut Reply,
) -> Result<bool> {
    let ((stream, state), now) = (group_of(db, key, group)?, db.now());
    let later =
        state.last_id.next().into_iter().flat_map(|first| stream.range(first, StreamId::MAX));
    let (entries, mut last_id, mut entries_read) =
        (Vec::from_iter(later.take(request.count)), state.last_id, state.entries_read);
    if entries.is_empty() {
        return if is_repeat {
            Ok(false)
        } else {
            deliver(db, names, false, [].into()).map(|()| false)
        };
    }
    for &&(id, _) in &entries {
        let counts_on = last_id >= stream.first_id() && !stream.has_gaps_from(last_id);
        entries_read = entries_read
            .filter(|_| counts_on)
            .map(|count| count.saturating_add(1))
            .or_else(|| stream.added_up_to(id));
        last_id = id;
    }
    write_key(out, key);
    write_entries(out, &entries);
    let pending =
        entries.iter().filter(|_| !request.needs_no_ack).map(|entry| (entry.0, now, 1)).collect();
    deliver(db, names, !request.needs_no_ack, pending)?;
    change(db, key, StreamEdit::SetGroup { group: group.into(), last_id, entries_read })
        .map(|()| true)
}

/// Delivers again what the consumer has not acknowledged.
fn read_history(
    db: &mut Writer,
    names @ [key, group, consumer]: [&[u8]; 3],
    after: StreamId,
    count: usize,
    out: &mut Reply,
) -> Result {
    let ((stream, state), now) = (group_of(db, key, group)?, db.now());
    let own = state
        .consumers()
        .get(consumer)
        .zip(after.next())
        .into_iter()
        .flat_map(|(it, first)| it.pending.range(first..));
    let (ids, mut again) = (Vec::from_iter(own.take(count).copied()), Vec::new());
    write_key(out, key);
    out.array(ids.len());
    for id in ids {
        if let Some((entry, pending)) = stream.get(id).zip(state.pending().get(&id)) {
            write_entry(out, entry);
            again.push((id, now, pending.deliveries.saturating_add(1)));
        } else {
            out.array(2);
            write_id(out, id);
            out.null_array();
        }
    }
    deliver(db, names, false, again.into())
}
