//! What a node does every tenth of a second, in steps between which clients are served.

use slotwise_core::Slot;
use slotwise_router::Life;
use slotwise_router::raw::Mode;

use super::Node;
use super::notify::note_flush;
use crate::Hash;
use crate::backend::Access;
use crate::host::Kind;
use crate::mailbox::Mail;

/// How many entries one step looks at: for their own deadlines, and for those of their fields.
const ENTRIES_PER_STEP: usize = 4096;
const HASHES_PER_STEP: usize = 1024;

#[derive(Default)]
pub struct Upkeep {
    /// Where the search for expired fields goes on.
    cursor: u64,
    serving_version: u64,
}

impl Upkeep {
    /// Returns whether another step is due at once.
    pub fn step(&mut self, node: &mut Node) -> bool {
        node.host.observe_less();
        if node.backend.life() != Life::Running {
            return false;
        }
        let version = node.backend.member().map_or(0, |member| member.serving_version());
        if std::mem::replace(&mut self.serving_version, version) != version {
            // A key that was absent here may now be written elsewhere.
            note_flush(node.host);
            leave_shard_channels(node);
            node.host.waiting.is_stale = true;
        }
        if std::mem::take(&mut node.host.waiting.is_stale) {
            node.recheck_waiters();
        }
        let may_write = !node.host.setup.read_only && !node.host.is_paused(true);
        let has_more = may_write
            && (self.expire_fields(node) | node.backend.reclaim_expired(ENTRIES_PER_STEP));
        node.process_mail(None);
        has_more
    }

    fn expire_fields(&mut self, Node { host, backend, .. }: &mut Node) -> bool {
        if !Hash::are_deadlines_used() {
            return false;
        }
        let (next, keys) = backend.find_expired_fields(self.cursor, HASHES_PER_STEP);
        let before = host.stats.expired_fields;
        for key in &keys {
            _ = backend.write(
                &Access { slot: Slot::of(key), keys: &[key], mode: Mode::LOCAL },
                &mut |db| {
                    db.notes.tuning = host.settings.tuning;
                    host.stats.expired_fields += db.drop_expired_fields(key) as u64;
                    db.notes
                        .notices
                        .drain(..)
                        .for_each(|notice| host.mailbox.send(Mail::Notice(notice)));
                },
            );
        }
        self.cursor = next;
        next != 0 && keys.len() > HASHES_PER_STEP / 10 && host.stats.expired_fields > before
    }
}

/// Tells the subscribers of shard channels whose slots have gone, so that they follow.
fn leave_shard_channels(Node { host, backend, .. }: &mut Node) {
    let is_gone = |channel: &&crate::value::Bytes| {
        backend.member().is_some_and(|it| !it.has_slot(Slot::of(&***channel)))
    };
    for channel in Vec::from_iter(host.channels.names(Kind::Shard).filter(is_gone).cloned()) {
        for id in Vec::from_iter(host.channels.subscribers(Kind::Shard, &channel)) {
            host.clients.with(id, |client| {
                host.channels.unsubscribe(&mut client.session, Kind::Shard, &channel);
                Kind::Shard.confirm(false, Some(&channel), &client.session, &mut client.reply);
            });
        }
    }
}
