//! Runs independent commands: one pipeline a node, all nodes at once.
//!
//! The `redis` crate's cluster client sends a command again after a timeout or a lost connection,
//! whether or not it has run. So the routing is done here.

use std::{iter, mem, sync::Arc};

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
    /// The durable commands that ran on a server which cannot be asked about its replicas.
    unconfirmed: Vec<usize>,
}

impl Servers {
    /// Calls `settle` once for each command, with its index and outcome, as the replies arrive.
    /// An error from `settle` ends the run. Returns the indexes of the durable commands that no
    /// replica could be asked to confirm.
    pub(super) fn stream(
        &self,
        commands: &Commands,
        settle: impl FnMut(usize, Result<Value>) -> Result<()>,
    ) -> Result<Vec<usize>> {
        let (again, map_is_stale, unconfirmed) = Default::default();
        let mut run = Run { servers: self, commands, settle, again, map_is_stale, unconfirmed };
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
        let Run { again, mut settle, unconfirmed, .. } = run;
        again.into_iter().try_for_each(|(pending, error)| settle(pending.index, Err(error)))?;
        Ok(unconfirmed)
    }
}

impl<F: FnMut(usize, Result<Value>) -> Result<()>> Run<'_, F> {
    /// Tries each command once. A large one goes alone, so that a server which hangs up on it
    /// takes no other command with it.
    fn round(&mut self, pending: impl Iterator<Item = Pending>) -> Result<()> {
        let (commands, mut pending) = (self.commands, pending.peekable());
        let is_small = |command: &Pending| !commands.is_large(command.index);
        while pending.peek().is_some() {
            self.send(iter::from_fn(|| pending.next_if(is_small)))?;
            self.send(pending.next().into_iter())?;
        }
        Ok(())
    }

    fn send(&mut self, pending: impl Iterator<Item = Pending>) -> Result<()> {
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
        let (mut commands, mut written) = (commands.into_iter(), Vec::new());
        let mut confirmed = Ok(true);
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
                Ok(reply) if must_confirm => written.push((command.index, reply)),
                Ok(reply) => (self.settle)(command.index, Ok(reply))?,
                Err(lost) => {
                    self.map_is_stale = true;
                    let unanswered = [command].into_iter().chain(commands.by_ref());
                    self.fail(unanswered, &self.commands.after_losing(&lost))?;
                    confirmed = Err(lost);
                }
            }
        }
        if !written.is_empty() {
            confirmed = confirmed.and_then(|_| link.wait_for_replicas());
            self.map_is_stale |= confirmed.is_err();
        }
        if matches!(confirmed, Ok(false)) {
            self.unconfirmed.extend(written.iter().map(|(index, _)| index));
        }
        let confirmed = confirmed.map(drop).map_err(|lost| self.commands.after_losing(&lost));
        written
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
