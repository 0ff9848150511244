//! Splits a client's bytes into requests.

use std::ops::Range;

use super::inline;
use super::number::parse_integer;
use crate::limits;

/// Why a connection cannot go on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ProtocolError {
    /// The count of arguments is no number, or too large.
    #[error("invalid multibulk length")]
    Count,
    /// The length of an argument is no number, or too large.
    #[error("invalid bulk length")]
    Length,
    /// An argument is not a bulk string: requests do not nest.
    #[error("expected '$', got '{}'", .0.escape_ascii())]
    NotBulk(u8),
    /// An argument is longer than it claimed.
    #[error("expected CRLF after a bulk string")]
    Unterminated,
    /// The request is over the limit.
    #[error("the request is larger than {0} bytes")]
    TooBig(usize),
    /// An inline command is over the limit.
    #[error("too big inline request")]
    LongLine,
    /// An inline command leaves a quote open.
    #[error("unbalanced quotes in request")]
    Quotes,
    /// A web page may be making a browser post commands.
    #[error("this port does not speak HTTP")]
    Http,
}

/// A parser that resumes where it stopped, so a request costs the same however it is cut up.
///
/// It notes where the arguments lie and copies nothing, so a claimed length allocates nothing.
#[derive(Debug)]
pub struct Parser {
    /// The most bytes that one argument may have.
    pub longest_word: usize,
    /// How far into the current request it has read.
    position: usize,
    /// The arguments that the request announced.
    count: Option<usize>,
    words: Vec<Range<usize>>,
    /// The unescaped text of an inline command, which `words` then points into.
    line: Vec<u8>,
}

impl Default for Parser {
    fn default() -> Self {
        let (position, count, words, line) = Default::default();
        Self { longest_word: limits::STRING_BYTES, position, count, words, line }
    }
}

/// A whole request.
#[derive(Debug)]
pub struct Request<'a> {
    text: &'a [u8],
    words: &'a [Range<usize>],
    /// The bytes of input that it took.
    pub len: usize,
}

impl<'a> Request<'a> {
    /// The command's name and its arguments. A blank line has none.
    pub fn words(&self) -> impl ExactSizeIterator<Item = &'a [u8]> + use<'a> {
        let text = self.text;
        self.words.iter().map(move |word| &text[word.clone()])
    }
}

type Progress<T> = Result<Option<T>, ProtocolError>;

impl Parser {
    /// Parses the request of at most `limit` bytes that `input` starts with. After `None`, call
    /// again with the same bytes and more; after a request, with the bytes that follow it.
    pub fn parse<'a>(&'a mut self, input: &'a [u8], limit: usize) -> Progress<Request<'a>> {
        if self.position == 0 {
            self.words.clear();
            self.words.shrink_to(limits::IDLE_BUFFER_BYTES / size_of::<Range<usize>>());
            self.line.clear();
            self.line.shrink_to(limits::IDLE_BUFFER_BYTES);
        }
        let text = match input.first() {
            Some(b'*') if self.array(input, limit)?.is_some() => input,
            Some(b'*') | None => return Ok(None),
            Some(_) if self.inline(input, limit.min(limits::LINE_BYTES))?.is_some() => &self.line,
            Some(_) => return Ok(None),
        };
        self.count = None;
        Ok(Some(Request { text, words: &self.words, len: std::mem::take(&mut self.position) }))
    }

    fn array(&mut self, input: &[u8], limit: usize) -> Progress<()> {
        if self.count.is_none() {
            let Some((count, len)) = header(input, ProtocolError::Count)? else { return Ok(None) };
            if count > limits::ARGUMENTS as i64 {
                return Err(ProtocolError::Count);
            }
            (self.count, self.position) = (Some(count.max(0) as usize), len);
        }
        while Some(self.words.len()) < self.count {
            let rest = &input[self.position..];
            if let Some(&kind) = rest.first().filter(|&&kind| kind != b'$') {
                return Err(ProtocolError::NotBulk(kind));
            }
            let Some((len, skip)) = header(rest, ProtocolError::Length)? else { return Ok(None) };
            if !(0..=self.longest_word as i64).contains(&len) {
                return Err(ProtocolError::Length);
            }
            let start = self.position + skip;
            let end = start + len as usize;
            if end + 2 > limit {
                return Err(ProtocolError::TooBig(limit));
            }
            match input.get(end..end + 2) {
                Some(b"\r\n") => self.words.push(start..end),
                Some(_) => return Err(ProtocolError::Unterminated),
                None => return Ok(None),
            }
            self.position = end + 2;
        }
        Ok(Some(()))
    }

