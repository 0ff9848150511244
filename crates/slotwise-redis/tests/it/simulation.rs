//! Scripts and blocked clients on a hand-stepped cluster, under seeded moves, failovers and deaths.

use std::time::Duration;

use slotwise_core::Slot;
use slotwise_router::{Cluster, Failover};

use crate::rig::Rig;

const TRANSFER: &str =
    "redis.call('decrby', KEYS[1], ARGV[1]) return redis.call('incrby', KEYS[2], ARGV[1])";

#[test]
fn no_node_holds_half_a_script_and_a_blocked_client_gets_its_element_or_a_redirect() {
    for seed in 0..8 {
        let builder = Cluster::builder().shards(3).replicas(1).node_timeout(Duration::from_secs(1));
        let (rig, rng, slot) = (
            Rig::of(builder.manual().seed(seed)),
            &mut fastrand::Rng::with_seed(seed),
            Slot::of("t"),
        );
        let (cluster, settle) = (&rig.cluster, || rig.cluster.advance(Duration::from_secs(4)));
        settle();
        for step in 0..8 {
            let (master, mut blocked) = (rig.master_of("t"), rig.at("t"));
            blocked.block("BLPOP {t}queue 0", &mut rig.at("t"), 1);
            cluster.delay_messages(Duration::ZERO..=Duration::from_millis(rng.u64(..30))).unwrap();
            for _ in 0..5 {
                assert_eq!(
                    rig.at("t")
                        .call(&["EVAL", TRANSFER, "2", "{t}a", "{t}b", &rng.u8(1..).to_string()])
                        .kind,
                    ':'
                );
                cluster.advance(Duration::from_millis(rng.u64(..10)));
            }
            let fault = rng.u8(..4);
            println!("seed {seed}, step {step}, fault {fault}");
            match fault {
                0 => _ = cluster.move_slots(slot, rng.choice(cluster.shards()).unwrap()).unwrap(),
                1 => cluster.failover(rig.replica_of("t"), Failover::Takeover).unwrap(),
                2 => cluster.kill(master).unwrap(),
                _ => {}
            }
            settle();
            if fault == 2 {
                assert_eq!(blocked.rest(), "");
                cluster.restart(master).unwrap();
            } else if rig.master_of("t") == master {
                rig.at("t").run(&format!("LPUSH {{t}}queue {step}"));
                assert_eq!(blocked.hear(), format!("*[${{t}}queue, ${step}]"), "seed {seed}");
            } else {
                assert!(blocked.hear().starts_with("-MOVED"), "seed {seed}");
            }
            settle();
            for mut wire in [rig.at("t"), rig.connect(rig.replica_of("t"))] {
                wire.run("READONLY");
                let amounts = wire
                    .query("MGET {t}a {t}b")
                    .items
                    .into_iter()
                    .map(|it| it.text().parse().unwrap_or(0));
                assert_eq!((amounts.len(), amounts.sum::<i64>()), (2, 0), "seed {seed}");
            }
        }
    }
}
