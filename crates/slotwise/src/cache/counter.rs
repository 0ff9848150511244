use slotwise_core::raw::ops;

use super::infallible;
use crate::{Cache, Key, Result, Text};

/// # Counting
impl<V: AsRef<str> + From<String> + Send + Sync + 'static> Cache<V, Text> {
    /// Adds `by` to the number that a key holds as text, and returns the sum. A key with no value
    /// counts from 0 and gets the cache's usual lifetime. Any other keeps its deadline.
    ///
    /// It is here so that code can go on to a `Client`, where this takes one round trip to a server.
    /// For numbers that stay in this process, [`compute`](Self::compute) needs no text.
    ///
    /// # Errors
    /// [`Codec`](crate::ErrorKind::Codec) if the value is no integer, and
    /// [`InvalidArgument`](crate::ErrorKind::InvalidArgument) if the sum does not fit.
    #[doc(alias("incr", "incrby"))]
    pub fn increment(&self, key: impl Key, by: i64) -> Result<i64> {
        infallible(ops::increment(&self.store, key, by))
    }
}
