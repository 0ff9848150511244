//! Reads the arguments of commands.

use std::ops::Range;
use std::time::Duration;

use super::{Refusal, Result, quote, refusal};
use crate::host::unix_time;
use crate::resp::number::{parse_float, parse_integer};
use crate::value::Bytes;

/// A command's name and then its arguments, as many as its row of the table demands.
pub type Args<'a> = &'a [&'a [u8]];

/// The command's name as errors spell it.
pub fn name(args: Args) -> String {
    quote(args[0]).to_ascii_lowercase()
}

pub fn integer(word: &[u8]) -> Result<i64> {
    parse_integer(word).ok_or(Refusal::NOT_INTEGER)
}

/// An integer whose negation is one too.
pub fn symmetric_integer(word: &[u8]) -> Result<i64> {
    match integer(word)? {
        i64::MIN => Err(out_of_range(-i64::MAX, i64::MAX)),
        number => Ok(number),
    }
}

/// An integer that C's `int` holds, such as the number of a database.
pub fn int32(word: &[u8]) -> Result<i32> {
    integer(word)?.try_into().map_err(|_| out_of_range(i32::MIN.into(), i32::MAX.into()))
}

fn out_of_range(least: i64, most: i64) -> Refusal {
    refusal!("value is out of range, value must between {least} and {most}")
}

pub fn float(word: &[u8]) -> Result<f64> {
    parse_float(word).ok_or(Refusal::NOT_FLOAT)
}

/// An integer of at least `least`. Anything else is refused with `complaint`.
pub fn at_least(least: i64, word: &[u8], complaint: &str) -> Result<usize> {
    let number = parse_integer(word).filter(|&number| number >= least);
    number.map(saturate).ok_or_else(|| refusal!("{complaint}"))
}

/// How many elements to pop.
pub fn count(word: &[u8]) -> Result<usize> {
    at_least(0, word, "value is out of range, must be positive")
}

/// The magnitude of a number, as a length.
pub fn saturate(number: i64) -> usize {
    number.unsigned_abs().try_into().unwrap_or(usize::MAX)
}

/// A limit for which 0 means none.
pub fn zero_is_all(limit: usize) -> usize {
    if limit == 0 { usize::MAX } else { limit }
}

/// The indexes from `first` to `last` of `len` elements, where -1 is the last element.
pub fn span(first: i64, last: i64, len: usize) -> Range<usize> {
    let resolve = |index: i64| if index < 0 { index + len as i64 } else { index };
    let end = resolve(last).saturating_add(1).clamp(0, len as i64);
    resolve(first).clamp(0, end) as usize..end as usize
}

/// A copy of arguments, for an edit or a queued command.
pub fn owned(words: &[impl AsRef<[u8]>]) -> Box<[Bytes]> {
    words.iter().map(|word| word.as_ref().into()).collect()
}

pub fn borrowed(words: &[Bytes]) -> Vec<&[u8]> {
    words.iter().map(|word| &**word).collect()
}

/// An integer in this range.
pub fn within(word: &[u8], least: i64, most: i64) -> Result<i64> {
    Some(integer(word)?)
        .filter(|it| (least..=most).contains(it))
        .ok_or_else(|| out_of_range(least, most))
}

/// Milliseconds to wait, where 0 is for ever.
pub fn timeout_millis(word: &[u8]) -> Result<Option<Duration>> {
    match parse_integer(word)
        .ok_or_else(|| refusal!("timeout is not an integer or out of range"))?
    {
        ..0 => Err(refusal!("timeout is negative")),
        millis if millis.checked_add(unix_time().as_millis() as i64).is_none() => {
            Err(refusal!("timeout is out of range"))
        }
        millis => Ok((millis > 0).then(|| Duration::from_millis(millis.unsigned_abs()))),
    }
}

/// The error for a subcommand with words that it does not know.
pub fn bad_subcommand(args: Args) -> Refusal {
    refusal!(
        "unknown subcommand or wrong number of arguments for '{}'. Try {} HELP.",
        quote(args[1]),
        name(args).to_uppercase()
    )
}

/// A copy of the `wanted` arguments, each once.
pub fn distinct(words: Args, wanted: impl Fn(&[u8]) -> bool) -> Box<[Bytes]> {
    let mut words: Vec<_> = words.iter().filter(|word| wanted(word)).collect();
    words.sort_unstable();
    words.dedup();
    owned(&words)
}

/// A word in lower case, to be matched against names and options without allocating.
pub struct Keyword {
    letters: [u8; 24],
    len: usize,
}

impl Keyword {
    pub fn new(word: &[u8]) -> Self {
        let mut letters = [0; 24];
        let word = if word.len() <= letters.len() { word } else { &[] };
        letters.iter_mut().zip(word).for_each(|(to, from)| *to = from.to_ascii_lowercase());
        Self { letters, len: word.len() }
    }

    pub fn as_bytes(&self) -> &[u8] {
        &self.letters[..self.len]
    }

    /// The word, or nothing if it cannot be a keyword.
    pub fn as_str(&self) -> &str {
        str::from_utf8(self.as_bytes()).unwrap_or_default()
    }
}

/// The options that end a command.
pub struct Options<'a>(pub Args<'a>);

impl<'a> Options<'a> {
    pub fn keyword(&mut self) -> Option<Keyword> {
        self.0.split_off_first().map(|word| Keyword::new(word))
    }

    /// The value of the option just read.
    pub fn value(&mut self) -> Result<&'a [u8]> {
        self.0.split_off_first().copied().ok_or(Refusal::SYNTAX)
    }
}

/// The arguments of `LMPOP` and `ZMPOP`.
pub struct MultiPop<'a, End> {
    pub keys: Args<'a>,
    pub end: End,
    pub count: usize,
}

impl<'a, End> MultiPop<'a, End> {
    pub fn parse(args: Args<'a>, end: fn(&[u8]) -> Result<End>) -> Result<Self> {
        let keys = at_least(1, args[1], "numkeys should be greater than 0")?;
        let (keys, rest) = args[2..].split_at_checked(keys).ok_or(Refusal::SYNTAX)?;
        let mut options = Options(rest);
        let (end, mut count) = (end(options.value()?)?, None);
        while let Some(option) = options.keyword() {
            if option.as_str() != "count" || count.is_some() {
                return Err(Refusal::SYNTAX);
            }
            count = Some(at_least(1, options.value()?, "count should be greater than 0")?);
        }
        Ok(Self { keys, end, count: count.unwrap_or(1) })
    }
}
