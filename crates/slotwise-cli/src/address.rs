//! Tells a server's address from a file's name, and keeps its password out of messages.

use std::{net::IpAddr, path::Path};

use slotwise_core::{Error, ErrorKind, Result};

/// Refuses a URL, and one whose scheme was left out or mistyped. The error does not quote it.
pub fn expect_file(path: &Path) -> Result<()> {
    let name = path.to_string_lossy();
    let message = if name.contains("://") {
        "this takes a file, not a URL: `slotwise copy URL FILE` makes one"
    } else if !path.has_root() && !name.starts_with('.') && is_address(&name) {
        "a file's name looks like a server's address: \
         write redis:// in front of a server, or ./ in front of a file"
    } else {
        return Ok(());
    };
    Err(Error::new(ErrorKind::InvalidArgument, message))
}

fn is_address(name: &str) -> bool {
    let host = match name.rsplit_once('/') {
        Some((host, database)) if database.bytes().all(|byte| byte.is_ascii_digit()) => host,
        _ => name,
    };
    login(name).is_some()
        || name.contains(":/")
        || host == "localhost"
        || host.parse::<IpAddr>().is_ok()
        || host.rsplit_once(':').is_some_and(|(_, port)| port.parse::<u16>().is_ok())
}

/// The user and password in what may be a URL, with or without its scheme.
pub fn login(argument: &str) -> Option<&str> {
    let (login, _) = argument.rsplit_once('@').filter(|(login, _)| login.contains(':'))?;
    let after = |mark| login.split_once(mark).map(|(_, rest)| rest);
    after("://").or_else(|| after("=").filter(|_| login.starts_with("--"))).or(Some(login))
}

/// Reads a small file that a flag names.
pub fn read(path: &Path) -> Result<Vec<u8>> {
    std::fs::read(path).map_err(|cause| {
        Error::new(ErrorKind::Io, format!("cannot read {}: {cause}", path.display()))
    })
}
