//! What the table says of a command. The low bits are its ACL categories, in the order of their names.

use super::Flags;

pub const KEYSPACE: Flags = 1;
pub const READ: Flags = 1 << 1;
pub const WRITE: Flags = 1 << 2;
pub const SET: Flags = 1 << 3;
pub const SORTED_SET: Flags = 1 << 4;
pub const LIST: Flags = 1 << 5;
pub const HASH: Flags = 1 << 6;
pub const STRING: Flags = 1 << 7;
pub const BITMAP: Flags = 1 << 8;
pub const HYPERLOGLOG: Flags = 1 << 9;
pub const GEO: Flags = 1 << 10;
pub const STREAM: Flags = 1 << 11;
pub const PUBSUB: Flags = 1 << 12;
pub const ADMIN: Flags = 1 << 13;
pub const FAST: Flags = 1 << 14;
/// It goes without saying for a command that is not fast.
pub const SLOW: Flags = 1 << 15;
pub const BLOCKING: Flags = 1 << 16;
/// It goes without saying for an admin's command.
pub const DANGEROUS: Flags = 1 << 17;
pub const CONNECTION: Flags = 1 << 18;
pub const TRANSACTION: Flags = 1 << 19;
pub const SCRIPTING: Flags = 1 << 20;

/// It may need more memory.
pub const DENY_OOM: Flags = 1 << 32;
pub const NO_SCRIPT: Flags = 1 << 33;
pub const NO_AUTH: Flags = 1 << 34;
pub const NO_MULTI: Flags = 1 << 35;
/// It works while a script keeps the node busy.
pub const ALLOW_BUSY: Flags = 1 << 36;
pub const ASKING: Flags = 1 << 37;
/// It is no write, but may have effects.
pub const MAY_WRITE: Flags = 1 << 38;

/// Those that `COMMAND` lists.
pub const NAMES: [(Flags, &str); 12] = [
    (WRITE, "write"),
    (READ, "readonly"),
    (DENY_OOM, "denyoom"),
    (ADMIN, "admin"),
    (PUBSUB, "pubsub"),
    (NO_SCRIPT, "noscript"),
    (BLOCKING, "blocking"),
    (ASKING, "asking"),
    (FAST, "fast"),
    (NO_AUTH, "no_auth"),
    (NO_MULTI, "no_multi"),
    (ALLOW_BUSY, "allow_busy"),
];
