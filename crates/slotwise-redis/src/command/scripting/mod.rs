//! `EVAL` and `SCRIPT`. `function` has `FCALL` and `FUNCTION`, and `running` what both do once they run.

pub mod function;
mod running;

pub use function::{libraries, open_libraries};

use super::args::{Args, Keyword};
use super::run::LockedSlot;
use super::table::Command;
use super::{Context, Refusal, Result, refusal};
use crate::lua::{self, Engine, Flags, Sha};
use crate::resp::Reply;
use crate::resp::number::parse_integer;

const NO_SCRIPT: Refusal = Refusal::new("NOSCRIPT No matching script.");

/// The node's Lua, which starts with the first script.
fn engine<'a>(cx: &'a mut Context) -> Result<&'a mut Engine> {
    match &mut cx.host.engine {
        Some(engine) => Ok(engine),
        none => Ok(none.insert(Box::new(Engine::new(cx.host.setup.script_limits)?))),
    }
}

fn name(word: &[u8]) -> Option<Sha> {
    Sha::try_from(word).ok().map(|sha| sha.map(|digit| digit.to_ascii_lowercase()))
}

fn known_flags(cx: &Context, word: &[u8]) -> Option<Flags> {
    cx.host.engine.as_ref()?.flags_of(&name(word)?)
}

/// The keys of a script, and its other arguments.
fn inputs<'a>(args: Args<'a>, not_a_number: Refusal) -> Result<(Args<'a>, Args<'a>)> {
    let count = parse_integer(args[2]).ok_or(not_a_number)?;
    let count = usize::try_from(count).map_err(|_| refusal!("Number of keys can't be negative"))?;
    args[3..]
        .split_at_checked(count)
        .ok_or_else(|| refusal!("Number of keys can't be greater than number of args"))
}

/// Whether this is a script or a function with the flag `no-writes`.
pub fn promises_no_writes(cx: &Context, command: &Command, args: Args) -> bool {
    let flags = match command.name {
        "eval" => lua::script_flags(args[1]).ok(),
        "evalsha" => known_flags(cx, args[1]),
        "fcall" => libraries(cx).find(args[1]).map(|(library, at)| library.functions[at].flags),
        _ => None,
    };
    flags.is_some_and(|flags| flags.has(Flags::NO_WRITES))
}

pub fn eval(cx: &mut Context, locked: &mut LockedSlot, args: Args, out: &mut Reply) -> Result {
    let inputs = inputs(args, Refusal::NOT_INTEGER)?;
    let (sha, has_evicted) = engine(cx)?.add_script(args[1], true)?;
    cx.host.stats.evicted_scripts += u64::from(has_evicted);
    let program = engine(cx)?.script(&sha).ok_or(NO_SCRIPT)?;
    running::run(cx, locked, &program, args, inputs, out)
}

pub fn evalsha(cx: &mut Context, locked: &mut LockedSlot, args: Args, out: &mut Reply) -> Result {
    let (inputs, sha) = (inputs(args, Refusal::NOT_INTEGER)?, name(args[1]).ok_or(NO_SCRIPT)?);
    let program = engine(cx)?.script(&sha).ok_or(NO_SCRIPT)?;
    running::run(cx, locked, &program, args, inputs, out)
}

pub fn load(cx: &mut Context, args: Args, out: &mut Reply) -> Result {
    out.bulk(engine(cx)?.add_script(args[2], false)?.0);
    Ok(())
}

pub fn exists(cx: &mut Context, args: Args, out: &mut Reply) -> Result {
    out.array(args.len() - 2);
    args[2..].iter().for_each(|word| out.flag(known_flags(cx, word).is_some()));
    Ok(())
}

pub fn show(cx: &mut Context, args: Args, out: &mut Reply) -> Result {
    let sha = name(args[2]).ok_or(NO_SCRIPT)?;
    out.bulk(engine(cx)?.text_of(&sha).ok_or(NO_SCRIPT)?.as_bytes());
    Ok(())
}

fn is_flush_mode(words: Args) -> bool {
    words.len() <= 1
        && words.iter().all(|word| matches!(Keyword::new(word).as_str(), "sync" | "async"))
}

pub fn flush(cx: &mut Context, args: Args, out: &mut Reply) -> Result {
    if !is_flush_mode(&args[2..]) {
        return Err(refusal!("SCRIPT FLUSH only support SYNC|ASYNC option"));
    }
    cx.host.engine.iter_mut().for_each(|engine| engine.flush_scripts());
    out.ok();
    Ok(())
}

pub fn kill(cx: &mut Context, _: Args, out: &mut Reply, is_function: bool) -> Result {
    let script =
        cx.host.busy.as_mut().ok_or(Refusal::new("NOTBUSY No scripts in execution right now."))?;
    if script.has_written {
        return Err(Refusal::new(
            "UNKILLABLE Sorry the script already executed write commands against the dataset. You can either wait the \
             script termination or kill the server in a hard way using the SHUTDOWN NOSAVE command.",
        ));
    } else if script.is_function != is_function {
        return Err(script.refusal());
    }
    script.is_killed = true;
    out.ok();
    Ok(())
}

/// What `INFO` says of scripts.
pub fn figures(cx: &Context) -> [(&'static str, usize); 5] {
    let (catalog, engine) = (libraries(cx), cx.host.engine.as_deref());
    let bytes = engine.map_or(0, Engine::used_bytes);
    [
        ("used_memory_lua", bytes),
        ("used_memory_vm_total", bytes),
        ("number_of_cached_scripts", engine.map_or(0, Engine::script_count)),
        ("number_of_functions", catalog.function_count()),
        ("number_of_libraries", catalog.values().len()),
    ]
}
