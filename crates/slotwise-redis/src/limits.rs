//! What one client may ask of the endpoint. `docs/redis.md` states these figures.

const MIB: usize = 1 << 20;

/// Bytes in one argument, and in a string that `APPEND` or `SETRANGE` grows.
pub const STRING_BYTES: usize = 512 * MIB;

/// Bytes in one request, in the commands queued by one `MULTI`, and in the keys being watched.
pub const REQUEST_BYTES: usize = 1024 * MIB;

/// Arguments in one request.
pub const ARGUMENTS: usize = 16 * MIB;

/// Elements in a random sample with repeats.
pub const SAMPLE: usize = MIB;

/// Bytes in the name of a client or of its library.
pub const NAME_BYTES: usize = 4 << 10;

/// Bytes in an inline command.
pub const LINE_BYTES: usize = 64 << 10;

/// Bytes in one request, and of unread replies, for a client that has yet to give the password.
pub const STRANGER_BYTES: usize = 16 << 10;

/// Bytes of unread replies at which a client's further requests wait.
pub const PAUSE_BYTES: usize = 4 * MIB;

/// Bytes of unread replies at which a client is dropped, which takes one enormous reply.
pub const BACKLOG_BYTES: usize = 1024 * MIB;

/// Connections to one node.
pub const CONNECTIONS: usize = 10_000;

/// Bytes in a glob pattern.
pub const PATTERN_BYTES: usize = 4 << 10;

/// The product of the lengths of the two strings of `LCS`.
pub const LCS_CELLS: usize = 128 * MIB;
