//! The commands of lists.

use super::blocking::{Wait, pop_first};
use super::{Context, LockedSlot, Reader, Refusal, Result, Writer, refusal};
use crate::command::args::{self, Args, Keyword, MultiPop, Options};
use crate::resp::Reply;
use crate::value::{Bytes, Edit, End, List, weight_of_elements};

impl End {
    fn parse(word: &[u8]) -> Result<Self> {
        match Keyword::new(word).as_str() {
            "left" => Ok(Self::Left),
            "right" => Ok(Self::Right),
            _ => Err(Refusal::SYNTAX),
        }
    }

    /// The elements of a list with their indexes, starting from this end.
    fn walk(self, list: &List) -> impl ExactSizeIterator<Item = (usize, &[u8])> {
        (0..list.len()).map(move |step| {
            let index = if self == Self::Left { step } else { list.len() - 1 - step };
            (index, list.get(index).unwrap_or_default())
        })
    }

    /// The end that a signed count or rank starts from.
    fn of_sign(number: i64) -> Self {
        if number < 0 { Self::Right } else { Self::Left }
    }
}

fn list<'a>(db: &'a dyn Reader, key: &[u8]) -> Result<&'a List> {
    db.collection(key)
}

/// The index that `word` spells, where -1 is the last, if the list has it.
fn index(word: &[u8], list: &List) -> Result<Option<usize>> {
    let index = args::integer(word)?;
    Ok(args::span(index, index, list.len()).next())
}

pub fn llen(db: &dyn Reader, args: Args, out: &mut Reply) -> Result {
    list(db, args[1]).map(|list| out.integer(list.len()))
}

pub fn lindex(db: &dyn Reader, args: Args, out: &mut Reply) -> Result {
    let list = list(db, args[1])?;
    let index = if list.is_empty() { None } else { index(args[2], list)? };
    out.optional(index.and_then(|index| list.get(index)));
    Ok(())
}

pub fn lrange(db: &dyn Reader, args: Args, out: &mut Reply) -> Result {
    let (first, last) = (args::integer(args[2])?, args::integer(args[3])?);
    list(db, args[1]).map(|list| out.bulks(list.range(args::span(first, last, list.len()))))
}

pub fn lpos(db: &dyn Reader, args: Args, out: &mut Reply) -> Result {
    let (mut rank, mut count, mut reach, mut options) = (1, None, 0, Options(&args[3..]));
    while let Some(option) = options.keyword() {
        let value = options.value()?;
        match option.as_str() {
            "rank" => rank = args::symmetric_integer(value)?,
            "count" => count = Some(args::at_least(0, value, "COUNT can't be negative")?),
            "maxlen" => reach = args::at_least(0, value, "MAXLEN can't be negative")?,
            _ => return Err(Refusal::SYNTAX),
        }
        if rank == 0 {
            return Err(refusal!(
                "RANK can't be zero: use 1 to start from the first match, 2 from the second ... \
                 or use negative to start from the end of the list"
            ));
        }
    }
    let reached = End::of_sign(rank).walk(list(db, args[1])?).take(args::zero_is_all(reach));
    let matches = reached.filter(|(_, element)| *element == args[2]).skip(args::saturate(rank) - 1);
    let matches: Vec<_> = matches.take(count.map_or(1, args::zero_is_all)).collect();
    match count {
        Some(_) => out.array(matches.len()),
        None if matches.is_empty() => out.null(),
        None => {}
    }
    matches.iter().for_each(|(index, _)| out.integer(*index));
    Ok(())
}

pub fn push(db: &mut Writer, args: Args, out: &mut Reply, end: End) -> Result {
    out.integer(list(db, args[1])?.len() + args.len() - 2);
    add(db, args[1], end, args::owned(&args[2..]))
}

pub fn pushx(db: &mut Writer, args: Args, out: &mut Reply, end: End) -> Result {
    if db.contains(args[1]) { push(db, args, out, end) } else { llen(db, args, out) }
}

pub fn pop(db: &mut Writer, args: Args, out: &mut Reply, end: End) -> Result {
    if args.len() > 3 {
        return Err(Refusal::arity(&args::name(args)));
    }
    let count = args.get(2).map(|word| args::count(word)).transpose()?;
    let list = list(db, args[1])?;
    let mut elements = end.walk(list).map(|(_, element)| element);
    match count {
        None => out.optional(elements.next()),
        Some(_) if list.is_empty() => out.null_array(),
        Some(count) => out.bulks(elements.by_ref().take(count)),
    }
    drop(elements);
    discard(db, args[1], end, count.unwrap_or(1));
    Ok(())
}

pub fn lmpop(db: &mut Writer, args: Args, out: &mut Reply) -> Result {
    pop_many(db, MultiPop::parse(args, End::parse)?, out)
}

