//! How other threads reach a node's thread: with changes to keys, with messages, or only to wake it.
//!
//! A sender never waits. What does not fit is dropped, and the node is told so.

use std::cell::Cell;
use std::mem;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::task::Wake;

use parking_lot::Mutex;
use slotwise_core::Slot;
use slotwise_core::raw::{Observed, Observer};

use crate::db::Notice;
use crate::limits;
use crate::value::Bytes;

thread_local! {
    /// The address of the mailbox that this thread reads.
    static OWN: Cell<usize> = const { Cell::new(0) };
}

pub enum Mail {
    /// `is_own` if the node's thread made the change, for a command.
    Change { key: Bytes, change: Observed, is_news: bool, is_own: bool },
    /// A tracking client has read a key, after the changes so far.
    Read { client: usize, key: Bytes },
    /// Any key may have changed.
    Flushed,
    /// A keyspace notification of a command.
    Notice(Notice),
    /// What a client of another node has published.
    Message(Arc<Message>),
    /// Other mail was dropped here.
    Lost,
}

pub struct Message {
    pub is_sharded: bool,
    pub channel: Bytes,
    pub payload: Bytes,
}

pub struct Mailbox {
    /// The mail, and its bytes.
    queue: Mutex<(Vec<Mail>, usize)>,
    has_mail: AtomicBool,
    waker: mio::Waker,
    is_stopped: AtomicBool,
    /// Whether a replica has acknowledged something.
    has_ack: AtomicBool,
    /// A bit for each slot whose changes are wanted, unless all are.
    slots: [AtomicU64; Slot::COUNT / 64],
    wants_all: AtomicBool,
    /// While set, the node's own changes are not wanted.
    is_muted: AtomicBool,
    pub has_subscribers: AtomicBool,
}

impl Mailbox {
    pub fn new(waker: mio::Waker) -> Arc<Self> {
        let [has_mail, is_stopped, has_ack, wants_all, is_muted, has_subscribers] =
            Default::default();
        let (queue, slots) = (Mutex::default(), [const { AtomicU64::new(0) }; Slot::COUNT / 64]);
        Arc::new(Self {
            queue,
            has_mail,
            waker,
            is_stopped,
            has_ack,
            slots,
            wants_all,
            is_muted,
            has_subscribers,
        })
    }

    /// Makes this thread the one that reads it.
    pub fn claim(&self) {
        OWN.set(std::ptr::from_ref(self).addr());
    }

    fn is_own(&self) -> bool {
        OWN.get() == std::ptr::from_ref(self).addr()
    }

    pub fn send(&self, mail: Mail) {
        let len = match &mail {
            Mail::Change { key, .. }
            | Mail::Read { key, .. }
            | Mail::Notice(Notice { key, .. }) => key.len(),
            Mail::Message(message) => message.channel.len() + message.payload.len(),
            Mail::Flushed | Mail::Lost => 0,
        };
        let mut guard = self.queue.lock();
        let (queue, bytes) = &mut *guard;
        match queue.last() {
            Some(Mail::Lost) => return,
            Some(Mail::Flushed) if matches!(mail, Mail::Flushed) => return,
            _ if *bytes > limits::MAILBOX_BYTES => queue.push(Mail::Lost),
            _ => queue.push(mail),
        }
        *bytes += len + size_of::<Mail>();
        let was_empty = !self.has_mail.swap(true, SeqCst);
        drop(guard);
        if was_empty && !self.is_own() {
            _ = self.waker.wake();
        }
    }

    #[inline]
    pub fn has_mail(&self) -> bool {
        self.has_mail.load(SeqCst)
    }

    pub fn take(&self) -> Vec<Mail> {
        let mut queue = self.queue.lock();
        self.has_mail.store(false, SeqCst);
        mem::take(&mut *queue).0
    }

    /// Runs `change` with no mail about what it changes.
    pub fn muted<R>(&self, change: impl FnOnce() -> R) -> R {
        struct Unmute<'a>(&'a AtomicBool);
        impl Drop for Unmute<'_> {
            fn drop(&mut self) {
                self.0.store(false, SeqCst);
            }
        }
        self.is_muted.store(true, SeqCst);
        let _unmute = Unmute(&self.is_muted);
        change()
    }

    pub fn take_ack(&self) -> bool {
        self.has_ack.swap(false, SeqCst)
    }

    /// False if the thread could not be woken.
    pub fn stop(&self) -> bool {
        self.is_stopped.store(true, SeqCst);
        self.waker.wake().is_ok()
    }

    pub fn is_stopped(&self) -> bool {
        self.is_stopped.load(SeqCst)
    }

    pub fn want_slot(&self, slot: Slot) {
        self.slots[usize::from(slot.index()) / 64].fetch_or(1 << (slot.index() % 64), SeqCst);
    }

    pub fn forget_slots(&self) {
        self.slots.iter().for_each(|word| word.store(0, SeqCst));
    }

    pub fn want_all(&self, wants_all: bool) {
        self.wants_all.store(wants_all, SeqCst);
    }
}

impl Observer for Mailbox {
    fn key_changed(&self, key: &[u8], slot: Slot, change: Observed, is_news: bool) {
        let is_wanted = self.wants_all.load(SeqCst)
            || self.slots[usize::from(slot.index()) / 64].load(SeqCst) >> (slot.index() % 64) & 1
                == 1;
        if is_wanted && !(self.is_muted.load(SeqCst) && self.is_own()) {
            self.send(Mail::Change { key: key.into(), change, is_news, is_own: self.is_own() });
        }
    }

    fn slot_left(&self) {
        self.send(Mail::Flushed);
    }
}

/// As a waker, it stands for a replica's acknowledgement.
impl Wake for Mailbox {
    fn wake(self: Arc<Self>) {
        self.has_ack.store(true, SeqCst);
        _ = self.waker.wake();
    }
}

/// The messages that have yet to go to the other nodes, within the limit of a mailbox.
#[derive(Default)]
pub struct Outbox {
    pub messages: Vec<Arc<Message>>,
    bytes: usize,
    pub has_lost_some: bool,
}

impl Outbox {
    pub fn add(&mut self, message: Arc<Message>) {
        self.has_lost_some |= self.bytes > limits::MAILBOX_BYTES;
        if !self.has_lost_some {
            self.bytes += message.channel.len() + message.payload.len() + size_of::<Message>();
            self.messages.push(message);
        }
    }
}
