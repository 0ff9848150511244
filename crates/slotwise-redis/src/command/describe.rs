//! `COMMAND` and `HELP`: the table, as clients read it.

use super::args::Args;
use super::session::Context;
use super::table::{self, Command, Keys, WRITE};
use super::{Refusal, Result, refusal};
use crate::resp::Reply;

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
    if args.len() > 2 {
        return Err(Refusal::SYNTAX);
    }
    let commands =
        table::all().flat_map(|command| [command].into_iter().chain(command.subcommands));
    out.bulks(commands.map(|command| command.name).collect::<Vec<_>>());
    Ok(())
}

pub fn info(cx: &mut Context, args: Args, out: &mut Reply) -> Result {
    if args.len() == 2 {
        return all(cx, args, out);
    }
    out.array(args.len() - 2);
    for name in &args[2..] {
        let words: Vec<_> = name.splitn(2, |&byte| byte == b'|').collect();
        match table::identify(&words) {
            Ok(command) => write_command(out, command),
            Err(_) => out.null(),
        }
    }
    Ok(())
}

pub fn getkeys(_: &mut Context, args: Args, out: &mut Reply) -> Result {
    let args = &args[2..];
    let command = table::identify(args).map_err(|_| refusal!("Invalid command specified"))?;
    if command.keys == Keys::None {
        return Err(refusal!("The command has no key arguments"));
    }
    if !command.accepts(args) {
        return Err(refusal!("Invalid number of arguments specified for command"));
    }
    let keys = command.keys.find(args);
    if keys.is_empty() {
        return Err(refusal!("Invalid arguments specified for command"));
    }
    out.bulks(&*keys);
    Ok(())
}

pub fn help(_: &mut Context, args: Args, out: &mut Reply) -> Result {
    let subcommands = table::identify(&args[..1])?.subcommands;
    out.array(subcommands.len());
    subcommands.iter().for_each(|sub| out.status(&sub.name.replace('|', " ").to_uppercase()));
    Ok(())
}

fn write_command(out: &mut Reply, command: &Command) {
    let (first, last, step) = match command.keys {
        Keys::Range { first, last, step } => (first, last, step),
        Keys::Counted(2) => (1, 1, 1),
        Keys::Migrate => (3, 3, 1),
        Keys::None | Keys::Counted(_) => (0, 0, 0),
    };
    out.array(10);
    out.bulk(command.name);
    out.integer(command.arity);
    let flags = command.flag_names();
    out.set(flags.len());
    flags.iter().for_each(|flag| out.status(flag));
    out.integer(first);
    out.integer(last);
    out.integer(step);
    // No ACL categories, and no tips.
    out.set(0);
    out.set(0);

    let counted = if let Keys::Counted(at) = command.keys { Some(at) } else { None };
    out.set(usize::from(first > 0) + usize::from(counted.is_some()));
    if first > 0 {
        let last = if last < 0 { last } else { last - first as i8 };
        let spec = [("lastkey", last), ("keystep", step as i8), ("limit", 0)];
        write_key_spec(out, command, first, "range", spec);
    }
    if let Some(at) = counted {
        let spec = [("keynumidx", 0), ("firstkey", 1), ("keystep", 1)];
        write_key_spec(out, command, at, "keynum", spec);
    }

    out.array(command.subcommands.len());
    command.subcommands.iter().for_each(|subcommand| write_command(out, subcommand));
}

fn write_key_spec(out: &mut Reply, command: &Command, at: u8, kind: &str, spec: [(&str, i8); 3]) {
    let incomplete = command.keys == Keys::Migrate;
    out.map(3);
    out.field("flags").set(1 + usize::from(incomplete));
    out.status(if command.has(WRITE) { "RW" } else { "RO" });
    if incomplete {
        out.status("incomplete");
    }
    out.field("begin_search").map(2);
    out.field("type").bulk("index");
    out.field("spec").map(1);
    out.field("index").integer(at);
    out.field("find_keys").map(2);
    out.field("type").bulk(kind);
    out.field("spec").map(spec.len());
    spec.iter().for_each(|(name, number)| out.field(name).integer(*number));
}
