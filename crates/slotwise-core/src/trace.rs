//! Events for the `tracing` crate, with the feature of that name. None is sent under a lock.
//!
//! They hold no value, and no key unless the app has asked for keys.
#![cfg_attr(not(feature = "tracing"), allow(unused_variables))]

use std::time::Duration;

use crate::{KeyBuf, config::StoreConfig};

/// Sends an event with the target `slotwise`, if the feature is on.
macro_rules! event {
    ($level:ident, $($fields:tt)*) => {
        #[cfg(feature = "tracing")]
        tracing::event!(target: "slotwise", tracing::Level::$level, $($fields)*);
    };
}

#[inline]
pub(crate) fn loaded<'a, V>(
    config: &StoreConfig<V>,
    keys: impl Iterator<Item = &'a KeyBuf> + Clone,
    time: Duration,
    has_failed: bool,
) {
    #[cfg(feature = "tracing")]
    let (cache, key) = (config.options.name.as_deref(), || {
        keys.clone()
            .next()
            .filter(|_| config.options.traces_keys)
            .map(|it| crate::error::quoted(it))
    });
    if has_failed {
        event!(WARN, cache, keys = keys.clone().count(), key = key(), ?time, "load failed");
    } else {
        event!(DEBUG, cache, keys = keys.clone().count(), key = key(), ?time, "loaded");
    }
}

/// `by` is `prefix`, `tag`, `label` or `retain`.
#[inline]
pub(crate) fn invalidated<V>(config: &StoreConfig<V>, by: &str, removed: usize) {
    event!(DEBUG, cache = config.options.name.as_deref(), by, removed, "invalidated");
}

#[inline]
pub(crate) fn cleared<V>(config: &StoreConfig<V>) {
    event!(DEBUG, cache = config.options.name.as_deref(), "cleared");
}

#[inline]
pub(crate) fn bounds_changed<V>(config: &StoreConfig<V>, bounds: crate::Bounds) {
    event!(
        INFO,
        cache = config.options.name.as_deref(),
        bounds.entries,
        bounds.bytes,
        "bounds changed"
    );
}

/// `what` is `saved` or `loaded`.
#[inline]
pub(crate) fn snapshot<V>(config: &StoreConfig<V>, what: &str, entries: u64) {
    event!(INFO, cache = config.options.name.as_deref(), entries, "snapshot {what}");
}

#[inline]
pub(crate) fn folder_opened<V>(config: &StoreConfig<V>, report: &crate::OpenReport) {
    #[cfg(feature = "tracing")]
    let (cache, entries) = (config.options.name.as_deref(), report.loaded);
    if report.lost_slots.is_empty() {
        event!(INFO, cache, entries, torn_bytes = report.torn_bytes, "folder opened");
    } else {
        event!(WARN, cache, entries, lost_slots = ?report.lost_slots, "folder opened");
    }
}
