//! Redis's glob patterns, for `KEYS`, the `SCAN` family and `CONFIG GET`.

/// Whether all of `text` matches `pattern`, with its `*`, `?`, `[a-z]`, `[^a]` and `\` escapes.
///
/// Only the latest `*` is ever retried, since it can absorb whatever an earlier one could. So the
/// time is at most the product of the two lengths.
pub fn matches(mut pattern: &[u8], mut text: &[u8]) -> bool {
    let mut retry = None;
    loop {
        if let [b'*', rest @ ..] = pattern {
            if rest.is_empty() {
                return true;
            }
            (pattern, retry) = (rest, Some((rest, text)));
            continue;
        }
        let [byte, more @ ..] = text else { return pattern.is_empty() };
        match (step(pattern, *byte), retry) {
            (Some(rest), _) => (pattern, text) = (rest, more),
            (None, Some((rest, [_, later @ ..]))) => {
                (pattern, text, retry) = (rest, later, Some((rest, later)));
            }
            (None, _) => return false,
        }
    }
}

/// The rest of the pattern, if its first element matches `byte`.
fn step(pattern: &[u8], byte: u8) -> Option<&[u8]> {
    let (matched, rest) = match pattern {
        [] => return None,
        [b'?', rest @ ..] => (true, rest),
        [b'[', b'^', rest @ ..] => {
            let (found, rest) = class(rest, byte);
            (!found, rest)
        }
        [b'[', rest @ ..] => class(rest, byte),
        [b'\\', literal, rest @ ..] | [literal, rest @ ..] => (*literal == byte, rest),
    };
    matched.then_some(rest)
}

/// Whether `byte` is in the class that `pattern` starts inside, and what follows the class.
fn class(mut pattern: &[u8], byte: u8) -> (bool, &[u8]) {
    let mut found = false;
    loop {
        let (from, to, rest) = match pattern {
            [] => return (found, pattern),
            [b']', rest @ ..] => return (found, rest),
            [b'\\', literal, rest @ ..] => (literal, literal, rest),
            [from, b'-', to, rest @ ..] => (from.min(to), from.max(to), rest),
            [literal, rest @ ..] => (literal, literal, rest),
        };
        found |= (*from..=*to).contains(&byte);
        pattern = rest;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_element_matches_what_it_should() {
        for (pattern, yes, no) in [
            ("h?llo", "hallo", "hllo"),
            ("h*l*o", "heelllo", "hellos"),
            ("*ab", "aab", "aba"),
            ("h[ae]y", "hey", "hiy"),
            ("h[^e]y", "hay", "hey"),
            ("[c-a]", "b", "d"),
            (r"a\*", "a*", "ab"),
            (r"[\]]", "]", "\\"),
            ("[ab", "b", "["),
            ("", "", "a"),
        ] {
            assert!(matches(pattern.as_bytes(), yes.as_bytes()), "{pattern} {yes}");
            assert!(!matches(pattern.as_bytes(), no.as_bytes()), "{pattern} {no}");
        }
    }

    #[test]
    fn many_stars_do_not_take_forever() {
        assert!(!matches(("a*".repeat(500) + "b").as_bytes(), &[b'a'; 5000]));
    }
}
