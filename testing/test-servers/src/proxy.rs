//! A proxy in front of a server, which can cut, stall and rewrite what passes.

use std::{
    fmt,
    io::{self, Write},
    net::{Shutdown, SocketAddr, TcpListener, TcpStream},
    sync::{
        Arc, RwLock,
        atomic::{AtomicBool, Ordering::SeqCst},
        mpsc,
    },
    thread,
};

use redis::{Parser, RedisResult, Value};

use crate::Server;

/// One command on its way to the server.
#[derive(Debug)]
pub struct Request {
    /// The command's name and arguments, which a rule may change.
    pub words: Vec<Vec<u8>>,
}

impl Request {
    /// Whether the command starts with these words.
    pub fn is(&self, words: &str) -> bool {
        let mut own = self.words.iter();
        words.split(' ').all(|word| own.next().is_some_and(|own| own == word.as_bytes()))
    }
}

/// What the client gets for a command.
#[derive(Debug)]
pub enum Outcome {
    /// This reply.
    Reply(Value),
    /// Nothing, ever, on a connection that stays open.
    Stall,
    /// A closed connection.
    Cut,
}

impl Outcome {
    /// An error reply, which starts with its code.
    pub fn refusal(text: &str) -> Self {
        Self::Reply(redis::parse_redis_value(format!("-{text}\r\n").as_bytes()).unwrap())
    }
}

/// Sends a request to the server, and gives what came of it.
pub type Forward<'a> = &'a mut dyn FnMut(&Request) -> Outcome;

type Rule = Arc<dyn Fn(Request, Forward) -> Outcome + Send + Sync>;

/// Passes commands on one at a time, each through the rule. It stops accepting when dropped.
pub struct Proxy {
    address: SocketAddr,
    rule: Arc<RwLock<Rule>>,
    stopped: Arc<AtomicBool>,
}

impl Proxy {
    /// A proxy that changes nothing yet.
    pub fn to(server: &Server) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").expect("a free port");
        let rule: Rule = Arc::new(|request, forward| forward(&request));
        let proxy = Self {
            address: listener.local_addr().unwrap(),
            rule: Arc::new(RwLock::new(rule)),
            stopped: Arc::default(),
        };
        let (server, rule, stopped) = (server.address(), proxy.rule.clone(), proxy.stopped.clone());
        thread::spawn(move || {
            for client in listener.incoming().take_while(|_| !stopped.load(SeqCst)).flatten() {
                let (server, rule) = (server.clone(), rule.clone());
                thread::spawn(move || {
                    _ = relay(&client, &server, &rule);
                    _ = client.shutdown(Shutdown::Both);
                });
            }
        });
        proxy
    }

    /// Decides what becomes of every command from now on.
    pub fn rule(&self, rule: impl Fn(Request, Forward) -> Outcome + Send + Sync + 'static) {
        *self.rule.write().unwrap() = Arc::new(rule);
    }

    /// Makes the server's clock seem to be this many milliseconds ahead.
    pub fn shift_clock(&self, millis: i64) {
        let number = |word: &[u8]| str::from_utf8(word).unwrap().parse::<i64>().unwrap();
        self.rule(move |mut request, forward| {
            let position = |word: &str| request.words.iter().position(|it| it == word.as_bytes());
            let date = position("PXAT").map(|at| at + 1).or(position("ABSTTL").map(|_| 2));
            if let Some(date) = date.map(|at| &mut request.words[at]) {
                *date = (number(date) - millis).max(1).to_string().into();
            }
            let mut outcome = forward(&request);
            match &mut outcome {
                Outcome::Reply(Value::Array(time)) if request.is("TIME") => {
                    let seconds: i64 = redis::from_redis_value_ref(&time[0]).unwrap();
                    time[0] = Value::Int(seconds + millis / 1000);
                }
                // No other integer is as big as a date.
                Outcome::Reply(reply) => shift_dates(reply, millis),
                _ => {}
            }
            outcome
        });
    }

    /// The URL for clients.
    pub fn url(&self) -> String {
        format!("redis://{}", self.address)
    }
}

fn shift_dates(reply: &mut Value, millis: i64) {
    match reply {
        Value::Int(date @ 1_000_000_000_000..) => *date += millis,
        Value::Array(items) => items.iter_mut().for_each(|item| shift_dates(item, millis)),
        _ => {}
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.stopped.store(true, SeqCst);
        _ = TcpStream::connect(self.address);
    }
}

impl fmt::Debug for Proxy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.url())
    }
}

fn relay(client: &TcpStream, server: &str, rule: &RwLock<Rule>) -> RedisResult<()> {
    let (mut server, mut requests, mut replies) =
        (TcpStream::connect(server)?, Parser::new(), Parser::new());
    client.set_nodelay(true)?;
    let mut forward = |request: &Request| {
        _ = server.write_all(&redis::Cmd::new().arg(&request.words).get_packed_command());
        replies.parse_value(&server).map_or(Outcome::Cut, Outcome::Reply)
    };
    // A client may write a whole pipeline before it reads, so replies go out from another thread.
    thread::scope(|scope| {
        let (sender, outgoing) = mpsc::channel::<Vec<u8>>();
        scope.spawn(move || outgoing.iter().try_for_each(|bytes| { client }.write_all(&bytes)));
        loop {
            let words = redis::from_redis_value(requests.parse_value(client)?)?;
            let rule = rule.read().unwrap().clone();
            match rule(Request { words }, &mut forward) {
                Outcome::Reply(reply) => _ = sender.send(encode(&reply)),
                Outcome::Stall => _ = io::copy(&mut { client }, &mut io::sink())?,
                Outcome::Cut => return Ok(()),
            }
        }
    })
}

fn encode(reply: &Value) -> Vec<u8> {
    match reply {
        Value::Nil => b"$-1\r\n".into(),
        Value::Okay => b"+OK\r\n".into(),
        Value::Int(number) => format!(":{number}\r\n").into(),
        Value::SimpleString(text) => format!("+{text}\r\n").into(),
        Value::BulkString(bytes) => {
            [format!("${}\r\n", bytes.len()).as_bytes(), bytes, b"\r\n"].concat()
        }
        Value::ServerError(error) => {
            format!("-{} {}\r\n", error.code(), error.details().unwrap_or_default()).into()
        }
        Value::Array(items) => {
            let head = format!("*{}\r\n", items.len()).into_bytes();
            head.into_iter().chain(items.iter().flat_map(encode)).collect()
        }
        other => panic!("the proxy speaks only RESP2, and got {other:?}"),
    }
}
