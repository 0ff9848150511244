//! The `EXPIRE`, `TTL` and `EXPIRETIME` families.

use super::{Reader, Refusal, Result, Writer, quote, refusal};
use crate::command::args::{self, Args, Keyword};
use crate::resp::Reply;

/// How a command spells a deadline. Each is named after its option of `SET`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Time {
    /// Seconds from now.
    Ex,
    /// Milliseconds from now.
    Px,
    /// Unix seconds.
    ExAt,
    /// Unix milliseconds.
    PxAt,
}

impl Time {
    pub fn from_option(option: &str) -> Option<Self> {
        match option {
            "ex" => Some(Self::Ex),
            "px" => Some(Self::Px),
            "exat" => Some(Self::ExAt),
            "pxat" => Some(Self::PxAt),
            _ => None,
        }
    }

    /// The deadline that `word` spells, which for `SET` and its kin must be positive.
    pub fn positive_deadline(self, word: &[u8], db: &dyn Reader, args: Args) -> Result<i64> {
        let amount = Some(args::integer(word)?).filter(|&amount| amount > 0);
        amount.and_then(|amount| self.deadline(amount, db)).ok_or_else(|| invalid(args))
    }

    /// The same for the commands on fields, which take 0 too.
    pub fn field_deadline(self, word: &[u8], db: &dyn Reader, args: Args) -> Result<i64> {
        let amount = Some(args::integer(word)?).filter(|&amount| amount >= 0);
        amount.and_then(|amount| self.deadline(amount, db)).ok_or_else(|| invalid(args))
    }

    pub fn show(self, deadline: i64, db: &dyn Reader) -> i64 {
        (deadline - self.origin(db)).max(0).saturating_add(self.unit() / 2) / self.unit()
    }

    fn deadline(self, amount: i64, db: &dyn Reader) -> Option<i64> {
        amount.checked_mul(self.unit())?.checked_add(self.origin(db))
    }

    fn unit(self) -> i64 {
        if matches!(self, Self::Ex | Self::ExAt) { 1000 } else { 1 }
    }

    fn origin(self, db: &dyn Reader) -> i64 {
        if matches!(self, Self::Ex | Self::Px) { db.now() } else { 0 }
    }
}

fn invalid(args: Args) -> Refusal {
    refusal!("invalid expire time in '{}' command", args::name(args))
}

/// The options that make a new deadline depend on the old one.
pub struct Condition {
    nx: bool,
    xx: bool,
    gt: bool,
    lt: bool,
}

impl Condition {
    pub fn parse(words: Args) -> Result<Self> {
        let [mut nx, mut xx, mut gt, mut lt] = [false; 4];
        for word in words {
            match Keyword::new(word).as_str() {
                "nx" => nx = true,
                "xx" => xx = true,
                "gt" => gt = true,
                "lt" => lt = true,
                _ => return Err(refusal!("Unsupported option {}", quote(word))),
            }
        }
        if nx && (xx || gt || lt) {
            return Err(refusal!(
                "NX and XX, GT or LT options at the same time are not compatible"
            ));
        }
        if gt && lt {
            return Err(refusal!("GT and LT options at the same time are not compatible"));
        }
        Ok(Self { nx, xx, gt, lt })
    }

    pub fn allows(&self, old: Option<i64>, new: i64) -> bool {
        match old {
            Some(old) => !(self.nx || self.gt && new <= old || self.lt && new >= old),
            None => !(self.xx || self.gt),
        }
    }
}

pub fn expire(db: &mut Writer, args: Args, out: &mut Reply, time: Time) -> Result {
    let condition = Condition::parse(&args[3..])?;
    let new = time.deadline(args::integer(args[2])?, db).ok_or_else(|| invalid(args))?;
    out.flag(condition.allows(db.deadline(args[1]), new) && db.set_deadline(args[1], Some(new)));
    Ok(())
}

pub fn persist(db: &mut Writer, args: Args, out: &mut Reply) -> Result {
    out.flag(db.deadline(args[1]).is_some() && db.set_deadline(args[1], None));
    Ok(())
}

pub fn ttl(db: &dyn Reader, args: Args, out: &mut Reply, time: Time) -> Result {
    out.integer(match db.deadline(args[1]) {
        Some(deadline) => time.show(deadline, db),
        None if db.contains(args[1]) => -1,
        None => -2,
    });
    Ok(())
}
