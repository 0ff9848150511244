//! The loop of a follower: replay a little, then give the target the keys that have changed.

use std::collections::{BTreeMap, BTreeSet};
use std::mem;
use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::HashSet;
use slotwise_core::raw::{payload, quoted};
use slotwise_core::{Error, ErrorKind, Result};

use super::pending::Pending;
use super::sources::Sources;
use super::target::Target;
use super::{Plan, Shared, Stock};
use crate::remote::Update;
use crate::{Rdb, Value, host::unix_time, replay::Effect};

/// One write to the target ends at either of these.
const BATCH_KEYS: usize = 8192;
const BATCH_BYTES: usize = 4 << 20;
const CHECK_INTERVAL: Duration = Duration::from_millis(500);
/// A key that moves between masters is on neither for a moment, as seen from here.
const IMPORT_TIME: Duration = Duration::from_millis(300);

pub struct Worker {
    pub sources: Sources,
    plan: Plan,
    target: Box<dyn Target>,
    pending: Pending,
    /// The target's keys from before, which are left alone unless the source writes them.
    pub foreign: HashSet<Vec<u8>>,
    libraries: BTreeMap<Vec<u8>, Vec<u8>>,
    has_new_libraries: bool,
    processes: BTreeSet<String>,
    checked_at: Instant,
    imported_at: Option<Instant>,
    /// Whether the target may have lost writes.
    is_in_doubt: bool,
}

impl Worker {
    pub fn new(sources: Sources, target: Box<dyn Target>, plan: Plan) -> Result<Self> {
        let (mut pending, mut foreign, processes) =
            (Pending::default(), HashSet::default(), target.processes()?);
        target.list(&mut |name| match plan.selection.source_of(&name) {
            Some(key) if plan.prunes => _ = pending.loose.insert(key),
            key => foreign.extend(key),
        })?;
        let (libraries, has_new_libraries, imported_at, is_in_doubt) = Default::default();
        Ok(Self {
            sources,
            plan,
            target,
            pending,
            foreign,
            libraries,
            has_new_libraries,
            processes,
            checked_at: Instant::now(),
            imported_at,
            is_in_doubt,
        })
    }

    /// Runs until it is told to stop, or has finished.
    pub fn run(&mut self, shared: &Arc<Shared>) -> Result<()> {
        let mut progress_at = Instant::now();
        while !shared.state.lock().is_stopped {
            let (before, was_in_doubt) = (self.pending.loose.len(), self.is_in_doubt);
            let has_received = self.receive()?;
            let finish_at = shared.state.lock().finish_at;
            match self.write(self.pending.loose.len().saturating_sub(before), finish_at) {
                Ok(Some(whole_at)) => {
                    let mut state = shared.state.lock();
                    (state.whole_at, state.lag) = (Some(whole_at), whole_at.elapsed());
                    let has_settled = self.imported_at.is_none_or(|at| at + IMPORT_TIME < whole_at);
                    state.is_stopped |= has_settled && finish_at.is_some_and(|at| at <= whole_at);
                }
                Ok(None) => {}
                Err(error)
                    if matches!(
                        error.kind(),
                        ErrorKind::Unreachable | ErrorKind::OutcomeUnknown | ErrorKind::Conflict
                    ) =>
                {
                    if !was_in_doubt {
                        (self.plan.note)(&format!("{error}. The target will get a full sync"));
                    }
                    self.is_in_doubt = true;
                    std::thread::sleep(Duration::from_millis(100));
                }
                Err(error) => return Err(error),
            }
            if !self.is_in_doubt && (has_received || before > self.pending.loose.len()) {
                progress_at = Instant::now();
            }
            if finish_at.is_some_and(|at| at.max(progress_at).elapsed() > self.plan.patience) {
                let side = if self.is_in_doubt {
                    "the target does not answer"
                } else {
                    "the source does not answer or has lost its master"
                };
                return Err(Error::new(
                    ErrorKind::Unreachable,
                    format!("{side}, so the target may lack the last writes"),
                ));
            }
            let mut state = shared.state.lock();
            state.is_syncing =
                self.is_in_doubt || !self.sources.has_all_data() || !self.pending.is_empty();
            (state.keys, state.full_syncs) = (self.sources.key_count(), self.sources.full_syncs);
            shared.changed.notify_all();
        }
        Ok(())
    }

    fn receive(&mut self) -> Result<bool> {
        let is_idle = self.pending.is_empty() || self.is_in_doubt || !self.sources.has_all_data();
        let mut tell = |effect: Effect| {
            self.has_new_libraries |= effect.has_changed_libraries;
            self.imported_at = effect.has_imported.then(Instant::now).or(self.imported_at);
            // All keys are compared after a doubt, so none need pile up meanwhile.
            if !self.is_in_doubt {
                self.pending.add(effect, &self.plan.selection);
            }
        };
        self.sources.receive(
            Duration::from_millis(if is_idle { 10 } else { 0 }),
            &mut tell,
            &self.plan.note,
        )
    }

