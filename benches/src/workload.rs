//! Keys, and the order in which they are asked for. Everything is seeded, so runs repeat.

use std::{fmt, iter};

use fastrand::Rng;
use slotwise_bench_peers::Request;

/// The exponent of YCSB's Zipf distribution.
const SKEW: f64 = 0.99;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shape {
    /// 20 bytes: `user:` and 15 digits.
    Fixed,
    /// 8 to 48 bytes. A quarter have a hash tag, which four keys share.
    Mixed,
    /// 20 bytes, all with the same hash tag.
    OneTag,
}

impl Shape {
    /// A distinct key for each `id` below 60 million.
    pub fn key(self, id: usize) -> String {
        match self {
            Self::Fixed => format!("user:{:015}", scramble(id, 10_u64.pow(15))),
            Self::OneTag => format!("{{org:7}}:{:012}", scramble(id, 10_u64.pow(12))),
            Self::Mixed => {
                let mut key = match id % 4 {
                    0 => format!("{{{}}}{}", five_letters(id / 16), id / 4 % 4),
                    _ => format!("{}:", five_letters(id)),
                };
                let mut rng = Rng::with_seed(id as u64);
                let padding = rng.usize(8..=48) - key.len();
                key.extend(iter::repeat_with(|| rng.lowercase()).take(padding));
                key
            }
        }
    }

    pub fn keys(self, count: usize) -> Vec<String> {
        (0..count).map(|id| self.key(id)).collect()
    }
}

impl fmt::Display for Shape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Fixed => "fixed",
            Self::Mixed => "mixed",
            Self::OneTag => "one-tag",
        })
    }
}

/// Permutes the numbers below `modulus`. Consecutive ones would fill slots more evenly than real
/// keys do.
pub fn scramble(id: usize, modulus: u64) -> u64 {
    const PRIME: u128 = (1 << 64) - 59;
    (id as u128 * PRIME % u128::from(modulus)) as u64
}

fn five_letters(id: usize) -> String {
    let number = scramble(id, 36_u64.pow(5));
    (0..5)
        .filter_map(|place| char::from_digit((number / 36_u64.pow(place) % 36) as u32, 36))
        .collect()
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    Zipf,
    Uniform,
    /// Zipf, with a quarter of the requests overwriting.
    Writes,
}

impl Access {
    /// A stream of requests that is long enough to be run in a loop without being learned.
    pub fn requests<K: Clone>(self, keys: &[K]) -> Vec<Request<K>> {
        let mut rng = Rng::with_seed(1);
        let request = |id: usize| Request {
            key: keys[id].clone(),
            write: self == Self::Writes && rng.u8(..4) == 0,
        };
        self.ids(keys.len()).into_iter().map(request).collect()
    }

    /// The keys of such a stream, each a copy of its own.
    pub fn stream<K>(self, keys: usize, key: impl Fn(usize) -> K) -> Vec<K> {
        self.ids(keys).into_iter().map(key).collect()
    }

    fn ids(self, keys: usize) -> Vec<usize> {
        let length = (keys * 2).max(1 << 17);
        let mut rng = Rng::with_seed(0);
        if self == Self::Uniform {
            return (0..length).map(|_| rng.usize(..keys)).collect();
        }
        let mut total = 0.0;
        let mut accumulate = |rank: usize| {
            total += (rank as f64).powf(-SKEW);
            total
        };
        let cumulative: Vec<f64> = (1..=keys).map(&mut accumulate).collect();
        // Popularity must not follow the order of insertion, which decides where entries lie.
        let mut by_rank: Vec<usize> = (0..keys).collect();
        rng.shuffle(&mut by_rank);
        let draws = iter::repeat_with(|| rng.f64() * total).take(length);
        draws.map(|draw| by_rank[cumulative.partition_point(|&sum| sum < draw)]).collect()
    }
}

impl fmt::Display for Access {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Zipf => "zipf",
            Self::Uniform => "uniform",
            Self::Writes => "writes",
        })
    }
}

/// 10000 as `10k`, 1500000 as `1.5M`.
pub fn abbreviate(count: usize) -> String {
    match count {
        ..1000 => count.to_string(),
        1000..1_000_000 => format!("{}k", count as f64 / 1e3),
        _ => format!("{}M", count as f64 / 1e6),
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    #[test]
    fn keys_are_distinct_and_shaped_as_described() {
        let shapes = [
            (Shape::Fixed, 20, 20, 0),
            (Shape::Mixed, 8, 48, 2500),
            (Shape::OneTag, 20, 20, 10_000),
        ];
        for (shape, shortest, longest, tagged) in shapes {
            let keys: HashSet<String> = shape.keys(10_000).into_iter().collect();
            assert_eq!(keys.len(), 10_000);
            assert_eq!(keys.iter().map(String::len).min(), Some(shortest));
            assert_eq!(keys.iter().map(String::len).max(), Some(longest));
            assert_eq!(keys.iter().filter(|key| key.starts_with('{')).count(), tagged);
        }
    }

    #[test]
    fn writes_are_a_quarter_of_a_zipf_stream() {
        let requests = Access::Writes.requests(&Vec::from_iter(0..1000));
        let share = |count: usize| count as f64 / requests.len() as f64;
        let mut counts = [0; 1000];
        requests.iter().for_each(|request| counts[request.key] += 1);
        counts.sort_unstable();
        // The harmonic number of 1000 at exponent 0.99 is 7.73.
        assert!((share(counts[999]) - 1.0 / 7.73).abs() < 0.005);
        assert!(
            (share(requests.iter().filter(|request| request.write).count()) - 0.25).abs() < 0.005
        );
    }
}
