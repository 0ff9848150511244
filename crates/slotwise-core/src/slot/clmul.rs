//! The slot hash by carry-less multiplication, sixteen bytes a step.
//!
//! Bytes are read as one polynomial `M` over GF(2), and the CRC is `M * x^16 mod P`. It starts at
//! zero, so leading zero bytes are free: a short block is aligned to its end.

use super::{
    Ends, find_tag,
    short::{LONG_KEY, SHORT_KEY, first_bytes},
    vector::{Clmul, Vector},
};

/// The XMODEM polynomial.
const P: u64 = 0x1_1021;
/// The power of `x` that the CRC asks for, and the one that [`Clmul::divide`] takes away again.
const SCALE: u32 = 16 + 64;

/// The lanes 15 down to 0, and then none.
const DESCENDING: [u8; 32] = {
    let (mut lanes, mut index) = ([0x80; 32], 0);
    while index < 16 {
        lanes[index] = 15 - index as u8;
        index += 1;
    }
    lanes
};

impl Clmul {
    /// The CRC of the hashed part of a key. The usual lengths and tags have no loop.
    #[inline(always)]
    pub(super) fn crc_of_key(self, key: &[u8], Ends { first, last }: Ends) -> u16 {
        let len = key.len();
        if first.matches(b'{') | last.matches(b'{') != 0 {
            // Most tags lie within the first 16 bytes.
            let start = (first.matches(b'{') | 1 << 16).trailing_zeros() + 1;
            if let len @ 1..16 = (first.matches(b'}') >> start).trailing_zeros() {
                return self.reduce(self.shuffle(first, lanes(len as usize).plus(start as u8)));
            }
        } else if len < 16 {
            return self.reduce(self.reversed(first, len));
        } else if len <= SHORT_KEY {
            let high = self.multiply::<{ SCALE + 128 }>(self.reversed(first, len - 16));
            return self.divide(high ^ self.multiply::<SCALE>(self.reversed(last, 16)));
        } else if len <= LONG_KEY
            && let start = len.saturating_sub(32)
            && let Some(middle) = key[start..].first_chunk().map(Vector::load)
            && middle.matches(b'{') == 0
        {
            let first = self.multiply::<{ SCALE + 256 }>(self.reversed(first, start));
            let middle = self.multiply::<{ SCALE + 128 }>(self.reversed(middle, len - 16 - start));
            return self.divide(first ^ middle ^ self.multiply::<SCALE>(self.reversed(last, 16)));
        }
        self.crc_in_a_loop(key)
    }

    #[cold]
    fn crc_in_a_loop(self, key: &[u8]) -> u16 {
        self.reduce(self.fold(find_tag(key, find).unwrap_or(key)))
    }

    /// A polynomial of 128 bits that equals `bytes` modulo `P`.
    #[inline]
    fn fold(self, bytes: &[u8]) -> Vector {
        let (odd, blocks) = bytes.as_rchunks::<16>();
        let first = self.reversed(Vector::new(first_bytes(bytes)), odd.len());
        let add = |sum, block| self.multiply::<128>(sum) ^ self.reversed(Vector::load(block), 16);
        blocks.iter().fold(first, add)
    }

    /// `sum * x^16 mod P`.
    #[inline(always)]
    fn reduce(self, sum: Vector) -> u16 {
        self.divide(self.multiply::<SCALE>(sum))
    }

    /// `scaled / x^64 mod P`, by Montgomery's method: add the multiple of `P` that clears the low
    /// bits.
    #[inline(always)]
    fn divide(self, scaled: Vector) -> u16 {
        let constants = const { Vector::new((P as u128) << 64 | inverse_of_p() as u128) };
        let factor = self.product::<0x00>(scaled, constants);
        (scaled ^ self.product::<0x10>(factor, constants)).fifth_word()
    }

    /// A polynomial of under 80 bits that equals `sum * x^N` modulo `P`.
    #[inline(always)]
    fn multiply<const N: u32>(self, sum: Vector) -> Vector {
        let powers =
            const { Vector::new((power_of_x(N + 64) as u128) << 64 | power_of_x(N) as u128) };
        self.product::<0x00>(sum, powers) ^ self.product::<0x11>(sum, powers)
    }

    /// The first `len` bytes of a block, at most 16, with the last of them lowest.
    #[inline(always)]
    fn reversed(self, block: Vector, len: usize) -> Vector {
        self.shuffle(block, lanes(len))
    }
}

/// The lanes from `len - 1` down to 0, and then none.
#[inline(always)]
fn lanes(len: usize) -> Vector {
    Vector::load(DESCENDING[16 - len..].first_chunk().unwrap_or(&[0; 16]))
}

/// The position of the first `needle`, which is not zero.
#[inline]
fn find(bytes: &[u8], needle: u8) -> Option<usize> {
    (0..bytes.len()).step_by(16).find_map(|start| {
        let matches = Vector::new(first_bytes(&bytes[start..])).matches(needle);
        (matches != 0).then(|| start + matches.trailing_zeros() as usize)
    })
}

/// `x^n mod P`.
const fn power_of_x(mut n: u32) -> u64 {
    let mut power = 1;
    while n > 0 {
        power = (power << 1) ^ ((power >> 15) * P);
        n -= 1;
    }
    power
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
