//! The remote keys of a batch, in one pipeline a server.

use std::time::Duration;

use slotwise_core::{
    KeyBuf, Result, Slot,
    raw::{Lifetime, ops},
};

use super::{
    BATCH, Remotes,
    call::RemoteCall,
    lookup::Lookup,
    near::Cloned,
    stage::{Access, Stage},
};

impl<V: Send + Sync + 'static> Remotes<V> {
    /// What each key holds, or `None` for one that no server has.
    pub async fn get_many(
        &self,
        keys: &[KeyBuf],
        max_wait: Duration,
    ) -> Result<Vec<Option<Option<V>>>>
    where
        V: Clone,
    {
        let mut values: Vec<_> =
            keys.iter().map(|key| self.near_copy::<Cloned>(key, Lookup::Get)).collect();
        for backend in self.all() {
            let unread = |values: &[Option<_>]| {
                let slots = backend.slots();
                Vec::from_iter(
                    (0..keys.len())
                        .filter(|&at| values[at].is_none() && slots.contains(Slot::of(&keys[at]))),
                )
            };
            if unread(&values).is_empty() {
                continue;
            }
            let remote_call = RemoteCall::begin(&backend, max_wait).await?;
            for positions in unread(&values).chunks(BATCH) {
                let names: Vec<_> = positions.iter().map(|&at| keys[at].to_vec()).collect();
                for (&at, found) in
                    positions.iter().zip(remote_call.get_many::<Cloned>(&names, Lookup::Get).await)
                {
                    values[at] = Some(found?);
                }
            }
        }
        Ok(values)
    }

    /// Takes the entries that belong on a server out of `entries`, and stores them. The inner error
    /// is that of the first value that could not be encoded.
    pub async fn insert_many(
        &self,
        entries: &mut Vec<(KeyBuf, V)>,
        max_wait: Duration,
    ) -> Result<Result<()>> {
        let mut outcome = Ok(());
        for backend in self.all() {
            let slots = backend.slots();
            if !entries.iter().any(|(key, _)| slots.contains(Slot::of(key))) {
                continue;
            }
            let (remote_call, mut changes) =
                (RemoteCall::begin(&backend, max_wait).await?, Vec::new());
            let slots = backend.slots();
            let theirs: Vec<_> =
                entries.extract_if(.., |(key, _)| slots.contains(Slot::of(&*key))).collect();
            for (key, value) in theirs {
                let stage = Stage::blind(
                    &remote_call,
                    Slot::of(&key),
                    vec![key.to_vec()],
                    Access::Overwrite,
                );
                outcome = outcome
                    .and(ops::insert(&stage, &key, value, Lifetime::Default).and_then(|it| it));
                changes.append(&mut stage.changes.lock());
                if changes.len() >= BATCH {
                    remote_call.write(std::mem::take(&mut changes)).await?;
                }
            }
            remote_call.write(changes).await?;
        }
        Ok(outcome)
    }
}
