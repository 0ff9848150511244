//! Turns a file as operators keep it into a plain RDB file, snapshot or folder.
//!
//! Standard input, a gzipped file and an append-only file each become a temporary file.

use std::{
    fs::File,
    io::{self, BufRead, BufReader, Read},
    path::{Path, PathBuf},
};

use flate2::bufread::MultiGzDecoder;
use slotwise_core::{Error, Result};
use slotwise_redis::{
    raw::{is_append_only, read_append_only},
    rdb::{Skip, Skipped, Writer},
};
use tempfile::{NamedTempFile, TempPath};

use crate::address;

const GZIP: &[u8] = b"\x1f\x8b";

pub struct Input {
    /// What to read.
    pub path: PathBuf,
    /// What the user gave.
    name: PathBuf,
    /// What was skipped on the way from an append-only file.
    pub replayed: Option<Skipped>,
    _temporary: Option<TempPath>,
}

impl Input {
    pub fn open(name: &Path, skip: Skip) -> Result<Self> {
        address::expect_file(name)?;
        let mut input =
            Self { path: name.into(), name: name.into(), replayed: None, _temporary: None };
        match input.unpack().and_then(|()| input.replay(skip)) {
            Ok(()) => Ok(input),
            Err(error) => Err(input.explain(Error::new(
                error.kind(),
                format!("cannot read {}: {error}", name.display()),
            ))),
        }
    }

    fn switch_to(&mut self, file: NamedTempFile) {
        (self.path, self._temporary) = (file.path().into(), Some(file.into_temp_path()));
    }

    fn unpack(&mut self) -> Result<()> {
        let is_piped = self.name == Path::new("-");
        let mut source = BufReader::new(match is_piped {
            true => Box::new(io::stdin()) as Box<dyn Read>,
            false if self.path.is_file() => Box::new(File::open(&self.path)?),
            false => return Ok(()),
        });
        let mut source: Box<dyn Read> = match source.fill_buf()?.starts_with(GZIP) {
            true => Box::new(MultiGzDecoder::new(source)),
            false if is_piped => Box::new(source),
            false => return Ok(()),
        };
        let mut file = NamedTempFile::new()?;
        io::copy(&mut source, &mut file)?;
        self.switch_to(file);
        Ok(())
    }

    fn replay(&mut self, skip: Skip) -> Result<()> {
        if !is_append_only(&self.path) {
            return Ok(());
        }
        let (replay, skipped, torn_bytes) = read_append_only(&self.path, skip)?;
        if torn_bytes > 0 {
            eprintln!(
                "warning: the last {torn_bytes} bytes are a write that was cut off, and are dropped as a server would drop them"
            );
        }
        let mut writer = Writer::seekable(NamedTempFile::new()?);
        replay.libraries.values().try_for_each(|code| writer.push_library(code))?;
        for (&number, database) in &replay.databases {
            writer.select(number);
            database.try_for_each(|key, value, deadline| writer.push(key, value, deadline))?;
        }
        self.switch_to(writer.finish()?);
        self.replayed = Some(skipped);
        Ok(())
    }

    /// Names the user's file instead of ours, and the flag that gets past a refusal.
    pub fn explain(&self, error: Error) -> Error {
        with_flags(Error::new(
            error.kind(),
            error.to_string().replace(&*self.path.to_string_lossy(), &self.name.to_string_lossy()),
        ))
    }
}

pub fn with_flags(error: Error) -> Error {
    let advice = [
        (
            "ask to skip other databases, or choose one",
            "pass --skip-other-databases, or choose one with --database",
        ),
        ("ask to skip unreadable values", "pass --skip-unreadable"),
        ("read the whole folder, as `slotwise copy` does", "give the folder"),
    ];
    Error::new(
        error.kind(),
        advice.iter().fold(error.to_string(), |text, (general, own)| text.replace(general, own)),
    )
}
