//! Runs the `slotwise` program as a user does.

mod copy;
mod copy_faults;
mod files;
mod follow;
mod inspect;
mod program;
mod serve;
