//! The bytes that leave a store. `docs/formats.md` specifies them.

pub mod crc64;
pub(crate) mod entry_head;
pub(crate) mod log;
pub mod payload;
pub mod snapshot;

/// The version of a snapshot or a batch. One without labels is written as the first release wrote
/// it, so that the two can run side by side.
pub(crate) fn version_for(has_labels: bool) -> u16 {
    if has_labels { NEWEST_VERSION } else { 1 }
}

pub(crate) const NEWEST_VERSION: u16 = 2;
