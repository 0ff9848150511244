//! A HyperLogLog in Redis's bytes: a header, and 16384 registers, packed or as runs.

const MAGIC: &[u8] = b"HYLL";
const ENCODING: usize = 4;
/// The last count. Its top bit says that it is out of date.
pub const CACHE: std::ops::Range<usize> = 8..16;
pub const STALE: u8 = 0x80;
const HEADER: usize = 16;

const INDEX_BITS: u32 = 14;
const REGISTERS: usize = 1 << INDEX_BITS;
const DENSE_BYTES: usize = HEADER + REGISTERS * 6 / 8;
/// What one run of a value other than zero can hold.
const LARGEST_SPARSE: u8 = 32;
const LONGEST_RUN: usize = 4;

/// A value, and how many registers in a row have it.
type Run = (u8, usize);

pub type Registers = [u8; REGISTERS];

#[derive(Clone)]
pub struct Sketch(pub Vec<u8>);

/// Its runs do not cover the registers.
pub struct Damaged;

impl Sketch {
    pub fn new() -> Self {
        let mut sketch = Self([MAGIC, &[1], &[0; HEADER - 5]].concat());
        sketch.write_runs(&[(0, REGISTERS)]);
        sketch
    }

    pub fn is_one(bytes: &[u8]) -> bool {
        bytes.starts_with(MAGIC)
            && matches!(
                (bytes.get(ENCODING), bytes.len()),
                (Some(0), DENSE_BYTES) | (Some(1), HEADER..)
            )
    }

    pub fn is_dense(&self) -> bool {
        self.0[ENCODING] == 0
    }

    pub fn mark_stale(&mut self) {
        self.0[CACHE.end - 1] |= STALE;
    }

    /// Returns whether that changed a register.
    pub fn add(&mut self, element: &[u8], sparse_bytes: usize) -> Result<bool, Damaged> {
        let hash = murmur(element);
        let rank = (hash >> INDEX_BITS | 1 << (64 - INDEX_BITS)).trailing_zeros() + 1;
        self.raise(hash as usize % REGISTERS, rank as u8, sparse_bytes)
    }

    pub fn raise(&mut self, index: usize, value: u8, sparse_bytes: usize) -> Result<bool, Damaged> {
        if !self.is_dense() {
            match self.raise_sparse(index, value, sparse_bytes)? {
                Some(has_changed) => return Ok(has_changed),
                None => self.make_dense()?,
            }
        }
        let is_higher = value > self.dense(index);
        if is_higher {
            self.set_dense(index, value);
        }
        Ok(is_higher)
    }

    /// `None` if it needs the dense form.
    fn raise_sparse(
        &mut self,
        index: usize,
        value: u8,
        sparse_bytes: usize,
    ) -> Result<Option<bool>, Damaged> {
        let (mut runs, mut before) = (self.runs()?, index);
        let at = runs
            .iter()
            .position(|run| before.checked_sub(run.1).map(|rest| before = rest).is_none())
            .ok_or(Damaged)?;
        let (old, len) = runs[at];
        if value <= old {
            return Ok(Some(false));
        }
        let parts = Vec::from_iter(
            [(old, before), (value, 1), (old, len - before - 1)]
                .into_iter()
                .filter(|run| run.1 > 0),
        );
        let growth = parts.iter().map(bytes_of).sum::<usize>().saturating_sub(bytes_of(&runs[at]));
        if value > LARGEST_SPARSE || growth > 0 && self.0.len() + growth > sparse_bytes {
            return Ok(None);
        }
        runs.splice(at..=at, parts);
        // Redis joins equal neighbours only this near, and its bytes show it.
        let mut at = at.saturating_sub(1);
        for _ in 0..5 {
            match runs.get(at..at + 2) {
                Some(&[(value @ 1.., len), (next, more)])
                    if value == next && len + more <= LONGEST_RUN =>
                {
                    runs.splice(at..at + 2, [(value, len + more)]);
                }
                _ => at += 1,
            }
        }
        self.write_runs(&runs);
        Ok(Some(true))
    }

    pub fn runs(&self) -> Result<Vec<Run>, Damaged> {
        let (mut bytes, mut runs, mut covered) =
            (self.0[HEADER..].iter().map(|&it| usize::from(it)), Vec::new(), 0);
        while covered <= REGISTERS
            && let Some(byte) = bytes.next()
        {
            let run = match byte >> 6 {
                0 => (0, byte + 1),
                1 => (0, ((byte & 0x3F) << 8 | bytes.next().ok_or(Damaged)?) + 1),
                _ => ((byte >> 2 & 0x1F) as u8 + 1, (byte & 3) + 1),
            };
            covered += run.1;
            runs.push(run);
        }
        if covered == REGISTERS { Ok(runs) } else { Err(Damaged) }
    }

