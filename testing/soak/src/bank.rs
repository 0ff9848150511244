//! Accounts in a cache and in a cluster. Whatever happens, each customer's add up to the same.

use std::{thread, time::Duration};

use fastrand::Rng;
use slotwise::{Batch, Cache, Client, Cluster, ErrorKind, KeyBuf, Result, Tag, Transaction};
use tempfile::TempDir;

use crate::operator::{self, despite_faults};

const CUSTOMERS: u64 = 5000;
const OPENING_BALANCE: u64 = 100;

pub struct Bank {
    cache: Cache<u64>,
    pub cluster: Cluster<u64>,
    client: Client<u64>,
    folder: TempDir,
}

impl Bank {
    pub fn new() -> Self {
        let cluster = operator::builder().build().unwrap();
        let (cache, client) = (Cache::default(), cluster.client());
        let opening = || (0..CUSTOMERS).flat_map(accounts).map(|key| (key, OPENING_BALANCE));
        cache.insert_many(opening()).unwrap();
        client.insert_many(opening()).unwrap();
        // A failover may lose transfers, but must find the accounts.
        assert_eq!(client.wait_for_replicas(1, Duration::from_secs(60)).unwrap(), 1);
        Self { cache, cluster, client, folder: tempfile::tempdir().unwrap() }
    }

    pub fn transfer(&self, rng: &mut Rng) {
        let keys = accounts(customer(rng));
        let outcome = if rng.bool() {
            self.cache.transaction(&keys, |tx| transfer(tx, &keys, rng))
        } else {
            self.cache.commit(self.cache.watch(&keys).unwrap(), |tx| transfer(tx, &keys, rng))
        };
        assert!(outcome.err().is_none_or(|error| error.kind() == ErrorKind::Conflict));
    }

    pub fn transfer_in_cluster(&self, rng: &mut Rng) {
        let keys = accounts(customer(rng));
        despite_faults(self.client.transaction(&keys, |tx| transfer(tx, &keys, rng)));
    }

    /// Takes the accounts through a snapshot, and then one customer's through a migration.
    pub fn copy(&self, rng: &mut Rng) {
        let path = self.folder.path().join("bank.snapshot");
        let (restored, moved) = (Cache::default(), Cache::default());
        self.cache.save(&path).unwrap();
        restored.load(&path).unwrap();
        (0..CUSTOMERS).for_each(|customer| check(&restored.get_many(&accounts(customer))));

        let customer = customer(rng);
        let mut export = restored.export_slot(Tag(customer).slot()).unwrap().max_keys(2);
        while let Some(batch) = export.next_batch().unwrap() {
            moved.import(&Batch::from_bytes(&batch.to_bytes()).unwrap()).unwrap();
            export.acknowledge(&batch);
        }
        check(&moved.get_many(&accounts(customer)));
        thread::sleep(Duration::from_millis(100));
    }

    pub fn audit(&self) {
        operator::audit(&self.cluster);
        self.cache.raw_store().audit();
        for keys in (0..CUSTOMERS).map(accounts) {
            check(&self.cache.get_many(&keys));
            check(&self.client.get_many(&keys).unwrap());
        }
    }
}

/// Low numbers are far more popular.
fn customer(rng: &mut Rng) -> u64 {
    (CUSTOMERS as f64).powf(rng.f64()) as u64 - 1
}

fn accounts(customer: u64) -> [KeyBuf; 3] {
    ["checking", "savings", "holiday"].map(|name| Tag(customer).key(name))
}

fn transfer(tx: &mut Transaction<'_, u64>, keys: &[KeyBuf; 3], rng: &mut Rng) -> Result<()> {
    let balances = keys.each_ref().map(|key| tx.get(key).unwrap().copied());
    check(&balances);
    let from = rng.usize(..3);
    let to = (from + 1) % 3;
    let [has, gets] = [from, to].map(|account| balances[account].unwrap());
    let amount = rng.u64(..=has);
    tx.insert(&keys[from], has - amount)?;
    tx.insert(&keys[to], gets + amount)
}

#[track_caller]
fn check(balances: &[Option<u64>]) {
    let sum: Option<u64> = balances.iter().copied().sum();
    assert_eq!(sum, Some(3 * OPENING_BALANCE), "money was made or lost: {balances:?}");
}
