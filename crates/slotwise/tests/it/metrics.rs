use std::{
    collections::BTreeMap,
    sync::{
        Arc, Mutex,
        atomic::{AtomicU64, Ordering::SeqCst},
    },
};

use slotwise::{Cache, Cluster};

#[derive(Default)]
struct Recording(Mutex<BTreeMap<String, Arc<AtomicU64>>>);

impl Recording {
    fn cell(&self, name: &str, labels: Vec<(&str, &str)>) -> Arc<AtomicU64> {
        assert_eq!(labels, [("cache", "pages")]);
        self.0.lock().unwrap().entry(name.to_owned()).or_default().clone()
    }

    fn bits(&self, name: &str) -> u64 {
        self.0.lock().unwrap()[&format!("slotwise_{name}")].load(SeqCst)
    }
}

/// Makes it a recorder for one version of the `metrics` crate.
macro_rules! recorder {
    ($metrics:ident) => {
        const _: () = {
            use $metrics::*;

            fn cell(recording: &Recording, key: &Key) -> Arc<AtomicU64> {
                recording.cell(key.name(), key.labels().map(|it| (it.key(), it.value())).collect())
            }

            impl Recorder for Recording {
                fn describe_counter(&self, _: KeyName, _: Option<Unit>, _: SharedString) {}
                fn describe_gauge(&self, _: KeyName, _: Option<Unit>, _: SharedString) {}
                fn describe_histogram(&self, _: KeyName, _: Option<Unit>, _: SharedString) {}

                fn register_counter(&self, key: &Key, _: &Metadata<'_>) -> Counter {
                    Counter::from_arc(cell(self, key))
                }

                fn register_gauge(&self, key: &Key, _: &Metadata<'_>) -> Gauge {
                    Gauge::from_arc(cell(self, key))
                }

                fn register_histogram(&self, _: &Key, _: &Metadata<'_>) -> Histogram {
                    Histogram::noop()
                }
            }
        };
    };
}

recorder!(metrics);
#[cfg(feature = "metrics-0-24")]
recorder!(metrics_0_24);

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

#[cfg(feature = "remote")]
#[test]
#[ignore = "needs redis-server"]
fn a_scrape_asks_no_server() {
    let mut server = test_servers::Server::start();
    let options = slotwise::remote::Options::new(server.url()).namespace("app:").near_cache(10);
    let client = slotwise::remote::connect::<u64>(options).unwrap();
    (0..3).for_each(|_| _ = client.get("k").unwrap());
    server.kill();
    client.get("other").unwrap_err();

    let recording = Recording::default();
    metrics::with_local_recorder(&recording, || client.record_metrics("pages")).unwrap();
    let totals = ["misses_total", "near_hits_total", "server_misses_total"];
    assert_eq!(totals.map(|name| recording.bits(name)), [3, 2, 1]);
    assert_eq!(f64::from_bits(recording.bits("open_breakers")), 1.0);
}

#[cfg(feature = "metrics-0-24")]
#[test]
fn the_older_version_gets_the_figures_too() {
    let (cache, recording) = (Cache::new(2), Recording::default());
    _ = cache.try_get_or_insert_with("k", || Err::<u64, _>(()));
    metrics_0_24::with_local_recorder(&recording, || cache.record_metrics("pages"));
    assert_eq!(["loads_total", "load_failures_total"].map(|name| recording.bits(name)), [1, 1]);
}
