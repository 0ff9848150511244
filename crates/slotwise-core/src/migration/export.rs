//! The sending side of a move.

use std::{fmt, mem, sync::Arc};

use super::{
    Batch,
    walk::{Walk, reclaim_expired},
};
use crate::{
    Bincode, Codec, Error, ErrorKind, KeyBuf, Result, Slot,
    codec::TwoStep,
    node::take_entry,
    store::{BatchId, ExportState, SlotReader, Store},
    ticket::Ticket,
};

/// A walk that empties one slot in batches, while the slot stays in use.
///
/// Take a batch, deliver it, [`acknowledge`](Self::acknowledge) it, and repeat until there is none.
/// A key leaves only then, and only if it has not changed; the removal listener and subscribers do
/// not hear of it. A key that was written meanwhile is sent again, and one that was removed is sent
/// as a deletion. From a key's third sending on, its writers wait for the acknowledgement, each for
/// a second at most, so that a hot key still moves.
///
/// The walk ends when it finds the slot empty, so send new keys to the target meanwhile. It may be
/// dropped at any point: the next walk of that slot takes over, with the deletions still owed.
#[must_use = "nothing moves until its batches are taken and acknowledged"]
pub struct SlotExport<V, C = Bincode> {
    store: Arc<Store<V>>,
    codec: Arc<C>,
    slot: Slot,
    max_keys: usize,
    max_bytes: usize,
    sends_before_hold: u32,
    walk: Walk,
    /// Keys that the target may have, and that have not left. Those with tickets are in `awaited`.
    unsettled: Vec<Sent>,
    awaited: Option<BatchId>,
}

struct Sent {
    key: KeyBuf,
    sends: u32,
    ticket: Option<Ticket>,
}

/// Begins or resumes the walk of a slot.
///
/// # Errors
/// [`ErrorKind::Conflict`] while another is open: each would take the other's moves for removals.
pub fn export_slot<V, C>(
    store: &Arc<Store<V>>,
    codec: Arc<C>,
    slot: Slot,
) -> Result<SlotExport<V, C>> {
    let owed = match store.migrations().exports.lock().insert(slot, ExportState::Open) {
        None => Vec::new(),
        Some(ExportState::Interrupted(keys)) => keys,
        Some(ExportState::Open) => {
            let message = format!("slot {slot} is already being exported: drop that walk first");
            return Err(Error::new(ErrorKind::Conflict, message));
        }
    };
    Ok(SlotExport {
        store: store.clone(),
        codec,
        slot,
        max_keys: 512,
        max_bytes: 1 << 20,
        sends_before_hold: 2,
        walk: Walk::default(),
        unsettled: owed.into_iter().map(|key| Sent { key, sends: 1, ticket: None }).collect(),
        awaited: None,
    })
}

impl<V, C: Codec<V>> SlotExport<V, C> {
    /// Bounds a batch's keys, 512 by default. It always has at least one.
    pub fn max_keys(mut self, keys: usize) -> Self {
        self.max_keys = keys.max(1);
        self
    }

    /// Bounds a batch's bytes, 1 MiB by default. A larger value travels alone.
    pub fn max_bytes(mut self, bytes: usize) -> Self {
        self.max_bytes = bytes;
        self
    }

    /// Makes a key's writers wait once it has been sent this often before. It is not promised to apps.
    #[doc(hidden)]
    pub fn hold_after(mut self, sends: u32) -> Self {
        self.sends_before_hold = sends;
        self
    }

    /// The next batch, or `None` if the slot is empty and nothing is owed.
    ///
    /// If the last batch was not acknowledged, its keys come again, as they are now.
    ///
    /// # Errors
    /// The codec's, with the key named. Nothing has left, and the walk can be tried again.
    pub fn next_batch(&mut self) -> Result<Option<Batch>> {
        let (store, codec) = (self.store.clone(), self.codec.clone());
        let codec = TwoStep::new(&*codec);
        loop {
            let id = store.migrations().next_batch_id();
            let mut batch = Batch::new(id, self.slot);
            let filled = store.read_slot(self.slot, |slot| {
                self.stop_awaiting();
                if self.unsettled.is_empty() {
                    self.send_new_keys(slot, codec.under_lock(), &mut batch)
                } else {
                    self.send_again(slot, codec.under_lock(), &mut batch)
                }
            });
            let read_back = |codec: &C| batch.items().try_for_each(|it| it.decode(codec).map(drop));
            filled
                .and_then(|()| codec.after_lock(read_back))
                .inspect_err(|_| self.stop_awaiting())?;
            if !batch.is_empty() {
                self.awaited = Some(id);
                return Ok(Some(batch));
            }
            if reclaim_expired(&store, self.slot) {
                return Ok(None);
            }
        }
    }

