//! Paths as keys. Two paths are one key exactly when they are equal as `Path`s.

use std::{
    ffi::OsStr,
    path::{Component, MAIN_SEPARATOR_STR, Path, PathBuf, Prefix},
};

use super::{FromKey, Key, KeyBuf, escape::BRACES, from_key::exactly};
use crate::Result;

/// Its components, so `a//b/` is `a/b`. Braces are escaped, so a path has no hash tag.
impl Key for Path {
    fn write_key(&self, out: &mut KeyBuf) {
        let mut after_name = false;
        for component in self.components() {
            match component {
                Component::Prefix(prefix) => push_prefix(out, prefix.kind()),
                Component::RootDir => MAIN_SEPARATOR_STR.write_key(out),
                name => {
                    if after_name {
                        MAIN_SEPARATOR_STR.write_key(out);
                    }
                    push_name(out, name.as_os_str());
                    after_name = true;
                }
            }
        }
    }
}

fn push_name(out: &mut KeyBuf, name: &OsStr) {
    out.push_escaped(name.as_encoded_bytes(), &BRACES);
}

/// Windows compares prefixes as parsed, so `c:` equals `C:`, and `//host/share` `\\host\share`.
fn push_prefix(out: &mut KeyBuf, prefix: Prefix<'_>) {
    let (start, name, share) = match prefix {
        Prefix::Disk(drive) => return out.extend_from_slice(&[drive, b':']),
        Prefix::VerbatimDisk(drive) => {
            return out.extend_from_slice(&[b'\\', b'\\', b'?', b'\\', drive, b':']);
        }
        Prefix::Verbatim(name) => (r"\\?\", name, None),
        Prefix::DeviceNS(name) => (r"\\.\", name, None),
        Prefix::UNC(server, share) => (r"\\", server, Some(share)),
        Prefix::VerbatimUNC(server, share) => (r"\\?\UNC\", server, Some(share)),
    };
    start.write_key(out);
    push_name(out, name);
    if let Some(share) = share {
        r"\".write_key(out);
        push_name(out, share);
    }
}

impl Key for PathBuf {
    fn write_key(&self, out: &mut KeyBuf) {
        self.as_path().write_key(out);
    }
}

/// Outside Unix, only a path that is Unicode can be read back.
impl FromKey for PathBuf {
    fn from_key(key: &[u8]) -> Result<Self> {
        #[cfg(unix)]
        let text =
            BRACES.undo(key).map(<std::ffi::OsString as std::os::unix::ffi::OsStringExt>::from_vec);
        #[cfg(not(unix))]
        let text = BRACES.undo(key).and_then(|bytes| String::from_utf8(bytes).ok());
        exactly(key, text.map(Self::from))
    }
}

#[test]
fn windows_prefixes_are_written_in_their_usual_form() {
    let (host, share) = (OsStr::new("host"), OsStr::new("{c}"));
    for (prefix, expected) in [
        (Prefix::Disk(b'C'), "C:"),
        (Prefix::VerbatimDisk(b'C'), r"\\?\C:"),
        (Prefix::Verbatim(host), r"\\?\host"),
        (Prefix::DeviceNS(host), r"\\.\host"),
        (Prefix::UNC(host, share), r"\\host\{(c{)"),
        (Prefix::VerbatimUNC(host, share), r"\\?\UNC\host\{(c{)"),
    ] {
        let mut key = KeyBuf::new();
        push_prefix(&mut key, prefix);
        assert_eq!(key, KeyBuf::of(expected));
    }
}
