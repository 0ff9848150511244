//! The near cache: decoded copies of what servers hold, absences included.
//!
//! A copy is served until its key is invalidated, its own time ends, or its connection's [`Trust`]
//! does. An invalidation only marks the copy, since dropping a value is code of the app's. A fill
//! holds a ticket from before its read, which an invalidation voids.

use std::{
    sync::{
        Arc,
        atomic::{
            AtomicU64,
            Ordering::{Relaxed, SeqCst},
        },
    },
    time::Duration,
};

use slotwise_core::{
    Bounds, Key, Slot,
    raw::{
        Claim, HashedKey, Lifetime, Options, Outcome, Purpose, SlotReader, Store, StoreConfig,
        Target, Ticket, Timestamp, ops,
    },
};

use super::protocol::{Listener, Trust};
use crate::SlotSet;

pub(crate) struct Near<V> {
    pub store: Arc<Store<NearCopy<V>>>,
    pub invalidations: AtomicU64,
}

pub(crate) struct NearCopy<V> {
    cached: CachedValue<V>,
    trust: Arc<Trust>,
    /// On the system's clock. An invalidation sets it to 0.
    until: AtomicU64,
}

impl<V> NearCopy<V> {
    #[inline(always)]
    fn read<F: ReturnAs<V>>(
        &self,
        trusted_until: impl FnOnce(&Trust) -> Timestamp,
    ) -> Option<Option<F::Out>> {
        let until = Timestamp::from_bits(self.until.load(SeqCst)).min(trusted_until(&self.trust));
        if until.has_passed() { None } else { F::read(&self.cached) }
    }
}

/// A value comes with the size of its encoding.
pub(crate) enum CachedValue<V> {
    Absent,
    Owned(V, u32),
    Shared(Arc<Aged<V>>, u32),
}

/// A value, and the time at which it needs a refresh.
pub(crate) struct Aged<V> {
    pub value: V,
    pub refresh_at: AtomicU64,
}

/// How a caller takes a value.
pub(crate) trait ReturnAs<V> {
    type Out: Send + Sync;

    fn new(value: V, refresh_at: Timestamp) -> Self::Out;

    /// With a time of refresh, the copy can give every form.
    fn keep(out: &Self::Out, bytes: u32, refresh_at: Option<Timestamp>) -> CachedValue<V>;

    /// `None` if the copy cannot give this form.
    fn read(cached: &CachedValue<V>) -> Option<Option<Self::Out>>;
}

/// A clone, from a copy that lies in the table itself.
pub(crate) struct Cloned;

impl<V: Clone + Send + Sync> ReturnAs<V> for Cloned {
    type Out = V;

    fn new(value: V, _: Timestamp) -> V {
        value
    }

    fn keep(value: &V, bytes: u32, refresh_at: Option<Timestamp>) -> CachedValue<V> {
        match refresh_at {
            None => CachedValue::Owned(value.clone(), bytes),
            Some(at) => CachedValue::Shared(Shared::new(value.clone(), at), bytes),
        }
    }

    #[inline(always)]
    fn read(cached: &CachedValue<V>) -> Option<Option<V>> {
        Some(match cached {
            CachedValue::Owned(value, _) => Some(value.clone()),
            CachedValue::Shared(aged, _) => Some(aged.value.clone()),
            CachedValue::Absent => None,
        })
    }
}

/// A pointer. An app's closure then runs with no lock held that an invalidation would wait for.
pub(crate) struct Shared;

impl<V: Send + Sync> ReturnAs<V> for Shared {
    type Out = Arc<Aged<V>>;

    fn new(value: V, refresh_at: Timestamp) -> Self::Out {
        Arc::new(Aged { value, refresh_at: refresh_at.to_bits().into() })
    }

    fn keep(aged: &Self::Out, bytes: u32, _: Option<Timestamp>) -> CachedValue<V> {
        CachedValue::Shared(aged.clone(), bytes)
    }

    #[inline(always)]
    fn read(cached: &CachedValue<V>) -> Option<Option<Self::Out>> {
        match cached {
            CachedValue::Shared(aged, _) => Some(Some(aged.clone())),
            CachedValue::Absent => Some(None),
            CachedValue::Owned(..) => None,
        }
    }
}

