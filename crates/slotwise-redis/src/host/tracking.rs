//! `CLIENT TRACKING`: which clients may have a copy of which keys, and telling them of changes.

use std::collections::{BTreeMap, BTreeSet};

use indexmap::{IndexMap, IndexSet};

use super::{Clients, Session};
use crate::value::Bytes;

/// The bytes of keys past which the table forgets some, and so invalidates them.
const MOST_BYTES: usize = 256 << 20;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Mode {
    /// Every key that the client reads.
    #[default]
    Reads,
    OptIn,
    OptOut,
    /// Every key with one of its prefixes.
    Broadcast,
}

#[derive(Default)]
pub struct Options {
    pub mode: Mode,
    pub prefixes: BTreeSet<Bytes>,
    /// The client that gets its invalidations.
    pub redirect: Option<usize>,
    pub is_redirect_broken: bool,
    /// Whether it is spared its own changes.
    pub skips_own: bool,
    /// `CLIENT CACHING` was the last command.
    pub is_excepted: bool,
}

#[derive(Default)]
pub struct Tracking {
    pub clients: BTreeSet<usize>,
    pub readers: IndexMap<Bytes, BTreeSet<usize>>,
    key_bytes: usize,
    pub prefixes: BTreeMap<Bytes, BTreeSet<usize>>,
    /// The changed keys that go out together, for each client and prefix.
    broadcasts: BTreeMap<(usize, Bytes), IndexSet<Bytes>>,
}

impl Tracking {
    pub fn is_used(&self) -> bool {
        !self.clients.is_empty()
    }

    pub fn start(&mut self, session: &mut Session, options: Options) {
        self.clients.insert(session.id);
        options
            .prefixes
            .iter()
            .for_each(|it| _ = self.prefixes.entry(it.clone()).or_default().insert(session.id));
        session.tracking = Some(Box::new(options));
    }

    pub fn stop(&mut self, session: &mut Session) {
        let Some(options) = session.tracking.take() else { return };
        self.clients.remove(&session.id);
        for prefix in &options.prefixes {
            if self
                .prefixes
                .get_mut(prefix)
                .is_some_and(|ids| ids.remove(&session.id) && ids.is_empty())
            {
                self.prefixes.remove(prefix);
            }
        }
        if !self.is_used() {
            *self = Self::default();
        }
    }

    /// Whether this client is to hear of changes to what it reads now.
    pub fn covers(session: &Session) -> bool {
        session.tracking.as_ref().is_some_and(|options| match options.mode {
            Mode::Reads => true,
            Mode::OptIn => options.is_excepted,
            Mode::OptOut => !options.is_excepted,
            Mode::Broadcast => false,
        })
    }

    pub fn note_read(&mut self, id: usize, key: &[u8]) {
        let ids = self.readers.entry(key.into()).or_default();
        self.key_bytes += if ids.is_empty() { key.len() } else { 0 };
        // Clients that have left are forgotten here, so a key that never changes does not collect them.
        if ids.insert(id) && ids.len() > 2 * self.clients.len() {
            ids.retain(|id| self.clients.contains(id));
        }
    }

    /// `writer` is the client whose command made the change.
    pub fn note_change(&mut self, clients: &mut Clients, key: &[u8], writer: Option<usize>) {
        let hears = |clients: &Clients, id: usize, is_broadcast: bool| {
            let options = clients.get(id).and_then(|client| client.session.tracking.as_ref());
            options.is_some_and(|it| {
                (it.mode == Mode::Broadcast) == is_broadcast
                    && !(it.skips_own && writer == Some(id))
            })
        };
        for (prefix, ids) in self.prefixes.iter().filter(|(prefix, _)| key.starts_with(prefix)) {
            for &id in ids.iter().filter(|&&id| hears(clients, id, true)) {
                self.broadcasts.entry((id, prefix.clone())).or_default().insert(key.into());
            }
        }
        let Some((key, ids)) = self.readers.swap_remove_entry(key) else { return };
        self.key_bytes -= key.len();
        for id in ids {
            if hears(clients, id, false) {
                invalidate(clients, id, Some(&[&key]));
            }
        }
    }

    pub fn note_flush(&mut self, clients: &mut Clients) {
        (self.readers, self.key_bytes, self.broadcasts) = Default::default();
        self.clients.iter().for_each(|&id| _ = invalidate(clients, id, None));
    }

    /// A limit of 0 is none.
    #[inline]
    pub fn is_over(&self, max_keys: usize) -> bool {
        (1..self.readers.len()).contains(&max_keys) || self.key_bytes > MOST_BYTES
    }

    /// Sends the broadcasts, and brings the table within its limit.
    pub fn finish(&mut self, clients: &mut Clients, max_keys: usize) {
        for ((id, _), keys) in std::mem::take(&mut self.broadcasts) {
            invalidate(clients, id, Some(&Vec::from_iter(&keys)));
        }
        while self.is_over(max_keys)
            && let Some((key, ids)) =
                self.readers.swap_remove_index(fastrand::usize(..self.readers.len()))
        {
            self.key_bytes -= key.len();
            ids.into_iter().for_each(|id| _ = invalidate(clients, id, Some(&[&key])));
        }
    }
}

/// No keys stand for all.
fn invalidate(clients: &mut Clients, id: usize, keys: Option<&[&Bytes]>) -> Option<()> {
    let redirect = clients.get(id)?.session.tracking.as_ref()?.redirect;
    let target = redirect.unwrap_or(id);
    let Some(receiver) = clients.get(target) else {
        clients.get_mut(id)?.session.tracking.as_mut()?.is_redirect_broken = true;
        return clients.push(id, |out| {
            if out.is_resp3() {
                out.push(2);
                out.field("tracking-redir-broken").integer(target);
            }
        });
    };
    let head: &[&str] = match receiver.reply.is_resp3() {
        true => &["invalidate"],
        false if redirect.is_some() && receiver.session.is_subscribed() => {
            &["message", "__redis__:invalidate"]
        }
        false => return None,
    };
    clients.push(target, |out| {
        out.push(head.len() + 1);
        head.iter().for_each(|word| out.bulk(word));
        match keys {
            Some(keys) => out.bulks(keys),
            None => out.null(),
        }
    })
}
