//! `struct`: packs numbers and strings by a format.

use std::rc::Rc;

use mlua::{Lua, Table, Value};

use super::{Copied, Modules, fail, spread};

const INTEGER_BYTES: usize = 32;

/// One item of a format: its letter, and its size. `i` and `I` stand for all the integers.
struct Item {
    letter: u8,
    size: usize,
    is_big_endian: bool,
    alignment: usize,
}

impl Item {
    fn padding(&self, at: usize) -> usize {
        at.wrapping_neg() & (self.alignment - 1)
    }

    /// Turns little-endian bytes into the item's order, or back.
    fn ordered(&self, bytes: &[u8]) -> Vec<u8> {
        if self.is_big_endian { bytes.iter().rev().copied().collect() } else { bytes.into() }
    }
}

fn parse(mut format: &[u8]) -> mlua::Result<Vec<Item>> {
    let (mut items, mut is_big_endian, mut alignment) =
        (Vec::new(), cfg!(target_endian = "big"), 1);
    while let Some(&letter) = format.split_off_first() {
        let mut number = |default: usize| {
            let digits = format
                .split_off(..format.iter().take_while(|it| it.is_ascii_digit()).count())
                .unwrap_or_default();
            let number = String::from_utf8_lossy(digits).parse::<i32>().map(|it| it as usize);
            if digits.is_empty() {
                Ok(default)
            } else {
                number.or_else(|_| fail("integral size overflow"))
            }
        };
        let integer = if letter.is_ascii_lowercase() { b'i' } else { b'I' };
        let (letter, size) = match letter {
            b'b' | b'B' => (integer, 1),
            b'h' | b'H' => (integer, 2),
            b'l' | b'L' | b'T' => (integer, 8),
            b'i' | b'I' => match number(4)? {
                size @ ..=INTEGER_BYTES => (integer, size),
                size => {
                    return fail(format_args!(
                        "integral size {size} is larger than limit of {INTEGER_BYTES}"
                    ));
                }
            },
            b'f' => (letter, 4),
            b'd' => (letter, 8),
            b'x' => (letter, 1),
            b'c' => (letter, number(1)?),
            b's' => (letter, 0),
            _ => {
                match letter {
                    b'<' | b'>' => is_big_endian = letter == b'>',
                    b'!' => alignment = number(8)?,
                    b' ' => {}
                    _ => {
                        return fail(format_args!(
                            "invalid format option '{}'",
                            letter.escape_ascii()
                        ));
                    }
                }
                if !alignment.is_power_of_two() {
                    return fail(format_args!("alignment {alignment} is not a power of 2"));
                }
                continue;
            }
        };
        items.push(Item {
            letter,
            size,
            is_big_endian,
            alignment: if letter == b'c' { 1 } else { size.clamp(1, alignment) },
        });
    }
    Ok(items)
}

pub fn module(lua: &Lua, modules: &Rc<Modules>) -> mlua::Result<Table> {
    let (module, it) = (lua.create_table()?, modules.clone());
    let packed = move |lua: &Lua, (args, _): (Table, usize)| {
        Ok(([lua.create_string(pack(&args, &it)?)?], 1))
    };
    module.set("pack", spread(lua, lua.create_function(packed)?)?)?;
    module.set(
        "unpack",
        spread(lua, lua.create_function(|lua, (args, _): (Table, usize)| unpack(lua, &args))?)?,
    )?;
    let size = |_: &Lua, format: Copied| {
        parse(&format.0)?.iter().try_fold(0, |at, item| match item.letter {
            b's' | b'c' if item.size == 0 => fail("options 'c0' - 's' have undefined sizes"),
            _ => Ok(at + item.padding(at) + item.size),
        })
    };
    module.set("size", lua.create_function(size)?)?;
    Ok(module)
}

fn pack(args: &Table, modules: &Modules) -> mlua::Result<Vec<u8>> {
    let (mut out, mut next) = (Vec::new(), 1);
    for item in parse(&args.raw_get::<Copied>(1)?.0)? {
        modules.check_size(out.len())?;
        out.resize(out.len() + item.padding(out.len()), 0);
        next += usize::from(item.letter != b'x');
        match item.letter {
            b'x' => out.push(0),
            b'f' => out.extend(item.ordered(&args.raw_get::<f32>(next)?.to_le_bytes())),
            b'd' => out.extend(item.ordered(&args.raw_get::<f64>(next)?.to_le_bytes())),
            b's' | b'c' => {
                let Copied(text) = args.raw_get(next)?;
                out.extend(if item.size == 0 {
                    &text[..]
                } else {
                    text.get(..item.size).map_or_else(|| fail("string too short"), Ok)?
                });
                out.extend((item.letter == b's').then_some(0));
            }
            _ => {
                let mut bytes = (args.raw_get::<f64>(next)? as i128 as u64).to_le_bytes().to_vec();
                bytes.resize(item.size, 0);
                out.extend(item.ordered(&bytes));
            }
        }
    }
    Ok(out)
}

/// Gives the values, and then the place after them.
fn unpack(lua: &Lua, args: &Table) -> mlua::Result<(Table, usize)> {
    let (values, Copied(data)) = (lua.create_table()?, args.raw_get(2)?);
    let start = usize::try_from(args.raw_get::<Option<i64>>(3)?.unwrap_or(1))
        .ok()
        .and_then(|it| it.checked_sub(1));
    let Some(mut at) = start else {
        return fail("bad argument #3 to 'unpack' (offset must be 1 or greater)");
    };
    for item in parse(&args.raw_get::<Copied>(1)?.0)? {
        at += item.padding(at);
        let rest = data.get(at..).unwrap_or_default();
        let size = match item.letter {
            b's' => rest
                .iter()
                .position(|&byte| byte == 0)
                .map_or_else(|| fail("unfinished string in data"), Ok)?,
            b'c' if item.size == 0 => {
                values.raw_pop::<f64>().or_else(|_| fail("format 'c0' needs a previous size"))?
                    as usize
            }
            _ => item.size,
        };
        let Some(bytes) = rest.get(..size) else {
            return fail("bad argument #2 to 'unpack' (data string too short)");
        };
        at += size + usize::from(item.letter == b's');
        let bits = || {
            item.ordered(bytes).iter().rev().fold(0_u64, |bits, &byte| bits << 8 | u64::from(byte))
        };
        let spare = 64 - 8 * size.clamp(1, 8);
        values.raw_push(match item.letter {
            b'x' => continue,
            b's' | b'c' => Value::String(lua.create_string(bytes)?),
            b'f' => Value::Number(f32::from_bits(bits() as u32).into()),
            b'd' => Value::Number(f64::from_bits(bits())),
            b'i' => Value::Number(((bits() << spare) as i64 >> spare) as f64),
            _ => Value::Number(bits() as f64),
        })?;
    }
    values.raw_push(at + 1)?;
    let count = values.raw_len();
    Ok((values, count))
}
