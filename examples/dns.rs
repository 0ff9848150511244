//! A resolver's cache, with struct keys and lifetimes that come from the answers:
//! `cargo run --example dns --features derive`.

use std::{
    cell::Cell,
    net::{IpAddr, Ipv4Addr, Ipv6Addr},
    time::Duration,
};

use slotwise::{Cache, FromKey, Key, ManualClock, Result};

#[derive(Debug, PartialEq, Key, FromKey)]
#[key(prefix = "dns")]
struct Question {
    /// As the tag, it lets one call forget every record of a name.
    #[key(tag)]
    name: String,
    record: Record,
}

#[derive(Debug, PartialEq, Key, FromKey)]
enum Record {
    A,
    Aaaa,
}

impl Question {
    /// DNS ignores case and a final dot, so the key has neither.
    fn new(name: &str, record: Record) -> Self {
        Self { name: name.strip_suffix('.').unwrap_or(name).to_ascii_lowercase(), record }
    }
}

#[derive(Clone, Debug)]
struct Answer {
    addresses: Vec<IpAddr>,
    ttl: Duration,
}

/// Stands in for a name server.
fn ask_upstream(question: &Question) -> Answer {
    let (addresses, seconds) = match (question.name.as_str(), &question.record) {
        ("example.com", Record::A) => (vec![Ipv4Addr::new(192, 0, 2, 1).into()], 300),
        ("example.com", Record::Aaaa) => {
            (vec![Ipv6Addr::new(0x2001, 0xdb8, 0, 0, 0, 0, 0, 1).into()], 3600)
        }
        _ => (Vec::new(), 30),
    };
    Answer { addresses, ttl: Duration::from_secs(seconds) }
}

fn main() -> Result<()> {
    // The example moves time itself. A real resolver leaves the clock out.
    let clock = ManualClock::new();
    let cache = Cache::<Answer>::builder()
        .max_entries(10_000)
        .expire_after(|_key, answer| Some(answer.ttl))
        .on_removal(|key, _answer, cause| {
            if let Ok(question) = Question::from_key(key) {
                println!("{cause:?}: {question:?}");
            }
        })
        .clock(clock.clone())
        .build();

    let asked = Cell::new(0);
    let resolve = |name, record| {
        let question = Question::new(name, record);
        let answer = cache.get_or_insert_with(&question, || {
            asked.set(asked.get() + 1);
            ask_upstream(&question)
        });
        println!("{question:?} is {:?}", answer.addresses);
    };

    resolve("example.com", Record::A);
    resolve("Example.COM.", Record::A);
    resolve("example.com", Record::Aaaa);
    resolve("missing.example", Record::A);
    assert_eq!(asked.get(), 3);

    // After five minutes, only the answer that was good for an hour is left.
    clock.advance(Duration::from_secs(300));
    let left = cache.iter().map(|(key, _)| Question::from_key(&key)).collect::<Result<Vec<_>>>()?;
    assert_eq!(left, [Question::new("example.com", Record::Aaaa)]);
    resolve("example.com", Record::A);
    assert_eq!(asked.get(), 4);

    assert_eq!(cache.invalidate_tag("example.com"), 2);
    Ok(())
}

#[test]
fn each_answer_is_kept_for_its_own_lifetime() {
    main().unwrap();
}
