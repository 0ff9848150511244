//! Moving a slot as Redis does: MIGRATING, IMPORTING, and the keys a few at a time.

use std::fmt;

use slotwise_core::{
    Error, ErrorKind, Result, Slot,
    raw::{
        self, Origin, Reservation, SlotReader, Usage,
        node::{take_entry, write_both},
    },
};

use super::hand_over::{Headroom, ends, expect_fit};
use crate::{
    OpenSlot, ShardId, SlotMark, control::Control, control::Handle, errors::refused,
    node::LocalNode, ownership,
};

/// The most keys that move under one hold of the slot's locks.
const BATCH: usize = 256;

/// A key-by-key move that is under way. See [`Cluster::begin_move`](crate::Cluster::begin_move).
///
/// Dropping it leaves the slot half moved and fully served. `check` reports it, and `fix` ends it.
#[must_use = "the slot stays half moved until the move is finished or fixed"]
pub struct SlotMove<V> {
    cluster: Handle<V>,
    open: OpenSlot,
}

impl<V: Send + Sync + 'static> SlotMove<V> {
    pub(crate) fn begin(cluster: &Handle<V>, slot: Slot, to: ShardId) -> Result<Self> {
        let open = cluster.operate(|control| {
            let from = control.owner_of(slot);
            let from =
                from.ok_or_else(|| refused(format!("slot {slot} has no owner: call fix")))?;
            let (source, target) = ends(control, from, to)?;
            ownership::expect_movable(&control.members, &slot.into(), from)?;
            if target.usage_of(slot).entries > 0 {
                return Err(refused(format!("{to} has stray keys of slot {slot}: call fix")));
            }
            expect_fit(target, source.usage_of(slot), slot, to)?;
            Ok(ownership::open(
                &mut control.members,
                &mut control.replication,
                OpenSlot { slot, from, to },
            ))
        })?;
        Ok(Self::resume(cluster, open))
    }

    pub(crate) fn resume(cluster: &Handle<V>, open: OpenSlot) -> Self {
        Self { cluster: cluster.clone(), open }
    }

    /// The slot, and the shards at both ends.
    pub fn open_slot(&self) -> OpenSlot {
        self.open
    }

    /// Moves up to `keys` keys, and returns how many it moved. Fewer means that none is left.
    ///
    /// # Errors
    /// If either shard is not serving, or the move has been ended by another call. After a
    /// failover, the same move goes on between the new masters.
    pub fn step(&self, keys: usize) -> Result<usize> {
        let (cluster, open) = (&self.cluster, self.open);
        let mut moved = 0;
        while moved < keys {
            let batch = Selection::First((keys - moved).min(BATCH));
            match move_keys(cluster, open, batch, OnConflict::Replace, |control| {
                ownership::expect_open(&control.members, open)
            })? {
                0 => break,
                count => moved += count,
            }
        }
        Ok(moved)
    }

    /// Moves the keys that are left and makes the target the owner. Returns how many it moved.
    ///
    /// # Errors
    /// As for [`step`](Self::step). The move stays open, and can be tried again.
    pub fn finish(&self) -> Result<usize> {
        let OpenSlot { slot, from, to } = self.open;
        let mut moved = 0;
        loop {
            moved += self.step(usize::MAX)?;
            reclaim_expired(&self.cluster, slot);
            let is_done = self.cluster.operate(|control| {
                ownership::expect_open(&control.members, self.open)?;
                // New keys go to the target, so the source stays empty unless the move is reversed.
                let (source, _) = ends(control, from, to)?;
                let is_empty = source.store.read_slot(slot, |slot| slot.is_empty());
                if is_empty {
                    control.assign(&slot.into(), to)?;
                }
                Ok(is_empty)
            })?;
            if is_done {
                return Ok(moved);
            }
        }
    }

    /// Turns the move around: finishing it now brings every key back to where it came from.
    ///
    /// # Errors
    /// As for [`step`](Self::step).
    pub fn reverse(&mut self) -> Result<()> {
        let OpenSlot { slot, from, to } = self.open;
        self.open = self.cluster.operate(|control| {
            ownership::expect_open(&control.members, self.open)?;
            let (source, target) = ends(control, from, to)?;
            // Each key must be found from the owner, so the owner changes with the direction.
            source.swap_ends(slot, target);
            for (shard, mark) in [(to, SlotMark::Migrating(from)), (from, SlotMark::Importing(to))]
            {
                for node in control.members.nodes_of(shard) {
                    control.members.node(node).view.lock().reversing = Some((slot, mark));
                }
            }
            control.assign(&slot.into(), to)?;
            control.flush(target.id());
            control.flush(source.id());
            Ok(OpenSlot { slot, from: to, to: from })
        })?;
        Ok(())
    }
}

