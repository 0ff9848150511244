//! Any file of users is refused by line, or is saved as one that means the same.

#![no_main]

use slotwise_redis::raw::resave_users;

libfuzzer_sys::fuzz_target!(|rules: &[u8]| {
    match resave_users(&[b"user u ", rules].concat()) {
        Ok(saved) => assert_eq!(resave_users(&saved), Ok(saved)),
        Err(problem) => assert!(problem.starts_with("line "), "{problem}"),
    }
});
