//! The commands that take a range of a sorted set: by rank, by score or by member.

use std::ops::Range;

use super::{End, discard, sorted, write_members};
use crate::command::args::{self, Args, Options};
use crate::command::{Reader, Refusal, Result, Writer, refusal};
use crate::resp::Reply;
use crate::resp::number::parse_rounded_float;
use crate::value::SortedSet;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum By {
    Rank,
    Score,
    Lex,
}

enum Interval<'a> {
    Ranks(i64, i64),
    Scores(Cut<f64>, Cut<f64>),
    Members(Cut<Lex<'a>>, Cut<Lex<'a>>),
}

/// A member, or `-` or `+`, which lie before and after every member.
#[derive(PartialEq, PartialOrd)]
enum Lex<'a> {
    First,
    Member(&'a [u8]),
    Last,
}

/// A place in the order, just before or just after a value.
struct Cut<T> {
    value: T,
    after: bool,
}

impl<T: PartialOrd> Cut<T> {
    fn follows(&self, item: T) -> bool {
        if self.after { item <= self.value } else { item < self.value }
    }
}

/// Reads one end of an interval of scores, such as `5` or `(5`.
fn score_cut(word: &[u8], end: End) -> Result<Cut<f64>> {
    let number = word.strip_prefix(b"(").unwrap_or(word);
    // Redis reads these with C's `strtod` alone, which skips spaces and takes nothing for zero.
    let value =
        if number.is_empty() { Some(0.0) } else { parse_rounded_float(number.trim_ascii_start()) };
    let value = value.ok_or_else(|| refusal!("min or max is not a float"))?;
    Ok(Cut { value, after: word.starts_with(b"(") == (end == End::Min) })
}

/// Reads one end of an interval of members: `[a`, `(a`, `-` or `+`.
fn member_cut(word: &[u8], end: End) -> Result<Cut<Lex<'_>>> {
    let value = match word {
        b"-" => Lex::First,
        b"+" => Lex::Last,
        [b'[' | b'(', member @ ..] => Lex::Member(member),
        _ => return Err(refusal!("min or max not valid string range item")),
    };
    Ok(Cut { value, after: word.starts_with(b"(") == (end == End::Min) })
}

impl<'a> Interval<'a> {
    /// Reads the two ends of an interval, given in the order of a walk that starts at `from`.
    fn parse(by: By, from: End, first: &'a [u8], last: &'a [u8]) -> Result<Self> {
        let (min, max) = if from == End::Min { (first, last) } else { (last, first) };
        Ok(match by {
            By::Rank if from == End::Min => Self::Ranks(args::integer(min)?, args::integer(max)?),
            // Index `i` from the top is index `-1 - i` from the bottom.
            By::Rank => Self::Ranks(-1 - args::integer(min)?, -1 - args::integer(max)?),
            By::Score => Self::Scores(score_cut(min, End::Min)?, score_cut(max, End::Max)?),
            By::Lex => Self::Members(member_cut(min, End::Min)?, member_cut(max, End::Max)?),
        })
    }

    fn ranks(&self, set: &SortedSet) -> Range<usize> {
        let [start, end] = match self {
            Self::Ranks(first, last) => return args::span(*first, *last, set.len()),
            Self::Scores(min, max) => {
                [min, max].map(|cut| set.partition_point(|_, score| cut.follows(score.get())))
            }
            Self::Members(min, max) => [min, max]
                .map(|cut| set.partition_point(|member, _| cut.follows(Lex::Member(member)))),
        };
        start..end.max(start)
    }
}

/// The arguments of `ZRANGE`, from its key on.
struct Query<'a> {
    interval: Interval<'a>,
    from: End,
    skip: usize,
    take: usize,
    with_scores: bool,
}

impl<'a> Query<'a> {
    /// The older commands have the kind and the direction `fixed` by their names.
    fn parse(words: Args<'a>, fixed: Option<(By, End)>, stores: bool) -> Result<Self> {
        let (mut by, mut from) = fixed.unzip();
        let (mut offset, mut limit, mut with_scores) = (0, -1, false);
        let mut options = Options(&words[3..]);
        while let Some(option) = options.keyword() {
            match option.as_str() {
                "withscores" if !stores => with_scores = true,
                "limit" => {
                    let words = (options.value()?, options.value()?);
                    (offset, limit) = (args::integer(words.0)?, args::integer(words.1)?);
                }
                "rev" if from.is_none() => from = Some(End::Max),
                "byscore" if by.is_none() => by = Some(By::Score),
                "bylex" if by.is_none() => by = Some(By::Lex),
                _ => return Err(Refusal::SYNTAX),
            }
        }
        let (by, from) = (by.unwrap_or(By::Rank), from.unwrap_or(End::Min));
        if by == By::Rank && limit != -1 {
            return Err(refusal!(
                "syntax error, LIMIT is only supported in combination with either BYSCORE or BYLEX"
            ));
        }
        if by == By::Lex && with_scores {
            return Err(refusal!(
                "syntax error, WITHSCORES not supported in combination with BYLEX"
            ));
        }
        let negative_is_all = |number: i64| number.try_into().unwrap_or(usize::MAX);
        Ok(Self {
            interval: Interval::parse(by, from, words[1], words[2])?,
            from,
            skip: if by == By::Rank { 0 } else { negative_is_all(offset) },
            take: negative_is_all(limit),
            with_scores,
        })
    }

    fn ranks(&self, set: &SortedSet) -> Range<usize> {
        self.from.narrow(self.interval.ranks(set), self.skip, self.take)
    }
}

pub fn list(db: &dyn Reader, args: Args, out: &mut Reply, fixed: Option<(By, End)>) -> Result {
    let query = Query::parse(&args[1..], fixed, false)?;
    let set = sorted(db, args[1])?;
    write_members(out, query.from.walk(set, query.ranks(set)), query.with_scores);
    Ok(())
}

pub fn store(db: &mut Writer, args: Args, out: &mut Reply) -> Result {
    let query = Query::parse(&args[2..], None, true)?;
    let set = sorted(db, args[2])?;
    let copy: SortedSet = set.range(query.ranks(set)).collect();
    out.integer(copy.len());
    db.replace(args[1], copy)
}

pub fn count(db: &dyn Reader, args: Args, out: &mut Reply, by: By) -> Result {
    ranks(db, args, by).map(|ranks| out.integer(ranks.len()))
}

pub fn remove(db: &mut Writer, args: Args, out: &mut Reply, by: By) -> Result {
    let ranks = ranks(db, args, by)?;
    out.integer(ranks.len());
    discard(db, args[1], ranks);
    Ok(())
}

fn ranks(db: &dyn Reader, args: Args, by: By) -> Result<Range<usize>> {
    let interval = Interval::parse(by, End::Min, args[2], args[3])?;
    Ok(interval.ranks(sorted(db, args[1])?))
}
