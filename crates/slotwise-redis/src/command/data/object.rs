//! `OBJECT`.

use super::{Context, LockedSlot, Reader, Result, refusal};
use crate::Value;
use crate::command::args::Args;
use crate::host::{Number, Settings};
use crate::resp::Reply;
use crate::resp::number::parse_integer;

/// Each type has one layout here. This names the one in which Valkey would load the value.
pub fn encoding(cx: &mut Context, locked: &mut LockedSlot, args: Args, out: &mut Reply) -> Result {
    out.optional(
        locked.reader()?.value(args[2]).map(|value| encoding_of(value, &cx.host.settings)),
    );
    Ok(())
}

fn encoding_of(value: &Value, settings: &Settings) -> &'static str {
    let fits = |len: usize, (most, longest), mut words: Box<dyn Iterator<Item = &[u8]> + '_>| {
        len <= settings.size(most) && words.all(|word| word.len() <= settings.size(longest))
    };
    match value {
        Value::String(text) if parse_integer(text).is_some() => "int",
        Value::String(text) if text.len() <= 44 => "embstr",
        Value::String(_) => "raw",
        Value::Hash(hash) => {
            let (limits, words) = (
                (Number::HashEntries, Number::HashValue),
                hash.stored().iter().flat_map(<[_; 2]>::from),
            );
            let is_small = hash.earliest_deadline().is_none()
                && fits(hash.stored().len(), limits, Box::new(words));
            if is_small { "listpack" } else { "hashtable" }
        }
        Value::List(list) => {
            let size = settings[Number::ListSize];
            let (most, bytes) = if size < 0 {
                (usize::MAX, 2048 << size.unsigned_abs().min(5))
            } else {
                (size.max(1) as usize, 8192)
            };
            let mut sizes = list.iter().map(|element| element.len() + 2);
            if list.len() <= most && sizes.try_fold(bytes - 7, usize::checked_sub).is_some() {
                "listpack"
            } else {
                "quicklist"
            }
        }
        Value::Set(set)
            if set.len() <= settings.size(Number::IntsetEntries)
                && set.iter().all(|it| parse_integer(it).is_some()) =>
        {
            "intset"
        }
        Value::Set(set)
            if fits(set.len(), (Number::SetEntries, Number::SetValue), Box::new(set.iter())) =>
        {
            "listpack"
        }
        Value::Set(_) => "hashtable",
        Value::SortedSet(set) => {
            let limits = (Number::SortedSetEntries, Number::SortedSetValue);
            if fits(set.len(), limits, Box::new(set.iter().map(|it| it.0))) {
                "listpack"
            } else {
                "skiplist"
            }
        }
        Value::Stream(_) => "stream",
    }
}

/// No two keys share a value.
pub fn refcount(db: &dyn Reader, args: Args, out: &mut Reply) -> Result {
    if db.contains(args[2]) {
        out.integer(1)
    } else {
        out.null()
    }
    Ok(())
}

/// `IDLETIME` and `FREQ`.
pub fn untracked(db: &dyn Reader, args: Args, out: &mut Reply) -> Result {
    if db.contains(args[2]) {
        return Err(refusal!(
            "slotwise evicts without idle times and frequencies, so they are not tracked"
        ));
    }
    out.null();
    Ok(())
}
