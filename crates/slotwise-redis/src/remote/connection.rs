//! One socket to a server: bytes out, replies in.
//!
//! The `redis` crate's own connection takes a signal for a lost reply, and verifies a certificate
//! only against the address that it dialled.

use std::{
    io::{self, ErrorKind, Read, Write},
    net::{TcpStream, ToSocketAddrs},
    time::{Duration, Instant},
};

use redis::{Parser, RedisResult, Value};
use rustls::StreamOwned;

use super::tls::Tls;

pub struct Connection {
    stream: Box<dyn Stream>,
    parser: Parser,
}

trait Stream: Read + Write + Send {}

impl<S: Read + Write + Send> Stream for S {}

impl Connection {
    pub fn open(host: &str, port: u16, tls: Option<&Tls>, timeout: Duration) -> io::Result<Self> {
        let mut socket = Socket::connect(host, port, timeout)?;
        let stream: Box<dyn Stream> = match tls {
            None => Box::new(socket),
            Some(tls) => {
                let mut session = tls.session(host)?;
                session.complete_io(&mut socket)?;
                Box::new(StreamOwned::new(session, socket))
            }
        };
        Ok(Self { stream, parser: Parser::new() })
    }

    pub fn send(&mut self, commands: &[u8]) -> RedisResult<()> {
        self.stream.write_all(commands)?;
        Ok(self.stream.flush()?)
    }

    /// The next reply, which may be the server's refusal.
    pub fn receive(&mut self) -> RedisResult<Value> {
        self.parser.parse_value(&mut self.stream)
    }
}

/// A socket with a timeout, whose waits go on after a signal.
struct Socket {
    tcp: TcpStream,
    timeout: Duration,
}

impl Socket {
    fn connect(host: &str, port: u16, timeout: Duration) -> io::Result<Self> {
        let mut outcome = Err(io::Error::other("the name has no address"));
        for address in (host, port).to_socket_addrs()? {
            outcome = outcome.or_else(|_| TcpStream::connect_timeout(&address, timeout));
        }
        let tcp = outcome?;
        tcp.set_nodelay(true)?;
        tcp.set_read_timeout(Some(timeout))?;
        tcp.set_write_timeout(Some(timeout))?;
        Ok(Self { tcp, timeout })
    }

    fn wait<T>(&mut self, mut call: impl FnMut(&mut TcpStream) -> io::Result<T>) -> io::Result<T> {
        // Each signal restarts the socket's own timer, so frequent ones need a timer of ours.
        let mut first_signal = None;
        loop {
            match call(&mut self.tcp) {
                Err(error) if error.kind() == ErrorKind::Interrupted => {
                    if first_signal.get_or_insert_with(Instant::now).elapsed() > self.timeout {
                        return Err(ErrorKind::TimedOut.into());
                    }
                }
                outcome => return outcome,
            }
        }
    }
}

impl Read for Socket {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.wait(|tcp| tcp.read(buffer))
    }
}

impl Write for Socket {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.wait(|tcp| tcp.write(bytes))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
