//! `SORT` and `SORT_RO`.

use slotwise_core::Slot;
use slotwise_core::raw::hash_tag;

use super::{Context, LockedSlot, Reader, Refusal, Result, refusal};
use crate::command::args::{self, Args, Keyword, Options};
use crate::resp::Reply;
use crate::resp::number::parse_float;
use crate::{List, Value, limits};

#[derive(Default)]
struct Query<'a> {
    is_descending: bool,
    is_alphabetic: bool,
    keeps_order: bool,
    by: Option<&'a [u8]>,
    gets: Vec<&'a [u8]>,
    limit: Option<(i64, i64)>,
    destination: Option<&'a [u8]>,
}

/// The key after the last `STORE`.
pub fn destination(args: Args) -> Args {
    let store = options(args).filter(|&(at, _)| args[at].eq_ignore_ascii_case(b"store")).last();
    store.map_or(&[], |(at, next)| &args[at + 1..next])
}

/// What `SORT` needs to know of whoever runs it.
#[derive(Clone, Copy)]
pub struct Caller {
    may_read_any_key: bool,
    is_script: bool,
}

impl Caller {
    pub const MASTER: Self = Self { may_read_any_key: true, is_script: false };
}

/// The places of the words that make keys.
pub fn patterns(args: Args) -> impl Iterator<Item = usize> {
    options(args)
        .filter(|&(at, _)| {
            matches!(Keyword::new(args[at]).as_str(), "by" | "get") && args[at + 1] != b"#"
        })
        .map(|(at, _)| at + 1)
}

/// The place of each option that has a word after it, and of the next option.
fn options(args: Args) -> impl Iterator<Item = (usize, usize)> {
    let span = |at: usize| {
        let len = match Keyword::new(args.get(at..at + 2)?[0]).as_str() {
            "limit" => 3,
            "by" | "get" | "store" => 2,
            _ => 1,
        };
        Some((at, at + len))
    };
    std::iter::successors(span(2), move |&(_, next)| span(next))
}

fn parse<'a>(caller: Caller, args: Args<'a>) -> Result<Query<'a>> {
    let (mut query, mut options) = (Query::default(), Options(&args[2..]));
    while let Some(option) = options.keyword() {
        match (option.as_str(), options.0.len()) {
            ("asc" | "desc", _) => query.is_descending = option.as_str() == "desc",
            ("alpha", _) => query.is_alphabetic = true,
            ("limit", 2..) => {
                query.limit =
                    Some((args::integer(options.value()?)?, args::integer(options.value()?)?))
            }
            ("store", 1..) if args[0].eq_ignore_ascii_case(b"sort") => {
                query.destination = Some(options.value()?)
            }
            ("by", 1..) => match options.value()? {
                pattern if pattern.contains(&b'*') => {
                    query.by = Some(check_pattern(caller, "BY", pattern, args[1])?)
                }
                _ => query.keeps_order = true,
            },
            ("get", 1..) => {
                query.gets.push(check_pattern(caller, "GET", options.value()?, args[1])?)
            }
            _ => return Err(Refusal::SYNTAX),
        }
    }
    Ok(query)
}

/// The keys that a pattern makes must be in the locked slot, and the user must be free to read any.
fn check_pattern<'a>(
    caller: Caller,
    option: &str,
    pattern: &'a [u8],
    key: &[u8],
) -> Result<&'a [u8]> {
    let fixed = &pattern
        [..pattern.iter().position(|byte| b"*?[\\".contains(byte)).unwrap_or(pattern.len())];
    let stays = (hash_tag(fixed).is_some() || fixed == pattern) && Slot::of(fixed) == Slot::of(key);
    if pattern != b"#" && !stays {
        Err(refusal!(
            "{option} option of SORT denied in Cluster mode when keys formed by the pattern may be in different slots."
        ))
    } else if !caller.may_read_any_key {
        Err(refusal!("{option} option of SORT denied due to insufficient ACL permissions."))
    } else {
        Ok(pattern)
    }
}

