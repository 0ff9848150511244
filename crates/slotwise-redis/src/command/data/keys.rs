//! The commands that take a key of any type.

use slotwise_core::ErrorKind;
use slotwise_core::raw::payload;

use super::{Context, Reader, Refusal, Result, Writer, refusal};
use crate::command::args::{self, Args, Options};
use crate::resp::Reply;
use crate::{Rdb, Value};

pub fn exists(db: &dyn Reader, args: Args, out: &mut Reply) -> Result {
    out.integer(args[1..].iter().filter(|key| db.contains(key)).count());
    Ok(())
}

pub fn touch(db: &dyn Reader, args: Args, out: &mut Reply) -> Result {
    out.integer(args[1..].iter().filter_map(|key| db.value(key)).count());
    Ok(())
}

pub fn type_of(db: &dyn Reader, args: Args, out: &mut Reply) -> Result {
    out.status(db.type_name(args[1]).unwrap_or("none"));
    Ok(())
}

pub fn memory_usage(db: &dyn Reader, args: Args, out: &mut Reply) -> Result {
    let mut options = Options(&args[3..]);
    while let Some(option) = options.keyword() {
        // Weights are kept up to date, so there is nothing to sample.
        if option.as_str() != "samples" || args::integer(options.value()?)? < 0 {
            return Err(Refusal::SYNTAX);
        }
    }
    match db.value(args[2]) {
        Some(value) => out.integer(args[2].len() + size_of::<Value>() + value.weight()),
        None => out.null(),
    }
    Ok(())
}

pub fn del(db: &mut Writer, args: Args, out: &mut Reply) -> Result {
    out.integer(args[1..].iter().filter(|key| db.remove(key)).count());
    Ok(())
}

pub fn rename(db: &mut Writer, args: Args, out: &mut Reply) -> Result {
    if !db.contains(args[1]) {
        return Err(Refusal::NO_SUCH_KEY);
    }
    out.ok();
    if args[1] == args[2] { Ok(()) } else { db.rename(args[1], args[2]) }
}

pub fn renamenx(db: &mut Writer, args: Args, out: &mut Reply) -> Result {
    if !db.contains(args[1]) {
        return Err(Refusal::NO_SUCH_KEY);
    }
    let vacant = !db.contains(args[2]);
    out.flag(vacant);
    if vacant { db.rename(args[1], args[2]) } else { Ok(()) }
}

pub fn copy(db: &mut Writer, args: Args, out: &mut Reply) -> Result {
    let (mut options, mut replace, mut database) = (Options(&args[3..]), false, 0);
    while let Some(option) = options.keyword() {
        match option.as_str() {
            "replace" => replace = true,
            "db" => database = args::int32(options.value()?)?,
            _ => return Err(Refusal::SYNTAX),
        }
        if database != 0 {
            return Err(Refusal::NO_SUCH_DATABASE);
        }
    }
    if args[1] == args[2] {
        return Err(refusal!("source and destination objects are the same"));
    }
    let value = db.value(args[1]).filter(|_| replace || !db.contains(args[2])).cloned();
    out.flag(value.is_some());
    value.map_or(Ok(()), |value| db.insert_copy(args[2], value, db.deadline(args[1])))
}

/// There is one database, so it has nowhere to go.
pub fn move_key(_: &mut Writer, args: Args, _: &mut Reply) -> Result {
    let is_same = args::int32(args[2])? == 0;
    Err(if is_same {
        refusal!("source and destination objects are the same")
    } else {
        Refusal::NO_SUCH_DATABASE
    })
}

pub fn swapdb(_: &mut Context, _: Args, _: &mut Reply) -> Result {
    Err(refusal!("SWAPDB is not allowed in cluster mode"))
}

pub fn dump(db: &dyn Reader, args: Args, out: &mut Reply) -> Result {
    let mut bytes = Vec::new();
    let written = db.value(args[1]).map(|value| payload::write(&Rdb, value, &mut bytes));
    out.optional(written.transpose()?.map(|()| bytes));
    Ok(())
}

pub fn restore(db: &mut Writer, args: Args, out: &mut Reply) -> Result {
    let (mut options, mut replace, mut absolute) = (Options(&args[4..]), false, false);
    // These two tune Redis's eviction. They are checked as it checks them, and have no effect.
    let (mut idle, mut frequency) = (None, None);
    while let Some(option) = options.keyword() {
        match option.as_str() {
            "replace" => replace = true,
            "absttl" => absolute = true,
            "idletime" if frequency.is_none() => idle = Some(args::integer(options.value()?)?),
            "freq" if idle.is_none() => frequency = Some(args::integer(options.value()?)?),
            _ => return Err(Refusal::SYNTAX),
        }
        if idle.is_some_and(i64::is_negative) {
            return Err(refusal!("Invalid IDLETIME value, must be >= 0"));
        }
        if frequency.is_some_and(|frequency| u8::try_from(frequency).is_err()) {
            return Err(refusal!("Invalid FREQ value, must be >= 0 and <= 255"));
        }
    }
    if !replace && db.contains(args[1]) {
        return Err(Refusal::BUSY_KEY);
    }
    let deadline = match args::integer(args[2])? {
        ..0 => return Err(refusal!("Invalid TTL value, must be >= 0")),
        0 => None,
        millis => Some(if absolute { millis } else { millis.saturating_add(db.now()) }),
    };
    if payload::open(args[3]).is_err() {
        return Err(refusal!("DUMP payload version or checksum are wrong"));
    }
    let value = payload::read(&Rdb, args[3]).map_err(|error| match error.kind() {
        ErrorKind::Unsupported => refusal!("Bad data format: {error}"),
        _ => refusal!("Bad data format"),
    })?;
    out.ok();
    db.insert(args[1], value, deadline)
}
