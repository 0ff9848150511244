//! Calls that race the commit point of a move, under many of shuttle's schedules.
//! `crate::interleavings` says how to run them.

use std::{sync::Arc, time::Duration};

use shuttle::{Config, MaxSteps, Runner, scheduler::RandomScheduler, thread};
use slotwise::{Client, Cluster, Error, ErrorKind, ManualClock, Result, Slot, Update};

use super::other_shard;

/// Building a cluster takes thousands of steps, so each is used for many races.
const CLUSTERS: usize = 2;
const RACES: usize = 150;
const A: &str = "{t}a";
const B: &str = "{t}b";

type Mover = fn(&Cluster<u64>, Slot) -> Result<()>;
type Caller = fn(&Client<u64>) -> Result<()>;

const MOVERS: [Mover; 3] = [hand_over, key_by_key, there_and_back];

fn hand_over(cluster: &Cluster<u64>, slot: Slot) -> Result<()> {
    cluster.move_slots(slot, other_shard(cluster, slot)).map(drop)
}

fn key_by_key(cluster: &Cluster<u64>, slot: Slot) -> Result<()> {
    let moving = cluster.begin_move(slot, other_shard(cluster, slot))?;
    moving.step(1).and(moving.finish()).map(drop)
}

fn there_and_back(cluster: &Cluster<u64>, slot: Slot) -> Result<()> {
    let mut moving = cluster.begin_move(slot, other_shard(cluster, slot))?;
    moving.step(1)?;
    moving.reverse()?;
    moving.step(1)?;
    moving.reverse()?;
    moving.finish().map(drop)
}

/// Starts with 10 under both keys, races the callers against each way of moving them, and then
/// has `judge` look at the keys.
fn race(callers: &'static [Caller], judge: fn([Option<u64>; 2])) {
    let mut config = Config::new();
    (config.stack_size, config.max_steps) = (1 << 20, MaxSteps::FailAfter(20_000_000));
    Runner::new(RandomScheduler::new_from_seed(1, CLUSTERS), config).run(move || {
        let builder =
            Cluster::builder().shards(2).seed(1).split_partitions_at(1).clock(ManualClock::new());
        let cluster = builder.max_entries(4).max_wait(Duration::MAX).build().unwrap();
        let client = Arc::new(cluster.client());
        for mover in MOVERS.iter().cycle().take(RACES) {
            client.insert_many([(A, 10), (B, 10)]).unwrap();
            let spawn = |caller: &'static Caller| {
                let client = Arc::clone(&client);
                thread::spawn(move || {
                    // A move takes many steps to reach its commit point.
                    (0..head_start()).for_each(|_| thread::sleep(Duration::ZERO));
                    caller(&client)
                })
            };
            let threads: Vec<_> = callers.iter().map(spawn).collect();
            mover(&cluster, Slot::of(A)).unwrap();
            threads.into_iter().for_each(|thread| thread.join().unwrap().unwrap());

            let values = [A, B].map(|key| client.get(key).unwrap());
            assert_eq!(client.len().unwrap(), values.iter().flatten().count());
            judge(values);
        }
    });
}

fn head_start() -> u32 {
    use shuttle::rand::Rng;
    let mut rng = shuttle::rand::thread_rng();
    let scale = rng.gen_range(4..10);
    rng.gen_range(0..1 << scale)
}

fn increment(client: &Client<u64>) -> Result<()> {
    client.update(A, |count| Update::Replace(count.unwrap() + 1))
}

#[test]
fn no_write_is_lost_and_no_read_goes_back() {
    fn watch_it_grow(client: &Client<u64>) -> Result<()> {
        let counts = [client.get(A)?, client.get(A)?, client.get(A)?];
        assert!(counts[0].is_some() && counts.is_sorted(), "{counts:?}");
        Ok(())
    }
    race(&[increment, increment, watch_it_grow], |values| assert_eq!(values, [Some(12), Some(10)]));
}

#[test]
fn a_removed_key_never_comes_back() {
    fn remove(client: &Client<u64>) -> Result<()> {
        assert_eq!([client.remove(A)?, client.get(A)?], [Some(10), None]);
        Ok(())
    }
    fn replace(client: &Client<u64>) -> Result<()> {
        assert_eq!(client.remove(B)?, Some(10));
        assert!(client.insert_if_absent(B, 20)?);
        assert_eq!(client.get(B)?, Some(20));
        Ok(())
    }
    race(&[remove, replace], |values| assert_eq!(values, [None, Some(20)]));
}

#[test]
fn a_transaction_is_never_torn() {
    fn transfer(client: &Client<u64>) -> Result<()> {
        client.transaction(&[A, B], |tx| {
            tx.update(A, |balance| Update::Replace(balance.unwrap() - 3))?;
            tx.update(B, |balance| Update::Replace(balance.unwrap() + 3))
        })
    }
    fn audit(client: &Client<u64>) -> Result<()> {
        let sum = client.read_transaction(&[A, B], |tx| {
            Ok::<_, Error>(tx.get(A)?.unwrap() + tx.get(B)?.unwrap())
        })?;
        assert_eq!((sum, client.keys_of_tag("t")?.len()), (20, 2));
        Ok(())
    }
    race(&[transfer, audit], |values| assert_eq!(values, [Some(7), Some(13)]));
}

#[test]
fn a_ticket_from_before_a_write_is_void_on_either_side() {
    fn load(client: &Client<u64>) -> Result<()> {
        client.remove(B)?;
        let loader = || client.insert(B, 30).map(|()| 20).unwrap();
        client.get_or_insert_with(B, loader).map(drop)
    }
    fn increment_optimistically(client: &Client<u64>) -> Result<()> {
        loop {
            let (watch, count) = (client.watch(&[A])?, client.get(A)?.unwrap());
            match client.commit(watch, |tx| tx.insert(A, count + 1)) {
                Err(error) if error.kind() == ErrorKind::Conflict => {}
                outcome => return outcome,
            }
        }
    }
    race(&[load, increment, increment_optimistically], |values| {
        assert_eq!(values, [Some(12), Some(30)]);
    });
}
