//! The bytes of keys are stored, so every release must write and read those in the fixture.

use std::{
    collections::HashMap, fmt::Debug, marker::PhantomData, net::*, num::NonZeroI8, time::Duration,
};

use slotwise::{FromKey, Key, KeyBuf};

use super::{CartLine, Config, Everything, Page};

#[track_caller]
fn check<K: Key + FromKey + PartialEq + Debug>(name: &str, key: K) {
    let lines = include_str!("../../fixtures/keys.tsv").lines();
    let stored: HashMap<_, _> = lines.map(|line| line.split_once('\t').unwrap()).collect();
    assert_eq!(KeyBuf::of(&key), KeyBuf::of(stored[name]));
    assert_eq!(K::from_key(stored[name].as_bytes()).unwrap(), key);
}

#[test]
fn small_types() {
    check("unit", ());
    check("true", true);
    check("char", 'é');
    check("nonzero", NonZeroI8::new(-7).unwrap());
    check("none", None::<u8>);
    check("some none", Some(None::<u8>));
    check("some empty", Some(Box::<str>::from("")));
    check("some negative", Some(-1));
    check("seconds", Duration::from_secs(90));
    check("fraction", Duration::from_millis(250));
    check("nanosecond", Duration::new(1, 1));
    check("longest duration", Duration::MAX);
}

#[test]
fn addresses() {
    let (v4, local) = (Ipv4Addr::new(192, 0, 2, 1), Ipv6Addr::new(0xfe80, 0, 0, 0, 0, 0, 0, 1));
    check("ipv4", IpAddr::V4(v4));
    check("ipv6", Ipv6Addr::new(0x2001, 0xdb8, 0, 0, 1, 0, 0, 1));
    check("ipv6 with one zero", Ipv6Addr::new(1, 0, 2, 3, 4, 5, 6, 0xabcd));
    check("ipv6 unspecified", Ipv6Addr::UNSPECIFIED);
    check("ipv6 mapped", IpAddr::V6(v4.to_ipv6_mapped()));
    check("socket v4", SocketAddr::from((v4, 53)));
    check("socket v6", SocketAddr::from((Ipv6Addr::LOCALHOST, 53)));
    check("socket with scope and flow", SocketAddrV6::new(local, 53, 9, 2));
    check("address as a field", (Ipv6Addr::LOCALHOST, 53));
}

#[cfg(unix)]
#[test]
fn paths() {
    use std::path::PathBuf;

    for same in ["a/b", "a//b/", "a/./b/."] {
        check("path", PathBuf::from(same));
    }
    check("root", PathBuf::from("//"));
    check("path with dots", PathBuf::from("./a/../b"));
    check("path with braces", PathBuf::from("/srv/{id}/50%:x"));
}

#[cfg(all(feature = "bytes", feature = "url", feature = "uuid"))]
#[test]
fn other_crates_types() {
    check("uuid", uuid::Uuid::from_u128(0x67e55044_10b1_426f_9247_bb680e5fe0c8));
    check("url", url::Url::parse("HTTPS://Example.com:443/a b?q={a}").unwrap());
    check("bytes", bytes::Bytes::from_static(b"{a}:b"));
}

#[test]
fn derived_types() {
    #[derive(Debug, PartialEq, Key, FromKey)]
    struct Pair<A, B>(A, B);
    #[derive(Debug, PartialEq, Key, FromKey)]
    struct Id<T>(u64, PhantomData<T>);

    let line = CartLine { user: 7, sku: "a:b".into(), size: None };
    let user = |tab: &str, name: &str| Page::User { tab: tab.to_owned(), name: name.to_owned() };
    check("unit struct", Everything);
    check("prefix alone", Config);
    check("tag first", line.clone());
    check("negative and large numbers", Pair(i64::MIN, u64::MAX));
    check("unit variant", Page::<u8>::Home);
    check("tuple variant", Page::Search("50%".to_owned(), Some("{x}".to_owned())));
    check("tag last", user("", "a:{b}%"));
    check("empty tag", user("posts", ""));
    check("nested", Pair(line, 1));
    // A float is no key, and `Id` does not need it to be.
    check("marker", Id::<f64>(7, PhantomData));
}

#[test]
fn a_borrowed_twin_writes_the_same_bytes() {
    #[derive(Key)]
    struct Borrowed<'a, 'b, T: ?Sized>(#[key(tag)] u64, &'a T, &'b T);

    assert_eq!(KeyBuf::of(Borrowed(7, "a:b", "-")), KeyBuf::of("{7}:a%3Ab:-"));
}
