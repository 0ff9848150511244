//! `--dir`: keeping the cluster in a folder.

use std::{
    io::{self, Write},
    path::{Path, PathBuf},
};

use slotwise_core::{
    Durability, Error, ErrorKind, FolderOptions, OpenReport, Result,
    raw::folder::{LockedFolder, is_folder},
};
use slotwise_redis::{Rdb, Value};
use slotwise_router::{Cluster, ClusterBuilder, raw::saved_shape};

#[derive(clap::Args)]
#[group(skip)]
pub struct Args {
    /// Log every write in this folder, and restart with the keys and the nodes that it holds
    #[arg(long, value_name = "FOLDER")]
    dir: Option<PathBuf>,
    /// When a write reaches the disk, as Redis's appendfsync says it [default: everysec]
    #[arg(long, requires = "dir", value_name = "WHEN")]
    fsync: Option<Fsync>,
    /// Start even if the folder is damaged, without the slots of the damaged files
    #[arg(long, requires = "dir")]
    salvage: bool,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Fsync {
    Always,
    Everysec,
    No,
}

/// Builds the cluster, or opens it if there is a folder.
pub fn open(
    builder: ClusterBuilder<Value, Rdb>,
    args: &super::Args,
) -> Result<Cluster<Value, Rdb>> {
    let Args { dir: Some(dir), fsync, salvage } = &args.folder else { return builder.build() };
    if is_folder(dir) {
        check_flags(dir, args)?;
    }
    let options = FolderOptions::new().durability(match fsync {
        Some(Fsync::Always) => Durability::EveryWrite,
        Some(Fsync::No) => Durability::System,
        Some(Fsync::Everysec) | None => Durability::EverySecond,
    });
    let cluster = builder.open_with(dir, if *salvage { options.salvage() } else { options })?;
    cluster.folder_status().iter().for_each(|status| tell(dir, &status.opened));
    Ok(cluster)
}

fn check_flags(dir: &Path, args: &super::Args) -> Result<()> {
    let folder = LockedFolder::lock(dir, FolderOptions::new())?;
    let refuse =
        |message: String| Err(folder.explain(Error::new(ErrorKind::InvalidArgument, message)));
    if args.load.is_some() && !folder.is_unused().map_err(|error| folder.explain(error))? {
        return refuse("--load would bring back keys that were removed since: leave it out, or choose a new folder".into());
    }
    let Some(shape) = saved_shape(&folder)? else { return Ok(()) };
    if let Some(shards) = args.shards.filter(|&shards| shards != shape.replicas.len()) {
        return refuse(format!(
            "it has {} shards, not {shards}: leave --shards out",
            shape.replicas.len()
        ));
    }
    match args.replicas.and_then(|wanted| shape.replicas.iter().find(|&&it| it != wanted)) {
        Some(replicas) => {
            refuse(format!("a shard in it has {replicas} replicas: leave --replicas out"))
        }
        None => Ok(()),
    }
}

fn tell(dir: &Path, report: &OpenReport) {
    let lost_slots =
        report.lost_slots.iter().map(|it| u64::from(it.end().index() - it.start().index()) + 1);
    let warnings = [
        (report.torn_bytes, "bytes of writes that a crash cut off were dropped"),
        (report.no_room, "keys were dropped to stay under --max-memory"),
        (report.unreadable, "keys that could not be read were dropped"),
        (lost_slots.sum(), "slots start empty, because their files were damaged or incomplete"),
    ];
    for (count, what) in warnings.into_iter().filter(|&(count, _)| count > 0) {
        eprintln!("warning: {count} {what}");
    }
    _ = writeln!(io::stdout(), "Opened {}, with {} keys.\n", dir.display(), report.loaded);
}
