//! `FCALL` and `FUNCTION`.

use std::collections::BTreeMap;
use std::sync::Arc;

use slotwise_core::{Error, ErrorKind};
use slotwise_router::raw::shard_number;

use super::{
    Args, Context, Keyword, LockedSlot, Refusal, Result, engine, inputs, is_flush_mode, refusal,
    running,
};
use crate::backend::Backend;
use crate::command::args::{self, Options};
use crate::command::cluster::replication;
use crate::command::quote;
use crate::glob;
use crate::lua::{Catalog, Engine, Libraries, Library, Limits};
use crate::rdb::libraries as format;
use crate::resp::Reply;

type Catalogs = BTreeMap<u64, Arc<Catalog>>;

fn shard(backend: &dyn Backend) -> u64 {
    backend.member().map_or(0, |member| shard_number(member.shard()))
}

pub fn libraries(cx: &Context) -> Arc<Catalog> {
    let shard = shard(cx.backend);
    cx.host.setup.libraries.lock().get(&shard).cloned().unwrap_or_default()
}

/// Reads the libraries of the nodes' folder, and adds those that the app gives to every shard.
pub fn open_libraries(
    nodes: &[Arc<dyn Backend>],
    given: &[Vec<u8>],
    limits: Limits,
) -> slotwise_core::Result<Libraries> {
    let file = nodes
        .iter()
        .find_map(|node| node.folder())
        .map(|folder| folder.read_functions())
        .transpose()?
        .flatten();
    let mut all = file.map_or(Ok(Vec::new()), |file| format::of_file(&file))?;
    all.extend(
        nodes.iter().flat_map(|node| given.iter().map(|code| (shard(&**node), code.clone()))),
    );
    let mut catalogs = Catalogs::new();
    let mut load = || {
        let mut engine = Engine::new(limits)?;
        all.iter().try_for_each(|(shard, code)| {
            Arc::make_mut(catalogs.entry(*shard).or_default()).add(engine.read_library(code)?, true)
        })
    };
    if !all.is_empty() {
        load().map_err(|Refusal(cause)| {
            Error::new(
                ErrorKind::InvalidArgument,
                format!("cannot load a function library: {cause}"),
            )
        })?;
    }
    nodes.first().filter(|_| !given.is_empty()).map_or(Ok(()), |node| save(&**node, &catalogs))?;
    Ok(catalogs.into())
}

fn save(backend: &dyn Backend, catalogs: &Catalogs) -> slotwise_core::Result<()> {
    let all = catalogs.iter().flat_map(|(&shard, catalog)| {
        catalog.values().map(move |library| (shard, &library.code[..]))
    });
    backend.folder().map_or(Ok(()), |folder| folder.write_functions(&format::to_file(all)))
}

/// Changes the shard's catalog, and its copy on the disk, or neither.
fn change(cx: &Context, edit: impl FnOnce(&mut Catalog) -> Result) -> Result {
    if replication::is_replica(cx) {
        return Err(Refusal::new("READONLY You can't write against a read only replica."));
    }
    let shard = shard(cx.backend);
    let mut shared = cx.host.setup.libraries.lock();
    let mut catalogs = shared.clone();
    edit(Arc::make_mut(catalogs.entry(shard).or_default()))?;
    save(cx.backend, &catalogs)?;
    *shared = catalogs;
    Ok(())
}

pub fn fcall(cx: &mut Context, locked: &mut LockedSlot, args: Args, out: &mut Reply) -> Result {
    let (library, at) =
        libraries(cx).find(args[1]).ok_or_else(|| refusal!("Function not found"))?;
    let inputs = inputs(args, Refusal::new("ERR Bad number of keys provided"))?;
    let program = engine(cx)?.function(&library, at)?;
    running::run(cx, locked, &program, args, inputs, out)
}

pub fn load(cx: &mut Context, args: Args, out: &mut Reply) -> Result {
    let (options, code) = (&args[2..args.len() - 1], args[args.len() - 1]);
    if let Some(option) = options.iter().find(|it| !it.eq_ignore_ascii_case(b"replace")) {
        return Err(refusal!("Unknown option given: {}", quote(option)));
    }
    let library = engine(cx)?.read_library(code)?;
    out.bulk(&library.name);
    change(cx, |catalog| catalog.add(library, !options.is_empty()))
}

