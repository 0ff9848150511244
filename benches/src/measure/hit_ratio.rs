//! Hit ratios: each trace on one thread from an empty cache, with a get and then an insert on a miss.

use std::{collections::HashMap, fs, path::Path};

use slotwise_bench_peers::Setup;
use slotwise_examples::Trace;

use crate::{
    Result,
    lineup::Name,
    options::Options,
    plot::{self, Curves},
    table::{NOTHING_MATCHED, Table},
};

/// Capacities, as shares of a trace's distinct keys.
const SHARES: [f64; 3] = [0.01, 0.05, 0.2];
const LEAST_CAPACITY: usize = 100;

pub fn run(folder: &Path, options: &Options) -> Result {
    let recorded = Recorded::read(&folder.join("peers.tsv"))?;
    let names =
        if recorded.is_some() { vec![Name::Slotwise] } else { options.among(Name::BOUNDED) };
    let mut columns: Vec<String> = names.iter().map(Name::to_string).collect();
    columns.extend(recorded.iter().flat_map(|_| Recorded::COLUMNS.map(String::from)));
    let table =
        Table::start("Percent of requests that hit, by trace and capacity", columns.clone());
    let print = |label: &str, ratios: &[f64]| {
        table.row(label, ratios.iter().map(|ratio| format!("{ratio:.2}")))
    };

    let mut measured = Vec::new();
    for trace in traces_in(folder)?.into_iter().filter(|trace| options.wants(trace)) {
        let file = Trace::read(&folder.join(format!("{trace}.txt.gz")))?;
        let keys: Vec<String> = file.keys().map(|key| key.escape_ascii().to_string()).collect();
        let distinct = file.distinct_keys().len() as f64;
        let mut points = Vec::new();
        for capacity in
            SHARES.map(|share| ((distinct * share).round() as usize).max(LEAST_CAPACITY))
        {
            let label = format!("{trace} {capacity}");
            let mut ratios: Vec<f64> =
                names.iter().map(|&name| replay(name, capacity, &keys)).collect();
            if let Some(Recorded(rows)) = &recorded {
                ratios.extend(rows.get(&label).ok_or(format!("peers.tsv has no row for {label}"))?);
            }
            print(&label, &ratios);
            points.push((capacity, ratios));
        }
        measured.push(Curves { trace, points });
    }

    let rows: Vec<_> = measured.iter().flat_map(|curves| &curves.points).collect();
    if rows.is_empty() {
        return Err(NOTHING_MATCHED.into());
    }
    let mean =
        |column: usize| rows.iter().map(|row| row.1[column]).sum::<f64>() / rows.len() as f64;
    print("**mean**", &Vec::from_iter((0..columns.len()).map(mean)));
    options.plot.as_ref().map_or(Ok(()), |folder| plot::hit_ratios(folder, &columns, &measured))
}

fn replay(name: Name, capacity: usize, keys: &[String]) -> f64 {
    let misses = name.build(Setup::bounded(capacity)).get_or_insert_each(keys, &1);
    100.0 * (keys.len() - misses) as f64 / keys.len() as f64
}

fn traces_in(folder: &Path) -> Result<Vec<String>> {
    let mut traces = Vec::new();
    for entry in fs::read_dir(folder)
        .map_err(|error| format!("cannot read {}: {error}", folder.display()))?
    {
        traces
            .extend(entry?.file_name().to_string_lossy().strip_suffix(".txt.gz").map(String::from));
    }
    if traces.is_empty() {
        return Err(format!("{} holds no NAME.txt.gz file", folder.display()).into());
    }
    traces.sort();
    Ok(traces)
}

/// Other caches' hit ratios from a tab-separated file, by `"TRACE CAPACITY"`.
struct Recorded(HashMap<String, Vec<f64>>);

impl Recorded {
    const COLUMNS: [&str; 7] =
        ["quick_cache", "moka", "lru", "foyer_s3fifo", "foyer_lfu", "best_peer", "belady"];

    fn read(file: &Path) -> Result<Option<Self>> {
        if !file.exists() {
            return Ok(None);
        }
        let parsed =
            fs::read_to_string(file).map_err(Into::into).and_then(|text| Self::parse(&text));
        Ok(Some(parsed.map_err(|error| format!("cannot read {}: {error}", file.display()))?))
    }

    fn parse(text: &str) -> Result<Self> {
        let mut lines =
            text.trim_start_matches('\u{feff}').lines().filter(|line| !line.trim().is_empty());
        let header = lines.next().ok_or("it is empty")?;
        let row = |line: &str| {
            let fields: HashMap<_, _> =
                header.split_whitespace().zip(line.split_whitespace()).collect();
            let field = |column| fields.get(column).ok_or(format!("no {column} in {line:?}"));
            let ratio = |column| {
                Ok(field(column)?.parse().map_err(|_| format!("bad {column} in {line:?}"))?)
            };
            let ratios = Self::COLUMNS.into_iter().map(ratio).collect::<Result<_>>()?;
            Ok((format!("{} {}", field("trace")?, field("capacity")?), ratios))
        };
        lines.map(row).collect::<Result<_>>().map(Self)
    }
}
