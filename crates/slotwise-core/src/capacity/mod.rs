//! What keeps a store within its bounds: the budget, the order of eviction and the order of expiry.
//!
//! Nothing here touches a table. The store asks which entry or partition is next, and removes it.

mod budget;
pub(crate) mod eviction;
mod expiry_index;

pub use budget::{Bounds, Usage};
pub(crate) use budget::{Budget, Credit};
pub(crate) use expiry_index::ExpiryIndex;
