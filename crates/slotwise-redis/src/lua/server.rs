//! The Rust side of the `redis` table, through which a running script reaches its node.

use std::cell::{Cell, RefCell};
use std::io::Write;
use std::ops::Range;
use std::rc::Rc;

use mlua::{FromLua, HookTriggers, Lua, Table, Value, Variadic, VmState};
use scoped_tls_hkt::scoped_thread_local;

use super::convert::{as_number, to_lua};
use super::modules::Copied;
use super::{fail, sha};
use crate::db::{Refusal, Result, refusal};
use crate::limits;
use crate::resp::number::format_float;
use crate::resp::{Protocol, Reply};

/// How many instructions pass between two looks at the clock.
const HOOK_INTERVAL: u32 = 100_000;

/// A node, as a running script sees it.
pub trait Server {
    /// An error is a refusal to run the command. If the command fails, that is its reply.
    fn call(&mut self, args: &[&[u8]], out: &mut Reply) -> Result;
    fn may_run(&mut self, args: &[&[u8]]) -> Result<bool>;
    /// Called now and then. An error ends the script, which cannot catch it.
    fn check_limits(&mut self) -> Result;
}

scoped_thread_local!(pub static mut SERVER: for<'a> &'a mut (dyn Server + 'a));

/// What belongs to one run of a script.
pub struct Run {
    /// The reply of the last command, in the protocol that the script has chosen.
    pub reply: RefCell<Reply>,
    pub stop: RefCell<Option<Refusal>>,
    /// The line at which the script failed.
    pub line: Cell<Option<usize>>,
}

impl Run {
    pub fn new() -> Self {
        Self {
            reply: Reply::new(limits::BACKLOG_BYTES).into(),
            stop: None.into(),
            line: None.into(),
        }
    }

    pub fn reset(&self) {
        self.reply.borrow_mut().protocol = Protocol::Resp2;
        WORDS.with_borrow_mut(Vec::clear);
        self.stop.take();
        self.line.take();
    }

    fn check_limits(&self) -> mlua::Result<()> {
        if self.stop.borrow().is_none() && SERVER.is_set() {
            self.stop.replace(SERVER.with(|server| server.check_limits()).err());
        }
        self.stop.borrow().as_ref().map_or(Ok(()), |stop| fail(&stop.0))
    }

    /// Gives the command's reply. An error is raised, unless the call `is_protected`.
    fn call(&self, lua: &Lua, words: &[Word], is_protected: bool) -> mlua::Result<Value> {
        self.check_limits()?;
        let mut reply = self.reply.borrow_mut();
        if let Err(refusal) = with_args(words, |server, args| server.call(args, &mut reply)) {
            reply.error(&refusal.0);
        }
        if reply.overflowed() {
            *reply = Reply::new(limits::BACKLOG_BYTES);
            return fail("the command's reply is too big");
        }
        let (mut bytes, len) = (reply.unsent(), reply.unsent().len());
        let value = match bytes.strip_prefix(b"-").filter(|_| !is_protected) {
            Some(text) => Err(mlua::Error::external(ErrorReply(
                String::from_utf8_lossy(text.trim_ascii_end()).into(),
            ))),
            None => to_lua(lua, &mut bytes),
        };
        reply.advance(len);
        value
    }
}

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct ErrorReply(String);

thread_local! {
    /// The bytes of the arguments that are being read. mlua can refer to only a few thousand strings.
    static WORDS: RefCell<Vec<u8>> = const { RefCell::new(Vec::new()) };
}

/// The place of a command's argument in [`WORDS`].
struct Word(Result<Range<usize>>);

impl FromLua for Word {
    fn from_lua(value: Value, _: &Lua) -> mlua::Result<Self> {
        let add = |bytes: &[u8]| {
            WORDS.with_borrow_mut(|all| {
                if all.len() + bytes.len() > limits::REQUEST_BYTES {
                    return Err(Refusal::new("ERR the command's arguments are too big"));
                }
                all.extend_from_slice(bytes);
                Ok(all.len() - bytes.len()..all.len())
            })
        };
        Ok(Self(match (&value, as_number(&value)) {
            (Value::String(text), _) => add(&text.as_bytes()),
            (_, Some(number)) => add(format_float(number).as_bytes()),
            _ => Err(Refusal::new("ERR Command arguments must be strings or integers")),
        }))
    }
}

fn with_args<T>(
    words: &[Word],
    run: impl FnOnce(&mut dyn Server, &[&[u8]]) -> Result<T>,
) -> Result<T> {
    let mut all = WORDS.take();
    let args: Result<Vec<_>> =
        words.iter().map(|word| word.0.clone().map(|place| &all[place])).collect();
    let outcome = args.and_then(|args| match &args[..] {
        [] => Err(refusal!("Please specify at least one argument for this call")),
        args => SERVER.with(|server| run(server, args)),
    });
    all.clear();
    limits::shrink_buffer(&mut all);
    WORDS.set(all);
    outcome
}

/// Adds the functions that the sandbox's code builds on.
pub fn install(lua: &Lua, native: &Table, run: &Rc<Run>) -> mlua::Result<()> {
    let it = run.clone();
    lua.set_global_hook(HookTriggers::new().every_nth_instruction(HOOK_INTERVAL), move |_, _| {
        it.check_limits().map(|()| VmState::Continue)
    })?;
    let it = run.clone();
    native.set("check_limits", lua.create_function(move |_, ()| it.check_limits())?)?;
    for (name, is_protected) in [("call", false), ("pcall", true)] {
        let it = run.clone();
        native.set(
            name,
            lua.create_function(move |lua, words: Variadic<Word>| {
                it.call(lua, &words, is_protected)
            })?,
        )?;
    }
    let it = run.clone();
    let set_resp3 = move |_: &Lua, yes: bool| {
        it.reply.borrow_mut().protocol = if yes { Protocol::Resp3 } else { Protocol::Resp2 };
        Ok(())
    };
    native.set("set_resp3", lua.create_function(set_resp3)?)?;
    let it = run.clone();
    let note_line = move |lua: &Lua, ()| {
        it.line.set(script_line(lua));
        Ok(())
    };
    native.set("note_line", lua.create_function(note_line)?)?;
    let may_run = |_: &Lua, words: Variadic<Word>| match with_args(&words, |server, args| {
        server.may_run(args)
    }) {
        Ok(yes) => Ok((Some(yes), None)),
        Err(refusal) => Ok((None, Some(refusal.0.into_owned()))),
    };
    native.set("may_run", lua.create_function(may_run)?)?;
    let describe = |_: &Lua, error: Value| {
        let error = error.as_error();
        Ok((
            error.map(message),
            error.is_some_and(|it| it.chain().any(|cause| cause.is::<ErrorReply>())),
        ))
    };
    native.set("message", lua.create_function(describe)?)?;
    native.set(
        "sha1hex",
        lua.create_function(|lua, text: Option<Copied>| {
            lua.create_string(sha(&text.unwrap_or_default().0))
        })?,
    )?;
    let log = |_: &Lua, text: Copied| {
        _ = writeln!(std::io::stderr(), "script: {}", text.0.escape_ascii());
        Ok(())
    };
    native.set("log", lua.create_function(log)?)
}

/// The line of the user's code that is running.
fn script_line(lua: &Lua) -> Option<usize> {
    let of_user = |frame: &mlua::debug::Debug| {
        frame
            .current_line()
            .filter(|_| frame.source().source.is_some_and(|it| it.starts_with("@user_")))
    };
    (0..32).map_while(|level| lua.inspect_stack(level, of_user)).flatten().next()
}

/// An error's own words, without the layers and tracebacks that mlua adds.
pub fn message(error: &mlua::Error) -> String {
    use mlua::Error::*;
    match error {
        CallbackError { cause, .. } => message(cause),
        RuntimeError(text) | SyntaxError { message: text, .. } => {
            text.split("\nstack traceback:").next().unwrap_or_default().into()
        }
        MemoryError(_) => "not enough memory".into(),
        other => other.to_string(),
    }
}