    fn write_runs(&mut self, runs: &[Run]) {
        self.0.truncate(HEADER);
        for run @ &(value, len) in runs {
            match value {
                0 if bytes_of(run) == 1 => self.0.push(len as u8 - 1),
                0 => self.0.extend((0x4000 | (len as u16 - 1)).to_be_bytes()),
                _ => self.0.push(0x80 | (value - 1) << 2 | (len as u8 - 1)),
            }
        }
    }

    pub fn make_dense(&mut self) -> Result<(), Damaged> {
        let mut registers = [0; REGISTERS];
        self.merge_into(&mut registers)?;
        self.0.resize(DENSE_BYTES, 0);
        self.0[ENCODING] = 0;
        registers.into_iter().enumerate().for_each(|(index, value)| self.set_dense(index, value));
        Ok(())
    }

    /// The two bytes that hold a register, and its shift within them.
    fn pair(&self, index: usize) -> (usize, u16, usize) {
        let at = HEADER + index * 6 / 8;
        (
            at,
            u16::from_le_bytes([self.0[at], self.0.get(at + 1).copied().unwrap_or(0)]),
            index * 6 % 8,
        )
    }

    fn dense(&self, index: usize) -> u8 {
        let (_, pair, shift) = self.pair(index);
        (pair >> shift & 0x3F) as u8
    }

    fn set_dense(&mut self, index: usize, value: u8) {
        let (at, pair, shift) = self.pair(index);
        let bytes = (pair & !(0x3F << shift) | u16::from(value) << shift).to_le_bytes();
        self.0[at..].iter_mut().zip(bytes).for_each(|(old, new)| *old = new);
    }

    pub fn merge_into(&self, registers: &mut Registers) -> Result<(), Damaged> {
        let values: Vec<u8> = match self.is_dense() {
            true => (0..REGISTERS).map(|index| self.dense(index)).collect(),
            false => self
                .runs()?
                .into_iter()
                .flat_map(|(value, len)| std::iter::repeat_n(value, len))
                .collect(),
        };
        registers.iter_mut().zip(values).for_each(|(most, value)| *most = value.max(*most));
        Ok(())
    }
}

pub fn no_registers() -> Registers {
    [0; REGISTERS]
}

fn bytes_of(&(value, len): &Run) -> usize {
    1 + usize::from(value == 0 && len > 64)
}

/// The estimator of Otmar Ertl's "New cardinality estimation algorithms for HyperLogLog sketches".
pub fn estimate(registers: &Registers) -> u64 {
    let (mut counts, size, top) = ([0.0; 64], REGISTERS as f64, 64 - INDEX_BITS as usize);
    registers.iter().for_each(|&value| counts[usize::from(value)] += 1.0);
    let saturated = size * tau((size - counts[top + 1]) / size);
    let sum = counts[1..=top].iter().rfold(saturated, |sum, count| (sum + count) / 2.0)
        + size * sigma(counts[0] / size);
    (size * size * (0.5 / std::f64::consts::LN_2) / sum).round() as u64
}

fn sigma(mut x: f64) -> f64 {
    let (mut sum, mut weight, mut last) = (x, 1.0, f64::NAN);
    while sum != last && sum.is_finite() {
        x *= x;
        (last, sum, weight) = (sum, sum + x * weight, 2.0 * weight);
    }
    sum
}

fn tau(mut x: f64) -> f64 {
    let (mut sum, mut weight, mut last) = (1.0 - x, 1.0, f64::NAN);
    while sum != last && x != 0.0 {
        (x, weight) = (x.sqrt(), weight / 2.0);
        (last, sum) = (sum, sum - (1.0 - x).powi(2) * weight);
    }
    if x == 0.0 { 0.0 } else { sum / 3.0 }
}

/// Austin Appleby's MurmurHash64A, with Redis's seed.
fn murmur(bytes: &[u8]) -> u64 {
    const FACTOR: u64 = 0xc6a4_a793_5bd1_e995;
    let (mix, (words, tail)) = (|it: u64| it ^ it >> 47, bytes.as_chunks::<8>());
    let start = 0xadc8_3b19 ^ (bytes.len() as u64).wrapping_mul(FACTOR);
    let scrambled = words
        .iter()
        .map(|&word| mix(u64::from_le_bytes(word).wrapping_mul(FACTOR)).wrapping_mul(FACTOR));
    let rest =
        (!tail.is_empty()).then(|| tail.iter().rfold(0, |sum, &byte| sum << 8 | u64::from(byte)));
    let hash = scrambled.chain(rest).fold(start, |hash, word| (hash ^ word).wrapping_mul(FACTOR));
    mix(mix(hash).wrapping_mul(FACTOR))
}
