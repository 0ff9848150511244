//! The commands of HyperLogLogs, which are strings.

mod sketch;

use sketch::{CACHE, Damaged, Registers, STALE, Sketch, estimate, no_registers};

use super::{Context, LockedSlot, Reader, Refusal, Result, Writer, quote, refusal};
use crate::command::args::{Args, Keyword};
use crate::resp::Reply;
use crate::value::Edit;

impl From<Damaged> for Refusal {
    fn from(_: Damaged) -> Self {
        Self::new("INVALIDOBJ Corrupted HLL object detected")
    }
}

fn sketch(db: &dyn Reader, key: &[u8]) -> Result<Option<Sketch>> {
    match db.string(key)? {
        Some(bytes) if !Sketch::is_one(bytes) => {
            Err(Refusal::new("WRONGTYPE Key is not a valid HyperLogLog string value."))
        }
        bytes => Ok(bytes.map(|bytes| Sketch(bytes.into()))),
    }
}

/// Also tells whether any of them is dense.
fn union(db: &dyn Reader, keys: Args) -> Result<(Registers, bool)> {
    let (mut registers, mut is_dense) = (no_registers(), false);
    for key in keys {
        if let Some(sketch) = sketch(db, key)? {
            sketch.merge_into(&mut registers)?;
            is_dense |= sketch.is_dense();
        }
    }
    Ok((registers, is_dense))
}

/// Of a dense one, replicas and the log get only the bytes that have changed.
fn save(db: &mut Writer, key: &[u8], mut new: Sketch) -> Result {
    new.mark_stale();
    let Some(old) = db.string(key)?.filter(|old| old.len() == new.0.len() && new.is_dense()) else {
        return db.update(key, new.0.into());
    };
    let differs = |at: &usize| old[*at] != new.0[*at];
    let (first, last) =
        ((CACHE.end..old.len()).find(differs), (CACHE.end..old.len()).rfind(differs));
    let header_differs = (0..CACHE.end).any(|at| differs(&at));
    let changed = first.zip(last).map_or(0..0, |(first, last)| first..last + 1);
    db.grow(key, 0, Edit::StringWrite { offset: changed.start, bytes: new.0[changed].into() })?;
    db.notes.event = None;
    if header_differs {
        db.grow(key, 0, Edit::StringWrite { offset: 0, bytes: new.0[..CACHE.end].into() })
    } else {
        Ok(())
    }
}

pub fn pfadd(db: &mut Writer, args: Args, out: &mut Reply) -> Result {
    let old = sketch(db, args[1])?;
    let (mut has_changed, mut sketch) = (old.is_none(), old.unwrap_or_else(Sketch::new));
    for element in &args[2..] {
        has_changed |= sketch.add(element, db.notes.tuning.sparse_hll_bytes)?;
    }
    out.flag(has_changed);
    if has_changed { save(db, args[1], sketch) } else { Ok(()) }
}

pub fn pfcount(_: &mut Context, locked: &mut LockedSlot, args: Args, out: &mut Reply) -> Result {
    count(locked, args, out)
}

pub fn count(locked: &mut LockedSlot, args: Args, out: &mut Reply) -> Result {
    let only = if args.len() == 2 { sketch(locked.reader()?, args[1])? } else { None };
    if let Some(cache) =
        only.as_ref().and_then(|it| it.0[CACHE].first_chunk()).filter(|it| it[7] & STALE == 0)
    {
        out.integer(u64::from_le_bytes(*cache));
        return Ok(());
    }
    let count = estimate(&union(locked.reader()?, &args[1..])?.0).min(i64::MAX as u64);
    out.integer(count);
    if let Some(db) = only.and(locked.writer().ok()) {
        // It is only a cache, so a full disk need not fail the count.
        _ = db.grow(
            args[1],
            0,
            Edit::StringWrite { offset: CACHE.start, bytes: count.to_le_bytes().into() },
        );
    }
    Ok(())
}

pub fn pfmerge(db: &mut Writer, args: Args, out: &mut Reply) -> Result {
    let ((registers, is_dense), mut merged) =
        (union(db, &args[1..])?, sketch(db, args[1])?.unwrap_or_else(Sketch::new));
    if is_dense {
        merged.make_dense()?;
    }
    for (index, value) in registers.into_iter().enumerate().filter(|it| it.1 > 0) {
        merged.raise(index, value, db.notes.tuning.sparse_hll_bytes)?;
    }
    out.ok();
    save(db, args[1], merged)
}

pub fn pfdebug(db: &mut Writer, args: Args, out: &mut Reply) -> Result {
    let mut sketch =
        sketch(db, args[2])?.ok_or_else(|| refusal!("The specified key does not exist"))?;
    let was_dense = sketch.is_dense();
    match Keyword::new(args[1]).as_str() {
        "encoding" => {
            out.status(if was_dense { "dense" } else { "sparse" });
            return Ok(());
        }
        "todense" => out.flag(!was_dense),
        "getreg" => {
            let registers = union(db, &args[2..])?.0;
            out.array(registers.len());
            registers.into_iter().for_each(|value| out.integer(value));
        }
        _ => return Err(refusal!("Unknown PFDEBUG subcommand '{}'", quote(args[1]))),
    }
    sketch.make_dense()?;
    if was_dense { Ok(()) } else { db.update(args[2], sketch.0.into()) }
}
