//! The modules that Redis adds to Lua, and its repeatable `math.random`.

mod bit;
mod json;
mod json_reader;
mod msgpack;
mod random;
mod structs;

use std::cell::Cell;
use std::rc::Rc;

use mlua::{FromLua, Lua, LuaString, Table, Value};

use super::fail;

/// What the modules remember during one run of a script.
pub struct Modules {
    json: Cell<json::Settings>,
    random: Cell<u64>,
    /// The most bytes that an encoder may write.
    limit: usize,
}

impl Modules {
    pub fn reset(&self) {
        self.json.take();
    }

    fn check_size(&self, bytes: usize) -> mlua::Result<()> {
        if bytes > self.limit { fail("not enough memory") } else { Ok(()) }
    }
}

pub fn install(lua: &Lua, native: &Table, limit: usize) -> mlua::Result<Rc<Modules>> {
    let modules =
        Rc::new(Modules { json: Cell::default(), random: random::seeded(0).into(), limit });
    native.set("bit", bit::module(lua)?)?;
    native.set("cjson", json::module(lua, &modules)?)?;
    native.set("cmsgpack", msgpack::module(lua, &modules)?)?;
    native.set("struct", structs::module(lua, &modules)?)?;
    random::install(lua, native, &modules)?;
    Ok(modules)
}

/// The bytes of a string or a number. mlua can refer to only a few thousand of Lua's own at once.
#[derive(Default)]
pub struct Copied(pub Vec<u8>);

impl FromLua for Copied {
    fn from_lua(value: Value, lua: &Lua) -> mlua::Result<Self> {
        LuaString::from_lua(value, lua).map(|text| Self(text.as_bytes().to_vec()))
    }
}

/// Makes `function` take its arguments as one table with their count, and return a table and a count.
fn spread(lua: &Lua, function: mlua::Function) -> mlua::Result<mlua::Function> {
    const WRAPPER: &str = "local run, select, unpack = ..., select, unpack
        return function(...) local list, count = run({...}, select('#', ...)) return unpack(list, 1, count) end";
    lua.load(WRAPPER).set_name("=sandbox").call(function)
}
