//! A string as bits, the highest of each byte first.

use std::ops::Range;

use super::{Reader, Refusal, Result, Writer, refusal};
use crate::command::args::{self, Args, Keyword};
use crate::limits;
use crate::resp::Reply;
use crate::resp::number::parse_integer;
use crate::value::Edit;

/// The offset of a bit, in a string of at most `max_bytes`. With a `width`, `#2` is twice that.
pub(super) fn offset(word: &[u8], width: Option<u32>, max_bytes: usize) -> Result<u64> {
    let (digits, factor) = word.strip_prefix(b"#").zip(width).unwrap_or((word, 1));
    let offset =
        parse_integer(digits).and_then(|it| u64::try_from(it).ok()?.checked_mul(factor.into()));
    offset
        .filter(|it| it / 8 < max_bytes as u64)
        .ok_or_else(|| refusal!("bit offset is not an integer or out of range"))
}

pub(super) fn bit(bytes: &[u8], at: u64) -> bool {
    bytes.get((at / 8) as usize).is_some_and(|byte| byte & 0x80 >> (at % 8) != 0)
}

/// Writes the low `width` bits of `value`, unless that changes nothing.
pub(super) fn write_bits(db: &mut Writer, key: &[u8], at: u64, width: u32, value: u64) -> Result {
    let (start, end) = ((at / 8) as usize, (at + u64::from(width)).div_ceil(8) as usize);
    let old = db.string(key)?.unwrap_or_default();
    let mut bytes: Box<[u8]> = (start..end).map(|at| old.get(at).copied().unwrap_or(0)).collect();
    for (place, at) in (0..width).rev().zip(at % 8..) {
        let (byte, mask) = (&mut bytes[(at / 8) as usize], 0x80 >> (at % 8));
        *byte = if value >> place & 1 == 1 { *byte | mask } else { *byte & !mask };
    }
    if old.get(start..end) == Some(&bytes) {
        return Ok(());
    }
    db.grow(key, end.saturating_sub(old.len()), Edit::StringWrite { offset: start, bytes })
}

pub fn getbit(db: &dyn Reader, args: Args, out: &mut Reply) -> Result {
    let at = offset(args[2], None, limits::STRING_BYTES)?;
    out.flag(bit(db.string(args[1])?.unwrap_or_default(), at));
    Ok(())
}

pub fn setbit(db: &mut Writer, args: Args, out: &mut Reply) -> Result {
    let at = offset(args[2], None, db.notes.tuning.string_bytes)?;
    let value = args::within(args[3], 0, 1)
        .map_err(|_| refusal!("bit is not an integer or out of range"))?;
    out.flag(bit(db.string(args[1])?.unwrap_or_default(), at));
    write_bits(db, args[1], at, 1, value as u64)
}

/// The first and the last index, and whether they count bits rather than bytes.
struct Interval(i64, i64, bool);

impl Interval {
    fn parse(words: Args) -> Result<Self> {
        if words.len() > 3 {
            return Err(Refusal::SYNTAX);
        }
        let first = words.first().map_or(Ok(0), |word| args::integer(word))?;
        let counts_bits = match words.get(2).map(|word| Keyword::new(word)) {
            Some(unit) if !matches!(unit.as_str(), "bit" | "byte") => Err(Refusal::SYNTAX),
            unit => Ok(unit.is_some_and(|unit| unit.as_str() == "bit")),
        };
        Ok(Self(first, words.get(1).map_or(Ok(-1), |word| args::integer(word))?, counts_bits?))
    }

    fn bits(&self, bytes: usize) -> Range<u64> {
        let (len, unit) = if self.2 { (8 * bytes as i64, 1) } else { (bytes as i64, 8) };
        let [first, last] = [self.0, self.1].map(|at| if at < 0 { (at + len).max(0) } else { at });
        let end = last.min(len - 1) + 1;
        unit * first.min(end) as u64..unit * end as u64
    }
}

/// Each byte that holds some of these bits, with its index and a mask of them.
fn masked(bytes: &[u8], bits: Range<u64>) -> impl Iterator<Item = (u64, u8, u8)> {
    (bits.start / 8..bits.end.div_ceil(8)).map(move |at| {
        let (before, after) =
            (bits.start.saturating_sub(8 * at), (8 * at + 8).saturating_sub(bits.end));
        (at, bytes[at as usize], 0xFF >> before & 0xFF << after)
    })
}

pub fn bitcount(db: &dyn Reader, args: Args, out: &mut Reply) -> Result {
    let interval = Interval::parse(&args[2..])?;
    let bytes = db.string(args[1])?.unwrap_or_default();
    let bits =
        if interval.1 < interval.0 && interval.0 < 0 { 0..0 } else { interval.bits(bytes.len()) };
    out.integer(
        masked(bytes, bits)
            .map(|(_, byte, mask)| u64::from((byte & mask).count_ones()))
            .sum::<u64>(),
    );
    Ok(())
}

pub fn bitpos(db: &dyn Reader, args: Args, out: &mut Reply) -> Result {
    let flip = match args::integer(args[2])? {
        0 => 0xFF,
        1 => 0,
        _ => return Err(refusal!("The bit argument must be 1 or 0.")),
    };
    let interval = Interval::parse(&args[3..])?;
    let Some(bytes) = db.string(args[1])? else {
        out.integer(if flip == 0 { -1 } else { 0 });
        return Ok(());
    };
    let bits = interval.bits(bytes.len());
    let first_in = |(at, byte, mask): (u64, u8, u8)| {
        Some((byte ^ flip) & mask)
            .filter(|&it| it != 0)
            .map(|it| 8 * at + u64::from(it.leading_zeros()))
    };
    // With no end given, the string is followed by zeros.
    let past_end = (flip != 0 && args.len() < 5 && !bits.is_empty()).then_some(bits.end);
    out.integer(masked(bytes, bits).find_map(first_in).or(past_end).map_or(-1, |at| at as i64));
    Ok(())
}

pub fn bitop(db: &mut Writer, args: Args, out: &mut Reply) -> Result {
    let operation = Keyword::new(args[1]);
    let combine: fn(u8, u8) -> u8 = match operation.as_str() {
        "and" => |a, b| a & b,
        "or" => |a, b| a | b,
        "xor" => |a, b| a ^ b,
        "not" if args.len() == 4 => |a, _| !a,
        "not" => return Err(refusal!("BITOP NOT must be called with a single source key.")),
        _ => return Err(Refusal::SYNTAX),
    };
    let sources = args[3..]
        .iter()
        .map(|key| Ok(db.string(key)?.unwrap_or_default()))
        .collect::<Result<Vec<_>>>()?;
    let mut result = sources[0].to_vec();
    result.resize(sources.iter().map(|it| it.len()).max().unwrap_or(0), 0);
    for source in &sources[usize::from(operation.as_str() != "not")..] {
        let padded = source.iter().copied().chain(std::iter::repeat(0));
        result.iter_mut().zip(padded).for_each(|(byte, other)| *byte = combine(*byte, other));
    }
    out.integer(result.len());
    if result.is_empty() {
        db.remove(args[2]);
        return Ok(());
    }
    db.insert(args[2], result.into(), None)
}
