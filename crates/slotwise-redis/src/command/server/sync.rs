//! `SYNC`, for tools that fetch an RDB file. No stream of writes follows it.

use std::fs::File;
use std::io::Seek;

use slotwise_core::Slot;
use slotwise_router::raw::Mode;

use super::{Context, Refusal, Result, quote, refusal};
use crate::backend::{Access, Redirect};
use crate::command::args::{Args, Keyword};
use crate::command::run::explain;
use crate::host::Flow;
use crate::rdb::Writer;
use crate::resp::Reply;

/// How many keys are copied under one hold of a slot's lock.
const KEYS_PER_LOCK: usize = 1024;

pub fn replconf(_: &mut Context, args: Args, out: &mut Reply) -> Result {
    let (pairs, []) = args[1..].as_chunks() else { return Err(Refusal::SYNTAX) };
    let is_known = |[name, _]: &&[&[u8]; 2]| {
        matches!(Keyword::new(name).as_str(), "capa" | "rdb-only" | "listening-port" | "ip-address")
    };
    match pairs.iter().find(|pair| !is_known(pair)) {
        Some([name, _]) => return Err(refusal!("Unrecognized REPLCONF option: {}", quote(name))),
        None => out.ok(),
    }
    Ok(())
}

/// The file's version is known only at its end, so it is written to a temporary file first.
pub fn sync(cx: &mut Context, _: Args, out: &mut Reply) -> Result {
    let failed =
        |cause: slotwise_core::Error| refusal!("cannot write a temporary file for SYNC: {cause}");
    let mut writer = Writer::seekable(tempfile::tempfile().map_err(|cause| failed(cause.into()))?);
    #[cfg(feature = "lua")]
    for library in crate::command::scripting::libraries(cx).values() {
        writer.push_library(&library.code).map_err(failed)?;
    }
    Slot::all().try_for_each(|slot| write_slot(cx, slot, &mut writer))?;
    let rewound = |mut file: File| Ok((file.stream_position()?, file.rewind().map(|()| file)?));
    let (len, file) = writer.finish().and_then(rewound).map_err(failed)?;
    out.line(b"$", len.to_string().as_bytes());
    (cx.session.download, cx.session.flow) = (Some(file), Flow::Close);
    Ok(())
}

fn write_slot(cx: &Context, slot: Slot, writer: &mut Writer<File>) -> Result {
    let keys = cx.backend.keys_in(slot, usize::MAX);
    let is_open = cx.backend.member().is_some_and(|member| member.is_open(slot));
    let mode = if is_open { Mode::LOCAL } else { Mode::new(false, true) };
    for keys in keys.chunks(KEYS_PER_LOCK) {
        let (keys, mut written) = (Vec::from_iter(keys.iter().map(Vec::as_slice)), Ok(()));
        let served = cx.backend.read(&Access { slot, keys: &keys, mode }, &mut |db| {
            written = db.and_then(|db| {
                let mut present = keys.iter().filter_map(|key| {
                    Some((key, db.value(key).filter(|it| !it.is_empty_collection())?))
                });
                Ok(present.try_for_each(|(key, value)| {
                    writer.push(key, value, db.deadline(key).map(|it| it as u64))
                })?)
            });
        });
        match served {
            // What an abandoned move has left here is not this node's.
            Err(Redirect::Moved { .. }) if !is_open => {}
            Ok(()) => written?,
            Err(redirect) => return Err(explain(cx, redirect)),
        }
    }
    Ok(())
}
