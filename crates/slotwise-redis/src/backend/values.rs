//! How commands see a slot's values.

use std::sync::Arc;

use foldhash::HashMap;
use slotwise_core::Codec;
use slotwise_core::raw::{SlotReader, SlotWriter, rdb};
use slotwise_router::Node;

use crate::db::{Reader, Result, Writer, deadline_of};
use crate::{Rdb, Value};

pub trait ValueAccess<V>: Clone + Send + Sync + 'static {
    fn read(&self, slot: SlotReader<V>, keys: &[&[u8]], run: &mut dyn FnMut(Result<&dyn Reader>));
    fn write(&self, slot: &mut SlotWriter<V>, run: &mut dyn FnMut(&mut Writer));
    fn type_name(&self, value: &V) -> Option<&'static str>;
    fn earliest_field_deadline(value: &V) -> Option<u64>;
    /// The node, if clients may give it orders.
    fn operable(node: &Node<V>) -> Option<&Node<Value>>;
}

/// The values are [`Value`]s.
#[derive(Clone)]
pub struct Direct;

impl ValueAccess<Value> for Direct {
    fn read(&self, slot: SlotReader<Value>, _: &[&[u8]], run: &mut dyn FnMut(Result<&dyn Reader>)) {
        run(Ok(&slot.frozen()));
    }

    fn write(&self, slot: &mut SlotWriter<Value>, run: &mut dyn FnMut(&mut Writer)) {
        run(&mut Writer::new(slot));
    }

    fn type_name(&self, value: &Value) -> Option<&'static str> {
        Some(value.type_name())
    }

    fn earliest_field_deadline(value: &Value) -> Option<u64> {
        if let Value::Hash(hash) = value { hash.earliest_deadline() } else { None }
    }

    fn operable(node: &Node<Value>) -> Option<&Node<Value>> {
        Some(node)
    }
}

/// The values are shown as a real server would hold their payloads. Looking at them leaves no
/// trace in the statistics, the eviction order or the idle times.
pub struct Encoded<C>(pub Arc<C>);

impl<C> Clone for Encoded<C> {
    fn clone(&self) -> Self {
        Self(Arc::clone(&self.0))
    }
}

impl<C> Encoded<C> {
    fn show<V>(&self, value: &V) -> Result<Value>
    where
        C: Codec<V>,
    {
        let mut bytes = Vec::new();
        self.0.write_rdb(value, &mut bytes)?;
        let mut reader = rdb::Reader::new(&bytes);
        Ok(Rdb.read_rdb(reader.byte()?, &mut reader)?)
    }
}

impl<V, C: Codec<V>> ValueAccess<V> for Encoded<C> {
    fn read(&self, slot: SlotReader<V>, keys: &[&[u8]], run: &mut dyn FnMut(Result<&dyn Reader>)) {
        let (slot, mut values) = (slot.frozen(), HashMap::default());
        for &key in keys {
            let entry = slot.peek(slot.store().config().key(key));
            let Some(entry) = entry.filter(|_| !values.contains_key(key)) else { continue };
            match self.show(entry.value()) {
                Ok(value) => values.insert(key, value),
                Err(refusal) => return run(Err(refusal)),
            };
        }
        run(Ok(&Shown { slot, values }));
    }

    fn write(&self, _: &mut SlotWriter<V>, _: &mut dyn FnMut(&mut Writer)) {
        unreachable!("a read-only endpoint refuses writes before it routes them");
    }

    fn type_name(&self, value: &V) -> Option<&'static str> {
        self.show(value).ok().map(|value| value.type_name())
    }

    fn earliest_field_deadline(_: &V) -> Option<u64> {
        None
    }

    fn operable(_: &Node<V>) -> Option<&Node<Value>> {
        None
    }
}

struct Shown<'a, V> {
    slot: SlotReader<'a, V>,
    values: HashMap<&'a [u8], Value>,
}

impl<V> Reader for Shown<'_, V> {
    fn value(&self, key: &[u8]) -> Option<&Value> {
        self.values.get(key)
    }

    fn contains(&self, key: &[u8]) -> bool {
        self.values.contains_key(key)
    }

    fn deadline(&self, key: &[u8]) -> Option<i64> {
        deadline_of(self.slot, key)
    }

    fn now(&self) -> i64 {
        self.slot.store().config().wall_offset().unix_millis(self.slot.now()) as i64
    }
}