impl<V> fmt::Debug for SlotMove<V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("SlotMove").field(&self.open).finish()
    }
}

/// Which of a slot's keys to move.
#[derive(Clone, Copy)]
pub(crate) enum Selection<'a> {
    First(usize),
    Named(&'a [&'a [u8]]),
}

/// What to do with a key that the target already has.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum OnConflict {
    Replace,
    KeepTheirs,
    /// Move the others, leave this one, and fail.
    Fail,
}

impl Selection<'_> {
    fn keys<V>(self, slot: SlotReader<'_, V>) -> (Vec<Vec<u8>>, Usage) {
        let config = slot.store().config();
        let entries: Vec<_> = match self {
            Self::First(count) => slot.entries().take(count).collect(),
            Self::Named(keys) => keys.iter().filter_map(|key| slot.peek(config.key(key))).collect(),
        };
        let usage =
            entries.iter().fold(Usage::default(), |sum, it| sum + Usage::entry(it.weight()));
        (entries.iter().map(|entry| entry.key().to_vec()).collect(), usage)
    }
}

/// Expired keys are not moved. Once only they are left with a slot's owner, this reclaims them,
/// so that they are counted and the listener hears of them.
pub(crate) fn reclaim_expired<V: Send + Sync + 'static>(cluster: &Handle<V>, slot: Slot) {
    let control = cluster.control();
    let master = control.owner_of(slot).and_then(|owner| control.members.master_of(owner).ok());
    let node = master.map(|master| control.members.node(master));
    drop(control);
    if let Some(node) = node {
        raw::reclaim_expired(&node.store, slot);
    }
}

/// Redis's MIGRATE, with nothing serialized. Returns how many keys left the source.
pub(crate) fn move_keys<V: Send + Sync + 'static>(
    cluster: &Handle<V>,
    OpenSlot { slot, from, to }: OpenSlot,
    selection: Selection<'_>,
    on_conflict: OnConflict,
    check: impl Fn(&Control<'_, V>) -> Result<()>,
) -> Result<usize> {
    let mut headroom = Headroom::default();
    loop {
        let _batch = cluster.begin_batch();
        let (source, reserved_on) = {
            let control = cluster.control();
            check(&control).and_then(|()| ends(&control, from, to))?
        };
        let (_, need) = source.store.read_slot(slot, |slot| selection.keys(slot));
        let mut room = headroom.reserve(reserved_on, need, slot, to)?;
        let mut control = cluster.control();
        let (source, target) = check(&control).and_then(|()| ends(&control, from, to))?;
        if std::ptr::eq(target, reserved_on)
            && let Some((moved, had_twins)) =
                transfer(source, target, slot, selection, on_conflict, &mut room)
        {
            // The log has whichever of a key's two values was written last.
            if had_twins {
                control.members.rewrite_in_log([(to, slot)]);
            }
            // No fault can come between, so no promoted replica has a key twice or not at all.
            control.flush(target.id());
            control.flush(source.id());
            return moved;
        }
    }
}

/// Moves keys under both locks, so that a reader finds each on one side. `None` if out of room.
/// Also tells whether both sides had one of the keys.
fn transfer<V>(
    source: &LocalNode<V>,
    target: &LocalNode<V>,
    slot: Slot,
    selection: Selection<'_>,
    on_conflict: OnConflict,
    room: &mut Reservation<V>,
) -> Option<(Result<usize>, bool)> {
    write_both((&source.store, &target.store), slot, |ours, theirs| {
        ours.freeze_time();
        let (keys, need) = selection.keys(ours.reader());
        if !room.spend_part(theirs, need) {
            return None;
        }
        let (mut moved, mut is_busy, mut had_twins) = (0, false, false);
        for key in keys.iter().map(|key| source.store.config().key(key)) {
            let has_twin = theirs.reader().peek(key).is_some();
            let is_kept = has_twin && on_conflict != OnConflict::Replace;
            if is_kept && on_conflict == OnConflict::Fail {
                is_busy = true;
            } else if let Some(entry) = take_entry(ours, key) {
                (moved, had_twins) = (moved + 1, had_twins || has_twin);
                match is_kept {
                    true => ours.drop_later(entry.into_value()),
                    false => {
                        theirs.on_behalf_of(Origin::Transfer, |theirs| theirs.put_entry(entry))
                    }
                }
            }
        }
        let busy = || Error::new(ErrorKind::KeyExists, "BUSYKEY Target key name already exists.");
        Some((if is_busy { Err(busy()) } else { Ok(moved) }, had_twins))
    })
}
