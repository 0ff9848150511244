//! One client's socket: bytes in, commands run, bytes out.

use std::io::{self, ErrorKind, Read};

use mio::event::Event;

use super::socket::Socket;
use crate::command::{self, Node};
use crate::host::{Client, Flow};
use crate::limits;
use crate::resp::Parser;

pub struct Connection {
    pub socket: Socket,
    input: Vec<u8>,
    /// How much of `input` has been run.
    done: usize,
    parser: Parser,
    /// The socket reports only changes, so this remembers that it may hold more.
    readable: bool,
    /// The client has finished writing, so only an empty read shows that all has been read.
    hung_up: bool,
    /// All that the client will ever send has been read.
    exhausted: bool,
    /// Its requests wait: until it has read more of its replies, or behind one that is blocked.
    held: bool,
}

/// When a connection needs to be served again.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Next {
    /// When its socket or its node has news.
    Event,
    /// As soon as the others have been served.
    Round,
    /// In a moment: it waits for a pause to end.
    Tick,
    Never,
}

impl Connection {
    pub fn new(socket: Socket) -> Self {
        let (input, done, parser, [readable, hung_up, exhausted, held]) = Default::default();
        Self { socket, input, done, parser, readable, hung_up, exhausted, held }
    }

    pub fn notice(&mut self, event: &Event) {
        self.hung_up |= event.is_read_closed() || event.is_error();
        self.readable |= event.is_readable() || self.hung_up;
    }

    pub fn assume_news(&mut self) {
        (self.readable, self.hung_up) = (true, true);
    }

    /// Reads one buffer at most, so that no client keeps the others waiting, and runs what is whole.
    pub fn serve(
        &mut self,
        node: &mut Node,
        client: &mut Option<Box<Client>>,
        buffer: &mut [u8],
    ) -> io::Result<()> {
        let is_open =
            client.as_ref().is_some_and(|it| !matches!(it.session.flow, Flow::Close | Flow::Drop));
        self.exhausted |= self.readable && self.read(buffer, is_open)? == Some(0);
        if is_open {
            self.run(node, client);
        }
        let Client { session, reply, .. } = client.as_deref_mut().ok_or(ErrorKind::NotConnected)?;
        if self.exhausted && (!self.held || session.flow == Flow::Blocked) {
            // One who has left must not take an element.
            node.host.waiting.remove(session);
            session.flow = Flow::Close;
        }
        let limit = if session.authenticated {
            limits::REQUEST_BYTES
        } else {
            limits::UNAUTHENTICATED_BYTES
        };
        match reply.overflowed() || self.input.len() - self.done > limit + buffer.len() {
            true => Err(ErrorKind::QuotaExceeded.into()),
            false => Ok(()),
        }
    }

    /// Sends what the socket takes without waiting.
    pub fn flush(&mut self, client: &mut Client) -> Next {
        let is_sent = match self.send(client) {
            _ if client.session.flow == Flow::Drop => return Next::Never,
            Ok(()) => true,
            Err(error) if error.kind() == ErrorKind::WouldBlock => false,
            Err(error) if error.kind() == ErrorKind::Interrupted => return Next::Round,
            Err(_) => return Next::Never,
        };
        let (Client { session, .. }, unsent) = (&*client, client.reply.unsent().len());
        match session.flow {
            _ if !session.authenticated && unsent > limits::UNAUTHENTICATED_BYTES => Next::Never,
            Flow::Close if is_sent && session.download.is_none() => Next::Never,
            _ if self.readable || is_sent && session.download.is_some() => Next::Round,
            Flow::Go if self.held && unsent <= limits::PAUSE_BYTES => Next::Round,
            Flow::Retry => Next::Tick,
            _ => Next::Event,
        }
    }

    fn send(&mut self, Client { session, reply, .. }: &mut Client) -> io::Result<()> {
        if let Some(file) = session.download.as_mut().filter(|_| reply.unsent().is_empty()) {
            let mut part = Vec::new();
            if file.take(limits::PAUSE_BYTES as u64).read_to_end(&mut part)? == 0 {
                session.download = None;
            }
            reply.put(&part);
        }
        while !reply.unsent().is_empty() && session.flow != Flow::Drop {
            reply.advance(self.socket.write(reply.unsent())?);
        }
        self.socket.flush()
    }

    fn read(&mut self, buffer: &mut [u8], keeps: bool) -> io::Result<Option<usize>> {
        match self.socket.read(buffer) {
            Ok(len) => {
                // epoll and kqueue report again after a short read, which saves asking twice.
                let drained = cfg!(unix)
                    && len < buffer.len()
                    && !self.hung_up
                    && !self.socket.is_encrypted();
                self.readable = len > 0 && !drained;
                if keeps {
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

    fn run(&mut self, node: &mut Node, client: &mut Option<Box<Client>>) {
        let Self { input, done, parser, held, .. } = self;
        let mut words = Vec::new();
        client
            .iter_mut()
            .filter(|it| it.session.flow == Flow::Retry)
            .for_each(|it| it.session.flow = Flow::Go);
        node.process_mail_beside(client, false);
        while let Some(Client { session, reply, .. }) = client.as_deref_mut() {
            *held = reply.unsent().len() > limits::PAUSE_BYTES || session.flow == Flow::Blocked;
            if *held || session.flow != Flow::Go || reply.overflowed() {
                break;
            }
            let limit = if session.authenticated {
                limits::REQUEST_BYTES
            } else {
                limits::UNAUTHENTICATED_BYTES
            };
            parser.longest_word = node.host.settings.tuning.string_bytes;
            match parser.parse(&input[*done..], limit) {
                Ok(Some(request)) => {
                    words.extend(request.words());
                    if !words.is_empty() {
                        command::dispatch(&mut node.context(session), &words, reply);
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
            node.process_mail_beside(client, true);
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
