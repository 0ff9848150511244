//! Bytes that are no key of the type get an error that says why.

use std::{fmt::Debug, num::NonZeroU8, path::PathBuf, time::Duration};

use slotwise::{ErrorKind, FromKey, Key, KeyBuf};

use super::{CartLine, Config, Everything, Page};

#[track_caller]
fn refused<K: FromKey + Debug>(key: impl Key, reason: &str) {
    let error = K::from_key(&KeyBuf::of(key)).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::InvalidArgument);
    assert!(error.to_string().contains(reason), "{error}");
}

#[test]
fn an_error_names_the_key_the_type_and_the_field() {
    let whole =
        r#""{x}:a:-" is not a key of type CartLine: field user: "x" is not a key of type u64"#;
    refused::<CartLine>("{x}:a:-", whole);
    refused::<CartLine>("7:a:-", "field user: it is not a hash tag");
    refused::<CartLine>("{7}:a", "field size: it is missing");
    refused::<CartLine>("{7}:a:-:", "too many fields");
    refused::<CartLine>("{7}:%3a:-", "field sku: it is wrongly escaped");
    refused::<CartLine>(b"{7}:\xff:-", "is not UTF-8");
    refused::<Page<u8>>("site:pages:Home", "its prefix is not \"site:page\"");
    refused::<Page<u8>>("site:page", "it names no variant");
    refused::<Page<u8>>("site:page:User:1:{2}", "there is no variant \"User\"");
    refused::<Config>("config:", "too many fields");
    refused::<Everything>("x", "Everything");
}

#[test]
fn another_spelling_of_a_value_is_another_key() {
    for number in ["007", "+7", "-0", "", "128"] {
        refused::<i8>(number, "i8");
    }
    for duration in ["1.0s", "1.s", "1.+5s", "1", "0.0000000001s", "18446744073709551616s"] {
        refused::<Duration>(duration, "Duration");
    }
    refused::<NonZeroU8>("0", "NonZero");
    refused::<PathBuf>("a//b", "PathBuf");
}

#[test]
fn a_recursive_type_is_read_to_a_limit() {
    #[derive(Debug, Key, FromKey)]
    enum Never {}
    #[derive(Debug, Key, FromKey)]
    struct Chain<T>(Option<Box<Chain<T>>>, Option<T>);
    #[derive(Debug, Key, FromKey)]
    struct Count(Option<Box<Count>>);

    let nested = |depth: usize| "+".repeat(depth - 1) + "-";
    refused::<Count>(nested(2000), "nests more than 128 deep");
    refused::<Count>(nested(129), "nests more than 128 deep");
    for key in [nested(128), nested(1)] {
        assert_eq!(KeyBuf::of(Count::from_key(key.as_bytes()).unwrap()), KeyBuf::of(key));
    }
    assert_eq!(KeyBuf::of(Chain::<Never>::from_key(b"+-%3A-:-").unwrap()), KeyBuf::of("+-%3A-:-"));
}
