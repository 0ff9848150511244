//! The commands that set up and describe a connection.

use super::{Context, Refusal, Result, info, quote, refusal, replication};
use crate::acl::{DEFAULT, Denial};
use crate::command::args::{self, Args, Keyword};
use crate::command::run::rights;
use crate::host::{Flow, Replies, unix_time};
use crate::limits;
use crate::resp::number::parse_integer;
use crate::resp::{Protocol, Reply};

pub fn ping(cx: &mut Context, args: Args, out: &mut Reply) -> Result {
    match args {
        [_, _, _, ..] => return Err(Refusal::arity("ping")),
        _ if cx.session.is_subscribed() && !out.is_resp3() && !cx.session.is_in_script => {
            out.bulks([b"pong", args.get(1).copied().unwrap_or_default()]);
        }
        [_, message] => out.bulk(message),
        _ => out.status("PONG"),
    }
    Ok(())
}

pub fn time(cx: &mut Context, _: Args, out: &mut Reply) -> Result {
    let now = if cx.session.is_in_script {
        *cx.session.script_time.get_or_insert_with(unix_time)
    } else {
        unix_time()
    };
    out.bulks([now.as_secs(), now.subsec_micros().into()].map(|it| it.to_string()));
    Ok(())
}

pub fn reset(cx: &mut Context, _: Args, out: &mut Reply) -> Result {
    cx.host.release(cx.session);
    let (session, user) = (&mut *cx.session, cx.host.users[DEFAULT].clone());
    (session.authenticated, session.user) = (user.is_enabled && user.needs_no_password, user);
    (session.name, session.asking, session.reads_replicas) = Default::default();
    (session.replies, out.protocol) = (Replies::On, Protocol::Resp2);
    out.status("RESET");
    Ok(())
}

pub fn reply(cx: &mut Context, args: Args, out: &mut Reply) -> Result {
    cx.session.replies = match Keyword::new(args[2]).as_str() {
        "on" => Replies::On,
        "skip" if cx.session.replies != Replies::Off => Replies::SkipNext,
        "off" | "skip" => Replies::Off,
        _ => return Err(Refusal::SYNTAX),
    };
    if cx.session.replies == Replies::On {
        out.ok();
    }
    Ok(())
}

/// No client is ever evicted to free memory, so both choices hold.
pub fn no_evict(_: &mut Context, args: Args, out: &mut Reply) -> Result {
    matches!(Keyword::new(args[2]).as_str(), "on" | "off").then(|| out.ok()).ok_or(Refusal::SYNTAX)
}

pub fn echo(_: &mut Context, args: Args, out: &mut Reply) -> Result {
    out.bulk(args[1]);
    Ok(())
}

pub fn quit(cx: &mut Context, _: Args, out: &mut Reply) -> Result {
    cx.session.flow = Flow::Close;
    out.ok();
    Ok(())
}

pub fn select(_: &mut Context, args: Args, out: &mut Reply) -> Result {
    if args::int32(args[1])? != 0 {
        return Err(Refusal::NO_SUCH_DATABASE);
    }
    out.ok();
    Ok(())
}

pub fn auth(cx: &mut Context, args: Args, out: &mut Reply) -> Result {
    out.ok();
    match args[1..] {
        [_] if cx.host.users[DEFAULT].needs_no_password => Err(refusal!(
            "AUTH <password> called without any password configured for the default user. \
             Are you sure your configuration is correct?"
        )),
        [password] => log_in(cx, b"default", password),
        [user, password] => log_in(cx, user, password),
        _ => Err(Refusal::SYNTAX),
    }
}

fn log_in(cx: &mut Context, user: &[u8], given: &[u8]) -> Result {
    let user = str::from_utf8(user).ok().and_then(|name| cx.host.users.get(name));
    let Some(user) = user.filter(|user| user.accepts(given)) else {
        // A name that no user has may be a password in the wrong place.
        let user = user.map_or("(unknown)", |user| &user.name).to_owned();
        rights::log(cx, Denial { reason: "auth", object: "AUTH".into(), user });
        return Err(Refusal::new("WRONGPASS invalid username-password pair or user is disabled."));
    };
    (cx.session.user, cx.session.authenticated) = (user.clone(), true);
    if !rights::may_stay(cx.session) {
        cx.session.flow = Flow::Close;
    }
    Ok(())
}

pub fn hello(cx: &mut Context, args: Args, out: &mut Reply) -> Result {
    let protocol = match args.get(1).map(|version| parse_integer(version)) {
        None => out.protocol,
        Some(Some(2)) => Protocol::Resp2,
        Some(Some(3)) => Protocol::Resp3,
        Some(Some(_)) => return Err(Refusal::new("NOPROTO unsupported protocol version")),
        Some(None) => return Err(refusal!("Protocol version is not an integer or out of range")),
    };
    let (mut options, mut login, mut name) = (args.get(2..).unwrap_or_default(), None, None);
    while let [option, rest @ ..] = options {
        match (Keyword::new(option).as_str(), rest) {
            ("auth", [user, password, rest @ ..]) => {
                (login, options) = (Some((user, password)), rest)
            }
            ("setname", [word, rest @ ..]) => (name, options) = (Some(label(word, NAMES)?), rest),
            _ => return Err(refusal!("Syntax error in HELLO option '{}'", quote(option))),
        }
    }
    if let Some((user, password)) = login {
        log_in(cx, user, password)?;
    }
    if !cx.session.authenticated {
        return Err(Refusal::new(
            "NOAUTH HELLO must be called with the client already authenticated, otherwise the \
             HELLO AUTH <user> <pass> option can be used to authenticate the client and select \
             the RESP protocol version at the same time",
        ));
    }
    if let Some(name) = name {
        cx.session.name = name;
    }
    out.protocol = protocol;
    out.map(7);
    out.field("server").bulk("redis");
    out.field("version").bulk(info::REDIS_VERSION);
    out.field("proto").integer(protocol as u8);
    out.field("id").integer(cx.session.id);
    out.field("mode").bulk(info::mode(cx));
    out.field("role").bulk(if replication::is_replica(cx) { "replica" } else { "master" });
    out.field("modules").array(0);
    Ok(())
}

pub fn id(cx: &mut Context, _: Args, out: &mut Reply) -> Result {
    out.integer(cx.session.id);
    Ok(())
}

pub fn getname(cx: &mut Context, _: Args, out: &mut Reply) -> Result {
    out.optional(Some(&cx.session.name).filter(|name| !name.is_empty()));
    Ok(())
}

pub fn setname(cx: &mut Context, args: Args, out: &mut Reply) -> Result {
    cx.session.name = label(args[2], NAMES)?;
    out.ok();
    Ok(())
}

pub fn setinfo(cx: &mut Context, args: Args, out: &mut Reply) -> Result {
    match Keyword::new(args[2]).as_str() {
        "lib-name" => cx.session.library = label(args[3], "lib-name")?,
        "lib-ver" => cx.session.library_version = label(args[3], "lib-ver")?,
        _ => return Err(refusal!("Unrecognized option '{}'", quote(args[2]))),
    }
    out.ok();
    Ok(())
}

const NAMES: &str = "Client names";

/// A client's word that is safe in the lines of `CLIENT LIST`.
fn label(word: &[u8], what: &str) -> Result<String> {
    if word.len() > limits::NAME_BYTES {
        return Err(refusal!("{what} cannot be longer than {} bytes", limits::NAME_BYTES));
    }
    if !word.iter().all(u8::is_ascii_graphic) {
        return Err(refusal!("{what} cannot contain spaces, newlines or special characters."));
    }
    Ok(String::from_utf8_lossy(word).into_owned())
}