/// The string, or with `->` the field, that a pattern names for an element.
fn look_up<'a>(db: &'a dyn Reader, pattern: &[u8], element: &'a [u8]) -> Option<&'a [u8]> {
    if pattern == b"#" {
        return Some(element);
    }
    let star = pattern.iter().position(|&byte| byte == b'*')?;
    let rest = &pattern[star + 1..];
    let arrow = rest.windows(3).position(|it| it.starts_with(b"->"));
    let key = [&pattern[..star], element, &rest[..arrow.unwrap_or(rest.len())]].concat();
    match arrow {
        Some(arrow) => db.hash(&key).ok()?.get(&rest[arrow + 2..]),
        None => db.string(&key).ok()?,
    }
}

impl Query<'_> {
    fn run<'a>(
        &self,
        db: &'a dyn Reader,
        key: &[u8],
        must_repeat: bool,
    ) -> Result<Vec<Option<&'a [u8]>>> {
        let value = db.value(key);
        let mut elements: Vec<&[u8]> = match value {
            Some(Value::List(list)) => list.iter().collect(),
            Some(Value::Set(set)) => set.iter().collect(),
            Some(Value::SortedSet(set)) => set.iter().map(|it| it.0).collect(),
            Some(_) => return Err(Refusal::WRONG_TYPE),
            None => Vec::new(),
        };
        if !self.keeps_order {
            elements = self.sorted(db, elements)?;
        } else if must_repeat && matches!(value, Some(Value::Set(_))) {
            elements.sort_unstable();
        }
        if self.is_descending {
            elements.reverse();
        }
        let (skip, take) = self.limit.map_or((0, usize::MAX), |(skip, take)| {
            (skip.try_into().unwrap_or(0), take.try_into().unwrap_or(usize::MAX))
        });
        let (chosen, gets) = (
            elements.into_iter().skip(skip).take(take),
            if self.gets.is_empty() { &[&b"#"[..]][..] } else { &self.gets },
        );
        if chosen.len().saturating_mul(gets.len() - 1) > limits::ARGUMENTS {
            return Err(refusal!("SORT would look up more than {} keys", limits::ARGUMENTS));
        }
        Ok(chosen
            .flat_map(|element| gets.iter().map(move |pattern| look_up(db, pattern, element)))
            .collect())
    }

    fn sorted<'a>(&self, db: &'a dyn Reader, elements: Vec<&'a [u8]>) -> Result<Vec<&'a [u8]>> {
        let weighed = |element| {
            let weight = self.by.map_or(Some(element), |pattern| look_up(db, pattern, element));
            let number = match weight.filter(|_| !self.is_alphabetic) {
                Some(text) => parse_float(text.trim_ascii_start()).and_then(crate::Score::new),
                None => Some(0.into()),
            };
            let number = number
                .ok_or_else(|| refusal!("One or more scores can't be converted into double"))?;
            Ok((number, weight.filter(|_| self.is_alphabetic), element))
        };
        let mut weighed = elements.into_iter().map(weighed).collect::<Result<Vec<_>>>()?;
        // Equal texts keep their order, even in a list that is reversed afterwards.
        if self.is_descending {
            weighed.reverse();
        }
        weighed.sort_by_key(|&(number, text, element)| {
            (number, text, (!self.is_alphabetic).then_some(element))
        });
        Ok(weighed.into_iter().map(|it| it.2).collect())
    }
}

pub fn sort(cx: &mut Context, locked: &mut LockedSlot, args: Args, out: &mut Reply) -> Result {
    let caller = Caller {
        may_read_any_key: cx.session.user.may_read_any_key(),
        is_script: cx.session.is_in_script,
    };
    run(locked, args, caller, out)
}

pub fn run(locked: &mut LockedSlot, args: Args, caller: Caller, out: &mut Reply) -> Result {
    let query = parse(caller, args)?;
    let results =
        query.run(locked.reader()?, args[1], query.destination.is_some() || caller.is_script)?;
    let Some(destination) = query.destination else {
        out.array(results.len());
        results.into_iter().for_each(|result| out.optional(result));
        return Ok(());
    };
    if results.iter().flatten().map(|it| it.len()).sum::<usize>() > limits::REQUEST_BYTES {
        return Err(refusal!("SORT would store more than {} bytes", limits::REQUEST_BYTES));
    }
    let list: List = results.into_iter().map(Option::unwrap_or_default).collect();
    out.integer(list.len());
    locked.writer()?.replace(destination, list)
}
