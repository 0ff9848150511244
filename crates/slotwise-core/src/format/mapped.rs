//! A file's bytes, mapped rather than copied.

#![allow(unsafe_code)]

use std::{fs::File, io, ops::Deref, path::Path};

use memmap2::Mmap;

use crate::{Error, ErrorKind, Result};

/// The contents of a file, which nothing may change in place while this lives.
#[derive(Debug)]
pub struct MappedFile(Mmap);

impl MappedFile {
    /// Maps the file at `path`. An error names the path.
    pub fn open(path: &Path) -> Result<Self> {
        Self::map(path).map_err(|source| {
            let message = format!("cannot read {}: {source}", path.display());
            Error::with_source(ErrorKind::Io, message, source)
        })
    }

    fn map(path: &Path) -> io::Result<Self> {
        // Asked first, because opening a pipe would wait for its writer.
        if !path.metadata()?.is_file() {
            return Err(io::Error::new(io::ErrorKind::InvalidInput, "it is not a regular file"));
        }
        let file = File::open(path)?;
        // SAFETY: the map is read-only, and is sound while nobody changes the file in place.
        // slotwise and Redis replace their files by renaming, which leaves a mapped one as it
        // was, and each call that maps a file asks the same of other programs.
        unsafe { Mmap::map(&file) }.map(Self)
    }
}

impl Deref for MappedFile {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.0
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn a_map_holds_what_a_read_does() {
        let folder = tempfile::tempdir().unwrap();
        for len in [0, 1, 5000] {
            let path = folder.path().join(len.to_string());
            fs::write(&path, vec![7; len]).unwrap();
            assert_eq!(*MappedFile::open(&path).unwrap(), fs::read(&path).unwrap());
        }
        let error = MappedFile::open(folder.path()).unwrap_err();
        assert!(error.to_string().ends_with("it is not a regular file"), "{error}");
    }
}
