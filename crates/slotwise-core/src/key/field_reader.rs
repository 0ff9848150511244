//! Reads the fields of a tuple or a derived key.

use std::cell::Cell;

use super::{
    FromKey,
    escape::{BRACES, PERCENT},
    from_key::invalid,
};
use crate::error::quoted;
use crate::{Error, Result};

/// A recursive type would otherwise follow a long key to the end of the stack.
const MAX_DEPTH: u32 = 128;

thread_local! {
    static DEPTH: Cell<u32> = const { Cell::new(0) };
}

/// The fields of a key that are yet to be read.
#[derive(Debug)]
pub struct FieldReader<'a> {
    /// `None` once the last field is read. An empty slice is one empty field.
    rest: Option<&'a [u8]>,
}

impl<'a> FieldReader<'a> {
    /// Runs `read`, which must take all the fields of `key`.
    pub fn read<T>(
        key: &'a [u8],
        type_name: &str,
        read: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        let mut fields = Self::new(key);
        let outcome = if DEPTH.get() > MAX_DEPTH {
            Err(invalid(format!("it nests more than {MAX_DEPTH} deep")))
        } else {
            read(&mut fields).and_then(|value| match fields.rest {
                None => Ok(value),
                Some(_) => Err(invalid("it has too many fields")),
            })
        };
        outcome.map_err(|error| {
            error.within(format_args!("{} is not a key of type {type_name}", quoted(key)))
        })
    }

    fn new(key: &'a [u8]) -> Self {
        DEPTH.set(DEPTH.get() + 1);
        Self { rest: Some(key) }
    }

    /// Takes the type's prefix.
    pub fn prefix(&mut self, prefix: &str) -> Result<()> {
        match self.take(|rest| rest.starts_with(prefix.as_bytes()).then_some(prefix.len())) {
            Some(_) => Ok(()),
            None => Err(invalid(format!("its prefix is not {prefix:?}"))),
        }
    }

    /// Takes the name of an enum's variant.
    pub fn variant(&mut self) -> Result<&'a [u8]> {
        self.take_to_colon().ok_or_else(|| invalid("it names no variant"))
    }

    /// The error for a name that [`variant`](Self::variant) gave and the enum does not have.
    pub fn unknown_variant(name: &[u8]) -> Error {
        invalid(format!("there is no variant {}", quoted(name)))
    }

    /// Takes a field that is not the tag.
    pub fn field<T: FromKey>(&mut self, name: &str) -> Result<T> {
        let escaped = self.take_to_colon().ok_or_else(|| invalid("it is missing"));
        decode(name, escaped.map(|escaped| PERCENT.undo(escaped)))
    }

    /// Takes the field that is the hash tag. It may hold colons.
    pub fn tag<T: FromKey>(&mut self, name: &str) -> Result<T> {
        let tag = match self.take(|rest| Some(rest.iter().position(|&byte| byte == b'}')? + 1)) {
            Some(b"{{}") => Ok(Some(Vec::new())),
            Some([b'{', tag @ .., b'}']) if !tag.is_empty() => Ok(BRACES.undo(tag)),
            _ => Err(invalid("it is not a hash tag")),
        };
        decode(name, tag)
    }

    fn take_to_colon(&mut self) -> Option<&'a [u8]> {
        self.take(|rest| Some(rest.iter().position(|&byte| byte == b':').unwrap_or(rest.len())))
    }

    /// Takes `length` bytes, if a colon or the end of the key follows them.
    fn take(&mut self, length: impl FnOnce(&[u8]) -> Option<usize>) -> Option<&'a [u8]> {
        let rest = self.rest?;
        let (field, after) = rest.split_at(length(rest)?);
        self.rest = if after.is_empty() { None } else { Some(after.strip_prefix(b":")?) };
        Some(field)
    }
}

impl Drop for FieldReader<'_> {
    fn drop(&mut self) {
        DEPTH.set(DEPTH.get() - 1);
    }
}

fn decode<T: FromKey>(name: &str, unescaped: Result<Option<Vec<u8>>>) -> Result<T> {
    unescaped
        .and_then(|bytes| T::from_key(&bytes.ok_or_else(|| invalid("it is wrongly escaped"))?))
        .map_err(|error| error.within(format_args!("field {name}")))
}