pub fn blmpop(cx: &mut Context, locked: &mut LockedSlot, args: Args, out: &mut Reply) -> Result {
    let pop = MultiPop::parse(&args[1..], End::parse)?;
    Wait::new(pop.keys, "list", args[1])?
        .or_pop((cx, locked, args), out, |db, out| pop_many(db, pop, out))
}

pub fn blocking_pop(
    cx: &mut Context,
    locked: &mut LockedSlot,
    args: Args,
    out: &mut Reply,
    end: End,
) -> Result {
    pop_first((cx, locked, args), "list", out, |db, key, out| {
        out.array(2);
        out.bulk(key);
        pop(db, &[args[0], key], out, end)
    })
}

/// `BLMOVE`, and `BRPOPLPUSH`, which names no ends.
pub fn blmove(cx: &mut Context, locked: &mut LockedSlot, args: Args, out: &mut Reply) -> Result {
    let (from, to) = match args[3..] {
        [from, to, _] => (End::parse(from)?, End::parse(to)?),
        _ => (End::Right, End::Left),
    };
    let wait = Wait::new(&args[1..2], "list", args[args.len() - 1])?;
    wait.or_pop((cx, locked, args), out, |db, out| transfer(db, args, out, from, to))
}

fn pop_many(
    db: &mut Writer,
    MultiPop { keys, end, count }: MultiPop<End>,
    out: &mut Reply,
) -> Result {
    for key in keys {
        let list = list(db, key)?;
        if !list.is_empty() {
            out.array(2);
            out.bulk(key);
            out.bulks(end.walk(list).take(count).map(|(_, element)| element));
            discard(db, key, end, count);
            return Ok(());
        }
    }
    out.null_array();
    Ok(())
}

pub fn lmove(db: &mut Writer, args: Args, out: &mut Reply) -> Result {
    transfer(db, args, out, End::parse(args[3])?, End::parse(args[4])?)
}

pub fn transfer(db: &mut Writer, args: Args, out: &mut Reply, from: End, to: End) -> Result {
    let element = from.walk(list(db, args[1])?).next().map(|(_, element)| element);
    out.optional(element);
    if let Some(element) = element {
        list(db, args[2])?;
        add(db, args[2], to, [element.into()].into())?;
        discard(db, args[1], from, 1);
    }
    Ok(())
}

pub fn lset(db: &mut Writer, args: Args, out: &mut Reply) -> Result {
    let list = list(db, args[1])?;
    if list.is_empty() {
        return Err(Refusal::NO_SUCH_KEY);
    }
    let index = index(args[2], list)?.ok_or_else(|| refusal!("index out of range"))?;
    let growth = args[3].len().saturating_sub(list.get(index).unwrap_or_default().len());
    out.ok();
    db.grow(args[1], growth, Edit::ListSet { index, element: args[3].into() })
}

pub fn linsert(db: &mut Writer, args: Args, out: &mut Reply) -> Result {
    let offset = match Keyword::new(args[2]).as_str() {
        "before" => 0,
        "after" => 1,
        _ => return Err(Refusal::SYNTAX),
    };
    let list = list(db, args[1])?;
    let Some(pivot) = list.iter().position(|element| element == args[3]) else {
        out.integer(if list.is_empty() { 0 } else { -1 });
        return Ok(());
    };
    out.integer(list.len() + 1);
    let edit = Edit::ListInsert { index: pivot + offset, element: args[4].into() };
    db.grow(args[1], weight_of_elements([args[4]]), edit)
}

pub fn lrem(db: &mut Writer, args: Args, out: &mut Reply) -> Result {
    let count = args::integer(args[2])?;
    let elements = End::of_sign(count).walk(list(db, args[1])?);
    let matches = elements.filter_map(|(index, element)| (element == args[3]).then_some(index));
    let mut indexes: Vec<_> = matches.take(args::zero_is_all(args::saturate(count))).collect();
    indexes.sort_unstable();
    out.integer(indexes.len());
    if !indexes.is_empty() {
        db.shrink(args[1], Edit::ListRemove(indexes.into()));
    }
    Ok(())
}

pub fn ltrim(db: &mut Writer, args: Args, out: &mut Reply) -> Result {
    let (first, last) = (args::integer(args[2])?, args::integer(args[3])?);
    let keep = args::span(first, last, list(db, args[1])?.len());
    db.shrink(args[1], Edit::ListTrim(keep));
    out.ok();
    Ok(())
}

fn add(db: &mut Writer, key: &[u8], end: End, elements: Box<[Bytes]>) -> Result {
    db.grow(key, weight_of_elements(&elements), Edit::ListPush { end, elements })
}

fn discard(db: &mut Writer, key: &[u8], end: End, count: usize) {
    if count > 0 {
        db.shrink(key, Edit::ListPop { end, count });
    }
}
