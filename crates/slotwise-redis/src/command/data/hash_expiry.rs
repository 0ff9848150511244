//! The commands on the deadlines of a hash's fields.

use foldhash::HashMap;

use super::expiry::{Condition, Time};
use super::hash::{fresh, store};
use super::string::Lifetime;
use super::{Reader, Refusal, Result, Writer, refusal};
use crate::command::args::{self, Args, Options};
use crate::resp::Reply;
use crate::value::{Bytes, Edit, weight_of_elements};

const NO_FIELD: i64 = -2;
const NO_DEADLINE: i64 = -1;

fn miscounted() -> Refusal {
    refusal!("numfields should be greater than 0 and match the provided number of fields")
}

/// The words after a count, which must be that many fields of `width` words each.
fn counted<'a>(words: Args<'a>, width: i64) -> Result<Args<'a>> {
    let (count, fields) = words.split_first().ok_or_else(miscounted)?;
    let is_right = args::integer(count)?.checked_mul(width) == Some(fields.len() as i64);
    (is_right && !fields.is_empty()).then_some(fields).ok_or_else(miscounted)
}

/// The options before `FIELDS`, and the words after it.
fn split_options<'a>(words: Args<'a>) -> Result<(Args<'a>, Args<'a>)> {
    let at = words[..words.len() - 1].iter().position(|word| word.eq_ignore_ascii_case(b"fields"));
    at.map(|at| (&words[..at], &words[at + 1..])).ok_or_else(miscounted)
}

/// Gives fields a deadline, which removes them if it has passed, or takes theirs away.
fn set_deadline(
    db: &mut Writer,
    key: &[u8],
    fields: Box<[Bytes]>,
    deadline: Option<i64>,
) -> Result {
    match deadline {
        _ if fields.is_empty() => {}
        Some(deadline) if deadline <= db.now() => {
            db.notes.event = Some("hexpired");
            db.shrink(key, Edit::HashRemove(fields));
        }
        Some(at) => {
            return db.grow(
                key,
                weight_of_elements(&fields),
                Edit::HashExpire { deadline: Some(at as u64), fields },
            );
        }
        None => db.shrink(key, Edit::HashExpire { deadline: None, fields }),
    }
    Ok(())
}

pub fn expire(db: &mut Writer, args: Args, out: &mut Reply, time: Time) -> Result {
    let (options, rest) = split_options(&args[3..])?;
    let (condition, fields) = (Condition::parse(options)?, counted(rest, 1)?);
    let (new, now) = (time.field_deadline(args[2], db, args)?, db.now());
    let (hash, mut changed) = (fresh(db, args)?, HashMap::default());
    out.array(fields.len());
    for &field in fields {
        let old = changed.get(field).copied().or(hash.deadline(field).map(|it| it as i64));
        out.integer(match hash.get(field) {
            Some(_) if old.is_some_and(|old| old <= now) => NO_FIELD,
            Some(_) if !condition.allows(old, new) => 0,
            Some(_) => {
                changed.insert(field, new);
                if new <= now { 2 } else { 1 }
            }
            None => NO_FIELD,
        });
    }
    set_deadline(
        db,
        args[1],
        args::distinct(fields, |field| changed.contains_key(field)),
        Some(new),
    )
}

pub fn hpersist(db: &mut Writer, args: Args, out: &mut Reply) -> Result {
    let fields = counted(&args[3..], 1)?;
    let (hash, mut done) = (fresh(db, args)?, foldhash::HashSet::default());
    out.array(fields.len());
    for &field in fields {
        out.integer(match hash.get(field) {
            Some(_) if hash.deadline(field).is_some() && done.insert(field) => 1,
            Some(_) => NO_DEADLINE,
            None => NO_FIELD,
        });
    }
    set_deadline(db, args[1], args::distinct(fields, |field| done.contains(field)), None)
}

