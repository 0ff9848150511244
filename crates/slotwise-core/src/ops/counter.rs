//! Counting in a value that is text, as Redis's INCRBY does.

use super::{Keyspace, Update, update};
use crate::{Error, ErrorKind, Key, KeyBuf, Result, error::quoted};

/// Adds to a key's number, which is 0 if it has no value, and returns the sum.
pub fn increment<V: AsRef<str> + From<String>, S: Keyspace<V>>(
    space: &S,
    key: impl Key,
    by: i64,
) -> Result<Result<i64>, S::Error> {
    let add = |text: &str| {
        // Redis takes no other spelling of a number, such as `+1` or `01`.
        let count = text.parse().ok().filter(|&it: &i64| itoa::Buffer::new().format(it) == text);
        let count = count.ok_or_else(|| not_a_counter(&KeyBuf::of(&key)))?;
        count.checked_add(by).ok_or_else(|| out_of_range(&KeyBuf::of(&key)))
    };
    let counted = update(space, &key, |old| match add(old.map_or("0", V::as_ref)) {
        Ok(sum) => (Update::Replace(sum.to_string().into()), Ok(sum)),
        Err(error) => (Update::Keep, Err(error)),
    });
    Ok(counted?.and_then(|sum| sum))
}

/// The error for a key whose value is no 64-bit integer.
pub fn not_a_counter(key: &[u8]) -> Error {
    Error::new(ErrorKind::Codec, format!("the value of {} is not a 64-bit integer", quoted(key)))
}

/// The error for a sum that does not fit.
pub fn out_of_range(key: &[u8]) -> Error {
    let message = format!("the count of {} would leave the range of an i64", quoted(key));
    Error::new(ErrorKind::InvalidArgument, message)
}
