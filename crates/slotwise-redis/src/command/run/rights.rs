//! Whether a user may run a command, with its keys and channels.

use super::Context;
use crate::acl::{Denial, User};
use crate::command::args::Args;
use crate::command::quote;
use crate::command::server::clients;
use crate::command::table::{Command, flags::NO_AUTH, usage};
use crate::host::{Kind, Number, Session, unix_time};

pub fn check(user: &User, command: &Command, args: Args) -> Result<(), Denial> {
    let deny = |reason, object: &[u8]| {
        Err(Denial { reason, object: quote(object).into(), user: user.name.clone() })
    };
    if !command.has(NO_AUTH)
        && !user.may_run(command.name, args.get(1).unwrap_or(&&b""[..]), command.categories())
    {
        return deny("command", command.name.as_bytes());
    }
    for (key, usage) in command.keys_with_usage(args) {
        if usage & usage::NOT_KEY == 0
            && !user.may_use_key(key, usage & usage::ACCESS != 0, usage & usage::CHANGES != 0)
        {
            return deny("key", key);
        }
    }
    let (channels, is_pattern) = match command.name {
        "publish" | "spublish" => (&args[1..2], false),
        "subscribe" | "ssubscribe" => (&args[1..], false),
        "psubscribe" => (&args[1..], true),
        _ => return Ok(()),
    };
    channels
        .iter()
        .find(|it| !user.may_use_channel(it, is_pattern))
        .map_or(Ok(()), |channel| deny("channel", channel))
}

/// [`check`] for this client. A refusal is logged, and comes back as its reason.
#[inline]
pub fn enforce(cx: &mut Context, command: &Command, args: Args) -> Result<(), String> {
    if cx.session.user.is_unrestricted() {
        return Ok(());
    }
    check(&cx.session.user, command, args).map_err(|denial| {
        let reason = describe(&denial, false);
        log(cx, denial);
        reason
    })
}

pub fn log(cx: &mut Context, denial: Denial) {
    let context = match &*cx.session {
        Session { is_in_script: true, .. } => "lua",
        Session { executing: true, .. } | Session { transaction: Some(_), .. } => "multi",
        _ => "toplevel",
    };
    let (client, now) = (clients::describe(cx.session, None), unix_time().as_millis() as u64);
    cx.host.acl_log.add(denial, context, client, now, cx.host.settings.size(Number::AclLogLen));
}

/// Only an operator is told which key it was.
pub fn describe(Denial { reason, object, user }: &Denial, names_object: bool) -> String {
    match *reason {
        "command" => format!("User {user} has no permissions to run the '{object}' command"),
        _ if names_object => {
            format!("User {user} has no permissions to access the '{object}' {reason}")
        }
        _ => format!("No permissions to access a {reason}"),
    }
}

/// Whether a client may keep listening to what it has begun to, now that its user has changed.
pub fn may_stay(session: &Session) -> bool {
    let may_keep = |kind: Kind| {
        session.subscriptions[kind as usize]
            .iter()
            .all(|it| session.user.may_use_channel(it, kind == Kind::Pattern))
    };
    let may_monitor = || {
        crate::command::table::by_name(b"monitor")
            .is_some_and(|it| check(&session.user, it, &[b"monitor"]).is_ok())
    };
    Kind::ALL.into_iter().all(may_keep) && (!session.is_monitor || may_monitor())
}
