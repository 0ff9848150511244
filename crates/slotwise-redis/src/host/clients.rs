//! A node's clients, and sending them what they have not asked for just now.

use foldhash::HashMap;

use super::{Flow, Session};
use crate::limits;
use crate::resp::Reply;

pub struct Client {
    pub session: Session,
    pub reply: Reply,
    /// Whether it is among [`Clients::take_due`].
    is_due: bool,
}

/// All but the client whose command is running, which is taken out meanwhile.
#[derive(Default)]
pub struct Clients {
    by_id: HashMap<usize, Box<Client>>,
    last_id: usize,
    /// Those that must be flushed, served or closed, although their sockets have no news.
    due: Vec<usize>,
    /// What was sent to the client that is taken out. It comes after that command's reply.
    held_back: Vec<u8>,
    held_back_for: Vec<(usize, usize)>,
    /// The unread bytes at which a client that is sent messages is cut off, or 0 for no such limit.
    pub limit: Option<usize>,
    pub cut_off: u64,
}

impl Clients {
    pub(super) fn next_id(&mut self) -> usize {
        self.last_id += 1;
        self.last_id
    }

    pub(super) fn add(&mut self, session: Session) -> usize {
        let id = session.id;
        self.put_back(Box::new(Client {
            session,
            reply: Reply::new(limits::BACKLOG_BYTES),
            is_due: false,
        }));
        id
    }

    pub fn len(&self) -> usize {
        self.by_id.len()
    }

    pub fn get(&self, id: usize) -> Option<&Client> {
        self.by_id.get(&id).map(|client| &**client)
    }

    pub fn get_mut(&mut self, id: usize) -> Option<&mut Client> {
        self.by_id.get_mut(&id).map(|client| &mut **client)
    }

    pub fn iter(&self) -> impl Iterator<Item = &Client> {
        self.by_id.values().map(|client| &**client)
    }

    pub fn sessions_mut(&mut self) -> impl Iterator<Item = &mut Session> {
        self.by_id.values_mut().map(|client| &mut client.session)
    }

    pub fn take(&mut self, id: usize) -> Option<Box<Client>> {
        self.by_id.remove(&id)
    }

    pub fn put_back(&mut self, mut client: Box<Client>) {
        // The list may have been taken meanwhile. To be on it twice does no harm.
        client.is_due = false;
        self.by_id.insert(client.session.id, client);
    }

    /// Lets `act` write to a client, or change its flow, and sees that it is served.
    #[inline]
    pub fn with<R>(&mut self, id: usize, act: impl FnOnce(&mut Client) -> R) -> Option<R> {
        let client = self.by_id.get_mut(&id)?;
        let result = act(client);
        if !std::mem::replace(&mut client.is_due, true) {
            self.due.push(id);
        }
        Some(result)
    }

    /// [`with`](Self::with) for a message, which a client that reads too slowly is cut off by.
    #[inline]
    pub fn push(&mut self, id: usize, write: impl FnOnce(&mut Reply)) -> Option<()> {
        let limit = self.limit.unwrap_or(limits::SUBSCRIBER_BYTES);
        let is_cut_off = self.with(id, |Client { session, reply, .. }| {
            if matches!(session.flow, Flow::Close | Flow::Drop) {
                return false;
            }
            write(reply);
            let is_over = reply.overflowed() || (1..reply.unsent().len()).contains(&limit);
            session.flow = if is_over { Flow::Drop } else { session.flow };
            is_over
        })?;
        self.cut_off += u64::from(is_cut_off);
        Some(())
    }

    /// Sends what [`Reply::frame`] takes.
    #[inline]
    pub fn send(&mut self, id: usize, frame: &[u8]) {
        if self.push(id, |reply| reply.frame(frame)).is_none()
            && self.held_back.len() <= limits::BACKLOG_BYTES
        {
            self.held_back.extend_from_slice(frame);
            self.held_back_for.push((id, frame.len()));
        }
    }

    #[inline]
    pub fn has_held_back(&self) -> bool {
        !self.held_back_for.is_empty()
    }

    pub fn send_held_back(&mut self) {
        let frames = std::mem::take(&mut self.held_back);
        let mut rest = &frames[..];
        for (id, len) in std::mem::take(&mut self.held_back_for) {
            let frame = rest.split_off(..len).unwrap_or_default();
            self.push(id, |reply| reply.frame(frame));
        }
    }

    pub fn kill(&mut self, id: usize) {
        self.with(id, |client| client.session.flow = Flow::Drop);
    }

    pub fn take_due(&mut self) -> Vec<usize> {
        let due = std::mem::take(&mut self.due);
        due.iter()
            .for_each(|id| self.by_id.get_mut(id).into_iter().for_each(|it| it.is_due = false));
        due
    }
}
