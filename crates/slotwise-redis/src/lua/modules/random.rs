//! `math.random` as POSIX's `lrand48`, so that a seed gives what it gives in Redis.

use std::rc::Rc;

use mlua::{Lua, Table, Variadic};

use super::{Modules, fail};

pub fn seeded(seed: i32) -> u64 {
    u64::from(seed as u32) << 16 | 0x330E
}

pub fn install(lua: &Lua, native: &Table, modules: &Rc<Modules>) -> mlua::Result<()> {
    let it = modules.clone();
    let seed = move |_: &Lua, seed: f64| {
        it.random.set(seeded(seed as i64 as i32));
        Ok(())
    };
    native.set("randomseed", lua.create_function(seed)?)?;
    let it = modules.clone();
    let random = move |_: &Lua, bounds: Variadic<f64>| {
        it.random
            .set(it.random.get().wrapping_mul(0x5_DEEC_E66D).wrapping_add(11) & ((1 << 48) - 1));
        let unit = ((it.random.get() >> 17) % i32::MAX as u64) as f64 / f64::from(i32::MAX);
        let (least, most) = match bounds[..] {
            [] => return Ok(unit),
            [most] => (1.0, most.trunc()),
            [least, most] => (least.trunc(), most.trunc()),
            _ => return fail("wrong number of arguments"),
        };
        if least > most {
            return fail(format_args!(
                "bad argument #{} to 'random' (interval is empty)",
                bounds.len()
            ));
        }
        Ok((unit * (most - least + 1.0)).floor() + least)
    };
    native.set("random", lua.create_function(random)?)
}
