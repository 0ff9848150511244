//! A bare client that keeps every distinction of the protocol, which client libraries smooth over.

use std::fmt;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::time::Duration;

/// A reply: its type byte, and its text or its elements.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Frame {
    pub kind: char,
    pub bytes: Vec<u8>,
    pub items: Vec<Frame>,
}

impl Frame {
    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.bytes).into_owned()
    }

    pub fn is_error(&self) -> bool {
        self.kind == '-'
    }
}

/// Such as `+OK`, `:1`, `$text`, `nil` or `*[$a, $b]`.
impl fmt::Display for Frame {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.kind {
            '*' | '%' | '~' | '>' => {
                let items: Vec<_> = self.items.iter().map(Frame::to_string).collect();
                write!(f, "{}[{}]", self.kind, items.join(", "))
            }
            '_' => write!(f, "nil{}", self.text()),
            kind => write!(f, "{kind}{}", self.text()),
        }
    }
}

pub struct Wire(BufReader<TcpStream>);

impl Wire {
    pub fn to(address: SocketAddr) -> Self {
        let stream = TcpStream::connect(address).unwrap();
        stream.set_nodelay(true).unwrap();
        stream.set_read_timeout(Some(Duration::from_secs(20))).unwrap();
        Self(BufReader::new(stream))
    }

    /// Runs a command whose words are separated by spaces, and shows the reply.
    pub fn run(&mut self, command: &str) -> String {
        self.query(command).to_string()
    }

    /// Checks the reply to each command.
    #[track_caller]
    pub fn expect(&mut self, script: &[(&str, &str)]) {
        for (command, reply) in script {
            assert_eq!(self.run(command), *reply, "{command}");
        }
    }

    pub fn query(&mut self, command: &str) -> Frame {
        self.call(&command.split(' ').collect::<Vec<_>>())
    }

    pub fn call(&mut self, words: &[impl AsRef<[u8]>]) -> Frame {
        self.send(words);
        self.receive()
    }

    /// Sends a command that blocks, and has `observer` wait until this many clients are blocked.
    pub fn block(&mut self, command: &str, observer: &mut Self, blocked: usize) {
        self.send(&Vec::from_iter(command.split(' ')));
        let line = format!("blocked_clients:{blocked}\r");
        test_servers::wait_until("it blocks", || observer.run("INFO clients").contains(&line));
    }

    /// Shows the next reply or message.
    pub fn hear(&mut self) -> String {
        self.receive().to_string()
    }

    pub fn send(&mut self, words: &[impl AsRef<[u8]>]) {
        let mut request = format!("*{}\r\n", words.len()).into_bytes();
        for word in words.iter().map(AsRef::as_ref) {
            request.extend([format!("${}\r\n", word.len()).as_bytes(), word, b"\r\n"].concat());
        }
        self.write(&request);
    }

    pub fn write(&mut self, bytes: &[u8]) {
        self.0.get_mut().write_all(bytes).unwrap();
    }

    pub fn receive(&mut self) -> Frame {
        let mut line = String::new();
        self.0.read_line(&mut line).unwrap();
        let (kind, text) = line.strip_suffix("\r\n").expect("a whole line").split_at(1);
        let mut frame = Frame { kind: kind.parse().unwrap(), bytes: vec![], items: vec![] };
        match (frame.kind, text.parse::<usize>()) {
            ('$' | '=', Ok(len)) => {
                frame.bytes.resize(len + 2, 0);
                self.0.read_exact(&mut frame.bytes).unwrap();
                assert_eq!(frame.bytes.split_off(len), b"\r\n");
            }
            ('*' | '~' | '>', Ok(len)) => frame.items = (0..len).map(|_| self.receive()).collect(),
            ('%', Ok(len)) => frame.items = (0..2 * len).map(|_| self.receive()).collect(),
            ('$', Err(_)) => frame.kind = '_',
            ('*', Err(_)) => (frame.kind, frame.bytes) = ('_', b"-array".to_vec()),
            _ => frame.bytes = text.into(),
        }
        frame
    }

    /// All that the server sends until it closes the connection.
    pub fn rest(mut self) -> String {
        let mut bytes = Vec::new();
        if let Err(error) = self.0.read_to_end(&mut bytes) {
            assert_eq!(error.kind(), std::io::ErrorKind::ConnectionReset);
        }
        String::from_utf8_lossy(&bytes).into_owned()
    }
}
