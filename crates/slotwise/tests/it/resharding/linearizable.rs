//! Threads read, write and transact while their slots move, and the history must be linearizable.

use std::{
    sync::atomic::{AtomicI64, AtomicUsize, Ordering::SeqCst},
    thread,
    time::Duration,
};

use fastrand::Rng;
use porcupine_rs::{Model, Operation, check_operations};
use slotwise::{Client, Cluster, Error, KeyBuf, Result, Tag};

const TAGS: usize = 2;
const KEYS: usize = 3;
const THREADS: u32 = 3;
const CALLS_BETWEEN_STEPS: usize = 12;

/// The values of one tag's keys.
type Group = [Option<u64>; KEYS];

/// A call on one tag, with what it returned.
#[derive(Clone, Copy, Debug)]
enum Call {
    Get(usize, Option<u64>),
    Insert(usize, u64),
    Remove(usize, Option<u64>),
    /// A transaction that passes each value on to the next key, and what it found.
    Rotate(Group),
    Invalidate(usize),
}

#[derive(Clone)]
struct Groups;

impl Model for Groups {
    type State = Group;
    type Op = (usize, Call);
    type Metadata = ();

    fn partition_operations(history: &[Operation<Self>]) -> Vec<Vec<Operation<Self>>> {
        let of_tag = |tag| history.iter().filter(|it| it.op.0 == tag).cloned().collect();
        (0..TAGS).map(of_tag).collect()
    }

    fn init() -> Group {
        [None; KEYS]
    }

    fn step(before: &Group, &(_, call): &Self::Op) -> (bool, Group) {
        let mut after = *before;
        let is_legal = match call {
            Call::Get(key, found) => found == before[key],
            Call::Insert(key, value) => {
                after[key] = Some(value);
                true
            }
            Call::Remove(key, found) => found == after[key].take(),
            Call::Rotate(found) => {
                after.rotate_right(1);
                found == *before
            }
            Call::Invalidate(count) => count == after.iter_mut().filter_map(Option::take).count(),
        };
        (is_legal, after)
    }
}

fn call(client: &Client<u64>, tag: usize, unique: u64, rng: &mut Rng) -> Result<Call> {
    let keys: [KeyBuf; KEYS] = std::array::from_fn(|key| Tag(tag).key(key));
    let key = rng.usize(..KEYS);
    Ok(match rng.u8(..32) {
        0..14 => Call::Get(key, client.get(&keys[key])?),
        14..26 => client.insert(&keys[key], unique).map(|()| Call::Insert(key, unique))?,
        26..29 => Call::Remove(key, client.remove(&keys[key])?),
        29..31 => client.transaction(&keys, |tx| {
            let found = keys.each_ref().map(|key| tx.get(key).unwrap().copied());
            for (value, next) in found.into_iter().zip(keys.iter().cycle().skip(1)) {
                match value {
                    Some(value) => tx.insert(next, value)?,
                    None => _ = tx.remove(next)?,
                }
            }
            Ok::<_, Error>(Call::Rotate(found))
        })?,
        _ => Call::Invalidate(client.invalidate_tag(tag)?),
    })
}

/// Moves the tags' slots in every way there is, and lets others run for up to some yields between steps.
fn reshard(cluster: &Cluster<u64>, rng: &mut Rng, pause: impl Fn(u32)) -> Result<()> {
    // All threads may be waiting for a half-moved slot.
    const BRIEFLY: u32 = 20;
    for _ in 0..120 {
        let (slot, topology) = (Tag(rng.usize(..TAGS)).slot(), cluster.topology());
        let others = topology.shards.iter().filter(|shard| !shard.slots.contains(slot));
        let to = rng.choice(others.collect::<Vec<_>>()).unwrap().id;
        if rng.u8(..3) == 0 {
            cluster.move_slots(slot, to)?;
        } else {
            let mut moving = cluster.begin_move(slot, to)?;
            for _ in 0..rng.u8(..4) {
                pause(BRIEFLY);
                if rng.u8(..3) == 0 { moving.reverse()? } else { _ = moving.step(1)? }
            }
            pause(BRIEFLY);
            moving.finish()?;
        }
        pause(1_000_000);
    }
    Ok(())
}

fn record(seed: u64) -> Result<Vec<Operation<Groups>>> {
    let builder = Cluster::builder().shards(3).seed(seed).split_partitions_at(2);
    let cluster: Cluster<u64> = builder.max_wait(Duration::from_secs(60)).build()?;
    let (time, allowance) = (AtomicI64::new(0), AtomicUsize::new(0));
    const OVER: usize = usize::MAX;

    // The allowance keeps calls and moves in step, however the threads are scheduled.
    let work = |id: u32| {
        let (client, mut rng) = (cluster.client(), Rng::with_seed(seed + u64::from(id)));
        let mut history = Vec::new();
        loop {
            match allowance
                .fetch_update(SeqCst, SeqCst, |n| (n != OVER).then(|| n.checked_sub(1))?)
            {
                Err(OVER) => return Ok(history),
                Err(_) => thread::yield_now(),
                Ok(_) => {
                    let (tag, call_time) = (rng.usize(..TAGS), time.fetch_add(1, SeqCst));
                    let op = (tag, call(&client, tag, call_time as u64, &mut rng)?);
                    let (return_time, client_id) = (time.fetch_add(1, SeqCst), Some(id));
                    history.push(Operation {
                        client_id,
                        call_time,
                        return_time,
                        op,
                        metadata: None,
                    });
                }
            }
        }
    };
    thread::scope(|scope| {
        let threads: Vec<_> = (0..THREADS).map(|id| scope.spawn(move || work(id))).collect();
        let pause = |yields| {
            allowance.store(CALLS_BETWEEN_STEPS, SeqCst);
            let is_early = |_: &u32| {
                allowance.load(SeqCst) > CALLS_BETWEEN_STEPS / 2
                    && !threads.iter().any(|it| it.is_finished())
            };
            (0..yields).take_while(is_early).for_each(|_| thread::yield_now());
        };
        let resharded = reshard(&cluster, &mut Rng::with_seed(seed), pause);
        allowance.store(OVER, SeqCst);
        let histories: Result<Vec<_>> = threads.into_iter().map(|it| it.join().unwrap()).collect();
        resharded.and(Ok(histories?.concat()))
    })
}

#[test]
fn a_history_during_resharding_is_linearizable() -> Result<()> {
    for seed in 0..3 {
        let history = record(seed)?;
        assert!(history.len() > 100, "only {} calls were made", history.len());
        assert!(check_operations(&history), "seed {seed}");
    }
    Ok(())
}

/// What a move would show if it copied a key, and the source went on serving the old value.
#[test]
fn the_same_history_with_one_stale_read_is_rejected() -> Result<()> {
    let mut history = record(3)?;
    let mut time = history.iter().map(|it| it.return_time).max().unwrap();
    let mut append = |history: &mut Vec<_>, call| {
        time += 2;
        let (call_time, return_time) = (time - 1, time);
        history.push(Operation {
            client_id: None,
            call_time,
            return_time,
            op: (0, call),
            metadata: None,
        });
    };
    let (old, new) = (u64::MAX - 1, u64::MAX);
    for call in [Call::Insert(0, old), Call::Insert(0, new), Call::Get(0, Some(new))] {
        append(&mut history, call);
    }
    assert!(check_operations::<Groups>(&history));
    append(&mut history, Call::Get(0, Some(old)));
    assert!(!check_operations(&history));
    Ok(())
}
