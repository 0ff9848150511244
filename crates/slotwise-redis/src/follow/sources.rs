//! The masters that are followed: a link to each, and its data as of the last command received.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::thread;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use slotwise_core::{ErrorKind, Result};

use super::link::{CHUNK_BYTES, Link, Received};
use crate::Value;
use crate::rdb::Skip;
use crate::remote::raw::{Servers, block_on};
use crate::remote::{Address, Position};
use crate::replay::{Database, Effect, Replay};

/// What may have been received and not yet replayed.
const QUEUE_BYTES: usize = 32 << 20;
/// What is replayed between two writes to the target.
const ROUND_BYTES: usize = 1 << 20;
const SURVEY_INTERVAL: Duration = Duration::from_millis(100);

/// Who the masters were at one moment, and how far each had come, if it answered.
struct Survey {
    at: Instant,
    masters: Vec<(Arc<Address>, Option<Position>)>,
}

/// What a link has received, with its id.
type Delivery = (usize, Received);

struct Master {
    address: Arc<Address>,
    /// The name of its stream, once it has sent its data.
    history: Option<String>,
    replay: Replay,
    /// Set once it is followed no more. Its data stays until its heir has sent its own.
    is_stopped: Arc<AtomicBool>,
}

impl Drop for Master {
    fn drop(&mut self) {
        self.is_stopped.store(true, Relaxed);
    }
}

pub struct Sources {
    masters: BTreeMap<usize, Master>,
    channel: (SyncSender<Delivery>, Receiver<Delivery>),
    newest: Arc<Mutex<Option<Result<Survey>>>>,
    /// The survey that the replay has yet to reach.
    goal: Option<Survey>,
    database: u64,
    skip: Skip,
    links: usize,
    pub full_syncs: u64,
    /// The values that could not be read.
    unreadable: BTreeMap<usize, u64>,
}

impl Sources {
    pub fn start(servers: Servers, skip: Skip) -> Result<Self> {
        let (newest, database) = (Arc::default(), servers.database());
        let shared = Arc::downgrade(&newest);
        thread::Builder::new().name("slotwise-survey".into()).spawn(move || {
            while let Some(newest) = shared.upgrade() {
                let survey = Some(survey(&servers));
                *Mutex::lock(&newest) = survey;
                drop(newest);
                thread::sleep(SURVEY_INTERVAL);
            }
        })?;
        let (masters, goal, links, full_syncs, unreadable) = Default::default();
        Ok(Self {
            masters,
            channel: mpsc::sync_channel(QUEUE_BYTES / CHUNK_BYTES),
            newest,
            goal,
            database,
            skip,
            links,
            full_syncs,
            unreadable,
        })
    }

    /// Ends its threads, and keeps the data.
    pub fn stop(&mut self) {
        self.masters.values().for_each(|master| master.is_stopped.store(true, Relaxed));
        (self.channel, self.newest) = (mpsc::sync_channel(0), Arc::default());
    }

    fn databases(&self) -> impl DoubleEndedIterator<Item = &Database> {
        self.masters.values().filter_map(|master| master.replay.databases.get(&self.database))
    }

    /// A key that moves is on two masters for a moment, with one value.
    pub fn read<R>(&self, key: &[u8], read: impl Fn(&Value, Option<u64>) -> R) -> Option<R> {
        self.databases().rev().find_map(|database| database.read(key, &read))
    }

    pub fn keys(&self) -> impl Iterator<Item = Vec<u8>> {
        self.databases().flat_map(Database::keys)
    }

    pub fn key_count(&self) -> u64 {
        self.databases().map(|it| it.key_count() as u64).sum()
    }

    /// How many keys other databases have, and how many values could not be read.
    pub fn skipped(&self) -> (u64, u64) {
        let all = self
            .masters
            .values()
            .flat_map(|it| it.replay.databases.values())
            .map(|it| it.key_count() as u64);
        (
            all.sum::<u64>() - self.key_count(),
            self.masters.keys().filter_map(|id| self.unreadable.get(id)).sum(),
        )
    }

    pub fn libraries(&self) -> BTreeMap<Vec<u8>, Vec<u8>> {
        self.masters.values().flat_map(|master| master.replay.libraries.clone()).collect()
    }

    pub fn has_all_data(&self) -> bool {
        !self.masters.is_empty()
            && self.masters.values().all(|it| it.history.is_some() || it.is_stopped.load(Relaxed))
    }

    /// Replays what comes within `patience`, up to a budget. False if nothing has come.
    pub fn receive(
        &mut self,
        patience: Duration,
        tell: &mut impl FnMut(Effect),
        note: &dyn Fn(&str),
    ) -> Result<bool> {
        self.follow_masters()?;
        let (mut next, mut bytes) = (self.channel.1.recv_timeout(patience).ok(), 0);
        while let Some((id, received)) = next {
            bytes += if let Received::Bytes(bytes) = &received {
                bytes.len()
            } else {
                usize::from(!matches!(received, Received::Lost(_)))
            };
            self.apply(id, received, tell, note)?;
            next = (bytes < ROUND_BYTES).then(|| self.channel.1.try_recv().ok()).flatten();
        }
        if self.has_all_data() {
            let former = Vec::from_iter(
                self.masters
                    .iter()
                    .filter(|(_, it)| it.is_stopped.load(Relaxed))
                    .map(|(&id, _)| id),
            );
            former
                .iter()
                .filter_map(|id| self.masters.remove(id))
                .for_each(|master| tell(everything(&master.replay)));
        }
        Ok(bytes > 0)
    }

