//! Append-only files: one file as before Redis 7, or a folder with a manifest.

use std::fs::{self, File};
use std::io::{Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use slotwise_core::{Error, ErrorKind, Result};

use super::Replay;
use crate::rdb::{Skip, Skipped};
use crate::resp::Parser;

const CHUNK_BYTES: usize = 256 << 10;

fn is_manifest(path: &Path) -> bool {
    path.extension().is_some_and(|ending| ending == "manifest")
}

fn manifests(path: &Path) -> Vec<PathBuf> {
    let entries = path.read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
    let is_temporary = |path: &Path| {
        path.file_name().is_some_and(|it| it.as_encoded_bytes().starts_with(b"temp-"))
    };
    entries
        .filter(|it| !is_temporary(it))
        .chain(path.is_file().then(|| path.into()))
        .filter(|it| is_manifest(it))
        .collect()
}

fn starts_as_rdb(start: &[u8]) -> bool {
    start.starts_with(b"REDIS") || start.starts_with(b"VALKEY")
}

fn bytes_at(mut file: &File, place: SeekFrom) -> Vec<u8> {
    let mut bytes = Vec::new();
    _ = file.seek(place).and_then(|_| file.take(9).read_to_end(&mut bytes));
    bytes
}

/// Whether this is an append-only folder, its manifest, or a file with commands in it.
pub fn is_append_only(path: &Path) -> bool {
    let has_commands = |file: File| {
        let (start, end) =
            (bytes_at(&file, SeekFrom::Start(0)), bytes_at(&file, SeekFrom::End(-9)));
        // Only reading it shows where an RDB file ends, so the usual ending is trusted.
        let has_more = || {
            _ = (&file).rewind();
            let Ok(reader) = crate::rdb::Reader::new(&file) else { return false };
            let mut reader =
                reader.skipping(Skip::default().all_but_database(u64::MAX).later_commands(true));
            reader.by_ref().all(|it| it.is_ok())
                && matches!(
                    bytes_at(&file, SeekFrom::Start(reader.offset() as u64))[..],
                    [b'*' | b'#', ..]
                )
        };
        start.is_empty() && path.extension().is_some_and(|ending| ending == "aof")
            || start.starts_with(b"*")
            || start.starts_with(b"#TS:")
            || starts_as_rdb(&start)
                && (end.ends_with(b"\r\n") || end.first() != Some(&0xFF))
                && has_more()
    };
    !manifests(path).is_empty() || path.is_file() && File::open(path).is_ok_and(has_commands)
}

/// The base file, and then the others in order.
fn listed_files(manifest: &Path) -> Result<Vec<PathBuf>> {
    let (text, mut files, mut parser) = (fs::read(manifest)?, Vec::new(), Parser::default());
    for (number, line) in (1..).zip(text.split(|&byte| byte == b'\n')) {
        let line = [line.trim_ascii(), b"\n"].concat();
        if matches!(line[0], b'\n' | b'#') {
            continue;
        }
        let words = Vec::from_iter(
            parser.parse(&line, line.len()).ok().flatten().iter().flat_map(|it| it.words()),
        );
        let field = |name: &str| {
            words
                .chunks_exact(2)
                .find(|pair| pair[0] == name.as_bytes())
                .and_then(|pair| str::from_utf8(pair[1]).ok())
        };
        match (
            field("file").filter(|name| Path::new(name).file_name() == Some(name.as_ref())),
            field("type"),
        ) {
            (Some(name), Some("b")) => files.insert(0, manifest.with_file_name(name)),
            (Some(name), Some("i")) => files.push(manifest.with_file_name(name)),
            (Some(_), Some("h")) => {}
            _ => {
                return Err(Error::new(
                    ErrorKind::Corrupt,
                    format!("line {number} of the manifest does not name a file and its type"),
                ));
            }
        }
    }
    if files.is_empty() {
        return Err(Error::new(ErrorKind::Corrupt, "the manifest lists no file"));
    }
    Ok(files)
}

/// Replays everything. Also gives what was skipped, and the bytes of a last write that was cut off.
pub fn read_append_only(path: &Path, skip: Skip) -> Result<(Replay, Skipped, usize)> {
    let invalid = |message| Err(Error::new(ErrorKind::InvalidArgument, message));
    let files = match &manifests(path)[..] {
        [] if [".incr.aof", ".base.aof"].iter().any(|it| path.to_string_lossy().ends_with(it)) => {
            return invalid("this is one part of an append-only folder: give the folder");
        }
        [] => vec![path.into()],
        [manifest] => listed_files(manifest)?,
        _ => return invalid("the folder has several manifests: give one of them"),
    };
    let in_file = |file: &Path, error: Error| match file.file_name().filter(|_| file != path) {
        Some(name) => Error::new(error.kind(), format!("{}: {error}", name.display())),
        None => error,
    };
    // All are opened first, since a running server removes them after a rewrite.
    let opened = files
        .iter()
        .map(|it| File::open(it).map_err(|error| in_file(it, error.into())))
        .collect::<Result<Vec<_>>>()?;
    let (mut replay, mut skipped, mut torn_bytes) = (Replay::default(), Skipped::default(), 0);
    for (path, file) in files.iter().zip(opened) {
        if torn_bytes > 0 {
            return Err(in_file(
                path,
                Error::new(ErrorKind::Corrupt, "the file before this one ends within a command"),
            ));
        }
        read_file(&mut replay, file, skip, &mut skipped).map_err(|error| in_file(path, error))?;
        torn_bytes = replay.end_file();
    }
    skipped.later_commands = false;
    Ok((replay, skipped, torn_bytes))
}

fn read_file(replay: &mut Replay, mut file: File, skip: Skip, skipped: &mut Skipped) -> Result<()> {
    let mut start = 0;
    if starts_as_rdb(&bytes_at(&file, SeekFrom::Start(0))) {
        file.rewind()?;
        (*skipped, start) = replay.load(&file, skip.streams(false))?;
    }
    replay.offset = file.seek(SeekFrom::Start(start as u64))?;
    let mut chunk = vec![0; CHUNK_BYTES];
    while let len @ 1.. = file.read(&mut chunk)? {
        replay.feed(&chunk[..len], drop)?;
    }
    Ok(())
}
