//! Writes replies in the protocol that the client chose.

use super::number::format_float;
use crate::limits;

/// The version of RESP that a connection speaks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Protocol {
    Resp2 = 2,
    Resp3 = 3,
}

/// The replies that a client has yet to be sent.
///
/// Commands write here and never to the socket, so a stalled client holds no lock. What would
/// pass the limit is dropped, and the connection must then be closed.
#[derive(Debug)]
pub struct Reply {
    pub protocol: Protocol,
    bytes: Vec<u8>,
    sent: usize,
    limit: usize,
    overflowed: bool,
}

/// A place between two replies. It is void once something has been sent.
#[derive(Clone, Copy, Debug)]
pub struct Mark(usize);

impl Reply {
    pub fn new(limit: usize) -> Self {
        Self { protocol: Protocol::Resp2, bytes: Vec::new(), sent: 0, limit, overflowed: false }
    }

    pub fn unsent(&self) -> &[u8] {
        &self.bytes[self.sent..]
    }

    /// Forgets the first `len` unsent bytes.
    pub fn advance(&mut self, len: usize) {
        self.sent += len;
        if self.sent >= self.unsent().len() {
            self.bytes.drain(..std::mem::take(&mut self.sent));
            limits::shrink_buffer(&mut self.bytes);
        }
    }

    pub fn overflowed(&self) -> bool {
        self.overflowed
    }

    pub fn mark(&self) -> Mark {
        Mark(self.bytes.len())
    }

    /// Takes back what was written since the mark.
    pub fn rewind(&mut self, mark: Mark) {
        self.bytes.truncate(mark.0);
    }

    pub fn is_resp3(&self) -> bool {
        self.protocol == Protocol::Resp3
    }

    pub fn ok(&mut self) {
        self.put(b"+OK\r\n");
    }

    /// A line of our own words, never a client's.
    pub fn status(&mut self, text: &str) {
        self.line(b"+", text.as_bytes());
    }

    /// An error, which starts with its code. It may quote the client, so it is kept to one line.
    pub fn error(&mut self, text: &str) {
        self.line(b"-", text.replace(char::is_control, " ").as_bytes());
    }

    pub fn integer(&mut self, number: impl itoa::Integer) {
        self.header(b":", number);
    }

    /// Yes or no, which Redis's commands give as 1 or 0 in both protocols.
    pub fn flag(&mut self, yes: bool) {
        self.integer(u8::from(yes));
    }

    pub fn bulk(&mut self, bytes: impl AsRef<[u8]>) {
        let bytes = bytes.as_ref();
        self.header(b"$", bytes.len());
        self.line(b"", bytes);
    }

    pub fn optional(&mut self, bytes: Option<impl AsRef<[u8]>>) {
        match bytes {
            Some(bytes) => self.bulk(bytes),
            None => self.null(),
        }
    }

    /// Lines for people, which redis-cli prints unquoted.
    pub fn text(&mut self, text: &str) {
        self.verbatim(b"txt", text.as_bytes());
    }

    /// Text in a format that is named by three bytes.
    pub fn verbatim(&mut self, format: &[u8], text: &[u8]) {
        if !self.is_resp3() {
            return self.bulk(text);
        }
        self.header(b"=", format.len() + 1 + text.len());
        self.put(format);
        self.line(b":", text);
    }

    pub fn float(&mut self, number: f64) {
        self.spelled_float(&format_float(number));
    }

    pub fn spelled_float(&mut self, text: &str) {
        if self.is_resp3() { self.line(b",", text.as_bytes()) } else { self.bulk(text) }
    }

    /// Announces `len` parts of something that the client has not asked for just now.
    pub fn push(&mut self, len: usize) {
        self.header(if self.is_resp3() { b">" } else { b"*" }, len);
    }

    /// Adds a status or a [`push`](Self::push) that was written once, in RESP3, for many clients.
    #[inline]
    pub fn frame(&mut self, frame: &[u8]) {
        match frame {
            [b'>', rest @ ..] if !self.is_resp3() => {
                [b"*", rest].iter().for_each(|it| self.put(it))
            }
            _ => self.put(frame),
        }
    }

    /// What has been written since the mark.
    pub fn since(&self, mark: Mark) -> &[u8] {
        &self.bytes[mark.0..]
    }

    pub fn null(&mut self) {
        self.put(if self.is_resp3() { b"_\r\n" } else { b"$-1\r\n" });
    }

    pub fn null_array(&mut self) {
        self.put(if self.is_resp3() { b"_\r\n" } else { b"*-1\r\n" });
    }

    /// Announces `len` replies.
    pub fn array(&mut self, len: usize) {
        self.header(b"*", len);
    }

    /// Announces `len` replies in no order.
    pub fn set(&mut self, len: usize) {
        self.header(if self.is_resp3() { b"~" } else { b"*" }, len);
    }

    /// Announces `len` names, each followed by its value.
    pub fn map(&mut self, len: usize) {
        if self.is_resp3() { self.header(b"%", len) } else { self.array(2 * len) }
    }

    /// The name of a map's entry. Write its value next.
    pub fn field(&mut self, name: &str) -> &mut Self {
        self.bulk(name);
        self
    }

    pub fn bulks(
        &mut self,
        items: impl IntoIterator<Item: AsRef<[u8]>, IntoIter: ExactSizeIterator>,
    ) {
        let items = items.into_iter();
        self.array(items.len());
        items.for_each(|item| self.bulk(item));
    }

    /// Names with their values, in order: an array of pairs, which RESP2 flattens.
    pub fn pairs<'a, T>(
        &mut self,
        pairs: impl ExactSizeIterator<Item = (&'a [u8], T)>,
        write: impl Fn(&mut Self, T),
    ) {
        self.array(pairs.len() * if self.is_resp3() { 1 } else { 2 });
        for (name, value) in pairs {
            if self.is_resp3() {
                self.array(2);
            }
            self.bulk(name);
            write(self, value);
        }
    }

    fn header(&mut self, kind: &[u8], number: impl itoa::Integer) {
        self.line(kind, itoa::Buffer::new().format(number).as_bytes());
    }

    #[inline]
    pub fn line(&mut self, start: &[u8], rest: &[u8]) {
        self.put(start);
        self.put(rest);
        self.put(b"\r\n");
    }

    #[inline]
    pub fn put(&mut self, bytes: &[u8]) {
        self.overflowed |= self.bytes.len() - self.sent + bytes.len() > self.limit;
        if !self.overflowed {
            self.bytes.extend_from_slice(bytes);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_large_reply_leaves_no_large_buffer_behind() {
        let mut reply = Reply::new(1 << 20);
        reply.bulk([0; 60_000]);
        reply.advance(reply.unsent().len());
        assert!(reply.bytes.capacity() <= 2048);
    }

    #[test]
    fn only_unsent_bytes_count_against_the_limit() {
        let mut reply = Reply::new(10);
        for _ in 0..100 {
            reply.ok();
            reply.advance(5);
        }
        (0..2).for_each(|_| reply.ok());
        assert!(!reply.overflowed());
        reply.bulk([0; 1000]);
        assert!(reply.overflowed());
        assert_eq!(reply.unsent(), b"+OK\r\n+OK\r\n");
    }
}
