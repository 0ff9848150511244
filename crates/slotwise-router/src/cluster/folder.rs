//! A cluster that keeps its keys and its layout in a folder.

use std::{
    mem,
    path::Path,
    sync::{Arc, Weak},
};

use slotwise_core::{
    Codec, FolderOptions, FolderStatus, Result, Slot,
    raw::{
        Store,
        folder::{LockedFolder, LoggedStores, open_folder},
    },
};

use crate::{
    Cluster, ClusterBuilder, SlotSet, backlog::Copier, control::Shared, errors::invalid,
    node::SlotState, nodes_file::NodesFile, remote::protocol::Remote,
};

impl<V: Clone + Send + Sync + 'static, C: Codec<V>> ClusterBuilder<V, C> {
    /// Builds a cluster that logs every change in `folder`, as a cache's `open` does.
    ///
    /// It restarts as itself: with the node ids, shards, replicas, slots and epochs that it had. So
    /// [`shards`](Self::shards) counts only the first time, and [`replicas`](Self::replicas) only for
    /// new shards. Every node runs, and a slot that was half moved is whole at its owner. A cache's
    /// folder can be opened too, and is a cluster's from then on.
    ///
    /// # Errors
    /// As for a cache and for [`build`](Self::build), and if the folder has slots on a server that
    /// was not given to [`remote`](Self::remote).
    pub fn open(self, folder: impl AsRef<Path>) -> Result<Cluster<V, C>> {
        self.open_with(folder, FolderOptions::new())
    }

    /// [`open`](Self::open) with another level of durability, or with a way past one of its errors.
    pub fn open_with(
        mut self,
        folder: impl AsRef<Path>,
        options: FolderOptions,
    ) -> Result<Cluster<V, C>> {
        (self.options.has_folder, self.copier) = (true, Some(Copier::new()));
        let (servers, shards) = (mem::take(&mut self.servers), self.first_shards());
        let cluster = self.without_nodes()?;
        let folder = LockedFolder::lock(folder.as_ref(), options)?;
        let file = NodesFile::read(&folder)?;
        match &file {
            Some(file) => cluster.handle.control().restore_masters(file),
            None => cluster.add_first_shards(shards)?,
        }
        cluster.restore_servers(file.as_ref(), servers).map_err(|error| folder.explain(error))?;
        cluster.restore_keys(&folder)?;
        match &file {
            Some(file) => cluster.handle.control().restore_replicas(file)?,
            None => cluster.add_first_replicas()?,
        }
        cluster.finish_building()?;
        let mut control = cluster.handle.control();
        (control.members.is_saved, control.members.saved) = (true, file);
        control.save().map_err(|error| folder.explain(error))?;
        drop(control);
        Ok(cluster)
    }

    /// Gives [`open`](Self::open) a server, as [`Cluster::add_remote`] would afterwards.
    ///
    /// A folder keeps a remote shard's id and slots, but not its address or password. So give the same
    /// servers each time. One of them may have a new address. [`Cluster::remote_shards`] has their ids.
    #[must_use]
    pub fn remote(mut self, server: impl Remote) -> Self {
        self.servers.push(Arc::new(server));
        self
    }
}

