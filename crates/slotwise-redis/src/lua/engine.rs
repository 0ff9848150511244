//! One node's Lua state, with the scripts and libraries that it has compiled.

use std::rc::Rc;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use foldhash::HashMap;
use mlua::chunk::ChunkMode;
use mlua::{Function, IntoLuaMulti, Lua, LuaOptions, LuaString, RegistryKey, StdLib, Table, Value};

use super::convert::Writer;
use super::header::{self, Flags};
use super::library::{self, Library};
use super::modules::{self, Modules};
use super::server::{self, Run, SERVER, Server, message};
use super::{Limits, sandbox};
use crate::db::{Refusal, Result, refusal};
use crate::resp::Reply;

/// How many scripts are kept that came by `EVAL` alone.
const EVICTABLE_SCRIPTS: usize = 500;
const LOAD_TIME: Duration = Duration::from_millis(500);

/// A script's name: the SHA-1 of its text, in lower-case hex.
pub type Sha = [u8; 40];

pub fn sha(text: &[u8]) -> Sha {
    let digest = sha1_smol::Sha1::from(text).digest().bytes();
    std::array::from_fn(|at| {
        b"0123456789abcdef"[usize::from(digest[at / 2] >> (4 - at % 2 * 4) & 15)]
    })
}

/// Something that can be run.
pub struct Program {
    pub flags: Flags,
    pub is_function: bool,
    callback: Function,
}

/// Its text is kept in Lua too, where it counts against the limit.
struct Script {
    flags: Flags,
    text: RegistryKey,
    callback: RegistryKey,
    last_use: u64,
}

pub struct Engine {
    scripts: HashMap<Sha, Script>,
    evictable: Vec<Sha>,
    uses: u64,
    /// The callbacks of each library, by its name.
    libraries: HashMap<String, (Weak<Library>, Vec<RegistryKey>)>,
    environment: Table,
    runners: [Function; 3],
    run: Rc<Run>,
    modules: Rc<Modules>,
    limit: usize,
    lua: Lua,
}

impl From<mlua::Error> for Refusal {
    fn from(error: mlua::Error) -> Self {
        refusal!("{}", message(&error))
    }
}

impl Engine {
    pub fn new(limits: Limits) -> Result<Self> {
        let lua = Lua::new_with(
            StdLib::TABLE | StdLib::STRING | StdLib::MATH | StdLib::OS,
            LuaOptions::new(),
        )?;
        let (native, run) = (lua.create_table()?, Rc::new(Run::new()));
        server::install(&lua, &native, &run)?;
        let modules = modules::install(&lua, &native, limits.bytes)?;
        let (environment, script, function, library) =
            lua.load(sandbox::SOURCE).set_name("=sandbox").call(native)?;
        let limit = limits.bytes.saturating_add(lua.used_memory());
        lua.set_memory_limit(limit)?;
        let (scripts, evictable, uses, libraries) = Default::default();
        Ok(Self {
            scripts,
            evictable,
            uses,
            libraries,
            environment,
            runners: [script, function, library],
            run,
            modules,
            limit,
            lua,
        })
    }

    pub fn used_bytes(&self) -> usize {
        self.lua.used_memory()
    }

    pub fn script_count(&self) -> usize {
        self.scripts.len()
    }

    pub fn flags_of(&self, sha: &Sha) -> Option<Flags> {
        self.scripts.get(sha).map(|script| script.flags)
    }

    pub fn text_of(&self, sha: &Sha) -> Option<LuaString> {
        self.lua.registry_value(&self.scripts.get(sha)?.text).ok()
    }

    pub fn flush_scripts(&mut self) {
        (self.scripts, self.evictable) = Default::default();
        self.collect_garbage();
    }

    fn collect_garbage(&self) {
        self.lua.expire_registry_values();
        _ = self.lua.gc_collect();
    }

    fn compile(&self, text: &[u8], name: &str) -> std::result::Result<Function, String> {
        let chunk = self.lua.load(header::code(text)).set_name(name).set_mode(ChunkMode::Text);
        chunk
            .set_environment(self.environment.clone())
            .into_function()
            .map_err(|error| message(&error))
    }

