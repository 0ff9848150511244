//! Who decides whether a slot is served here: nobody in a plain cache, the router at a node.

use std::sync::Arc;

use slotwise_core::raw::{Keyspace, SlotReader, SlotWriter, Store, Target};
use slotwise_router::Node;
use slotwise_router::raw::{self, Mode};

use super::Routed;

pub trait SlotAccess<V>: Send + Sync + 'static {
    fn store(&self) -> &Arc<Store<V>>;
    fn node(&self) -> Option<&Node<V>>;
    fn read(&self, target: Target, mode: Mode, f: impl FnOnce(SlotReader<V>)) -> Routed<()>;
    fn write(&self, target: Target, mode: Mode, f: impl FnOnce(&mut SlotWriter<V>)) -> Routed<()>;
}

impl<V: Send + Sync + 'static> SlotAccess<V> for Arc<Store<V>> {
    fn store(&self) -> &Arc<Store<V>> {
        self
    }

    fn node(&self) -> Option<&Node<V>> {
        None
    }

    fn read(&self, target: Target, _: Mode, f: impl FnOnce(SlotReader<V>)) -> Routed<()> {
        Keyspace::read(self, target, f).map_err(|never| match never {})
    }

    fn write(&self, target: Target, _: Mode, f: impl FnOnce(&mut SlotWriter<V>)) -> Routed<()> {
        Keyspace::write(self, target, f).map_err(|never| match never {})
    }
}

impl<V: Send + Sync + 'static> SlotAccess<V> for Node<V> {
    fn store(&self) -> &Arc<Store<V>> {
        raw::store(self)
    }

    fn node(&self) -> Option<&Node<V>> {
        Some(self)
    }

    fn read(&self, target: Target, mode: Mode, f: impl FnOnce(SlotReader<V>)) -> Routed<()> {
        raw::request(self, mode).read(target, f)
    }

    fn write(&self, target: Target, mode: Mode, f: impl FnOnce(&mut SlotWriter<V>)) -> Routed<()> {
        raw::request(self, mode).write(target, f)
    }
}
