//! The commands of sorted sets.

pub mod add;
pub mod combine;
pub mod range;

use std::ops::Range;

use super::blocking::{Wait, pop_first};
use super::sample::{self, Sample};
use super::{Context, LockedSlot, Reader, Refusal, Result, Writer, scan};
use crate::command::args::{self, Args, Keyword, MultiPop};
use crate::resp::Reply;
use crate::resp::number::format_float;
use crate::value::{Edit, Score, SortedSet};

/// The end of a sorted set that a command starts from.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum End {
    Min,
    Max,
}

impl End {
    fn parse(word: &[u8]) -> Result<Self> {
        match Keyword::new(word).as_str() {
            "min" => Ok(Self::Min),
            "max" => Ok(Self::Max),
            _ => Err(Refusal::SYNTAX),
        }
    }

    fn pop(self, db: &mut Writer, key: &[u8], ranks: Range<usize>) {
        db.notes.event = Some(if self == Self::Min { "zpopmin" } else { "zpopmax" });
        discard(db, key, ranks);
    }

    /// Narrows `ranks` to at most `take`, after leaving out `skip` at this end.
    fn narrow(self, ranks: Range<usize>, skip: usize, take: usize) -> Range<usize> {
        let skip = skip.min(ranks.len());
        let take = take.min(ranks.len() - skip);
        let start = if self == Self::Min { ranks.start + skip } else { ranks.end - skip - take };
        start..start + take
    }

    /// The members of these ranks, starting from this end.
    fn walk(
        self,
        set: &SortedSet,
        ranks: Range<usize>,
    ) -> impl ExactSizeIterator<Item = Scored<'_>> {
        let mut members = set.range(ranks);
        (0..members.len()).map(move |_| {
            if self == Self::Min { members.next() } else { members.next_back() }.unwrap_or_default()
        })
    }
}

type Scored<'a> = (&'a [u8], Score);

fn sorted<'a>(db: &'a dyn Reader, key: &[u8]) -> Result<&'a SortedSet> {
    db.collection(key)
}

fn write_score(out: &mut Reply, score: Option<Score>) {
    match score {
        Some(score) => out.float(score.get()),
        None => out.null(),
    }
}

fn write_scored(out: &mut Reply, (member, score): Scored) {
    out.bulk(member);
    out.float(score.get());
}

fn write_members<'a>(
    out: &mut Reply,
    members: impl ExactSizeIterator<Item = Scored<'a>>,
    with_scores: bool,
) {
    match with_scores {
        true => out.pairs(members, |out, score| out.float(score.get())),
        false => out.bulks(members.map(|(member, _)| member)),
    }
}

pub fn zcard(db: &dyn Reader, args: Args, out: &mut Reply) -> Result {
    sorted(db, args[1]).map(|set| out.integer(set.len()))
}

pub fn zscore(db: &dyn Reader, args: Args, out: &mut Reply) -> Result {
    let set = sorted(db, args[1])?;
    args[2..].iter().for_each(|member| write_score(out, set.score(member)));
    Ok(())
}

pub fn zmscore(db: &dyn Reader, args: Args, out: &mut Reply) -> Result {
    out.array(args.len() - 2);
    zscore(db, args, out)
}

pub fn rank(db: &dyn Reader, args: Args, out: &mut Reply, end: End) -> Result {
    let with_score = match args[3..] {
        [] => false,
        [word] if word.eq_ignore_ascii_case(b"withscore") => true,
        [_] => return Err(Refusal::SYNTAX),
        _ => return Err(Refusal::arity(&args::name(args))),
    };
    let set = sorted(db, args[1])?;
    match set.rank(args[2]).map(|rank| if end == End::Min { rank } else { set.len() - 1 - rank }) {
        Some(rank) if with_score => {
            out.array(2);
            out.integer(rank);
            write_score(out, set.score(args[2]));
        }
        Some(rank) => out.integer(rank),
        None if with_score => out.null_array(),
        None => out.null(),
    }
    Ok(())
}

