//! Putting off a codec's read-back until a slot's lock is released.

use std::mem;

use super::Codec;
use crate::Result;

/// A codec in two steps. Reading back drops a value, and a value's `Drop` may call the cache.
pub(crate) struct TwoStep<'a, C> {
    codec: &'a C,
    without_read_back: Option<C>,
}

impl<'a, C> TwoStep<'a, C> {
    pub(crate) fn new<V>(codec: &'a C) -> Self
    where
        C: Codec<V>,
    {
        let without_read_back = codec.without_read_back().filter(|_| mem::needs_drop::<V>());
        Self { codec, without_read_back }
    }

    /// The codec to encode with, under the lock.
    pub(crate) fn under_lock(&self) -> &C {
        self.without_read_back.as_ref().unwrap_or(self.codec)
    }

    /// Runs `read_back` on what was encoded, if that is still owed.
    pub(crate) fn after_lock(&self, read_back: impl FnOnce(&C) -> Result<()>) -> Result<()> {
        if self.without_read_back.is_none() {
            return Ok(());
        }
        read_back(self.codec).map_err(|error| error.within("a value would not read back"))
    }
}
