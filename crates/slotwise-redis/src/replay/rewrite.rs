//! Commands that older and newer servers pass on in a form that cannot be repeated as it is.

use crate::command::Keyword;
use crate::host::unix_time;
use crate::resp::number::parse_integer;

/// The same command with its lifetime as a date, if it has a lifetime, as before Redis 7.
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

/// The same write without the options of Redis 8 that only decided whether it ran, if it has any.
pub fn without_conditions(name: &str, args: &[&[u8]]) -> Option<Vec<Vec<u8>>> {
    let (first, mut kept) = match name {
        "set" => (3, Vec::new()),
        "xadd" | "xtrim" => (2, Vec::new()),
        "xdelex" => (2, vec![&b"xdel"[..]]),
        _ => return None,
    };
    let mut rest = args.get(first..).filter(|rest| !rest.is_empty())?;
    kept.extend(&args[kept.len()..first]);
    while let Some(word) = rest.first() {
        let (len, is_kept) = match Keyword::new(word).as_str() {
            // A repeat that added nothing is passed on too, with no id. No entry has the id 0.
            "*" if name == "xadd" && kept.len() + rest.len() < args.len() => {
                return Some(vec![b"xdel".into(), args[1].into(), b"0".into()]);
            }
            "keepref" => (1, false),
            "ifeq" | "ifne" | "ifdeq" | "ifdne" | "idmpauto" | "ids" => (2, false),
            "idmp" => (3, false),
            "nomkstream" | "nx" | "xx" | "get" | "keepttl" => (1, true),
            "pxat" | "limit" => (2, true),
            "maxlen" | "minid" => {
                (if matches!(rest.get(1), Some(&(b"=" | b"~"))) { 3 } else { 2 }, true)
            }
            _ => (rest.len(), true),
        };
        kept.extend(rest.split_off(..len)?.iter().filter(|_| is_kept));
    }
    (kept.len() < args.len()).then(|| kept.into_iter().map(<[u8]>::to_vec).collect())
}
