//! The commands that set up and describe a connection.

use std::fmt::Write;

use subtle::ConstantTimeEq;

use super::args::{self, Args, Keyword};
use super::session::{Client, Context, Flow};
use super::{Refusal, Result, info, quote, refusal, replication};
use crate::limits;
use crate::resp::number::parse_integer;
use crate::resp::{Protocol, Reply};

pub fn ping(_: &mut Context, args: Args, out: &mut Reply) -> Result {
    match args {
        [_] => out.status("PONG"),
        [_, message] => out.bulk(message),
        _ => return Err(Refusal::arity("ping")),
    }
    Ok(())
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
        return Err(refusal!("SELECT is not allowed in cluster mode"));
    }
    out.ok();
    Ok(())
}

pub fn auth(cx: &mut Context, args: Args, out: &mut Reply) -> Result {
    out.ok();
    match args[1..] {
        [_] if cx.host.password.is_none() => Err(refusal!(
            "AUTH <password> called without any password configured for the default user. \
             Are you sure your configuration is correct?"
        )),
        [password] => log_in(cx, b"default", password),
        [user, password] => log_in(cx, user, password),
        _ => Err(Refusal::SYNTAX),
    }
}

fn log_in(cx: &mut Context, user: &[u8], given: &[u8]) -> Result {
    let password = cx.host.password.as_ref();
    if user != b"default" || password.is_some_and(|right| right.as_bytes().ct_ne(given).into()) {
        return Err(Refusal::new("WRONGPASS invalid username-password pair or user is disabled."));
    }
    cx.session.authenticated = true;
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
        client(cx).name = name;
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
    out.optional(Some(&client(cx).name).filter(|name| !name.is_empty()));
    Ok(())
}

pub fn setname(cx: &mut Context, args: Args, out: &mut Reply) -> Result {
    client(cx).name = label(args[2], NAMES)?;
    out.ok();
    Ok(())
}

pub fn setinfo(cx: &mut Context, args: Args, out: &mut Reply) -> Result {
    match Keyword::new(args[2]).as_str() {
        "lib-name" => client(cx).library = label(args[3], "lib-name")?,
        "lib-ver" => client(cx).library_version = label(args[3], "lib-ver")?,
        _ => return Err(refusal!("Unrecognized option '{}'", quote(args[2]))),
    }
    out.ok();
    Ok(())
}

pub fn info(cx: &mut Context, _: Args, out: &mut Reply) -> Result {
    write_clients(out, cx.host.clients.range(cx.session.id..=cx.session.id));
    Ok(())
}

pub fn list(cx: &mut Context, args: Args, out: &mut Reply) -> Result {
    if args.len() > 2 {
        return Err(Refusal::SYNTAX);
    }
    write_clients(out, cx.host.clients.iter());
    Ok(())
}

fn write_clients<'a>(out: &mut Reply, clients: impl Iterator<Item = (&'a usize, &'a Client)>) {
    let mut text = String::new();
    for (id, Client { address, since, name, library, library_version }) in clients {
        let age = since.elapsed().as_secs();
        _ = writeln!(
            text,
            "id={id} addr={address} name={name} age={age} db=0 user=default \
             lib-name={library} lib-ver={library_version}"
        );
    }
    out.text(&text);
}

fn client<'a>(cx: &'a mut Context) -> &'a mut Client {
    cx.host.clients.get_mut(&cx.session.id).expect("a session's client is listed while it is open")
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
