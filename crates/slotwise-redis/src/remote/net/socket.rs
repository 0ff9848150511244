//! A stream to a server, which tells when the server has gone silent.
//!
//! The `redis` crate's own verifies a certificate only against the address that it dialled, and its
//! timeout limits a whole request, however much of it gets through.

use std::{
    io,
    pin::Pin,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed},
    },
    task::{Context, Poll, Waker, ready},
    time::Duration,
};

use tokio::{
    io::{AsyncRead, AsyncWrite, ReadBuf},
    net::TcpStream,
};

use super::{Address, runtime};

/// How often a connection is looked at within one timeout.
const LOOKS: u32 = 8;

trait Stream: AsyncRead + AsyncWrite + Send {}

impl<S: AsyncRead + AsyncWrite + Send> Stream for S {}

#[derive(Default)]
pub struct Activity {
    /// How many callers wait for a reply.
    pub waiting: AtomicUsize,
    /// Whether nothing has come since the last write. Its caller may have given up.
    is_unanswered: AtomicBool,
    has_progressed: AtomicBool,
}

impl Activity {
    /// Ends once the server has owed a reply for `timeout`, and has neither sent nor taken a byte.
    pub async fn silence(&self, timeout: Duration) {
        let mut silent_looks = 0;
        while silent_looks <= LOOKS {
            runtime::sleep((timeout / LOOKS).max(Duration::from_millis(1))).await;
            let is_owed = self.waiting.load(Relaxed) > 0 || self.is_unanswered.load(Relaxed);
            let is_silent = !self.has_progressed.swap(false, Relaxed) && is_owed;
            silent_looks = if is_silent { silent_looks + 1 } else { 0 };
        }
    }
}

/// A server that turns us away says why and closes. To let those words reach a caller as a reply,
/// nothing is read before the first write, and a failed write is left for the reader to find.
pub struct Socket {
    stream: Pin<Box<dyn Stream>>,
    activity: Arc<Activity>,
    has_written: bool,
    early_reader: Option<Waker>,
    is_full: bool,
}

impl Socket {
    pub async fn connect(address: &Address, activity: Arc<Activity>) -> io::Result<Self> {
        let tcp = dial(address).await?;
        tcp.set_nodelay(true)?;
        let stream: Pin<Box<dyn Stream>> = match &address.tls {
            None => Box::pin(tcp),
            Some(tls) => Box::pin(tls.secure(&address.host, tcp).await?),
        };
        Ok(Self { stream, activity, has_written: false, early_reader: None, is_full: false })
    }
}

/// Each address of a name gets a share of the time, so that a silent one does not hide the next.
async fn dial(Address { host, port, timeout, .. }: &Address) -> io::Result<TcpStream> {
    let addresses = Vec::from_iter(tokio::net::lookup_host((host.as_str(), *port)).await?);
    let mut outcome = Err(io::Error::other("the name has no address"));
    for address in &addresses {
        let dialled =
            runtime::within(*timeout / addresses.len() as u32, TcpStream::connect(address));
        outcome = dialled.await.unwrap_or_else(|| Err(io::ErrorKind::TimedOut.into()));
        if outcome.is_ok() {
            break;
        }
    }
    outcome
}

impl AsyncRead for Socket {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        if !self.has_written {
            self.early_reader = Some(context.waker().clone());
            return Poll::Pending;
        }
        ready!(self.stream.as_mut().poll_read(context, buffer))?;
        self.activity.has_progressed.store(true, Relaxed);
        self.activity.is_unanswered.store(false, Relaxed);
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for Socket {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.has_written = true;
        self.early_reader.take().into_iter().for_each(Waker::wake);
        self.activity.is_unanswered.store(true, Relaxed);
        let written = self.stream.as_mut().poll_write(context, bytes);
        // The system takes bytes for a dead server too. Only room in a full buffer is a sign of life.
        if self.is_full && written.is_ready() {
            self.activity.has_progressed.store(true, Relaxed);
        }
        self.is_full = written.is_pending();
        written.map(|written| written.or(Ok(bytes.len())))
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.stream.as_mut().poll_flush(context).map(|_| Ok(()))
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.stream.as_mut().poll_shutdown(context)
    }
}
