//! What `SCAN`, `HSCAN`, `SSCAN` and `ZSCAN` share.

use super::args::{self, Args, Keyword, Options};
use super::{Collection, Reader, Refusal, Result, refusal};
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
}

impl<'a> ScanOptions<'a> {
    /// Only a scan `of_keys` can ask for a type.
    pub fn parse(words: Args<'a>, of_keys: bool) -> Result<Self> {
        let mut scan = Self { pattern: b"*", count: 10, type_name: None };
        let mut options = Options(words);
        while let Some(option) = options.keyword() {
            match option.as_str() {
                "match" => scan.pattern = pattern(options.value()?)?,
                "count" => match args::integer(options.value()?)? {
                    ..1 => return Err(Refusal::SYNTAX),
                    count => scan.count = args::saturate(count),
                },
                "type" if of_keys => scan.type_name = Some(Keyword::new(options.value()?)),
                _ => return Err(Refusal::SYNTAX),
            }
        }
        Ok(scan)
    }
}

pub fn write_page(out: &mut Reply, cursor: u64, items: &[impl AsRef<[u8]>]) {
    out.array(2);
    out.bulk(cursor.to_string());
    out.bulks(items);
}

/// Scans a collection. `at` gives the name at a position, and the value that follows it, if any.
pub fn members<'a, C: Collection, V: AsRef<[u8]>>(
    db: &'a dyn Reader,
    args: Args,
    out: &mut Reply,
    at: impl Fn(&'a C, usize) -> Option<(&'a [u8], Option<V>)>,
) -> Result {
    /// Redis returns a small collection whole, and programs have come to rely on it.
    const SMALL: usize = 128;

    let cursor = cursor(args[2])?;
    let collection = db.collection::<C>(args[1])?;
    let len = collection.len();
    let options = ScanOptions::parse(if len == 0 { &[] } else { &args[3..] }, false)?;
    let page = scan_page(len, cursor, if len <= SMALL { SMALL } else { options.count });
    let found = page.clone().filter_map(|position| at(collection, position));
    let found: Vec<_> = found.filter(|(name, _)| glob::matches(options.pattern, name)).collect();
    let mut items = Vec::new();
    for (name, value) in &found {
        items.push(*name);
        items.extend(value.as_ref().map(V::as_ref));
    }
    write_page(out, page.start as u64, &items);
    Ok(())
}
