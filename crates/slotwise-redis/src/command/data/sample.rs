//! What `SRANDMEMBER`, `HRANDFIELD`, `ZRANDMEMBER` and `SPOP` share.

use std::collections::HashMap;

use super::{Refusal, Result, refusal};
use crate::command::args::{self, Args, Keyword};
use crate::limits;

/// A request for random elements: distinct ones, or for a negative count, ones that may repeat.
pub struct Sample {
    count: i64,
    /// Whether each element comes with its value or score.
    pub paired: bool,
}

impl Sample {
    /// Reads `key count [pairing]`, or gives `None` for a bare key.
    pub fn parse(args: Args, pairing: &str) -> Result<Option<Self>> {
        let Some(count) = args.get(2) else { return Ok(None) };
        let count = args::symmetric_integer(count)?;
        let paired = match &args[3..] {
            [] => false,
            [word] if Keyword::new(word).as_str() == pairing => true,
            _ => return Err(Refusal::SYNTAX),
        };
        if count < -(limits::SAMPLE as i64) || paired && count > i64::MAX / 2 {
            return Err(refusal!("value is out of range"));
        }
        Ok(Some(Self { count, paired }))
    }

    /// The elements chosen among `len`, given the element `at` each position.
    pub fn draw<T>(&self, len: usize, at: impl Fn(usize) -> Option<T>) -> Vec<T> {
        let count = args::saturate(self.count);
        if self.count < 0 {
            (0..count).map_while(|_| at(one(len))).collect()
        } else {
            distinct(len, count).filter_map(at).collect()
        }
    }
}

/// A random position among `len`, or 0 if there is none.
pub fn one(len: usize) -> usize {
    fastrand::usize(..len.max(1))
}

/// Up to `count` distinct positions among `len`: the start of a shuffle that stores only its swaps.
pub fn distinct(len: usize, count: usize) -> impl Iterator<Item = usize> {
    let mut swapped = HashMap::new();
    (0..count.min(len)).map(move |next| {
        let pick = fastrand::usize(next..len);
        let displaced = swapped.get(&next).copied().unwrap_or(next);
        swapped.insert(pick, displaced).unwrap_or(pick)
    })
}
