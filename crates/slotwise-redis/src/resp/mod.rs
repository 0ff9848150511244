//! The wire protocol: requests in, RESP2 or RESP3 replies out.

mod inline;
pub mod number;
mod reply;
mod request;

pub use reply::{Mark, Protocol, Reply};
pub use request::{Parser, ProtocolError};
