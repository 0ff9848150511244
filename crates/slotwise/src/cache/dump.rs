//! One key as a Redis DUMP payload.

use slotwise_core::raw::ops;

use super::Cache;
use crate::{Codec, Key, RestoreOptions, Result};

/// # DUMP and RESTORE
impl<V, C: Codec<V>> Cache<V, C> {
    /// A key's value as a Redis DUMP payload, which a real server's RESTORE accepts too.
    ///
    /// The payload has no key and no deadline. Dumping does not count as a read.
    ///
    /// ```
    /// let cache = slotwise::Cache::<u64>::new(100);
    /// cache.insert("rate:eur", 108)?;
    /// let payload = cache.dump("rate:eur")?.unwrap();
    /// cache.restore("rate:copy", &payload)?;
    /// assert_eq!(cache.get("rate:copy"), Some(108));
    /// # Ok::<_, slotwise::Error>(())
    /// ```
    ///
    /// # Errors
    /// [`Codec`](crate::ErrorKind::Codec) if the value cannot be encoded.
    pub fn dump(&self, key: impl Key) -> Result<Option<Vec<u8>>> {
        ops::dump(&self.store, &*self.codec, key)
    }

    /// Stores the value of a payload under a new key, as [`insert`](Self::insert) would.
    ///
    /// # Errors
    /// [`KeyExists`](crate::ErrorKind::KeyExists) if the key has a value,
    /// [`Corrupt`](crate::ErrorKind::Corrupt) if the payload is damaged,
    /// [`Codec`](crate::ErrorKind::Codec) if another codec or app version wrote it, and
    /// [`Unsupported`](crate::ErrorKind::Unsupported) for a newer RDB version or a Redis type that
    /// the codec does not read. None of these changes anything.
    pub fn restore(&self, key: impl Key, payload: &[u8]) -> Result<()> {
        self.restore_with(key, payload, RestoreOptions::new())
    }

    /// [`restore`](Self::restore), with a lifetime, a deadline, or leave to replace the key.
    pub fn restore_with(
        &self,
        key: impl Key,
        payload: &[u8],
        options: RestoreOptions,
    ) -> Result<()> {
        ops::restore(&self.store, &*self.codec, key, payload, options)
    }
}
