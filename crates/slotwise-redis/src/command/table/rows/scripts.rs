//! The commands of Lua.

use super::{container, session, slot};
use crate::command::scripting::{self, function};
use crate::command::server::describe;
use crate::command::table::keys::counted;
use crate::command::table::{Command, flags::*, usage::*};

#[rustfmt::skip]
pub const SCRIPTS: &[Command] = &[
    slot("eval", -3, SCRIPTING | NO_SCRIPT | MAY_WRITE, &[counted(2, 1, RW | ACCESS | UPDATE)], scripting::eval),
    slot("eval_ro", -3, SCRIPTING | NO_SCRIPT, &[counted(2, 1, RO | ACCESS)], scripting::eval),
    slot("evalsha", -3, SCRIPTING | NO_SCRIPT | MAY_WRITE, &[counted(2, 1, RW | ACCESS | UPDATE)], scripting::evalsha),
    slot("evalsha_ro", -3, SCRIPTING | NO_SCRIPT, &[counted(2, 1, RO | ACCESS)], scripting::evalsha),
    slot("fcall", -3, SCRIPTING | NO_SCRIPT | MAY_WRITE, &[counted(2, 1, RW | ACCESS | UPDATE)], function::fcall),
    slot("fcall_ro", -3, SCRIPTING | NO_SCRIPT, &[counted(2, 1, RO | ACCESS)], function::fcall),
    container("function", &[
        session("function|delete", 3, WRITE | SCRIPTING | NO_SCRIPT, function::delete),
        session("function|dump", 2, SCRIPTING | NO_SCRIPT, function::dump),
        session("function|flush", -2, WRITE | SCRIPTING | NO_SCRIPT, function::flush),
        session("function|help", 2, SCRIPTING, describe::help),
        session("function|kill", 2, SCRIPTING | NO_SCRIPT | ALLOW_BUSY, |cx, args, out| scripting::kill(cx, args, out, true)),
        session("function|list", -2, SCRIPTING | NO_SCRIPT, function::list),
        session("function|load", -3, WRITE | SCRIPTING | DENY_OOM | NO_SCRIPT, function::load),
        session("function|restore", -3, WRITE | SCRIPTING | DENY_OOM | NO_SCRIPT, function::restore),
        session("function|stats", 2, SCRIPTING | NO_SCRIPT | ALLOW_BUSY, function::stats),
    ]),
    container("script", &[
        session("script|exists", -3, SCRIPTING | NO_SCRIPT, scripting::exists),
        session("script|flush", -2, SCRIPTING | NO_SCRIPT, scripting::flush),
        session("script|help", 2, SCRIPTING, describe::help),
        session("script|kill", 2, SCRIPTING | NO_SCRIPT | ALLOW_BUSY, |cx, args, out| scripting::kill(cx, args, out, false)),
        session("script|load", 3, SCRIPTING | NO_SCRIPT, scripting::load),
        session("script|show", 3, SCRIPTING | NO_SCRIPT, scripting::show),
    ]),
];
