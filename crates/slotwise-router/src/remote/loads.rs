//! The remote keys of a load.
//!
//! The callers of one process share a load by its ticket, as on a local slot. Whoever has the ticket
//! then takes the key's lease, or waits for the process that has it. Nobody waits while holding a
//! lease, so two batches never wait for each other.

use std::{sync::Arc, time::Duration};

use slotwise_core::{
    Error, ErrorKind, Result, Slot,
    raw::{
        Claim, Purpose, Target,
        ops::{KeyLoad, KeyState, Load},
    },
};

use super::{
    RemoteBackend, Remotes,
    call::RemoteCall,
    drops::drop_later,
    landing::Landed,
    lease::Lease,
    lookup::Lookup,
    near::Cloned,
    protocol::{Answer, Side},
    record::Record,
};

/// How long a process waits before it looks again at another's load.
const FIRST_PAUSE: Duration = Duration::from_millis(1);
const LONGEST_PAUSE: Duration = Duration::from_millis(50);

/// What a load keeps for a remote key.
struct RemoteKey<V> {
    backend: Arc<RemoteBackend<V>>,
    permit: Permit,
}

enum Permit {
    /// It has not been asked for, or another process has it.
    Wanted,
    /// The key is ours to load and store, with a lease if the shard has them.
    Granted(Option<Lease>),
    /// The server gave no lease. The key is ours to load, but nothing would void that.
    Unleased(Error),
}

fn remote_of<V: 'static>(key: &mut KeyLoad<V>) -> Option<&mut RemoteKey<V>> {
    key.remote.as_mut()?.downcast_mut()
}

/// Whether we have its ticket, and not yet its lease.
fn wants_permit<V: 'static>(key: &mut KeyLoad<V>) -> bool {
    key.ticket().is_some() && remote_of(key).is_some_and(|it| matches!(it.permit, Permit::Wanted))
}

fn names<V>(keys: &[&mut KeyLoad<V>]) -> Vec<Vec<u8>> {
    keys.iter().map(|key| key.key.to_vec()).collect()
}

fn select<'a, V>(
    keys: &'a mut [&mut KeyLoad<V>],
    is_chosen: fn(&mut KeyLoad<V>) -> bool,
) -> Vec<&'a mut KeyLoad<V>> {
    keys.iter_mut().filter_map(|key| is_chosen(key).then_some(&mut **key)).collect()
}

impl<V: Clone + Send + Sync + 'static> Remotes<V> {
    /// Marks the unclaimed keys that are on a server. Returns whether there are any.
    pub fn mark(&self, load: &mut Load<V>) -> bool {
        let mut has_any = false;
        for key in load.keys.iter_mut().filter(|key| self.are_in_use() && key.is_unclaimed()) {
            let remote = |backend| Box::new(RemoteKey { backend, permit: Permit::Wanted }) as _;
            key.remote = self.serving(Slot::of(&key.key)).map(remote);
            has_any |= key.remote.is_some();
        }
        has_any
    }

    /// Finds the value of each marked key, or else who loads it.
    pub async fn claim(&self, load: &mut Load<V>, max_wait: Duration) -> Result<()> {
        let mut pause = FIRST_PAUSE;
        loop {
            let backends = self.all();
            for backend in &backends {
                let keys: Vec<_> = load
                    .keys
                    .iter_mut()
                    .filter_map(|key| is_open_at(key, backend).then_some(key))
                    .collect();
                if !keys.is_empty() {
                    RemoteCall::begin(backend, max_wait).await?.claim(keys).await?;
                    load.started = backend.scratch.store.config().now();
                }
            }
            let is_ours =
                load.keys.iter_mut().any(|key| key.ticket().is_some() && !wants_permit(key));
            let mut waiting_for = None;
            for key in load.keys.iter_mut().filter_map(|key| wants_permit(key).then_some(key)) {
                let backend = backends.iter().find(|backend| is_open_at(key, backend));
                if is_ours || backend.is_none() {
                    key.state = KeyState::Unclaimed(None);
                } else {
                    waiting_for = backend;
                }
            }
            let Some(backend) = waiting_for else { return Ok(()) };
            backend.executor.sleep(pause).await;
            pause = (pause * 2).min(LONGEST_PAUSE);
        }
    }

    /// Stores the loaded items of remote keys, and passes them to the waiters.
    pub async fn land(&self, load: &mut Load<V>, max_wait: Duration) -> Result<()> {
        let mut outcomes = Vec::new();
        outcomes.resize_with(load.keys.len(), || None);
        let (mut landings, mut executor) = (Vec::<Answer<'_, ()>>::new(), None);
        for (key, outcome) in
            load.keys.iter_mut().zip(&mut outcomes).filter(|it| it.0.ticket().is_some())
        {
            let Some(remote) = key.remote.take().and_then(|it| it.downcast::<RemoteKey<V>>().ok())
            else {
                continue;
            };
            executor = Some(remote.backend.executor);
            landings
                .push(Box::pin(async move { *outcome = Some(land(key, *remote, max_wait).await) }));
        }
        match executor {
            Some(executor) => executor.join(landings).await,
            None => drop(landings),
        }
        for outcome in outcomes.into_iter().flatten() {
            load.stored = outcome?;
        }
        Ok(())
    }
}