    /// Compiles a script, unless it is known. Gives its name, and whether another had to go for it.
    pub fn add_script(&mut self, text: &[u8], is_evictable: bool) -> Result<(Sha, bool)> {
        let sha = sha(text);
        if self.scripts.contains_key(&sha) {
            if !is_evictable {
                self.evictable.retain(|it| *it != sha);
            }
            return Ok((sha, false));
        }
        let flags = header::script_flags(text)?;
        let callback = self
            .compile(text, "@user_script")
            .map_err(|cause| refusal!("Error compiling script (new function): {cause}"))?;
        let (text, callback) = (
            self.lua.create_registry_value(LuaString::wrap(text))?,
            self.lua.create_registry_value(callback)?,
        );
        let is_full = is_evictable && self.evictable.len() == EVICTABLE_SCRIPTS;
        if is_full
            && let Some(oldest) =
                (0..EVICTABLE_SCRIPTS).min_by_key(|&at| self.scripts[&self.evictable[at]].last_use)
        {
            self.scripts.remove(&self.evictable.swap_remove(oldest));
            self.lua.expire_registry_values();
        }
        self.evictable.extend(is_evictable.then_some(sha));
        self.scripts.insert(sha, Script { flags, text, callback, last_use: self.uses });
        Ok((sha, is_full))
    }

    pub fn script(&mut self, sha: &Sha) -> Option<Program> {
        let script = self.scripts.get_mut(sha)?;
        self.uses += 1;
        script.last_use = self.uses;
        Some(Program {
            flags: script.flags,
            is_function: false,
            callback: self.lua.registry_value(&script.callback).ok()?,
        })
    }

    /// Runs a library's code, to learn its functions. It takes effect only through a catalog.
    pub fn read_library(&mut self, code: &[u8]) -> Result<Arc<Library>> {
        self.libraries.retain(|_, (library, _)| library.strong_count() > 0);
        self.register(code).map(|(library, _)| Arc::new(library))
    }

    pub fn function(&mut self, library: &Arc<Library>, at: usize) -> Result<Program> {
        if self
            .libraries
            .get(&library.name)
            .is_none_or(|(known, _)| known.as_ptr() != Arc::as_ptr(library))
        {
            let (_, callbacks) = self.register(&library.code)?;
            self.libraries.insert(library.name.clone(), (Arc::downgrade(library), callbacks));
        }
        let callback = self.libraries[&library.name]
            .1
            .get(at)
            .ok_or_else(|| refusal!("Function not found"))?;
        Ok(Program {
            flags: library.functions[at].flags,
            is_function: true,
            callback: self.lua.registry_value(callback)?,
        })
    }

    fn register(&self, code: &[u8]) -> Result<(Library, Vec<RegistryKey>)> {
        self.lua.expire_registry_values();
        let name = header::library_name(code)?;
        let chunk = self
            .compile(code, "@user_function")
            .map_err(|cause| refusal!("Error compiling function: {cause}"))?;
        let failed = |cause: &str| refusal!("Error registering functions: {cause}");
        let entries = self
            .enter(&self.runners[2], chunk, &mut Loading(Some(Instant::now() + LOAD_TIME)))
            .map_err(|cause| failed(&cause.0))?;
        let (mut functions, mut callbacks, mut names) =
            (Vec::new(), Vec::new(), foldhash::HashSet::default());
        for entry in self.lua.unpack::<Table>(entries)?.sequence_values::<Table>() {
            let function = describe(entry.as_ref().map_err(Clone::clone)?)?;
            if !names.insert(function.name.to_ascii_lowercase()) {
                return Err(refusal!("Function already exists in the library"));
            }
            functions.push(function);
            callbacks
                .push(self.lua.create_registry_value(entry?.raw_get::<Function>("callback")?)?);
        }
        if functions.is_empty() {
            return Err(refusal!("No functions registered"));
        }
        Ok((Library { name, code: code.into(), functions }, callbacks))
    }

