//! Saving, loading and moving entries, beside the time it takes to insert them.

use std::{
    fs::{self, File},
    io::{self, Write},
    path::Path,
    time::Instant,
};

use slotwise::{Bincode, Cache, Codec, Slot, SnapshotOptions};

use crate::{
    Result,
    options::Options,
    table::{NOTHING_MATCHED, Table, three_digits},
    timing::median,
    workload::{Shape, abbreviate, scramble},
};

const COLUMNS: [&str; 6] = ["insert", "save", "encode only", "disk only", "load", "move"];

pub fn run(options: &Options) -> Result {
    let ratios = ["save/insert", "load/insert"];
    let columns = COLUMNS.into_iter().chain(ratios).map(String::from);
    let table = Table::start("Snapshots and migration, nanoseconds an entry", columns);
    let folder = tempfile::tempdir()?;
    let mut has_measured = false;
    let rows = [
        (1_000_000, Shape::Fixed, "bounded u64"),
        (1_000_000, Shape::Fixed, "unbounded u64"),
        (1_000_000, Shape::Fixed, "bounded text"),
        (1_000_000, Shape::OneTag, "bounded u64"),
        (10_000_000, Shape::Fixed, "bounded u64"),
    ];
    for (count, shape, kind) in rows {
        let label = format!("{} {shape} {kind}", abbreviate(count));
        if !options.wants(&label) {
            continue;
        }
        let (keys, bound) = (shape.keys(count), kind.starts_with("bounded").then_some(2 * count));
        let round = |_| match kind.ends_with("text") {
            true => measure(&keys, bound, folder.path(), |id| keys[id].clone()),
            false => measure(&keys, bound, folder.path(), |id| scramble(id, 1 << 32)),
        };
        let rounds = (0..options.rounds.get()).map(round).collect::<Result<Vec<_>>>()?;
        let figures: [f64; COLUMNS.len()] =
            std::array::from_fn(|column| median(rounds.iter().map(|it| it[column]).collect()));
        let [insert, save, .., load, _] = figures;
        let ratios = [save, load].map(|figure| format!("{:.2}x", figure / insert));
        table.row(&label, figures.map(three_digits).into_iter().chain(ratios));
        has_measured = true;
    }
    if has_measured { Ok(()) } else { Err(NOTHING_MATCHED.into()) }
}

/// One figure for each of the [`COLUMNS`]. Each cache is filled from empty.
fn measure<V: Send + Sync + 'static>(
    keys: &[String],
    bound: Option<usize>,
    folder: &Path,
    value: impl Fn(usize) -> V,
) -> Result<[f64; COLUMNS.len()]>
where
    Bincode: Codec<V>,
{
    let time = |work: &dyn Fn() -> Result| -> Result<f64> {
        let start = Instant::now();
        work()?;
        Ok(start.elapsed().as_secs_f64() * 1e9 / keys.len() as f64)
    };
    let [inserted, loaded, moved] = [(); 3].map(|()| bound.map_or_else(Cache::default, Cache::new));
    let path = folder.join("snapshot");

    let insert = time(&|| {
        Ok(keys.iter().enumerate().try_for_each(|(id, key)| inserted.insert(key, value(id)))?)
    })?;
    let save = time(&|| Ok(inserted.save(&path).map(drop)?))?;
    let encode = time(&|| Ok(inserted.save_to(io::sink(), SnapshotOptions::new()).map(drop)?))?;
    let load = time(&|| Ok(loaded.load(&path).map(drop)?))?;
    let bytes = fs::read(&path)?;
    let disk = time(&|| {
        let mut file = File::create(folder.join("plain"))?;
        Ok(file.write_all(&bytes).and_then(|()| file.sync_all())?)
    })?;
    let migrate = time(&|| Slot::all().try_for_each(|slot| move_slot(&loaded, &moved, slot)))?;

    if (loaded.len(), moved.len()) != (0, keys.len()) {
        return Err("entries were lost between the caches".into());
    }
    Ok([insert, save, encode, disk, load, migrate])
}

fn move_slot<V, C: Codec<V>>(source: &Cache<V, C>, target: &Cache<V, C>, slot: Slot) -> Result {
    let mut export = source.export_slot(slot)?;
    while let Some(batch) = export.next_batch()? {
        target.import(&batch)?;
        export.acknowledge(&batch);
    }
    Ok(())
}
