//! Redis's rules for turning replies into Lua's values, and back.

use mlua::{Lua, Table, Value};

use super::{DEPTH, fail};
use crate::resp::Reply;
use crate::resp::number::{parse_integer, parse_rounded_float};

/// Takes the first reply off `bytes`, which a command of ours has written.
pub fn to_lua(lua: &Lua, bytes: &mut &[u8]) -> mlua::Result<Value> {
    let Some(end @ 1..) = bytes.iter().position(|&byte| byte == b'\r') else {
        return fail("the command gave no reply");
    };
    let (kind, line) = (bytes[0], &bytes[1..end]);
    *bytes = &bytes[end + 2..];
    let text = |text: &[u8]| lua.create_string(text).map(Value::String);
    let wrap = |name: &str, value: Value| lua.create_table_from([(name, value)]).map(Value::Table);
    let number = parse_integer(line).unwrap_or(0);
    let len = number as usize;
    match kind {
        b':' => Ok(Value::Number(number as f64)),
        b'+' => wrap("ok", text(line)?),
        b'-' => wrap("err", text(line)?),
        b',' => wrap("double", Value::Number(parse_rounded_float(line).unwrap_or(f64::NAN))),
        b'_' => Ok(Value::Nil),
        _ if number < 0 => Ok(Value::Boolean(false)),
        b'$' | b'=' => {
            let body = &bytes.split_off(..len + 2).unwrap_or_default()[..len];
            if kind == b'$' {
                return text(body);
            }
            let parts = lua.create_table_from([
                ("format", text(&body[..3])?),
                ("string", text(&body[4..])?),
            ])?;
            wrap("verbatim_string", Value::Table(parts))
        }
        b'%' | b'~' => {
            let table = lua.create_table()?;
            for _ in 0..len {
                let key = to_lua(lua, bytes)?;
                table.raw_set(
                    key,
                    if kind == b'%' { to_lua(lua, bytes)? } else { Value::Boolean(true) },
                )?;
            }
            wrap(if kind == b'%' { "map" } else { "set" }, Value::Table(table))
        }
        _ => {
            let table = lua.create_table_with_capacity(len, 0)?;
            (1..=len).try_for_each(|at| table.raw_seti(at, to_lua(lua, bytes)?))?;
            Ok(Value::Table(table))
        }
    }
}

/// Writes what a script has returned.
pub struct Writer<'a> {
    pub out: &'a mut Reply,
    /// Whether the script has called `setresp(3)`.
    pub has_booleans: bool,
}

impl Writer<'_> {
    pub fn write(&mut self, value: &Value, depth: usize) -> mlua::Result<()> {
        match *value {
            Value::String(ref text) => self.out.bulk(text.as_bytes()),
            Value::Integer(number) => self.out.integer(number),
            Value::Number(number) => self.out.integer(number as i64),
            Value::Boolean(yes) if self.has_booleans && self.out.is_resp3() => {
                self.out.line(b"#", if yes { b"t" } else { b"f" })
            }
            Value::Boolean(yes) if yes || self.has_booleans => self.out.flag(yes),
            Value::Table(_) if depth >= DEPTH => self.out.error("ERR reached lua stack limit"),
            // A table that holds itself twice would never end.
            Value::Table(_) if self.out.overflowed() => return fail("the reply is too big"),
            Value::Table(ref table) => {
                if !self.write_special(table, depth + 1)? {
                    self.out.array(table.sequence_values::<Value>().count());
                    table.sequence_values().try_for_each(|item| self.write(&item?, depth + 1))?;
                }
            }
            _ => self.out.null(),
        }
        Ok(())
    }

    /// Writes a table such as `{ok = "OK"}`. False if it is an ordinary one.
    fn write_special(&mut self, table: &Table, depth: usize) -> mlua::Result<bool> {
        let (field, out) = (|name: &str| table.raw_get::<Value>(name), &mut *self.out);
        let one_line = |text: mlua::LuaString| {
            Vec::from_iter(
                text.as_bytes()
                    .iter()
                    .map(|&it| if matches!(it, b'\r' | b'\n') { b' ' } else { it }),
            )
        };
        if let Value::String(text) = field("err")? {
            out.line(b"-", one_line(text).trim_ascii_end());
        } else if let Value::String(text) = field("ok")? {
            out.line(b"+", &one_line(text));
        } else if table.raw_len() > 0 {
            return Ok(false);
        } else if let Some(number) = as_number(&field("double")?) {
            out.spelled_float(&crate::resp::number::format_float(number).to_lowercase());
        } else if let Value::String(digits) = field("big_number")? {
            if out.is_resp3() {
                out.line(b"(", &one_line(digits))
            } else {
                out.bulk(one_line(digits))
            }
        } else if let Value::Table(parts) = field("verbatim_string")?
            && let (Value::String(format), Value::String(text)) =
                (parts.raw_get("format")?, parts.raw_get("string")?)
        {
            out.verbatim(&[&format.as_bytes(), &b"   "[..]].concat()[..3], &text.as_bytes());
        } else if let Value::Table(map) = field("map")? {
            out.map(map.pairs::<Value, Value>().count());
            for pair in map.pairs() {
                let (key, value) = pair?;
                self.write(&key, depth).and_then(|()| self.write(&value, depth))?;
            }
        } else if let Value::Table(set) = field("set")? {
            out.set(set.pairs::<Value, Value>().count());
            set.pairs::<Value, Value>().try_for_each(|pair| self.write(&pair?.0, depth))?;
        } else {
            return Ok(false);
        }
        Ok(true)
    }
}

/// Lua 5.1 has one kind of number, which mlua shows as two.
pub fn as_number(value: &Value) -> Option<f64> {
    value.as_f64().or(value.as_integer().map(|number| number as f64))
}
