//! `ZADD` and `ZINCRBY`.

use indexmap::IndexMap;

use super::{sorted, write_score};
use crate::command::args::{self, Args, Keyword};
use crate::command::{Refusal, Result, Writer, refusal};
use crate::resp::Reply;
use crate::value::{Edit, Score, weight_of_elements};

#[derive(Default)]
struct Flags {
    nx: bool,
    xx: bool,
    gt: bool,
    lt: bool,
    ch: bool,
    incr: bool,
}

impl Flags {
    fn parse<'a>(mut words: Args<'a>, incr: bool) -> Result<(Self, &'a [[&'a [u8]; 2]])> {
        let mut flags = Self { incr, ..Self::default() };
        while let [word, rest @ ..] = words {
            match Keyword::new(word).as_str() {
                "nx" => flags.nx = true,
                "xx" => flags.xx = true,
                "gt" => flags.gt = true,
                "lt" => flags.lt = true,
                "ch" => flags.ch = true,
                "incr" => flags.incr = true,
                _ => break,
            }
            words = rest;
        }
        let (pairs @ [_, ..], []) = words.as_chunks() else { return Err(Refusal::SYNTAX) };
        if flags.nx && flags.xx {
            Err(refusal!("XX and NX options at the same time are not compatible"))
        } else if flags.nx && (flags.gt || flags.lt) || flags.gt && flags.lt {
            Err(refusal!("GT, LT, and/or NX options at the same time are not compatible"))
        } else if flags.incr && pairs.len() > 1 {
            Err(refusal!("INCR option supports a single increment-element pair"))
        } else {
            Ok((flags, pairs))
        }
    }

    /// The score that a member ends with, or `None` if the flags leave it alone.
    fn decide(&self, old: Option<Score>, given: f64) -> Result<Option<Score>> {
        if if old.is_some() { self.nx } else { self.xx } {
            return Ok(None);
        }
        let new = old.filter(|_| self.incr).map_or(given, |old| old.get() + given);
        let new =
            Score::new(new).ok_or_else(|| refusal!("resulting score is not a number (NaN)"))?;
        Ok(old.is_none_or(|old| !(self.gt && new <= old || self.lt && new >= old)).then_some(new))
    }
}

pub fn zadd(db: &mut Writer, args: Args, out: &mut Reply, incr: bool) -> Result {
    let (flags, pairs) = Flags::parse(&args[2..], incr)?;
    let scores = pairs.iter().map(|[score, _]| args::float(score)).collect::<Result<Vec<_>>>()?;
    let set = sorted(db, args[1])?;

    let (mut changes, mut counted, mut last) = (IndexMap::<Box<[u8]>, Score>::new(), 0, None);
    for (&[_, member], given) in pairs.iter().zip(scores) {
        let old = changes.get(member).copied().or_else(|| set.score(member));
        last = flags.decide(old, given)?;
        if let Some(new) = last.filter(|_| last != old) {
            counted += usize::from(old.is_none() || flags.ch);
            changes.insert(member.into(), new);
        }
    }
    if flags.incr {
        write_score(out, last)
    } else {
        out.integer(counted)
    }
    if changes.is_empty() {
        return Ok(());
    }
    db.notes.event = flags.incr.then_some("zincr");
    let bytes = weight_of_elements(changes.keys());
    db.grow(args[1], bytes, Edit::SortedSetAdd(changes.into_iter().collect()))
}
