//! What counts as flat.

/// The allocator goes on settling long after the caches are full.
const TOLERANCE: f64 = 1.1;

pub fn resident() -> usize {
    memory_stats::memory_stats().expect("this system reports no resident size").physical_mem
}

/// Compares the last third of a run with the middle one. The first is for warming up.
pub fn verdict(samples: &[usize]) -> Result<String, String> {
    let third = samples.len() / 3;
    let [before, after] = [&samples[third..2 * third], &samples[2 * third..]].map(median);
    let verdict = format!("the median went from {} to {} MiB", before >> 20, after >> 20);
    if after as f64 <= before as f64 * TOLERANCE { Ok(verdict) } else { Err(verdict) }
}

/// Snapshots and resyncs make peaks, which say nothing of a leak.
fn median(samples: &[usize]) -> usize {
    let mut sorted = samples.to_vec();
    sorted.sort_unstable();
    sorted[sorted.len() / 2]
}

#[test]
fn a_steady_rise_fails_and_warming_up_or_a_peak_does_not() {
    assert!(verdict(&[10, 50, 90, 100, 100, 100, 101, 300, 102]).is_ok());
    assert!(verdict(&[100, 105, 110, 115, 120, 125, 130, 135, 140]).is_err());
}
