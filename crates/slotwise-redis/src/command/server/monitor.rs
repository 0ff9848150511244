//! `MONITOR` and `SLOWLOG`. Neither shows a secret.

use std::fmt::Write;
use std::time::Duration;

use super::{Context, Result, refusal};
use crate::command::args::{self, Args, Keyword};
use crate::command::table::{Command, flags::ADMIN};
use crate::host::{Number, SlowCommand, unix_time};
use crate::resp::Reply;
use crate::value::Bytes;

const SLOW_WORDS: usize = 32;
const SLOW_WORD_BYTES: usize = 128;

/// The words of a command, with any that may be a password or its hash replaced.
fn redacted<'a>(command: &Command, args: Args<'a>) -> impl Iterator<Item = &'a [u8]> {
    let follows = move |at: usize, distance: usize, word: &str| {
        at > distance && Keyword::new(args[at - distance]).as_str() == word
    };
    let name = command.name;
    args.iter().enumerate().map(move |(at, &word)| {
        let is_secret = match name {
            "auth" => at > 0,
            "hello" => {
                at > 1
                    && !matches!(Keyword::new(word).as_str(), "auth" | "setname")
                    && !follows(at, 1, "setname")
            }
            "migrate" => {
                follows(at, 1, "auth") || follows(at, 1, "auth2") || follows(at, 2, "auth2")
            }
            "config|set" => {
                ["requirepass", "masterauth", "primaryauth"].iter().any(|it| follows(at, 1, it))
            }
            "acl|setuser" | "acl|deluser" | "acl|getuser" | "acl|dryrun" => at > 1,
            _ => false,
        };
        if is_secret { b"(redacted)" } else { word }
    })
}

pub fn monitor(cx: &mut Context, _: Args, out: &mut Reply) -> Result {
    if cx.session.executing {
        return Err(refusal!("MONITOR isn't allowed for DENY BLOCKING client"));
    }
    if !std::mem::replace(&mut cx.session.is_monitor, true) {
        cx.host.monitors.push(cx.session.id);
        out.ok();
    }
    Ok(())
}

#[inline]
pub fn show(cx: &mut Context, command: &Command, args: Args) {
    if !cx.host.monitors.is_empty() && !command.has(ADMIN) {
        send_line(cx, command, args);
    }
}

fn send_line(cx: &mut Context, command: &Command, args: Args) {
    let (now, origin) = (
        unix_time(),
        if cx.session.is_in_script { "lua".into() } else { cx.session.address.to_string() },
    );
    let mut line = format!("+{}.{:06} [0 {origin}]", now.as_secs(), now.subsec_micros());
    for word in redacted(command, args) {
        _ = write!(line, " \"{}\"", word.escape_ascii().to_string().replace("\\'", "'"));
    }
    line += "\r\n";
    cx.host.monitors.iter().for_each(|&id| cx.host.clients.send(id, line.as_bytes()));
}

#[inline]
pub fn log_if_slow(cx: &mut Context, command: &Command, args: Args, time: Duration) {
    let limit = u64::try_from(cx.host.settings[Number::SlowMicros]);
    if limit.is_ok_and(|micros| time >= Duration::from_micros(micros)) && command.name != "exec" {
        log(cx, command, args, time);
    }
}

#[cold]
fn log(cx: &mut Context, command: &Command, args: Args, time: Duration) {
    let shorten = |word: &[u8]| match word.split_at_checked(SLOW_WORD_BYTES) {
        Some((start, rest @ [_, ..])) => {
            [start, format!("... ({} more bytes)", rest.len()).as_bytes()].concat().into()
        }
        _ => Bytes::from(word),
    };
    let shown = if args.len() > SLOW_WORDS { SLOW_WORDS - 1 } else { args.len() };
    let mut words = Vec::from_iter(redacted(command, args).take(shown).map(shorten));
    words.extend(
        (shown < args.len())
            .then(|| format!("... ({} more arguments)", args.len() - shown).as_bytes().into()),
    );
    let (stats, address, name) = (&mut cx.host.stats, cx.session.address, cx.session.name.clone());
    stats.slow.push_front(SlowCommand {
        id: stats.next_slow_id,
        unix_seconds: unix_time().as_secs(),
        time,
        args: words,
        address,
        name,
    });
    stats.next_slow_id += 1;
    stats.slow.truncate(cx.host.settings.size(Number::SlowLogLen));
}

pub fn slowlog_get(cx: &mut Context, args: Args, out: &mut Reply) -> Result {
    let count = match args[2..] {
        [] => 10,
        [b"-1"] => usize::MAX,
        [count] => args::at_least(0, count, "count should be greater than or equal to -1")?,
        _ => return Err(args::bad_subcommand(args)),
    };
    out.array(count.min(cx.host.stats.slow.len()));
    for command in cx.host.stats.slow.iter().take(count) {
        out.array(6);
        [command.id, command.unix_seconds, command.time.as_micros() as u64]
            .into_iter()
            .for_each(|it| out.integer(it));
        out.bulks(&command.args);
        out.bulk(command.address.to_string());
        out.bulk(&command.name);
    }
    Ok(())
}

pub fn slowlog_len(cx: &mut Context, _: Args, out: &mut Reply) -> Result {
    out.integer(cx.host.stats.slow.len());
    Ok(())
}

pub fn slowlog_reset(cx: &mut Context, _: Args, out: &mut Reply) -> Result {
    cx.host.stats.slow.clear();
    out.ok();
    Ok(())
}
