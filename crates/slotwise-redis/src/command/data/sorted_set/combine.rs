//! Unions, intersections and differences of sorted sets.

use indexmap::IndexMap;

use super::write_members;
use crate::command::args::{self, Args, Keyword, Options};
use crate::command::data::set::{Operation, cardinality_limit, in_any};
use crate::command::{Reader, Refusal, Result, Writer, refusal};
use crate::resp::Reply;
use crate::resp::number::parse_float;
use crate::value::{Score, Set, SortedSet, Value};

/// An input: a sorted set, or a plain one whose members all score 1.
#[derive(Clone, Copy)]
enum Members<'a> {
    Plain(&'a Set),
    Sorted(&'a SortedSet),
}

struct Source<'a> {
    members: Members<'a>,
    weight: f64,
}

impl<'a> Source<'a> {
    fn len(&self) -> usize {
        match self.members {
            Members::Plain(set) => set.len(),
            Members::Sorted(set) => set.len(),
        }
    }

    fn score(&self, member: &[u8]) -> Option<f64> {
        match self.members {
            Members::Plain(set) => set.contains(member).then_some(self.weight),
            Members::Sorted(set) => set.score(member).map(|score| score.get() * self.weight),
        }
    }

    fn iter(&self) -> impl Iterator<Item = (&'a [u8], f64)> {
        (0..self.len()).filter_map(|position| {
            let (member, score) = match self.members {
                Members::Plain(set) => (set.at(position)?, Score::from(1)),
                Members::Sorted(set) => set.at(position)?,
            };
            Some((member, nan_is_zero(score.get() * self.weight)))
        })
    }
}

fn nan_is_zero(number: f64) -> f64 {
    Score::new(number).unwrap_or_default().get()
}

/// Reads the count of keys at `args[at]` and those keys, and gives the options after them.
fn sources<'a, 'b>(
    db: &'a dyn Reader,
    args: Args<'b>,
    at: usize,
) -> Result<(Vec<Source<'a>>, Args<'b>)> {
    let count = args::integer(args[at])?;
    if count < 1 {
        return Err(refusal!("at least 1 input key is needed for '{}' command", args::name(args)));
    }
    let split = args[at + 1..].split_at_checked(args::saturate(count));
    let (keys, options) = split.ok_or(Refusal::SYNTAX)?;
    let sources = keys.iter().map(|key| {
        let members = match db.value(key) {
            Some(Value::Set(set)) => Members::Plain(set),
            _ => Members::Sorted(db.collection(key)?),
        };
        Ok(Source { members, weight: 1.0 })
    });
    Ok((sources.collect::<Result<_>>()?, options))
}

struct Query<'a> {
    sources: Vec<Source<'a>>,
    operation: Operation,
    aggregate: fn(f64, f64) -> f64,
    with_scores: bool,
}

impl<'a> Query<'a> {
    fn parse(db: &'a dyn Reader, args: Args, operation: Operation, stores: bool) -> Result<Self> {
        let sum = |a, b| nan_is_zero(a + b);
        let (sources, options) = sources(db, args, 1 + usize::from(stores))?;
        let mut query = Self { sources, operation, aggregate: sum, with_scores: false };
        let (mut options, scored) = (Options(options), operation != Operation::Difference);
        while let Some(option) = options.keyword() {
            match option.as_str() {
                "weights" if scored && options.0.len() >= query.sources.len() => {
                    for source in &mut query.sources {
                        let weight = parse_float(options.value()?);
                        source.weight =
                            weight.ok_or_else(|| refusal!("weight value is not a float"))?;
                    }
                }
                "aggregate" if scored => match Keyword::new(options.value()?).as_str() {
                    "sum" => query.aggregate = sum,
                    "min" => query.aggregate = f64::min,
                    "max" => query.aggregate = f64::max,
                    _ => return Err(Refusal::SYNTAX),
                },
                "withscores" if !stores => query.with_scores = true,
                _ => return Err(Refusal::SYNTAX),
            }
        }
        Ok(query)
    }

    fn run(&mut self) -> SortedSet {
        if self.operation != Operation::Difference {
            // Redis's order, which decides how sums round.
            self.sources.sort_by_key(Source::len);
        }
        let (first, rest, aggregate) = (&self.sources[0], &self.sources[1..], self.aggregate);
        let mut scores = IndexMap::new();
        match self.operation {
            Operation::Union => {
                for (member, score) in self.sources.iter().flat_map(Source::iter) {
                    let entry = scores.entry(member);
                    entry.and_modify(|total| *total = aggregate(*total, score)).or_insert(score);
                }
            }
            Operation::Intersection => scores.extend(first.iter().filter_map(|(member, score)| {
                let add = |total, other: &Source| Some(aggregate(total, other.score(member)?));
                Some((member, rest.iter().try_fold(score, add)?))
            })),
            Operation::Difference => {
                let others = rest.iter().map(|set| {
                    (set.len(), set.iter().map(|it| it.0), |it: &[u8]| set.score(it).is_some())
                });
                let is_excluded = in_any(first.len(), others);
                scores.extend(first.iter().filter(|(member, _)| !is_excluded(member)));
            }
        }
        let scores = scores.into_iter();
        scores.map(|(member, score)| (member, Score::new(score).unwrap_or_default())).collect()
    }
}

pub fn list(db: &dyn Reader, args: Args, out: &mut Reply, operation: Operation) -> Result {
    let mut query = Query::parse(db, args, operation, false)?;
    write_members(out, query.run().iter(), query.with_scores);
    Ok(())
}

pub fn store(db: &mut Writer, args: Args, out: &mut Reply, operation: Operation) -> Result {
    let set = Query::parse(db, args, operation, true)?.run();
    out.integer(set.len());
    db.replace(args[1], set)
}

pub fn zintercard(db: &dyn Reader, args: Args, out: &mut Reply) -> Result {
    let (mut sources, options) = sources(db, args, 1)?;
    let limit = cardinality_limit(options)?;
    sources.sort_by_key(Source::len);
    let everywhere = |member| sources[1..].iter().all(|other| other.score(member).is_some());
    out.integer(sources[0].iter().filter(|(member, _)| everywhere(member)).take(limit).count());
    Ok(())
}
