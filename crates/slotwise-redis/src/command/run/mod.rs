//! From a request to its reply, and what follows from it for other clients.
//!
//! `dispatch` checks a request, `call` locks its slot and runs it, and `notify` then tells the clients
//! that wait for its keys, track them or have subscribed to them.

mod call;
mod dispatch;
mod notify;
pub mod rights;
pub mod transaction;
mod upkeep;

pub use call::{
    LockedSlot, access, call, explain, redirect_or_retry, refuse, with_locked_slot, writes,
};
pub use dispatch::dispatch;
#[cfg(feature = "lua")]
pub use dispatch::{check_room, check_writable};
pub use notify::time_out;
pub use upkeep::Upkeep;

use super::{Reader, Refusal, Result, Writer, refusal};
use crate::backend::Backend;
use crate::host::{Host, Session};

/// The node's sockets, as a script that runs for long sees them.
pub trait Sockets {
    /// Lets the other clients hear that the node is busy, or kill the script.
    #[cfg_attr(not(feature = "lua"), allow(dead_code))]
    fn serve_others(&mut self, host: &mut Host, backend: &dyn Backend);
}

/// A node, between two commands.
pub struct Node<'a> {
    pub host: &'a mut Host,
    pub backend: &'a dyn Backend,
    pub sockets: &'a mut dyn Sockets,
}

/// A node, and the client whose command it runs.
pub struct Context<'a> {
    pub session: &'a mut Session,
    pub host: &'a mut Host,
    pub backend: &'a dyn Backend,
    #[cfg_attr(not(feature = "lua"), allow(dead_code))]
    pub sockets: &'a mut dyn Sockets,
}

impl Node<'_> {
    #[inline]
    pub fn context<'a>(&'a mut self, session: &'a mut Session) -> Context<'a> {
        Context { session, host: self.host, backend: self.backend, sockets: self.sockets }
    }
}