    /// Writes more keys than are `new`, so that a backlog shrinks. May give a moment as of which the
    /// target is whole.
    fn write(&mut self, new: usize, finish_at: Option<Instant>) -> Result<Option<Instant>> {
        if !self.sources.has_all_data() && self.sources.key_count() == 0 {
            return Ok(None);
        }
        if self.is_in_doubt {
            self.compare_all()?;
        }
        let mut joined = mem::take(&mut self.pending.joined).into_values();
        let mut quota = new.min(8 * BATCH_KEYS) + BATCH_KEYS;
        // Until every master has sent its data, a missing key may only be on another.
        let mut postponed = Vec::new();
        while joined.len() > 0 || quota > 0 && !self.pending.loose.is_empty() {
            let (mut groups, mut loose, mut bytes) = (Vec::new(), Vec::new(), 0);
            while bytes < BATCH_BYTES
                && groups.len() < 256
                && let Some(keys) = joined.next()
            {
                let updates =
                    keys.iter().filter_map(|key| self.update_of(key, &mut bytes).transpose());
                groups.extend(
                    Some(updates.collect::<Result<Vec<_>>>()?).filter(|group| !group.is_empty()),
                );
            }
            while joined.len() == 0
                && bytes < BATCH_BYTES
                && loose.len() < BATCH_KEYS
                && let Some(key) = self.pending.loose.pop()
            {
                quota = quota.saturating_sub(1);
                match self.update_of(&key, &mut bytes)? {
                    Some(Update { held: None, .. })
                        if self.plan.prunes && !self.sources.has_all_data() =>
                    {
                        postponed.push(key)
                    }
                    update => loose.extend(update),
                }
            }
            self.target.update(&groups, &loose)?;
        }
        self.pending.loose.extend(postponed);
        if !self.pending.is_empty() || !self.sources.has_all_data() {
            return Ok(None);
        }
        self.write_libraries()?;
        let reached = self.sources.take_reached();
        if self.checked_at.elapsed() > CHECK_INTERVAL || finish_at.is_some() && reached.is_some() {
            self.checked_at = Instant::now();
            if !self.target.processes()?.is_subset(&self.processes) {
                return Err(Error::new(
                    ErrorKind::Conflict,
                    "the target has a new master, which may lack some writes",
                ));
            }
        }
        Ok(reached)
    }

    fn update_of(&mut self, key: &[u8], bytes: &mut usize) -> Result<Option<Update>> {
        let Some(name) = self.plan.selection.target_of(key) else { return Ok(None) };
        let dump = |value: &_, deadline| {
            let mut dump = Vec::with_capacity(64);
            payload::write(&Rdb, value, &mut dump).map(|()| (dump, deadline))
        };
        let held = self.sources.read(key, dump).transpose()?;
        // A command may name a key that the source never had.
        if held.is_none() && self.foreign.contains(key) {
            return Ok(None);
        } else if self.foreign.remove(key) && !self.plan.overwrites {
            let message =
                format!("the target already has {}, which --overwrite replaces", quoted(&name));
            return Err(Error::new(ErrorKind::KeyExists, message));
        }
        *bytes += name.len() + held.as_ref().map_or(0, |(dump, _)| dump.len());
        Ok(Some(Update { key: name, held }))
    }

    /// Has every key of either side written again.
    fn compare_all(&mut self) -> Result<()> {
        (self.processes, self.pending) = (self.target.processes()?, Pending::default());
        self.target.list(&mut |name| {
            self.pending.loose.extend(
                self.plan.selection.source_of(&name).filter(|key| !self.foreign.contains(key)),
            )
        })?;
        self.pending.loose.extend(self.sources.keys());
        self.libraries.values_mut().for_each(Vec::clear);
        (self.is_in_doubt, self.has_new_libraries) = (false, true);
        self.sources.full_syncs += 1;
        Ok(())
    }

    fn write_libraries(&mut self) -> Result<()> {
        if self.has_new_libraries {
            let new = self.sources.libraries();
            self.libraries
                .keys()
                .filter(|name| !new.contains_key(*name))
                .try_for_each(|name| self.target.set_library(name, None))?;
            let mut changed =
                new.iter().filter(|&(name, code)| self.libraries.get(name) != Some(code));
            changed.try_for_each(|(name, code)| self.target.set_library(name, Some(code)))?;
            (self.libraries, self.has_new_libraries) = (new, false);
        }
        Ok(())
    }

    /// Checks that the target has every key, and counts what was not copied.
    pub fn take_stock(&self) -> Result<Stock> {
        let mut names = HashSet::default();
        self.target.list(&mut |name| _ = names.insert(name))?;
        // A key's deadline may come a little sooner by the target's clock.
        let soon = (unix_time() + Duration::from_secs(1)).as_millis() as u64;
        let lasts = |key: &[u8]| {
            let lasts = |value: &Value, deadline: Option<u64>| {
                !value.is_empty_collection()
                    && deadline.is_none_or(|it| it > soon)
                    && !matches!(value, Value::Hash(hash) if hash.at_time(soon).is_empty())
            };
            self.sources.read(key, lasts) == Some(true)
        };
        let (other_databases, unreadable) = self.sources.skipped();
        let mut stock = Stock {
            copied: 0,
            missing: Vec::new(),
            other_databases,
            unreadable,
            foreign: self.foreign.len() as u64,
        };
        for key in self.sources.keys() {
            match self.plan.selection.target_of(&key) {
                Some(name) if names.contains(&name) => stock.copied += 1,
                name => stock.missing.extend(name.filter(|_| lasts(&key))),
            }
        }
        Ok(stock)
    }

    /// The target's names of the keys that the source has changed since the last write.
    pub fn changed_since(&mut self) -> Result<HashSet<Vec<u8>>> {
        let (start, mut names) = (Instant::now(), HashSet::default());
        while self.sources.take_reached().is_none_or(|at| at < start)
            && start.elapsed() < self.plan.patience
        {
            let mut tell = |effect: Effect| {
                names
                    .extend(effect.keys.iter().filter_map(|key| self.plan.selection.target_of(key)))
            };
            self.sources.receive(Duration::from_millis(10), &mut tell, &self.plan.note)?;
        }
        Ok(names)
    }
}