impl<V: Send + Sync + 'static, C: Codec<V>> Cluster<V, C> {
    fn restore_servers(
        &self,
        file: Option<&NodesFile>,
        servers: Vec<Arc<dyn Remote>>,
    ) -> Result<()> {
        let known = file.iter().flat_map(|file| &file.shards).filter(|it| it.master.is_none());
        let mut known = Vec::from_iter(known);
        let mut claim = |server: &Arc<dyn Remote>| {
            known.iter().position(|it| it.server == server.fingerprint()).map(|at| known.remove(at))
        };
        let shards = Vec::from_iter(servers.iter().map(&mut claim));
        // One server may have a new address. With more, nobody can tell which is which.
        known.retain(|shard| !shard.slots.is_empty());
        let has_moved = known.len() == 1 && shards.iter().filter(|it| it.is_none()).count() == 1;
        for (server, shard) in servers.into_iter().zip(shards) {
            let shard = shard.or_else(|| has_moved.then(|| known.remove(0)));
            let id = self.add_remote_as(server, shard.map(|shard| shard.id))?;
            if let (Some(shard), Some(backend)) = (shard, self.handle.remotes.get(id)) {
                let _moving = self.handle.remotes.begin_moving(&shard.slots)?;
                backend.gain(&shard.slots);
            }
        }
        known.first().map_or(Ok(()), |shard| {
            let advice = "give that server to the builder's `remote`";
            Err(invalid(format!(
                "its slots {} are on a server, as {}: {advice}",
                shard.slots, shard.id
            )))
        })
    }

    fn restore_keys(&self, folder: &LockedFolder) -> Result<()> {
        let mut control = self.handle.control();
        let (masters, holdings) = (control.members.masters(), control.holdings());
        // As in Redis, a slot that has keys and no owner goes to the node that finds them.
        let (first_shard, first) = (masters[0].0, self.handle.nodes.get(masters[0].1));
        let (mut homes, mut unowned) = (vec![Some(&*first.store); Slot::COUNT], SlotSet::all());
        for (shard, slots) in &holdings {
            let master = masters.iter().find(|master| master.0 == *shard);
            let store = master.map(|master| &*self.handle.nodes.get(master.1).store);
            store.iter().for_each(|store| store.set_logging(true));
            slots.iter().for_each(|slot| homes[usize::from(slot.index())] = store);
            unowned = unowned.difference(slots);
        }
        let stores = Box::new(LoggingNodes(self.handle.downgrade_shared()));
        let home = |slot: Slot| homes[usize::from(slot.index())];
        open_folder(folder, (&self.handle.config, &self.codec), home, (stores, true))?;
        let found: SlotSet = first.occupied(unowned.iter()).collect();
        if found.is_empty() { Ok(()) } else { control.assign(&found, first_shard) }
    }
}

struct LoggingNodes<V>(Weak<Shared<V>>);

impl<V: Send + Sync + 'static> LoggedStores<V> for LoggingNodes<V> {
    fn stores(&self) -> Option<Vec<Arc<Store<V>>>> {
        let shared = self.0.upgrade()?;
        let logging = shared.nodes.iter().filter(|node| node.store.is_logging());
        Some(logging.map(|node| Arc::clone(&node.store)).collect())
    }

    fn strays(&self, store: &Store<V>, slots: &[Slot]) -> Vec<Slot> {
        let Some(shared) = self.0.upgrade() else { return Vec::new() };
        let logging = shared.nodes.iter().filter(|node| node.store.is_logging());
        let (ours, others): (Vec<_>, _) =
            logging.partition(|node| std::ptr::eq(&*node.store, store));
        let is_stray = |&slot: &Slot| {
            ours.iter().any(|node| node.last_state_of(slot) == SlotState::FOREIGN)
                && others.iter().any(|node| node.last_state_of(slot) == SlotState::OWNED)
        };
        slots.iter().copied().filter(is_stray).collect()
    }
}

/// # The folder
///
/// These are for a cluster from [`ClusterBuilder::open`].
impl<V: Send + Sync + 'static, C> Cluster<V, C> {
    /// Returns once every write so far, and the cluster's layout, is on the disk.
    ///
    /// # Errors
    /// [`Io`](slotwise_core::ErrorKind::Io) if a change is missing from the folder, and
    /// [`Unsupported`](slotwise_core::ErrorKind::Unsupported) if the cluster has none.
    pub fn sync(&self) -> Result<()> {
        self.handle.sync()
    }

    /// Rewrites the folder now, so that it holds no value that has been replaced or removed.
    /// Writers go on meanwhile. A thread does the same by itself as the log grows.
    ///
    /// # Errors
    /// As for [`sync`](Self::sync).
    pub fn compact(&self) -> Result<()> {
        self.handle.config.compact()
    }

    /// Whether the disk is failing, how long the log is, and what was found when it was opened.
    /// `None` if the cluster has no folder.
    pub fn folder_status(&self) -> Option<FolderStatus> {
        self.handle.config.folder_status()
    }
}
