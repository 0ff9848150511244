//! The commands of strings.

use super::expiry::Time;
use super::{Reader, Refusal, Result, Writer, refusal};
use crate::command::args::{self, Args, Options};
use crate::resp::Reply;
use crate::resp::number::format_sum;
use crate::value::Edit;

pub fn get(db: &dyn Reader, args: Args, out: &mut Reply) -> Result {
    out.optional(db.string(args[1])?);
    Ok(())
}

pub fn mget(db: &dyn Reader, args: Args, out: &mut Reply) -> Result {
    out.array(args.len() - 1);
    args[1..].iter().for_each(|key| out.optional(db.string(key).unwrap_or(None)));
    Ok(())
}

pub fn strlen(db: &dyn Reader, args: Args, out: &mut Reply) -> Result {
    out.integer(db.string(args[1])?.unwrap_or_default().len());
    Ok(())
}

pub fn getrange(db: &dyn Reader, args: Args, out: &mut Reply) -> Result {
    let (first, last) = (args::integer(args[2])?, args::integer(args[3])?);
    let string = db.string(args[1])?.unwrap_or_default();
    // Unlike in a list, a range that ends before the start takes the first byte.
    let backwards = last < first && first < 0;
    let last = if backwards { last } else { last.max(-(string.len() as i64)) };
    out.bulk(&string[args::span(first, last, string.len())]);
    Ok(())
}

/// What an option of `SET` or `GETEX` does to the deadline.
#[derive(Clone, Copy)]
pub enum Lifetime<'a> {
    Default,
    /// `KEEPTTL` or `PERSIST`: the opposite of the command's default.
    Opposite,
    Given(Time, &'a [u8]),
}

impl<'a> Lifetime<'a> {
    /// Takes in one option. It may repeat an earlier one, but not contradict it.
    pub fn read(&mut self, option: &str, opposite: &str, options: &mut Options<'a>) -> Result {
        *self = match (*self, Time::from_option(option)) {
            (Self::Default | Self::Opposite, None) if option == opposite => Self::Opposite,
            (Self::Default, Some(time)) => Self::Given(time, options.value()?),
            (Self::Given(old, _), Some(time)) if old == time => Self::Given(time, options.value()?),
            _ => return Err(Refusal::SYNTAX),
        };
        Ok(())
    }
}

pub fn set(db: &mut Writer, args: Args, out: &mut Reply) -> Result {
    let (key, mut options) = (args[1], Options(&args[3..]));
    let (mut must_exist, mut must_equal, mut get, mut lifetime) =
        (None, None, false, Lifetime::Default);
    while let Some(option) = options.keyword() {
        match option.as_str() {
            "nx" if must_exist != Some(true) && must_equal.is_none() => must_exist = Some(false),
            "xx" if must_exist != Some(false) && must_equal.is_none() => must_exist = Some(true),
            "ifeq" if must_exist.is_none() && must_equal.is_none() => {
                must_equal = Some(options.value()?)
            }
            "get" => get = true,
            other => lifetime.read(other, "keepttl", &mut options)?,
        }
    }
    let deadline = match lifetime {
        Lifetime::Default | Lifetime::Opposite => None,
        Lifetime::Given(time, word) => Some(time.positive_deadline(word, db, args)?),
    };
    let allowed = must_exist.is_none_or(|must_exist| must_exist == db.contains(key))
        && (must_equal.is_none() || db.string(key)? == must_equal);
    match (get, allowed) {
        (true, _) => out.optional(db.string(key)?),
        (false, true) => out.ok(),
        (false, false) => out.null(),
    }
    match lifetime {
        _ if !allowed => Ok(()),
        Lifetime::Opposite => db.update(key, args[2].into()),
        _ => db.insert(key, args[2].into(), deadline),
    }
}

pub fn delifeq(db: &mut Writer, args: Args, out: &mut Reply) -> Result {
    out.flag(db.string(args[1])? == Some(args[2]) && db.remove(args[1]));
    Ok(())
}

pub fn msetex(db: &mut Writer, args: Args, out: &mut Reply) -> Result {
    let count = args::within(args[1], 1, i32::MAX.into())
        .map_err(|_| refusal!("invalid numkeys value or out of range"))?;
    let (pairs, rest) =
        args[2..].split_at_checked(2 * args::saturate(count)).ok_or(Refusal::SYNTAX)?;
    let (pairs, mut options, mut must_exist, mut lifetime) =
        (pairs.as_chunks().0, Options(rest), None, Lifetime::Default);
    while let Some(option) = options.keyword() {
        match option.as_str() {
            "nx" if must_exist != Some(true) => must_exist = Some(false),
            "xx" if must_exist != Some(false) => must_exist = Some(true),
            other => lifetime.read(other, "keepttl", &mut options)?,
        }
    }
    let given = if let Lifetime::Given(time, word) = lifetime {
        Some(time.positive_deadline(word, db, args)?)
    } else {
        None
    };
    let allowed = must_exist
        .is_none_or(|must_exist| pairs.iter().all(|[key, _]| db.contains(key) == must_exist));
    out.flag(allowed);
    if !allowed {
        return Ok(());
    }
    let keeps = matches!(lifetime, Lifetime::Opposite);
    let deadlines =
        Vec::from_iter(pairs.iter().map(|[key, _]| if keeps { db.deadline(key) } else { given }));
    db.insert_strings(pairs)?;
    for ([key, _], deadline) in pairs.iter().zip(deadlines).filter(|it| it.1.is_some()) {
        db.set_deadline(key, deadline);
    }
    Ok(())
}

