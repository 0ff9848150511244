//! One client's socket: bytes in, commands run, bytes out.

use std::io::{self, ErrorKind, Read, Write};

use mio::event::Event;
use mio::net::TcpStream;

use crate::command::{self, Context, Flow, Host, Session};
use crate::limits;
use crate::resp::{Parser, Reply};

pub struct Connection {
    pub stream: TcpStream,
    pub session: Session,
    input: Vec<u8>,
    /// How much of `input` has been run.
    done: usize,
    parser: Parser,
    reply: Reply,
    /// The socket reports only changes, so this remembers that it may hold more.
    readable: bool,
    /// The client has finished writing, so only an empty read shows that all has been read.
    hung_up: bool,
    /// All that the client will ever send has been read.
    exhausted: bool,
    /// Its requests wait until it has read more of its replies.
    held: bool,
}

/// When a connection needs to be served again.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Next {
    /// When its socket has news.
    Event,
    /// As soon as the others have been served.
    Round,
    /// In a moment: it waits for the cluster.
    Tick,
    Never,
}

impl Connection {
    pub fn new(stream: TcpStream, session: Session) -> Self {
        let (input, done, parser, [readable, hung_up, exhausted, held]) = Default::default();
        let reply = Reply::new(limits::BACKLOG_BYTES);
        Self { stream, session, input, done, parser, reply, readable, hung_up, exhausted, held }
    }

    pub fn notice(&mut self, event: &Event) {
        self.hung_up |= event.is_read_closed() || event.is_error();
        self.readable |= event.is_readable() || self.hung_up;
    }

    /// Reads one buffer at most, so that no client keeps the others waiting, and runs what is whole.
    pub fn serve(&mut self, host: &mut Host, buffer: &mut [u8]) -> io::Result<()> {
        self.exhausted |= self.readable && self.read(buffer)? == Some(0);
        if self.session.flow != Flow::Close {
            self.run(host);
        }
        if self.exhausted && !self.held {
            self.session.flow = Flow::Close;
        }
        let unread = self.input.len() - self.done > limits::REQUEST_BYTES + buffer.len();
        if self.reply.overflowed() || unread {
            Err(ErrorKind::QuotaExceeded.into())
        } else {
            Ok(())
        }
    }

    /// Sends what the socket takes without waiting.
    pub fn flush(&mut self) -> Next {
        while !self.reply.unsent().is_empty() {
            match self.stream.write(self.reply.unsent()) {
                Ok(len) => self.reply.advance(len),
                Err(error) if error.kind() == ErrorKind::WouldBlock => break,
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(_) => return Next::Never,
            }
        }
        match self.session.flow {
            _ if !self.session.authenticated
                && self.reply.unsent().len() > limits::UNAUTHENTICATED_BYTES =>
            {
                Next::Never
            }
            Flow::Close if self.reply.unsent().is_empty() => Next::Never,
            _ if self.readable => Next::Round,
            Flow::Go if self.held && self.reply.unsent().len() <= limits::PAUSE_BYTES => {
                Next::Round
            }
            Flow::Retry => Next::Tick,
            Flow::Go | Flow::Close => Next::Event,
        }
    }

    fn read(&mut self, buffer: &mut [u8]) -> io::Result<Option<usize>> {
        match self.stream.read(buffer) {
            Ok(len) => {
                // epoll and kqueue report again after a short read, which saves asking twice.
                let drained = cfg!(unix) && len < buffer.len() && !self.hung_up;
                self.readable = len > 0 && !drained;
                if self.session.flow != Flow::Close {
                    self.input.extend_from_slice(&buffer[..len]);
                }
                return Ok(Some(len));
            }
            Err(error) if error.kind() == ErrorKind::WouldBlock => self.readable = false,
            Err(error) if error.kind() == ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
        Ok(None)
    }

    fn run(&mut self, host: &mut Host) {
        let Self { session, input, done, parser, reply, held, .. } = self;
        let mut words = Vec::new();
        session.flow = Flow::Go;
        while session.flow == Flow::Go && !reply.overflowed() {
            *held = reply.unsent().len() > limits::PAUSE_BYTES;
            if *held {
                break;
            }
            let limit = match session.authenticated {
                true => limits::REQUEST_BYTES,
                false => limits::UNAUTHENTICATED_BYTES,
            };
            match parser.parse(&input[*done..], limit) {
                Ok(Some(request)) => {
                    words.extend(request.words());
                    if !words.is_empty() {
                        command::dispatch(&mut Context { session, host }, &words, reply);
                    }
                    if session.flow != Flow::Retry {
                        *done += request.len;
                    }
                }
                Ok(None) => break,
                Err(error) => {
                    reply.error(&format!("ERR Protocol error: {error}"));
                    session.flow = Flow::Close;
                }
            }
            words = recycle(words);
        }
        if *done > input.len() / 2 {
            input.drain(..std::mem::take(done));
            limits::shrink_buffer(input);
        }
    }
}

/// Empties a vector of borrows so that it can hold others. The allocation is kept.
fn recycle<'a>(mut words: Vec<&[u8]>) -> Vec<&'a [u8]> {
    words.clear();
    words.into_iter().map(|_| &[][..]).collect()
}
