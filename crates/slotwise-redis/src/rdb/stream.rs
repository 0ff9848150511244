//! Streams in RDB: runs of entries in listpacks, then the counters, then the groups.

use std::collections::BTreeMap;

use slotwise_core::{
    Result,
    raw::rdb::{Reader, write_length, write_string},
};

use super::{
    listpack::Listpack,
    packed::{Element, Packing},
    types::*,
};
use crate::value::stream::{Counters, Fields, Node, Stream, StreamId};

const DELETED: i64 = 1;
/// The entry has the fields of its node's first entry, so only its values follow.
const SAME_FIELDS: i64 = 2;

/// The oldest type that loses nothing of this stream.
pub fn type_of(stream: &Stream) -> u8 {
    let Counters { highest_deleted, added, .. } = stream.counters();
    let mut consumers = stream.groups().values().flat_map(|group| group.consumers().values());
    if consumers.any(|consumer| consumer.active_at != consumer.seen_at) {
        STREAM_3
    } else if (highest_deleted, added) != (StreamId::MIN, stream.len() as u64)
        || stream.groups().values().any(|it| it.entries_read != stream.added_up_to(it.last_id))
    {
        STREAM_2
    } else {
        STREAM_1
    }
}

pub fn write(stream: &Stream, rdb_type: u8, out: &mut Vec<u8>) {
    let write_id =
        |out: &mut Vec<u8>, id: StreamId| [id.millis, id.sequence].map(|it| write_length(out, it));
    out.push(rdb_type);
    write_length(out, stream.nodes().len() as u64);
    stream.nodes().iter().for_each(|node| write_node(node, out));
    write_length(out, stream.len() as u64);
    write_id(out, stream.last_id());
    if rdb_type >= STREAM_2 {
        write_id(out, stream.first_id());
        write_id(out, stream.counters().highest_deleted);
        write_length(out, stream.counters().added);
    }
    write_length(out, stream.groups().len() as u64);
    for (name, group) in stream.groups() {
        write_string(out, name);
        write_id(out, group.last_id);
        if rdb_type >= STREAM_2 {
            write_length(out, group.entries_read.unwrap_or(u64::MAX));
        }
        write_length(out, group.pending().len() as u64);
        for (id, pending) in group.pending() {
            out.extend(id.to_bits().to_be_bytes());
            out.extend(pending.delivered_at.to_le_bytes());
            write_length(out, pending.deliveries);
        }
        write_length(out, group.consumers().len() as u64);
        for (name, consumer) in group.consumers() {
            write_string(out, name);
            out.extend(consumer.seen_at.to_le_bytes());
            if rdb_type >= STREAM_3 {
                out.extend(consumer.active_at.to_le_bytes());
            }
            write_length(out, consumer.pending.len() as u64);
            consumer.pending.iter().for_each(|id| out.extend(id.to_bits().to_be_bytes()));
        }
    }
}

fn write_node(node: &Node, out: &mut Vec<u8>) {
    let ((first, fields), mut pack) = (&node.entries[0], Listpack::default());
    let names = Vec::from_iter(fields.words().step_by(2));
    [node.entries.len(), 0, names.len()].into_iter().for_each(|it| pack.push_integer(it as i64));
    names.iter().for_each(|name| pack.push_string(name));
    pack.push_integer(0);
    for (id, fields) in &node.entries {
        let (is_same, count) =
            (fields.words().step_by(2).eq(names.iter().copied()), fields.words().len() as i64 / 2);
        pack.push_integer(if is_same { SAME_FIELDS } else { 0 });
        pack.push_integer(id.millis.wrapping_sub(first.millis) as i64);
        pack.push_integer(id.sequence.wrapping_sub(first.sequence) as i64);
        if is_same {
            fields.words().skip(1).step_by(2).for_each(|value| pack.push_string(value));
        } else {
            pack.push_integer(count);
            fields.words().for_each(|word| pack.push_string(word));
        }
        pack.push_integer(if is_same { count + 3 } else { 2 * count + 4 });
    }
    write_string(out, &first.to_bits().to_be_bytes());
    write_string(out, &pack.finish());
}

