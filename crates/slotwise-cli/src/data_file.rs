//! An RDB file, a snapshot or a folder, read key by key.

use std::{collections::BTreeMap, path::Path};

use slotwise_core::{
    Error, ErrorKind, FolderOptions, Result, Slot,
    raw::{
        folder::{LockedFolder, is_folder},
        payload,
        snapshot::{self, Input, Snapshot},
    },
};
use slotwise_redis::{
    Rdb, Value,
    rdb::{Skip, Skipped, libraries, raw::OpenFile},
};

use crate::input;

/// The flags of every command that reads an RDB file.
#[derive(Clone, Copy, Debug, Default, clap::Args)]
pub struct SkipArgs {
    /// In an RDB file, count streams and step over them
    #[arg(long)]
    skip_streams: bool,
    /// In an RDB file, do the same for the keys of databases other than 0
    #[arg(long)]
    skip_other_databases: bool,
    /// Do the same for values that only a module can read, if their format shows where they end
    #[arg(long, visible_alias = "skip-modules")]
    skip_unreadable: bool,
    /// In an RDB file, read this database and no other
    #[arg(long, value_name = "N", visible_alias = "db")]
    pub database: Option<u64>,
}

impl From<SkipArgs> for Skip {
    fn from(args: SkipArgs) -> Self {
        let skip = Self::default()
            .streams(args.skip_streams)
            .other_databases(args.skip_other_databases)
            .unreadable(args.skip_unreadable);
        args.database.map_or(skip, |database| skip.all_but_database(database))
    }
}

pub struct Entry {
    pub key: Vec<u8>,
    pub value: Value,
    pub deadline: Option<u64>,
    pub hotness: u8,
    pub database: u64,
    /// The size of the key and the value in their stored form.
    pub bytes: u64,
}

/// A file's format, and what was skipped in it.
pub struct About {
    pub format: String,
    pub skipped: Skipped,
    /// The code of each function library, by its name.
    pub libraries: Libraries,
}

pub type Libraries = BTreeMap<Vec<u8>, Vec<u8>>;

fn by_name(codes: impl IntoIterator<Item = Vec<u8>>) -> Libraries {
    codes.into_iter().map(|code| (libraries::name_of(&code).into(), code)).collect()
}

/// An open file. Renaming another file over its path does not change what is read.
pub struct DataFile {
    pub input: input::Input,
    contents: Contents,
    args: SkipArgs,
    skip: Skip,
    accepts_gaps: bool,
}

enum Contents {
    File(OpenFile),
    Folder(LockedFolder),
}

impl DataFile {
    pub fn open(path: &Path, skip: SkipArgs) -> Result<Self> {
        let input = input::Input::open(path, skip.into())?;
        let contents = match is_folder(&input.path) {
            true => Contents::Folder(LockedFolder::lock(&input.path, FolderOptions::new())?),
            false => {
                Contents::File(OpenFile::open(&input.path).map_err(|error| input.explain(error))?)
            }
        };
        if skip.database.is_some_and(|it| it > 0)
            && !matches!(contents, Contents::File(OpenFile::Rdb(_)))
        {
            return Err(Error::new(
                ErrorKind::InvalidArgument,
                "only Redis's own files have databases: leave --database out",
            ));
        }
        Ok(Self { input, contents, args: skip, skip: skip.into(), accepts_gaps: false })
    }

    pub fn is_rdb(&self) -> bool {
        matches!(self.contents, Contents::File(OpenFile::Rdb(_)))
    }

    /// Reads every database, unless a flag says which.
    pub fn with_all_databases(self) -> Self {
        let has_flag = self.args.skip_other_databases || self.args.database.is_some();
        Self { skip: if has_flag { self.skip } else { self.skip.no_database() }, ..self }
    }

    /// Also reads the base file of an append-only folder, whose keys may be out of date, and a
    /// folder that lacks some slots.
    pub fn even_if_outdated(self) -> Self {
        Self { skip: self.skip.later_commands(true), accepts_gaps: true, ..self }
    }

