//! The slot hash by carry-less multiplication, sixteen bytes a step.
//!
//! Bytes are read as one polynomial `M` over GF(2), and the CRC is `M * x^16 mod P`. It starts at
//! zero, so leading zero bytes are free: a short block is aligned to its end.
#![allow(unsafe_code)]

use std::arch::x86_64::*;

use super::find_tag;
use crate::key::{LONG_KEY, SHORT_KEY};

/// The XMODEM polynomial.
const P: u64 = 0x1_1021;
/// The power of `x` that the CRC asks for, and the one that [`divide`] takes away again.
const SCALE: u32 = 16 + 64;

/// Proof that this CPU has the instructions.
#[derive(Clone, Copy, Debug)]
pub(super) struct Clmul(());

impl Clmul {
    #[inline]
    pub(super) fn detect() -> Option<Self> {
        (is_x86_feature_detected!("pclmulqdq") && is_x86_feature_detected!("sse4.1"))
            .then_some(Self(()))
    }

    /// The CRC of a key's hashed part.
    #[inline(always)]
    pub(super) fn crc_of_key(self, key: &[u8]) -> u16 {
        // SAFETY: `detect` made `self`, so the CPU has both features that the function asks for.
        unsafe { crc_of_hashed_part(key) }
    }
}

#[target_feature(enable = "pclmulqdq,sse4.1")]
fn crc_of_hashed_part(key: &[u8]) -> u16 {
    // Most keys have no tag, so hash all of the key while looking for a brace. At the usual lengths
    // there is no loop, and the multiplications run side by side.
    let (scaled, has_brace) = match (key.first_chunk(), key.split_last_chunk()) {
        (Some(first), Some((rest, last))) if key.len() <= LONG_KEY => {
            let last = load_reversed(last, 16);
            let (mut scaled, mut braces) = (multiply::<SCALE>(last), matches(last, b'{'));
            let middle = if key.len() <= SHORT_KEY {
                load_reversed(first, rest.len())
            } else {
                let start = rest.len().saturating_sub(16);
                let first = load_reversed(first, start);
                scaled = _mm_xor_si128(scaled, multiply::<{ SCALE + 256 }>(first));
                braces |= matches(first, b'{');
                load_reversed(key[start..].first_chunk().unwrap_or(&[0; 16]), rest.len() - start)
            };
            (
                _mm_xor_si128(scaled, multiply::<{ SCALE + 128 }>(middle)),
                braces | matches(middle, b'{') != 0,
            )
        }
        (None, _) => {
            let all = load_short(key);
            (multiply::<SCALE>(all), matches(all, b'{') != 0)
        }
        _ => return crc_of_any_key(key),
    };
    if has_brace { crc_of_braced(key) } else { divide(scaled) }
}

#[target_feature(enable = "pclmulqdq,sse4.1")]
#[inline(never)]
fn crc_of_braced(key: &[u8]) -> u16 {
    // Most tags lie within the first 16 bytes, and one shuffle picks them out.
    let start = key.first_chunk().map_or_else(|| load_short(key), |first| load_reversed(first, 16));
    if let Some(open) = matches(start, b'{').checked_ilog2()
        && let Some(close) = (matches(start, b'}') & ((1 << open) - 1)).checked_ilog2()
        && close + 1 < open
    {
        let indices = _mm_add_epi8(lane_numbers(), _mm_set1_epi8(close as i8));
        let past_the_tag = _mm_cmpgt_epi8(indices, _mm_set1_epi8(open as i8 - 1));
        return reduce(_mm_shuffle_epi8(start, _mm_or_si128(indices, past_the_tag)));
    }
    crc_of_any_key(key)
}

#[target_feature(enable = "pclmulqdq,sse4.1")]
#[inline(never)]
fn crc_of_any_key(key: &[u8]) -> u16 {
    reduce(fold(find_tag(key, |bytes, needle| find(bytes, needle)).unwrap_or(key)))
}

/// A polynomial of 128 bits that equals `bytes` modulo `P`.
#[target_feature(enable = "pclmulqdq,sse4.1")]
#[inline]
fn fold(bytes: &[u8]) -> __m128i {
    let (first, blocks) = split(bytes);
    blocks
        .iter()
        .fold(first, |sum, block| _mm_xor_si128(multiply::<128>(sum), load_reversed(block, 16)))
}

/// `sum * x^16 mod P`.
#[target_feature(enable = "pclmulqdq,sse4.1")]
#[inline]
fn reduce(sum: __m128i) -> u16 {
    divide(multiply::<SCALE>(sum))
}

