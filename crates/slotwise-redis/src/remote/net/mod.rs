//! Connections to one server, on the `redis` crate's multiplexer.

mod address;
#[cfg(feature = "server")]
mod blocking;
mod breaker;
mod clock;
mod connection;
mod info;
mod link;
mod node;
pub mod runtime;
mod socket;
mod tls;
mod tracking;
mod view;

pub use address::Address;
#[cfg(feature = "server")]
pub use blocking::BlockingSocket;
pub use connection::{Connection, LARGE_REQUEST_BYTES, is_large};
pub use info::Info;
pub use link::Link;
pub use node::{Common, Node};
pub use tls::{Tls, TlsOptions};
pub use tracking::{Push, TrackingRules, open_tracking};
pub use view::View;