pub fn delete(cx: &mut Context, args: Args, out: &mut Reply) -> Result {
    out.ok();
    change(cx, |catalog| {
        if catalog.remove(&String::from_utf8_lossy(args[2])) {
            Ok(())
        } else {
            Err(refusal!("Library not found"))
        }
    })
}

pub fn flush(cx: &mut Context, args: Args, out: &mut Reply) -> Result {
    if args.len() > 3 {
        return Err(args::bad_subcommand(args));
    } else if !is_flush_mode(&args[2..]) {
        return Err(refusal!("FUNCTION FLUSH only supports SYNC|ASYNC option"));
    }
    out.ok();
    change(cx, |catalog| {
        *catalog = Catalog::default();
        Ok(())
    })
}

pub fn dump(cx: &mut Context, _: Args, out: &mut Reply) -> Result {
    out.bulk(format::to_payload(libraries(cx).values().map(|library| &library.code)));
    Ok(())
}

pub fn restore(cx: &mut Context, args: Args, out: &mut Reply) -> Result {
    if args.len() > 4 {
        return Err(args::bad_subcommand(args));
    }
    let policy = Keyword::new(args.get(3).unwrap_or(&&b"append"[..]));
    if !matches!(policy.as_str(), "append" | "replace" | "flush") {
        return Err(refusal!(
            "Wrong restore policy given, value should be either FLUSH, APPEND or REPLACE."
        ));
    }
    let codes = format::of_payload(args[2])
        .map_err(|_| refusal!("DUMP payload version or checksum are wrong"))?;
    let new =
        codes.iter().map(|code| engine(cx)?.read_library(code)).collect::<Result<Vec<_>>>()?;
    out.ok();
    change(cx, |catalog| {
        if policy.as_str() == "flush" {
            *catalog = Catalog::default();
        }
        if let Some(library) = new
            .iter()
            .filter(|it| catalog.remove(&it.name))
            .last()
            .filter(|_| policy.as_str() == "append")
        {
            return Err(refusal!("Library {} already exists", library.name));
        }
        new.into_iter().try_for_each(|library| catalog.add(library, false))
    })
}

pub fn list(cx: &mut Context, args: Args, out: &mut Reply) -> Result {
    let (mut options, mut with_code, mut pattern) = (Options(&args[2..]), false, None);
    while let Ok(option) = options.value() {
        match Keyword::new(option).as_str() {
            "withcode" if !with_code => with_code = true,
            "libraryname" if pattern.is_none() => {
                pattern = Some(
                    options.value().map_err(|_| refusal!("library name argument was not given"))?,
                )
            }
            _ => return Err(refusal!("Unknown argument {}", quote(option))),
        }
    }
    let (catalog, pattern) = (libraries(cx), pattern.map(<[u8]>::to_ascii_lowercase));
    let wanted = catalog.values().filter(|it| {
        pattern
            .as_ref()
            .is_none_or(|pattern| glob::matches(pattern, it.name.to_lowercase().as_bytes()))
    });
    out.array(wanted.clone().count());
    wanted.for_each(|library| describe(library, with_code, out));
    Ok(())
}

fn describe(library: &Library, with_code: bool, out: &mut Reply) {
    out.map(3 + usize::from(with_code));
    out.field("library_name").bulk(&library.name);
    out.field("engine").bulk("LUA");
    out.field("functions").array(library.functions.len());
    for function in &library.functions {
        out.map(3);
        out.field("name").bulk(&function.name);
        out.field("description").optional(function.description.as_ref());
        out.field("flags").set(function.flags.names().len());
        function.flags.names().into_iter().for_each(|name| out.status(name));
    }
    if with_code {
        out.field("library_code").bulk(&library.code);
    }
}

pub fn stats(cx: &mut Context, _: Args, out: &mut Reply) -> Result {
    out.map(2);
    out.field("running_script");
    if let Some(script) = &cx.host.busy {
        let command = script.function.as_ref().ok_or_else(|| script.refusal())?;
        out.map(3);
        out.field("name").bulk(&command[1]);
        out.field("command").bulks(command);
        out.field("duration_ms").integer(script.started.elapsed().as_millis());
    } else {
        out.null();
    }
    let catalog = libraries(cx);
    out.field("engines").map(1);
    out.field("LUA").map(2);
    out.field("libraries_count").integer(catalog.values().len());
    out.field("functions_count").integer(catalog.function_count());
    Ok(())
}
