//! Moving slots back from a server.

use std::{collections::HashSet, ops::ControlFlow, sync::atomic::Ordering::SeqCst};

use parking_lot::RwLockWriteGuard;
use slotwise_core::{
    Error, Result, Slot,
    raw::{Family, Keyspace, SlotReader, SlotWriter, Store, Target, Usage, ops},
};

use super::{Outpost, changes::Changed};
use crate::{
    ShardId, SlotSet,
    control::{Control, refused},
    node::{Litter, Server},
    shared::Handle,
};

const READ_AT_ONCE: usize = 1024;

/// What came back.
pub(super) struct Imported {
    pub keys: usize,
    /// Keys that the cluster's codec cannot read. They are someone else's, and stay where they are.
    pub unreadable: usize,
}

/// All of a move's slots come back together, because listing some of them may take a scan of the
/// whole server. `on_keys` hears of each batch, and can cancel. Their keys on the server become
/// leftovers.
pub(super) fn import<V: Send + Sync + 'static>(
    cluster: &Handle<V>,
    outpost: &Outpost<V>,
    (slots, to): (&SlotSet, ShardId),
    mut on_keys: impl FnMut(usize) -> ControlFlow<()>,
) -> Result<Option<Imported>> {
    let target = cluster.control().master_of_whole(to).map(|node| cluster.server(node.seat()))?;
    let changes = outpost.changes.track();
    let keys = Vec::from_iter(outpost.keys(slots, None)?);
    let mut arrival = Arrival::new(outpost, target, slots, to);
    arrival.expect_room(Usage { entries: keys.len() as u64, bytes: 0 })?;
    for batch in keys.chunks(READ_AT_ONCE) {
        arrival.copy(batch)?;
        if on_keys(arrival.copied.len()).is_break() {
            return Ok(None);
        }
    }
    drop(keys);
    changes.catch_up().try_for_each(|changed| arrival.copy_again(changed))?;
    let stopped = outpost.stop_calls();
    arrival.copy_again(changes.seal())?;
    let keys = slots.iter().map(|slot| target.usage_of(slot).entries as usize).sum();
    cluster.operate(|control| arrival.commit(control, stopped))?;
    Ok(Some(Imported { keys, unreadable: arrival.unreadable.len() }))
}

/// Copies in a node that does not serve their slots yet. Unless it is committed, they are dropped.
struct Arrival<'a, V: Send + Sync + 'static> {
    outpost: &'a Outpost<V>,
    target: &'a Server<V>,
    /// The target's history, which ends if it loses its data or its place.
    history: u64,
    slots: &'a SlotSet,
    to: ShardId,
    copied: HashSet<Vec<u8>>,
    unreadable: HashSet<Vec<u8>>,
    bytes: u64,
    is_committed: bool,
}

impl<'a, V: Send + Sync + 'static> Arrival<'a, V> {
    fn new(
        outpost: &'a Outpost<V>,
        target: &'a Server<V>,
        slots: &'a SlotSet,
        to: ShardId,
    ) -> Self {
        target.discard(slots.iter(), &mut Litter::default());
        let (history, copied, unreadable) =
            (target.log.end().history, <_>::default(), <_>::default());
        Self {
            outpost,
            target,
            history,
            slots,
            to,
            copied,
            unreadable,
            bytes: 0,
            is_committed: false,
        }
    }

    /// A shard makes room by evicting, but the slots must not crowd out their own keys.
    fn expect_room(&self, need: Usage) -> Result<()> {
        let first = self.slots.iter().next().expect("a move has a slot");
        self.target.store.write_slot(first, |slot| slot.check_fits(need)).map_err(|error| {
            let message = format!(
                "{} cannot hold the keys of slots {}: raise its bound, or move fewer ({error})",
                self.to, self.slots
            );
            Error::new(error.kind(), message)
        })
    }

    fn copy(&mut self, keys: &[Vec<u8>]) -> Result<()> {
        let (scratch, space) = (&self.outpost.scratch, Quiet(&self.target.store));
        for (key, stored) in keys.iter().zip(self.outpost.server.read(keys)?) {
            let hashed = space.family().key(key);
            let weight = || {
                space.read(Target::key(&hashed), |it| it.peek(hashed).map_or(0, |it| it.weight()))
            };
            if self.copied.remove(key) | self.unreadable.remove(key) {
                self.bytes = self.bytes.saturating_sub(weight()?);
                ops::remove(&space, key)?;
            }
            match stored.map(|stored| scratch.decode(key, &stored)) {
                Some(Ok((value, lifetime))) => {
                    ops::insert(&space, key, value, lifetime)??;
                    self.bytes += weight()?;
                    self.copied.insert(key.clone());
                }
                Some(Err(_)) => _ = self.unreadable.insert(key.clone()),
                None => {}
            }
        }
        self.expect_room(Usage { entries: self.copied.len() as u64, bytes: self.bytes })
    }

    fn copy_again(&mut self, changed: Changed) -> Result<()> {
        let keys = changed.keys.into_iter().filter(|key| self.slots.contains(Slot::of(key)));
        Vec::from_iter(keys).chunks(READ_AT_ONCE).try_for_each(|batch| self.copy(batch))
    }

    /// The commit point.
    fn commit(
        &mut self,
        control: &mut Control<'_, V>,
        stopped: RwLockWriteGuard<'_, ()>,
    ) -> Result<()> {
        let master = control.master_of_whole(self.to)?;
        if master != self.target.id() || self.target.log.end().history != self.history {
            return Err(refused(format!("{} failed over or restarted meanwhile", self.to)));
        }
        control.flush(master);
        control.take_from_server(self.slots, self.outpost, self.to, &stopped)?;
        self.is_committed = true;
        self.outpost.leftovers.lock().extend(self.copied.drain());
        Ok(())
    }
}

impl<V: Send + Sync + 'static> Drop for Arrival<'_, V> {
    fn drop(&mut self) {
        if !self.is_committed {
            self.target.discard(self.slots.iter(), &mut Litter::default());
        }
    }
}

impl<V: Send + Sync + 'static> Control<'_, V> {
    /// Makes a shard the owner of slots that a server has.
    pub(super) fn take_from_server(
        &mut self,
        slots: &SlotSet,
        outpost: &Outpost<V>,
        to: ShardId,
        stopped: &RwLockWriteGuard<'_, ()>,
    ) -> Result<()> {
        self.master_of(to)?;
        self.shared.remotes.returns.fetch_add(1, SeqCst);
        outpost.lose(slots, stopped);
        // Their keys are written elsewhere from now on, which no ticket here would hear of.
        slots.iter().for_each(|slot| outpost.scratch.store.write_slot(slot, |slot| slot.clear()));
        self.assign(slots, to)
    }
}

/// A store whose writes make no events, whoever owns their slots.
struct Quiet<'a, V>(&'a Store<V>);

impl<V> Keyspace<V> for Quiet<'_, V> {
    type Error = Error;

    fn family(&self) -> &Family<V> {
        self.0.family()
    }

    fn read<R>(&self, target: Target<'_>, f: impl FnOnce(SlotReader<'_, V>) -> R) -> Result<R> {
        Ok(self.0.read_slot(target.slot, f))
    }

    fn write<R>(
        &self,
        target: Target<'_>,
        f: impl FnOnce(&mut SlotWriter<'_, V>) -> R,
    ) -> Result<R> {
        Ok(self.0.write_slot(target.slot, |slot| slot.quietly(f)))
    }
}