pub fn zrandmember(db: &dyn Reader, args: Args, out: &mut Reply) -> Result {
    let sample = Sample::parse(args, "withscores")?;
    sorted(db, args[1]).map(|set| match sample {
        Some(sample) => {
            let drawn = sample.draw(set.len(), |position| set.at(position));
            write_members(out, drawn.into_iter(), sample.paired);
        }
        None => out.optional(set.at(sample::one(set.len())).map(|(member, _)| member)),
    })
}

pub fn zscan(db: &dyn Reader, args: Args, out: &mut Reply) -> Result {
    let set = (scan::cursor(args[2])?, sorted(db, args[1])?).1;
    scan::members(args, out, set.len(), |position| {
        set.at(position).map(|(member, score)| (member, Some(format_float(score.get()))))
    })
}

pub fn zrem(db: &mut Writer, args: Args, out: &mut Reply) -> Result {
    let set = sorted(db, args[1])?;
    let members = args::distinct(&args[2..], |member| set.score(member).is_some());
    out.integer(members.len());
    if !members.is_empty() {
        db.shrink(args[1], Edit::SortedSetRemove(members));
    }
    Ok(())
}

pub fn pop(db: &mut Writer, args: Args, out: &mut Reply, end: End) -> Result {
    if args.len() > 3 {
        return Err(Refusal::SYNTAX);
    }
    let count = args.get(2).map(|word| args::count(word)).transpose()?;
    let set = sorted(db, args[1])?;
    let ranks = end.narrow(0..set.len(), 0, count.unwrap_or(1));
    if count.is_some() {
        write_members(out, end.walk(set, ranks.clone()), true);
    } else {
        out.array(2 * ranks.len());
        end.walk(set, ranks.clone()).for_each(|scored| write_scored(out, scored));
    }
    end.pop(db, args[1], ranks);
    Ok(())
}

pub fn zmpop(db: &mut Writer, args: Args, out: &mut Reply) -> Result {
    pop_many(db, MultiPop::parse(args, End::parse)?, out)
}

pub fn bzmpop(cx: &mut Context, locked: &mut LockedSlot, args: Args, out: &mut Reply) -> Result {
    let pop = MultiPop::parse(&args[1..], End::parse)?;
    Wait::new(pop.keys, "zset", args[1])?
        .or_pop((cx, locked, args), out, |db, out| pop_many(db, pop, out))
}

pub fn blocking_pop(
    cx: &mut Context,
    locked: &mut LockedSlot,
    args: Args,
    out: &mut Reply,
    end: End,
) -> Result {
    pop_first((cx, locked, args), "zset", out, |db, key, out| {
        let set = sorted(db, key)?;
        let ranks = end.narrow(0..set.len(), 0, 1);
        out.array(1 + 2 * ranks.len());
        out.bulk(key);
        end.walk(set, ranks.clone()).for_each(|scored| write_scored(out, scored));
        end.pop(db, key, ranks);
        Ok(())
    })
}

fn pop_many(
    db: &mut Writer,
    MultiPop { keys, end, count }: MultiPop<End>,
    out: &mut Reply,
) -> Result {
    for key in keys {
        let set = sorted(db, key)?;
        let ranks = end.narrow(0..set.len(), 0, count);
        if !ranks.is_empty() {
            out.array(2);
            out.bulk(key);
            out.array(ranks.len());
            for scored in end.walk(set, ranks.clone()) {
                out.array(2);
                write_scored(out, scored);
            }
            end.pop(db, key, ranks);
            return Ok(());
        }
    }
    out.null_array();
    Ok(())
}

fn discard(db: &mut Writer, key: &[u8], ranks: Range<usize>) {
    if !ranks.is_empty() {
        db.shrink(key, Edit::SortedSetRemoveRanks(ranks));
    }
}
