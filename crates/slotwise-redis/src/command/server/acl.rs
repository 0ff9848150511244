//! `ACL`. As in Redis, each node has its own users.

use std::io::Write;
use std::path::Path;
use std::sync::Arc;

use slotwise_core::raw::AtomicFile;

use super::{Context, Refusal, Result, clients, quote, refusal};
use crate::acl::{self, CATEGORIES, DEFAULT, User};
use crate::command::args::{self, Args};
use crate::command::run::rights;
use crate::command::table;
use crate::host::{Session, unix_time};
use crate::resp::Reply;

fn user<'a>(cx: &'a Context, name: &[u8]) -> Option<&'a Arc<User>> {
    cx.host.users.get(str::from_utf8(name).ok()?)
}

/// Gives each client its user's new rights. One whose user is gone, or who may no longer listen to what
/// it does, is dropped. One who is blocked is checked again before its command goes on.
pub fn apply_changes(cx: &mut Context) {
    let users = &cx.host.users;
    let must_leave = |session: &mut Session| {
        let known = users.get(&session.user.name).map(|user| session.user = user.clone());
        (known.is_none() || !rights::may_stay(session)).then_some(session.id)
    };
    let leaving = Vec::from_iter(
        cx.host.clients.sessions_mut().chain([&mut *cx.session]).filter_map(must_leave),
    );
    leaving.into_iter().for_each(|id| clients::disconnect(cx, id));
}

pub fn setuser(cx: &mut Context, args: Args, out: &mut Reply) -> Result {
    let name = User::check_name(args[2]).map_err(|problem| refusal!("{problem}"))?;
    let old = cx.host.users.get(name).map_or_else(|| User::new(name), |user| User::clone(user));
    let new = old
        .with_rules(&args[3..], table::is_command)
        .map_err(|problem| refusal!("Error in ACL SETUSER {problem}"))?;
    cx.host.users.insert(name.into(), Arc::new(new));
    apply_changes(cx);
    out.ok();
    Ok(())
}

pub fn deluser(cx: &mut Context, args: Args, out: &mut Reply) -> Result {
    if args[2..].contains(&DEFAULT.as_bytes()) {
        return Err(refusal!("The 'default' user cannot be removed"));
    }
    out.integer(
        args[2..]
            .iter()
            .filter_map(|name| cx.host.users.remove(str::from_utf8(name).ok()?))
            .count(),
    );
    apply_changes(cx);
    Ok(())
}

pub fn getuser(cx: &mut Context, args: Args, out: &mut Reply) -> Result {
    let Some(user) = user(cx, args[2]) else {
        out.null();
        return Ok(());
    };
    out.map(6);
    out.field("flags").set(user.flags().len());
    user.flags().into_iter().for_each(|flag| out.bulk(flag));
    out.field("passwords").bulks(&user.passwords);
    out.field("commands").bulk(user.command_rules());
    out.field("keys").bulk(user.key_rules());
    out.field("channels").bulk(user.channel_rules());
    out.field("selectors").array(0);
    Ok(())
}

pub fn list(cx: &mut Context, _: Args, out: &mut Reply) -> Result {
    out.bulks(cx.host.users.values().map(|user| user.line()));
    Ok(())
}

pub fn users(cx: &mut Context, _: Args, out: &mut Reply) -> Result {
    out.bulks(cx.host.users.keys());
    Ok(())
}

pub fn whoami(cx: &mut Context, _: Args, out: &mut Reply) -> Result {
    out.bulk(&cx.session.user.name);
    Ok(())
}

pub fn cat(_: &mut Context, args: Args, out: &mut Reply) -> Result {
    match args[2..] {
        [] => out.bulks(CATEGORIES),
        [name] => {
            let bit = acl::category(name)
                .ok_or_else(|| refusal!("Unknown category '{}'", quote(name)))?;
            let commands = table::all_with_subcommands().filter(|it| it.categories() & bit != 0);
            out.bulks(Vec::from_iter(commands.map(|it| it.name)));
        }
        _ => return Err(args::bad_subcommand(args)),
    }
    Ok(())
}

