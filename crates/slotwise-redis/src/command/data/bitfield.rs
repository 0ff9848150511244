//! `BITFIELD`: integers of any width within a string.

use super::bitmap::{bit, offset, write_bits};
use super::{Reader, Refusal, Result, Writer, refusal};
use crate::command::args::{self, Args, Keyword, Options};
use crate::limits;
use crate::resp::Reply;
use crate::resp::number::parse_integer;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Overflow {
    Wrap,
    Saturate,
    Fail,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Action {
    Get,
    Set(i64),
    Add(i64),
}

struct Step {
    action: Action,
    at: u64,
    width: u32,
    is_signed: bool,
    overflow: Overflow,
}

impl Step {
    fn least(&self) -> i128 {
        if self.is_signed { -(1 << (self.width - 1)) } else { 0 }
    }

    fn wrap(&self, number: i128) -> i128 {
        (number - self.least()).rem_euclid(1 << self.width) + self.least()
    }

    fn read(&self, bytes: &[u8]) -> i128 {
        self.wrap(
            (self.at..)
                .take(self.width as usize)
                .fold(0, |sum, at| sum << 1 | i128::from(bit(bytes, at))),
        )
    }

    fn fit(&self, number: i128) -> Option<i128> {
        match self.overflow {
            Overflow::Wrap => Some(self.wrap(number)),
            Overflow::Saturate => {
                Some(number.clamp(self.least(), self.least() + (1 << self.width) - 1))
            }
            Overflow::Fail => Some(number).filter(|&number| number == self.wrap(number)),
        }
    }
}

fn parse(words: Args, max_bytes: usize) -> Result<Vec<Step>> {
    let (mut options, mut overflow, mut steps) = (Options(words), Overflow::Wrap, Vec::new());
    while let Some(verb) = options.keyword() {
        match (verb.as_str(), options.0.len()) {
            ("get", 2..) | ("set" | "incrby", 3..) => {}
            ("overflow", _) => {
                overflow = match Keyword::new(options.value()?).as_str() {
                    "wrap" => Overflow::Wrap,
                    "sat" => Overflow::Saturate,
                    "fail" => Overflow::Fail,
                    _ => return Err(refusal!("Invalid OVERFLOW type specified")),
                };
                continue;
            }
            _ => return Err(Refusal::SYNTAX),
        }
        let (is_signed, width) = match options
            .value()?
            .split_first()
            .map(|(sign, digits)| (sign, parse_integer(digits)))
        {
            Some((b'i', Some(width @ 1..=64))) => (true, width as u32),
            Some((b'u', Some(width @ 1..=63))) => (false, width as u32),
            _ => {
                return Err(refusal!(
                    "Invalid bitfield type. Use something like i16 u8. Note that u64 is not supported but i64 is."
                ));
            }
        };
        let at = offset(options.value()?, Some(width), max_bytes)?;
        let action = match verb.as_str() {
            "get" => Action::Get,
            "set" => Action::Set(args::integer(options.value()?)?),
            _ => Action::Add(args::integer(options.value()?)?),
        };
        steps.push(Step { action, at, width, is_signed, overflow });
    }
    Ok(steps)
}

pub fn bitfield_ro(db: &dyn Reader, args: Args, out: &mut Reply) -> Result {
    let steps = parse(&args[2..], limits::STRING_BYTES)?;
    if steps.iter().any(|step| step.action != Action::Get) {
        return Err(refusal!("BITFIELD_RO only supports the GET subcommand"));
    }
    let bytes = db.string(args[1])?.unwrap_or_default();
    out.array(steps.len());
    steps.iter().for_each(|step| out.integer(step.read(bytes)));
    Ok(())
}

pub fn bitfield(db: &mut Writer, args: Args, out: &mut Reply) -> Result {
    let (key, steps) = (args[1], parse(&args[2..], db.notes.tuning.string_bytes)?);
    let len = db.string(key)?.unwrap_or_default().len() as u64;
    // Growing first means that no later step can be refused.
    let writes = steps.iter().filter(|step| step.action != Action::Get);
    if let Some(last) =
        writes.map(|step| step.at + u64::from(step.width) - 1).max().filter(|last| last / 8 >= len)
    {
        write_bits(db, key, last, 1, 0)?;
    }
    out.array(steps.len());
    for step in steps {
        let old = step.read(db.string(key)?.unwrap_or_default());
        let new = match step.action {
            Action::Get => Some(old),
            Action::Set(number) => {
                step.fit(if step.is_signed { number.into() } else { (number as u64).into() })
            }
            Action::Add(amount) => step.fit(old + i128::from(amount)),
        };
        let Some(new) = new else {
            out.null();
            continue;
        };
        out.integer(if matches!(step.action, Action::Set(_)) { old } else { new });
        if new != old {
            write_bits(db, key, step.at, step.width, new as u64)?;
        }
    }
    Ok(())
}
