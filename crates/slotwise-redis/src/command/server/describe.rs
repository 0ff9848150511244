//! `COMMAND` and `HELP`: the table, as clients read it.

use super::Context;
use super::{Refusal, Result, refusal, scan};
use crate::command::args::{Args, Keyword};
use crate::command::table::{self, Command, KeySpec, Place, flags, usage};
use crate::resp::Reply;
use crate::{acl, glob};

pub fn all(_: &mut Context, _: Args, out: &mut Reply) -> Result {
    out.array(table::all().count());
    table::all().for_each(|command| write_command(out, command));
    Ok(())
}

pub fn count(_: &mut Context, _: Args, out: &mut Reply) -> Result {
    out.integer(table::all().count());
    Ok(())
}

pub fn list(_: &mut Context, args: Args, out: &mut Reply) -> Result {
    let (kind, value) = match args[2..] {
        [] => (Keyword::new(b"pattern"), &b"*"[..]),
        [option, kind, value] if option.eq_ignore_ascii_case(b"filterby") => {
            (Keyword::new(kind), scan::pattern(value)?)
        }
        _ => return Err(Refusal::SYNTAX),
    };
    let (pattern, category) = (value.to_ascii_lowercase(), acl::category(value).unwrap_or(0));
    let passes = |command: &Command| match kind.as_str() {
        "pattern" => Ok(glob::matches(&pattern, command.name.as_bytes())),
        "aclcat" => Ok(command.categories() & category != 0),
        "module" => Ok(false),
        _ => Err(Refusal::SYNTAX),
    };
    let names = table::all_with_subcommands()
        .filter_map(|it| passes(it).map(|passes| passes.then_some(it.name)).transpose());
    names.collect::<Result<Vec<_>>>().map(|names| out.bulks(names))
}

fn named(name: &[u8]) -> Option<&'static Command> {
    table::all_with_subcommands().find(|command| command.name.as_bytes().eq_ignore_ascii_case(name))
}

/// Only each command's group: Valkey's manual has the rest.
pub fn docs(_: &mut Context, args: Args, out: &mut Reply) -> Result {
    let commands: Vec<_> = if args.len() == 2 {
        table::all().collect()
    } else {
        args[2..].iter().filter_map(|it| named(it)).collect()
    };
    write_docs(out, &commands);
    Ok(())
}

fn write_docs(out: &mut Reply, commands: &[&Command]) {
    out.map(commands.len());
    for command in commands {
        let is_in = |group: &[Command]| {
            group.iter().any(|it| command.name.split('|').next() == Some(it.name))
        };
        let group = table::GROUPS.iter().find(|it| is_in(it.1)).map_or("", |it| it.0);
        out.field(command.name).map(2 + usize::from(!command.subcommands.is_empty()));
        out.field("summary").bulk("As in Valkey 9.");
        out.field("group").bulk(group.to_lowercase().replace(' ', "-"));
        if !command.subcommands.is_empty() {
            write_docs(out.field("subcommands"), &Vec::from_iter(command.subcommands));
        }
    }
}

pub fn info(cx: &mut Context, args: Args, out: &mut Reply) -> Result {
    if args.len() == 2 {
        return all(cx, args, out);
    }
    out.array(args.len() - 2);
    for name in &args[2..] {
        match named(name) {
            Some(command) => write_command(out, command),
            None => out.null(),
        }
    }
    Ok(())
}

pub fn getkeys(_: &mut Context, args: Args, out: &mut Reply, with_usage: bool) -> Result {
    let args = &args[2..];
    let command = table::identify(args).map_err(|_| refusal!("Invalid command specified"))?;
    if command.keys.iter().all(|spec| spec.usage & usage::NOT_KEY != 0) {
        return Err(refusal!("The command has no key arguments"));
    }
    if !command.accepts(args) {
        return Err(refusal!("Invalid number of arguments specified for command"));
    }
    let keys = command.keys_with_usage(args);
    if keys.is_empty() && !command.has(flags::SCRIPTING) {
        return Err(refusal!("Invalid arguments specified for command"));
    }
    out.array(keys.len());
    for (key, usage) in keys {
        with_usage.then(|| out.array(2));
        out.bulk(key);
        with_usage.then(|| write_bits(out, "", &usage::NAMES, usage.into()));
    }
    Ok(())
}

