//! The receiving side of a move.

use super::Batch;
use crate::{
    Codec, Result,
    capacity::Usage,
    format::entry_head::EntryHead,
    key::HashedKey,
    node::prepare_arrival,
    ops::Keyspace,
    store::{SlotWriter, Target},
};

struct Arrival<'a, V> {
    key: HashedKey<'a>,
    head: EntryHead<'a>,
    /// `None` for a deletion.
    value: Option<V>,
}

/// Applies a batch whole or not at all. False if it, or a later one, was applied before.
pub fn import<V, S: Keyspace<V>>(space: &S, codec: &impl Codec<V>, batch: &Batch) -> Result<bool> {
    let mut arrivals = Vec::with_capacity(batch.len());
    for item in batch.items() {
        let value = item.decode(codec)?;
        arrivals.push(Arrival { key: space.config().key(item.key()), head: item.head, value });
    }
    let applied = space.write(Target::slot(batch.slot()).alone(), |slot| -> Result<bool> {
        let imports = &slot.store().migrations().imports;
        let last = imports.lock().get(&batch.slot()).copied();
        if last.is_some_and(|last| last.origin == batch.id.origin && last.number >= batch.id.number)
        {
            return Ok(false);
        }
        apply(slot, &mut arrivals)?;
        imports.lock().insert(batch.slot(), batch.id);
        Ok(true)
    });
    let applied = applied.map_err(Into::into)??;
    space.config().check_log().map(|()| applied)
}

fn apply<V>(slot: &mut SlotWriter<'_, V>, arrivals: &mut [Arrival<'_, V>]) -> Result<()> {
    // All that can fail comes first.
    let (mut puts, mut need) = (Vec::with_capacity(arrivals.len()), Usage::default());
    let mut now = None;
    for Arrival { key, head, value } in arrivals.iter() {
        let has_expired = (head.times.expires_at()).is_some_and(|at| {
            at <= *now
                .get_or_insert_with(|| slot.config().wall_offset().unix_millis(slot.reader().now()))
        });
        let live = value.as_ref().filter(|_| !has_expired);
        let prepared = live.map(|value| prepare_arrival(slot, *key, value, *head));
        let prepared = prepared.transpose().map_err(|error| error.at_key(head.key))?;
        need = need + prepared.as_ref().map_or(Usage::default(), |it| it.usage::<V>(*key));
        puts.push(prepared);
    }
    let keys = arrivals.iter().map(|arrival| arrival.key);
    slot.check_room(keys, need).map_err(|error| error.within("the batch"))?;

    slot.freeze_time();
    slot.reserve_table(need.entries as usize);
    for (arrival, prepared) in arrivals.iter_mut().zip(puts) {
        match prepared.and_then(|prepared| Some((arrival.value.take()?, prepared))) {
            Some((value, prepared)) => slot.put(arrival.key, value, prepared),
            None => _ = slot.remove(arrival.key),
        }
    }
    Ok(())
}
