//! How a client finds and locks a slot, which is all that the operations in core need of it.

use slotwise_core::{
    Error, Result, Slot,
    raw::{HashedKey, Keyspace, SlotReader, SlotWriter, Store, StoreConfig, Target},
};

use super::{Intent, route::Route};
use crate::{
    Client, Refusal,
    control::Timeout,
    node::{LocalNode, Mode},
    remote::RemoteCall,
};

#[doc(hidden)]
impl<V: Send + Sync + 'static, C> Keyspace<V> for Client<V, C> {
    type Error = Error;

    #[inline(always)]
    fn config(&self) -> &StoreConfig<V> {
        &self.cluster.config
    }

    #[inline(always)]
    fn read<R>(&self, target: Target<'_>, f: impl FnOnce(SlotReader<'_, V>) -> R) -> Result<R> {
        self.read_or(target, f, |remote_call, target, f| {
            self.with(Intent::Any).read_at(remote_call, target, f)
        })
    }

    #[inline(always)]
    fn write<R>(
        &self,
        target: Target<'_>,
        f: impl FnOnce(&mut SlotWriter<'_, V>) -> R,
    ) -> Result<R> {
        self.write_or(target, f, |remote_call, target, f| {
            self.with(Intent::Any).write_at(remote_call, target, f)
        })
    }

    fn read_parts<R>(&self, slot: Slot, f: impl FnOnce(&[SlotReader<'_, V>]) -> R) -> Result<R> {
        self.with(Intent::Any).read_parts(slot, f)
    }

    fn write_parts(&self, slot: Slot, f: impl FnMut(&mut SlotWriter<'_, V>)) -> Result<()> {
        self.with(Intent::Any).write_parts(slot, f)
    }

    fn for_each_store(&self, mut f: impl FnMut(&Store<V>)) {
        self.cluster.nodes.iter().for_each(|node| f(&node.store));
        self.cluster.remotes.all().iter().for_each(|backend| f(&backend.scratch.store));
    }

    #[cold]
    fn reclaim(&self, key: &[u8]) {
        let node = self.cluster.nodes.at(self.routes.node_index(Slot::of(key), true));
        if node.is_serving() {
            node.store.reclaim(key);
        }
    }

    fn allow_labels(&self, slot: Slot) -> Result<()> {
        let remotes = &self.cluster.remotes;
        let backend = remotes.may_have(slot).then(|| remotes.serving(slot)).flatten();
        backend.map_or(Ok(()), |backend| Err(backend.refuse_labels(slot)))
    }

    #[inline]
    fn prefetch(&self, keys: &[HashedKey<'_>]) {
        Store::prefetch_batch(keys, |slot| {
            &self.cluster.nodes.at(self.routes.node_index(slot, false)).store
        });
    }
}

/// Each runs `f` on the node that serves its slot, or gives it to `remote` if a server does.
impl<V: Send + Sync + 'static, C> Client<V, C> {
    #[inline(always)]
    pub(crate) fn read_or<R, F: FnOnce(SlotReader<'_, V>) -> R>(
        &self,
        target: Target<'_>,
        f: F,
        remote: impl Fn(&RemoteCall<V>, Target<'_>, F) -> Result<R>,
    ) -> Result<R> {
        let node = self.first_node(target, false);
        let f = match node.try_read_fast(target, self.routes.mode(false), f) {
            Ok(result) => return Ok(result),
            Err(f) => f,
        };
        let mut key = None;
        let target = target.copied(&mut key);
        let remote = move |remote_call: &_, f| remote(remote_call, target, f);
        self.route(target.slot, false, f, remote, move |it, mode, f| it.read(target, mode, f))
    }

    #[inline(always)]
    pub(crate) fn write_or<R, F: FnOnce(&mut SlotWriter<'_, V>) -> R>(
        &self,
        target: Target<'_>,
        f: F,
        remote: impl Fn(&RemoteCall<V>, Target<'_>, F) -> Result<R>,
    ) -> Result<R> {
        let node = self.first_node(target, true);
        let f = match self.tracking_write(
            node,
            #[inline(always)]
            || node.try_write_fast(target, f),
        ) {
            Ok(result) => return Ok(result),
            Err(f) => f,
        };
        let mut key = None;
        let target = target.copied(&mut key);
        let remote = move |remote_call: &_, f| remote(remote_call, target, f);
        self.route(target.slot, true, f, remote, move |node, mode, f| {
            self.tracking_write(node, || node.write(target, mode, f))
        })
    }

    pub(crate) fn read_parts_or<R, F: FnOnce(&[SlotReader<'_, V>]) -> R>(
        &self,
        slot: Slot,
        f: F,
        remote: impl Fn(&RemoteCall<V>, F) -> Result<R>,
    ) -> Result<R> {
        self.route(slot, true, f, remote, |node, mode, f| {
            let mut f = Some(f);
            let mut run = |parts: &[SlotReader<'_, V>]| f.take().map(|f| f(parts));
            let outcome =
                match node.read(Target::slot(slot), mode, |it| run(&[it])).map_err(|it| it.1) {
                    Err(Refusal::TryAgain) => {
                        self.cluster.nodes.lock_both_halves(node, slot, false, |ours, theirs| {
                            run(&[ours.reader(), theirs.reader()])
                        })
                    }
                    outcome => outcome,
                };
            match outcome {
                Ok(result) => Ok(result.expect("it has run once")),
                Err(refusal) => Err((f.expect("a refused call has not run"), refusal)),
            }
        })
    }

    pub(crate) fn write_parts_or<F: FnMut(&mut SlotWriter<'_, V>)>(
        &self,
        slot: Slot,
        f: F,
        remote: impl Fn(&RemoteCall<V>, F) -> Result<()>,
    ) -> Result<()> {
        self.route(slot, true, f, remote, |node, mode, mut f| {
            let outcome = self.tracking_write(node, || {
                match node.write(Target::slot(slot), mode, &mut f).map_err(|it| it.1) {
                    Err(Refusal::TryAgain) => {
                        let importer = self.cluster.nodes.importer(node, slot)?;
                        self.tracking_write(importer, || {
                            self.cluster.nodes.lock_both_halves(node, slot, true, |ours, theirs| {
                                f(ours);
                                f(theirs);
                            })
                        })
                    }
                    outcome => outcome,
                }
            });
            outcome.map_err(|refusal| (f, refusal))
        })
    }

    /// Whether the node that the map names would serve this slot now, with no redirect or wait.
    #[cfg(feature = "async")]
    pub(crate) fn is_served_plainly(&self, slot: Slot) -> bool {
        let node = self.cluster.nodes.at(self.routes.node_index(slot, true));
        node.try_read_fast(Target::partition(slot), <_>::default(), |_| ()).is_ok()
            && node.is_serving()
    }

    /// Begins a call on the server that has `slot`, if one does.
    pub(super) fn begin_call(&self, slot: Slot) -> Result<Option<RemoteCall<V>>> {
        let remotes = &self.cluster.remotes;
        if remotes.may_have(slot) {
            remotes.wait(remotes.begin_call(slot, self.max_wait))
        } else {
            Ok(None)
        }
    }

    /// Counts a call, and finds the node that the map names.
    #[inline(always)]
    fn first_node(&self, target: Target<'_>, at_master: bool) -> &LocalNode<V> {
        let map = self.routes.map(at_master);
        self.cluster.traffic.count(target);
        self.cluster.nodes.at(map.node_index(target.slot))
    }

    /// Takes `f` from node to node until one runs it.
    #[cold]
    #[inline(never)]
    fn route<F, R>(
        &self,
        slot: Slot,
        at_master: bool,
        mut f: F,
        remote: impl Fn(&RemoteCall<V>, F) -> Result<R>,
        attempt: impl Fn(&LocalNode<V>, Mode, F) -> Result<R, (F, Refusal)>,
    ) -> Result<R> {
        let mut route = Route::new(&self.cluster, &self.routes, slot, at_master);
        let mut timeout = None;
        loop {
            let refusal;
            (f, refusal) = match attempt(self.cluster.nodes.at(route.node_index), route.mode, f) {
                Ok(result) => return Ok(result),
                Err(refused) => refused,
            };
            if let Some(remote_call) = self.begin_call(slot)? {
                return remote(&remote_call, f);
            }
            if let Some(backoff) = route.refused(refusal)? {
                let timeout =
                    timeout.get_or_insert_with(|| Timeout::start(&self.cluster, self.max_wait));
                if !timeout.sleep(backoff) {
                    return Err(route.give_up(self.max_wait));
                }

                route.resume();
            }
        }
    }
}
