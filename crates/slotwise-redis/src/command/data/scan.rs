//! What `SCAN`, `HSCAN`, `SSCAN` and `ZSCAN` share.

use super::{Refusal, Result, quote, refusal};
use crate::command::args::{self, Args, Keyword, Options};
use crate::resp::Reply;
use crate::value::scan_page;
use crate::{glob, limits};

pub fn cursor(word: &[u8]) -> Result<u64> {
    let cursor = str::from_utf8(word).ok().and_then(|text| text.parse().ok());
    cursor.ok_or_else(|| refusal!("invalid cursor"))
}

pub fn pattern(word: &[u8]) -> Result<&[u8]> {
    if word.len() > limits::PATTERN_BYTES {
        return Err(refusal!("the pattern is longer than {} bytes", limits::PATTERN_BYTES));
    }
    Ok(word)
}

pub struct ScanOptions<'a> {
    pub pattern: &'a [u8],
    pub count: usize,
    pub type_name: Option<Keyword>,
    pub has_names_only: bool,
}

impl<'a> ScanOptions<'a> {
    /// Each command has an option of its own.
    pub fn parse(command: &[u8], words: Args<'a>) -> Result<Self> {
        let mut scan = Self { pattern: b"*", count: 10, type_name: None, has_names_only: false };
        let command = Keyword::new(command);
        let mut options = Options(words);
        while let Some(option) = options.keyword() {
            match option.as_str() {
                "match" => scan.pattern = pattern(options.value()?)?,
                "count" => match args::integer(options.value()?)? {
                    ..1 => return Err(Refusal::SYNTAX),
                    count => scan.count = args::saturate(count),
                },
                "type" if command.as_str() == "scan" => {
                    scan.type_name = Some(type_name(options.value()?)?)
                }
                "novalues" if command.as_str() != "hscan" => {
                    return Err(refusal!("NOVALUES option can only be used in HSCAN"));
                }
                "noscores" if command.as_str() != "zscan" => {
                    return Err(refusal!("NOSCORES option can only be used in ZSCAN"));
                }
                "novalues" | "noscores" => scan.has_names_only = true,
                _ => return Err(Refusal::SYNTAX),
            }
        }
        Ok(scan)
    }
}

fn type_name(word: &[u8]) -> Result<Keyword> {
    let is_known = |name: &Keyword| {
        matches!(name.as_str(), "string" | "list" | "set" | "zset" | "hash" | "stream")
    };
    Some(Keyword::new(word))
        .filter(is_known)
        .ok_or_else(|| refusal!("unknown type name '{}'", quote(word)))
}

pub fn write_page(out: &mut Reply, cursor: u64, items: &[impl AsRef<[u8]>]) {
    out.array(2);
    out.bulk(cursor.to_string());
    out.bulks(items);
}

/// Scans a collection with `len` positions. `at` gives the name at a position, and the value that follows it, if any.
pub fn members<'a, V: AsRef<[u8]>>(
    args: Args,
    out: &mut Reply,
    len: usize,
    at: impl Fn(usize) -> Option<(&'a [u8], Option<V>)>,
) -> Result {
    /// Redis returns a small collection whole, and programs have come to rely on it.
    const SMALL: usize = 128;

    let cursor = cursor(args[2])?;
    let options = ScanOptions::parse(args[0], if len == 0 { &[] } else { &args[3..] })?;
    let page = scan_page(len, cursor, if len <= SMALL { SMALL } else { options.count });
    let found = page.clone().filter_map(at);
    let found: Vec<_> = found.filter(|(name, _)| glob::matches(options.pattern, name)).collect();
    let mut items = Vec::new();
    for (name, value) in &found {
        items.push(*name);
        items.extend(value.as_ref().filter(|_| !options.has_names_only).map(V::as_ref));
    }
    write_page(out, page.start as u64, &items);
    Ok(())
}
