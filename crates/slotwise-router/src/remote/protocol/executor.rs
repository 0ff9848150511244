//! Waiting and spawning. A remote shard brings these, so the router depends on no runtime.

use std::{
    future::poll_fn,
    pin::{Pin, pin},
    task::Poll,
    time::Duration,
};

/// A future that any executor can poll.
pub type Answer<'a, T> = Pin<Box<dyn Future<Output = T> + Send + 'a>>;

/// Stops a task. Dropping it does not.
pub type Cancel = Box<dyn Fn() + Send + Sync>;

/// What drives a remote shard's sockets and timers.
pub trait Executor: Send + Sync {
    /// Blocks this thread until the future ends.
    fn block_on(&self, future: Pin<&mut dyn Future<Output = ()>>);

    /// Ends after this time.
    fn sleep(&self, time: Duration) -> Answer<'static, ()>;

    /// Runs a task in the background. It must run no code of the app's.
    fn spawn(&self, task: Answer<'static, ()>) -> Cancel;

    /// Polls these futures, several at a time, until all have ended.
    fn join<'a>(&self, futures: Vec<Answer<'a, ()>>) -> Answer<'a, ()>;
}

impl dyn Executor {
    /// Blocks this thread for the output of a future.
    pub(crate) fn wait<T>(&self, future: impl Future<Output = T>) -> T {
        let mut output = None;
        self.block_on(pin!(async { output = Some(future.await) }));
        output.expect("the future has ended")
    }

    /// The output of a future, unless it takes longer than `limit`.
    pub(crate) async fn within<F: Future>(&self, limit: Duration, future: F) -> Option<F::Output> {
        let (mut future, mut limit) = (pin!(future), self.sleep(limit));
        poll_fn(|context| match future.as_mut().poll(context) {
            Poll::Ready(output) => Poll::Ready(Some(output)),
            Poll::Pending => limit.as_mut().poll(context).map(|()| None),
        })
        .await
    }
}
