//! What `inspect` found, as JSON and as text. Keys and tags are already escaped.

use std::{collections::BTreeMap, fmt, iter::Sum, ops::AddAssign};

use indicatif::{HumanBytes, HumanCount};
use serde::Serialize;

const BAR_WIDTH: u64 = 30;
const LONGEST_NAME: usize = 100;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Size {
    pub keys: u64,
    pub bytes: u64,
}

#[derive(Serialize)]
pub struct Report {
    pub format: String,
    #[serde(flatten)]
    pub total: Size,
    pub with_deadline: u64,
    pub expired: u64,
    pub skipped_streams: u64,
    pub skipped_in_other_databases: u64,
    pub skipped_unreadable: u64,
    pub function_libraries: usize,
    pub databases: BTreeMap<u64, Size>,
    pub types: BTreeMap<&'static str, Size>,
    pub biggest_keys: Vec<BigKey>,
    pub heaviest_tags: Vec<Tag>,
    pub all_tags_ranked: bool,
    pub shards: Vec<Shard>,
}

#[derive(Serialize)]
pub struct BigKey {
    pub key: String,
    pub r#type: &'static str,
    pub slot: u16,
    pub bytes: u64,
}

#[derive(Serialize)]
pub struct Tag {
    pub tag: String,
    pub slot: u16,
    #[serde(flatten)]
    pub size: Size,
}

#[derive(Serialize)]
pub struct Shard {
    pub first_slot: usize,
    pub last_slot: usize,
    #[serde(flatten)]
    pub size: Size,
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Size { keys, bytes } = self.total;
        writeln!(f, "{}: {} keys, {}", self.format, HumanCount(keys), HumanBytes(bytes))?;
        let (with_deadline, expired) = (HumanCount(self.with_deadline), HumanCount(self.expired));
        writeln!(f, "{with_deadline} have a deadline, and {expired} are past it")?;

        let heading = |f: &mut fmt::Formatter<'_>, title: &str, second: &str| {
            writeln!(f, "\n{title:<14}{second:>12}{:>12}", "bytes")
        };
        if self.function_libraries > 0 {
            writeln!(f, "Function libraries: {}", self.function_libraries)?;
        }
        if self.databases.keys().any(|&number| number > 0) {
            heading(f, "Databases", "keys")?;
            self.databases
                .iter()
                .try_for_each(|(number, size)| writeln!(f, "  {number:<12}{size}"))?;
        }
        heading(f, "Types", "keys")?;
        for (name, size) in &self.types {
            writeln!(f, "  {name:<12}{size}")?;
        }
        if !self.biggest_keys.is_empty() {
            heading(f, "Biggest keys", "type")?;
        }
        for BigKey { key, r#type, slot, bytes } in &self.biggest_keys {
            let bytes = HumanBytes(*bytes).to_string();
            writeln!(f, "  slot {slot:<7}{:>12}{bytes:>12}  {}", r#type, shortened(key))?;
        }
        if !self.heaviest_tags.is_empty() {
            heading(f, "Heaviest tags", "keys")?;
        }
        for Tag { tag, slot, size } in &self.heaviest_tags {
            writeln!(f, "  slot {slot:<7}{size}  {{{}}}", shortened(tag))?;
        }
        if !self.all_tags_ranked {
            writeln!(f, "  Of so many tags, one with under 0.004% of the bytes may be missed.")?;
        }
        heading(f, "Shards", "keys")?;
        let most = self.shards.iter().map(|shard| shard.size.bytes).max().unwrap_or(0);
        for Shard { first_slot, last_slot, size } in &self.shards {
            let slots = format!("{first_slot}-{last_slot}");
            let bar = "#".repeat((size.bytes * BAR_WIDTH).div_ceil(most.max(1)) as usize);
            let share = 100.0 * size.bytes as f64 / bytes.max(1) as f64;
            writeln!(f, "  {slots:<12}{size}  {share:>5.1}% {bar}")?;
        }
        Ok(())
    }
}

fn shortened(escaped: &str) -> String {
    match escaped.split_at_checked(LONGEST_NAME) {
        Some((start, rest)) if !rest.is_empty() => format!("{start}..."),
        _ => escaped.into(),
    }
}

impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (keys, bytes) = (HumanCount(self.keys).to_string(), HumanBytes(self.bytes).to_string());
        write!(f, "{keys:>12}{bytes:>12}")
    }
}

impl AddAssign for Size {
    fn add_assign(&mut self, other: Self) {
        self.keys += other.keys;
        self.bytes += other.bytes;
    }
}

impl Sum for Size {
    fn sum<I: Iterator<Item = Self>>(sizes: I) -> Self {
        let mut total = Self::default();
        sizes.for_each(|size| total += size);
        total
    }
}
