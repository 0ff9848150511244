//! Expiry for the peers that have none, as an app would add it: a deadline beside each value.

use std::time::{Duration, Instant};

use crate::{Contender, Datum};

pub struct Stamped<C> {
    inner: C,
    lifetime: Duration,
}

impl<C> Stamped<C> {
    pub fn boxed<K, V: Datum>(inner: C, lifetime: Duration) -> Box<dyn Contender<K, V>>
    where
        C: Contender<K, (V, Instant)> + 'static,
    {
        Box::new(Self { inner, lifetime })
    }
}

impl<K, V: Datum, C: Contender<K, (V, Instant)>> Contender<K, V> for Stamped<C> {
    #[inline]
    fn get(&self, key: &K) -> Option<V> {
        let (value, deadline) = self.inner.get(key)?;
        (Instant::now() < deadline).then_some(value)
    }

    #[inline]
    fn insert(&self, key: &K, value: V) {
        self.inner.insert(key, (value, Instant::now() + self.lifetime));
    }

    #[inline]
    fn overwrite(&self, key: &K, value: V) {
        self.inner.overwrite(key, (value, Instant::now() + self.lifetime));
    }

    fn remove(&self, key: &K) {
        self.inner.remove(key);
    }

    fn settle(&self) -> usize {
        self.inner.settle()
    }
}
