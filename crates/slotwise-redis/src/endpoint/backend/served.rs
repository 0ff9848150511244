//! The one implementation of [`Backend`].

use std::marker::PhantomData;
use std::sync::Arc;

use slotwise_core::Slot;
use slotwise_core::raw::{Entry, SlotReader, SlotWriter, Target, ops};
use slotwise_router::raw::Mode;
use slotwise_router::{Life, Node};

use super::{Access, Backend, Detour, Gate, Lens, Member, Routed, Usage, Watch};
use crate::Value;
use crate::command::{Reader, Result, Writer};

pub struct Served<V, G, L> {
    gate: G,
    lens: L,
    values: PhantomData<fn() -> V>,
}

impl<V: Send + Sync + 'static, G: Gate<V>, L: Lens<V>> Served<V, G, L> {
    pub fn boxed(gate: G, lens: L) -> Arc<dyn Backend> {
        Arc::new(Self { gate, lens, values: PhantomData })
    }

    // What has no keys runs on any node in any state, and so does not ask the gate.
    fn reading(&self, access: &Access, f: impl FnOnce(SlotReader<V>)) -> Routed<()> {
        let (store, slot) = (self.gate.store(), access.slot);
        store.config().with_keys(access.keys, |keys| match keys {
            [] => store.read_target(Target::partition(slot), |slot| {
                f(slot);
                Ok(())
            }),
            _ => self.gate.read(Target::keys_in(slot, keys).alone(), access.mode, f),
        })
    }

    fn writing(&self, access: &Access, f: impl FnOnce(&mut SlotWriter<V>)) -> Routed<()> {
        let (store, slot) = (self.gate.store(), access.slot);
        store.config().with_keys(access.keys, |keys| match keys {
            [] => store.write_at_once(Target::partition(slot), |slot| {
                f(slot);
                Ok(())
            }),
            _ => self.gate.write(Target::keys_in(slot, keys).alone(), access.mode, f),
        })
    }
}

impl<V: Send + Sync + 'static, G: Gate<V>, L: Lens<V>> Backend for Served<V, G, L> {
    fn life(&self) -> Life {
        self.gate.node().map_or(Life::Running, Node::life)
    }

    fn member(&self) -> Option<&dyn Member> {
        self.gate.node().map(|node| node as _)
    }

    fn node(&self) -> Option<&Node<Value>> {
        self.gate.node().and_then(L::operable)
    }

    fn check(&self, access: &Access, writes: bool) -> Routed<()> {
        if writes { self.writing(access, |_| ()) } else { self.reading(access, |_| ()) }
    }

    fn read(&self, access: &Access, run: &mut dyn FnMut(Result<&dyn Reader>)) -> Routed<()> {
        self.reading(access, |slot| self.lens.read(slot, access.keys, run))
    }

    fn write(&self, access: &Access, run: &mut dyn FnMut(&mut Writer)) -> Routed<()> {
        self.writing(access, |slot| self.lens.write(slot, run))
    }

    fn watch(&self, key: &[u8]) -> Watch {
        let store = self.gate.store();
        let key = store.config().key(key);
        store.write_slot(key.slot(), |slot| {
            slot.freeze_time();
            slot.purge_if_expired(key);
            let slot = slot.reader();
            Watch {
                ticket: slot.watch(key),
                expires_at: slot.peek(key).and_then(Entry::expires_at),
            }
        })
    }

    fn honours(&self, watch: &Watch) -> bool {
        let now = || self.gate.store().config().now();
        watch.ticket.is_valid() && watch.expires_at.is_none_or(|deadline| now() < deadline)
    }

    fn scan(
        &self,
        cursor: u64,
        count: usize,
        type_name: Option<&str>,
        wanted: &dyn Fn(&[u8]) -> bool,
    ) -> (u64, Vec<Vec<u8>>) {
        let page = ops::scan(self.gate.store(), cursor.into(), count, |entry| {
            let fits = type_name.is_none() || type_name == self.lens.type_name(entry.value());
            fits.then(|| entry.key().to_vec())
        });
        // Patterns are matched with no lock held.
        let Ok(page) = page;
        (
            page.next.map_or(0, u64::from),
            page.keys.into_iter().flatten().filter(|key| wanted(key)).collect(),
        )
    }

    fn keys_in(&self, slot: Slot, limit: usize) -> Vec<Vec<u8>> {
        let keys = |slot: SlotReader<V>| {
            slot.entries().take(limit).map(|entry| entry.key().to_vec()).collect()
        };
        self.gate.store().read_slot(slot, keys)
    }

    fn count_in(&self, slot: Slot) -> usize {
        self.gate.store().read_slot(slot, |slot| slot.live_len())
    }

    fn usage(&self) -> Usage {
        let store = self.gate.store();
        let max_bytes = store.bounds().bytes;
        Usage {
            keys: store.len(),
            bytes: max_bytes.map(|_| store.bytes()),
            max_bytes,
            stats: store.stats(),
        }
    }

    fn maintain(&self) {
        self.gate.store().maintain();
    }

    fn clear(&self) -> Routed<()> {
        Slot::all().try_for_each(|slot| {
            match self.gate.write(Target::slot(slot), Mode::LOCAL, |slot| slot.clear()) {
                Err(Detour::Moved { .. } | Detour::Elsewhere { .. } | Detour::SlotNotServed) => {
                    Ok(())
                }
                outcome => outcome,
            }
        })
    }
}