pub fn ttl(db: &dyn Reader, args: Args, out: &mut Reply, time: Time) -> Result {
    args::integer(args[3])?;
    let (fields, hash) = (counted(&args[3..], 1).map_err(|_| Refusal::SYNTAX)?, db.hash(args[1])?);
    out.array(fields.len());
    for field in fields {
        let left = hash.deadline(field).map(|deadline| time.show(deadline as i64, db));
        out.integer(left.unwrap_or(if hash.get(field).is_some() { NO_DEADLINE } else { NO_FIELD }));
    }
    Ok(())
}

pub fn hgetdel(db: &mut Writer, args: Args, out: &mut Reply) -> Result {
    let fields = counted(&args[3..], 1)?;
    let (hash, mut taken) = (fresh(db, args)?, foldhash::HashSet::default());
    out.array(fields.len());
    fields.iter().for_each(|&field| out.optional(hash.get(field).filter(|_| taken.insert(field))));
    if !taken.is_empty() {
        db.shrink(args[1], Edit::HashRemove(args::distinct(fields, |field| taken.contains(field))));
    }
    Ok(())
}

pub fn hgetex(db: &mut Writer, args: Args, out: &mut Reply) -> Result {
    let (options, rest) = split_options(&args[2..])?;
    let (mut options, mut lifetime) = (Options(options), Lifetime::Default);
    while let Some(option) = options.keyword() {
        lifetime.read(option.as_str(), "persist", &mut options)?;
    }
    let fields = counted(rest, 1)?;
    fresh(db, args)?;
    let deadline = if let Lifetime::Given(time, word) = lifetime {
        Some(time.field_deadline(word, db, args)?)
    } else {
        None
    };
    let (hash, mut taken) = (db.reader().hash(args[1])?, foldhash::HashSet::default());
    let removes = deadline.is_some_and(|deadline| deadline <= db.now());
    out.array(fields.len());
    fields.iter().for_each(|&field| {
        out.optional(hash.get(field).filter(|_| !removes || taken.insert(field)))
    });
    let changed = args::distinct(fields, |field| match lifetime {
        Lifetime::Default => false,
        Lifetime::Opposite => hash.deadline(field).is_some(),
        Lifetime::Given(..) => hash.get(field).is_some(),
    });
    set_deadline(db, args[1], changed, deadline)
}

pub fn hsetex(db: &mut Writer, args: Args, out: &mut Reply) -> Result {
    let (options, rest) = split_options(&args[2..])?;
    let (mut options, mut lifetime, mut key_exists, mut fields_exist) =
        (Options(options), Lifetime::Default, None, None);
    while let Some(option) = options.keyword() {
        match option.as_str() {
            "nx" if key_exists != Some(true) => key_exists = Some(false),
            "xx" if key_exists != Some(false) => key_exists = Some(true),
            "fnx" if fields_exist != Some(true) => fields_exist = Some(false),
            "fxx" if fields_exist != Some(false) => fields_exist = Some(true),
            other => lifetime.read(other, "keepttl", &mut options)?,
        }
    }
    let words = counted(rest, 2)?;
    let (fields, hash) = (Vec::from_iter(words.iter().copied().step_by(2)), fresh(db, args)?);
    let is_key_right = key_exists.is_none_or(|exists| exists != hash.is_empty());
    let allowed = is_key_right
        && fields_exist.is_none_or(|exist| fields.iter().all(|it| hash.get(it).is_some() == exist));
    let deadline = match lifetime {
        Lifetime::Given(time, word) if is_key_right => Some(time.field_deadline(word, db, args)?),
        _ => None,
    };
    out.flag(allowed);
    if !allowed {
        return Ok(());
    }
    store(
        db,
        args[1],
        words,
        if matches!(lifetime, Lifetime::Opposite) { Edit::HashReplace } else { Edit::HashSet },
    )?;
    deadline
        .map_or(Ok(()), |_| set_deadline(db, args[1], args::distinct(&fields, |_| true), deadline))
}
