//! Linux's files without a name, which leave nothing behind when their process is killed.

#![allow(unsafe_code)]

use std::{
    ffi::CString,
    fs::{File, OpenOptions},
    io,
    os::{
        fd::AsRawFd,
        unix::{ffi::OsStrExt, fs::OpenOptionsExt},
    },
    path::Path,
};

/// A new file in `folder`. `None` if the file system has no unnamed files, or if `/proc`, which
/// [`link`] needs, is not mounted.
pub fn open(folder: &Path, options: &OpenOptions) -> Option<File> {
    let file = options.clone().custom_flags(libc::O_TMPFILE).open(folder).ok()?;
    Path::new(&proc_path(&file)).exists().then_some(file)
}

/// Gives the file a name that is not taken.
pub fn link(file: &File, name: &Path) -> io::Result<()> {
    let (from, to) = (CString::new(proc_path(file))?, CString::new(name.as_os_str().as_bytes())?);
    let (here, follow) = (libc::AT_FDCWD, libc::AT_SYMLINK_FOLLOW);
    // SAFETY: both pointers are to strings that end in a zero byte and outlive the call.
    match unsafe { libc::linkat(here, from.as_ptr(), here, to.as_ptr(), follow) } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}

fn proc_path(file: &File) -> String {
    format!("/proc/self/fd/{}", file.as_raw_fd())
}
