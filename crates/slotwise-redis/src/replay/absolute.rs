//! Before Redis 7, a master passes a lifetime on as it got it. A replay needs a date.

use crate::command::Keyword;
use crate::host::unix_time;
use crate::resp::number::parse_integer;

/// The same command with its lifetime as a date, if it has a lifetime.
pub fn with_date(name: &str, args: &[&[u8]]) -> Option<Vec<Vec<u8>>> {
    let date = |word: &[u8], unit: i64| {
        let millis = parse_integer(word)?
            .saturating_mul(unit)
            .saturating_add(unix_time().as_millis() as i64);
        Some(millis.to_string().into_bytes())
    };
    let unit = if name.starts_with('p') { 1 } else { 1000 };
    let words = |words: &[&[u8]]| Some(words.iter().map(|word| word.to_vec()).collect());
    match (name, args) {
        ("expire" | "pexpire", [_, key, time, ..]) => {
            words(&[b"pexpireat", key, &date(time, unit)?])
        }
        ("setex" | "psetex", [_, key, time, value]) => {
            words(&[b"set", key, value, b"pxat", &date(time, unit)?])
        }
        ("set", [_, key, value, options @ ..]) => {
            let unit_of = |word| match Keyword::new(word).as_str() {
                "ex" => Some(1000),
                "px" => Some(1),
                _ => None,
            };
            let date = options.windows(2).find_map(|pair| date(pair[1], unit_of(pair[0])?))?;
            words(&[b"set", key, value, b"pxat", &date])
        }
        ("restore" | "restore-asking", [_, key, time, payload, options @ ..])
            if *time != b"0" && !options.iter().any(|it| it.eq_ignore_ascii_case(b"absttl")) =>
        {
            words(&[b"restore", key, &date(time, 1)?, payload, b"replace", b"absttl"])
        }
        _ => None,
    }
}