pub fn help(_: &mut Context, args: Args, out: &mut Reply) -> Result {
    let container = table::identify(&args[..1])?;
    out.array(container.subcommands.len() + 1);
    out.status(&format!(
        "{} <subcommand> [<arg> [value] [opt] ...]. Subcommands are:",
        container.name.to_uppercase()
    ));
    container
        .subcommands
        .iter()
        .for_each(|sub| out.status(&sub.name[container.name.len() + 1..].to_uppercase()));
    Ok(())
}

/// The names of the bits that are set.
fn write_bits(out: &mut Reply, prefix: &str, names: &[&str], bits: u64) {
    out.set(bits.count_ones() as usize);
    names
        .iter()
        .enumerate()
        .filter(|(at, _)| bits >> at & 1 == 1)
        .for_each(|it| out.status(&format!("{prefix}{}", it.1)));
}

fn write_command(out: &mut Reply, command: &Command) {
    let ranges = Vec::from_iter(command.keys.iter().filter_map(|spec| match spec.place {
        Place::Range { first, last, step } => Some([first as i8, last, step as i8]),
        _ if command.name == "migrate" => Some([3, 3, 1]),
        _ => None,
    }));
    // Its patterns make keys.
    let moves = command.name == "sort_ro"
        || command.keys.iter().any(|spec| !matches!(spec.place, Place::Range { .. }));
    // These two are an admin's only to ACLs.
    let own =
        command.flags & !if matches!(command.name, "role" | "lastsave") { flags::ADMIN } else { 0 };
    let names = flags::NAMES.into_iter().filter(|it| own & it.0 != 0).map(|it| it.1);
    let names = Vec::from_iter(
        names
            .chain(
                command
                    .name
                    .ends_with("_ro")
                    .then_some("readonly")
                    .filter(|_| !command.has(flags::READ)),
            )
            .chain(moves.then_some("movablekeys")),
    );
    out.array(10);
    out.bulk(command.name);
    out.integer(command.arity);
    out.set(names.len());
    names.iter().for_each(|flag| out.status(flag));
    let (first, last) = (ranges.first().unwrap_or(&[0; 3]), ranges.last().unwrap_or(&[0; 3]));
    [first[0], last[1], first[2]].into_iter().for_each(|it| out.integer(it));
    write_bits(out, "@", &acl::CATEGORIES, command.categories());
    // No tips.
    out.set(0);
    out.set(command.keys.len());
    command.keys.iter().for_each(|spec| write_key_spec(out, spec));
    if command.subcommands.is_empty() {
        out.set(0)
    } else {
        out.array(command.subcommands.len())
    }
    command.subcommands.iter().for_each(|subcommand| write_command(out, subcommand));
}

fn write_key_spec(out: &mut Reply, spec: &KeySpec) {
    let write_step = |out: &mut Reply, kind: &str, numbers: &[(&str, i8)]| {
        out.map(2);
        out.field("type").bulk(kind);
        out.field("spec").map(numbers.len() + usize::from(kind == "keyword"));
        (kind == "keyword").then(|| out.field("keyword").bulk("STREAMS"));
        numbers.iter().for_each(|(name, number)| out.field(name).integer(*number));
    };
    let range =
        |last, step, limit| ("range", vec![("lastkey", last), ("keystep", step), ("limit", limit)]);
    let (begin, find) = match spec.place {
        Place::Range { first, last, step } => (
            ("index", vec![("index", first as i8)]),
            range(if last < 0 { last } else { last - first as i8 }, step as i8, 0),
        ),
        Place::Counted { at, step } => (
            ("index", vec![("index", at as i8)]),
            ("keynum", vec![("keynumidx", 0), ("firstkey", 1), ("keystep", step as i8)]),
        ),
        Place::Streams => (("keyword", vec![("startfrom", 1)]), range(-1, 1, 2)),
        Place::Parsed(_) => (("unknown", vec![]), ("unknown", vec![])),
    };
    out.map(3);
    write_bits(out.field("flags"), "", &usage::NAMES, spec.usage.into());
    write_step(out.field("begin_search"), begin.0, &begin.1);
    write_step(out.field("find_keys"), find.0, &find.1);
}
