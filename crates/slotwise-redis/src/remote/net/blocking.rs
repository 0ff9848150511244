//! A bare stream to a server, for a thread that speaks the protocol of replicas.

use std::{future::poll_fn, io, pin::Pin, sync::Arc, task::ready, time::Duration};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use super::{Address, runtime, socket::Socket};

pub struct BlockingSocket {
    socket: Socket,
    timeout: Duration,
}

fn wait<T>(limit: Duration, work: impl Future<Output = io::Result<T>>) -> io::Result<T> {
    runtime::block_on(runtime::within(limit, work))
        .unwrap_or_else(|| Err(io::ErrorKind::TimedOut.into()))
}

impl BlockingSocket {
    pub fn connect(address: &Arc<Address>) -> io::Result<Self> {
        let (timeout, address) = (address.timeout, address.clone());
        let socket = wait(
            timeout,
            runtime::run(async move { Socket::connect(&address, Arc::default()).await }),
        )?;
        Ok(Self { socket, timeout })
    }

    pub fn read_within(&mut self, limit: Duration, buffer: &mut [u8]) -> io::Result<usize> {
        let mut buffer = ReadBuf::new(buffer);
        wait(limit, poll_fn(|context| Pin::new(&mut self.socket).poll_read(context, &mut buffer)))?;
        Ok(buffer.filled().len())
    }

    pub fn send(&mut self, mut bytes: &[u8]) -> io::Result<()> {
        let write = poll_fn(|context| {
            while !bytes.is_empty() {
                bytes = &bytes[ready!(Pin::new(&mut self.socket).poll_write(context, bytes))?..];
            }
            Pin::new(&mut self.socket).poll_flush(context)
        });
        wait(self.timeout, write)
    }
}
