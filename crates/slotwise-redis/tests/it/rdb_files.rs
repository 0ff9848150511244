//! Reading and writing RDB files.

use std::{
    collections::BTreeMap,
    fs,
    io::Read,
    time::{Duration, UNIX_EPOCH},
};

use slotwise_core::{ErrorKind, ManualClock, Result, Ttl};
use slotwise_redis::{
    List, Rdb, Value,
    rdb::{Reader, Skip, Writer, load},
};
use slotwise_router::Cluster;
use test_servers::Setup;

use crate::vectors::{self, fixture};

pub const SERVERS: [&str; 3] = ["redis-7.0.15", "redis-8.8.0", "valkey-9.1.0"];

pub type Keys = BTreeMap<Vec<u8>, (Value, Option<u64>)>;

pub fn expected(server: &str) -> Keys {
    let key = |line: &serde_json::Value| {
        let held = (vectors::value(line).unwrap(), line["expire_at_ms"].as_u64());
        (vectors::bytes(&line["key_hex"]), held)
    };
    vectors::lines(&format!("{server}.rdb.jsonl")).iter().map(key).collect()
}

fn keys<R: Read>(reader: &mut Reader<R>) -> Result<Keys> {
    reader
        .map(|entry| entry.map(|entry| (entry.key, (entry.value, entry.deadline_unix_ms))))
        .collect()
}

fn read(file: &[u8]) -> Result<Keys> {
    keys(&mut Reader::new(file)?)
}

fn write(keys: &Keys) -> Vec<u8> {
    let mut writer = Writer::new(Vec::new());
    for (key, (value, deadline)) in keys {
        writer.push(key, value, *deadline).unwrap();
    }
    writer.finish().unwrap()
}

/// Every value of the payload vectors: more than the reader or the writer buffers.
fn many_keys() -> Keys {
    let values = vectors::lines("dump.jsonl").into_iter().filter_map(|line| vectors::value(&line));
    let deadline = |index: u64| index.is_multiple_of(3).then_some(4_200_000_000_000 + index);
    (0..).zip(values).map(|(i, value)| (format!("k{i}").into(), (value, deadline(i)))).collect()
}

#[test]
fn files_of_three_servers_are_read_whole() {
    for (server, libraries) in SERVERS.into_iter().zip([1, 0, 1]) {
        let mut reader = Reader::open(fixture(&format!("{server}.rdb"))).unwrap();
        assert_eq!(keys(&mut reader).unwrap(), expected(server));
        assert_eq!(reader.skipped().function_libraries, libraries);
    }
}

#[test]
fn every_encoding_is_read_from_a_file_too() {
    let (mut file, mut held) = (b"REDIS0004".to_vec(), Vec::new());
    for line in vectors::lines("dump.jsonl") {
        let Some(value) = vectors::value(&line) else { continue };
        let payload = vectors::bytes(&line["payload_hex"]);
        file.extend([payload[0], 1, b'k']);
        file.extend(&payload[1..payload.len() - 10]);
        held.push(value);
    }
    file.push(0xFF);
    let read = Reader::new(&file[..]).unwrap().map(|entry| entry.unwrap().value);
    assert_eq!(read.collect::<Vec<_>>(), held);
}

#[test]
fn streams_are_read_unless_skipped_and_other_databases_must_be_skipped_or_chosen() {
    for server in ["redis-6.2.6", "redis-7.0.15", "valkey-9.1.0"] {
        let open =
            |skip| Reader::open(fixture(&format!("streams-{server}.rdb"))).unwrap().skipping(skip);
        let refusal = |skip| keys(&mut open(skip)).unwrap_err().to_string();

        let all = keys(&mut open(Skip::default().other_databases(true))).unwrap();
        assert_eq!((all.len(), all[&b"events"[..]].0.type_name()), (6, "stream"));
        assert_eq!(keys(&mut open(Skip::default().all_but_database(3))).unwrap().len(), 2);
        let database = refusal(Skip::default().streams(true));
        assert!(database.contains("is in database 3"), "{database}");

        let mut reader = open(Skip::default().streams(true).other_databases(true));
        let kept = keys(&mut reader).unwrap();
        assert_eq!((kept.len(), reader.skipped().streams, reader.skipped().keys()), (4, 2, 4));
        assert_eq!(kept[&b"list"[..]].0, List::from_iter(["a", "2", "-70000"]).into());
        assert!(kept.values().all(|(_, deadline)| deadline.is_none()));
    }
}

