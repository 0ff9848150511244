//! What replicas cost a writer, how long a failover takes, and how gossip grows with the cluster.

use std::time::{Duration, Instant};

use slotwise::{Cache, Client, Cluster, cluster::ClusterEventKind};

use crate::{
    Result,
    options::Options,
    table::{Table, three_digits},
    timing::{interleave, median, rate},
    workload::{Access, Shape, abbreviate},
};

const STEP: Duration = Duration::from_millis(10);
const FAILOVERS: u64 = 51;
/// From no delay to that of a wide-area network, in milliseconds.
const DELAYS: [(u64, u64); 3] = [(0, 0), (1, 5), (20, 50)];

/// One thread's overwrites. The driver thread applies them to the replicas meanwhile.
pub fn run_writes(options: &Options) -> Result {
    let columns = ["cache", "no replica", "1 replica", "1 : none", "full syncs"].map(String::from);
    let table = Table::start("Overwrites by one thread, millions a second", columns);
    for count in [10_000, 1_000_000] {
        let label = format!("{} fixed uniform 1t", abbreviate(count));
        if !options.wants(&label) {
            continue;
        }
        let keys = Shape::Fixed.keys(count);
        let stream = Access::Uniform.stream(count, |id| keys[id].clone());
        let cache = Cache::<u64>::builder().build();
        let plain = Cluster::<u64>::builder().build()?.client();
        let cluster = Cluster::<u64>::builder().replicas(1).build()?;
        let replicated = cluster.client();
        cache.insert_many(keys.iter().zip(0..))?;
        for client in [&plain, &replicated] {
            client.insert_many(keys.iter().zip(0..))?;
        }
        replicated.wait_for_replicas(1, Duration::MAX)?;
        cluster.take_events();

        let entrants: [Option<&Client<u64>>; 3] = [None, Some(&plain), Some(&replicated)];
        let rates = interleave(&entrants, options, |client| {
            let start = Instant::now();
            let rate = rate(&stream, 1, options.turn(), |chunk| match client {
                Some(client) => {
                    chunk.iter().for_each(|key| client.insert(key, 1).expect("it fits"))
                }
                None => chunk.iter().for_each(|key| cache.insert(key, 1).expect("it fits")),
            });
            // A rate that the replicas cannot keep up with does not count.
            let writing = start.elapsed();
            replicated.wait_for_replicas(1, Duration::MAX).expect("waiting cannot fail");
            rate * writing.div_duration_f64(start.elapsed())
        });
        let events = cluster.take_events();
        let syncs = events.iter().filter(|event| event.kind == ClusterEventKind::FullSync).count();
        let figures = rates.iter().copied().chain([rates[2] / rates[1]]).map(three_digits);
        table.row(&label, figures.chain([syncs.to_string()]));
    }
    Ok(())
}

/// Simulated time from a master's death until a client's write to its slots succeeds.
pub fn run_failover() -> Result {
    let title = format!("Failover with a node timeout of 1 s, seconds over {FAILOVERS} seeds");
    let table = Table::start(&title, ["median", "worst"].map(String::from));
    for is_killed in [true, false] {
        for (least, most) in DELAYS {
            let mut times = Vec::new();
            for seed in 0..FAILOVERS {
                let cluster = simulated(3, seed)?;
                cluster
                    .delay_messages(Duration::from_millis(least)..=Duration::from_millis(most))?;
                cluster.advance(Duration::from_millis(2000 + seed * 37));
                let shard = cluster.owner_of(slotwise::Slot::of("k")).ok_or("no owner")?;
                let (master, start) = (cluster.master_of(shard)?.id(), cluster.elapsed());
                if is_killed { cluster.kill(master) } else { cluster.pause(master) }?;
                cluster.client().insert("k", 1)?;
                times.push((cluster.elapsed() - start).as_secs_f64());
            }
            let worst = times.iter().copied().fold(0.0, f64::max);
            let label =
                format!("{}, {least}-{most} ms a hop", if is_killed { "killed" } else { "hung" });
            table.row(&label, [median(times), worst].map(three_digits));
        }
    }
    Ok(())
}

/// Simulated time and messages until all nodes agree, with 1 to 5 ms a hop.
pub fn run_gossip() -> Result {
    let columns = ["idle msg/s", "join s", "join msg", "failover s", "failover msg", "real s"];
    let table = Table::start("Gossip by the number of nodes", columns.map(String::from));
    for nodes in [6, 20, 50, 100, 200] {
        let (start, cluster) = (Instant::now(), simulated(nodes / 2, 1)?);
        cluster.delay_messages(Duration::from_millis(1)..=Duration::from_millis(5))?;
        cluster.advance(Duration::from_secs(1));
        let before = cluster.messages_sent();
        cluster.advance(Duration::from_secs(2));
        let mut cells = vec![((cluster.messages_sent() - before) / 2).to_string()];

        let shard = cluster.shards()[0];
        cells.extend(until(
            &cluster,
            || cluster.add_replica(shard).map(drop),
            || cluster.check().is_healthy(),
        )?);

        let dead = cluster.master_of(shard)?.id();
        let all_serve_again = || {
            // The one problem left is that the old master is dead.
            cluster.master_of(shard).is_ok_and(|master| master.id() != dead)
                && cluster.check().problems.len() == 1
        };
        cells.extend(until(&cluster, || cluster.kill(dead), all_serve_again)?);
        cells.push(three_digits(start.elapsed().as_secs_f64()));
        table.row(&format!("{nodes} nodes"), cells);
    }
    Ok(())
}

fn simulated(shards: usize, seed: u64) -> slotwise::Result<Cluster<u64>> {
    Cluster::builder().shards(shards).replicas(1).manual().seed(seed).build()
}

/// The seconds and the messages, heartbeats included, from `change` until `is_done`.
fn until(
    cluster: &Cluster<u64>,
    change: impl FnOnce() -> slotwise::Result<()>,
    is_done: impl Fn() -> bool,
) -> Result<[String; 2]> {
    let (start, sent) = (cluster.elapsed(), cluster.messages_sent());
    change()?;
    while !is_done() {
        cluster.advance(STEP);
        if cluster.elapsed() - start > Duration::from_secs(60) {
            return Err(format!("no agreement within a minute:\n{}", cluster.check()).into());
        }
    }
    let seconds = (cluster.elapsed() - start).as_secs_f64();
    Ok([format!("{seconds:.2}"), (cluster.messages_sent() - sent).to_string()])
}
