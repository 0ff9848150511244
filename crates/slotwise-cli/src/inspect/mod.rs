//! `slotwise inspect`.

mod report;
mod tags;

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BinaryHeap},
    io::{self, Write},
    ops::RangeInclusive,
    path::PathBuf,
};

use slotwise_core::{Result, Slot};
use slotwise_redis::remote::raw::steady_millis;

use self::{
    report::{BigKey, Report, Shard, Size, Tag},
    tags::Tags,
};
use crate::data_file::{self, DataFile, SkipArgs};

/// Show what an RDB file, a snapshot or a folder holds, and how it would spread over shards
#[derive(Debug, clap::Args)]
pub struct Args {
    /// An RDB file, an append-only file or folder, a snapshot, a cache's folder, or - for standard input
    file: PathBuf,
    /// How many shards to spread the slots over
    #[arg(long, value_name = "N", default_value_t = 3, value_parser = clap::value_parser!(u16).range(1..=16384))]
    shards: u16,
    /// How many of the biggest keys and heaviest tags to list
    #[arg(long, value_name = "N", default_value_t = 10, value_parser = clap::value_parser!(u16).range(0..=10000))]
    top: u16,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    skip: SkipArgs,
}

pub fn run(args: &Args) -> Result<()> {
    let report = measure(args)?;
    let mut out = io::stdout().lock();
    if args.json {
        serde_json::to_writer_pretty(&mut out, &report).map_err(io::Error::from)?;
        return Ok(writeln!(out)?);
    }
    Ok(write!(out, "{report}")?)
}

fn measure(args: &Args) -> Result<Report> {
    let (file, top, now) = (
        DataFile::open(&args.file, args.skip)?.even_if_outdated().with_all_databases(),
        args.top.into(),
        steady_millis(),
    );
    let (mut types, mut slots) = (BTreeMap::new(), vec![Size::default(); Slot::COUNT]);
    let (mut biggest, mut tags) = (BinaryHeap::new(), Tags::default());
    let (mut with_deadline, mut expired, mut databases) = (0, 0, BTreeMap::new());

    let about = file.read(|entry| {
        let (size, kind) = (Size { keys: 1, bytes: entry.bytes }, entry.value.type_name());
        *databases.entry(entry.database).or_default() += size;
        *types.entry(kind).or_default() += size;
        slots[usize::from(Slot::of(&entry.key).index())] += size;
        with_deadline += u64::from(entry.deadline.is_some());
        expired += u64::from(entry.deadline.is_some_and(|deadline| deadline <= now));
        tags.add(&entry.key, size);
        biggest.push((Reverse(entry.bytes), entry.key, kind));
        if biggest.len() > top {
            biggest.pop();
        }
        Ok(())
    })?;
    data_file::warn_of(&about.skipped);

    let all_tags_ranked = tags.is_exact();
    if !all_tags_ranked {
        tags.reset();
        file.read(|entry| {
            tags.recount(&entry.key, Size { keys: 1, bytes: entry.bytes });
            Ok(())
        })?;
    }
    let big_key = |(Reverse(bytes), key, kind): (_, Vec<u8>, _)| BigKey {
        key: key.escape_ascii().to_string(),
        r#type: kind,
        slot: Slot::of(&key).index(),
        bytes,
    };
    let tag = |(tag, size): (Vec<u8>, _)| Tag {
        tag: tag.escape_ascii().to_string(),
        slot: Slot::of(&tag).index(),
        size,
    };
    Ok(Report {
        format: about.format,
        total: slots.iter().copied().sum(),
        with_deadline,
        expired,
        skipped_streams: about.skipped.streams,
        skipped_in_other_databases: about.skipped.other_databases,
        skipped_unreadable: about.skipped.unreadable,
        function_libraries: about.libraries.len(),
        databases,
        types,
        biggest_keys: biggest.into_sorted_vec().into_iter().map(big_key).collect(),
        heaviest_tags: tags.heaviest(top).into_iter().map(tag).collect(),
        all_tags_ranked,
        shards: spread(&slots, args.shards.into()),
    })
}

fn spread(slots: &[Size], shards: usize) -> Vec<Shard> {
    let shard = |range: RangeInclusive<u16>| {
        let (first_slot, last_slot) = (usize::from(*range.start()), usize::from(*range.end()));
        Shard { first_slot, last_slot, size: slots[first_slot..=last_slot].iter().copied().sum() }
    };
    slotwise_router::raw::even_ranges(shards).map(shard).collect()
}
