//! The `slotwise` program.

#![forbid(unsafe_code)]

mod address;
mod copy;
mod data_file;
mod input;
mod inspect;
mod keyslot;
mod serve;

use std::{env, error::Error as _, io, process::ExitCode};

use clap::Parser;
use slotwise_core::Error;

/// The exit code of a command that could not do its work.
const FAILED: u8 = 2;

/// Redis Cluster's data model, embedded: tools for its files and servers.
#[derive(Parser)]
#[command(name = "slotwise", version)]
enum Command {
    Copy(Box<copy::Args>),
    Inspect(inspect::Args),
    Keyslot(keyslot::Args),
    Serve(Box<serve::Args>),
}

fn main() -> ExitCode {
    let outcome = match Command::try_parse().unwrap_or_else(|error| exit_on_usage(&error)) {
        Command::Copy(args) => copy::run(&args),
        Command::Inspect(args) => inspect::run(&args).map(|()| ExitCode::SUCCESS),
        Command::Keyslot(args) => keyslot::run(&args).map(|()| ExitCode::SUCCESS),
        Command::Serve(args) => serve::run(&args).map(|()| ExitCode::SUCCESS),
    };
    outcome.unwrap_or_else(|error| {
        if !is_closed_pipe(&error) {
            eprintln!("error: {error}");
        }
        ExitCode::from(FAILED)
    })
}

/// clap quotes the argument it objects to, and a URL can hold a password.
fn exit_on_usage(error: &clap::Error) -> ! {
    let message = error.to_string();
    let arguments = env::args_os().map(|argument| argument.to_string_lossy().into_owned());
    let hidden = arguments.fold(message.clone(), |message, argument| {
        let hide = |login| message.replace(&format!("{login}@"), "***@");
        address::login(&argument).map_or(message.clone(), hide)
    });
    if hidden == message {
        error.exit();
    }
    eprint!("{hidden}");
    std::process::exit(FAILED.into())
}

/// Whether the reader of our output has gone, as `head` does.
fn is_closed_pipe(error: &Error) -> bool {
    let source = error.source().and_then(|source| source.downcast_ref::<io::Error>());
    source.is_some_and(|source| source.kind() == io::ErrorKind::BrokenPipe)
}
