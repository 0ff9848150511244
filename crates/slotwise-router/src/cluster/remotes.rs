//! Adding servers to a cluster, and sharing their slots with other processes.

use std::sync::Arc;

use slotwise_core::{Codec, Error, ErrorKind, Result};

use crate::{
    Cluster, ShardId, SlotSet,
    control::Handle,
    errors::{invalid, refused},
    node::SlotState,
    remote::{RemoteBackend, protocol::Remote},
    reshard,
};

/// A scan's cursor has a byte to say which of them it has reached.
const MAX_REMOTES: usize = 255;

/// # Remote shards
///
/// A real Valkey or Redis, cluster or standalone, can be a shard. [`move_slots`](Self::move_slots)
/// sends slots there and brings them back, as [`drain`](Self::drain) does for all of them, while
/// clients carry on. Rebalancing, and draining a local shard, leave remote shards alone.
impl<V: Send + Sync + 'static, C> Cluster<V, C> {
    /// Adds a server as a shard that owns no slot. Values go there through the cluster's codec.
    ///
    /// `server` is a `slotwise::remote::RemoteShard`, from the feature `remote`. Its trait is not
    /// for apps to implement.
    ///
    /// # Errors
    /// [`Unsupported`](ErrorKind::Unsupported) in a cluster with `stale_if_error`, which a server cannot keep.
    pub fn add_remote(&self, server: impl Remote) -> Result<ShardId>
    where
        C: Codec<V>,
    {
        self.add_remote_as(Arc::new(server), None)
    }

    /// The remote shards, in the order in which they were added.
    pub fn remote_shards(&self) -> Vec<ShardId> {
        self.handle.remotes.all().iter().map(|backend| backend.id).collect()
    }

    pub(super) fn add_remote_as(
        &self,
        server: Arc<dyn Remote>,
        id: Option<ShardId>,
    ) -> Result<ShardId>
    where
        C: Codec<V>,
    {
        let (config, remotes) = (&self.handle.config, &self.handle.remotes);
        if config.options().stale_if_error.is_some() {
            let message =
                "a server keeps no expired value for stale_if_error: leave that option out";
            return Err(Error::new(ErrorKind::Unsupported, message));
        }
        let mut control = self.handle.control();
        if remotes.all().len() == MAX_REMOTES {
            return Err(refused(format!("a cluster has {MAX_REMOTES} remote shards at most")));
        }
        let id = id.unwrap_or_else(|| control.members.new_shard_id());
        remotes.add(id, server, config, Arc::clone(&self.codec));
        Ok(id)
    }

    /// Uses slots that are on a server already, as another process does, and moves no key.
    ///
    /// # Errors
    /// [`Topology`](ErrorKind::Topology) if this cluster holds keys in one of them.
    pub fn attach(&self, slots: impl Into<SlotSet>, remote: ShardId) -> Result<()> {
        let (slots, backend) = (slots.into(), remote_backend(&self.handle, remote)?);
        let _moving = self.handle.remotes.begin_moving(&slots)?;
        backend.delete_leftovers()?;
        let plan = self.plan_move(&slots, remote)?;
        // Writers are held, so that a slot that was found empty stays so.
        let (mut control, mut held) = (self.handle.control(), Vec::new());
        let mut attach = || {
            for step in plan.moves() {
                let source = reshard::source_master(
                    &control,
                    &reshard::remote_remainder(&control, step)?,
                    step.from,
                )?;
                let changes = source.departures.track();
                changes.seal();
                source.swap_states(&step.slots, SlotState::OWNED, SlotState::LEAVING);
                held.push((source, &step.slots, changes));
                let is_used =
                    |&slot: &_| source.store.read_slot(slot, |it| it.entries().next().is_some());
                if let Some(slot) = step.slots.iter().find(is_used) {
                    let advice = "clear them, or send them along with move_slots";
                    return Err(refused(format!("slot {slot} holds keys here: {advice}")));
                }
            }
            control.ownership.assign_to_server(&mut control.members, &slots, &backend)?;
            backend.forget_moves_of(&slots);
            control.settle();
            Ok(())
        };
        let attached = attach();
        for (source, slots, _changes) in held {
            source.swap_states(slots, SlotState::LEAVING, SlotState::OWNED);
        }
        attached
    }

    /// Stops using a server, and sends it no command. Its keys stay there for other processes, and its
    /// slots go to the local shards, empty. It is also the way out when a server is gone for good.
    pub fn detach(&self, remote: ShardId) -> Result<()> {
        let backend = remote_backend(&self.handle, remote)?;
        let _moving = self.handle.remotes.begin_moving(&SlotSet::default())?;
        let _deferred = self.handle.config.defer_listener();
        let stopped = backend.gate.stop_calls()?;
        self.handle.operate(|control| {
            for step in reshard::plan_drain(control, remote)?.moves() {
                control.ownership.take_from_server(
                    &mut control.members,
                    &step.slots,
                    &backend,
                    step.to,
                    &stopped,
                )?;
            }
            self.handle.remotes.remove(remote);
            Ok(())
        })
    }
}

fn remote_backend<V: Send + Sync + 'static>(
    cluster: &Handle<V>,
    shard: ShardId,
) -> Result<Arc<RemoteBackend<V>>> {
    cluster.remotes.get(shard).ok_or_else(|| invalid(format!("{shard} is not a remote shard")))
}

pub(crate) fn remove_remote<V: Send + Sync + 'static>(
    cluster: &Handle<V>,
    backend: &RemoteBackend<V>,
) -> Result<()> {
    let (shard, _moving) = (backend.id, cluster.remotes.begin_moving(&SlotSet::default())?);
    let advice = match backend.slots().len() {
        0 if backend.leftovers.lock().is_empty() => {
            let _control = cluster.control();
            cluster.remotes.remove(shard);
            return Ok(());
        }
        0 => "has copies that a move left: call fix".into(),
        owned => format!("still owns {owned} slots: drain it first"),
    };
    Err(refused(format!("{shard} {advice}, or detach it and leave its keys there")))
}
