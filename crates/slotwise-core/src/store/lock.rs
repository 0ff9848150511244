//! Finding and locking the partition of a call, and splitting it first if it does not suit.

use std::mem;

use super::{SlotReader, SlotWriter, Store, Target, WriteScope};
use crate::{
    Slot,
    format::log::range_of,
    key::HashedKey,
    partition::{Partition, PartitionData, Sharing},
    slot::{Slots, short::SHORT_KEY},
    sync::{Inside, ReadGuard, WriteGuard, prefetch},
    table::{Entry, Table},
    time::Timestamp,
};

pub(crate) type Locked<'a, V> = (&'a Partition<V>, WriteGuard<'a, PartitionData<V>>);
type ReadLocked<'a, V> = (&'a Partition<V>, ReadGuard<'a, PartitionData<V>>);

impl<V> Store<V> {
    /// Runs `f` with the target's lock shared.
    #[inline(always)]
    pub fn read_target<R>(&self, target: Target<'_>, f: impl FnOnce(SlotReader<'_, V>) -> R) -> R {
        let (Target { slot, sharing, .. }, partition) = (target, self.find_prefetching(target));
        // The usual case makes no call, so the compiler keeps the key in registers.
        if let Some(_inside) = Inside::enter_outermost(self.config.id)
            && let Some(data) = partition.try_read()
            && partition.suits(sharing, &data)
        {
            return f(SlotReader { store: self, slot, partition, data: &data, now: None });
        }
        self.lock_and_read(partition, (slot, sharing, f))
    }

    /// Waits for any [hold](SlotReader::hold) on the target, and runs `f` with its lock held alone.
    ///
    /// Then, with no lock held and even if `f` panics, it makes room for what `f` added, calls the
    /// listener and drops the values that left.
    #[inline(always)]
    pub fn write_target<R>(
        &self,
        target: Target<'_>,
        f: impl FnOnce(&mut SlotWriter<'_, V>) -> R,
    ) -> R {
        self.write_locked(
            target.slot,
            #[inline(always)]
            || {
                let partition = self.find_prefetching(target);
                self.lock_after_holds(target, partition, partition.try_write())
            },
            f,
        )
    }

    /// [`write_target`](Self::write_target) for the store's owner, who waits for no hold.
    #[inline]
    pub fn write_at_once<R>(
        &self,
        target: Target<'_>,
        f: impl FnOnce(&mut SlotWriter<'_, V>) -> R,
    ) -> R {
        self.write_locked(target.slot, || self.lock_to_write(target.slot, target.sharing), f)
    }

    /// [`read_target`](Self::read_target) on a whole slot.
    #[inline]
    pub fn read_slot<R>(&self, slot: Slot, f: impl FnOnce(SlotReader<'_, V>) -> R) -> R {
        self.read_target(Target::slot(slot), f)
    }

    /// [`write_at_once`](Self::write_at_once) on a whole slot.
    #[inline]
    pub fn write_slot<R>(&self, slot: Slot, f: impl FnOnce(&mut SlotWriter<'_, V>) -> R) -> R {
        self.write_at_once(Target::slot(slot), f)
    }

    /// Reclaims a key's entry if it has expired, unless that would mean waiting for its lock.
    #[cold]
    pub fn reclaim(&self, key: &[u8]) {
        let key = self.config.key(key);
        // A read never waits for the disk.
        if self
            .config
            .folder()
            .is_some_and(|it| !it.log.has_room(range_of(key.slot()), key.bytes().len()))
        {
            return;
        }
        let mut scope = WriteScope::new(self, key.slot());
        let _inside = Inside::enter(self.config.id);
        let partition = self.partitions.find(key.slot());
        if let Some(mut data) = partition.try_write_unless_split() {
            scope.run(partition, &mut data, |slot| slot.reclaim(key));
            scope.skip_wait();
        }
    }

    /// Starts loading the entries of a batch, each from the store that `store_of` expects it in.
    /// Each step reads what the one before has fetched.
    #[inline(always)]
    pub fn prefetch_batch<'a>(keys: &[HashedKey<'_>], store_of: impl Fn(Slot) -> &'a Self)
    where
        V: 'a,
    {
        keys.iter().for_each(|key| store_of(key.slot()).prefetch_slot(key.slot()));
        for key in keys {
            let store = store_of(key.slot());
            let partition = store.partitions.find(key.slot());
            match partition.hint.prefetch::<V>(key.hash()) {
                // With the waits overlapping, one more bucket is worth loading.
                Some(entry) => prefetch(entry.wrapping_sub(size_of::<Entry<V>>())),
                None if partition.is_shared() => {}
                None => store.look_ahead(key.slot(), |table| table.prefetch_in_segment(key.hash())),
            }
        }
        for key in keys.iter().filter(|key| key.bytes().len() > SHORT_KEY) {
            store_of(key.slot()).look_ahead(key.slot(), |table| table.prefetch_key(key.hash()));
        }
    }

    /// Runs a prefetch that must read a slot's table, unless it would have to wait for that.
    #[inline(never)]
    fn look_ahead(&self, slot: Slot, prefetch: impl FnOnce(&Table<V>)) {
        if let Some(data) = self.partitions.find(slot).try_read() {
            prefetch(&data.table);
        }
    }

    /// Starts loading the lock and the header of a slot's partition.
    #[inline(always)]
    pub fn prefetch_slot(&self, slot: Slot) {
        prefetch(std::ptr::from_ref(self.partitions.find(slot)).addr());
    }

    /// Waits for a slot's partition, and splits it until it suits.
    #[inline(never)]
    pub(crate) fn lock_to_write(&self, slot: Slot, sharing: Sharing) -> Locked<'_, V> {
        loop {
            let partition = self.partitions.find(slot);
            let mut data = partition.write();
            if partition.suits(sharing, &data) && !partition.is_crowded() {
                return (partition, data);
            }
            self.split(partition, &mut data);
        }
    }

    /// Passing a tuple keeps `f` in registers on the caller's fast path.
    #[inline(never)]
    fn lock_and_read<R>(
        &self,
        partition: &Partition<V>,
        (slot, sharing, f): (Slot, Sharing, impl FnOnce(SlotReader<'_, V>) -> R),
    ) -> R {
        let _inside = Inside::enter(self.config.id);
        let suited =
            Some((partition, partition.read())).filter(|(it, data)| it.suits(sharing, data));
        let (partition, data) = suited.unwrap_or_else(|| self.split_to_read(slot, sharing));
        f(SlotReader { store: self, slot, partition, data: &data, now: None })
    }

    #[cold]
    fn split_to_read(&self, slot: Slot, sharing: Sharing) -> ReadLocked<'_, V> {
        loop {
            let partition = self.partitions.find(slot);
            match partition.read() {
                data if partition.suits(sharing, &data) => return (partition, data),
                unsuited => drop(unsuited),
            }
            if !partition.is_split() {
                self.split(partition, &mut partition.write());
            }
        }
    }

    /// Goes on from a first `attempt` at the lock of the target's partition.
    #[inline(always)]
    pub(super) fn lock_after_holds<'a>(
        &'a self,
        target: Target<'_>,
        partition: &'a Partition<V>,
        attempt: Option<WriteGuard<'a, PartitionData<V>>>,
    ) -> Locked<'a, V> {
        match attempt {
            Some(data) if partition.has_no_flags() && partition.suits(target.sharing, &data) => {
                (partition, data)
            }
            attempt => {
                let mut key = None;
                let (partition, data) =
                    self.lock_after_holds_slowly(target.copied(&mut key), partition, attempt);
                (partition, data)
            }
        }
    }

    #[cold]
    #[inline(never)]
    fn lock_after_holds_slowly<'a>(
        &'a self,
        target: Target<'_>,
        partition: &'a Partition<V>,
        attempt: Option<WriteGuard<'a, PartitionData<V>>>,
    ) -> Locked<'a, V> {
        if attempt.is_none() && partition.is_root() {
            // Threads have met at the store's one lock.
            partition.set_crowded();
        }
        let lock = || self.lock_to_write(target.slot, target.sharing);
        let (partition, data) = attempt
            .filter(|data| partition.suits(target.sharing, data) && !partition.is_crowded())
            .map_or_else(lock, |data| (partition, data));
        let slots: Slots = match (target.keys, target.sharing) {
            (None, Sharing::Any) => partition.slots(),
            _ => target.slot..=target.slot,
        };
        match partition.is_ticketed().then(|| self.tickets.hold_on(&slots, target.keys)).flatten() {
            None => (partition, data),
            Some(hold) => {
                drop(data);
                hold.wait_for_release();
                lock()
            }
        }
    }

    #[inline(always)]
    pub(super) fn find_prefetching(&self, target: Target<'_>) -> &Partition<V> {
        let partition = self.partitions.find(target.slot);
        if let Some(&[key]) = target.keys {
            partition.hint.prefetch::<V>(key.hash());
        }
        partition
    }

    #[inline(always)]
    pub(super) fn write_locked<'a, R>(
        &'a self,
        slot: Slot,
        lock: impl FnOnce() -> Locked<'a, V>,
        f: impl FnOnce(&mut SlotWriter<'_, V>) -> R,
    ) -> R {
        // Declared first, so that it is dropped if the end of the scope panics.
        let result;
        {
            let mut scope = WriteScope::new(self, slot);
            let _inside = Inside::enter(self.config.id);
            let (partition, mut data) = lock();
            result = scope.run(partition, &mut data, f);
        }
        result
    }

    /// It moves no more entries than one table holds, however large the store is.
    #[cold]
    fn split(&self, partition: &Partition<V>, data: &mut PartitionData<V>) {
        if partition.is_split() {
            return;
        }
        let PartitionData { table, due } = mem::take(data);
        let (before, mut after) = (table.allocated(), 0);
        self.expiry.reschedule(partition.first_slot(), due, Timestamp::MAX);
        let children =
            self.partitions.split(partition, table, &self.config.hasher, |slot, data| {
                self.expiry.reschedule(slot, Timestamp::MAX, data.due);
                after += data.table.allocated();
            });
        self.budget.count_tables(before, after + children);
    }
}