    fn inline(&mut self, input: &[u8], limit: usize) -> Progress<()> {
        let input = &input[..input.len().min(limit)];
        let Some(end) = input[self.position..].iter().position(|&byte| byte == b'\n') else {
            self.position = input.len();
            let room = input.len() < limit;
            return if room { Ok(None) } else { Err(ProtocolError::LongLine) };
        };
        self.position += end + 1;
        if looks_like_http(&input[..self.position]) {
            return Err(ProtocolError::Http);
        }
        self.line.clear();
        let words = inline::split(&input[..self.position], &mut self.line, &mut self.words);
        words.ok_or(ProtocolError::Quotes).map(Some)
    }
}

/// Whether this is the first line of an HTTP request, or the header that each one has.
fn looks_like_http(line: &[u8]) -> bool {
    let mut words = line.trim_ascii().split(u8::is_ascii_whitespace);
    let first = words.next().unwrap_or_default().to_ascii_lowercase();
    let (target, version) =
        (words.next().unwrap_or_default(), words.next_back().unwrap_or_default());
    let is_target = matches!(target, [b'/' | b'*', ..]) || target.contains(&b':');
    first == b"post" || first.starts_with(b"host:") || is_target && version.starts_with(b"HTTP/")
}

/// The number on a line such as `$12\r\n`, and the length of that line.
fn header(input: &[u8], malformed: ProtocolError) -> Progress<(i64, usize)> {
    const LONGEST: usize = "*-9223372036854775808\r\n".len();
    match input.iter().take(LONGEST).position(|&byte| byte == b'\n') {
        Some(end) => {
            let number = input[1..end].strip_suffix(b"\r").and_then(parse_integer);
            Ok(Some((number.ok_or(malformed)?, end + 1)))
        }
        None if input.len() < LONGEST => Ok(None),
        None => Err(malformed),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The requests in `input`, when it arrives `step` bytes at a time.
    fn parse(input: &[u8], step: usize) -> Result<Vec<String>, ProtocolError> {
        let (mut parser, mut requests, mut start) = (Parser::default(), Vec::new(), 0);
        for end in (0..input.len()).step_by(step).chain([input.len()]) {
            while let Some(request) = parser.parse(&input[start..end], 100)? {
                let words: Vec<_> = request.words().map(String::from_utf8_lossy).collect();
                requests.push(words.join("|"));
                start += request.len;
            }
        }
        Ok(requests)
    }

    #[test]
    fn a_pipeline_reads_the_same_however_it_is_cut() {
        let input = b"*2\r\n$3\r\nGET\r\n$4\r\na\r\nb\r\nPING\r\n\r\n*0\r\n*-1\r\n\
            set  \"a \\x41\\n\" 'it\\'s' \"\"\n*1\r\n$0\r\n\r\n*1\r\n$9\r\nunfin";
        for step in 1..=input.len() {
            let expected = ["GET|a\r\nb", "PING", "", "", "", "set|a A\n|it's|", ""];
            assert_eq!(parse(input, step).unwrap(), expected, "step {step}");
        }
    }

    #[test]
    fn bad_requests_are_refused_before_their_bodies_arrive() {
        let long_line = "x".repeat(limits::LINE_BYTES);
        for (input, error) in [
            ("*x\r\n", ProtocolError::Count),
            ("*\n", ProtocolError::Count),
            ("*16777217\r\n", ProtocolError::Count),
            ("*111111111111111111111111", ProtocolError::Count),
            ("*1\r\n$-1\r\n", ProtocolError::Length),
            ("*1\r\n$536870913\r\n", ProtocolError::Length),
            ("*1\r\n$100\r\n", ProtocolError::TooBig(100)),
            ("*1\r\n*1\r\n", ProtocolError::NotBulk(b'*')),
            ("*1\r\n$1\r\nab\r\n", ProtocolError::Unterminated),
            ("get \"a\r\n", ProtocolError::Quotes),
            ("get 'a'b\r\n", ProtocolError::Quotes),
            ("DEL /key HTTP/1.1\r\n", ProtocolError::Http),
            ("Host: localhost\r\n", ProtocolError::Http),
            (&long_line, ProtocolError::LongLine),
        ] {
            assert_eq!(parse(input.as_bytes(), 1), Err(error), "{input:.30}");
        }
    }
}
