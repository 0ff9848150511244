//! Hit ratios: each trace on one thread from an empty cache, with a get and then an insert on a miss.

use std::{fs, path::Path};

use slotwise_bench_peers::{
    Setup,
    policies::{PEERS, belady},
};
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
    let columns = ["slotwise"].into_iter().chain(PEERS.map(|(name, _)| name));
    let columns = Vec::from_iter(columns.chain(["best peer", "Belady"]).map(String::from));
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
            let ratios = hit_ratios(&keys, capacity);
            print(&format!("{trace} {capacity}"), &ratios);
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

/// One figure for each column.
fn hit_ratios(keys: &[String], capacity: usize) -> Vec<f64> {
    let percent = |misses: usize| 100.0 * (keys.len() - misses) as f64 / keys.len() as f64;
    let ours = Name::Slotwise.build(Setup::bounded(capacity)).get_or_insert_each(keys, &1);
    let theirs = PEERS.map(|(_, replay)| replay(keys, capacity));
    let best = theirs.into_iter().min();
    let misses = [ours].into_iter().chain(theirs).chain(best).chain([belady(keys, capacity)]);
    misses.map(percent).collect()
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lru_never_hits_in_a_loop_that_is_too_long_and_belady_does() {
        let keys = Vec::from_iter("abcabcabcabc".chars().map(String::from));
        let (_, lru) = PEERS.into_iter().find(|(name, _)| *name == "LRU").unwrap();
        assert_eq!([lru(&keys, 3), lru(&keys, 2), belady(&keys, 2)], [3, 12, 7]);
    }
}
