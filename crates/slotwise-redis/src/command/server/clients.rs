//! The subcommands of `CLIENT` that look at other clients, or act on them.

use std::time::{Duration, Instant};

use super::{Context, Refusal, Result, quote, refusal};
use crate::command::args::{self, Args, Keyword, Options};
use crate::command::run::time_out;
use crate::host::{Flow, Session, TrackingMode};
use crate::resp::Reply;
use crate::resp::number::parse_integer;

fn flags(session: &Session) -> String {
    let tracking = session.tracking.as_deref();
    let letters = [
        ('O', session.is_monitor),
        ('P', session.is_subscribed()),
        ('x', session.transaction.is_some()),
        ('b', session.flow == Flow::Blocked),
        ('t', tracking.is_some()),
        ('R', tracking.is_some_and(|it| it.is_redirect_broken)),
        ('B', tracking.is_some_and(|it| it.mode == TrackingMode::Broadcast)),
        ('r', session.reads_replicas),
    ];
    let set = String::from_iter(
        letters.into_iter().filter_map(|(letter, is_set)| is_set.then_some(letter)),
    );
    if set.is_empty() { "N".into() } else { set }
}

/// A client's line in `CLIENT LIST`.
pub fn describe(session: &Session, reply: Option<&Reply>) -> String {
    let Session {
        id, address, local, name, last_command, library, library_version, commands, ..
    } = session;
    let [channels, patterns, shards] = session.subscriptions.each_ref().map(|it| it.len());
    let (queued, queued_bytes) =
        session.transaction.as_ref().map_or((-1, 0), |it| (it.queue.len() as i64, it.bytes));
    let (unsent, protocol) = reply.map_or((0, 2), |it| (it.unsent().len(), it.protocol as u8));
    format!(
        "id={id} addr={address} laddr={local} name={name} age={} idle={} flags={} db=0 sub={channels} psub={patterns} \
         ssub={shards} multi={queued} watch={} multi-mem={queued_bytes} omem={unsent} cmd={last_command} user={} redir={} \
         resp={protocol} lib-name={library} lib-ver={library_version} tot-cmds={commands}",
        session.since.elapsed().as_secs(),
        session.active_at.elapsed().as_secs(),
        flags(session),
        session.watches.by_key.len(),
        session.user.name,
        super::tracking::redirect(session),
    )
}

type Test<'a> = Box<dyn Fn(&Session) -> bool + 'a>;

/// The ids of the clients that pass all the filters, in order.
fn select(cx: &Context, words: Args, mut skips_me: bool) -> Result<Vec<usize>> {
    let (mut options, mut tests) = (Options(words), Vec::new());
    while let Some(option) = options.keyword() {
        if option.as_str() == "skipme" {
            skips_me = match Keyword::new(options.value()?).as_str() {
                "yes" => true,
                "no" => false,
                _ => return Err(Refusal::SYNTAX),
            };
            continue;
        }
        let negated = option.as_str().strip_prefix("not-");
        tests.push((
            filter(cx, negated.unwrap_or(option.as_str()), &mut options)?,
            negated.is_none(),
        ));
    }
    let sessions =
        cx.host.clients.iter().map(|it| &it.session).chain((!skips_me).then_some(&*cx.session));
    let mut ids = Vec::from_iter(
        sessions
            .filter(|it| tests.iter().all(|(test, wanted)| test(it) == *wanted))
            .map(|it| it.id),
    );
    ids.sort_unstable();
    Ok(ids)
}

fn filter<'a>(cx: &Context, name: &str, options: &mut Options<'a>) -> Result<Test<'a>> {
    let value = options.value()?;
    let text = move |of: fn(&Session) -> String| -> Test {
        Box::new(move |it| of(it).as_bytes() == value)
    };
    let seconds = || match parse_integer(value)
        .ok_or_else(|| refusal!("{name} is not an integer or out of range"))?
    {
        ..1 => Err(refusal!("{name} should be greater than 0")),
        seconds => Ok(Duration::from_secs(seconds.unsigned_abs())),
    };
    Ok(match name {
        "id" => {
            let more = options.0.iter().take_while(|word| parse_integer(word).is_some()).count();
            let words = [&[value][..], options.0.split_off(..more).unwrap_or_default()].concat();
            let id = |word: &&[u8]| {
                parse_integer(word)
                    .ok_or(Refusal::SYNTAX)
                    .and_then(|_| args::at_least(1, word, "client-id should be greater than 0"))
            };
            let ids = words.iter().map(id).collect::<Result<foldhash::HashSet<_>>>()?;
            Box::new(move |it| ids.contains(&it.id))
        }
        "type" => match Keyword::new(value).as_str() {
            "normal" => Box::new(|it| !it.is_subscribed()),
            "pubsub" => Box::new(Session::is_subscribed),
            "master" | "primary" | "slave" | "replica" => Box::new(|_| false),
            _ => return Err(refusal!("Unknown client type '{}'", quote(value))),
        },
        "user" if !cx.host.users.contains_key(&*quote(value)) => {
            return Err(refusal!("No such user '{}'", quote(value)));
        }
        "user" => text(|it| it.user.name.clone()),
        "addr" => text(|it| it.address.to_string()),
        "laddr" => text(|it| it.local.to_string()),
        "ip" => text(|it| it.address.ip().to_string()),
        "name" => text(|it| it.name.clone()),
        "lib-name" => text(|it| it.library.clone()),
        "lib-ver" => text(|it| it.library_version.clone()),
        "db" => text(|_| "0".into()),
        "flags" => {
            Box::new(move |it| value.iter().all(|&letter| flags(it).contains(char::from(letter))))
        }
        "maxage" => {
            seconds().map(|age| -> Test { Box::new(move |it| it.since.elapsed() >= age) })?
        }
        "idle" => {
            seconds().map(|idle| -> Test { Box::new(move |it| it.active_at.elapsed() >= idle) })?
        }
        _ => return Err(Refusal::SYNTAX),
    })
}