    fn apply(
        &mut self,
        id: usize,
        received: Received,
        tell: &mut impl FnMut(Effect),
        note: &dyn Fn(&str),
    ) -> Result<()> {
        let Some(master) = self.masters.get_mut(&id).filter(|it| !it.is_stopped.load(Relaxed))
        else {
            return Ok(());
        };
        let address = master.address.clone();
        match received {
            Received::Refused(error) => return Err(error),
            Received::Progress => {}
            Received::Lost(news) => note(&news),
            Received::Continued(history) => {
                note(&format!("partial resync with {address}"));
                master.history = Some(history);
            }
            Received::FullSync(file, Position { history, offset }) => {
                note(&format!("full sync from {address}"));
                tell(everything(&std::mem::take(&mut master.replay)));
                let (skipped, _) = master.replay.load(file, self.skip)?;
                (master.history, master.replay.offset, master.replay.watched) =
                    (Some(history), offset, Some(self.database));
                self.unreadable.insert(id, skipped.keys());
                self.full_syncs += 1;
                tell(everything(&master.replay));
            }
            Received::Bytes(bytes) => {
                let mut needs_full_sync = false;
                master.replay.feed(&bytes, |effect| {
                    needs_full_sync |= effect.needs_full_sync;
                    tell(effect);
                })?;
                if needs_full_sync {
                    master.is_stopped.store(true, Relaxed);
                    self.connect(address)?;
                }
            }
        }
        Ok(())
    }

    fn connect(&mut self, address: Arc<Address>) -> Result<()> {
        self.links += 1;
        let master = Master {
            address: address.clone(),
            history: None,
            replay: Replay::default(),
            is_stopped: Arc::default(),
        };
        let link = Link {
            id: self.links,
            address,
            sender: self.channel.0.clone(),
            is_stopped: master.is_stopped.clone(),
        };
        thread::Builder::new().name("slotwise-link".into()).spawn(|| link.run())?;
        self.masters.insert(self.links, master);
        Ok(())
    }

    fn followed(&self, address: &Arc<Address>) -> Option<&Master> {
        self.masters
            .values()
            .find(|it| Arc::ptr_eq(&it.address, address) && !it.is_stopped.load(Relaxed))
    }

    /// Starts and stops links as the newest survey says.
    fn follow_masters(&mut self) -> Result<()> {
        let Some(survey) = self.newest.lock().take().transpose()? else { return Ok(()) };
        for master in self.masters.values().filter(|it| {
            !survey.masters.iter().any(|(address, _)| Arc::ptr_eq(address, &it.address))
        }) {
            master.is_stopped.store(true, Relaxed);
        }
        for (address, _) in &survey.masters {
            if self.followed(address).is_none() {
                self.connect(address.clone())?;
            }
        }
        if self.has_reached_goal().is_none() {
            self.goal = Some(survey);
        }
        Ok(())
    }

    /// Nothing if the streams that are followed do not lead there.
    fn has_reached_goal(&self) -> Option<bool> {
        self.goal.as_ref()?.masters.iter().try_fold(
            self.has_all_data(),
            |has_reached, (address, position)| {
                let (master, position) = (self.followed(address)?, position.as_ref()?);
                (master.history.as_ref()? == &position.history)
                    .then_some(has_reached && master.replay.offset >= position.offset)
            },
        )
    }

    /// A moment, if the replay has just passed all that the source had then.
    pub fn take_reached(&mut self) -> Option<Instant> {
        self.has_reached_goal()?.then(|| self.goal.take())?.map(|survey| survey.at)
    }
}

fn everything(replay: &Replay) -> Effect {
    let keys = replay
        .watched
        .and_then(|it| replay.databases.get(&it))
        .map(Database::keys)
        .unwrap_or_default();
    Effect { keys, is_wholesale: true, has_changed_libraries: true, ..Effect::default() }
}

fn survey(servers: &Servers) -> Result<Survey> {
    let (at, mut masters) = (Instant::now(), Vec::new());
    for node in block_on(servers.all_masters()) {
        match block_on(Servers::position(&node)) {
            Err(error)
                if matches!(
                    error.kind(),
                    ErrorKind::Denied | ErrorKind::Unsupported | ErrorKind::Refused
                ) =>
            {
                return Err(slotwise_core::Error::new(
                    error.kind(),
                    format!("{error}. Following needs the commands PSYNC, REPLCONF and INFO"),
                ));
            }
            position => masters.push((node.address.clone(), position.ok())),
        }
    }
    Ok(Survey { at, masters })
}