/// Whether the key is on this server, and it is not settled who loads it.
fn is_open_at<V: 'static>(key: &mut KeyLoad<V>, backend: &Arc<RemoteBackend<V>>) -> bool {
    (key.is_unclaimed() || wants_permit(key))
        && remote_of(key).is_some_and(|it| Arc::ptr_eq(&it.backend, backend))
}

impl<V: Clone + Send + Sync + 'static> RemoteCall<V> {
    async fn claim(&self, mut keys: Vec<&mut KeyLoad<V>>) -> Result<()> {
        for key in keys.extract_if(.., |key| !self.serves(Slot::of(&key.key))) {
            if key.ticket().is_some() {
                key.state = KeyState::Unclaimed(None);
            }
        }
        self.look_first(select(&mut keys, |key| !key.has_read)).await?;
        self.look_again(select(&mut keys, wants_permit)).await?;
        for key in select(&mut keys, |key| key.is_unclaimed()) {
            // A load that may be waiting for this one keeps its lease.
            if matches!(&key.state, KeyState::Unclaimed(Some(waiter)) if waiter.is_passed_over()) {
                let error = Error::new(ErrorKind::Conflict, "another load has the key's lease");
                remote_of(key)
                    .into_iter()
                    .for_each(|it| it.permit = Permit::Unleased(error.clone()));
            }
            let (store, hashed) = (&self.scratch.store, self.scratch.store.config().key(&key.key));
            key.state = match store
                .read_target(Target::key(&hashed), |it| it.claim(hashed, Purpose::Load))
            {
                Claim::Granted(ticket) => KeyState::Ours(ticket, None),
                Claim::Taken(waiter) => KeyState::Theirs(waiter),
            };
        }
        let mut ours = select(&mut keys, wants_permit);
        self.ask_for_permits(&mut ours).await?;
        // The last holder may have landed since the key was read.
        self.look_again(select(&mut ours, |key| !wants_permit(key))).await
    }

    async fn look_first(&self, mut keys: Vec<&mut KeyLoad<V>>) -> Result<()> {
        let answer = |key: &mut KeyLoad<V>, found: Option<V>| {
            key.has_read = true;
            found.into_iter().for_each(|value| key.state = KeyState::Done(Some(value)));
        };
        keys.retain_mut(|key| {
            let found = self.near.as_ref().and_then(|near| near.get::<Cloned>(&key.key, true));
            found.map(|found| answer(key, found)).is_none()
        });
        let found = match &keys[..] {
            [key] => vec![self.get::<Cloned>(key.key.to_vec(), Lookup::Load).await],
            _ => self.get_many::<Cloned>(&names(&keys), Lookup::Load).await,
        };
        for (key, found) in keys.into_iter().zip(found) {
            if found.as_ref().is_err_and(|error| self.is_outage(error)) {
                self.scratch.store.count_read(false);
            }
            answer(key, self.or_miss(found)?);
        }
        Ok(())
    }

    async fn look_again(&self, keys: Vec<&mut KeyLoad<V>>) -> Result<()> {
        let found = self.get_many::<Cloned>(&names(&keys), Lookup::Recheck).await;
        for (key, found) in keys.into_iter().zip(found) {
            self.or_miss(found)?.into_iter().for_each(|value| key.finish(Some(value), true));
        }
        Ok(())
    }

    async fn ask_for_permits(&self, keys: &mut [&mut KeyLoad<V>]) -> Result<()> {
        let Some(time) = self.features.lease_time.filter(|_| !keys.is_empty()) else {
            keys.iter_mut()
                .filter_map(|key| remote_of(key))
                .for_each(|it| it.permit = Permit::Granted(None));
            return Ok(());
        };
        let names = names(keys);
        let leases = Lease::acquire(&self.server, &names, time, Purpose::Load).await;
        let taken = names.iter().zip(&leases).filter(|(_, lease)| matches!(lease, Ok(None)));
        Lease::end_refreshes(&self.server, taken.map(|(key, _)| Side::Lease.of(key)).collect())
            .await;
        for (remote, lease) in keys.iter_mut().filter_map(|key| remote_of(key)).zip(leases) {
            remote.permit = match lease {
                Ok(None) => Permit::Wanted,
                Ok(lease) => Permit::Granted(lease),
                Err(error) if error.kind() == ErrorKind::ServerFull || self.is_outage(&error) => {
                    Permit::Unleased(error)
                }
                Err(error) => return Err(error),
            };
        }
        Ok(())
    }

    fn or_miss(&self, found: Result<Option<V>>) -> Result<Option<V>> {
        found.or_else(|error| if self.is_outage(&error) { Ok(None) } else { Err(error) })
    }

    /// Whether loaders run without the server after this error.
    fn is_outage(&self, error: &Error) -> bool {
        self.features.has_breaker
            && matches!(error.kind(), ErrorKind::Unreachable | ErrorKind::OutcomeUnknown)
    }
}

