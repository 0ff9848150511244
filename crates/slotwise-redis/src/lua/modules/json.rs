//! `cjson`: its settings, and its encoder. Strings are bytes, as they are to Lua.

use std::io::Write;
use std::rc::Rc;

use mlua::{Lua, Table, Value};

use super::{Copied, Modules, fail, json_reader};
use crate::lua::DEPTH;
use crate::lua::convert::as_number;

/// Each is a number, where a switch is 0 or 1.
#[derive(Clone, Copy)]
pub struct Settings([usize; 9]);

/// The function that sets each, its default, and its greatest value.
const SETTINGS: [(&str, usize, usize); 7] = [
    ("encode_max_depth", DEPTH, DEPTH),
    ("decode_max_depth", DEPTH, DEPTH),
    ("encode_number_precision", 14, 14),
    ("encode_invalid_numbers", 0, 1),
    ("decode_invalid_numbers", 1, 1),
    ("encode_keep_buffer", 1, 1),
    ("encode_sparse_array", 0, 1),
];
const ENCODE_DEPTH: usize = 0;
const DECODE_DEPTH: usize = 1;
const PRECISION: usize = 2;
const ENCODES_NAN: usize = 3;
const DECODES_NAN: usize = 4;
const CONVERTS_SPARSE: usize = 6;
const SPARSE_RATIO: usize = 7;
const SPARSE_SAFE: usize = 8;

impl Default for Settings {
    fn default() -> Self {
        Self(std::array::from_fn(|at| {
            SETTINGS.get(at).map_or(if at == SPARSE_RATIO { 2 } else { 10 }, |it| it.1)
        }))
    }
}

pub fn module(lua: &Lua, modules: &Rc<Modules>) -> mlua::Result<Table> {
    let module = lua.create_table_from([("null", Value::NULL)])?;
    for (at, (name, _, most)) in SETTINGS.into_iter().enumerate() {
        let it = modules.clone();
        let set = move |_: &Lua, (value, ratio, safe): (Value, Option<usize>, Option<usize>)| {
            let Settings(mut all) = it.json.get();
            all[at] = match value {
                Value::Nil => all[at],
                Value::Boolean(yes) if most == 1 => yes.into(),
                Value::String(text) if most == 1 && (text == "on" || text == "off") => {
                    (text == "on").into()
                }
                Value::Integer(number @ 1..) if most > 1 => most.min(number as usize),
                _ => return fail(format_args!("bad argument #1 to '{name}'")),
            };
            (all[SPARSE_RATIO], all[SPARSE_SAFE]) =
                (ratio.unwrap_or(all[SPARSE_RATIO]), safe.unwrap_or(all[SPARSE_SAFE]));
            it.json.set(Settings(all));
            Ok(if most == 1 { Value::Boolean(all[at] == 1) } else { Value::Number(all[at] as f64) })
        };
        module.set(name, lua.create_function(set)?)?;
    }
    let it = modules.clone();
    let encode = move |lua: &Lua, value: Value| {
        let mut encoder = Encoder { out: Vec::new(), settings: it.json.get().0, modules: &it };
        encoder.value(&value, 1)?;
        lua.create_string(encoder.out)
    };
    module.set("encode", lua.create_function(encode)?)?;
    let it = modules.clone();
    let decode = move |lua: &Lua, text: Copied| {
        json_reader::decode(
            lua,
            &text.0,
            it.json.get().0[DECODE_DEPTH],
            it.json.get().0[DECODES_NAN] == 1,
        )
    };
    module.set("decode", lua.create_function(decode)?)?;
    Ok(module)
}

struct Encoder<'a> {
    out: Vec<u8>,
    settings: [usize; 9],
    modules: &'a Modules,
}

