//! The commands of hashes.

use super::sample::{self, Sample};
use super::{Reader, Refusal, Result, Writer, refusal, scan};
use crate::command::args::{self, Args};
use crate::resp::Reply;
use crate::resp::number::{format_sum, parse_float, parse_integer};
use crate::value::{Bytes, Edit, Hash, LiveFields, weight_of_elements};

fn hash<'a>(db: &'a dyn Reader, args: Args) -> Result<LiveFields<'a>> {
    db.hash(args[1])
}

/// The same for a write, which first drops what has expired.
pub(super) fn fresh<'a>(db: &'a mut Writer, args: Args) -> Result<LiveFields<'a>> {
    db.drop_expired_fields(args[1]);
    hash(db, args)
}

pub fn hget(db: &dyn Reader, args: Args, out: &mut Reply) -> Result {
    hash(db, args).map(|hash| out.optional(hash.get(args[2])))
}

pub fn hmget(db: &dyn Reader, args: Args, out: &mut Reply) -> Result {
    let hash = hash(db, args)?;
    out.array(args.len() - 2);
    args[2..].iter().for_each(|field| out.optional(hash.get(field)));
    Ok(())
}

pub fn hexists(db: &dyn Reader, args: Args, out: &mut Reply) -> Result {
    hash(db, args).map(|hash| out.flag(hash.get(args[2]).is_some()))
}

pub fn hstrlen(db: &dyn Reader, args: Args, out: &mut Reply) -> Result {
    hash(db, args).map(|hash| out.integer(hash.get(args[2]).unwrap_or_default().len()))
}

pub fn hlen(db: &dyn Reader, args: Args, out: &mut Reply) -> Result {
    hash(db, args).map(|hash| out.integer(hash.len()))
}

pub fn hkeys(db: &dyn Reader, args: Args, out: &mut Reply) -> Result {
    hash(db, args).map(|hash| out.bulks(hash.iter().map(|(field, _)| field)))
}

pub fn hvals(db: &dyn Reader, args: Args, out: &mut Reply) -> Result {
    hash(db, args).map(|hash| out.bulks(hash.iter().map(|(_, value)| value)))
}

pub fn hgetall(db: &dyn Reader, args: Args, out: &mut Reply) -> Result {
    let hash = hash(db, args)?;
    out.map(hash.len());
    for (field, value) in hash.iter() {
        out.bulk(field);
        out.bulk(value);
    }
    Ok(())
}

pub fn hrandfield(db: &dyn Reader, args: Args, out: &mut Reply) -> Result {
    let sample = Sample::parse(args, "withvalues")?;
    let hash = hash(db, args)?;
    // Positions count the expired fields too.
    let live = hash.expired().next().map(|_| Vec::from_iter(hash.iter()));
    let at = |position| {
        live.as_ref().map_or_else(|| hash.at(position), |live| live.get(position).copied())
    };
    let Some(sample) = sample else {
        out.optional(at(sample::one(hash.len())).map(|(field, _)| field));
        return Ok(());
    };
    let drawn = sample.draw(hash.len(), at).into_iter();
    match sample.paired {
        true => out.pairs(drawn, Reply::bulk),
        false => out.bulks(drawn.map(|(field, _)| field)),
    }
    Ok(())
}

pub fn hscan(db: &dyn Reader, args: Args, out: &mut Reply) -> Result {
    let stored: &Hash = (scan::cursor(args[2])?, db.collection(args[1])?).1;
    let hash = stored.at_time(db.now() as u64);
    scan::members(args, out, stored.stored().len(), |position| {
        hash.at(position).map(|(field, value)| (field, Some(value)))
    })
}

pub fn hset(db: &mut Writer, args: Args, out: &mut Reply) -> Result {
    if !args.len().is_multiple_of(2) {
        return Err(Refusal::arity(&args::name(args)));
    }
    let before = fresh(db, args)?.len();
    store(db, args[1], &args[2..], Edit::HashSet)?;
    hash(db, args).map(|hash| out.integer(hash.len() - before))
}

pub fn hmset(db: &mut Writer, args: Args, out: &mut Reply) -> Result {
    let start = out.mark();
    hset(db, args, out)?;
    out.rewind(start);
    out.ok();
    Ok(())
}

pub fn hsetnx(db: &mut Writer, args: Args, out: &mut Reply) -> Result {
    let absent = fresh(db, args)?.get(args[2]).is_none();
    out.flag(absent);
    if absent { store(db, args[1], &args[2..], Edit::HashSet) } else { Ok(()) }
}

pub fn hincrby(db: &mut Writer, args: Args, out: &mut Reply) -> Result {
    let amount = args::integer(args[3])?;
    let old = fresh(db, args)?.get(args[2]).map_or(Some(0), parse_integer);
    let old = old.ok_or_else(|| refusal!("hash value is not an integer"))?;
    let new = old.checked_add(amount).ok_or(Refusal::OVERFLOW)?;
    out.integer(new);
    store(db, args[1], &[args[2], new.to_string().as_bytes()], Edit::HashReplace)
}

pub fn hincrbyfloat(db: &mut Writer, args: Args, out: &mut Reply) -> Result {
    if args::float(args[3])?.is_infinite() {
        return Err(refusal!("value is NaN or Infinity"));
    }
    let old = fresh(db, args)?.get(args[2]).unwrap_or(b"0");
    parse_float(old).ok_or_else(|| refusal!("hash value is not a float"))?;
    let new = format_sum(old, args[3]).ok_or(Refusal::NOT_FINITE)?;
    out.bulk(&new);
    store(db, args[1], &[args[2], new.as_bytes()], Edit::HashReplace)
}

pub fn hdel(db: &mut Writer, args: Args, out: &mut Reply) -> Result {
    let hash = fresh(db, args)?;
    let fields = args::distinct(&args[2..], |field| hash.get(field).is_some());
    out.integer(fields.len());
    if !fields.is_empty() {
        db.shrink(args[1], Edit::HashRemove(fields));
    }
    Ok(())
}

/// Sets fields, each followed in `words` by its value.
pub(super) fn store(
    db: &mut Writer,
    key: &[u8],
    words: Args,
    edit: fn(Box<[[Bytes; 2]]>) -> Edit,
) -> Result {
    let hash = db.reader().hash(key)?;
    let growth = |pair @ [field, value]: &[&[u8]; 2]| match hash.get(field) {
        Some(old) => value.len().saturating_sub(old.len()),
        None => weight_of_elements(pair),
    };
    let pairs = words.as_chunks().0;
    let bytes = pairs.iter().map(growth).sum();
    db.grow(key, bytes, edit(pairs.iter().map(|pair| pair.map(Box::from)).collect()))
}
