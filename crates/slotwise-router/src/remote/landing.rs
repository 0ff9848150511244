//! Storing what a load or a refresh found, unless its key has changed since it began.

use slotwise_core::{Result, Slot};

use super::{
    call::RemoteCall,
    lease::Lease,
    protocol::Change,
    record::Record,
    stage::{Access, Stage},
};

/// A renewal of the lease, or a touch of the key, aborts a commit and changes nothing.
const TRIES: usize = 4;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Landed {
    Stored,
    /// The key has changed.
    Refused,
    /// Another process may have removed it, so the value may be outdated for later callers too.
    LeaseVoid,
}

impl<V: Send + Sync + 'static> RemoteCall<V> {
    /// If the lease holds and `expected` accepts the key's value, commits what `store` does.
    pub(super) async fn land(
        &self,
        (key, lease): (&[u8], Option<&mut Lease>),
        expected: impl Fn(Option<&Record>) -> bool,
        store: impl FnOnce(&Stage<'_, V>) -> Result<bool>,
    ) -> Result<Landed> {
        let (keys, sides) = ([key.to_vec()], self.scratch.sides);
        let mut names = sides.names(&keys).into_owned();
        names.extend(lease.as_ref().map(|lease| lease.name().to_vec()));
        let (mut store, mut changes) = (Some(store), Vec::new());
        for _ in 0..TRIES {
            let (found, watch) = self.server.watch(&names, false).await?;
            let mut found = found.into_iter();
            let record =
                sides.record(&mut found).filter(|it| self.scratch.deadlines.is_live(key, it));
            if lease.as_ref().is_some_and(|lease| !lease.is(found.next().flatten().as_ref())) {
                return Ok(Landed::LeaseVoid);
            }
            if !self.garbage.collect(|| expected(record.as_ref())) {
                break;
            }
            if let Some(store) = store.take() {
                let stage = Stage::blind(self, Slot::of(key), keys.to_vec(), Access::Overwrite);
                if !store(&stage)? {
                    break;
                }
                changes = stage.changes.into_inner();
                changes.extend(lease.as_ref().map(|lease| (lease.name().into(), Change::Remove)));
            }
            if self.commit_alone(watch, changes.clone()).await? {
                lease.into_iter().for_each(|lease| lease.may_be_held = false);
                return Ok(Landed::Stored);
            }
            // Only a lease would show a removal since, now that the ticket has been used.
            if lease.is_none() {
                break;
            }
        }
        Ok(Landed::Refused)
    }
}
