//! Error replies. Clients match on their text, so it is Redis's wherever Redis has one.

use std::borrow::Cow;

use slotwise_core::{Error, ErrorKind};

/// An error reply, starting with its code.
#[derive(Clone, Debug)]
pub struct Refusal(pub Cow<'static, str>);

pub type Result<T = ()> = std::result::Result<T, Refusal>;

/// A `Refusal` with the general code `ERR`, from the arguments of `format!`.
macro_rules! refusal {
    ($($message:tt)*) => {
        $crate::db::Refusal(format!("ERR {}", format_args!($($message)*)).into())
    };
}
pub(crate) use refusal;

impl Refusal {
    pub const SYNTAX: Self = Self::new("ERR syntax error");
    pub const NO_SUCH_KEY: Self = Self::new("ERR no such key");
    pub const NO_SUCH_DATABASE: Self = Self::new("ERR DB index is out of range");
    pub const NOT_INTEGER: Self = Self::new("ERR value is not an integer or out of range");
    pub const NOT_FLOAT: Self = Self::new("ERR value is not a valid float");
    pub const OVERFLOW: Self = Self::new("ERR increment or decrement would overflow");
    pub const NOT_FINITE: Self = Self::new("ERR increment would produce NaN or Infinity");
    pub const BUSY_KEY: Self = Self::new("BUSYKEY Target key name already exists.");
    pub const CROSS_SLOT: Self = Self::new("CROSSSLOT Keys in request don't hash to the same slot");
    pub const READ_ONLY: Self = Self::new("READONLY You can't write against a read only endpoint.");
    pub const WRONG_TYPE: Self =
        Self::new("WRONGTYPE Operation against a key holding the wrong kind of value");

    pub const fn new(text: &'static str) -> Self {
        Self(Cow::Borrowed(text))
    }

    pub fn arity(command: &str) -> Self {
        refusal!("wrong number of arguments for '{command}' command")
    }
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        match error.kind() {
            ErrorKind::TooLarge => Self(format!("OOM {error}").into()),
            ErrorKind::Io => {
                Self(format!("MISCONF Errors writing to the AOF file: {error}").into())
            }
            ErrorKind::KeyExists => Self::BUSY_KEY,
            _ => refusal!("{error}"),
        }
    }
}

/// A client's word, cut short, for quoting in an error.
pub fn quote(word: &[u8]) -> Cow<'_, str> {
    String::from_utf8_lossy(&word[..word.len().min(128)])
}