/// `scaled / x^64 mod P`, by Montgomery's method: add the multiple of `P` that clears the low bits.
#[target_feature(enable = "pclmulqdq,sse4.1")]
#[inline]
fn divide(scaled: __m128i) -> u16 {
    let constants = _mm_set_epi64x(P as i64, const { inverse_of_p() } as i64);
    let factor = _mm_clmulepi64_si128::<0x00>(scaled, constants);
    let multiple = _mm_clmulepi64_si128::<0x10>(factor, constants);
    _mm_extract_epi16::<4>(_mm_xor_si128(scaled, multiple)) as u16
}

/// A polynomial of under 80 bits that equals `sum * x^N` modulo `P`.
#[target_feature(enable = "pclmulqdq,sse4.1")]
#[inline]
fn multiply<const N: u32>(sum: __m128i) -> __m128i {
    let powers = _mm_set_epi64x(const { power_of_x(N + 64) }, const { power_of_x(N) });
    let low = _mm_clmulepi64_si128::<0x00>(sum, powers);
    _mm_xor_si128(low, _mm_clmulepi64_si128::<0x11>(sum, powers))
}

/// The position of the first `needle`, which is not zero.
#[target_feature(enable = "pclmulqdq,sse4.1")]
#[inline]
fn find(bytes: &[u8], needle: u8) -> Option<usize> {
    let (mut block, mut rest) = split(bytes);
    loop {
        if let Some(from_end) = matches(block, needle).checked_ilog2() {
            return Some(bytes.len() - 16 * rest.len() - 1 - from_end as usize);
        }
        let next;
        (next, rest) = rest.split_first()?;
        block = load_reversed(next, 16);
    }
}

/// The first 0 to 16 bytes as a polynomial, and the whole blocks after them.
#[target_feature(enable = "pclmulqdq,sse4.1")]
#[inline]
fn split(bytes: &[u8]) -> (__m128i, &[[u8; 16]]) {
    let Some(first) = bytes.first_chunk() else { return (load_short(bytes), &[]) };
    let odd = (bytes.len() - 1) % 16 + 1;
    (load_reversed(first, odd), bytes[odd..].as_chunks().0)
}

/// Fewer than 16 bytes, last byte lowest.
#[target_feature(enable = "pclmulqdq,sse4.1")]
#[inline]
fn load_short(bytes: &[u8]) -> __m128i {
    let len = bytes.len();
    // Two loads that overlap in the middle cover any length in their range.
    let (high, low) = if let (Some(first), Some(last)) = (bytes.first_chunk(), bytes.last_chunk()) {
        (u64::from_be_bytes(*first) >> 8 >> (8 * (15 - len)), u64::from_be_bytes(*last))
    } else if let (Some(first), Some(last)) = (bytes.first_chunk(), bytes.last_chunk()) {
        let (first, last) = (u32::from_be_bytes(*first), u32::from_be_bytes(*last));
        (0, u64::from(first) << (8 * (len - 4)) | u64::from(last))
    } else {
        (0, bytes.iter().fold(0, |word, &byte| word << 8 | u64::from(byte)))
    };
    _mm_set_epi64x(high as i64, low as i64)
}

/// The first `len` bytes of a block, last byte lowest.
#[target_feature(enable = "pclmulqdq,sse4.1")]
#[inline]
fn load_reversed(block: &[u8; 16], len: usize) -> __m128i {
    let bits = i128::from_le_bytes(*block);
    // A negative index selects zero.
    let indices = _mm_sub_epi8(_mm_set1_epi8(len as i8), lane_numbers());
    _mm_shuffle_epi8(_mm_set_epi64x((bits >> 64) as i64, bits as i64), indices)
}

#[target_feature(enable = "pclmulqdq,sse4.1")]
#[inline]
fn lane_numbers() -> __m128i {
    _mm_setr_epi8(1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16)
}

/// One bit for each lane that holds `needle`.
#[target_feature(enable = "pclmulqdq,sse4.1")]
#[inline]
fn matches(block: __m128i, needle: u8) -> u32 {
    _mm_movemask_epi8(_mm_cmpeq_epi8(block, _mm_set1_epi8(needle as i8))) as u32
}

/// `x^n mod P`.
const fn power_of_x(mut n: u32) -> i64 {
    let mut power = 1;
    while n > 0 {
        power = (power << 1) ^ ((power >> 15) * P);
        n -= 1;
    }
    power as i64
}

/// `1 / P mod x^64`.
const fn inverse_of_p() -> u64 {
    let (mut inverse, mut remainder) = (0, 1_u64);
    while remainder != 0 {
        inverse |= 1 << remainder.trailing_zeros();
        remainder ^= P << remainder.trailing_zeros();
    }
    inverse
}