pub fn setnx(db: &mut Writer, args: Args, out: &mut Reply) -> Result {
    let absent = !db.contains(args[1]);
    out.flag(absent);
    if absent { db.insert(args[1], args[2].into(), None) } else { Ok(()) }
}

pub fn setex(db: &mut Writer, args: Args, out: &mut Reply, time: Time) -> Result {
    let deadline = time.positive_deadline(args[2], db, args)?;
    out.ok();
    db.insert(args[1], args[3].into(), Some(deadline))
}

pub fn getset(db: &mut Writer, args: Args, out: &mut Reply) -> Result {
    get(db, args, out)?;
    db.insert(args[1], args[2].into(), None)
}

pub fn getdel(db: &mut Writer, args: Args, out: &mut Reply) -> Result {
    get(db, args, out)?;
    db.remove(args[1]);
    Ok(())
}

pub fn getex(db: &mut Writer, args: Args, out: &mut Reply) -> Result {
    let (key, mut options, mut lifetime) = (args[1], Options(&args[2..]), Lifetime::Default);
    while let Some(option) = options.keyword() {
        lifetime.read(option.as_str(), "persist", &mut options)?;
    }
    if let Lifetime::Given(time, word) = lifetime {
        time.positive_deadline(word, db, args)?;
    }
    get(db, args, out)?;
    match lifetime {
        Lifetime::Opposite if db.deadline(key).is_some() => _ = db.set_deadline(key, None),
        Lifetime::Given(time, word) if db.contains(key) => {
            db.set_deadline(key, Some(time.positive_deadline(word, db, args)?));
        }
        _ => {}
    }
    Ok(())
}

pub fn mset(db: &mut Writer, args: Args, out: &mut Reply) -> Result {
    out.ok();
    db.insert_strings(pairs(args)?)
}

pub fn msetnx(db: &mut Writer, args: Args, out: &mut Reply) -> Result {
    let pairs = pairs(args)?;
    let absent = !pairs.iter().any(|[key, _]| db.contains(key));
    out.flag(absent);
    if absent { db.insert_strings(pairs) } else { Ok(()) }
}

fn pairs<'a>(args: Args<'a>) -> Result<&'a [[&'a [u8]; 2]]> {
    match args[1..].as_chunks() {
        (pairs, []) => Ok(pairs),
        _ => Err(Refusal::arity(&args::name(args))),
    }
}

pub fn incrby(db: &mut Writer, args: Args, out: &mut Reply) -> Result {
    add(db, args[1], out, args::integer(args[2])?)
}

pub fn decrby(db: &mut Writer, args: Args, out: &mut Reply) -> Result {
    let amount = args::integer(args[2])?.checked_neg();
    add(db, args[1], out, amount.ok_or_else(|| refusal!("decrement would overflow"))?)
}

pub fn add(db: &mut Writer, key: &[u8], out: &mut Reply, amount: i64) -> Result {
    let old = db.string(key)?.map_or(Ok(0), args::integer)?;
    let new = old.checked_add(amount).ok_or(Refusal::OVERFLOW)?;
    out.integer(new);
    db.update(key, itoa::Buffer::new().format(new).into())
}

pub fn incrbyfloat(db: &mut Writer, args: Args, out: &mut Reply) -> Result {
    let old = db.string(args[1])?.unwrap_or(b"0");
    args::float(old).and(args::float(args[2]))?;
    let new = format_sum(old, args[2]).ok_or(Refusal::NOT_FINITE)?;
    out.bulk(&new);
    db.update(args[1], new.into())
}

pub fn append(db: &mut Writer, args: Args, out: &mut Reply) -> Result {
    let end = db.string(args[1])?.unwrap_or_default().len();
    overwrite(db, args[1], out, end, args[2])
}

pub fn setrange(db: &mut Writer, args: Args, out: &mut Reply) -> Result {
    match args::integer(args[2])? {
        ..0 => Err(refusal!("offset is out of range")),
        _ if args[3].is_empty() => strlen(db, args, out),
        offset => overwrite(db, args[1], out, args::saturate(offset), args[3]),
    }
}

fn overwrite(db: &mut Writer, key: &[u8], out: &mut Reply, start: usize, patch: &[u8]) -> Result {
    let old = db.string(key)?.unwrap_or_default().len();
    let end = start.saturating_add(patch.len());
    if end > db.notes.tuning.string_bytes {
        return Err(refusal!("string exceeds maximum allowed size (proto-max-bulk-len)"));
    }
    let len = old.max(end);
    out.integer(len);
    db.grow(key, len - old, Edit::StringWrite { offset: start, bytes: patch.into() })
}
