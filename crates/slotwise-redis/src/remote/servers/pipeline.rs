//! Runs independent commands: one pipeline a node, all nodes at once.
//!
//! The `redis` crate's cluster client sends a command again after a timeout or a lost connection,
//! whether or not it has run. So the routing is done here.

use std::{mem, sync::Arc};

use futures_util::future::join_all;
use redis::Value;
use slotwise_core::Result;
use slotwise_router::raw::remote::Trust;
use smallvec::{SmallVec, smallvec};

use super::{Servers, commands::Commands};
use crate::remote::{
    failure,
    net::{Link, Node, is_large},
};

#[derive(Clone, Default)]
pub struct Reply {
    pub value: Value,
    /// How far it may be kept, if it is a read's.
    pub trust: Option<Arc<Trust>>,
    /// Whether it is a durable write's, on a server that cannot be asked about its replicas.
    pub is_unconfirmed: bool,
}

/// A command that has not run yet.
struct Pending {
    index: usize,
    /// The node that an ASK named.
    asked: Option<Arc<Node>>,
}

/// Commands for one node, and then what came of each.
struct Batch {
    node: Arc<Node>,
    commands: SmallVec<[Pending; 2]>,
    outcomes: Vec<Result<Reply>>,
}

type Batches = SmallVec<[Batch; 1]>;

impl Servers {
    /// The outcome of each command.
    pub(super) async fn run(&self, commands: &Commands) -> Vec<Result<Reply>> {
        if let Err(error) = self.map.discover().await {
            return vec![Err(error); commands.len()];
        }
        let all = (0..commands.len()).map(|index| Pending { index, asked: None });
        let mut batches = self.round(commands, all).await;
        match &mut batches[..] {
            [only] if only.outcomes.iter().all(Result::is_ok) => mem::take(&mut only.outcomes),
            _ => Box::pin(self.retry_failed(commands, batches)).await,
        }
    }

    /// Gathers the outcomes of a round, and tries again what may pass.
    async fn retry_failed(&self, commands: &Commands, mut batches: Batches) -> Vec<Result<Reply>> {
        let (mut outcomes, mut patience) =
            (vec![Ok(Reply::default()); commands.len()], self.patience());
        loop {
            let mut pending = Vec::new();
            for batch in batches {
                for (command, outcome) in batch.commands.into_iter().zip(batch.outcomes) {
                    outcomes[command.index] = outcome;
                    match &outcomes[command.index] {
                        Err(error) if patience.allows(error) => pending.push(command),
                        Err(error) => self.gave_up(error),
                        Ok(_) => {}
                    }
                }
            }
            if pending.is_empty() {
                return outcomes;
            }
            pending.sort_by_key(|command| command.index);
            let is_map_stale = pending.iter().any(|command| command.asked.is_none());
            self.prepare_retry(&mut patience, is_map_stale).await;
            batches = self.round(commands, pending.into_iter()).await;
        }
    }

    /// Tries each command once. A large one goes alone, so that a server which hangs up on it
    /// takes no other command with it.
    async fn round(&self, commands: &Commands, pending: impl Iterator<Item = Pending>) -> Batches {
        let (mut batches, mut sent) = (Batches::new(), 0);
        for command in pending {
            let node = command.asked.clone();
            let node = node.unwrap_or_else(|| self.map.owner(commands.slot(command.index)));
            let is_alone = is_large(commands.get(command.index));
            if is_alone {
                Box::pin(self.send_all(commands, &mut batches[sent..])).await;
                sent = batches.len();
            }
            match batches[sent..].iter_mut().find(|batch| Arc::ptr_eq(&batch.node, &node)) {
                Some(batch) => batch.commands.push(command),
                None => {
                    batches.push(Batch { node, commands: smallvec![command], outcomes: Vec::new() })
                }
            }
            if is_alone {
                Box::pin(self.send_all(commands, &mut batches[sent..])).await;
                sent = batches.len();
            }
        }
        self.send_all(commands, &mut batches[sent..]).await;
        batches
    }

    async fn send_all(&self, commands: &Commands, batches: &mut [Batch]) {
        if let [batch] = batches {
            return self.send(commands, batch).await;
        }
        let mut sends = Vec::new();
        batches.iter_mut().for_each(|batch| sends.push(self.send(commands, batch)));
        Box::pin(join_all(sends)).await;
    }

    async fn send(&self, commands: &Commands, batch: &mut Batch) {
        if let Err(error) = self.try_sending(commands, batch).await {
            batch.commands.iter_mut().for_each(|command| command.asked = None);
            batch.outcomes = vec![Err(error); batch.commands.len()];
        }
    }

    async fn try_sending(&self, commands: &Commands, batch: &mut Batch) -> Result<()> {
        let Batch { node, commands: chosen, outcomes } = batch;
        let must_confirm = commands.is_durable && self.is_cluster();
        let mut link = match must_confirm || is_large(commands.get(chosen[0].index)) {
            true => Box::pin(Link::pooled(node)).await?,
            false => Link::shared(node, commands.writes).await?,
        };
        let trust = if commands.writes { None } else { link.trust() };
        let is_whole = chosen.len() == commands.len() && chosen.iter().all(|it| it.asked.is_none());
        let part = (!is_whole)
            .then(|| commands.choose(chosen.iter().map(|it| (it.index, it.asked.is_some()))));
        let replies = link.ask(part.as_ref().unwrap_or(&commands.pipeline)).await;
        let mut replies = replies.map_err(|lost| commands.after_losing(lost))?.into_iter();
        let confirmed = match must_confirm {
            true => {
                Box::pin(link.wait_for_replicas()).await.map_err(|it| commands.after_losing(it))
            }
            false => Ok(true),
        };
        outcomes.reserve_exact(chosen.len());
        for command in chosen {
            let was_asked = command.asked.take().is_some();
            outcomes.push(match replies.nth(was_asked.into()).unwrap_or_default() {
                Value::ServerError(refusal) => {
                    command.asked = self.map.redirect(node, &refusal);
                    Err(failure::of_refusal(node, &refusal))
                }
                // If the move is called off, a node that was asked hears no more of the key.
                value => confirmed.clone().map(|is_confirmed| Reply {
                    value,
                    trust: trust.clone().filter(|_| !was_asked),
                    is_unconfirmed: !is_confirmed,
                }),
            });
        }
        Ok(())
    }
}
