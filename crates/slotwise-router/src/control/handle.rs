//! What keeps a cluster alive.

use std::sync::{Arc, Weak};

use slotwise_core::{Result, raw::StoreConfig};

use super::{Control, Shared, driver::Driver};
use crate::{backlog::Copier, settings::Settings, traffic::Traffic};

/// Keeps a cluster, and its driver, alive.
pub(crate) struct Handle<V> {
    driver: Arc<Driver>,
    shared: Arc<Shared<V>>,
}

impl<V: Send + Sync + 'static> Handle<V> {
    pub fn new(
        config: Arc<StoreConfig<V>>,
        settings: Settings,
        traffic: Traffic,
        seed: u64,
    ) -> Self {
        Self {
            driver: Arc::default(),
            shared: Arc::new(Shared::new(config, settings, traffic, seed)),
        }
    }

    /// Carries out an operator's call, and lets the nodes hear of it.
    pub fn operate<R>(&self, call: impl FnOnce(&mut Control<'_, V>) -> Result<R>) -> Result<R> {
        let mut control = self.control();
        let result = call(&mut control);
        control.settle();
        result.and_then(|result| control.save().map(|()| result))
    }

    /// Injects a fault, whose consequences then take their course.
    pub fn inject(&self, fault: impl FnOnce(&mut Control<'_, V>) -> Result<()>) -> Result<()> {
        let result = fault(&mut self.keep_time()?.control());
        self.wake_driver();
        result
    }

    /// Puts every write so far, and the layout, on the disk.
    pub fn sync(&self) -> Result<()> {
        self.config.sync().and(self.control().save())
    }

    /// Readies the cluster for its first replica.
    pub fn allow_replicas(&self) -> Result<&Self>
    where
        V: Clone,
    {
        self.replication.copier.get_or_init(Copier::new);
        self.keep_time()
    }

    /// Makes sure that time is kept, ahead of a call whose consequences take time.
    pub fn keep_time(&self) -> Result<&Self> {
        let _control = self.control();
        self.driver.start(&self.shared).map(|()| self)
    }
}

pub(crate) struct WeakHandle<V> {
    driver: Weak<Driver>,
    shared: Weak<Shared<V>>,
}

impl<V> Handle<V> {
    pub fn downgrade_shared(&self) -> Weak<Shared<V>> {
        Arc::downgrade(&self.shared)
    }

    pub fn downgrade(&self) -> WeakHandle<V> {
        WeakHandle { driver: Arc::downgrade(&self.driver), shared: Arc::downgrade(&self.shared) }
    }
}

impl<V> WeakHandle<V> {
    pub fn upgrade(&self) -> Option<Handle<V>> {
        Some(Handle { driver: self.driver.upgrade()?, shared: self.shared.upgrade()? })
    }
}

impl<V> Clone for WeakHandle<V> {
    fn clone(&self) -> Self {
        Self { driver: self.driver.clone(), shared: self.shared.clone() }
    }
}

impl<V> Clone for Handle<V> {
    fn clone(&self) -> Self {
        Self { driver: Arc::clone(&self.driver), shared: Arc::clone(&self.shared) }
    }
}

impl<V> std::ops::Deref for Handle<V> {
    type Target = Shared<V>;

    #[inline(always)]
    fn deref(&self) -> &Shared<V> {
        &self.shared
    }
}