impl Encoder<'_> {
    fn value(&mut self, value: &Value, depth: usize) -> mlua::Result<()> {
        self.modules.check_size(self.out.len())?;
        match value {
            Value::String(text) => self.string(&text.as_bytes()),
            Value::Boolean(yes) => _ = write!(self.out, "{yes}"),
            Value::Table(_) if depth > self.settings[ENCODE_DEPTH] => {
                return fail(format_args!("Cannot serialise, excessive nesting ({depth})"));
            }
            Value::Table(table) => return self.table(table, depth + 1),
            _ if value.is_nil() || value.is_null() => self.out.extend(b"null"),
            _ => {
                return as_number(value).map_or_else(
                    || {
                        fail(format_args!(
                            "Cannot serialise {}: type not supported",
                            value.type_name()
                        ))
                    },
                    |it| self.number(it),
                );
            }
        }
        Ok(())
    }

    /// The highest index of a table that is an array, or else 0.
    fn array_len(&self, table: &Table) -> mlua::Result<usize> {
        let (mut highest, mut count) = (0, 0_usize);
        for pair in table.pairs::<Value, Value>() {
            let Value::Integer(index @ 1..) = pair?.0 else { return Ok(0) };
            (highest, count) = (highest.max(index as usize), count + 1);
        }
        let ratio = self.settings[SPARSE_RATIO];
        match ratio > 0
            && highest > count.saturating_mul(ratio)
            && highest > self.settings[SPARSE_SAFE]
        {
            true if self.settings[CONVERTS_SPARSE] == 0 => {
                fail("Cannot serialise table: excessively sparse array")
            }
            is_sparse => Ok(if is_sparse { 0 } else { highest }),
        }
    }

    fn table(&mut self, table: &Table, depth: usize) -> mlua::Result<()> {
        let len = self.array_len(table)?;
        self.out.push(if len > 0 { b'[' } else { b'{' });
        for index in 1..=len {
            self.value(&table.raw_get(index)?, depth)?;
            self.out.push(b',');
        }
        for pair in table.pairs::<Value, Value>().take_while(|_| len == 0) {
            let (key, value) = pair?;
            match (&key, as_number(&key)) {
                (Value::String(text), _) => self.string(&text.as_bytes()),
                (_, Some(number)) => {
                    self.out.push(b'"');
                    self.number(number)?;
                    self.out.push(b'"');
                }
                _ => {
                    return fail(format_args!(
                        "Cannot serialise {}: table key must be a number or string",
                        key.type_name()
                    ));
                }
            }
            self.out.push(b':');
            self.value(&value, depth)?;
            self.out.push(b',');
        }
        self.out.pop_if(|last| *last == b',');
        self.out.push(if len > 0 { b']' } else { b'}' });
        Ok(())
    }

    /// As C's `%.14g`.
    fn number(&mut self, number: f64) -> mlua::Result<()> {
        if !number.is_finite() && self.settings[ENCODES_NAN] == 0 {
            return fail("Cannot serialise number: must not be NaN or Inf");
        }
        let digits = self.settings[PRECISION];
        let scientific = format!("{number:.*e}", digits - 1);
        let (mantissa, exponent) = scientific.split_once('e').unwrap_or((&scientific, "0"));
        let (mantissa, exponent) =
            (mantissa.parse().unwrap_or(number), exponent.parse().unwrap_or(0));
        _ = match exponent {
            _ if number.is_nan() => write!(self.out, "nan"),
            -4.. if exponent < digits as i32 => {
                write!(self.out, "{}", scientific.parse().unwrap_or(number))
            }
            _ => write!(self.out, "{mantissa}e{exponent:+03}"),
        };
        Ok(())
    }

    fn string(&mut self, text: &[u8]) {
        self.out.push(b'"');
        for &byte in text {
            match json_reader::ESCAPES.iter().find(|it| it.0 == byte) {
                Some(&(_, letter)) => self.out.extend([b'\\', letter]),
                None if byte.is_ascii_control() => _ = write!(self.out, "\\u{byte:04x}"),
                None => self.out.push(byte),
            }
        }
        self.out.push(b'"');
    }
}
