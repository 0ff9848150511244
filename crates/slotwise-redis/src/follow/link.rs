//! The thread that is a replica of one master. It only receives, and comes back after a lost link.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc::{SyncSender, TrySendError};
use std::thread;
use std::time::{Duration, Instant};

use slotwise_core::{Error, ErrorKind};

use crate::remote::{Address, BlockingSocket, Position};

pub const CHUNK_BYTES: usize = 64 << 10;
const TICK: Duration = Duration::from_millis(100);
/// A master pings its replicas every 10 s unless it is told otherwise.
const SILENCE: Duration = Duration::from_secs(60);
/// Valkey sends deadlines on fields only to a replica that is at least this new.
const VERSION: &str = "9.1.0";
const MARK_BYTES: usize = 40;

pub enum Received {
    /// An RDB file, and the place in the stream that it stands for.
    FullSync(File, Position),
    /// The stream goes on, under this name.
    Continued(String),
    /// A full sync is on its way.
    Progress,
    Bytes(Vec<u8>),
    Lost(String),
    Refused(Error),
}

pub struct Link {
    pub id: usize,
    pub address: Arc<Address>,
    pub sender: SyncSender<(usize, Received)>,
    pub is_stopped: Arc<AtomicBool>,
}

/// The socket, with the duties of a replica that waits.
struct Wire<'a> {
    link: &'a Link,
    socket: BlockingSocket,
    /// The offset to acknowledge, once there is a stream.
    offset: Option<u64>,
    acknowledged_at: Instant,
    is_downloading: bool,
}

impl Wire<'_> {
    fn send(&mut self, words: &[&str]) -> io::Result<()> {
        self.socket.send(&redis::Cmd::new().arg(words).get_packed_command())
    }

    fn tick(&mut self) -> io::Result<()> {
        if self.link.is_stopped.load(Relaxed) {
            return Err(io::Error::other("stopped"));
        }
        let Some(offset) = self.offset.filter(|_| self.acknowledged_at.elapsed() >= TICK) else {
            return Ok(());
        };
        self.acknowledged_at = Instant::now();
        self.send(&["REPLCONF", "ACK", &offset.to_string()])
    }

    /// Waits for room, which makes the master keep the rest. Nothing that was read is dropped.
    fn pass_on(&mut self, mut received: Received) {
        while let Err(TrySendError::Full((_, back))) =
            self.link.sender.try_send((self.link.id, received))
        {
            received = back;
            _ = self.tick();
            thread::sleep(Duration::from_millis(2));
        }
    }
}

impl Read for Wire<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let (start, limit) = (Instant::now(), SILENCE.max(self.link.address.timeout));
        loop {
            self.tick()?;
            match self.socket.read_within(TICK, buffer) {
                Err(error)
                    if error.kind() == io::ErrorKind::TimedOut && start.elapsed() < limit => {}
                Ok(0) => return Err(io::Error::other("it closed the connection")),
                outcome => {
                    if outcome.is_ok() && self.is_downloading {
                        _ = self.link.sender.try_send((self.link.id, Received::Progress));
                    }
                    return outcome;
                }
            }
        }
    }
}

/// The next line that says something. A master that is busy saving sends empty ones.
fn line(wire: &mut BufReader<Wire>) -> io::Result<String> {
    let mut bytes = Vec::new();
    while bytes.trim_ascii().is_empty() {
        bytes.clear();
        wire.take(4096).read_until(b'\n', &mut bytes)?;
    }
    Ok(bytes.trim_ascii().escape_ascii().to_string().replace("\\'", "'"))
}

fn ask(wire: &mut BufReader<Wire>, words: &[&str]) -> io::Result<String> {
    wire.get_mut().send(words).and_then(|()| line(wire))
}

impl Link {
    pub fn run(self) {
        let (mut position, mut has_told) = (None, false);
        while !self.is_stopped.load(Relaxed) {
            let before = position.clone();
            let news = match self.attend(&mut position) {
                Ok(refusal) => {
                    return drop(self.sender.send((self.id, Received::Refused(refusal))));
                }
                Err(cause) => Received::Lost(format!("lost the link to {}: {cause}", self.address)),
            };
            if !std::mem::replace(&mut has_told, true) || before != position {
                _ = self.sender.send((self.id, news));
            }
            thread::sleep(TICK);
        }
    }

