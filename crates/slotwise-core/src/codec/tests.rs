use std::{collections::BTreeMap, fmt::Debug, net::IpAddr};

use serde::{Deserialize, Serialize, de::DeserializeOwned};

use super::*;
use crate::format::payload;

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct Order {
    id: u128,
    address: IpAddr,
    lines: Vec<(String, f64)>,
    notes: BTreeMap<char, Option<i16>>,
    states: [State; 4],
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
enum State {
    New,
    Paid(u32),
    Split(u8, u8),
    Sent { by: Box<str> },
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
enum Chain {
    End,
    Link(Box<Chain>),
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct Flattened {
    #[serde(flatten)]
    rest: BTreeMap<String, IpAddr>,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
enum Untagged {
    Number(u8),
    Text(String),
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind")]
enum Tagged {
    Point { x: u8 },
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct Sparse {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    first: Option<u8>,
    rest: Vec<u8>,
}

fn order() -> Order {
    Order {
        id: u128::MAX,
        address: IpAddr::from([10, 0, 0, 1]),
        lines: vec![("tea".into(), 2.5), (String::new(), -0.0)],
        notes: [('é', Some(-300)), ('x', None)].into(),
        states: [State::New, State::Paid(7), State::Split(1, 2), State::Sent { by: "air".into() }],
    }
}

fn chain(levels: usize) -> Chain {
    (1..levels).fold(Chain::End, |rest, _| Chain::Link(Box::new(rest)))
}

fn flattened() -> Flattened {
    Flattened { rest: [("home".into(), IpAddr::from([10, 0, 0, 1]))].into() }
}

/// Without its first field, bincode would read this as `Some(0)` and `[]`.
fn sparse() -> Sparse {
    Sparse { first: None, rest: vec![0] }
}

fn dump<V>(codec: &impl Codec<V>, value: &V) -> Result<Vec<u8>> {
    let mut out = Vec::new();
    payload::write(codec, value, &mut out).map(|()| out)
}

#[track_caller]
fn assert_round_trip<V: Debug + PartialEq>(codec: impl Codec<V>, value: V) {
    assert_eq!(payload::read(&codec, &dump(&codec, &value).unwrap()).unwrap(), value);
}

#[track_caller]
fn assert_refused<T>(result: Result<T>, cause: &str) {
    let error = result.err().expect("an error");
    assert_eq!(error.kind(), ErrorKind::Codec, "{error}");
    assert!(error.to_string().contains(cause), "{error}");
}

fn decode<V: Serialize + DeserializeOwned>(bytes: &[u8]) -> Result<V> {
    Bincode::default().decode(bytes)
}

#[test]
fn values_come_back_as_they_were() {
    assert_round_trip(Bincode::default(), order());
    assert_round_trip(Bincode::with_version(u32::MAX), vec!["x".repeat(20_000)]);
    assert_round_trip(Bincode::default(), ());
    assert_round_trip(RawBytes, b"\xFFSW\x07bincode\x00".to_vec());
    assert_round_trip(Text, std::sync::Arc::<str>::from("größe"));
}

#[test]
fn another_codec_or_version_is_refused_with_both_named() {
    let text = String::from("hello");
    let old = dump(&Bincode::with_version(1), &text).unwrap();
    let both = "by bincode (app version 1), but this cache reads bincode (app version 2)";
    assert_refused(payload::read::<String>(&Bincode::with_version(2), &old), both);
    let both = "by bincode (app version 1), but this cache reads text";
    assert_refused(payload::read::<String>(&Text, &old), both);
    let both = "as raw bytes or text, but this cache reads bincode (app version 0)";
    let plain = dump(&Text, &text).unwrap();
    assert_refused(payload::read::<String>(&Bincode::default(), &plain), both);
}

#[test]
fn bincode_refuses_to_write_what_it_could_not_read() {
    let codec = Bincode::default();
    assert_refused(dump(&codec, &flattened()), "MessagePack");
    assert_refused(dump(&codec, &vec![Untagged::Number(1)]), "MessagePack");
    assert_refused(dump(&codec, &Tagged::Point { x: 1 }), "MessagePack");
    assert_refused(dump(&codec, &serde_json::json!([1])), "MessagePack");
    assert_refused(dump(&codec, &sparse()), "left out the field `first`");
}

#[test]
fn a_claimed_length_allocates_nothing() {
    let claim = [&[253][..], &(1_u64 << 60).to_le_bytes(), b"abc"].concat();
    assert_refused(decode::<String>(&claim), "too early");
    assert_refused(decode::<std::ffi::CString>(&claim), "too early");
    assert_refused(decode::<Vec<u64>>(&claim), "more than its bytes can hold");
    assert_refused(decode::<Vec<()>>(&claim), "more than its bytes can hold");
    assert_refused(decode::<BTreeMap<(), ()>>(&claim), "more than its bytes can hold");
}

#[test]
fn nested_collections_share_one_allowance() {
    assert_round_trip(Bincode::default(), vec![(); 4096]);
    assert_refused(dump(&Bincode::default(), &vec![vec![(); 4096]; 2]), "would not read back");
    // Fields cost no bytes of their own, so they must not count as elements.
    assert_round_trip(Bincode::default(), vec![(((7_u8,),),); 10_000]);
}

#[test]
fn depth_is_capped_alike_in_both_directions() {
    assert_round_trip(Bincode::default(), chain(256));
    assert_refused(dump(&Bincode::default(), &chain(257)), "256 levels");
    assert_refused(decode::<Chain>(&vec![1; 1_000_000]), "256 levels");
}

#[test]
fn writing_a_bottomless_value_does_not_overflow_the_stack() {
    #[derive(Deserialize)]
    struct Bottomless;
    impl Serialize for Bottomless {
        fn serialize<S: serde::Serializer>(&self, format: S) -> Result<S::Ok, S::Error> {
            format.serialize_some(self)
        }
    }
    assert_refused(dump(&Bincode::default(), &Bottomless), "256 levels");
}

#[test]
fn left_over_bytes_are_refused() {
    assert_refused(decode::<u8>(&[1, 2]), "left over");
}

#[test]
fn real_servers_strings_are_read_in_every_form() {
    let vectors = include_str!("../../tests/fixtures/string-payloads.jsonl");
    assert!(vectors.lines().count() > 30);
    for line in vectors.lines() {
        let vector: serde_json::Value = serde_json::from_str(line).unwrap();
        let bytes = |field: &str| hex::decode(vector[field].as_str().unwrap()).unwrap();
        let value: Vec<u8> = payload::read(&RawBytes, &bytes("payload_hex")).unwrap();
        assert_eq!(value, bytes("value"), "{line}");
    }
}

#[cfg(feature = "msgpack")]
mod msgpack {
    use super::*;

    const CODEC: MessagePack = MessagePack::with_version(0);

    #[test]
    fn holds_what_bincode_cannot() {
        assert_round_trip(CODEC, order());
        assert_round_trip(CODEC, flattened());
        assert_round_trip(CODEC, vec![Untagged::Number(1), Untagged::Text("one".into())]);
        assert_round_trip(CODEC, Tagged::Point { x: 1 });
        assert_round_trip(CODEC, serde_json::json!({ "a": [1, null, { "b": 2.5 }] }));
        assert_round_trip(CODEC, sparse());
    }

    #[test]
    fn is_under_the_same_guards() {
        let decode = |bytes: &[u8]| Codec::<serde_json::Value>::decode(&CODEC, bytes);
        assert_refused(decode(b"\xdd\xff\xff\xff\xff"), "more than its bytes can hold");
        assert_refused(decode(b"\xdb\xff\xff\xff\xff"), "cannot decode");
        assert_refused(decode(&vec![0x91; 1_000_000]), "256 levels");
        assert_refused(decode(b"\x01\x02"), "left over");
        assert_round_trip(CODEC, chain(256));
        assert_refused(dump(&CODEC, &chain(257)), "256 levels");
    }

    #[test]
    fn an_error_does_not_pass_on_the_control_characters_of_its_input() {
        assert_refused(Codec::<State>::decode(&CODEC, b"\xa3a\x1b\n"), "`a\u{FFFD}\u{FFFD}`");
    }
}