impl<V: Send + Sync + 'static> Near<V> {
    pub fn new(bounds: Bounds, cluster: &Options<V>) -> Self {
        let weigh = |_: &[u8], copy: &NearCopy<V>| match copy.cached {
            CachedValue::Absent => 0,
            CachedValue::Owned(_, bytes) | CachedValue::Shared(_, bytes) => bytes as usize,
        };
        let weigher = bounds.bytes.map(|_| Box::new(weigh) as _);
        let (clock, seed) = (cluster.clock.clone(), cluster.seed);
        let options = Options { bounds, weigher, clock, seed, ..Options::default() };
        Self { store: Store::new(StoreConfig::new(options)), invalidations: AtomicU64::new(0) }
    }

    /// What a key holds, if there is a copy to trust.
    #[inline(always)]
    pub fn get<F: ReturnAs<V>>(&self, key: &impl Key, counts: bool) -> Option<Option<F::Out>> {
        self.get_while::<F>(
            key,
            counts,
            #[inline(always)]
            |trust| trust.until(),
        )
    }

    /// [`get`](Self::get), from a server that was heard within `time`.
    pub fn get_in_outage<F: ReturnAs<V>>(
        &self,
        key: &[u8],
        counts: bool,
        time: Duration,
    ) -> Option<Option<F::Out>> {
        self.get_while::<F>(&key, counts, |trust| trust.heard_at().saturating_add(time))
    }

    #[inline(always)]
    fn get_while<F: ReturnAs<V>>(
        &self,
        key: &impl Key,
        counts: bool,
        trusted_until: impl FnOnce(&Trust) -> Timestamp,
    ) -> Option<Option<F::Out>> {
        let found = self.store.config().with_key(
            key,
            #[inline(always)]
            |key| {
                self.store.read_target(
                    Target::key(&key),
                    #[inline(always)]
                    move |slot| slot.touch(key)?.value().read::<F>(trusted_until),
                )
            },
        )?;
        Some(self.counted(found, counts))
    }

    /// A ticket to fill a key's copy.
    pub fn ticket(&self, key: &[u8]) -> Ticket {
        self.at(key, |slot, key| slot.watch(key))
    }

    /// Such a ticket, unless another caller is reading the key.
    pub fn claim(&self, key: &[u8]) -> Claim {
        self.at(key, |slot, key| slot.claim(key, Purpose::Load))
    }

    /// Keeps a copy, unless the ticket is void. It ends at `until` on the system's clock, or with
    /// its `lifetime` on the cluster's.
    ///
    /// Those who wait for the ticket get the copy either way, since they came before any invalidation.
    pub fn fill(
        &self,
        (key, ticket): (&[u8], Ticket),
        (cached, trust): (impl Fn() -> CachedValue<V>, Arc<Trust>),
        (until, lifetime): (Timestamp, Lifetime),
    ) {
        let copy =
            || NearCopy { cached: cached(), trust: trust.clone(), until: until.to_bits().into() };
        let key = self.store.config().key(key);
        let _too_large_to_keep =
            ops::insert_if(&self.store, key, copy(), lifetime, None, |slot| slot.honours(&ticket));
        ticket.finish(|| (lifetime == Lifetime::Default).then(|| Outcome::Value(Arc::new(copy()))));
    }

    /// What a key holds, if the fill that the caller has waited for gave a copy to trust.
    pub fn take_filled<F: ReturnAs<V>>(
        &self,
        outcome: Outcome,
        counts: bool,
    ) -> Option<Option<F::Out>> {
        let Outcome::Value(copy) = outcome else { return None };
        let found = copy.downcast_ref::<NearCopy<V>>()?.read::<F>(Trust::until)?;
        Some(self.counted(found, counts))
    }

    #[inline(always)]
    fn counted<T>(&self, found: Option<T>, counts: bool) -> Option<T> {
        if counts {
            self.store.count_read(found.is_some());
        }
        found
    }

    /// Stops serving a key's copy, and keeps the reads under way from filling one.
    pub fn forget(&self, key: &[u8]) {
        self.at(key, |slot, key| {
            slot.void_tickets_of(key);
            slot.peek(key).iter().for_each(|entry| entry.value().until.store(0, SeqCst));
        });
    }

    /// Stops serving the chosen copies of some slots.
    pub fn forget_where(&self, slots: &SlotSet, chosen: impl Fn(&[u8]) -> bool) {
        slots.in_steps(|rest| {
            self.store.read_target(Target::partition(*rest.start()), |part| {
                let is_chosen = |key: &[u8]| chosen(key) && slots.contains(Slot::of(key));
                let entries = part.entries().filter(|entry| is_chosen(entry.key()));
                entries.for_each(|entry| entry.value().until.store(0, SeqCst));
                *part.locked_slots().end()
            })
        });
    }

    fn at<R>(
        &self,
        key: &[u8],
        f: impl FnOnce(SlotReader<'_, NearCopy<V>>, HashedKey<'_>) -> R,
    ) -> R {
        let key = self.store.config().key(key);
        self.store.read_target(Target::key(&key), |slot| f(slot, key))
    }
}

impl<V: Send + Sync + 'static> Listener for Near<V> {
    fn invalidate(&self, key: &[u8]) {
        self.forget(key);
        self.invalidations.fetch_add(1, Relaxed);
    }
}
