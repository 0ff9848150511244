use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex, atomic::Ordering::SeqCst},
};

use metrics::{
    Counter, Gauge, Histogram, Key, KeyName, Metadata, Recorder, SharedString, Unit,
    atomics::AtomicU64,
};
use slotwise::{Cache, Cluster};

#[derive(Default)]
struct Recording(Mutex<BTreeMap<String, Arc<AtomicU64>>>);

impl Recording {
    fn cell(&self, key: &Key) -> Arc<AtomicU64> {
        assert!(key.labels().map(|label| (label.key(), label.value())).eq([("cache", "pages")]));
        self.0.lock().unwrap().entry(key.name().to_owned()).or_default().clone()
    }

    fn bits(&self, name: &str) -> u64 {
        self.0.lock().unwrap()[&format!("slotwise_{name}")].load(SeqCst)
    }
}

impl Recorder for Recording {
    fn describe_counter(&self, _: KeyName, _: Option<Unit>, _: SharedString) {}
    fn describe_gauge(&self, _: KeyName, _: Option<Unit>, _: SharedString) {}
    fn describe_histogram(&self, _: KeyName, _: Option<Unit>, _: SharedString) {}

    fn register_counter(&self, key: &Key, _: &Metadata<'_>) -> Counter {
        Counter::from_arc(self.cell(key))
    }

    fn register_gauge(&self, key: &Key, _: &Metadata<'_>) -> Gauge {
        Gauge::from_arc(self.cell(key))
    }

    fn register_histogram(&self, _: &Key, _: &Metadata<'_>) -> Histogram {
        Histogram::noop()
    }
}

#[test]
fn recording_twice_gives_the_totals_once() {
    let cache = Cache::new(2);
    cache.insert_many((0..5).map(|n| (n, 0_u64))).unwrap();
    cache.get_many(&[4, 7, 8]);

    let recording = Recording::default();
    metrics::with_local_recorder(&recording, || (0..2).for_each(|_| cache.record_metrics("pages")));

    let totals = ["hits", "misses", "inserts", "evictions", "expirations"];
    assert_eq!(totals.map(|name| recording.bits(&format!("{name}_total"))), [1, 2, 5, 3, 0]);
    assert_eq!(["entries", "bytes"].map(|name| f64::from_bits(recording.bits(name))), [2.0, 82.0]);
}

#[test]
fn a_client_records_the_whole_cluster() {
    let client = Cluster::builder().build().unwrap().client();
    client.insert_many((0..5).map(|n| (n, 0_u64))).unwrap();

    let recording = Recording::default();
    metrics::with_local_recorder(&recording, || client.record_metrics("pages")).unwrap();
    assert_eq!(recording.bits("inserts_total"), 5);
    assert_eq!(f64::from_bits(recording.bits("entries")), 5.0);
}