    pub fn run(
        &self,
        program: &Program,
        (keys, arguments): (&[&[u8]], &[&[u8]]),
        server: &mut dyn Server,
        out: &mut Reply,
    ) -> Result {
        let list =
            |words: &[&[u8]]| self.lua.create_sequence_from(words.iter().map(LuaString::wrap));
        let inputs = (&program.callback, list(keys)?, list(arguments)?);
        let result = self
            .enter(&self.runners[usize::from(program.is_function)], inputs, server)
            .map_err(|refusal| {
                let source = if program.is_function { "@user_function" } else { "@user_script" };
                self.run.line.get().map_or(refusal.clone(), |line| {
                    Refusal(format!("{} script: on {source}:{line}.", refusal.0).into())
                })
            })?;
        Ok(Writer { out, has_booleans: self.run.reply.borrow().is_resp3() }.write(&result, 0)?)
    }

    fn enter(
        &self,
        runner: &Function,
        inputs: impl IntoLuaMulti,
        server: &mut dyn Server,
    ) -> Result<Value> {
        self.run.reset();
        self.modules.reset();
        let outcome = SERVER.set(server, || runner.call::<(bool, Value)>(inputs));
        let refusal = match (self.run.stop.take(), outcome) {
            (None, Ok((true, result))) => return Ok(result),
            (Some(stop), _) => stop,
            (_, Err(error)) => error.into(),
            // Lua's handler gives the error its code, but is not called when memory has run out.
            (_, Ok((_, Value::String(text)))) if text != "not enough memory" => {
                Refusal(text.to_string_lossy().into())
            }
            _ => refusal!("not enough memory: the script has passed its limit"),
        };
        // Lua 5.1 does not collect garbage when an allocation fails.
        if refusal.0.contains("not enough memory") || self.lua.used_memory() > self.limit / 2 {
            self.collect_garbage();
        }
        Err(refusal)
    }
}

/// Reads the arguments of one call of `register_function`.
fn describe(entry: &Table) -> Result<library::Function> {
    let name = header::valid_name(&entry.raw_get::<LuaString>("function_name")?.as_bytes());
    let mut flags = Flags::default();
    for flag in entry
        .raw_get::<Option<Table>>("flags")?
        .iter()
        .flat_map(Table::sequence_values::<LuaString>)
    {
        flags = flag
            .ok()
            .and_then(|it| flags.with(&it.as_bytes().to_ascii_lowercase()))
            .ok_or_else(|| refusal!("unknown flag given"))?;
    }
    Ok(library::Function {
        name: name.ok_or_else(|| refusal!("Function {}", header::NAME_RULE))?,
        description: entry
            .raw_get::<Option<LuaString>>("description")?
            .map(|it| it.as_bytes().to_vec()),
        flags,
    })
}

/// The node as a library sees it while it loads, which it must do by the deadline, if there is one.
struct Loading(Option<Instant>);

impl Server for Loading {
    fn call(&mut self, args: &[&[u8]], _: &mut Reply) -> Result {
        self.may_run(args).map(drop)
    }

    fn may_run(&mut self, _: &[&[u8]]) -> Result<bool> {
        Err(refusal!("a library cannot call commands while it loads"))
    }

    fn check_limits(&mut self) -> Result {
        let is_late = self.0.is_some_and(|deadline| Instant::now() > deadline);
        if is_late { Err(refusal!("FUNCTION LOAD timeout")) } else { Ok(()) }
    }
}

/// Runs a script with no keys, no node and no limit of time.
pub fn run_script(text: &str, arguments: &[&[u8]]) -> std::result::Result<(), String> {
    let run = || {
        let mut engine = Engine::new(Limits { bytes: 16 << 20, ..Limits::default() })?;
        let (sha, _) = engine.add_script(text.as_bytes(), true)?;
        let program = engine.script(&sha).ok_or(Refusal::SYNTAX)?;
        engine.run(&program, (&[], arguments), &mut Loading(None), &mut Reply::new(1 << 20))
    };
    run().map_err(|Refusal(text)| text.into())
}
