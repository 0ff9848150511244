use slotwise_core::{Key, KeyBuf, Result, Slot, Text, raw::ops};

use super::{Client, Intent};

/// # Counting
impl<V: AsRef<str> + From<String> + Send + Sync + 'static> Client<V, Text> {
    /// Adds `by` to the number that a key holds as text, and returns the sum. A key with no value
    /// counts from 0 and gets the cluster's usual lifetime. Any other keeps its deadline.
    ///
    /// On a server it is `INCRBY`, in one round trip. It takes as many as [`update`](Self::update)
    /// with `time_to_idle`, `refresh_after`, `expire_after`, a clock of the app's, or an indexed tag.
    ///
    /// # Errors
    /// [`Codec`](slotwise_core::ErrorKind::Codec) if the value is no integer, and
    /// [`InvalidArgument`](slotwise_core::ErrorKind::InvalidArgument) if the sum does not fit.
    #[doc(alias("incr", "incrby"))]
    pub fn increment(&self, key: impl Key, by: i64) -> Result<i64> {
        let key = KeyBuf::of(key);
        let counted =
            self.begin_call(Slot::of(&key))?.and_then(|it| it.wait(it.increment(&key, by)));
        counted
            .unwrap_or_else(|| self.retrying(Intent::Any, |call| ops::increment(call, &key, by))?)
    }
}
