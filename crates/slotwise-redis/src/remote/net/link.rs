//! A call's use of a connection.

use std::{
    mem,
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Instant,
};

use redis::{Pipeline, ToRedisArgs, Value};
use slotwise_core::{Error, ErrorKind, Result};
use slotwise_router::raw::remote::Trust;
use tokio::sync::OwnedSemaphorePermit;

use super::{Connection, Node, View, is_large, node::SharedConnection};
use crate::remote::failure::{self, understand};

/// After an error in making one, no command has been sent.
pub struct Link {
    pub node: Arc<Node>,
    over: Over,
    /// False while a reply is owed, which may leave the connection within a MULTI.
    is_reusable: bool,
}

enum Over {
    Shared(Arc<SharedConnection>),
    Own { connection: Option<Connection>, _permit: Option<OwnedSemaphorePermit> },
}

impl Link {
    /// On the connection that all calls share. It must not WATCH or wait.
    pub async fn shared(node: &Arc<Node>, for_writing: bool) -> Result<Self> {
        let shared = node.shared_connection().await?;
        if for_writing {
            shared.connection.test().await?;
        }
        Ok(Self { node: node.clone(), over: Over::Shared(shared), is_reusable: true })
    }

    /// On a connection of its own, from the pool.
    pub async fn pooled(node: &Arc<Node>) -> Result<Self> {
        Self::own(node, Some(node.permit().await?)).await
    }

    /// On a connection of its own, for a job that runs once at a time. It does not wait for the
    /// pool, whose users may be waiting for it.
    pub async fn spare(node: &Arc<Node>) -> Result<Self> {
        Self::own(node, None).await
    }

    async fn own(node: &Arc<Node>, _permit: Option<OwnedSemaphorePermit>) -> Result<Self> {
        let over = Over::Own { connection: Some(node.own_connection().await?), _permit };
        Ok(Self { node: node.clone(), over, is_reusable: true })
    }

    pub fn connection(&self) -> &Connection {
        match &self.over {
            Over::Shared(shared) => &shared.connection,
            Over::Own { connection, .. } => connection.as_ref().expect("held until the drop"),
        }
    }

    /// How far what is read next may be kept.
    pub fn trust(&self) -> Option<Arc<Trust>> {
        if let Over::Shared(shared) = &self.over { self.node.trust(shared) } else { None }
    }

    /// Sends commands, and gives their replies and refusals. After an error, any may have run.
    pub async fn ask(&mut self, commands: &Pipeline) -> Result<Vec<Value>> {
        let (was_reusable, start) = (mem::take(&mut self.is_reusable), Instant::now());
        let replies = match self.over {
            Over::Own { .. } if commands.cmd_iter().any(is_large) => {
                Box::pin(self.ask_in_turn(commands)).await
            }
            _ => self.connection().ask(commands).await,
        };
        let replies = replies.inspect_err(|_| self.node.close_idle())?;
        self.node.common.requests.fetch_add(1, Relaxed);
        self.node.common.request_nanos.fetch_add(start.elapsed().as_nanos() as u64, Relaxed);
        // The name of a standalone master may lead elsewhere after a failover.
        if replies.iter().any(|it| matches!(it, Value::ServerError(it) if it.code() == "READONLY"))
        {
            self.node.disconnect();
        } else {
            self.is_reusable = was_reusable;
        }
        Ok(replies)
    }

    /// A server hangs up at a value that is too big for it. Its last reply says so, and would be
    /// lost within a pipeline.
    async fn ask_in_turn(&self, commands: &Pipeline) -> Result<Vec<Value>> {
        let mut replies = Vec::new();
        for command in Vec::from_iter(commands.cmd_iter()) {
            replies.push(self.connection().ask_command(command).await?);
        }
        Ok(replies)
    }

    /// [`ask`](Self::ask) for one command.
    pub async fn ask_one(&mut self, words: impl ToRedisArgs) -> Result<Value> {
        let mut command = redis::pipe();
        command.add_command(redis::Cmd::new().arg(words).take());
        self.ask(&command).await?.pop().ok_or_else(failure::unexpected)
    }

    /// Waits until the node's replicas have all that was written on this connection.
    /// Returns false if the server offers this user no way to wait.
    pub async fn wait_for_replicas(&mut self) -> Result<bool> {
        // CLUSTER SLOTS leaves out a replica that has had no write yet.
        let view = self.ask_one(("CLUSTER", "NODES")).await?;
        if failure::is_forbidden(&view) {
            return Ok(false);
        }
        let view: String = understand(failure::accepted(&self.node, view)?)?;
        let (replicas, limit) =
            (View::new(&view).working_replicas(), self.node.address.timeout / 2);
        if replicas == 0 {
            return Ok(true);
        }
        let reply = self.ask_one(("WAIT", replicas, limit.as_millis().max(1) as u64)).await?;
        if failure::is_forbidden(&reply) {
            return Ok(false);
        }
        if understand::<usize>(failure::accepted(&self.node, reply)?)? < replicas {
            let message = format!("a replica of {} did not confirm within {limit:?}", self.node);
            return Err(Error::new(ErrorKind::Unreachable, message));
        }
        Ok(true)
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        if let (Over::Own { connection, .. }, true) = (&mut self.over, self.is_reusable) {
            connection.take().into_iter().for_each(|connection| self.node.give_back(connection));
        }
    }
}
