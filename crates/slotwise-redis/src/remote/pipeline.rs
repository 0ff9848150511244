//! Runs independent commands: one pipeline a node, all nodes at once.
//!
//! The `redis` crate's cluster client sends a command again after a timeout or a lost connection,
//! whether or not it has run. Its plain connection never does, so the routing is done here.

use std::{mem, sync::Arc};

use redis::Value;
use slotwise_core::{Error, Result};

use super::{
    commands::Commands,
    failure,
    node::{Link, Node},
    servers::{Redirect, Servers},
};

/// A command that has not run yet.
struct Pending {
    index: usize,
    /// The node that an ASK named.
    asked: Option<Arc<Node>>,
}

struct Run<'a, F> {
    servers: &'a Servers,
    commands: &'a Commands,
    settle: F,
    /// What to try again, each with the error to give if there is no other try.
    again: Vec<(Pending, Error)>,
    map_is_stale: bool,
}

impl Servers {
    /// Calls `settle` once for each command, with its index and outcome, as the replies arrive.
    /// An error from `settle` ends the run.
    pub(super) fn stream(
        &self,
        commands: &Commands,
        settle: impl FnMut(usize, Result<Value>) -> Result<()>,
    ) -> Result<()> {
        let mut run =
            Run { servers: self, commands, settle, again: Vec::new(), map_is_stale: false };
        let mut patience = self.patience();
        run.round((0..commands.len()).map(|index| Pending { index, asked: None }))?;
        while !run.again.is_empty() && patience.try_again() {
            if mem::take(&mut run.map_is_stale) {
                self.refresh();
            }
            let again = mem::take(&mut run.again);
            run.round(again.into_iter().map(|(pending, _)| pending))?;
        }
        // Otherwise a master that has gone silent would go on taking writes, each to time out.
        if run.map_is_stale && run.again.is_empty() {
            self.refresh();
        }
        let Run { again, mut settle, .. } = run;
        again.into_iter().try_for_each(|(pending, error)| settle(pending.index, Err(error)))
    }

    /// The outcome of each command, in order.
    pub(super) fn run(&self, commands: &Commands) -> Vec<Result<Value>> {
        let mut outcomes = vec![Ok(Value::Nil); commands.len()];
        let kept = self.stream(commands, |index, outcome| {
            outcomes[index] = outcome;
            Ok(())
        });
        kept.expect("keeping an outcome cannot fail");
        outcomes
    }
}

impl<F: FnMut(usize, Result<Value>) -> Result<()>> Run<'_, F> {
    fn round(&mut self, pending: impl Iterator<Item = Pending>) -> Result<()> {
        let mut by_node: Vec<(Arc<Node>, Vec<Pending>)> = Vec::new();
        for command in pending {
            let owner = || self.servers.owner(self.commands.slot(command.index));
            let node = command.asked.clone().unwrap_or_else(owner);
            match by_node.iter_mut().find(|(other, _)| Arc::ptr_eq(other, &node)) {
                Some((_, commands)) => commands.push(command),
                None => by_node.push((node, vec![command])),
            }
        }
        let mut sent = Vec::new();
        for (node, commands) in by_node {
            match node.link() {
                Ok(mut link) => {
                    let chosen = commands.iter().map(|it| (it.index, it.asked.is_some()));
                    match link.send_commands(self.commands, chosen) {
                        Ok(()) => sent.push((link, commands)),
                        Err(lost) => self.fail(commands, &self.commands.after_losing(&lost))?,
                    }
                }
                Err(error) => self.fail(commands, &error)?,
            }
        }
        sent.into_iter().try_for_each(|(link, commands)| self.receive(link, commands))
    }

    fn receive(&mut self, mut link: Link, commands: Vec<Pending>) -> Result<()> {
        let must_confirm = self.commands.is_durable && self.servers.is_cluster();
        let (mut commands, mut unconfirmed) = (commands.into_iter(), Vec::new());
        let mut confirmed = Ok(());
        while let Some(command) = commands.next() {
            match link.reply(command.asked.is_some()) {
                Ok(Value::ServerError(refusal)) => {
                    let error = failure::of_refusal(&link.node, &refusal);
                    match self.servers.redirect(&link.node, &refusal) {
                        Some(Redirect::Ask(node)) => {
                            self.again.push((Pending { asked: Some(node), ..command }, error));
                        }
                        _ => self.fail([command], &error)?,
                    }
                }
                Ok(reply) if must_confirm => unconfirmed.push((command.index, reply)),
                Ok(reply) => (self.settle)(command.index, Ok(reply))?,
                Err(lost) => {
                    self.map_is_stale = true;
                    let unanswered = [command].into_iter().chain(commands.by_ref());
                    self.fail(unanswered, &self.commands.after_losing(&lost))?;
                    confirmed = Err(lost);
                }
            }
        }
        if !unconfirmed.is_empty() {
            confirmed = confirmed.and_then(|()| link.wait_for_replicas());
            self.map_is_stale |= confirmed.is_err();
        }
        let confirmed = confirmed.map_err(|lost| self.commands.after_losing(&lost));
        unconfirmed
            .into_iter()
            .try_for_each(|(index, reply)| (self.settle)(index, confirmed.clone().map(|()| reply)))
    }

    fn fail(&mut self, commands: impl IntoIterator<Item = Pending>, error: &Error) -> Result<()> {
        for Pending { index, .. } in commands {
            if failure::may_pass(error) {
                self.map_is_stale = true;
                self.again.push((Pending { index, asked: None }, error.clone()));
            } else {
                (self.settle)(index, Err(error.clone()))?;
            }
        }
        Ok(())
    }
}