pub fn info(cx: &mut Context, _: Args, out: &mut Reply) -> Result {
    (cx.session.last_command, cx.session.active_at) = ("client|info", cx.host.now);
    out.text(&(describe(cx.session, Some(out)) + "\n"));
    Ok(())
}

pub fn list(cx: &mut Context, args: Args, out: &mut Reply) -> Result {
    (cx.session.last_command, cx.session.active_at) = ("client|list", cx.host.now);
    let line = |id| match cx.host.clients.get(id) {
        Some(client) => describe(&client.session, Some(&client.reply)) + "\n",
        None => describe(cx.session, Some(out)) + "\n",
    };
    out.text(&String::from_iter(select(cx, &args[2..], false)?.into_iter().map(line)));
    Ok(())
}

pub fn kill(cx: &mut Context, args: Args, out: &mut Reply) -> Result {
    let ids = match args[2..] {
        [address] => select(cx, &[b"addr", address], false)?,
        _ => select(cx, &args[2..], true)?,
    };
    match ids.len() {
        0 if args.len() == 3 => return Err(refusal!("No such client")),
        _ if args.len() == 3 => out.ok(),
        count => out.integer(count),
    }
    ids.into_iter().for_each(|id| disconnect(cx, id));
    Ok(())
}

/// This client gets its reply first.
pub fn disconnect(cx: &mut Context, id: usize) {
    if id == cx.session.id { cx.session.flow = Flow::Close } else { cx.host.clients.kill(id) }
}

pub fn unblock(cx: &mut Context, args: Args, out: &mut Reply) -> Result {
    let error = match args[3..] {
        [] => None,
        [reason] if reason.eq_ignore_ascii_case(b"timeout") => None,
        [reason] if reason.eq_ignore_ascii_case(b"error") => {
            Some(Refusal::new("UNBLOCKED client unblocked via CLIENT UNBLOCK"))
        }
        [_] => return Err(refusal!("CLIENT UNBLOCK reason should be TIMEOUT or ERROR")),
        _ => return Err(args::bad_subcommand(args)),
    };
    let id = args::integer(args[2])?.try_into().unwrap_or(0);
    let is_blocked = cx.host.clients.get(id).is_some_and(|it| it.session.flow == Flow::Blocked);
    if let Some(mut client) = is_blocked.then(|| cx.host.clients.take(id)).flatten() {
        let theirs = &mut Context {
            session: &mut client.session,
            host: cx.host,
            backend: cx.backend,
            sockets: cx.sockets,
        };
        time_out(theirs, &mut client.reply, error);
        cx.host.clients.put_back(client);
        cx.host.clients.with(id, |_| ());
    }
    out.flag(is_blocked);
    Ok(())
}

/// It holds this node's clients. The app's own threads go on.
pub fn pause(cx: &mut Context, args: Args, out: &mut Reply) -> Result {
    let holds_reads = match args[3..] {
        [] => true,
        [mode] if matches!(Keyword::new(mode).as_str(), "all" | "write") => {
            mode.eq_ignore_ascii_case(b"all")
        }
        [_] => return Err(refusal!("CLIENT PAUSE mode must be WRITE or ALL")),
        _ => return Err(args::bad_subcommand(args)),
    };
    let (now, time) = (Instant::now(), args::timeout_millis(args[2])?.unwrap_or_default());
    let until = now.checked_add(time).ok_or_else(|| refusal!("timeout is out of range"))?;
    let (earlier, held_reads) = cx.host.pause.filter(|it| it.0 > now).unwrap_or((now, false));
    cx.host.pause = Some((until.max(earlier), holds_reads || held_reads));
    out.ok();
    Ok(())
}

pub fn unpause(cx: &mut Context, _: Args, out: &mut Reply) -> Result {
    cx.host.pause = None;
    out.ok();
    Ok(())
}
