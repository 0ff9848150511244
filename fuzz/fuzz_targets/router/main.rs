//! Calls from clients with stale maps, between moves and failures, against a plain map.

#![no_main]

mod calls;
mod faults;
mod invariants;
mod moves;
mod world;

use arbitrary::{Arbitrary, Unstructured};
use libfuzzer_sys::fuzz_target;
use world::World;

/// Longer inputs find nothing that shorter ones cannot, and slow the search.
const MAX_STEPS: usize = 200;

#[derive(Arbitrary, Debug)]
enum Step {
    Call { client: u8, call: calls::Call },
    Write { client: u8, key: world::Name },
    Reshard(moves::Reshard),
    Fault(faults::Fault),
}

fuzz_target!(|input: &[u8]| {
    let mut input = Unstructured::new(input);
    let mut world = World::new(input.arbitrary().unwrap_or_default());
    let is_traced = std::env::var_os("TRACE").is_some();
    for _ in 0..MAX_STEPS {
        let (false, Ok(step)) = (input.is_empty(), input.arbitrary()) else { break };
        if is_traced {
            eprintln!("{step:?}");
        }
        match step {
            Step::Call { client, call } => world.call(client, call),
            Step::Write { client, key } => world.call(client, calls::Call::Insert(key)),
            Step::Reshard(reshard) => world.reshard(reshard),
            Step::Fault(fault) => world.inject(fault),
        }
        world.check_step();
    }
    world.recover();
    world.check_end();
});
