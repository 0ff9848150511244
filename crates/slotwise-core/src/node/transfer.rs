//! Taking entries out of a store for a move, and handing a whole slot to a sibling by pointer.

use std::fmt;

use crate::{
    Slot,
    change::Origin,
    key::HashedKey,
    partition::Sharing,
    store::{SlotWriter, Store, WriteScope},
    sync::Inside,
    table::{Entry, Table},
    time::Timestamp,
};

/// All the entries of a slot, out of any store.
pub struct Contents<V> {
    table: Table<V>,
    due: Timestamp,
}

/// [`Store::write_slot`] on one slot of two sibling stores at once.
pub fn write_both<V, R>(
    (one, other): (&Store<V>, &Store<V>),
    slot: Slot,
    f: impl FnOnce(&mut SlotWriter<'_, V>, &mut SlotWriter<'_, V>) -> R,
) -> R {
    assert!(!std::ptr::eq(one, other), "a store is not its own sibling");
    let (mut our_scope, mut their_scope) =
        (WriteScope::new(one, slot), WriteScope::new(other, slot));
    let result = {
        let _inside = Inside::enter(one.config().id);
        let _no_compaction = one.config().hold_compaction();
        let [ours, theirs] = [one, other].map(|store| store.lock_to_write(slot, Sharing::Never).0);
        // Wait for either lock only while holding neither.
        let (mut our_data, mut their_data) = loop {
            if let (our_data, Some(their_data)) = (ours.write(), theirs.try_write()) {
                break (our_data, their_data);
            }
            if let (their_data, Some(our_data)) = (theirs.write(), ours.try_write()) {
                break (our_data, their_data);
            }
        };
        our_scope.run(ours, &mut our_data, |ours| {
            their_scope.run(theirs, &mut their_data, |theirs| f(ours, theirs))
        })
    };
    drop((their_scope, our_scope));
    result
}

/// Takes out the entry of a key that is moving elsewhere. The listener and subscribers hear nothing.
pub fn take_entry<V>(slot: &mut SlotWriter<'_, V>, key: HashedKey<'_>) -> Option<Entry<V>> {
    slot.on_behalf_of(Origin::Transfer, |slot| slot.unlink(key))
}

/// Takes every entry out of a slot and voids every ticket, in a time that does not grow with it.
pub fn take_contents<V>(slot: &mut SlotWriter<'_, V>) -> Contents<V> {
    let slots = slot.reader().slot()..=slot.reader().slot();
    let (table, due) =
        slot.on_behalf_of(Origin::Transfer, |it| it.partition.take_table(&slots, Timestamp::MIN));
    Contents { table, due }
}

/// Replaces the entries of a slot that [`write_both`] has locked with the same slot's from a sibling.
///
/// Spend room for them first, or it is made afterwards. The eviction policy learns of them after the
/// lock is released.
pub fn install<V>(slot: &mut SlotWriter<'_, V>, Contents { table, due }: Contents<V>) {
    let replaced = take_contents(slot).table;
    slot.partition.deferred.departures.drop_table_later(replaced, None);
    slot.on_behalf_of(Origin::Transfer, |slot| slot.partition.install_table(table, due));
}

impl<V> fmt::Debug for Contents<V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Contents").field("len", &self.table.len()).finish()
    }
}