#[test]
fn a_key_that_cannot_be_held_is_named_with_the_reason() {
    for line in vectors::lines("dump.jsonl")
        .iter()
        .filter(|line| line["value"].is_null() && !vectors::is_unlisted(line))
    {
        let payload = vectors::bytes(&line["payload_hex"]);
        let file = [b"REDIS0012", &payload[..1], b"\x04k\x1b[m", &payload[1..]].concat();
        let error = read(&file).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Unsupported);
        assert!(error.to_string().starts_with(r#"the key "k\x1b[m" at byte 9 is a"#), "{error}");
    }
}

#[test]
fn a_hash_with_field_deadlines_is_stepped_over_in_another_database() {
    let lines = vectors::lines("dump.jsonl");
    let hashes = lines.iter().filter(|line| line["value"].is_null() && line["type"] == "hash");
    assert_eq!(hashes.clone().count(), 4);
    for line in hashes {
        let header = if line["rdb_version"] == 80 { b"VALKEY080" } else { b"REDIS0012" };
        let payload = vectors::bytes(&line["payload_hex"]);
        let (rdb_type, body) = payload[..payload.len() - 10].split_at(1);
        let ending = b"\xfe\0\0\x01k\x01v\xff\0\0\0\0\0\0\0\0";
        let file = [header, &b"\xfe\x03"[..], rdb_type, b"\x01h", body, ending].concat();
        let mut reader =
            Reader::new(&file[..]).unwrap().skipping(Skip::default().other_databases(true));
        assert_eq!((keys(&mut reader).unwrap().len(), reader.skipped().other_databases), (1, 1));
    }
}

#[test]
fn an_append_only_files_commands_are_not_dropped_like_padding() {
    let file = write(&Keys::new());
    for tail in ["*2\r\n$3\r\nDEL\r\n$1\r\nk\r\n", "#TS:1700000000\r\n"] {
        let error = read(&[&file, tail.as_bytes()].concat()).unwrap_err();
        assert!(error.to_string().contains("append-only"), "{error}");
        assert!(error.to_string().contains(&format!("at byte {},", file.len())), "{error}");
    }
    assert_eq!(read(&[&file[..], b"\0\0\0"].concat()).unwrap(), Keys::new());
}

#[test]
fn any_cut_or_flipped_bit_is_refused_with_an_offset() {
    let file = fs::read(fixture("redis-8.8.0.rdb")).unwrap();
    for at in 0..file.len() {
        let mut flipped = file.clone();
        flipped[at] ^= 1 << (at % 8);
        for damaged in [&file[..at], &flipped] {
            let error = read(damaged).unwrap_err();
            assert!(error.to_string().contains("byte "), "at {at}: {error}");
        }
    }
}

#[test]
fn old_and_unchecked_files_are_read() {
    let one = |deadline| Keys::from([(b"k".into(), (Value::from("v"), deadline))]);
    assert_eq!(read(b"REDIS0003\xfd\x10\0\0\0\0\x01k\x01v\xff").unwrap(), one(Some(16_000)));
    assert_eq!(read(b"REDIS0006\0\x01k\x01v\xff\0\0\0\0\0\0\0\0").unwrap(), one(None));
    assert_eq!(read(b"REDIS0003\x01\x01e\0\0\x01k\x01v\xff").unwrap(), one(None));
    assert_eq!(read(b"REDIS0003\xf7\x09\x02\x01\x05\x01x\0\0\x01k\x01v\xff").unwrap(), one(None));
    assert_eq!(read(b"REDIS0003\xff\0\x01k\x01v\xff").unwrap_err().kind(), ErrorKind::Corrupt);
}

/// A file with these records, then the key `k`, and no checksum.
fn file_with(header: &str, records: &[u8]) -> Vec<u8> {
    [header.as_bytes(), records, b"\0\x01k\x01v\xff\0\0\0\0\0\0\0\0"].concat()
}

#[test]
fn a_newer_version_is_read_up_to_what_is_new_in_it() {
    for header in ["REDIS0015", "REDIS0017", "REDIS0080", "VALKEY081", "VALKEY999"] {
        assert_eq!(read(&file_with(header, b"")).unwrap().len(), 1, "{header}");
        for new in [&b"\xf2"[..], b"\xf3", b"\x28\x01k"] {
            let error = read(&file_with(header, new)).unwrap_err();
            assert_eq!(error.kind(), ErrorKind::Unsupported, "{error}");
        }
    }
    let importing = read(&file_with("VALKEY080", b"\xf3")).unwrap_err().to_string();
    assert!(importing.contains("importing slots"), "{importing}");
    assert_eq!(read(&file_with("REDIS0009", b"\xf3")).unwrap_err().kind(), ErrorKind::Corrupt);
}

#[test]
fn the_base_of_an_append_only_folder_is_refused() {
    let error = read(&file_with("REDIS0010", b"\xfa\x08aof-base\xc0\x01")).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Unsupported);
    assert!(error.to_string().contains("later writes are in its other files"), "{error}");
    assert_eq!(read(&file_with("REDIS0010", b"\xfa\x08aof-base\xc0\x00")).unwrap().len(), 1);
}

