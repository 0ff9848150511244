//! The errors that an operator's calls give.

use slotwise_core::{Error, ErrorKind};

pub(crate) fn invalid(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::InvalidArgument, message)
}

pub(crate) fn refused(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::Topology, message)
}

pub(crate) fn unavailable(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::Unreachable, message)
}
