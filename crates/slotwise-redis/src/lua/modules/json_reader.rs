//! `cjson.decode`, which takes any bytes in a string, and more kinds of number than JSON has.

use mlua::{Lua, Value};

use super::fail;

/// Each byte that has a short escape, with its letter.
pub const ESCAPES: [(u8, u8); 8] = [
    (b'"', b'"'),
    (b'\\', b'\\'),
    (b'/', b'/'),
    (8, b'b'),
    (12, b'f'),
    (b'\n', b'n'),
    (b'\r', b'r'),
    (b'\t', b't'),
];

pub fn decode(lua: &Lua, text: &[u8], max_depth: usize, takes_nan: bool) -> mlua::Result<Value> {
    let mut reader = Reader { lua, rest: text, len: text.len(), max_depth, takes_nan };
    let value = reader.value(1)?;
    reader.rest = reader.rest.trim_ascii_start();
    if reader.rest.is_empty() { Ok(value) } else { reader.expected("the end") }
}

struct Reader<'a> {
    lua: &'a Lua,
    rest: &'a [u8],
    len: usize,
    max_depth: usize,
    takes_nan: bool,
}

impl Reader<'_> {
    fn place(&self) -> usize {
        self.len - self.rest.len() + 1
    }

    fn expected<T>(&self, what: &str) -> mlua::Result<T> {
        let found = match self.rest.first() {
            None => "T_END",
            Some(b'{') => "T_OBJ_BEGIN",
            Some(b'}') => "T_OBJ_END",
            Some(b'[') => "T_ARR_BEGIN",
            Some(b']') => "T_ARR_END",
            Some(b'"') => "T_STRING",
            Some(b',') => "T_COMMA",
            Some(b':') => "T_COLON",
            Some(b'0'..=b'9') => "T_NUMBER",
            _ => "invalid token",
        };
        fail(format_args!("Expected {what} but found {found} at character {}", self.place()))
    }

    /// Steps over white space, and over this word if it comes next.
    fn take(&mut self, word: &str) -> bool {
        self.rest = self.rest.trim_ascii_start();
        self.rest.strip_prefix(word.as_bytes()).map(|rest| self.rest = rest).is_some()
    }

    fn value(&mut self, depth: usize) -> mlua::Result<Value> {
        if self.take("\"") {
            self.string()
        } else if self.take("{") {
            self.table(true, depth)
        } else if self.take("[") {
            self.table(false, depth)
        } else {
            let words = [
                ("true", Value::Boolean(true)),
                ("false", Value::Boolean(false)),
                ("null", Value::NULL),
            ];
            words
                .into_iter()
                .find(|(word, _)| self.take(word))
                .map_or_else(|| self.number(), |(_, value)| Ok(value))
        }
    }

    fn table(&mut self, is_object: bool, depth: usize) -> mlua::Result<Value> {
        if depth > self.max_depth {
            return fail(format_args!(
                "Found too many nested data structures ({depth}) at character {}",
                self.place() - 1
            ));
        }
        let (table, end, mut count) =
            (self.lua.create_table()?, if is_object { "}" } else { "]" }, 0);
        while !self.take(end) {
            if count > 0 && !self.take(",") {
                return self.expected(if is_object {
                    "comma or object end"
                } else {
                    "comma or array end"
                });
            }
            count += 1;
            let key = if is_object { self.key()? } else { Value::Integer(count) };
            table.raw_set(key, self.value(depth + 1)?)?;
        }
        Ok(Value::Table(table))
    }

    fn key(&mut self) -> mlua::Result<Value> {
        let key = if self.take("\"") { self.string() } else { self.expected("object key string") }?;
        if self.take(":") { Ok(key) } else { self.expected("colon") }
    }

    fn number(&mut self) -> mlua::Result<Value> {
        let len = self
            .rest
            .iter()
            .take_while(|byte| byte.is_ascii_alphanumeric() || b"+-.".contains(byte))
            .count();
        let text = str::from_utf8(&self.rest[..len]).unwrap_or_default();
        let hex = || {
            text.strip_prefix("0x")
                .and_then(|digits| u64::from_str_radix(digits, 16).ok())
                .map(|it| it as f64)
        };
        let is_json = text.trim_start_matches('-').starts_with(|it: char| it.is_ascii_digit())
            && !text.contains('x');
        let Some(number) = text.parse().ok().or_else(hex).filter(|_| is_json || self.takes_nan)
        else {
            return self.expected("value");
        };
        self.rest = &self.rest[len..];
        Ok(Value::Number(number))
    }

    fn string(&mut self) -> mlua::Result<Value> {
        let mut text = Vec::new();
        let problem = loop {
            match self.rest {
                [] | [0, ..] => break "unexpected end of string",
                [b'"', rest @ ..] => {
                    self.rest = rest;
                    return self.lua.create_string(text).map(Value::String);
                }
                [b'\\', b'u', ..] => match self.unicode() {
                    Some(letter) => text.extend(letter.encode_utf8(&mut [0; 4]).bytes()),
                    None => break "invalid unicode escape code",
                },
                [b'\\', letter, rest @ ..] => match ESCAPES.iter().find(|it| it.1 == *letter) {
                    Some(&(byte, _)) => (_, self.rest) = (text.push(byte), rest),
                    None => break "invalid escape code",
                },
                [byte, rest @ ..] => (_, self.rest) = (text.push(*byte), rest),
            }
        };
        fail(format_args!("Expected value but found {problem} at character {}", self.place()))
    }

    /// Reads one `\uXXXX`, or a pair of surrogates.
    fn unicode(&mut self) -> Option<char> {
        let unit = |escape: &[u8]| {
            escape
                .strip_prefix(b"\\u")?
                .iter()
                .try_fold(0, |unit, &it| Some(unit << 4 | char::from(it).to_digit(16)? as u16))
        };
        let letter = char::decode_utf16(self.rest.chunks_exact(6).map_while(unit)).next()?.ok()?;
        self.rest = &self.rest[6 * letter.len_utf16()..];
        Some(letter)
    }
}
