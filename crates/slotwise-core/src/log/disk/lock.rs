//! A lock on a file that ends with its process. `File::try_lock` needs Rust 1.89.

#![cfg_attr(unix, allow(unsafe_code))]

use std::{
    fs::{File, OpenOptions},
    io,
    path::Path,
};

/// Opens a file and locks it until it is closed. `None` if it is locked already.
#[cfg(unix)]
pub(super) fn try_lock(path: &Path, options: OpenOptions) -> io::Result<Option<File>> {
    use std::os::fd::AsRawFd;
    let file = options.open(path)?;
    // SAFETY: the call takes no pointer, and the descriptor is open.
    if unsafe { libc::flock(file.as_raw_fd(), libc::LOCK_EX | libc::LOCK_NB) } == 0 {
        return Ok(Some(file));
    }
    match io::Error::last_os_error() {
        error if error.kind() == io::ErrorKind::WouldBlock => Ok(None),
        error => Err(error),
    }
}

#[cfg(windows)]
pub(super) fn try_lock(path: &Path, mut options: OpenOptions) -> io::Result<Option<File>> {
    const SHARING_VIOLATION: i32 = 32;
    match std::os::windows::fs::OpenOptionsExt::share_mode(&mut options, 0).open(path) {
        Err(error) if error.raw_os_error() == Some(SHARING_VIOLATION) => Ok(None),
        opened => opened.map(Some),
    }
}

#[cfg(not(any(unix, windows)))]
pub(super) fn try_lock(_: &Path, _: OpenOptions) -> io::Result<Option<File>> {
    Err(io::ErrorKind::Unsupported.into())
}
