//! Who has subscribed to what, and delivering messages to them.

use foldhash::HashMap;
use indexmap::IndexSet;

use super::{Clients, Session};
use crate::glob;
use crate::resp::{Protocol, Reply};
use crate::value::Bytes;

/// What a subscription costs besides its name.
const BOOKKEEPING: usize = 128;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Channel,
    Pattern,
    Shard,
}

impl Kind {
    pub const ALL: [Self; 3] = [Self::Channel, Self::Pattern, Self::Shard];

    /// Tells a client that it has subscribed, or unsubscribed, and how many subscriptions it has.
    pub fn confirm(self, is_on: bool, name: Option<&[u8]>, session: &Session, out: &mut Reply) {
        let [channels, patterns, shards] = session.subscriptions.each_ref().map(IndexSet::len);
        out.push(3);
        out.bulk(format!(
            "{}{}subscribe",
            ["", "p", "s"][self as usize],
            if is_on { "" } else { "un" }
        ));
        out.optional(name);
        out.integer(if self == Self::Shard { shards } else { channels + patterns });
    }
}

/// For each kind, the clients of each name.
#[derive(Default)]
pub struct Channels([HashMap<Bytes, IndexSet<usize>>; 3]);

impl Channels {
    pub fn is_empty(&self) -> bool {
        self.0.iter().all(HashMap::is_empty)
    }

    pub fn names(&self, kind: Kind) -> impl ExactSizeIterator<Item = &Bytes> {
        self.0[kind as usize].keys()
    }

    pub fn subscribers(&self, kind: Kind, name: &[u8]) -> impl Iterator<Item = usize> {
        self.0[kind as usize].get(name).into_iter().flatten().copied()
    }

    pub fn subscribe(&mut self, session: &mut Session, kind: Kind, name: &[u8]) {
        if session.subscriptions[kind as usize].insert(name.into()) {
            session.subscription_bytes += name.len() + BOOKKEEPING;
            self.0[kind as usize].entry(name.into()).or_default().insert(session.id);
        }
    }

    pub fn unsubscribe(&mut self, session: &mut Session, kind: Kind, name: &[u8]) {
        let by_name = &mut self.0[kind as usize];
        if session.subscriptions[kind as usize].swap_remove(name)
            && let Some(ids) = by_name.get_mut(name)
        {
            session.subscription_bytes -= name.len() + BOOKKEEPING;
            ids.swap_remove(&session.id);
            if ids.is_empty() {
                by_name.remove(name);
            }
        }
    }

    pub fn unsubscribe_all(&mut self, session: &mut Session) {
        for kind in Kind::ALL {
            while let Some(name) = session.subscriptions[kind as usize].last().cloned() {
                self.unsubscribe(session, kind, &name);
            }
        }
    }

    /// Returns how many clients were sent the message.
    pub fn deliver(
        &self,
        clients: &mut Clients,
        is_sharded: bool,
        channel: &[u8],
        payload: &[u8],
    ) -> usize {
        let mut send = |ids: &IndexSet<usize>, words: &[&[u8]]| {
            let mut frame = Reply::new(usize::MAX);
            frame.protocol = Protocol::Resp3;
            frame.push(words.len());
            words.iter().for_each(|word| frame.bulk(word));
            ids.iter().for_each(|&id| clients.send(id, frame.unsent()));
            ids.len()
        };
        let [channels, patterns, shards] = &self.0;
        if is_sharded {
            return shards
                .get(channel)
                .map_or(0, |ids| send(ids, &[b"smessage", channel, payload]));
        }
        let direct =
            channels.get(channel).map_or(0, |ids| send(ids, &[b"message", channel, payload]));
        let matching = patterns.iter().filter(|(pattern, _)| glob::matches(pattern, channel));
        direct
            + matching
                .map(|(pattern, ids)| send(ids, &[b"pmessage", pattern, channel, payload]))
                .sum::<usize>()
    }
}
