//! Runs the `slotwise` program as a user does.

mod copy;
mod files;
mod inspect;
mod program;
mod serve;
