//! `MIGRATE`, to another node of this cluster.

use slotwise_router::raw::{self, Mode};

use super::Context;
use super::{Reader, Refusal, Result, refusal};
use crate::backend::Access;
use crate::command::args::{self, Args, Options};
use crate::command::cluster::orders::{node, node_at};
use crate::command::cluster::replication::note_write;
use crate::command::run::{access, explain, redirect_or_retry};
use crate::command::table::flags::WRITE;
use crate::resp::Reply;

struct Request<'a> {
    keys: Args<'a>,
    copy: bool,
    replace: bool,
}

fn parse(args: Args) -> Result<Request> {
    let mut request = Request { keys: &args[3..4], copy: false, replace: false };
    let mut options = Options(&args[6..]);
    while let Some(option) = options.keyword() {
        match option.as_str() {
            "copy" => request.copy = true,
            "replace" => request.replace = true,
            // Every node has the password that this client has already given.
            "auth" => _ = options.value()?,
            "auth2" => _ = (options.value()?, options.value()?),
            "keys" if args[3].is_empty() => request.keys = std::mem::take(&mut options.0),
            "keys" => {
                return Err(refusal!(
                    "When using MIGRATE KEYS option, the key argument must be set to the empty string"
                ));
            }
            _ => return Err(Refusal::SYNTAX),
        }
    }
    Ok(request)
}

pub fn keys(args: Args) -> Args {
    parse(args).map_or(&[], |request| request.keys)
}

pub fn migrate(cx: &mut Context, args: Args, out: &mut Reply) -> Result {
    let Request { keys, copy, replace } = parse(args)?;
    // The timeout has nothing to bound: no network is involved.
    args::integer(args[5])?;
    if args::integer(args[4])? != 0 {
        return Err(refusal!("Target instance replied with error: ERR DB index is out of range"));
    }
    let source = node(cx)?.clone();
    let (target_id, target) = node_at(cx, args[1], args[2])?;
    let access = Access { mode: Mode::LOCAL, ..access(cx, keys, WRITE)? };
    let mut present = Vec::new();
    let looked = cx.backend.write(&access, &mut |db| {
        present.extend(keys.iter().copied().filter(|key| db.contains(key)));
    });
    if let Err(redirect) = looked {
        return redirect_or_retry(cx, redirect);
    }
    if present.is_empty() {
        out.status("NOKEY");
        return Ok(());
    }

    // The target sees what a real one would: one RESTORE-ASKING for each key.
    let asking = |keys| Access { slot: access.slot, keys, mode: Mode::new(true, false) };
    let refused = |cx: &Context, redirect| relayed(&explain(cx, redirect));
    target.check(&asking(&present[..1]), true).map_err(|redirect| refused(cx, redirect))?;
    if target_id == source.id() {
        return Err(refusal!("the target of MIGRATE is this node"));
    }
    let mut outcome = Ok(());
    if copy {
        for key in present.chunks(1) {
            let mut entry = None;
            let read = cx.backend.write(&access, &mut |db| {
                entry = db.value(key[0]).cloned().map(|value| (value, db.deadline(key[0])));
            });
            read.map_err(|redirect| explain(cx, redirect))?;
            let written = target.write(&asking(key), &mut |db| {
                let stored = match entry.take() {
                    Some(_) if !replace && db.contains(key[0]) => Err(Refusal::BUSY_KEY),
                    Some((value, deadline)) => db.insert_copy(key[0], value, deadline),
                    None => Ok(()),
                };
                outcome = outcome.clone().and(stored);
            });
            written.map_err(|redirect| refused(cx, redirect))?;
        }
    } else {
        outcome = raw::migrate(&source, target_id, access.slot, &present, replace)
            .map(drop)
            .map_err(Refusal::from);
        note_write(cx);
    }
    out.ok();
    outcome.map_err(|refusal| relayed(&refusal))
}

fn relayed(refusal: &Refusal) -> Refusal {
    refusal!("Target instance replied with error: {}", refusal.0)
}
