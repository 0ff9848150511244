//! What holds for every value, tried on seeded ones that are full of the encodings' own symbols.

use std::{
    any::type_name, collections::HashMap, fmt::Debug, hash::Hash, iter, net::*, num::NonZeroU8,
    path::PathBuf, time::Duration,
};

use arbitrary::{Arbitrary, Unstructured};
use fastrand::Rng;
use slotwise::{FromKey, Key, KeyBuf, Slot, Tag};
use slotwise_core::raw::hash_tag;

use super::Page;

const SYMBOLS: [&str; 16] = [
    "",
    ":",
    "%",
    "{",
    "}",
    "(",
    ")",
    "%3A",
    "25",
    "+",
    "-",
    "/",
    ".",
    "0",
    "Home",
    "long enough for a key that holds it to outgrow 64 bytes",
];

/// Up to three symbols. There are few such texts, so values that differ little are common.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Awkward<T = String>(T);

impl<T: From<String>> Arbitrary<'_> for Awkward<T> {
    fn arbitrary(source: &mut Unstructured<'_>) -> arbitrary::Result<Self> {
        let symbols = (0..source.int_in_range(0..=3)?).map(|_| source.choose(&SYMBOLS).copied());
        Ok(Self(symbols.collect::<Result<String, _>>()?.into()))
    }
}

impl<T: Key> Key for Awkward<T> {
    fn write_key(&self, out: &mut KeyBuf) {
        self.0.write_key(out);
    }
}

impl<T: FromKey> FromKey for Awkward<T> {
    fn from_key(key: &[u8]) -> slotwise::Result<Self> {
        T::from_key(key).map(Self)
    }
}

#[derive(Debug, PartialEq, Eq, Hash, Arbitrary, Key, FromKey)]
struct Untagged<A, B>(A, B);

#[derive(Debug, PartialEq, Eq, Hash, Arbitrary, Key, FromKey)]
struct Tagged<T>(Awkward, #[key(tag)] T, Option<Awkward>);

/// Half the random bytes are zero, for short numbers and for runs of zeros in addresses.
fn values<T: for<'a> Arbitrary<'a>>() -> impl Iterator<Item = T> {
    let mut rng = Rng::with_seed(14);
    let value = move || {
        let bytes = [(); 64].map(|()| if rng.bool() { 0 } else { rng.u8(..) });
        T::arbitrary(&mut Unstructured::new(&bytes)).ok()
    };
    iter::repeat_with(value).flatten().take(2000)
}

/// Each value reads back, so no two share a key. Equal values have one key, and a damaged key is
/// refused unless it is exactly another value's.
fn round_trips<T: for<'a> Arbitrary<'a> + Key + FromKey + Eq + Hash + Debug>() {
    let (mut rng, mut keys) = (Rng::with_seed(1), HashMap::new());
    for value in values::<T>() {
        let key = KeyBuf::of(&value);
        assert_eq!(T::from_key(&key).unwrap(), value);
        assert_eq!(*keys.entry(value).or_insert(key.clone()), key);

        let (mut damaged, at) = (key.to_vec(), rng.usize(..=key.len()));
        damaged
            .splice(at..key.len().min(at + rng.usize(..3)), rng.choice(SYMBOLS).unwrap().bytes());
        if let Ok(other) = T::from_key(&damaged) {
            assert_eq!(KeyBuf::of(other), KeyBuf::of(damaged));
        }
    }
    assert!(keys.len() > 100, "too few values of {}", type_name::<T>());
}

#[test]
fn derived_keys_round_trip_and_never_collide() {
    round_trips::<Untagged<Awkward, Awkward>>();
    round_trips::<Untagged<u64, i32>>();
    round_trips::<Untagged<Option<Option<Awkward>>, Vec<u8>>>();
    round_trips::<Tagged<Awkward>>();
    round_trips::<Tagged<(u16, Awkward)>>();
    round_trips::<Page<Awkward>>();
    round_trips::<Page<u32>>();
    round_trips::<Page<Page<Awkward>>>();
}

#[test]
fn standard_types_round_trip_and_never_collide() {
    round_trips::<(bool, char, (), NonZeroU8, [u8; 2])>();
    round_trips::<(u128, i128)>();
    round_trips::<Duration>();
    round_trips::<IpAddr>();
    round_trips::<SocketAddr>();
    round_trips::<Awkward<PathBuf>>();
}

#[test]
fn an_address_is_its_usual_text() {
    for groups in values::<[u8; 8]>() {
        let address = Ipv6Addr::from(groups.map(|it| u16::from(it).pow(2)));
        assert_eq!(KeyBuf::of(address), KeyBuf::of(address.to_string()));
    }
}

#[test]
fn no_field_makes_a_hash_tag() {
    for key in values::<Untagged<Awkward, Tagged<Awkward>>>() {
        assert_eq!(hash_tag(&KeyBuf::of(&key)), None, "{key:?}");
    }
    for path in values::<Awkward<PathBuf>>() {
        assert_eq!(hash_tag(&KeyBuf::of(&path)), None, "{path:?}");
    }
}

#[test]
fn a_key_joins_the_group_of_its_tagged_field_and_no_other() {
    let mut owners = HashMap::new();
    for key in values::<Tagged<Awkward>>() {
        let group = hash_tag(&KeyBuf::of(&key)).unwrap().to_vec();
        assert_eq!(hash_tag(&Tag(&key.1).key("")), Some(&group[..]));
        assert_eq!(Slot::of(&key), Tag(&key.1).slot());
        assert_eq!(*owners.entry(group).or_insert(key.1.clone()), key.1);
    }
}
