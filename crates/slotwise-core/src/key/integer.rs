//! Integers as keys: decimal text, built in registers.

use super::{Key, KeyBuf, ShortKey};

/// The first number with more digits than a [`ShortKey`] holds.
const SIXTEEN_DIGITS: u64 = 10_u64.pow(15);
const NINE_DIGITS: u64 = 10_u64.pow(8);
const ZEROS: u64 = u64::from_le_bytes([b'0'; 8]);

/// The values of the eight digits of a number below 10^8, one in each byte, the first lowest.
///
/// Each step halves every group of digits at once, by a multiplication that stands for a division.
#[inline(always)]
fn eight_digits(number: u64) -> u64 {
    let high = u64::from(number as u32 / 10_000);
    let fours = (number << 32) - high * ((10_000 << 32) - 1);
    let high = ((fours * 10_486) >> 20) & 0x0000_007F_0000_007F;
    let twos = (fours << 16).wrapping_sub(high.wrapping_mul((100 << 16) - 1));
    let high = ((twos * 103) >> 10) & 0x000F_000F_000F_000F;
    (twos << 8).wrapping_sub(high.wrapping_mul((10 << 8) - 1))
}

/// The text of a number below 10^8, and its length in bits.
#[inline(always)]
fn without_leading_zeros(number: u64) -> (u64, u32) {
    let digits = eight_digits(number);
    // The last digit stays, even if it is a zero.
    let skipped = (digits | 1 << 56).trailing_zeros() & !7;
    ((digits | ZEROS) >> skipped, 64 - skipped)
}

/// The text of a number below 10^15, first digit lowest, and its length.
#[inline(always)]
pub(crate) fn digits(number: u64) -> (u128, usize) {
    if number < NINE_DIGITS {
        let (text, bits) = without_leading_zeros(number);
        return (text.into(), bits as usize / 8);
    }
    let (first, bits) = without_leading_zeros(number / NINE_DIGITS);
    let last = eight_digits(number % NINE_DIGITS) | ZEROS;
    let (low, high) = (first | last << 8 << (bits - 8), last >> (64 - bits));
    (u128::from(high) << 64 | u128::from(low), bits as usize / 8 + 8)
}

macro_rules! integers_are_keys {
    ($($type:ty),*) => {$(
        impl Key for $type {
            #[inline]
            fn write_key(&self, out: &mut KeyBuf) {
                match self.short_key() {
                    Some(digits) => out.push_digits(digits),
                    None => out.extend_from_slice(itoa::Buffer::new().format(*self).as_bytes()),
                }
            }

            #[inline(always)]
            fn short_key(&self) -> Option<ShortKey> {
                let number = u64::try_from(*self).ok().filter(|&number| number < SIXTEEN_DIGITS)?;
                let (bytes, len) = digits(number);
                Some(ShortKey { bytes, len })
            }
        }
    )*};
}
integers_are_keys!(u8, u16, u32, u64, u128, usize, i8, i16, i32, i64, i128, isize);

#[cfg(test)]
mod tests {
    use super::*;
    use crate::slot::short::first_bytes;

    #[test]
    fn digits_are_the_decimal_text_at_every_length() {
        let mut random = fastrand::Rng::with_seed(1);
        let edges = (0..=16).flat_map(|power| [10_u64.pow(power) - 1, 10_u64.pow(power)]);
        let others = (0..20_000).map(|n| random.u64(..10_u64.pow(1 + n % 17)));
        for number in edges.chain(others).chain((0..10_000).map(|n| n * 10_001)) {
            let text = number.to_string();
            let short = ShortKey { bytes: first_bytes(text.as_bytes()), len: text.len() };
            assert_eq!(*KeyBuf::of(number), *text.as_bytes());
            assert_eq!(number.short_key(), Some(short).filter(|_| text.len() < 16), "{number}");
        }
        assert_eq!((-1).short_key(), None);
    }
}
