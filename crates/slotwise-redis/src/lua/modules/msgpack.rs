//! `cmsgpack`: the MessagePack types that Lua has.

use std::rc::Rc;

use mlua::{Lua, Table, Value};

use super::{Copied, Modules, fail, spread};
use crate::lua::DEPTH;

/// A table that lies deeper is written as nil, as in Redis.
const WRITE_DEPTH: usize = 16;

pub fn module(lua: &Lua, modules: &Rc<Modules>) -> mlua::Result<Table> {
    let (module, it) = (lua.create_table()?, modules.clone());
    let pack = move |lua: &Lua, (values, count): (Table, usize)| {
        if count == 0 {
            return fail("bad argument #0 to 'pack' (MessagePack pack needs input.)");
        }
        let mut out = Vec::new();
        (1..=count).try_for_each(|at| write(&mut out, &values.raw_get(at)?, 0, &it))?;
        Ok(([lua.create_string(out)?], 1))
    };
    module.set("pack", spread(lua, lua.create_function(pack)?)?)?;
    for name in ["unpack", "unpack_one", "unpack_limit"] {
        let unpack = move |lua: &Lua, (args, _): (Table, usize)| {
            let offset = |at: usize| args.raw_get::<Option<i64>>(at).map(Option::unwrap_or_default);
            let (limit, offset) = match name {
                "unpack" => (0, 0),
                "unpack_one" => (1, offset(2)?),
                _ => (args.raw_get(2)?, offset(3)?),
            };
            read_some(lua, &args.raw_get::<Copied>(1)?.0, limit, offset)
        };
        module.set(name, spread(lua, lua.create_function(unpack)?)?)?;
    }
    Ok(module)
}

/// Writes the first of `markers` whose width in bytes holds `number`, and then the number.
fn write_sized(out: &mut Vec<u8>, number: i128, markers: &[(u8, usize)]) {
    let fits = |&&(_, width): &&(u8, usize)| {
        if number < 0 { number >> (8 * width - 1) == -1 } else { number >> (8 * width) == 0 }
    };
    if let Some(&(marker, width)) = markers.iter().find(fits) {
        out.push(marker);
        out.extend(&number.to_be_bytes()[16 - width..]);
    }
}

fn write_len(out: &mut Vec<u8>, len: usize, (short, below): (u8, usize), markers: &[(u8, usize)]) {
    if len < below { out.push(short | len as u8) } else { write_sized(out, len as i128, markers) }
}

fn write(out: &mut Vec<u8>, value: &Value, depth: usize, modules: &Modules) -> mlua::Result<()> {
    modules.check_size(out.len())?;
    match *value {
        Value::Boolean(yes) => out.push(0xC2 | u8::from(yes)),
        Value::Integer(number @ -32..128) => out.push(number as u8),
        Value::Integer(number @ 0..) => {
            write_sized(out, number.into(), &[(0xCC, 1), (0xCD, 2), (0xCE, 4), (0xCF, 8)])
        }
        Value::Integer(number) => {
            write_sized(out, number.into(), &[(0xD0, 1), (0xD1, 2), (0xD2, 4), (0xD3, 8)])
        }
        Value::Number(number) if f64::from(number as f32) == number => {
            write_sized(out, (number as f32).to_bits().into(), &[(0xCA, 4)])
        }
        Value::Number(number) => write_sized(out, number.to_bits().into(), &[(0xCB, 8)]),
        Value::String(ref text) => {
            write_len(out, text.as_bytes().len(), (0xA0, 32), &[(0xD9, 1), (0xDA, 2), (0xDB, 4)]);
            out.extend_from_slice(&text.as_bytes());
        }
        Value::Table(ref table) if depth < WRITE_DEPTH => {
            let count = table.pairs::<Value, Value>().count();
            if table.sequence_values::<Value>().count() == count {
                write_len(out, count, (0x90, 16), &[(0xDC, 2), (0xDD, 4)]);
                return table
                    .sequence_values()
                    .try_for_each(|item| write(out, &item?, depth + 1, modules));
            }
            write_len(out, count, (0x80, 16), &[(0xDE, 2), (0xDF, 4)]);
            return table.for_each(|key, value| {
                [key, value].iter().try_for_each(|it| write(out, it, depth + 1, modules))
            });
        }
        _ => out.push(0xC0),
    }
    Ok(())
}

/// With a limit or an offset, the values come after the next offset, which is -1 at the end.
fn read_some(lua: &Lua, bytes: &[u8], limit: i64, offset: i64) -> mlua::Result<(Table, usize)> {
    if limit < 0 || offset < 0 {
        return fail(format_args!(
            "Invalid request to unpack with offset of {offset} and limit of {limit}."
        ));
    }
    let Some(mut rest) = bytes.get(offset as usize..) else {
        return fail(format_args!(
            "Start offset {offset} greater than input length {}.",
            bytes.len()
        ));
    };
    let (values, reads_all) = (lua.create_table()?, limit == 0 && offset == 0);
    let mut count = usize::from(!reads_all);
    while !rest.is_empty() && (reads_all || count as i64 <= limit) {
        count += 1;
        values.raw_seti(count, read(lua, &mut rest, 0)?)?;
    }
    if !reads_all {
        values
            .raw_seti(1, if rest.is_empty() { -1.0 } else { (bytes.len() - rest.len()) as f64 })?;
    }
    Ok((values, count))
}

fn take<'a>(bytes: &mut &'a [u8], len: u64) -> mlua::Result<&'a [u8]> {
    usize::try_from(len)
        .ok()
        .and_then(|len| bytes.split_off(..len))
        .map_or_else(|| fail("Missing bytes in input."), Ok)
}

fn unsigned(bytes: &mut &[u8], width: u64) -> mlua::Result<u64> {
    Ok(take(bytes, width)?.iter().fold(0, |number, &byte| number << 8 | u64::from(byte)))
}

fn read(lua: &Lua, bytes: &mut &[u8], depth: usize) -> mlua::Result<Value> {
    let marker = unsigned(bytes, 1)?;
    let number = match marker {
        0xC0 => return Ok(Value::Nil),
        0xC2 | 0xC3 => return Ok(Value::Boolean(marker == 0xC3)),
        ..0x80 | 0xE0.. => f64::from(marker as i8),
        0xCA => f32::from_bits(unsigned(bytes, 4)? as u32).into(),
        0xCB => f64::from_bits(unsigned(bytes, 8)?),
        0xCC..=0xCF => unsigned(bytes, 1 << (marker - 0xCC))? as f64,
        0xD0..=0xD3 => {
            let width = 1 << (marker - 0xD0);
            ((unsigned(bytes, width)? << (64 - 8 * width)) as i64 >> (64 - 8 * width)) as f64
        }
        0xA0..=0xBF | 0xD9..=0xDB => {
            let len =
                if marker < 0xC0 { marker & 31 } else { unsigned(bytes, 1 << (marker - 0xD9))? };
            return lua.create_string(take(bytes, len)?).map(Value::String);
        }
        0x80..=0x9F | 0xDC..=0xDF if depth < DEPTH => {
            let len = if marker < 0xC0 { marker & 15 } else { unsigned(bytes, 2 << (marker & 1))? };
            let (table, is_map) = (lua.create_table()?, matches!(marker, ..0x90 | 0xDE..));
            for index in 1..=len {
                let key =
                    if is_map { read(lua, bytes, depth + 1)? } else { Value::Number(index as f64) };
                table.raw_set(key, read(lua, bytes, depth + 1)?)?;
            }
            return Ok(Value::Table(table));
        }
        _ => return fail("Bad data format in input."),
    };
    Ok(Value::Number(number))
}
