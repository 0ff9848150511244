//! Real Valkey and Redis servers, as a home for slots.

mod commands;
mod failure;
mod listing;
mod node;
mod options;
mod pipeline;
mod records;
mod servers;

pub use options::Options;

/// What the `slotwise` program needs of this module. None of it is promised to apps.
#[doc(hidden)]
pub mod raw {
    pub use super::{
        listing::Page,
        records::{Stored, unix_now},
        servers::Servers,
    };
}
