//! `SAVE` and its kin. The log always has every write, so to save is to wait for the disk.

use std::time::SystemTime;

use slotwise_core::{Durability, FolderStatus};

use super::Context;
use super::{Refusal, Result, refusal};
use crate::backend::Folder;
use crate::command::args::{Args, Keyword};
use crate::resp::Reply;

fn folder<'a>(cx: &'a Context) -> Result<&'a dyn Folder> {
    let none =
        || refusal!("this node has no folder to save to: start it with --dir, or use `open`");
    cx.backend.folder().ok_or_else(none)
}

pub fn status(cx: &Context) -> Option<FolderStatus> {
    cx.backend.folder()?.status()
}

/// The level, as Redis's `appendfsync` names it.
pub fn fsync_name(durability: Durability) -> &'static str {
    match durability {
        Durability::EveryWrite => "always",
        Durability::System => "no",
        _ => "everysec",
    }
}

/// Like Redis, it takes no write while the log lacks an earlier one.
pub fn check_log(cx: &Context) -> Result {
    cx.backend.folder().map_or(Ok(()), |folder| folder.check().map_err(Refusal::from))
}

pub fn sync(cx: &mut Context) -> Result {
    let folder = folder(cx)?;
    cx.backend.member().map_or_else(|| folder.sync(), |member| member.sync())?;
    (cx.host.saved_at, cx.host.stats.changes) = (SystemTime::now(), 0);
    Ok(())
}

/// `SAVE` and `CLUSTER SAVECONFIG`.
pub fn save(cx: &mut Context, _: Args, out: &mut Reply) -> Result {
    sync(cx).map(|()| out.ok())
}

/// It has finished by the time that it answers.
pub fn bgsave(cx: &mut Context, args: Args, out: &mut Reply) -> Result {
    if args.len() > 2 || args.get(1).is_some_and(|it| Keyword::new(it).as_str() != "schedule") {
        return Err(Refusal::SYNTAX);
    }
    sync(cx).map(|()| out.status("Background saving started"))
}

pub fn bgrewriteaof(cx: &mut Context, _: Args, out: &mut Reply) -> Result {
    folder(cx)?.request_compaction()?;
    out.status("Background append only file rewriting started");
    Ok(())
}

pub fn saved_at(cx: &Context) -> u64 {
    cx.host.saved_at.duration_since(SystemTime::UNIX_EPOCH).map_or(0, |since| since.as_secs())
}

pub fn lastsave(cx: &mut Context, _: Args, out: &mut Reply) -> Result {
    out.integer(saved_at(cx));
    Ok(())
}
