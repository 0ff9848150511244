//! One connection, logged in. Any number of callers may send on it at once.

use std::{
    pin::pin,
    sync::{
        Arc, OnceLock,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

use futures_util::future::{Either, select};
use redis::{
    Arg, AsyncConnectionConfig, Cmd, Pipeline, ProtocolVersion, PushInfo, RedisConnectionInfo,
    RedisError, RedisResult, ToRedisArgs, Value, aio::MultiplexedConnection,
};
use slotwise_core::{Error, ErrorKind, Result};
use slotwise_router::raw::remote::steady_millis;

use super::{
    Address,
    runtime::{self, Task},
    socket::{Activity, Socket},
};
use crate::remote::failure;

/// A server may be set to hang up on a request of this size, and on no smaller one.
pub const LARGE_REQUEST_BYTES: usize = 1 << 20;

/// How many requests may wait to be written. Further callers wait for room.
const QUEUED_REQUESTS: usize = 512;

/// A server may close an idle connection, and a write sent into it would have an unknown outcome.
/// So one that has been idle this long, or through a suspend, is tested first.
const TRUSTED_FOR_MILLIS: u64 = 500;

pub type OnPush = Box<dyn Fn(PushInfo) + Send + Sync>;

pub fn is_large(command: &Cmd) -> bool {
    let size = |word: Arg<&[u8]>| if let Arg::Simple(bytes) = word { bytes.len() } else { 0 };
    command.args_iter().map(size).sum::<usize>() >= LARGE_REQUEST_BYTES
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum End {
    Closed,
    Silent,
}

/// Dropping it closes the socket.
pub struct Connection {
    address: Arc<Address>,
    multiplexer: MultiplexedConnection,
    activity: Arc<Activity>,
    end: Arc<OnceLock<End>>,
    last_reply: AtomicU64,
    _driver: Task,
}

impl Connection {
    /// With `on_push`, it speaks RESP3, or fails with [`ErrorKind::Unsupported`]. `on_silence` runs
    /// if the server goes silent, before any caller is told.
    pub async fn open(
        address: &Arc<Address>,
        on_push: Option<OnPush>,
        on_silence: impl FnOnce() + Send + 'static,
    ) -> Result<Self> {
        let (address, logs_in) = (address.clone(), on_push.is_none());
        runtime::run(async move {
            let opening = async {
                let connection = Self::start(&address, on_push, on_silence).await?;
                connection.greet(logs_in).await.map(|()| connection)
            };
            let opened = runtime::within(address.timeout, opening).await;
            opened.unwrap_or_else(|| Err(failure::of_connecting(&address, failure::SILENCE)))
        })
        .await
    }

    async fn start(
        address: &Arc<Address>,
        on_push: Option<OnPush>,
        on_silence: impl FnOnce() + Send + 'static,
    ) -> Result<Self> {
        let (activity, end) = (Arc::<Activity>::default(), Arc::new(OnceLock::new()));
        let socket = Socket::connect(address, activity.clone()).await;
        let socket = socket.map_err(|error| failure::of_connecting(address, error))?;
        let mut login = RedisConnectionInfo::default().set_skip_set_lib_name();
        let mut config = AsyncConnectionConfig::new()
            .set_response_timeout(None)
            .set_pipeline_buffer_size(QUEUED_REQUESTS);
        if let Some(on_push) = on_push {
            config = config.set_push_sender(move |push| {
                on_push(push);
                Ok::<_, ()>(())
            });
            login = login.set_protocol(ProtocolVersion::RESP3);
            login = address.user.iter().fold(login, RedisConnectionInfo::set_username);
            login = address.password.iter().fold(login, RedisConnectionInfo::set_password);
        }
        let started = MultiplexedConnection::new_with_config(&login, socket, config).await;
        let (multiplexer, driver) = started.map_err(|error| of_hello(address, error))?;
        let (watched, ended, timeout) = (activity.clone(), end.clone(), address.timeout);
        let _driver = runtime::spawn(async move {
            let (driver, silence) = (pin!(driver), pin!(watched.silence(timeout)));
            let is_silent = matches!(select(driver, silence).await, Either::Right(_));
            ended.get_or_init(|| if is_silent { End::Silent } else { End::Closed });
            if is_silent {
                on_silence();
            }
        });
        let (address, last_reply) = (address.clone(), AtomicU64::new(0));
        Ok(Self { address, multiplexer, activity, end, last_reply, _driver })
    }

    async fn greet(&self, logs_in: bool) -> Result<()> {
        let Address { user, password, database, .. } = &*self.address;
        if let Some(password) = password.as_ref().filter(|_| logs_in) {
            let mut reply = self.ask_one(("AUTH", user, password)).await?;
            // Before Redis 6 there are no users.
            if failure::says(&reply, "wrong number of arguments") {
                reply = self.ask_one(("AUTH", password)).await?;
            }
            if matches!(reply, Value::ServerError(_)) {
                return Err(wrong_login(&self.address));
            }
        }
        self.ask_one(("CLIENT", "SETINFO", "LIB-NAME", "slotwise")).await?;
        self.ask_one(("CLIENT", "SETINFO", "LIB-VER", env!("CARGO_PKG_VERSION"))).await?;
        if *database != 0 {
            failure::accepted(&self.address, self.ask_one(("SELECT", database)).await?)?;
        }
        Ok(())
    }

    /// Makes the node open another connection for its next call.
    pub fn retire(&self) {
        self.end.get_or_init(|| End::Closed);
    }

    pub fn is_open(&self) -> bool {
        self.end.get().is_none()
    }

    /// Fails if the connection is closed. It asks the server if that has been quiet for a while.
    pub async fn test(&self) -> Result<()> {
        if self.is_open() && steady_millis() < self.last_reply.load(Relaxed) + TRUSTED_FOR_MILLIS {
            return Ok(());
        }
        Box::pin(self.ask_one("PING")).await.map(drop)
    }

    /// Sends commands with nothing between them, and gives their replies and refusals. After an
    /// error, any of them may have run.
    pub async fn ask(&self, commands: &Pipeline) -> Result<Vec<Value>> {
        let mut multiplexer = self.multiplexer.clone();
        self.reply(multiplexer.send_packed_commands(commands, 0, commands.len())).await
    }

    /// [`ask`](Self::ask) for one command. If the server says why it hangs up, that is the error.
    pub fn ask_one(&self, words: impl ToRedisArgs) -> impl Future<Output = Result<Value>> + Send {
        let command = Cmd::new().arg(words).take();
        async move { self.ask_command(&command).await }
    }

    pub async fn ask_command(&self, command: &Cmd) -> Result<Value> {
        let reply = self.reply(self.multiplexer.clone().send_packed_command(command)).await?;
        if failure::ends_connection(&reply) {
            self.end.get_or_init(|| End::Closed);
            return failure::accepted(&self.address, reply);
        }
        Ok(reply)
    }

    async fn reply<T>(&self, request: impl Future<Output = RedisResult<T>>) -> Result<T> {
        struct Waiting<'a>(&'a Activity);
        impl Drop for Waiting<'_> {
            fn drop(&mut self) {
                self.0.waiting.fetch_sub(1, Relaxed);
            }
        }
        self.activity.waiting.fetch_add(1, Relaxed);
        let _waiting = Waiting(&self.activity);
        let reply = request.await.map_err(|error| match self.end.get_or_init(|| End::Closed) {
            End::Silent => failure::of_connection(&self.address, failure::SILENCE),
            End::Closed => failure::of_connection(&self.address, failure::cause(&error)),
        })?;
        self.last_reply.store(steady_millis(), Relaxed);
        Ok(reply)
    }
}

/// Few refusals are quoted: a server that does not know HELLO repeats the password.
fn of_hello(address: &Address, error: RedisError) -> Error {
    if error.kind() != redis::ErrorKind::RESP3NotSupported && error.code().is_none() {
        return failure::of_connecting(address, failure::cause(&error));
    }
    let refusal = error.into_server_errors().and_then(|all| Some(all.first()?.1.clone()));
    match refusal.map(|refusal| failure::of_refusal(address, &refusal)) {
        Some(error) if failure::may_pass(&error) => error,
        Some(error) if error.kind() == ErrorKind::Denied => wrong_login(address),
        _ => Error::new(ErrorKind::Unsupported, "it refuses HELLO 3"),
    }
}

/// The server's words are left out: one that does not know AUTH quotes the password.
fn wrong_login(address: &Address) -> Error {
    Error::new(ErrorKind::Denied, format!("{address} refused the user name or password"))
}