    /// Receives until the link is lost, unless it ends with a reason never to try again.
    fn attend(&self, position: &mut Option<Position>) -> io::Result<Error> {
        let Address { user, password, .. } = &*self.address;
        let wire = Wire {
            link: self,
            socket: BlockingSocket::connect(&self.address)?,
            offset: None,
            acknowledged_at: Instant::now(),
            is_downloading: false,
        };
        let wire = &mut BufReader::with_capacity(CHUNK_BYTES, wire);
        if let Some(password) = password {
            ask(
                wire,
                &Vec::from_iter(["AUTH"].into_iter().chain(user.as_deref()).chain([&**password])),
            )?;
        }
        let capabilities = ask(wire, &["REPLCONF", "capa", "eof", "capa", "psync2"])?;
        ask(wire, &["REPLCONF", "version", VERSION])?;
        let (history, offset) = position
            .as_ref()
            .map_or(("?", "-1".into()), |it| (&it.history, (it.offset + 1).to_string()));
        let reply = if capabilities.starts_with("-NOPERM") {
            capabilities
        } else {
            ask(wire, &["PSYNC", history, &offset])?
        };
        let (position, news) = match (&Vec::from_iter(reply.split(' '))[..], position) {
            (["+FULLRESYNC", history, offset], position) => {
                *position = None;
                let start = Position {
                    history: history.to_string(),
                    offset: offset.parse().map_err(io::Error::other)?,
                };
                match download(wire)? {
                    Ok(file) => (position.insert(start.clone()), Received::FullSync(file, start)),
                    Err(cause) => {
                        return Ok(Error::new(
                            ErrorKind::Io,
                            format!(
                                "cannot keep the source's RDB file in the temporary folder: {cause}"
                            ),
                        ));
                    }
                }
            }
            (["+CONTINUE", renamed @ ..], Some(position)) => {
                renamed.iter().for_each(|history| position.history = history.to_string());
                let news = Received::Continued(position.history.clone());
                (position, news)
            }
            (["-LOADING" | "-NOMASTERLINK" | "-MASTERDOWN" | "-BUSY", ..], _) => {
                return Err(io::Error::other(reply));
            }
            _ if reply.contains("max number of clients") => return Err(io::Error::other(reply)),
            _ => {
                let advice = "following needs the commands PSYNC, REPLCONF and INFO. Without them, stop the writes and copy once";
                return Ok(Error::new(
                    ErrorKind::Denied,
                    format!(
                        "{} refuses PSYNC ({}): {advice}",
                        self.address,
                        reply.trim_start_matches('-')
                    ),
                ));
            }
        };
        wire.get_mut().offset = Some(position.offset);
        wire.get_mut().pass_on(news);
        loop {
            let bytes = wire.fill_buf()?.to_vec();
            wire.consume(bytes.len());
            position.offset += bytes.len() as u64;
            wire.get_mut().offset = Some(position.offset);
            wire.get_mut().pass_on(Received::Bytes(bytes));
        }
    }
}

/// Receives an RDB file, which has a length or else ends in a mark. The inner error is the disk's.
fn download(wire: &mut BufReader<Wire>) -> io::Result<io::Result<File>> {
    wire.get_mut().is_downloading = true;
    let header = line(wire)?;
    let mark = header.strip_prefix("$EOF:").filter(|mark| mark.len() == MARK_BYTES);
    let len = if mark.is_some() {
        Some(usize::MAX)
    } else {
        header.strip_prefix('$').and_then(|len| len.parse().ok())
    };
    let mut left =
        len.ok_or_else(|| io::Error::other(format!("it sent no RDB file, but {header}")))?;
    let (mut file, mut tail) = (tempfile::tempfile(), Vec::<u8>::new());
    while let Ok(out) = &mut file
        && left > 0
        && mark.is_none_or(|mark| tail != mark.as_bytes())
    {
        let bytes = wire.fill_buf()?;
        let bytes = &bytes[..bytes.len().min(left)];
        tail.extend(&bytes[bytes.len().saturating_sub(MARK_BYTES)..]);
        tail.drain(..tail.len().saturating_sub(MARK_BYTES));
        let (len, written) = (bytes.len(), out.write_all(bytes));
        file = written.and(file);
        wire.consume(len);
        left -= len;
    }
    wire.get_mut().is_downloading = false;
    Ok(file.and_then(|mut file| {
        let len = file.stream_position()? - mark.map_or(0, str::len) as u64;
        file.set_len(len).and_then(|()| file.rewind()).map(|()| file)
    }))
}
