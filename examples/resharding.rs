//! Grows a cluster from three shards to four and back, while two threads read and write.
//!
//! `cargo run --release --example resharding`

use std::{
    ops::ControlFlow,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    thread,
};

use slotwise::{
    Client, Cluster, Result, Update,
    cluster::{Balance, Plan},
};

const KEYS: u64 = if cfg!(test) { 500 } else { 200_000 };

fn main() -> Result<()> {
    let cluster: Cluster<u64> = Cluster::builder().shards(3).build()?;
    let client = cluster.client();
    client.insert_many((0..KEYS).map(|user| (("visits", user), 0)))?;
    show(&cluster, &client)?;

    let is_over = AtomicBool::new(false);
    let visits = thread::scope(|scope| {
        let visitors = [1, 2].map(|seed| {
            let (client, is_over) = (client.clone(), &is_over);
            scope.spawn(move || visit(&client, seed, is_over))
        });
        let resharded = grow_and_shrink(&cluster, &client);
        is_over.store(true, Relaxed);
        let visits = visitors.into_iter().map(|it| it.join().expect("a visitor panicked"));
        resharded.and(visits.sum::<Result<u64>>())
    })?;

    let counted: u64 = client.iter().map(|entry| Ok(entry?.1)).sum::<Result<_>>()?;
    println!("\n{visits} visits were made meanwhile, and the cluster holds {counted}.");
    println!("check: {}", cluster.check());
    assert_eq!(counted, visits);
    Ok(())
}

fn grow_and_shrink(cluster: &Cluster<u64>, client: &Client<u64>) -> Result<()> {
    let shard = cluster.add_shard()?;
    println!("\nAdding {shard}, by handing over whole slots");
    run(cluster, &cluster.plan(Balance::Slots)?)?;
    show(cluster, client)?;

    println!("\nDraining {shard}, key by key as Redis does");
    run(cluster, &cluster.plan_drain(shard)?.key_by_key())?;
    cluster.remove_shard(shard)?;
    show(cluster, client)
}

/// Prints a plan and runs it, with a line for each quarter.
fn run(cluster: &Cluster<u64>, plan: &Plan) -> Result<()> {
    println!("{plan}");
    let mut quarters = 0;
    cluster.run_with_progress(plan, |progress| {
        let done = 4 * progress.slots_moved / progress.slots_planned;
        if std::mem::replace(&mut quarters, done) < done {
            println!("  [{:<16}] {progress}", "####".repeat(done));
        }
        ControlFlow::Continue(())
    })?;
    Ok(())
}

fn show(cluster: &Cluster<u64>, client: &Client<u64>) -> Result<()> {
    for shard in cluster.topology().shards {
        let keys = cluster.master_of(shard.id)?.len();
        println!("{}: {keys:>6} keys in slots {}", shard.id, shard.slots);
    }
    println!("redirects so far: {}", client.route_stats());
    Ok(())
}

/// Reads and counts visits until told to stop, and returns how many it counted.
fn visit(client: &Client<u64>, seed: u64, is_over: &AtomicBool) -> Result<u64> {
    let (mut rng, mut visits) = (fastrand::Rng::with_seed(seed), 0);
    while !is_over.load(Relaxed) {
        assert!(client.get(("visits", rng.u64(..KEYS)))?.is_some(), "a key went missing");
        client.update(("visits", rng.u64(..KEYS)), |n| Update::Replace(n.unwrap_or(&0) + 1))?;
        visits += 1;
    }
    Ok(visits)
}

#[test]
fn no_visit_is_lost() -> Result<()> {
    main()
}