#[test]
fn a_files_dates_are_read_by_the_wall_clock_after_it_has_stepped() -> Result<()> {
    let (clock, file) = (ManualClock::new(), tempfile::NamedTempFile::new()?);
    let cluster = Cluster::<Value>::builder().shards(1).clock(clock.clone()).codec(Rdb).build()?;
    clock.set_wall_time(UNIX_EPOCH + Duration::from_secs(4_000_000_000));
    let key = |name: &str, deadline| (name.into(), (Value::from("v"), Some(deadline)));
    fs::write(&file, write(&[key("past", 3_999_999_999_000), key("k", 4_000_000_060_000)].into()))?;
    assert_eq!(load(&cluster.client(), &file, Skip::default())?.0.expired, 1);
    let Some(Ttl::Left(left)) = cluster.client().ttl("k")? else { panic!("k has a deadline") };
    assert!((59_999..=60_001).contains(&left.as_millis()), "{left:?}");
    Ok(())
}

#[test]
fn a_snapshot_of_another_codec_loads_as_its_payloads() -> Result<()> {
    let (typed, file) =
        (Cluster::<u64>::builder().build()?.client(), tempfile::NamedTempFile::new()?);
    typed.insert_with_ttl("k", 300, Duration::from_secs(600))?;
    typed.save(&file)?;
    let client = Cluster::<Value>::builder().codec(Rdb).build()?.client();
    assert_eq!(load(&client, &file, Skip::default())?.0.loaded, 1);
    assert_eq!(client.dump("k")?, typed.dump("k")?);
    assert!(matches!(client.ttl("k")?, Some(Ttl::Left(_))));
    Ok(())
}

#[test]
fn what_is_written_reads_back() {
    let held = many_keys();
    assert_eq!(read(&write(&held)).unwrap(), held);

    let mut writer = Writer::new(Vec::new());
    writer.push(b"empty", &List::new().into(), Some(1)).unwrap_err();
    assert_eq!(writer.finish().unwrap(), write(&Keys::new()));
}

#[test]
#[ignore = "needs redis-server"]
fn a_real_server_loads_our_file_and_saves_the_same_keys() {
    let (held, file) = (many_keys(), tempfile::NamedTempFile::new().unwrap());
    fs::write(&file, write(&held)).unwrap();
    for checksum in ["yes", "no"] {
        let server = Setup::new().rdb(file.path()).set("rdbchecksum", checksum).server();
        assert_eq!(keys(&mut Reader::open(server.save()).unwrap()).unwrap(), held);
    }
}

#[test]
fn a_cluster_loads_a_file_whole_or_not_at_all() -> Result<()> {
    let cluster = Cluster::<Value>::builder().shards(3).codec(Rdb).build()?;
    let (client, file) = (cluster.client(), tempfile::NamedTempFile::new()?);
    let whole = fs::read(fixture("valkey-9.1.0.rdb"))?;
    fs::write(&file, &whole[..whole.len() - 1])?;
    assert_eq!(load(&client, &file, Skip::default()).unwrap_err().kind(), ErrorKind::Corrupt);
    load(&client, fixture("streams-valkey-9.1.0.rdb"), Skip::default().streams(true)).unwrap_err();
    assert_eq!(client.len()?, 0);

    let (report, skipped) = load(&client, fixture("valkey-9.1.0.rdb"), Skip::default())?;
    assert_eq!((report.loaded, skipped.function_libraries), (22, 1));
    for (key, (value, deadline)) in expected("valkey-9.1.0") {
        assert_eq!(client.get(&key)?, Some(value));
        assert_eq!(client.ttl(&key)? == Some(Ttl::Forever), deadline.is_none());
    }

    client.save(&file)?;
    let small = Cluster::<Value>::builder().shards(1).max_entries(20).codec(Rdb).build()?.client();
    assert_eq!(load(&small, fixture("valkey-9.1.0.rdb"), Skip::default())?.0.no_room, 2);
    assert_eq!(load(&small, &file, Skip::default())?.0.already_present, 20);
    Ok(())
}
