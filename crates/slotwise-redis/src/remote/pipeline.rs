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
                Ok(mut link) => match self.send(&mut link, &commands) {
                    Ok(()) => sent.push((link, commands)),
                    Err(error) => self.lose(commands, &error)?,
                },
                Err(error) => self.fail(commands, &error)?,
            }
        }
        sent.into_iter().try_for_each(|(link, commands)| self.receive(link, commands))
    }

    fn send(&self, link: &mut Link, commands: &[Pending]) -> Result<()> {
        let (mut bytes, mut count) = (Vec::new(), commands.len());
        for command in commands {
            self.commands.pack(command.index, command.asked.is_some(), &mut bytes);
            count += usize::from(command.asked.is_some());
        }
        link.send(&bytes, count)
    }

    fn receive(&mut self, mut link: Link, commands: Vec<Pending>) -> Result<()> {
        let mut commands = commands.into_iter();
        while let Some(command) = commands.next() {
            let asking = if command.asked.is_some() { link.receive().map(drop) } else { Ok(()) };
            match asking.and_then(|()| link.receive()) {
                Ok(Value::ServerError(refusal)) => {
                    let error = failure::of_refusal(&link.node, &refusal);
                    match self.servers.redirect(&link.node, &refusal) {
                        Some(Redirect::Ask(node)) => {
                            self.again.push((Pending { asked: Some(node), ..command }, error));
                        }
                        _ => self.fail([command], &error)?,
                    }
                }
                Ok(reply) => (self.settle)(command.index, Ok(reply))?,
                Err(error) => return self.lose([command].into_iter().chain(commands), &error),
            }
        }
        Ok(())
    }

    /// For commands that were sent, and will get no reply.
    fn lose(&mut self, commands: impl IntoIterator<Item = Pending>, error: &Error) -> Result<()> {
        if self.commands.writes {
            self.fail(commands, &failure::unknown_outcome(error))
        } else {
            self.fail(commands, error)
        }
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
