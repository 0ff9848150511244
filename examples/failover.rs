//! A master dies and a replica takes over, event by event. A seed replays the same story:
//! `cargo run --example failover -- 42`.

use std::{env, error::Error, time::Duration};

use slotwise::{Cluster, Slot};

fn main() -> Result<(), Box<dyn Error>> {
    let seed = env::args().nth(1).map_or(Ok(1), |seed| seed.parse());
    tell_story(seed.map_err(|error| format!("the seed must be a number: {error}"))?)
}

fn tell_story(seed: u64) -> Result<(), Box<dyn Error>> {
    let cluster = Cluster::<u64>::builder().shards(3).replicas(1).manual().seed(seed).build()?;
    let client = cluster.client();
    let print_events = || cluster.take_events().iter().for_each(|event| println!("  {event}"));
    println!("{}\n", cluster.topology());

    println!("We write two keys, and wait for the replica to confirm only the first.");
    client.insert("{order:7}:paid", 1)?;
    assert_eq!(client.wait_for_replicas(1, Duration::from_secs(1))?, 1);
    client.insert("{order:7}:shipped", 1)?;

    let shard = cluster.owner_of(Slot::of("order:7")).ok_or("every slot has an owner")?;
    let master = cluster.master_of(shard)?.id();
    println!("Their master {master:.8} dies. The next read waits, and so lets time pass:");
    cluster.kill(master)?;
    let paid = client.get("{order:7}:paid")?;
    print_events();

    let shipped = client.get("{order:7}:shipped")?;
    println!("After {:?}, paid is {paid:?} and shipped is {shipped:?}.", cluster.elapsed());
    assert_eq!((paid, shipped), (Some(1), None));
    println!("The client met: {}.\n", client.route_stats());

    println!("The old master comes back:");
    cluster.restart(master)?;
    cluster.advance(Duration::from_secs(1));
    print_events();
    println!("\n{}\nThe cluster is {}.", cluster.topology(), cluster.check());
    assert!(cluster.check().is_healthy());
    Ok(())
}

#[test]
fn the_confirmed_write_survives_and_the_other_does_not() {
    tell_story(1).unwrap();
}
