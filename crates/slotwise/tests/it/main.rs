//! The public API, as an app uses it.

mod front_door;
