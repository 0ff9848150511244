//! Runs the fuzzer's scripts against the model that the cache's property test uses.

#![no_main]

#[path = "../../crates/slotwise/tests/it/model/mod.rs"]
mod model;

use model::script::{Config, Step};

libfuzzer_sys::fuzz_target!(|script: (Config, Vec<Step>)| model::run(script.0, &script.1));
