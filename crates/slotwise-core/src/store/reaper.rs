//! Reclaiming expired entries with no thread and no timer for each entry.
//!
//! Each partition knows a time before which none of its entries expires, and the expiry index
//! orders the partitions by it. A visit to one that is due removes what has expired, and finds the
//! next such time.

use std::sync::atomic::Ordering::Relaxed;

use super::{Store, Target, evictor::Evictor, partition_writer::PartitionWriter};
use crate::{Cause, Slot, change::Origin, time::Timestamp};

/// Each change pays for a look at this many entries, and so does each entry that is reclaimed.
const VISITS_PER_CHANGE: usize = 8;
/// A write that needs room looks at this many entries for an expired one, and then evicts.
const VISITS_FOR_ROOM: usize = 32_768;
/// If it takes more than this many to find one, the partition's slots are better off apart.
const VISITS_TO_SPLIT: usize = 128;
/// Dropping stale handles, a call lets go of its locks after this many.
const HANDLES_PER_LOCK: usize = 512;

impl<V> Store<V> {
    /// Reclaims expired entries until it has looked at about this many. True if more are due.
    pub fn maintain_within(&self, entries: usize) -> bool {
        self.assert_not_reentered();
        let _flush = self.config.put_off_flush();
        let (now, mut visited) = (self.config.reclaimable_by(self.config.now()), 0);
        while let Some(slot) = self.expiry.due(now).next().filter(|_| !self.is_follower()) {
            if visited >= entries {
                return true;
            }
            let reaped =
                self.write_at_once(Target::partition(slot), |it| reap(&mut it.partition, now));
            visited += 1 + reaped.visited;
        }
        false
    }

    /// Reclaims every expired entry. If removals have left many handles with the eviction policy,
    /// it drops those too.
    pub fn maintain(&self) {
        self.maintain_within(usize::MAX);
        let (queued, len) = (self.policy.queued() as usize, self.len());
        if queued > len + len / 8 {
            for _ in 0..queued.div_ceil(HANDLES_PER_LOCK) {
                self.write_at_once(Target::partition(Slot::FIRST), |slot| {
                    self.policy.sweep(HANDLES_PER_LOCK, &mut Evictor(&mut slot.partition));
                });
            }
        }
    }
}

/// The share of reclaiming that every write does.
#[inline(always)]
pub(super) fn reap_after_write<V>(writer: &mut PartitionWriter<'_, V>) {
    if writer.deferred.changes > 0
        && let Some(now) = now_if_due(writer.store)
        && writer.origin != Origin::Master
    {
        reap_at_a_steady_pace(writer, now);
    }
}

/// The present, if some entry may have expired by then.
#[inline(always)]
pub(super) fn now_if_due<V>(store: &Store<V>) -> Option<Timestamp> {
    let first = store.expiry.first()?;
    Some(store.config.time.recently()).filter(|&now| first <= now)
}

/// Visiting a partition for each entry that expires would cost a write more than the rest of it.
/// Pausing after a visit that found little lets several expire there before the next.
#[inline(never)]
fn reap_at_a_steady_pace<V>(writer: &mut PartitionWriter<'_, V>, now: Timestamp) {
    let (now, debt) =
        (writer.store.config.reclaimable_by(now), &writer.store.counters.mine().reap_debt);
    let allowance = VISITS_PER_CHANGE * writer.deferred.changes as usize;
    let (mut spent, mut reclaimed) = (debt.load(Relaxed), 0);
    while spent < allowance
        && let Some(reaped) = reap_next(writer, now, |_, _| ())
    {
        spent += reaped.visited + 1;
        reclaimed += reaped.reclaimed;
    }
    debt.store(spent.saturating_sub(allowance + VISITS_PER_CHANGE * reclaimed), Relaxed);
}

/// Reclaims some expired entry, so that no live one is evicted. False if there is none.
#[inline(always)]
pub(super) fn reap_for_room<V>(writer: &mut PartitionWriter<'_, V>) -> bool {
    writer.store.expiry.first().is_some_and(|first| reap_until_one_goes(writer, first))
}

#[inline(never)]
fn reap_until_one_goes<V>(writer: &mut PartitionWriter<'_, V>, first: Timestamp) -> bool {
    let config = &writer.store.config;
    let now = config.reclaimable_by(config.time.now_for(config.reclaimable_at(first)));
    let split_if_wasteful = |writer: &PartitionWriter<'_, V>, reaped: &Reaped| {
        if reaped.visited > VISITS_TO_SPLIT * reaped.reclaimed.max(1) {
            writer.partition.set_crowded();
        }
    };
    let mut visited = 0;
    while first <= now
        && visited < VISITS_FOR_ROOM
        && let Some(reaped) = reap_next(writer, now, split_if_wasteful)
    {
        if reaped.reclaimed > 0 {
            return true;
        }
        visited += reaped.visited + 1;
    }
    false
}

fn reap_next<V>(
    writer: &mut PartitionWriter<'_, V>,
    now: Timestamp,
    inspect: impl Fn(&PartitionWriter<'_, V>, &Reaped),
) -> Option<Reaped> {
    writer.store.expiry.due(now).find_map(|slot| {
        writer.try_partition(slot, |writer| {
            let reaped = reap(writer, now);
            inspect(writer, &reaped);
            reaped
        })
    })
}

/// Reclaims the expired entries of a partition, or of one segment if it is large.
fn reap<V>(writer: &mut PartitionWriter<'_, V>, now: Timestamp) -> Reaped {
    let hasher = &writer.store.config.hasher;
    let expired = writer.reshape(|table, _| table.extract_expired(now, hasher));
    let reaped = Reaped { visited: expired.visited, reclaimed: expired.entries.len() };
    writer.set_due(expired.due);
    for entry in expired.entries {
        writer.retire(entry.hash(hasher), entry, Cause::Expired);
    }
    reaped
}

struct Reaped {
    visited: usize,
    reclaimed: usize,
}