    /// Says that the target has applied `batch`, and returns how many keys left on that account.
    ///
    /// Only the latest batch counts, and only once. Any other is ignored.
    pub fn acknowledge(&mut self, batch: &Batch) -> usize {
        if self.awaited.take_if(|awaited| *awaited == batch.id).is_none() {
            return 0;
        }
        let mut moved = 0;
        self.store.write_slot(self.slot, |slot| {
            slot.freeze_time();
            self.unsettled.retain_mut(|sent| {
                let is_settled = sent.ticket.take().is_some_and(|it| slot.reader().honours(&it));
                let key = slot.config().key(&sent.key);
                if is_settled && let Some(entry) = take_entry(slot, key) {
                    slot.drop_later(entry.into_value());
                    moved += 1;
                }
                !is_settled
            });
        });
        moved
    }

    /// Gives the move up, and returns the keys of which the target may hold outdated copies.
    /// A later walk of the slot starts afresh, and sends no deletions for them.
    pub fn abandon(mut self) -> Vec<Vec<u8>> {
        self.unsettled.drain(..).map(|sent| sent.key.to_vec()).collect()
    }

    fn stop_awaiting(&mut self) {
        self.awaited = None;
        self.unsettled.iter_mut().for_each(|sent| sent.ticket = None);
    }

    fn send_new_keys(
        &mut self,
        slot: SlotReader<'_, V>,
        codec: &C,
        batch: &mut Batch,
    ) -> Result<()> {
        let (mut outcome, wall) = (Ok(true), slot.store().config().wall_offset());
        self.walk.offer(slot, |entry| {
            batch.len() < self.max_keys && {
                outcome = batch.push(codec, entry.key(), Some(entry), wall, self.max_bytes);
                matches!(outcome, Ok(true))
            }
        });
        outcome?;
        self.unsettled.extend(batch.items().map(|item| {
            let mut sent = Sent { key: KeyBuf::of(item.key()), sends: 0, ticket: None };
            sent.follow(slot, self.sends_before_hold);
            sent
        }));
        Ok(())
    }

    fn send_again(&mut self, slot: SlotReader<'_, V>, codec: &C, batch: &mut Batch) -> Result<()> {
        let wall = slot.store().config().wall_offset();
        for sent in self.unsettled.iter_mut().take(self.max_keys) {
            let entry = slot.peek(slot.store().config().key(&sent.key));
            if !batch.push(codec, &sent.key, entry, wall, self.max_bytes)? {
                break;
            }
            sent.follow(slot, self.sends_before_hold);
        }
        Ok(())
    }
}

impl Sent {
    /// Counts a sending, and takes the ticket that will tell whether it is still current.
    fn follow<V>(&mut self, slot: SlotReader<'_, V>, sends_before_hold: u32) {
        let key = slot.store().config().key(&self.key);
        let is_hot = self.sends >= sends_before_hold;
        self.ticket = Some(if is_hot { slot.hold(key) } else { slot.watch(key) });
        self.sends = self.sends.saturating_add(1);
    }
}

impl<V, C> Drop for SlotExport<V, C> {
    fn drop(&mut self) {
        let owed: Vec<_> =
            mem::take(&mut self.unsettled).into_iter().map(|sent| sent.key).collect();
        let mut exports = self.store.migrations().exports.lock();
        if owed.is_empty() {
            exports.remove(&self.slot);
        } else {
            exports.insert(self.slot, ExportState::Interrupted(owed));
        }
    }
}

impl<V, C> fmt::Debug for SlotExport<V, C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SlotExport")
            .field("slot", &self.slot)
            .field("unsettled", &self.unsettled.len())
            .finish_non_exhaustive()
    }
}
