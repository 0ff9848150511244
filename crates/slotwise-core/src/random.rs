//! Seeds that differ from call to call and from process to process.

#[cfg(not(all(target_family = "wasm", target_os = "unknown")))]
pub(crate) fn seed() -> u64 {
    use std::hash::{BuildHasher, RandomState};
    RandomState::new().hash_one(())
}

/// On this target, `RandomState` is the same in every run.
#[cfg(all(target_family = "wasm", target_os = "unknown"))]
pub(crate) fn seed() -> u64 {
    let half = || (js_sys::Math::random() * f64::from(u32::MAX)) as u64;
    half() << 32 | half()
}
