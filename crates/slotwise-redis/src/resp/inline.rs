//! Commands as people type them: words, with quotes and escapes.

use std::ops::Range;

/// Appends the unescaped words of `line` to `text`, and their places there to `words`. `None`
/// means that a quote was left open, or closed in the middle of a word.
pub fn split(mut line: &[u8], text: &mut Vec<u8>, words: &mut Vec<Range<usize>>) -> Option<()> {
    loop {
        line = line.trim_ascii_start();
        if line.is_empty() {
            return Some(());
        }
        let start = text.len();
        while let [byte, rest @ ..] = line
            && !byte.is_ascii_whitespace()
        {
            line = rest;
            match byte {
                b'"' | b'\'' => line = quoted(*byte, rest, text)?,
                _ => text.push(*byte),
            }
        }
        words.push(start..text.len());
    }
}

/// Unescapes up to the closing `quote`, and returns what follows it.
fn quoted<'a>(quote: u8, mut line: &'a [u8], text: &mut Vec<u8>) -> Option<&'a [u8]> {
    let hex = |digit: &u8| char::from(*digit).to_digit(16);
    loop {
        let (byte, rest) = match (quote, line) {
            (_, []) => return None,
            (_, [byte, rest @ ..]) if *byte == quote => {
                return rest.first().is_none_or(u8::is_ascii_whitespace).then_some(rest);
            }
            (b'"', [b'\\', b'x', high, low, rest @ ..])
                if high.is_ascii_hexdigit() && low.is_ascii_hexdigit() =>
            {
                ((hex(high)? << 4 | hex(low)?) as u8, rest)
            }
            (b'"', [b'\\', letter, rest @ ..]) => (escaped(*letter), rest),
            (b'\'', [b'\\', b'\'', rest @ ..]) => (b'\'', rest),
            (_, [byte, rest @ ..]) => (*byte, rest),
        };
        text.push(byte);
        line = rest;
    }
}

fn escaped(letter: u8) -> u8 {
    match letter {
        b'n' => b'\n',
        b'r' => b'\r',
        b't' => b'\t',
        b'b' => 0x08,
        b'a' => 0x07,
        other => other,
    }
}
