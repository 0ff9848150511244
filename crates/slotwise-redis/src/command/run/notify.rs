//! What follows from changes to keys: notifications, invalidations, and blocked clients that go on.

use slotwise_core::Cause;
use slotwise_core::raw::Observed;
use slotwise_router::raw::Mode;

use super::{Context, Node, Refusal, dispatch, refuse, rights};
use crate::backend::Access;
use crate::command::cluster::replication;
use crate::command::{args, table};
use crate::db::Class;
use crate::host::{Blocked, Client, Flow, Host, Number};
use crate::mailbox::{Mail, Outbox};
use crate::resp::Reply;

impl Node<'_> {
    /// Settles while a client is taken out, before its first command or after one.
    #[inline]
    pub fn process_mail_beside(&mut self, current: &mut Option<Box<Client>>, has_written: bool) {
        let Host { mailbox, clients, tracking, settings, busy, .. } = &*self.host;
        let is_due = mailbox.has_mail()
            || clients.has_held_back()
            || tracking.is_over(settings.size(Number::TrackedKeys));
        if let Some(client) = current.take_if(|_| is_due && busy.is_none()) {
            let id = client.session.id;
            self.host.clients.put_back(client);
            self.process_mail(has_written.then_some(id));
            *current = self.host.clients.take(id);
        }
    }

    /// Does all that is left before the replies of a round are sent.
    pub fn end_round(&mut self) {
        if self.host.busy.is_some() {
            return;
        }
        self.process_mail(None);
        if self.host.mailbox.take_ack() {
            self.host.waiting.ids_for_replicas().into_iter().for_each(|id| self.retry(id));
        }
        while let Some((deadline, id)) = self.host.waiting.next_deadline()
            && deadline <= self.host.now
        {
            let Some(mut client) = self.host.clients.take(id) else { break };
            time_out(&mut self.context(&mut client.session), &mut client.reply, None);
            self.resume(client);
        }
        self.forward_messages();
    }

    /// `writer` is the client whose command has just run.
    pub(super) fn process_mail(&mut self, writer: Option<usize>) {
        self.read_mail(writer);
        // Keys that other threads keep changing are left for the next round.
        for key in self.host.waiting.take_ready() {
            self.serve_waiters(&key);
        }
    }

    fn serve_waiters(&mut self, key: &[u8]) {
        let mut keys = std::collections::VecDeque::from([Box::from(key)]);
        while let Some(key) = keys.pop_front() {
            let (mut turn, mut served) = (0, 0);
            while let Some((next, id)) = self.host.waiting.next_for(&key, turn) {
                turn = next;
                match self.type_of(id, &key) {
                    Some(None) if self.host.waiting.needing_keys == 0 => break,
                    Some(name)
                        if !self
                            .blocked(id)
                            .is_some_and(|it| it.needs_key || name == Some(it.type_name)) =>
                    {
                        continue;
                    }
                    _ => self.retry(id),
                }
                served += usize::from(self.blocked(id).is_none());
            }
            // One who was served may have pushed to another key, as BLMOVE does.
            if served > 0 {
                keys.extend(self.host.waiting.take_ready());
            }
        }
    }

    fn blocked(&self, id: usize) -> Option<&Blocked> {
        self.host.clients.get(id)?.session.blocked.as_deref()
    }

    /// The type of a key that a client waits for. `None` if this node does not serve it to that client.
    pub(super) fn type_of(&self, id: usize, key: &[u8]) -> Option<Option<&'static str>> {
        let mode = Mode::new(self.blocked(id)?.is_asking, false);
        let (access, mut name) =
            (Access { slot: slotwise_core::Slot::of(key), keys: &[key], mode }, None);
        self.backend
            .read(&access, &mut |db| name = db.ok().and_then(|db| db.type_name(key)))
            .ok()
            .map(|()| name)
    }

    /// Has every blocked client look again, since its slot may be elsewhere or its key gone.
    pub(super) fn recheck_waiters(&mut self) {
        for id in self.host.waiting.ids() {
            let is_worth_it = |it: &Blocked| {
                it.keys.is_empty()
                    || it.needs_key
                    || it.keys.iter().any(|key| {
                        self.type_of(id, key).is_none_or(|name| name == Some(it.type_name))
                    })
            };
            if self.blocked(id).is_some_and(is_worth_it) {
                self.retry(id);
            }
        }
    }

    /// Runs a blocked command again.
    fn retry(&mut self, id: usize) {
        let Some(mut client) = self.host.clients.take(id) else { return };
        let Client { session, reply, .. } = &mut *client;
        if let Some(blocked) = session.blocked.as_ref().filter(|_| session.flow == Flow::Blocked) {
            let (words, start, is_silent) = (blocked.args.clone(), reply.mark(), blocked.is_silent);
            (session.flow, session.asking) = (Flow::Go, blocked.is_asking);
            let (cx, args) = (&mut self.context(session), args::borrowed(&words));
            let outcome = table::identify(&args).and_then(|command| {
                rights::enforce(cx, command, &args)
                    .map_err(|reason| Refusal(format!("NOPERM {reason}").into()))?;
                if cx.host.is_paused(command.has(table::flags::WRITE)) {
                    cx.session.flow = Flow::Retry;
                    return Ok(());
                }
                dispatch::run(cx, command, &args, reply)
            });
            outcome.unwrap_or_else(|refusal| refuse(cx, reply, start, &refusal));
            if is_silent {
                reply.rewind(start);
            }
            cx.session.asking = false;
            if cx.session.flow == Flow::Retry {
                (cx.session.flow, cx.host.waiting.is_stale) = (Flow::Blocked, true);
            }
        }
        self.resume(client);
        self.read_mail(Some(id));
    }

    fn resume(&mut self, mut client: Box<Client>) {
        let (id, is_done) = (client.session.id, client.session.flow != Flow::Blocked);
        if is_done {
            self.host.waiting.remove(&mut client.session);
        }
        self.host.clients.put_back(client);
        if is_done {
            self.host.clients.with(id, |client| client.session.active_at = self.host.now);
        }
    }

    fn read_mail(&mut self, writer: Option<usize>) {
        let host = &mut *self.host;
        host.clients.send_held_back();
        for mail in if host.mailbox.has_mail() { host.mailbox.take() } else { Vec::new() } {
            match mail {
                Mail::Change { key, change, is_news, is_own } => {
                    note_change(host, &key, (change, is_news), is_own, writer)
                }
                Mail::Read { client, key } => host.tracking.note_read(client, &key),
                Mail::Notice(notice) => announce(host, notice.event, &notice.key),
                Mail::Message(it) => {
                    _ = host.channels.deliver(
                        &mut host.clients,
                        it.is_sharded,
                        &it.channel,
                        &it.payload,
                    )
                }
                Mail::Flushed => note_flush(host),
                Mail::Lost => {
                    note_flush(host);
                    let subscribers = host.clients.iter().filter(|it| it.session.is_subscribed());
                    Vec::from_iter(subscribers.map(|it| it.session.id))
                        .into_iter()
                        .for_each(|id| host.clients.kill(id));
                }
            }
        }
        host.tracking.finish(&mut host.clients, host.settings.size(Number::TrackedKeys));
    }

    /// Passes what was published here to the nodes that the bus reaches.
    fn forward_messages(&mut self) {
        let Outbox { messages, has_lost_some, .. } = std::mem::take(&mut self.host.published);
        let Some(member) = self.backend.member().filter(|_| !messages.is_empty()) else { return };
        for (node, mailbox) in self.host.ports.audience() {
            if let Some(other) =
                node.member().filter(|it| it.id() != member.id() && member.reaches(it.id()))
            {
                let wanted =
                    messages.iter().filter(|it| !it.is_sharded || other.shard() == member.shard());
                wanted.for_each(|message| mailbox.send(Mail::Message(message.clone())));
                has_lost_some.then(|| mailbox.send(Mail::Lost));
            }
        }
    }
}

