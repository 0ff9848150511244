//! Moving slots by pointer.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

use slotwise_core::{
    Error, ErrorKind, Result, Slot,
    raw::{Reservation, Usage},
};

use crate::{
    ShardId, SlotSet, control::Control, control::Handle, errors::refused, node::LocalNode,
    ownership,
};

/// The most slots, and about the most keys, for which room is set aside at once. Between batches
/// the control plane is free, and the move can be cancelled.
const BATCH_SLOTS: usize = 128;
const BATCH_KEYS: u64 = 16_384;

/// What one batch moved.
pub(super) struct Moved {
    pub slots: usize,
    pub keys: u64,
}

/// Hands over the first few of `slots`, and at least one.
pub(super) fn hand_over<V: Send + Sync + 'static>(
    cluster: &Handle<V>,
    slots: &[Slot],
    from: ShardId,
    to: ShardId,
) -> Result<Moved> {
    let mut headroom = Headroom::default();
    loop {
        let _batch = cluster.begin_batch();
        let (source, target) = ends(&cluster.control(), from, to)?;
        let (mut need, mut count) = (source.usage_of(slots[0]), 1);
        for &slot in slots.iter().take(BATCH_SLOTS).skip(1) {
            let with_it = need + source.usage_of(slot);
            // A batch must not keep all of a small shard's room from its writers.
            if with_it.entries > BATCH_KEYS || !fits(target, with_it + with_it) {
                break;
            }
            (need, count) = (with_it, count + 1);
        }
        // Making room may wait for writers, so it is done before the control plane is locked.
        let mut room = headroom.reserve(target, need, slots[0], to)?;
        let moved = cluster
            .operate(|it| hand_over_batch(it, &slots[..count], from, to, target, &mut room))?;
        if moved.slots > 0 {
            return Ok(moved);
        }
    }
}

/// The masters at both ends of a move, if it can be made safely now.
pub(super) fn ends<'a, V: Send + Sync + 'static>(
    control: &Control<'a, V>,
    from: ShardId,
    to: ShardId,
) -> Result<(&'a LocalNode<V>, &'a LocalNode<V>)> {
    let (source, target) =
        (control.members.master_of_whole(from)?, control.members.master_of_whole(to)?);
    if from == to {
        return Err(refused(format!("{from} cannot move a slot to itself")));
    }
    if !control.members.bus.connects(source, target) {
        let message = format!("the masters of {from} and {to} cannot reach each other");
        return Err(Error::new(ErrorKind::Unreachable, message));
    }
    Ok((control.members.node(source), control.members.node(target)))
}

fn hand_over_batch<V: Send + Sync + 'static>(
    control: &mut Control<'_, V>,
    slots: &[Slot],
    from: ShardId,
    to: ShardId,
    reserved_on: &LocalNode<V>,
    room: &mut Reservation<V>,
) -> Result<Moved> {
    let (source, target) = ends(control, from, to)?;
    ownership::expect_movable(&control.members, &slots.iter().copied().collect(), from)?;
    let has_room = |_: &&Slot| std::ptr::eq(target, reserved_on);
    let mut keys = Vec::new();
    // A listener or a value's `Clone` or `Drop` may panic. What has moved by then is announced.
    let handed = catch_unwind(AssertUnwindSafe(|| {
        let slots = slots.iter().filter(has_room);
        slots.map_while(|&it| source.hand_over(it, target, room)).for_each(|it| keys.push(it));
    }));
    let is_cut_short = handed.is_err() && source.has_handed_over(slots[keys.len()]);
    let slots = &slots[..keys.len() + usize::from(is_cut_short)];
    let moved: SlotSet = slots.iter().copied().collect();
    target.view.lock().note_used(&moved);

    // No fault can come between these steps, so no replica is promoted without the keys.
    let occupied = slots.iter().zip(&keys).filter(|(_, keys)| **keys > 0).map(|it| *it.0);
    let stage = AssertUnwindSafe(|| {
        control.replication.stage_on_replicas(&mut control.members, target.id(), occupied)
    });
    let staged = handed.and_then(|()| catch_unwind(stage));
    control.assign(&moved, to)?;
    if let Err(panic) = staged {
        // The move stands, and the replicas start afresh.
        for replica in control.members.nodes_of(to).into_iter().filter(|&node| node != target.id())
        {
            control.members.node(replica).backlog.invalidate();
        }
        control.replication.reset_feeds(&mut control.members, target.id());
        resume_unwind(panic);
    }
    control.flush(source.id());
    Ok(Moved { slots: slots.len(), keys: keys.iter().sum() })
}

fn fits<V>(node: &LocalNode<V>, need: Usage) -> bool {
    let bounds = node.store.bounds();
    let within = |need: u64, bound: Option<usize>| bound.is_none_or(|bound| need <= bound as u64);
    within(need.entries, bounds.entries) && within(need.bytes, bounds.bytes)
}

/// Fails, with the reason, if a shard could not hold this much of a slot even if it were empty.
pub(super) fn expect_fit<V>(
    target: &LocalNode<V>,
    need: Usage,
    slot: Slot,
    to: ShardId,
) -> Result<()> {
    if fits(target, need) {
        return Ok(());
    }
    let bounds = target.store.bounds();
    let bound = [(bounds.entries, "entries"), (bounds.bytes, "bytes")];
    let bound: Vec<_> =
        bound.iter().filter_map(|(max, unit)| Some(format!("{} {unit}", (*max)?))).collect();
    let message = format!(
        "slot {slot} holds {} keys in {} bytes, and {to} is bounded at {}: raise that bound, or \
         choose another shard",
        need.entries,
        need.bytes,
        bound.join(" and "),
    );
    Err(Error::new(ErrorKind::TooLarge, message))
}

/// Room beyond what was measured. It doubles with each try, so no writer can outrun a move.
#[derive(Default)]
pub(super) struct Headroom(u32);

impl Headroom {
    pub fn reserve<V>(
        &mut self,
        target: &LocalNode<V>,
        need: Usage,
        slot: Slot,
        to: ShardId,
    ) -> Result<Reservation<V>> {
        expect_fit(target, need, slot, to)?;
        let (bounds, spare) = (target.store.bounds(), (1 << self.0.min(40)) - 1);
        self.0 += 1;
        let pad = |need: u64, spare: u64, bound: Option<usize>| match bound {
            Some(bound) => need.saturating_add(spare).min(bound as u64),
            None => need,
        };
        target.store.reserve(
            slot,
            Usage {
                entries: pad(need.entries, spare, bounds.entries),
                bytes: pad(need.bytes, spare * 256, bounds.bytes),
            },
        )
    }
}
