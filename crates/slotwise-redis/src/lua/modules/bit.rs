//! `bit`: operations on signed 32-bit numbers.

use mlua::{Lua, Table, Variadic};

/// Rounds to the nearest integer, and keeps its low 32 bits.
fn bits(number: f64) -> i32 {
    number.round_ties_even().rem_euclid(4_294_967_296.0) as u32 as i32
}

pub fn module(lua: &Lua) -> mlua::Result<Table> {
    type Binary = fn(i32, i32) -> i32;
    let module = lua.create_table()?;
    for (name, run) in
        [("tobit", (|it| it) as fn(i32) -> i32), ("bnot", |it| !it), ("bswap", i32::swap_bytes)]
    {
        module.set(name, lua.create_function(move |_, number| Ok(run(bits(number))))?)?;
    }
    for (name, run) in
        [("band", (|a, b| a & b) as Binary), ("bor", |a, b| a | b), ("bxor", |a, b| a ^ b)]
    {
        let fold = move |_: &Lua, (first, rest): (f64, Variadic<f64>)| {
            Ok(rest.into_iter().map(bits).fold(bits(first), run))
        };
        module.set(name, lua.create_function(fold)?)?;
    }
    let shifts: [(&str, Binary); 5] = [
        ("lshift", |it, by| it << by),
        ("rshift", |it, by| (it as u32 >> by) as i32),
        ("arshift", |it, by| it >> by),
        ("rol", |it, by| it.rotate_left(by as u32)),
        ("ror", |it, by| it.rotate_right(by as u32)),
    ];
    for (name, run) in shifts {
        module.set(
            name,
            lua.create_function(move |_, (number, by)| Ok(run(bits(number), bits(by) & 31)))?,
        )?;
    }
    let to_hex = |_: &Lua, (number, digits): (f64, Option<f64>)| {
        let digits = digits.map_or(8, bits);
        let text =
            format!("{:08x}", bits(number)).split_off(8 - digits.unsigned_abs().min(8) as usize);
        Ok(if digits < 0 { text.to_uppercase() } else { text })
    };
    module.set("tohex", lua.create_function(to_hex)?)?;
    Ok(module)
}
