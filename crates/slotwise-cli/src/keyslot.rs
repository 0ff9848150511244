//! `slotwise keyslot`.

use std::{
    ffi::OsString,
    io::{self, Write},
};

use slotwise_core::{Result, Slot};

/// Print the slot of each key
#[derive(Debug, clap::Args)]
pub struct Args {
    /// A key, as a Redis client would send it
    #[arg(required = true, value_name = "KEY", allow_negative_numbers = true)]
    keys: Vec<OsString>,
}

pub fn run(args: &Args) -> Result<()> {
    let mut out = io::stdout().lock();
    for key in args.keys.iter().map(|key| key.as_encoded_bytes()) {
        writeln!(out, "{}\t{}", Slot::of(key), key.escape_ascii())?;
    }
    Ok(())
}
