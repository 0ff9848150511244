//! The one thread that drives every socket and timer of the process. It runs no code of the app's.
//!
//! Callers reach it through channels, so they may be threads, or tasks of any executor.

use std::{future::pending, pin::Pin, sync::OnceLock, thread, time::Duration};

use futures_util::{StreamExt, stream};
use parking_lot::Mutex;
use slotwise_core::Result;
use slotwise_router::raw::remote::{Answer, Cancel, Executor};
use tokio::runtime::{Builder, Handle};
use tokio_util::task::AbortOnDropHandle;

/// For looking up names, which blocks. They end when idle.
const MAX_LOOKUP_THREADS: usize = 4;

/// Half of a node's pool, so that one batch leaves connections to other calls.
const MAX_JOINED: usize = 8;

static HANDLE: OnceLock<Handle> = OnceLock::new();

/// Dropping it stops the task.
pub type Task<T = ()> = AbortOnDropHandle<T>;

/// Starts the thread, unless it runs.
pub fn start() -> Result<()> {
    static STARTING: Mutex<()> = Mutex::new(());
    let _starting = STARTING.lock();
    if HANDLE.get().is_none() {
        let runtime = Builder::new_current_thread()
            .enable_all()
            .max_blocking_threads(MAX_LOOKUP_THREADS)
            .thread_name("slotwise-lookup")
            .build()?;
        let handle = runtime.handle().clone();
        thread::Builder::new()
            .name("slotwise-io".into())
            .spawn(move || runtime.block_on(pending::<()>()))?;
        HANDLE.get_or_init(|| handle);
    }
    Ok(())
}

fn handle() -> &'static Handle {
    HANDLE.get().expect("it starts before the first node is made")
}

pub fn spawn<T: Send + 'static>(task: impl Future<Output = T> + Send + 'static) -> Task<T> {
    Task::new(handle().spawn(task))
}

/// Runs a future on that thread, until it ends or the result is dropped.
pub fn run<T: Send + 'static>(
    task: impl Future<Output = T> + Send + 'static,
) -> impl Future<Output = T> + Send {
    let task = spawn(task);
    async { task.await.expect("the runtime never stops, and its tasks do not panic") }
}

pub async fn sleep(time: Duration) {
    if !time.is_zero() {
        within(time, pending::<()>()).await;
    }
}

/// The output of a future, unless it takes longer than `limit`.
pub async fn within<F: Future>(limit: Duration, future: F) -> Option<F::Output> {
    let limited = {
        let _timers = handle().enter();
        tokio::time::timeout(limit, future)
    };
    limited.await.ok()
}

/// Blocks this thread until a future ends.
pub fn block_on<F: Future>(future: F) -> F::Output {
    // Within a task of the app's own tokio, a channel would ask the task to yield, which it cannot.
    pollster::block_on(tokio::task::unconstrained(future))
}

/// All this, for the router.
pub struct Runtime;

impl Executor for Runtime {
    fn block_on(&self, future: Pin<&mut dyn Future<Output = ()>>) {
        block_on(future);
    }

    fn sleep(&self, time: Duration) -> Answer<'static, ()> {
        Box::pin(sleep(time))
    }

    fn spawn(&self, task: Answer<'static, ()>) -> Cancel {
        let task = handle().spawn(task).abort_handle();
        Box::new(move || task.abort())
    }

    fn join<'a>(&self, futures: Vec<Answer<'a, ()>>) -> Answer<'a, ()> {
        Box::pin(stream::iter(futures).buffer_unordered(MAX_JOINED).collect())
    }
}
