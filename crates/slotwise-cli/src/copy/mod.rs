//! `slotwise copy`.

mod file_target;
mod follow;
mod place;
mod record;
mod server_target;
mod source;
mod tally;

use std::{
    ffi::OsString,
    fs::File,
    io, mem, panic,
    path::Path,
    process::ExitCode,
    sync::mpsc::{self, SyncSender},
    thread,
};

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use slotwise_core::{Error, ErrorKind, Result};
use slotwise_redis::remote::raw::Selection;

use self::{
    file_target::{FileTarget, Format},
    place::{Place, ServerArgs},
    record::Record,
    server_target::ServerTarget,
    source::Source,
    tally::Tally,
};
use crate::{data_file::SkipArgs, input};

/// A batch ends at either of these.
const BATCH_KEYS: usize = 4096;
const BATCH_BYTES: usize = 1 << 20;

/// Copy keys between files and servers
///
/// FROM and TO are each an RDB file, a snapshot, or the redis:// or rediss:// URL of a standalone
/// server or of any node of a cluster. FROM may also be an append-only file or folder, or gzipped,
/// and - is standard input or output. To keep a password off the command line, set
/// SLOTWISE_FROM_PASSWORD or SLOTWISE_TO_PASSWORD.
///
/// Exits with 0 if every key arrived, 1 if some were left behind, and 2 if the copy stopped.
#[derive(Debug, clap::Args)]
pub struct Args {
    /// A file or a URL to read
    from: OsString,
    /// A file or a URL to write
    to: OsString,
    /// Copy only the keys that match this glob pattern, as in SCAN
    #[arg(long = "match", visible_alias = "pattern", value_name = "PATTERN", default_value = "*")]
    pattern: OsString,
    /// Copy only the keys behind this namespace, and take it off their names
    #[arg(long, value_name = "PREFIX", default_value = "", hide_default_value = true)]
    from_namespace: OsString,
    /// Put this namespace in front of the keys' names
    #[arg(long, value_name = "PREFIX", default_value = "", hide_default_value = true)]
    to_namespace: OsString,
    /// Replace keys that exist on the server, or a file that exists
    #[arg(long, visible_alias = "replace")]
    overwrite: bool,
    /// Read everything and report what would happen, but write nothing
    #[arg(long, conflicts_with = "verify")]
    dry_run: bool,
    /// Afterwards, read the copy back and compare it
    #[arg(long)]
    verify: bool,
    /// Go on copying the source's writes as its replica, until Ctrl-C or SIGTERM
    #[arg(long, conflicts_with_all = ["dry_run", "format", "skip_streams"])]
    follow: bool,
    /// While following, remove the selected keys that the target had before and the source lacks
    #[arg(long, requires_all = ["follow", "overwrite"])]
    prune: bool,
    /// The format of the file to write [default: rdb if its name is - or ends in .rdb, else snapshot]
    #[arg(long)]
    format: Option<Format>,
    #[command(flatten)]
    skip: SkipArgs,
    /// Exit with 0 although keys were skipped: those of other databases, or by a --skip flag.
    /// Also copy from a replica that has lost its master
    #[arg(long)]
    accept_skipped: bool,
    /// Another node of the source cluster, to ask if FROM is down
    #[arg(long, value_name = "URL")]
    from_seed: Vec<String>,
    /// Another node of the target cluster, to ask if TO is down
    #[arg(long, value_name = "URL")]
    to_seed: Vec<String>,
    #[command(flatten)]
    servers: ServerArgs,
}

impl Args {
    fn source(&self) -> Result<Place> {
        self.servers.place(&self.from, &self.from_seed, "SLOTWISE_FROM_PASSWORD")
    }

    fn selection(&self) -> Result<Selection> {
        let [from, to, pattern] = [&self.from_namespace, &self.to_namespace, &self.pattern]
            .map(|it| it.as_encoded_bytes());
        Selection::new(from, to, pattern)
    }
}

pub fn run(args: &Args) -> Result<ExitCode> {
    let from = args.source()?;
    let to = args.servers.place(&args.to, &args.to_seed, "SLOTWISE_TO_PASSWORD")?;
    let mut tally = Tally::new(args.dry_run);
    let copied = copy(args, from, to, &mut tally);
    // After a failure too, since a server keeps what it was given.
    if copied.is_ok() || tally.has_counted() {
        if args.to == "-" {
            tally.print(&mut io::stderr())
        } else {
            tally.print(&mut io::stdout())
        }?;
    }
    let is_whole = tally.failed() == 0
        && (tally.skipped + tally.skipped_libraries == 0 || args.accept_skipped);
    copied.map(|()| ExitCode::from(u8::from(!is_whole)))
}

