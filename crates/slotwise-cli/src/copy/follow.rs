//! `copy --follow`.

use std::{
    io::{self, IsTerminal},
    process,
    sync::{Arc, mpsc},
    time::{Duration, Instant},
};

use indicatif::{HumanCount, ProgressBar};
use slotwise_core::{Error, ErrorKind, Result};
use slotwise_redis::{
    Follower, FollowerStatus,
    raw::Plan,
    remote::raw::{Selection, Servers, block_on},
};

use super::{Args, in_batches, server_target::ServerTarget, source::Source, tally::Tally};

const TICK: Duration = Duration::from_millis(50);
/// How often a line is added to a log.
const LINE_INTERVAL: Duration = Duration::from_secs(5);

pub fn run(
    args: &Args,
    from: Servers,
    to: Servers,
    selection: Selection,
    tally: &mut Tally,
) -> Result<()> {
    let [one, other] = [&args.from_namespace, &args.to_namespace].map(|it| it.as_encoded_bytes());
    if (one.starts_with(other) || other.starts_with(one)) && block_on(from.is_same_as(&to))? {
        return Err(Error::new(
            ErrorKind::InvalidArgument,
            "the source is the target, so it would follow its own writes",
        ));
    }
    let ((stop, stopped), mut signals) = (mpsc::channel(), 0);
    let on_signal = move || {
        signals += 1;
        if signals > 1 {
            eprintln!("error: stopped at once, so the target may lack some writes");
            process::exit(crate::FAILED.into());
        }
        _ = stop.send(());
    };
    ctrlc::set_handler(on_signal).map_err(io::Error::other)?;
    let (bar, to, has_chosen_database) =
        (ProgressBar::new_spinner(), Arc::new(to), from.names_database());
    let shown = bar.clone();
    let note = Box::new(move |news: &str| shown.suspend(|| eprintln!("{news}")));
    let (skip, overwrites, prunes) = (args.skip.into(), args.overwrite, args.prune);
    let follower = Follower::between(
        from,
        to.clone(),
        Plan { selection, skip, overwrites, prunes, patience: args.servers.timeout(), note },
    )?;

    let (mut was_syncing, mut line_at) = (true, Instant::now());
    while stopped.recv_timeout(TICK).is_err() {
        let status = follower.status()?;
        let has_caught_up = was_syncing && follower.catch_up(4 * TICK).is_ok();
        was_syncing = was_syncing && !has_caught_up
            || status.is_syncing && status.lag.is_none_or(|lag| lag.as_secs() > 0);
        bar.set_message(describe(status));
        if has_caught_up {
            bar.suspend(|| {
                eprintln!(
                    "caught up, with {} keys. To cut over, stop the app's writes and press Ctrl-C",
                    HumanCount(status.keys)
                )
            });
        } else if !io::stderr().is_terminal() && line_at.elapsed() > LINE_INTERVAL {
            eprintln!("{}", describe(status));
            line_at = Instant::now();
        }
    }
    bar.finish_and_clear();
    eprintln!("finishing");

    let mut verified = 0;
    let check = || {
        let (target, mut different) = (ServerTarget::new(to, true), Vec::new());
        if args.verify {
            let source = Source::open(args.source()?, args.skip, args.selection()?, true)?;
            in_batches(&source, "verifying", |batch| {
                target.look_up(&Vec::from_iter(batch), |record, theirs| match theirs {
                    Some(theirs) if record.is_same_as(&theirs) => verified += 1,
                    _ => different.extend((!record.has_expired()).then(|| record.key.clone())),
                })
            })?;
        }
        Ok(different)
    };
    let (left, different) = follower.finish(check)?;
    (tally.copied, tally.verified) = (left.copied, args.verify.then_some(verified));
    left.missing
        .iter()
        .for_each(|key| tally.leave(key, "the target has lost it, perhaps by eviction"));
    different.iter().for_each(|key| {
        tally.mismatch(key, "the target does not have the source's value and deadline")
    });
    let other_databases = if has_chosen_database { 0 } else { left.other_databases };
    let warnings = [
        (
            other_databases,
            "keys of other databases were skipped. End the URL in /N to follow one, or pass --accept-skipped",
        ),
        (left.unreadable, "values that cannot be read were skipped"),
        (
            left.foreign,
            "keys of the target are not on the source, and were kept. --prune removes them",
        ),
    ];
    warnings
        .iter()
        .filter(|(count, _)| *count > 0)
        .for_each(|(count, what)| eprintln!("warning: {count} {what}"));
    tally.skipped = other_databases + left.unreadable;
    Ok(())
}

fn describe(FollowerStatus { is_syncing, keys, lag, .. }: FollowerStatus) -> String {
    let lag = lag.map(|lag| format!(", lag {} ms", lag.as_millis())).unwrap_or_default();
    format!("{}: {} keys{lag}", if is_syncing { "syncing" } else { "following" }, HumanCount(keys))
}
