//! The commands of sets.

use foldhash::HashSet;

use super::sample::{self, Sample};
use super::{Reader, Refusal, Result, Writer, refusal, scan};
use crate::command::args::{self, Args, Options};
use crate::resp::Reply;
use crate::value::{Bytes, Edit, Set, weight_of_elements};

/// A way to combine sets, sorted or not.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Operation {
    Union,
    Intersection,
    Difference,
}

fn set<'a>(db: &'a dyn Reader, key: &[u8]) -> Result<&'a Set> {
    db.collection(key)
}

fn write_set(out: &mut Reply, members: impl ExactSizeIterator<Item: AsRef<[u8]>>) {
    out.set(members.len());
    members.for_each(|member| out.bulk(member));
}

pub fn scard(db: &dyn Reader, args: Args, out: &mut Reply) -> Result {
    set(db, args[1]).map(|set| out.integer(set.len()))
}

pub fn smembers(db: &dyn Reader, args: Args, out: &mut Reply) -> Result {
    set(db, args[1]).map(|set| write_set(out, set.iter()))
}

pub fn sismember(db: &dyn Reader, args: Args, out: &mut Reply) -> Result {
    set(db, args[1]).map(|set| args[2..].iter().for_each(|member| out.flag(set.contains(member))))
}

pub fn smismember(db: &dyn Reader, args: Args, out: &mut Reply) -> Result {
    out.array(args.len() - 2);
    sismember(db, args, out)
}

pub fn srandmember(db: &dyn Reader, args: Args, out: &mut Reply) -> Result {
    if args.len() > 3 {
        return Err(Refusal::SYNTAX);
    }
    let sample = Sample::parse(args, "")?;
    set(db, args[1]).map(|set| match sample {
        Some(sample) => out.bulks(sample.draw(set.len(), |position| set.at(position))),
        None => out.optional(set.at(sample::one(set.len()))),
    })
}

pub fn sscan(db: &dyn Reader, args: Args, out: &mut Reply) -> Result {
    let set = (scan::cursor(args[2])?, set(db, args[1])?).1;
    scan::members(args, out, set.len(), |position| Some((set.at(position)?, None::<&[u8]>)))
}

pub fn sadd(db: &mut Writer, args: Args, out: &mut Reply) -> Result {
    add(db, args[1], &args[2..]).map(|added| out.integer(added))
}

pub fn srem(db: &mut Writer, args: Args, out: &mut Reply) -> Result {
    let set = set(db, args[1])?;
    let members = args::distinct(&args[2..], |member| set.contains(member));
    out.integer(members.len());
    discard(db, args[1], members);
    Ok(())
}

pub fn spop(db: &mut Writer, args: Args, out: &mut Reply) -> Result {
    if args.len() > 3 {
        return Err(Refusal::SYNTAX);
    }
    let count = args.get(2).map(|word| args::count(word)).transpose()?;
    let set = set(db, args[1])?;
    let positions = sample::distinct(set.len(), count.unwrap_or(1));
    let members: Box<[Bytes]> =
        positions.filter_map(|position| set.at(position).map(Box::from)).collect();
    match count {
        Some(_) => write_set(out, members.iter()),
        None => out.optional(members.first()),
    }
    discard(db, args[1], members);
    Ok(())
}

pub fn smove(db: &mut Writer, args: Args, out: &mut Reply) -> Result {
    let source = set(db, args[1])?;
    if !source.is_empty() {
        set(db, args[2])?;
    }
    let found = source.contains(args[3]);
    out.flag(found);
    if found && args[1] != args[2] {
        add(db, args[2], &args[3..])?;
        discard(db, args[1], args::owned(&args[3..]));
    }
    Ok(())
}

pub fn combine(db: &dyn Reader, args: Args, out: &mut Reply, operation: Operation) -> Result {
    combination(db, &args[1..], operation).map(|set| write_set(out, set.iter()))
}

pub fn store(db: &mut Writer, args: Args, out: &mut Reply, operation: Operation) -> Result {
    let set = combination(db, &args[2..], operation)?;
    out.integer(set.len());
    db.replace(args[1], set)
}