fn copy(args: &Args, from: Place, to: Place, tally: &mut Tally) -> Result<()> {
    let selection = args.selection()?;
    let invalid = |message| Err(Error::new(ErrorKind::InvalidArgument, message));
    match (from, to) {
        (Place::Servers(_), _) if args.skip.database.is_some() => {
            invalid("--database is for files: end the URL in /N instead")
        }
        (Place::Servers(from), Place::Servers(to)) if args.follow => {
            follow::run(args, *from, *to, selection, tally).map_err(input::with_flags)
        }
        _ if args.follow => invalid("--follow goes from one URL to another"),
        (from, Place::Servers(servers)) => {
            let (target, source) = (
                ServerTarget::new(servers.into(), args.overwrite),
                Source::open(from, args.skip, selection, args.accept_skipped)?,
            );
            tally.expired = in_batches(&source, "copying", |batch| match args.dry_run {
                true => target.rehearse(batch, tally),
                false => target.write(batch, tally),
            })?;
            tally.skipped = source.skipped_keys();
            if !args.dry_run {
                tally.skipped_libraries = target.write_libraries(&source.libraries)?;
            }
            if args.verify {
                in_batches(&source, "verifying", |batch| target.verify(batch, tally))?;
            }
            Ok(())
        }
        // A file's version is known only at its end, and stands at its start.
        (from, Place::File(_)) if args.to == "-" => {
            let folder = tempfile::tempdir()?;
            let path = folder.path().join("copy.rdb");
            copy_to_file(args, from, &path, selection, tally)?;
            if !args.dry_run {
                io::copy(&mut File::open(path)?, &mut io::stdout())
                    .and_then(|_| io::Write::flush(&mut io::stdout()))?;
            }
            Ok(())
        }
        (from, Place::File(path)) => copy_to_file(args, from, &path, selection, tally),
    }
}

fn copy_to_file(
    args: &Args,
    from: Place,
    path: &Path,
    mut selection: Selection,
    tally: &mut Tally,
) -> Result<()> {
    let mut target = FileTarget::create(path, args.format, args.overwrite, args.dry_run)?;
    selection.keeps_side_keys = !target.is_snapshot();
    let (source, mut written) =
        (Source::open(from, args.skip, selection, args.accept_skipped)?, Tally::new(args.dry_run));
    target.write_libraries(&source.libraries)?;
    written.expired = in_batches(&source, "copying", |batch| target.write(batch, &mut written))?;
    written.skipped = source.skipped_keys();
    // Nothing has been copied until the file is in its place.
    let digest = target.commit()?;
    *tally = written;
    if args.verify {
        tally.verified = Some(file_target::verify(path, digest)?);
    }
    Ok(())
}

/// Passes the source's keys to `take`, under a progress bar. Returns how many had expired.
fn in_batches(
    source: &Source,
    doing: &'static str,
    mut take: impl FnMut(&[Record]) -> Result<()>,
) -> Result<u64> {
    let style = "{msg} {wide_bar} {human_pos}/{human_len} keys, {eta} left";
    let bar = ProgressBar::new(source.key_count())
        .with_style(ProgressStyle::with_template(style).expect("the template is valid"))
        .with_message(doing)
        .with_finish(ProgressFinish::AndClear);
    // The source is read a batch ahead, so that both ends work at once.
    let (sender, batches) = mpsc::sync_channel(1);
    thread::scope(|scope| {
        let bar = &bar;
        let reader = scope.spawn(move || send_batches(source, bar, &sender));
        batches.into_iter().try_for_each(|batch| take(&batch))?;
        reader.join().unwrap_or_else(|panic| panic::resume_unwind(panic))
    })
}

fn send_batches(
    source: &Source,
    bar: &ProgressBar,
    sender: &SyncSender<Vec<Record>>,
) -> Result<u64> {
    let send =
        |batch| sender.send(batch).map_err(|_| Error::new(ErrorKind::Io, "the target has stopped"));
    let (mut batch, mut bytes, mut expired) = (Vec::new(), 0, 0);
    source.read(bar, |record| {
        if record.has_expired() {
            expired += 1;
            return Ok(());
        }
        bytes += record.key.len() + record.stored.payload.len();
        batch.push(record);
        if batch.len() < BATCH_KEYS && bytes < BATCH_BYTES {
            return Ok(());
        }
        bytes = 0;
        send(mem::take(&mut batch))
    })?;
    send(batch).map(|()| expired)
}
