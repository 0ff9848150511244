//! Serving one request: lock the slot, decide under that lock, then run or refuse.

use std::sync::atomic::Ordering::SeqCst;

use slotwise_core::{
    Slot,
    raw::{Keyspace, SlotReader, SlotWriter, Target, sync::yield_now},
};

use super::{
    LocalNode, Mode, Refusal,
    admission::{Denial, Presence, SlotState, admit, can_read_fast, can_write_fast},
};
use crate::{Health, NodeId, SlotMark};

impl<V: Send + Sync + 'static> LocalNode<V> {
    /// The common case of [`read`](Self::read), with nothing else inlined into an app's loop: the
    /// node is up and owns the slot outright. Otherwise it hands `f` back.
    #[inline(always)]
    pub fn try_read_fast<R, F: FnOnce(SlotReader<'_, V>) -> R>(
        &self,
        target: Target<'_>,
        mode: Mode,
        f: F,
    ) -> Result<R, F> {
        let Ok(outcome) = self.store.read(
            target,
            #[inline(always)]
            |slot| match can_read_fast(self.status(), self.states.get(slot), mode) {
                true => Ok(f(slot)),
                false => Err(f),
            },
        );
        outcome
    }

    /// The same for [`write`](Self::write).
    #[inline(always)]
    pub fn try_write_fast<R, F: FnOnce(&mut SlotWriter<'_, V>) -> R>(
        &self,
        target: Target<'_>,
        f: F,
    ) -> Result<R, F> {
        self.lock_to_write(
            target,
            #[inline(always)]
            |slot| match can_write_fast(self.status(), self.states.get(slot.reader())) {
                true => Ok(f(slot)),
                false => Err(f),
            },
        )
    }

    /// Runs `f` under the slot's shared lock, or hands it back with the reason.
    #[inline]
    pub fn read<R, F: FnOnce(SlotReader<'_, V>) -> R>(
        &self,
        target: Target<'_>,
        mode: Mode,
        f: F,
    ) -> Result<R, (F, Refusal)> {
        self.answer(target, false, mode, f, |f| {
            let Ok(outcome) = self.store.read(target, |mut slot| {
                if !can_read_fast(self.status(), self.states.get(slot), mode) {
                    // A key that was found present must not expire before `f` looks.
                    slot = slot.frozen();
                    if let Err(denial) = self.admit(slot, target, false, mode) {
                        return Err((f, denial));
                    }
                }
                Ok(f(slot))
            });
            outcome
        })
    }

    /// Runs `f` under the slot's exclusive lock, or hands it back with the reason.
    #[inline]
    pub fn write<R, F: FnOnce(&mut SlotWriter<'_, V>) -> R>(
        &self,
        target: Target<'_>,
        mode: Mode,
        f: F,
    ) -> Result<R, (F, Refusal)> {
        self.answer(target, true, mode, f, |f| {
            self.lock_to_write(target, |slot| {
                if !can_write_fast(self.status(), self.states.get(slot.reader())) {
                    slot.freeze_time();
                    if let Err(denial) = self.admit(slot.reader(), target, true, mode) {
                        if denial == Denial::Ask {
                            reclaim_before_redirect(slot, target);
                        }
                        return Err((f, denial));
                    }
                }
                Ok(f(slot))
            })
        })
    }

    #[inline(always)]
    fn lock_to_write<R>(
        &self,
        target: Target<'_>,
        f: impl FnOnce(&mut SlotWriter<'_, V>) -> R,
    ) -> R {
        let Ok(result) = self.store.write(target, f);
        self.backlog.drop_overflow();
        result
    }

    /// Whether a sibling still has one of these keys, which have left this node. Were it elected,
    /// its old value would hide whatever the target of the move had been given meanwhile.
    ///
    /// A migrating slot gains no key, and was replicated when it was marked. So a sibling that
    /// lacks a key now will never have it.
    #[cold]
    fn sibling_still_has(&self, target: Target<'_>) -> bool {
        let holds_one = |slot: SlotReader<'_, V>| {
            let mut keys = target.keys.into_iter().flatten();
            keys.any(|&key| slot.including_expired().peek(key).is_some())
        };
        let siblings = self.siblings.read().clone();
        siblings.iter().any(|store| store.read_target(Target::partition(target.slot), holds_one))
    }

    /// Repeats an attempt until it runs, or until the node can say why not.
    #[inline(always)]
    fn answer<R, F>(
        &self,
        target: Target<'_>,
        is_write: bool,
        mode: Mode,
        mut f: F,
        attempt: impl Fn(F) -> Result<R, (F, Denial)>,
    ) -> Result<R, (F, Refusal)> {
        loop {
            let denial;
            (f, denial) = match attempt(f) {
                Ok(result) => return Ok(result),
                Err(denied) => denied,
            };
            match self.explain(denial, target.slot, is_write, mode) {
                Some(Refusal::Ask { .. }) if is_write && self.sibling_still_has(target) => {
                    return Err((f, Refusal::WritesPaused));
                }
                Some(refusal) => return Err((f, refusal)),
                None => yield_now(),
            }
        }
    }

    /// Decides on a request for a slot that the caller has locked.
    #[inline(never)]
    pub(super) fn admit(
        &self,
        slot: SlotReader<'_, V>,
        target: Target<'_>,
        is_write: bool,
        mode: Mode,
    ) -> Result<(), Denial> {
        let presence = || {
            let Some(keys) = target.keys else { return Presence::Mixed };
            match keys.iter().filter(|&&key| slot.peek(key).is_some()).count() {
                present if present == keys.len() => Presence::All,
                0 if keys.iter().all(|key| key.bytes() == keys[0].bytes()) => Presence::OneAbsent,
                0 => Presence::AllAbsent,
                _ => Presence::Mixed,
            }
        };
        let state = self.states.get(slot);
        admit(self.status(), state, is_write, self.without_stale_asking(mode), presence)?;
        let must_wait = is_write && state == SlotState::LEAVING && !self.departures.admit(target);
        if must_wait { Err(Denial::WritesPaused) } else { Ok(()) }
    }

    fn without_stale_asking(&self, mut mode: Mode) -> Mode {
        mode.asking &= mode.imports.is_none_or(|imports| imports == self.imports());
        mode
    }

    /// Says where a denied request should go. `None` means that things have changed: try again.
    #[cold]
    fn explain(&self, denial: Denial, slot: Slot, is_write: bool, mode: Mode) -> Option<Refusal> {
        match denial {
            Denial::Unreachable => return Some(Refusal::Unreachable),
            Denial::TryAgain => return Some(Refusal::TryAgain),
            Denial::WritesPaused => return Some(Refusal::WritesPaused),
            Denial::NoReplicas => return Some(Refusal::NoReplicas),
            Denial::HandedOver => {
                let owner = NodeId::from_bits(self.handed_to.load(SeqCst));
                return Some(Refusal::Moved { slot, owner });
            }
            Denial::Down | Denial::NotMine | Denial::Ask => {}
        }
        let (view, mode) = (self.view.lock(), self.without_stale_asking(mode));
        let presence = || if denial == Denial::Ask { Presence::AllAbsent } else { Presence::All };
        if admit(self.status(), view.state_of(slot), is_write, mode, presence) != Err(denial) {
            return None;
        }
        let layout = view.gossip.layout();
        let shard = match (layout.owner(slot), denial, view.marks.get(&slot)) {
            (None, ..) => return Some(Refusal::SlotNotServed),
            (_, Denial::Down, _) => return Some(Refusal::ClusterDown),
            (_, Denial::Ask, Some(&SlotMark::Migrating(target))) => target,
            (Some(owner), ..) => owner,
        };
        Some(match layout.master(shard) {
            None => Refusal::Elsewhere { slot, shard },
            Some(target) if denial == Denial::Ask => Refusal::Ask { slot, target },
            Some(owner) if view.gossip.health_of(owner) == Health::Failed => Refusal::SlotNotServed,
            Some(owner) => Refusal::Moved { slot, owner },
        })
    }
}

/// The listener must hear that a key expired before the target takes a new write of it.
#[cold]
fn reclaim_before_redirect<V>(slot: &mut SlotWriter<'_, V>, target: Target<'_>) {
    target.keys.into_iter().flatten().for_each(|&key| slot.purge_if_expired(key));
}
