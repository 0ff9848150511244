//! Random scripts against the model.

use arbitrary::{Arbitrary, Unstructured};
use proptest::{collection::vec, prelude::*, test_runner::RngSeed};
use slotwise::Tag;

use crate::model::{self, script::TAGS};

/// The fuzzer's decoding of bytes, so that both draw from the same scripts.
fn decoded<T: for<'a> Arbitrary<'a> + std::fmt::Debug>() -> impl Strategy<Value = T> {
    any::<[u8; 32]>()
        .no_shrink()
        .prop_map(|bytes| T::arbitrary(&mut Unstructured::new(&bytes)).unwrap())
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 40, failure_persistence: None, ..Default::default() })]

    #[test]
    fn a_cache_does_what_a_plain_map_does(config in decoded(), steps in vec(decoded(), 0..100)) {
        model::run(config, &steps);
    }
}

#[test]
fn two_of_the_models_tags_share_a_slot() {
    assert_eq!(Tag(TAGS[0]).slot(), Tag(TAGS[1]).slot());
}