    /// Calls `visit` with each key. Only an `Ok` at the end shows that the file is sound.
    pub fn read(&self, mut visit: impl FnMut(Entry) -> Result<()>) -> Result<About> {
        let in_file = |error: Error| {
            self.input.explain(Error::new(
                error.kind(),
                format!("{}: {error}", self.input.path.display()),
            ))
        };
        match &self.contents {
            Contents::Folder(folder) => self.read_folder(folder, visit),
            Contents::File(OpenFile::Rdb(file)) => {
                let mut reader = file.reader(self.skip).map_err(in_file)?;
                for entry in &mut reader {
                    let entry = entry.map_err(in_file)?;
                    let (deadline, bytes) = (entry.deadline_unix_ms, entry.stored_bytes);
                    visit(Entry {
                        key: entry.key,
                        value: entry.value,
                        deadline,
                        hotness: 0,
                        database: entry.database,
                        bytes,
                    })?;
                }
                let (mut format, mut skipped) =
                    (format!("RDB version {}", reader.version()), reader.skipped().clone());
                if let Some(before) = &self.input.replayed {
                    format = "append-only file".into();
                    (skipped.unreadable, skipped.module_records) =
                        (before.unreadable, before.module_records);
                }
                if self.args.database.is_some() {
                    skipped.other_databases = 0;
                }
                Ok(About { format, skipped, libraries: by_name(reader.libraries().to_vec()) })
            }
            Contents::File(OpenFile::Snapshot(file)) => {
                let snapshot = Snapshot::verify(Input::File(file)).map_err(in_file)?;
                snapshot
                    .visit_in_order(|_, entry| visit(Entry::of(&entry, None).map_err(in_file)?))?;
                let codec = snapshot.codec().map(|codec| format!(" of {codec}"));
                let format = format!("snapshot{}", codec.unwrap_or_default());
                Ok(About { format, skipped: Skipped::default(), libraries: Libraries::new() })
            }
        }
    }

    fn read_folder(
        &self,
        folder: &LockedFolder,
        mut visit: impl FnMut(Entry) -> Result<()>,
    ) -> Result<About> {
        let remote = slotwise_router::raw::saved_shape(folder)?
            .map(|it| it.remote_slots)
            .unwrap_or_default();
        let (codec, lost_ranges) = folder.read(|replayed| {
            if remote.contains(Slot::of(replayed.entry.key)) {
                return Ok(());
            }
            let edited = replayed.is_edited().then(|| replayed.decode(&Rdb)).transpose();
            let entry = edited.and_then(|edited| Entry::of(&replayed.entry, edited));
            visit(entry.map_err(|error| folder.explain(error))?)
        })?;
        if lost_ranges > 0 {
            let (path, slots) = (self.input.path.display(), lost_ranges * 1024);
            let gap = format!("{path} has lost {slots} slots, because its disk failed or was full");
            if !self.accepts_gaps {
                return Err(Error::new(
                    ErrorKind::Corrupt,
                    format!("{gap}: open it once to accept that"),
                ));
            }
            eprintln!("warning: {gap}");
        }
        let (codec, mut format) = (codec.map(|codec| format!(" of {codec}")), "folder".to_owned());
        format += &codec.unwrap_or_default();
        if !remote.is_empty() {
            format += &format!(", without the {} slots that it has on servers", remote.len());
        }
        let saved = folder
            .read_file(LockedFolder::FUNCTIONS)?
            .map_or(Ok(Vec::new()), |file| libraries::of_file(&file))?;
        Ok(About {
            format,
            skipped: Skipped::default(),
            libraries: by_name(saved.into_iter().map(|(_, code)| code)),
        })
    }
}

impl Entry {
    /// With the `edited` value in place of its own, if there is one.
    fn of(entry: &snapshot::Entry<'_>, edited: Option<Value>) -> Result<Self> {
        let mut dump = Vec::new();
        match &edited {
            Some(value) => payload::write(&Rdb, value, &mut dump)?,
            None => entry.write_payload(&mut dump),
        }
        Ok(Self {
            key: entry.key.into(),
            value: edited.map_or_else(|| payload::read(&Rdb, &dump), Ok)?,
            deadline: entry.times.expires_at(),
            hotness: entry.hotness,
            database: 0,
            bytes: (entry.key.len() + payload::open(&dump)?.len()) as u64,
        })
    }
}

pub fn warn_of(skipped: &Skipped) {
    let counts = [
        (skipped.other_databases, "keys of other databases"),
        (skipped.streams, "streams"),
        (skipped.unreadable, "values that cannot be read"),
        (skipped.module_records, "module records"),
    ];
    for (count, what) in counts.into_iter().filter(|&(count, _)| count > 0) {
        eprintln!("warning: {what} skipped: {count}");
    }
    if skipped.later_commands {
        eprintln!("warning: this is the base of an append-only folder: later writes are not in it");
    }
    if skipped.trailing_bytes {
        eprintln!("warning: bytes after the file's checksum skipped");
    }
}
