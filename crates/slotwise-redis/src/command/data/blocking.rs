//! What the commands that wait for a key share.

use std::time::{Duration, Instant};

use slotwise_core::Slot;

use super::{Context, LockedSlot, Reader, Result, Writer, refusal};
use crate::command::args::{self, Args};
use crate::host::{Blocked, Flow, Replies, unix_time};
use crate::resp::Reply;
use crate::resp::number::parse_float;

/// What a command waits for.
pub struct Wait<'a> {
    pub keys: Args<'a>,
    pub type_name: &'static str,
    pub needs_key: bool,
    pub timeout: Option<Duration>,
}

impl<'a> Wait<'a> {
    /// For `seconds`, where 0 is for ever.
    pub fn new(keys: Args<'a>, type_name: &'static str, seconds: &[u8]) -> Result<Self> {
        let seconds = parse_float(seconds)
            .ok_or_else(|| refusal!("timeout is not a float or out of range"))?;
        let timeout = match (seconds * 1000.0).ceil() {
            ..0.0 => return Err(refusal!("timeout is negative")),
            millis if millis + unix_time().as_millis() as f64 >= i64::MAX as f64 => {
                return Err(refusal!("timeout is out of range"));
            }
            millis => (millis > 0.0).then(|| Duration::from_millis(millis as u64)),
        };
        Ok(Self { keys, type_name, needs_key: false, timeout })
    }

    /// Blocks the client, who will run `args` again. False where nothing may wait.
    ///
    /// The keys' slot is still locked, so no change can slip in before the node listens for it.
    pub fn begin(self, cx: &mut Context, args: Args) -> bool {
        if cx.session.executing {
            return false;
        }
        cx.session.flow = Flow::Blocked;
        if cx.session.blocked.is_some() {
            return true;
        }
        if let Some(key) = self.keys.first() {
            cx.host.mailbox.want_slot(Slot::of(key));
            cx.host.observe(false);
        }
        let blocked = Blocked {
            args: args::owned(args),
            keys: args::owned(self.keys),
            type_name: self.type_name,
            needs_key: self.needs_key,
            deadline: self.timeout.and_then(|timeout| Instant::now().checked_add(timeout)),
            is_asking: cx.session.asking,
            is_silent: cx.session.replies != Replies::On,
            turn: 0,
        };
        cx.host.waiting.add(cx.session, blocked);
        true
    }

    /// Runs `pop` if one of the keys is there, or if nothing may wait.
    pub fn or_pop(
        self,
        (cx, locked, args): (&mut Context, &mut LockedSlot, Args),
        out: &mut Reply,
        pop: impl FnOnce(&mut Writer, &mut Reply) -> Result,
    ) -> Result {
        let db = locked.writer()?;
        if self.keys.iter().any(|key| db.contains(key)) || !self.begin(cx, args) {
            pop(db, out)
        } else {
            Ok(())
        }
    }
}

/// `BLPOP`, `BZPOPMIN` and their kin: runs `pop` on the first of the keys that is there.
pub fn pop_first(
    (cx, locked, args): (&mut Context, &mut LockedSlot, Args),
    type_name: &'static str,
    out: &mut Reply,
    pop: impl FnOnce(&mut Writer, &[u8], &mut Reply) -> Result,
) -> Result {
    let keys = &args[1..args.len() - 1];
    Wait::new(keys, type_name, args[args.len() - 1])?.or_pop((cx, locked, args), out, |db, out| {
        let Some(&key) = keys.iter().find(|key| db.contains(key)) else {
            out.null_array();
            return Ok(());
        };
        pop(db, key, out)
    })
}