/// Redis 8's record of the producers that must not add an entry twice is left out.
pub fn read(rdb_type: u8, reader: &mut Reader<'_>) -> Result<Stream> {
    let mut stream = Stream::new();
    for _ in 0..reader.count()? {
        let (start, key, pack) = (reader.clone(), reader.string()?, reader.string()?);
        read_node(&mut stream, &key, &pack)
            .ok_or_else(|| start.corrupt("the stream's entries here are malformed"))?;
    }
    let (len, last_id) = (reader.length()?, read_id(reader)?);
    let mut counters = Counters { last_id, highest_deleted: StreamId::MIN, added: len };
    if rdb_type >= STREAM_2 {
        (_, counters.highest_deleted, counters.added) =
            (read_id(reader)?, read_id(reader)?, reader.length()?);
    }
    if len != stream.len() as u64 {
        return Err(reader.corrupt("the stream's length disagrees with its entries"));
    }
    stream.set_counters(counters);
    for _ in 0..reader.count()? {
        read_group(&mut stream, rdb_type, reader)?;
    }
    Ok(stream)
}

fn read_id(reader: &mut Reader<'_>) -> Result<StreamId> {
    Ok(StreamId::new(reader.length()?, reader.length()?))
}

fn read_raw_id(reader: &mut Reader<'_>) -> Result<StreamId> {
    reader.array().map(|bytes| StreamId::from_bits(u128::from_be_bytes(bytes)))
}

fn read_node(stream: &mut Stream, key: &[u8], pack: &[u8]) -> Option<()> {
    /// Shared names are repeated in each entry here, so a small node could otherwise become huge.
    const MOST_GROWTH: usize = 1024;

    let first = StreamId::from_bits(u128::from_be_bytes(key.try_into().ok()?));
    let elements = Packing::Listpack.unpack(pack)?;
    let (rest, mut room) = (&mut &elements[..], pack.len().saturating_mul(MOST_GROWTH));
    let (live, _deleted, names) =
        (integer(rest)?, integer(rest)?, usize::try_from(integer(rest)?).ok()?);
    let (names, _end, before) = (rest.split_off(..names)?, integer(rest)?, stream.len());
    while !rest.is_empty() {
        let (flags, millis, sequence) = (integer(rest)?, integer(rest)?, integer(rest)?);
        let words: Vec<_> = if flags & SAME_FIELDS != 0 {
            names.iter().zip(rest.split_off(..names.len())?).flat_map(<[_; 2]>::from).collect()
        } else {
            let count = usize::try_from(integer(rest)?).ok()?.checked_mul(2)?;
            rest.split_off(..count)?.iter().collect()
        };
        integer(rest)?;
        let id = StreamId::new(
            first.millis.wrapping_add(millis as u64),
            first.sequence.wrapping_add(sequence as u64),
        );
        if flags & DELETED == 0 {
            let fields = Fields::new(&words);
            room = room.checked_sub(fields.bytes()).filter(|_| !words.is_empty())?;
            stream.append(id, fields, stream.len() == before).then_some(())?;
        }
    }
    (live == (stream.len() - before) as i64).then_some(())
}

fn integer(elements: &mut &[Element<'_>]) -> Option<i64> {
    str::from_utf8(elements.split_off_first()?).ok()?.parse().ok()
}

fn read_group(stream: &mut Stream, rdb_type: u8, reader: &mut Reader<'_>) -> Result<()> {
    let (name, last_id) = (reader.string()?, read_id(reader)?);
    if stream.groups().contains_key(&*name) {
        return Err(reader.corrupt("a stream repeats a group"));
    }
    let entries_read = match rdb_type {
        STREAM_1 => stream.added_up_to(last_id),
        _ => Some(reader.length()?).filter(|&count| count != u64::MAX),
    };
    let (group, mut unowned) = (stream.group_mut(&name), BTreeMap::new());
    (group.last_id, group.entries_read) = (last_id, entries_read);
    for _ in 0..reader.count()? {
        unowned
            .insert(read_raw_id(reader)?, (i64::from_le_bytes(reader.array()?), reader.length()?));
    }
    for _ in 0..reader.count()? {
        let (consumer, seen_at) = (reader.string()?, i64::from_le_bytes(reader.array()?));
        let active_at =
            if rdb_type >= STREAM_3 { i64::from_le_bytes(reader.array()?) } else { seen_at };
        group.set_consumer(&consumer, seen_at, active_at);
        for _ in 0..reader.count()? {
            let id = read_raw_id(reader)?;
            let (time, count) = unowned
                .remove(&id)
                .ok_or_else(|| reader.corrupt("a consumer has an entry that is not pending"))?;
            group.deliver(id, &consumer, time, count);
        }
    }
    if rdb_type >= STREAM_5 {
        (0..reader.count()?).try_for_each(|_| read_raw_id(reader).map(drop))?;
    }
    // What Redis 8's XNACK has given back belongs to nobody. It shows those under the empty name.
    for (id, (time, count)) in unowned {
        if !group.consumers().contains_key(&b""[..]) {
            group.set_consumer(b"", time, time);
        }
        group.deliver(id, b"", time, count);
    }
    Ok(())
}
