//! The one error type of every slotwise crate.

use std::{error, fmt, io, sync::Arc};

/// The result of a call that can fail with an [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong. Match on [`kind`](Error::kind); the message says what to do next.
#[derive(Clone)]
pub struct Error(Arc<Details>);

struct Details {
    kind: ErrorKind,
    message: String,
    source: Option<Box<dyn error::Error + Send + Sync>>,
}

/// The kinds of [`Error`], by what a caller can do about them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// An argument is out of range or makes no sense.
    InvalidArgument,
    /// A key, value or transaction is larger than the cache can ever hold.
    TooLarge,
    /// The keys of one atomic call hash to different slots.
    CrossSlot,
    /// A transaction touched a key that it did not declare.
    UndeclaredKey,
    /// A watched key changed before the commit.
    Conflict,
    /// The key exists, and the call was not told to replace it.
    KeyExists,
    /// Stored bytes are damaged, or are not in the format they should be.
    Corrupt,
    /// The data or the call is valid, but this build or this place cannot handle it.
    Unsupported,
    /// A value could not be encoded or decoded, or was written by another codec or app version.
    Codec,
    /// Reading or writing failed. The [source](error::Error::source) is the [`io::Error`].
    Io,
    /// A server could not be reached, or could not serve, in time. The call had no effect.
    Unreachable,
    /// A write was sent to a server and no answer came. It may have run, and was not repeated.
    OutcomeUnknown,
    /// A server refused the login, or does not allow this user the call.
    Denied,
    /// A server is at its memory limit, and does not evict.
    ServerFull,
    /// A server refused the call for another reason, which the message quotes.
    Refused,
    /// A node sent the call elsewhere, or a client was sent on for longer than it may wait.
    Redirected,
    /// The keys of the call are on both sides of a half-moved slot. The call had no effect.
    TryAgain,
    /// The cluster, or the part of it that has these keys, is down. The call had no effect.
    ClusterDown,
    /// The master has too few good replicas to take a write. The call had no effect.
    NoReplicas,
    /// The cluster cannot be changed in that way as it stands. The message says what comes first.
    Topology,
    /// The cache is full, and every entry that could make room is pinned.
    Full,
}

impl Error {
    /// An error of this kind, for codecs and other code that plugs into slotwise.
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self(Arc::new(Details { kind, message: message.into(), source: None }))
    }

    /// An error of this kind that `source` caused.
    pub fn with_source(
        kind: ErrorKind,
        message: impl Into<String>,
        source: impl Into<Box<dyn error::Error + Send + Sync>>,
    ) -> Self {
        Self(Arc::new(Details { kind, message: message.into(), source: Some(source.into()) }))
    }

    /// This error, with `context` before its message.
    #[cold]
    pub(crate) fn within(self, context: impl fmt::Display) -> Self {
        let message = format!("{context}: {self}");
        match Arc::try_unwrap(self.0) {
            Ok(details) => Self(Arc::new(Details { message, ..details })),
            Err(shared) => Self::with_source(shared.kind, message, Self(shared)),
        }
    }

    /// This error, said of one key.
    #[cold]
    pub(crate) fn at_key(self, key: &[u8]) -> Self {
        self.within(format_args!("key {}", quoted(key)))
    }

    /// The kind of this error.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }
}

/// A key as a message shows it: in quotes, escaped, and cut if it is long.
pub fn quoted(key: &[u8]) -> String {
    let (shown, rest) = key.split_at(key.len().min(100));
    format!("\"{}{}\"", shown.escape_ascii(), if rest.is_empty() { "" } else { "..." })
}

impl From<std::convert::Infallible> for Error {
    fn from(never: std::convert::Infallible) -> Self {
        match never {}
    }
}

impl From<io::Error> for Error {
    fn from(source: io::Error) -> Self {
        Self::with_source(ErrorKind::Io, source.to_string(), source)
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.message)
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}: {}", self.0.kind, self.0.message)
    }
}

impl error::Error for Error {
    fn source(&self) -> Option<&(dyn error::Error + 'static)> {
        self.0.source.as_deref().map(|source| source as _)
    }
}
