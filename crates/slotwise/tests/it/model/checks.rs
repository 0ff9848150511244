//! What must hold after every call.

use std::{collections::BTreeSet, iter};

use slotwise::{Cause, Event};

use super::{
    Pair,
    script::Name,
    twin::{Twin, Value},
};

impl Pair {
    /// `written` are the call's own values, which it may not have evicted.
    pub(super) fn compare(&mut self, written: &[Value]) {
        let evicted = self.follow_listener(|_| false);
        assert!(
            evicted.iter().all(|(_, value)| !written.contains(value)),
            "{evicted:?} was the call's own"
        );
        if let Some(heaviest) = evicted.iter().map(|&(key, value)| Twin::weight(key, value)).max() {
            let had_room = self.twin.fits(self.cache.len() + 1, self.cache.bytes() + heaviest);
            // A value that expires as it is written may be reclaimed after its room was made.
            let all_live = written
                .iter()
                .all(|&value| self.twin.live.values().any(|entry| entry.value == value));
            assert!(
                !had_room || !all_live || self.twin.is_born_expired(),
                "{evicted:?} was evicted needlessly"
            );
            let overdue = self.twin.leaving.iter().filter(|(_, value, _)| !written.contains(value));
            assert!(
                overdue.count() == 0 || self.twin.is_born_expired(),
                "{evicted:?} went before an expired entry"
            );
        }
        self.compare_contents();
    }

    /// A batch is several inserts, so one may evict a value that the next would have replaced.
    pub(super) fn compare_after_batch(&mut self) {
        self.follow_listener(|cause| cause != Cause::Expired);
        self.compare_contents();
    }

    /// Matches what the listener heard with what left the twin, and returns what was evicted.
    fn follow_listener(&mut self, may_be_evicted: impl Fn(Cause) -> bool) -> Vec<(Name, Value)> {
        let mut evicted = Vec::new();
        for (key, value, cause) in self.departures.try_iter() {
            let key = Name::all().find(|name| name.text().as_bytes() == key).expect("a known key");
            if cause == Cause::Evicted && self.twin.peek(key) == Some(value) {
                self.twin.take(key, cause);
                evicted.push((key, value));
            }
            let expected = self.twin.leaving.iter().position(|&(_, leaving, _)| leaving == value);
            let expected =
                expected.unwrap_or_else(|| panic!("{value:?} left twice, or too soon: {cause:?}"));
            let (expected_key, _, expected_cause) = self.twin.leaving.remove(expected);
            assert_eq!(key, expected_key);
            assert!(
                cause == expected_cause
                    || cause == Cause::Evicted && may_be_evicted(expected_cause),
                "{value:?} was {cause:?}, and should have been {expected_cause:?}"
            );
            self.causes.push(cause);
        }
        // Only the expired may linger.
        assert!(
            self.twin.leaving.iter().all(|left| left.2 == Cause::Expired),
            "{:?}",
            self.twin.leaving
        );
        evicted
    }

    fn compare_contents(&mut self) {
        let Self { cache, twin, .. } = self;
        for key in Name::all() {
            assert_eq!(cache.ttl(key.text()), twin.ttl(key), "the time left of {key:?}");
        }
        let live = twin.live.iter().map(|(&key, entry)| (key, entry.value));
        let held: Vec<_> =
            live.chain(twin.leaving.iter().map(|&(key, value, _)| (key, value))).collect();
        let bytes = held.iter().map(|&(key, value)| Twin::weight(key, value)).sum();
        assert_eq!((cache.len(), cache.bytes()), (held.len(), bytes));
        assert!(twin.fits(held.len(), bytes));

        let (stats, heard) =
            (cache.stats(), |cause| self.causes.iter().filter(|&&it| it == cause).count() as u64);
        assert_eq!(stats.inserts, twin.inserts);
        assert_eq!(
            (stats.evictions, stats.expirations),
            (heard(Cause::Evicted), heard(Cause::Expired))
        );

        for event in iter::from_fn(|| self.events.try_recv()) {
            match event {
                Event::Written(key) => _ = self.announced.insert(key),
                Event::DeadlineChanged(key) => assert!(self.announced.contains(&key)),
                Event::Removed(key, _) => assert!(self.announced.remove(&key)),
                other => panic!("{other:?}"),
            }
        }
        assert_eq!(
            self.announced,
            BTreeSet::from_iter(held.iter().map(|(key, _)| key.text().into_bytes()))
        );
    }
}
