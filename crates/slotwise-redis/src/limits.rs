//! What one client may ask of the endpoint. `docs/redis.md` states these figures.

const MIB: usize = 1 << 20;

/// Bytes in one argument, and in a string that `APPEND` or `SETRANGE` grows.
pub const STRING_BYTES: usize = 512 * MIB;

/// Bytes in one request, in the commands queued by one `MULTI`, and in the keys being watched.
pub const REQUEST_BYTES: usize = 1024 * MIB;

/// Arguments in one request, and elements in a random sample with repeats.
pub const ARGUMENTS: usize = 16 * MIB;

/// Bytes in an inline command.
pub const LINE_BYTES: usize = 64 << 10;

/// Bytes in one request, and of unread replies, for a client that has yet to give the password.
pub const STRANGER_BYTES: usize = 16 << 10;

/// Bytes of replies that a client has not read.
pub const BACKLOG_BYTES: usize = 1024 * MIB;

/// Connections to one node.
pub const CONNECTIONS: usize = 10_000;

/// Bytes in a glob pattern.
pub const PATTERN_BYTES: usize = 4 << 10;

/// The product of the lengths of the two strings of `LCS`.
pub const LCS_CELLS: usize = 128 * MIB;