/// Ends a client's wait: as if its time were up, or with an error.
pub fn time_out(cx: &mut Context, out: &mut Reply, error: Option<Refusal>) {
    let Some(blocked) = cx.host.waiting.remove(cx.session) else { return };
    if cx.session.flow == Flow::Blocked {
        cx.session.flow = Flow::Go;
    }
    let stats = cx.host.stats.by_command.entry(cx.session.last_command).or_default();
    (stats.calls, stats.failed) = (stats.calls + 1, stats.failed + u64::from(error.is_some()));
    cx.host.stats.commands += 1;
    match error {
        _ if blocked.is_silent => {}
        Some(refusal) => refuse(cx, out, out.mark(), &refusal),
        None if blocked.keys.is_empty() => out.integer(replication::confirmed(cx)),
        None => out.null_array(),
    }
}

fn note_change(
    host: &mut Host,
    key: &[u8],
    (change, is_news): (Observed, bool),
    is_own: bool,
    writer: Option<usize>,
) {
    // A command names its own changes.
    let (class, event) = match change {
        Observed::Removed(Cause::Expired) => (Class::EXPIRED, "expired"),
        Observed::Removed(Cause::Evicted) => (Class::EVICTED, "evicted"),
        _ if is_own => (0, ""),
        Observed::Written => (Class::STRING, "set"),
        Observed::Deadline => (Class::GENERIC, "expire"),
        Observed::Removed(_) => (Class::GENERIC, "del"),
    };
    host.waiting.note_change(key);
    host.tracking.note_change(&mut host.clients, key, writer.filter(|_| class == 0));
    if is_news && host.settings.tuning.classes & class != 0 {
        announce(host, event, key);
    }
}

pub(super) fn note_flush(host: &mut Host) {
    host.tracking.note_flush(&mut host.clients);
    host.waiting.note_change_of_all();
}

fn announce(host: &mut Host, event: &str, key: &[u8]) {
    let (Host { channels, clients, settings, .. }, event) = (host, event.as_bytes());
    if settings.classes & Class::KEYSPACE != 0 {
        channels.deliver(clients, false, &[b"__keyspace@0__:", key].concat(), event);
    }
    if settings.classes & Class::KEYEVENT != 0 {
        channels.deliver(clients, false, &[b"__keyevent@0__:", event].concat(), key);
    }
}
