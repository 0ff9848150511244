//! Keys of any type, and the way back from their bytes.

mod in_a_cache;
mod misuse;
mod properties;
mod refusals;
mod stored;

use arbitrary::Arbitrary;
use slotwise::{FromKey, Key};

#[derive(Clone, Debug, PartialEq, Key, FromKey)]
struct CartLine {
    #[key(tag)]
    user: u64,
    sku: String,
    size: Option<u8>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Arbitrary, Key, FromKey)]
#[key(prefix = "site:page")]
enum Page<T> {
    Home,
    Search(T, Option<T>),
    #[key(rename = "Profile")]
    User {
        tab: T,
        #[key(tag)]
        name: T,
    },
}

#[derive(Debug, PartialEq, Key, FromKey)]
struct Everything;

#[derive(Debug, PartialEq, Key, FromKey)]
#[key(prefix = "config", crate = slotwise)]
struct Config;
