//! From any encoding to a [`Value`].

use slotwise_core::{
    Error, ErrorKind, Result,
    raw::rdb::{Reader, type_name},
};

use super::{
    packed::{Element, Packing},
    stream, timed_hash,
    types::*,
};
use crate::{Hash, List, Score, Set, SortedSet, Value};

/// A text score's length byte is one of these when no text follows.
pub const NAN_SCORE: u8 = 253;
const INFINITE_SCORE: u8 = 254;
const NEGATIVE_INFINITE_SCORE: u8 = 255;

const PLAIN_NODE: u64 = 1;
const PACKED_NODE: u64 = 2;

/// Reads one value, which may be an empty collection.
pub fn value(rdb_type: u8, reader: &mut Reader<'_>) -> Result<Value> {
    match rdb_type {
        STRING => Ok(Value::String(reader.string()?.into_owned())),
        LIST => counted::<List>(reader),
        SET => counted::<Set>(reader),
        HASH => counted::<Hash>(reader),
        ZSET => scored(reader, |reader| reader.array().map(f64::from_le_bytes)),
        ZSET_TEXT => scored(reader, text_score),
        LIST_ZIPLIST => packed::<List>(reader, Packing::Ziplist),
        SET_INTSET => packed::<Set>(reader, Packing::Intset),
        SET_LISTPACK => packed::<Set>(reader, Packing::Listpack),
        HASH_ZIPMAP => packed::<Hash>(reader, Packing::Zipmap),
        HASH_ZIPLIST => packed::<Hash>(reader, Packing::Ziplist),
        HASH_LISTPACK => packed::<Hash>(reader, Packing::Listpack),
        ZSET_ZIPLIST => packed::<SortedSet>(reader, Packing::Ziplist),
        ZSET_LISTPACK => packed::<SortedSet>(reader, Packing::Listpack),
        LIST_QUICKLIST | LIST_QUICKLIST_2 => quicklist(rdb_type, reader),
        VALKEY_TIMED_HASH | TIMED_HASH | TIMED_LISTPACK => {
            timed_hash::read(rdb_type, reader).map(Value::Hash)
        }
        _ if is_stream(rdb_type) => stream::read(rdb_type, reader).map(Value::Stream),
        _ => {
            let message = format!(
                "the data holds {} (RDB type {rdb_type}), which slotwise cannot hold",
                type_name(rdb_type)
            );
            Err(Error::new(ErrorKind::Unsupported, message))
        }
    }
}

/// What is wrong with an item. The caller knows where.
type Added = Result<(), &'static str>;

/// A collection that is stored as a flat run of strings.
trait Collection: Default + Into<Value> {
    /// How many strings make one item.
    const WIDTH: usize;

    fn add(&mut self, item: &[Element<'_>]) -> Added;
}

impl Collection for List {
    const WIDTH: usize = 1;

    fn add(&mut self, item: &[Element<'_>]) -> Added {
        self.push_back(&item[0]);
        Ok(())
    }
}

impl Collection for Set {
    const WIDTH: usize = 1;

    fn add(&mut self, item: &[Element<'_>]) -> Added {
        self.insert(&item[0]).then_some(()).ok_or("a set repeats a member")
    }
}

impl Collection for Hash {
    const WIDTH: usize = 2;

    fn add(&mut self, item: &[Element<'_>]) -> Added {
        self.insert(&item[0], &item[1]).map_or(Ok(()), |_| Err("a hash repeats a field"))
    }
}

impl Collection for SortedSet {
    const WIDTH: usize = 2;

    fn add(&mut self, item: &[Element<'_>]) -> Added {
        add_scored(self, &item[0], parse_score(&item[1]))
    }
}

fn add_scored(sorted: &mut SortedSet, member: &[u8], score: f64) -> Added {
    let score = Score::new(score).ok_or("a score is not a number")?;
    sorted.insert(member, score).map_or(Ok(()), |_| Err("a sorted set repeats a member"))
}

fn parse_score(text: &[u8]) -> f64 {
    str::from_utf8(text).ok().and_then(|text| text.parse().ok()).unwrap_or(f64::NAN)
}

fn text_score(reader: &mut Reader<'_>) -> Result<f64> {
    Ok(match reader.byte()? {
        NAN_SCORE => f64::NAN,
        INFINITE_SCORE => f64::INFINITY,
        NEGATIVE_INFINITE_SCORE => f64::NEG_INFINITY,
        len => parse_score(reader.bytes(len.into())?),
    })
}

fn counted<C: Collection>(reader: &mut Reader<'_>) -> Result<Value> {
    let (mut collection, mut item) = (C::default(), [const { Element::Borrowed(&[]) }; 2]);
    for _ in 0..reader.count()? {
        for element in &mut item[..C::WIDTH] {
            *element = reader.string()?;
        }
        collection.add(&item).map_err(|problem| reader.corrupt(problem))?;
    }
    Ok(collection.into())
}

fn scored(reader: &mut Reader<'_>, score: fn(&mut Reader<'_>) -> Result<f64>) -> Result<Value> {
    let mut sorted = SortedSet::new();
    for _ in 0..reader.count()? {
        let (member, score) = (reader.string()?, score(reader)?);
        add_scored(&mut sorted, &member, score).map_err(|problem| reader.corrupt(problem))?;
    }
    Ok(sorted.into())
}

fn packed<C: Collection>(reader: &mut Reader<'_>, packing: Packing) -> Result<Value> {
    let mut collection = C::default();
    unpack_into(&mut collection, reader, packing)?;
    Ok(collection.into())
}

fn unpack_into<C: Collection>(
    into: &mut C,
    reader: &mut Reader<'_>,
    packing: Packing,
) -> Result<()> {
    // The string may be compressed, so no offset inside it is an offset in the input.
    let start = reader.clone();
    let bytes = reader.string()?;
    let elements = packing
        .unpack(&bytes)
        .filter(|elements| elements.len().is_multiple_of(C::WIDTH))
        .ok_or_else(|| start.corrupt(format_args!("the {packing} here is malformed")))?;
    let added = elements.chunks(C::WIDTH).try_for_each(|item| into.add(item));
    added.map_err(|problem| start.corrupt(problem))
}

fn quicklist(rdb_type: u8, reader: &mut Reader<'_>) -> Result<Value> {
    let mut list = List::new();
    for _ in 0..reader.count()? {
        if rdb_type == LIST_QUICKLIST {
            unpack_into(&mut list, reader, Packing::Ziplist)?;
            continue;
        }
        match reader.length()? {
            PLAIN_NODE => list.push_back(reader.string()?),
            PACKED_NODE => unpack_into(&mut list, reader, Packing::Listpack)?,
            kind => return Err(reader.corrupt(format_args!("no list node is of kind {kind}"))),
        }
    }
    Ok(list.into())
}
