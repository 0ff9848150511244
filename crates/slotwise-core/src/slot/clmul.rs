//! The slot hash by carry-less multiplication, sixteen bytes a step.
//!
//! Bytes are read as one polynomial `M` over GF(2), and the CRC is `M * x^16 mod P`. It starts at
//! zero, so leading zero bytes are free: a short block is aligned to its end.

use super::{
    find_tag,
    short::{LONG_KEY, SHORT_KEY, first_bytes},
    vector::{Clmul, Vector},
};

/// The XMODEM polynomial.
const P: u64 = 0x1_1021;
/// The power of `x` that the CRC asks for, and the one that [`Clmul::divide`] takes away again.
const SCALE: u32 = 16 + 64;

/// The lanes 15 down to 0, and then none.
static DESCENDING: [u8; 32] = {
    let (mut lanes, mut index) = ([0x80; 32], 0);
    while index < 16 {
        lanes[index] = 15 - index as u8;
        index += 1;
    }
    lanes
};

impl Clmul {
    /// The CRC of the hashed part of a key that starts with the bytes `first`.
    #[inline(always)]
    pub(super) fn crc_of_key(self, key: &[u8], first: u128) -> u16 {
        // Most keys have no tag, so the usual lengths have no loop and look only for a brace.
        let (len, first) = (key.len(), Vector::new(first));
        if len <= 16 {
            if first.matches(b'{') == 0 {
                return self.reduce(self.reversed(first, len));
            }
        } else if let Some(last) = key.last_chunk().filter(|_| len <= SHORT_KEY) {
            let last = Vector::load(last);
            if first.matches(b'{') | last.matches(b'{') == 0 {
                let high = self.multiply::<{ SCALE + 128 }>(self.reversed(first, len - 16));
                return self.divide(high ^ self.multiply::<SCALE>(self.reversed(last, 16)));
            }
        }
        self.crc_of_long_or_braced(key, first)
    }

    #[inline(never)]
    fn crc_of_long_or_braced(self, key: &[u8], first: Vector) -> u16 {
        let opens = first.matches(b'{');
        if opens != 0 {
            // Most tags lie within the first 16 bytes.
            let start = opens.trailing_zeros() + 1;
            if let len @ 1..16 = (first.matches(b'}') >> start).trailing_zeros() {
                let tag = first_bytes(key) >> (8 * start);
                return self.reduce(self.reversed(Vector::new(tag), len as usize));
            }
        } else if let Some((rest, last)) = key.split_last_chunk()
            && let start = rest.len().saturating_sub(16)
            && let Some(middle) = key[start..].first_chunk().filter(|_| key.len() <= LONG_KEY)
            && let (middle, last) = (Vector::load(middle), Vector::load(last))
            && middle.matches(b'{') | last.matches(b'{') == 0
        {
            let first = self.multiply::<{ SCALE + 256 }>(self.reversed(first, start));
            let middle =
                self.multiply::<{ SCALE + 128 }>(self.reversed(middle, rest.len() - start));
            return self.divide(first ^ middle ^ self.multiply::<SCALE>(self.reversed(last, 16)));
        }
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
        let lanes = DESCENDING[16 - len..].first_chunk().unwrap_or(&[0; 16]);
        self.shuffle(block, Vector::load(lanes))
    }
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