pub fn sintercard(db: &dyn Reader, args: Args, out: &mut Reply) -> Result {
    let count = args::at_least(1, args[1], "numkeys should be greater than 0")?;
    let Some((keys, options)) = args[2..].split_at_checked(count) else {
        return Err(refusal!("Number of keys can't be greater than number of args"));
    };
    let limit = cardinality_limit(options)?;
    out.integer(intersection(sets(db, keys)?).take(limit).count());
    Ok(())
}

/// Reads the options of `SINTERCARD` and `ZINTERCARD`.
pub fn cardinality_limit(words: Args) -> Result<usize> {
    let (mut options, mut limit) = (Options(words), 0);
    while let Some(option) = options.keyword() {
        match option.as_str() {
            "limit" => limit = args::at_least(0, options.value()?, "LIMIT can't be negative")?,
            _ => return Err(Refusal::SYNTAX),
        }
    }
    Ok(args::zero_is_all(limit))
}

fn sets<'a>(db: &'a dyn Reader, keys: Args) -> Result<Vec<&'a Set>> {
    keys.iter().map(|key| set(db, key)).collect()
}

fn combination(db: &dyn Reader, keys: Args, operation: Operation) -> Result<Set> {
    let sets = sets(db, keys)?;
    Ok(match operation {
        Operation::Union => sets.iter().flat_map(|set| set.iter()).collect(),
        Operation::Intersection => intersection(sets).collect(),
        Operation::Difference => {
            let others =
                sets[1..].iter().map(|set| (set.len(), set.iter(), |it: &[u8]| set.contains(it)));
            let is_excluded = in_any(sets[0].len(), others);
            sets[0].iter().filter(|member| !is_excluded(member)).collect()
        }
    })
}

/// A test of whether one of some sets has a member, to be made `lookups` times. Each set comes as
/// its size, its members and its own test. Those that are smaller than `lookups` are merged, so no
/// set costs more than the lesser of the two.
pub fn in_any<'a, Members: Iterator<Item = &'a [u8]>, Test: Fn(&[u8]) -> bool>(
    lookups: usize,
    sets: impl Iterator<Item = (usize, Members, Test)>,
) -> impl Fn(&[u8]) -> bool {
    let (mut merged, mut large) = (HashSet::default(), Vec::new());
    for (len, members, contains) in sets {
        if len < lookups { merged.extend(members) } else { large.push(contains) }
    }
    move |member| merged.contains(member) || large.iter().any(|contains| contains(member))
}

fn intersection(mut sets: Vec<&Set>) -> impl Iterator<Item = &[u8]> {
    sets.sort_by_key(|set| set.len());
    let smallest = sets.remove(0);
    smallest.iter().filter(move |member| sets.iter().all(|set| set.contains(member)))
}

/// Adds members, and returns how many were new.
fn add(db: &mut Writer, key: &[u8], members: Args) -> Result<usize> {
    let set = set(db, key)?;
    let new = args::distinct(members, |member| !set.contains(member));
    let count = new.len();
    if count > 0 {
        db.grow(key, weight_of_elements(&new), Edit::SetAdd(new))?;
    }
    Ok(count)
}

fn discard(db: &mut Writer, key: &[u8], members: Box<[Bytes]>) {
    if !members.is_empty() {
        db.shrink(key, Edit::SetRemove(members));
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use super::*;

    #[test]
    fn many_tiny_sets_are_not_asked_about_every_member() {
        let (members, asked) = (Vec::from_iter((0..200_u8).map(|it| [it])), &Cell::new(0));
        let sets = members[..100].chunks(1).chain([&members[50..]]).map(|set| {
            let contains = move |member: &[u8]| {
                asked.set(asked.get() + 1);
                set.iter().any(|it| it == member)
            };
            (set.len(), set.iter().map(|it| &it[..]), contains)
        });
        let is_in_any = in_any(100, sets);
        assert_eq!([0, 150, 250].map(|it| is_in_any(&[it])), [true, true, false]);
        assert_eq!(asked.get(), 2);
    }
}