pub fn dryrun(cx: &mut Context, args: Args, out: &mut Reply) -> Result {
    let (words, user) = (
        &args[3..],
        user(cx, args[2]).ok_or_else(|| refusal!("User '{}' not found", quote(args[2])))?,
    );
    let command =
        table::identify(words).map_err(|_| refusal!("Command '{}' not found", quote(words[0])))?;
    if !command.accepts(words) {
        return Err(Refusal::arity(command.name));
    }
    match rights::check(user, command, words) {
        Ok(()) => out.ok(),
        Err(denial) => out.bulk(rights::describe(&denial, true)),
    }
    Ok(())
}

pub fn genpass(_: &mut Context, args: Args, out: &mut Reply) -> Result {
    let bits = match args[2..] {
        [] => 256,
        [bits] => Some(args::integer(bits)?).filter(|it| (1..=4096).contains(it)).ok_or_else(|| {
            refusal!("ACL GENPASS argument must be the number of bits for the output password, a positive number up to 4096")
        })?,
        _ => return Err(args::bad_subcommand(args)),
    };
    let mut digits = vec![0; (bits as usize).div_ceil(4)];
    getrandom::fill(&mut digits)
        .map_err(|cause| refusal!("the system gives no random bytes: {cause}"))?;
    out.bulk(Vec::from_iter(
        digits.into_iter().map(|it| b"0123456789abcdef"[usize::from(it % 16)]),
    ));
    Ok(())
}

pub fn log(cx: &mut Context, args: Args, out: &mut Reply) -> Result {
    let (entries, now) = (&mut cx.host.acl_log.entries, unix_time().as_millis() as u64);
    let count = match args[2..] {
        [] => 10,
        [word] if word.eq_ignore_ascii_case(b"reset") => {
            entries.clear();
            out.ok();
            return Ok(());
        }
        [count] => args::saturate(args::integer(count)?.max(0)),
        _ => return Err(args::bad_subcommand(args)),
    };
    out.array(count.min(entries.len()));
    for entry in entries.iter().take(count) {
        out.map(10);
        out.field("count").integer(entry.count);
        out.field("reason").bulk(entry.denial.reason);
        out.field("context").bulk(entry.context);
        out.field("object").bulk(&entry.denial.object);
        out.field("username").bulk(&entry.denial.user);
        out.field("age-seconds").float(now.saturating_sub(entry.updated_at) as f64 / 1000.0);
        out.field("client-info").bulk(&entry.client);
        out.field("entry-id").integer(entry.id);
        out.field("timestamp-created").integer(entry.created_at);
        out.field("timestamp-last-updated").integer(entry.updated_at);
    }
    Ok(())
}

fn file<'a>(cx: &'a Context) -> Result<&'a Path> {
    cx.host.setup.acl_file.as_deref().ok_or_else(|| {
        refusal!("This instance is not configured to use an ACL file. Start it with --aclfile.")
    })
}

pub fn load(cx: &mut Context, _: Args, out: &mut Reply) -> Result {
    let text = std::fs::read(file(cx)?)
        .map_err(|cause| refusal!("Error loading ACLs, opening file: {cause}"))?;
    // A line that is taken out must not leave the default user open to all.
    let users = acl::parse(&text, &cx.host.setup.users[DEFAULT], table::is_command);
    cx.host.users =
        users.map_err(|problem| refusal!("{problem}. No change to the users was made"))?;
    apply_changes(cx);
    out.ok();
    Ok(())
}

pub fn save(cx: &mut Context, _: Args, out: &mut Reply) -> Result {
    let write = |mut file: AtomicFile| {
        file.write_all(&acl::to_text(&cx.host.users)).and_then(|()| file.commit())
    };
    AtomicFile::create(file(cx)?)
        .and_then(write)
        .map_err(|cause| refusal!("There was an error trying to save the ACLs: {cause}"))?;
    out.ok();
    Ok(())
}
