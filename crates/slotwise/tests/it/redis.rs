//! A plain cache behind the endpoint, as a client that knows nothing of clusters sees it.

use slotwise::{
    Cache, Codec,
    redis::{Endpoint, Set, Value},
};
use test_servers::redis::{self, Commands, Connection};

fn connect(endpoint: &Endpoint) -> Connection {
    let url = format!("redis://{}", endpoint.addresses()[0]);
    redis::Client::open(url).unwrap().get_connection().unwrap()
}

#[test]
fn a_cache_of_values_is_a_standalone_server() {
    let cache = Cache::<Value>::new(100);
    let endpoint = Endpoint::start(&cache).unwrap();
    let mut client = connect(&endpoint);
    cache.insert("tags", Set::from_iter(["a"]).into()).unwrap();
    assert_eq!(client.sadd("tags", &["a", "b"]), Ok(1));
    assert_eq!(cache.get("tags"), Some(Set::from_iter(["a", "b"]).into()));
    let info: String = redis::cmd("INFO").query(&mut client).unwrap();
    assert!(info.contains("cluster_enabled:0") && info.contains("db0:keys=1"), "{info}");
    let refused = redis::cmd("CLUSTER").arg("SLOTS").exec(&mut client).unwrap_err();
    assert_eq!(refused.detail(), Some("This instance has cluster support disabled"));
}

#[test]
fn a_codec_that_fails_or_panics_costs_one_client_at_most() {
    struct Touchy;
    impl Codec<u8> for Touchy {
        fn id(&self) -> slotwise::CodecId<'static> {
            slotwise::CodecId::headerless("touchy")
        }
        fn encode(&self, value: &u8, out: &mut Vec<u8>) -> slotwise::Result<()> {
            match value {
                0 => return Err(slotwise::Error::new(slotwise::ErrorKind::Codec, "not\r\nzero")),
                1 => panic!("not one"),
                _ => out.push(*value),
            }
            Ok(())
        }
        fn decode(&self, bytes: &[u8]) -> slotwise::Result<u8> {
            Ok(bytes[0])
        }
    }
    let cache = Cache::builder().codec(Touchy).build();
    [0, 1, b'x'].into_iter().for_each(|value| cache.insert(value, value).unwrap());
    let endpoint = Endpoint::start_read_only(&cache).unwrap();
    let (mut unlucky, mut other) = (connect(&endpoint), connect(&endpoint));
    assert_eq!(unlucky.get::<_, String>(0).unwrap_err().detail(), Some("not  zero"));
    assert!(unlucky.get::<_, String>(1).unwrap_err().is_connection_dropped());
    assert_eq!(other.get(b'x'), Ok("x".to_owned()));
    assert_eq!(other.del::<_, ()>(1).unwrap_err().code(), Some("READONLY"));
    assert_eq!(cache.remove(1), Some(1));
}
