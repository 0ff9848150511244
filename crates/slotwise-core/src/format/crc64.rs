//! Redis's CRC64, which guards payloads, snapshots and RDB files.

use crc::{CRC_64_REDIS, Crc, Table};

static TABLES: Crc<u64, Table<16>> = Crc::<u64, Table<16>>::new(&CRC_64_REDIS);

/// The checksum of some bytes whose checksum was `crc`, followed by `bytes`. Start from 0.
#[allow(unsafe_code)]
pub fn crc64(crc: u64, bytes: &[u8]) -> u64 {
    #[cfg(target_arch = "x86_64")]
    if bytes.len() >= 256 && is_x86_feature_detected!("pclmulqdq") {
        // SAFETY: this processor has the one feature that the function asks for.
        return unsafe { folded::crc64(crc, bytes) };
    }
    by_table(crc, bytes)
}

fn by_table(crc: u64, bytes: &[u8]) -> u64 {
    // The crate takes its initial value unreflected.
    let mut digest = TABLES.digest_with_initial(crc.reverse_bits());
    digest.update(bytes);
    digest.finalize()
}

/// Carry-less multiplication shrinks any number of blocks to one with the same checksum.
#[cfg(target_arch = "x86_64")]
mod folded {
    use std::arch::x86_64::{
        __m128i, _mm_clmulepi64_si128, _mm_cvtsi128_si64, _mm_set_epi64x, _mm_unpackhi_epi64,
        _mm_xor_si128,
    };

    use super::{CRC_64_REDIS, by_table};

    /// Enough independent lanes of 16 bytes to keep the multiplier busy.
    const LANES: usize = 8;
    const BLOCK: usize = 16 * LANES;

    /// x^n modulo the polynomial, reflected.
    const fn power_of_x(n: usize) -> i64 {
        let (mut remainder, mut done) = (1_u64, 0);
        while done < n {
            remainder = (remainder << 1) ^ ((remainder >> 63) * CRC_64_REDIS.poly);
            done += 1;
        }
        remainder.reverse_bits() as i64
    }

    // A product of reflected numbers comes out one bit shifted, so each power is one less.
    const CARRY_LOW_HALF: i64 = power_of_x(8 * BLOCK + 63);
    const CARRY_HIGH_HALF: i64 = power_of_x(8 * BLOCK - 1);

    #[target_feature(enable = "pclmulqdq")]
    pub(super) fn crc64(crc: u64, bytes: &[u8]) -> u64 {
        let ([first, blocks @ ..], tail) = bytes.as_chunks::<BLOCK>() else {
            return by_table(crc, bytes);
        };
        let carry = _mm_set_epi64x(CARRY_HIGH_HALF, CARRY_LOW_HALF);
        let mut lanes: [__m128i; LANES] = std::array::from_fn(|i| load(&first.as_chunks().0[i]));
        lanes[0] = _mm_xor_si128(lanes[0], _mm_set_epi64x(0, crc as i64));
        for block in blocks {
            for (lane, next) in lanes.iter_mut().zip(block.as_chunks().0) {
                let low = _mm_clmulepi64_si128::<0x00>(*lane, carry);
                let high = _mm_clmulepi64_si128::<0x11>(*lane, carry);
                *lane = _mm_xor_si128(_mm_xor_si128(low, high), load(next));
            }
        }
        let last = lanes.map(|lane| {
            [lane, _mm_unpackhi_epi64(lane, lane)].map(|half| _mm_cvtsi128_si64(half).to_le_bytes())
        });
        by_table(by_table(0, last.as_flattened().as_flattened()), tail)
    }

    #[target_feature(enable = "sse2")]
    fn load(bytes: &[u8; 16]) -> __m128i {
        let lane = u128::from_le_bytes(*bytes);
        _mm_set_epi64x((lane >> 64) as i64, lane as i64)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn gives_redis_check_value_whole_or_in_parts() {
        assert_eq!(crc64(0, b"123456789"), 0xE9C6_D914_C4B8_D9CA);
        assert_eq!(crc64(crc64(0, b"1234"), b"56789"), 0xE9C6_D914_C4B8_D9CA);
    }

    #[test]
    fn the_fast_path_agrees_with_the_tables_at_every_length() {
        let mut random = fastrand::Rng::with_seed(64);
        let bytes: Vec<u8> = (0..1100).map(|_| random.u8(..)).collect();
        for start in 0..bytes.len() {
            let (crc, bytes) = (random.u64(..), &bytes[start..]);
            assert_eq!(crc64(crc, bytes), by_table(crc, bytes), "{} bytes", bytes.len());
        }
    }
}
