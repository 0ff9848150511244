//! Holds both paths of the slot hash to the `crc16` crate, at every alignment.

#![no_main]

use slotwise_core::{Slot, raw::portable_slot_of};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    for key in (0..=bytes.len().min(16)).map(|skipped| &bytes[skipped..]) {
        let slots = [Slot::of(key), portable_slot_of(key)].map(Slot::index);
        assert_eq!(slots, [by_definition(key); 2], "{}", key.escape_ascii());
    }
});

fn by_definition(key: &[u8]) -> u16 {
    let tag = key.iter().position(|&byte| byte == b'{').and_then(|open| {
        let rest = &key[open + 1..];
        Some(&rest[..rest.iter().position(|&byte| byte == b'}')?])
    });
    crc16::State::<crc16::XMODEM>::calculate(tag.filter(|tag| !tag.is_empty()).unwrap_or(key))
        % 16384
}
