//! Runs the `slotwise` program as a user does.

mod copy;
mod inspect;
mod program;
mod serve;