/// The caller has its value even if storing fails, so only a refusal of labels is the outer error.
async fn land<V: Clone + Send + Sync + 'static>(
    key: &mut KeyLoad<V>,
    RemoteKey { backend, permit }: RemoteKey<V>,
    max_wait: Duration,
) -> Result<Result<bool>> {
    if key.has_labels() {
        return Err(backend.refuse_labels(Slot::of(&key.key)));
    }
    let (landed, lease) = match permit {
        Permit::Granted(lease) if !key.has_item() => (Ok(Landed::Refused), lease),
        Permit::Granted(mut lease) => (store(key, &backend, lease.as_mut(), max_wait).await, lease),
        Permit::Unleased(error) => (Err(error), None),
        Permit::Wanted => (Ok(Landed::Refused), None),
    };
    // Some of the waiters may have come after another process changed the key.
    let is_void = match (&landed, lease) {
        (Ok(Landed::LeaseVoid), _) => true,
        (Ok(Landed::Stored), _) | (_, None) => false,
        (_, Some(lease)) => matches!(lease.is_held().await, Ok(false)),
    };
    key.finish(None, !is_void);
    Ok(landed.map(|landed| landed == Landed::Stored))
}

async fn store<V: Clone + Send + Sync + 'static>(
    key: &KeyLoad<V>,
    backend: &Arc<RemoteBackend<V>>,
    lease: Option<&mut Lease>,
    max_wait: Duration,
) -> Result<Landed> {
    let remote_call = RemoteCall::begin(backend, max_wait).await?;
    if !remote_call.serves(Slot::of(&key.key)) {
        return Ok(Landed::Refused);
    }
    let is_old =
        |record: &Record| remote_call.scratch.decode(&key.key, record).map(drop_later).is_err();
    let is_free = |found: Option<&Record>| {
        found.is_none_or(|it| remote_call.features.replaces_old_values && is_old(it))
    };
    remote_call.land((&key.key, lease), is_free, |stage| key.store(stage)?).await
}
