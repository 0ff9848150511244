//! Any body of a payload is refused, or is a value that survives being written and read again.

#![no_main]

use slotwise_core::raw::payload;
use slotwise_redis::Rdb;

libfuzzer_sys::fuzz_target!(|body: &[u8]| {
    let mut sealed = body.to_vec();
    payload::seal(&mut sealed, 0, 9);
    if let Ok(value) = payload::read(&Rdb, &sealed) {
        let mut again = Vec::new();
        payload::write(&Rdb, &value, &mut again).unwrap();
        assert_eq!(payload::read(&Rdb, &again).unwrap(), value);
    }
});
