//! A bounded cluster of Redis values, used both from Rust and over loopback.

use std::{net::SocketAddr, thread, time::Duration};

use fastrand::Rng;
use redis::{RedisResult, cmd};
use slotwise::{
    Client, Cluster, Slot, Tag,
    redis::{Endpoint, Value},
};

use crate::operator::{self, despite_faults};

const BYTES_PER_SHARD: usize = 2 << 20;
const COMMANDS_PER_CONNECTION: usize = 100;

pub struct Served {
    pub cluster: Cluster<Value>,
    client: Client<Value>,
    endpoint: Endpoint,
}

impl Served {
    pub fn new() -> Self {
        let bounded =
            operator::builder::<Value>().max_bytes(BYTES_PER_SHARD, |_, value| value.weight());
        let cluster = bounded.build().unwrap();
        Self { client: cluster.client(), endpoint: Endpoint::start(&cluster).unwrap(), cluster }
    }

    pub fn write(&self, rng: &mut Rng) {
        let (key, ttl) = (format!("page:{}", rng.u64(..)), Duration::from_secs(rng.u64(1..60)));
        let value = Value::from(key.repeat(10));
        despite_faults(self.client.insert_with_ttl(&key, value.clone(), ttl));
        let found = despite_faults(self.client.get(&key)).flatten();
        assert!(found.is_none_or(|found| found == value), "the value of another key");
        // Writers that outrun the replicas for good would let one move take the whole run.
        if rng.u8(..16) == 0 {
            thread::sleep(Duration::from_millis(5));
        }
    }

    pub fn converse(&self, rng: &mut Rng) {
        let tag = rng.u32(..);
        let Some(address) = self.address_of(Tag(tag).slot()) else { return };
        if let Err(error) = converse(address, tag, rng) {
            let is_redirect = matches!(
                error.code(),
                Some("MOVED" | "ASK" | "TRYAGAIN" | "CLUSTERDOWN" | "EXECABORT" | "UNBLOCKED")
            );
            assert!(is_redirect || error.is_io_error(), "{error}");
        }
        // Closed connections hold their ports for a minute.
        thread::sleep(Duration::from_millis(20));
    }

    fn address_of(&self, slot: Slot) -> Option<SocketAddr> {
        let master = self.cluster.master_of(self.cluster.owner_of(slot)?).ok()?;
        self.endpoint.address_of(master.id())
    }
}

fn converse(address: SocketAddr, tag: u32, rng: &mut Rng) -> RedisResult<()> {
    let mut server = redis::Client::open(format!("redis://{address}"))?.get_connection()?;
    server.set_read_timeout(Some(Duration::from_secs(10)))?;
    let key = |name| format!("{{{tag}}}:{name}");
    for _ in 0..COMMANDS_PER_CONNECTION {
        let member = rng.u8(..);
        match rng.u8(..11) {
            0 => cmd("HSET").arg((key("hash"), member, member)).exec(&mut server)?,
            1 => cmd("LPUSH").arg((key("list"), member)).exec(&mut server)?,
            2 => cmd("SADD").arg((key("set"), member)).exec(&mut server)?,
            3 => cmd("ZADD").arg((key("zset"), rng.u8(..), member)).exec(&mut server)?,
            4 => cmd("EXPIRE").arg((key("list"), rng.u8(..5))).exec(&mut server)?,
            5 => cmd("XADD").arg((key("stream"), "*", "member", member)).exec(&mut server)?,
            6 => cmd("BLPOP").arg((key("list"), "0.001")).exec(&mut server)?,
            7 => cmd("PUBLISH").arg((key("news"), member)).exec(&mut server)?,
            8 => cmd("HEXPIRE").arg((key("hash"), 1, "FIELDS", 1, member)).exec(&mut server)?,
            9 => {
                // Each is a new script.
                let script = format!("return redis.call('INCRBY', KEYS[1], {})", rng.u32(..));
                cmd("EVAL").arg((script, 1, key("count"))).exec(&mut server)?;
            }
            _ => {
                // Not an atomic pipeline, which would hide a redirect that EXEC itself gets.
                cmd("MULTI").exec(&mut server)?;
                cmd("SET").arg((key("string"), member)).exec(&mut server)?;
                cmd("GET").arg(key("string")).exec(&mut server)?;
                assert_eq!(cmd("EXEC").query::<((), u8)>(&mut server)?.1, member);
            }
        }
    }
    // It hangs up as a subscriber, which must leave nothing behind.
    cmd("SUBSCRIBE").arg(key("news")).exec(&mut server)
}
