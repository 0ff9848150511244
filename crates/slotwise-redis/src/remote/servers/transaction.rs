//! Commands that must run together on one node, as those between MULTI and EXEC do.

use std::sync::Arc;

use redis::Value;
use slotwise_core::{Error, Result, Slot};

use super::{Servers, commands::Commands};
use crate::remote::{
    failure,
    net::{Link, Node},
};

/// A try that failed, and the node to ask instead if it named one.
pub struct Missed(pub Error, Option<Arc<Node>>);

impl From<Error> for Missed {
    fn from(error: Error) -> Self {
        Self(error, None)
    }
}

impl Servers {
    /// Tries `call` at the owner of a slot, and again where an ASK sends it. Its flag says which.
    pub(super) async fn at_owner<T, F: Future<Output = Result<T, Missed>>>(
        &self,
        slot: Slot,
        call: impl Fn(Arc<Node>, bool) -> F,
    ) -> Result<T> {
        let target = match call(self.map.owner(slot), false).await {
            Err(Missed(_, Some(target))) => target,
            outcome => return outcome.map_err(|missed| missed.0),
        };
        Box::pin(call(target, true)).await.map_err(|missed| missed.0)
    }

    /// Ends commands that start with MULTI. Gives their replies, or nothing if a watch stopped them.
    pub(super) async fn execute(
        &self,
        link: &mut Link,
        mut commands: Commands,
        asking: bool,
    ) -> Result<Option<Vec<Value>>, Missed> {
        commands.push(commands.slot(0), "EXEC");
        // One ASKING in front of MULTI covers the whole transaction.
        match self.exchange(link, &commands, |index| asking && index == 0).await?.pop() {
            Some(Value::Array(replies)) => Ok(Some(replies)),
            Some(Value::Nil) => Ok(None),
            _ => Err(failure::unexpected().into()),
        }
    }

    /// Sends all the commands on one connection, and fails with the first refusal.
    pub(super) async fn exchange(
        &self,
        link: &mut Link,
        commands: &Commands,
        asking: impl Fn(usize) -> bool,
    ) -> Result<Vec<Value>, Missed> {
        let indexes = 0..commands.len();
        let asked = (indexes.clone().any(&asking))
            .then(|| commands.choose(indexes.clone().map(|index| (index, asking(index)))));
        let replies = link.ask(asked.as_ref().unwrap_or(&commands.pipeline)).await;
        let mut replies = replies.map_err(|lost| commands.after_losing(lost))?.into_iter();
        let accepted = |index| match replies.nth(asking(index).into()).unwrap_or_default() {
            Value::ServerError(refusal) => {
                let target = self.map.redirect(&link.node, &refusal);
                Err(Missed(failure::of_refusal(&link.node, &refusal), target))
            }
            reply => Ok(reply),
        };
        indexes.map(accepted).collect()
    }
}
