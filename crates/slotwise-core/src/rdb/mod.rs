//! The lengths and strings that Redis's payloads and files are made of.

use std::{borrow::Cow, fmt::Display};

mod lzf;

use crate::{Error, ErrorKind, Result};

/// The RDB version that slotwise writes if it can, which every current Redis and Valkey accepts.
pub const VERSION: u16 = 9;

/// The oldest RDB version that has this type, among those that slotwise writes.
pub fn version_of(rdb_type: u8) -> u16 {
    match rdb_type {
        19 => 10,
        21 => 11,
        22 => 80,
        24 => 12,
        _ => VERSION,
    }
}

/// The type byte of a string.
pub const STRING: u8 = 0;

const LEN_32: u8 = 0x80;
const LEN_64: u8 = 0x81;
const INT_8: u8 = 0xC0;
const INT_16: u8 = 0xC1;
const INT_32: u8 = 0xC2;
const COMPRESSED: u8 = 0xC3;

/// What a type byte stands for, for messages: "a hash", "a stream".
pub fn type_name(rdb_type: u8) -> &'static str {
    match rdb_type {
        STRING => "a string",
        1 | 10 | 14 | 18 => "a list",
        2 | 11 | 20 => "a set",
        3 | 5 | 12 | 17 => "a sorted set",
        4 | 9 | 13 | 16 => "a hash",
        6 | 7 => "a module value",
        15 | 19 | 21 | 26 | 27 => "a stream",
        22..=25 => "a hash with field deadlines",
        28 => "an array",
        _ => "a value of an unknown type",
    }
}

/// A cursor over untrusted bytes. Its errors are [`ErrorKind::Corrupt`] and give the offset.
#[derive(Clone, Debug)]
pub struct Reader<'a> {
    rest: &'a [u8],
    /// The offset just past `rest`.
    end: usize,
}

impl<'a> Reader<'a> {
    /// A reader at the start of `bytes`.
    pub fn new(bytes: &'a [u8]) -> Self {
        Self::at(0, bytes)
    }

    /// A reader of `bytes`, which begin at `offset` of some larger whole.
    pub fn at(offset: usize, bytes: &'a [u8]) -> Self {
        Self { rest: bytes, end: offset + bytes.len() }
    }

    /// The offset of the next byte.
    pub fn offset(&self) -> usize {
        self.end - self.rest.len()
    }

    /// The bytes not yet read.
    #[inline]
    pub fn rest(&self) -> &'a [u8] {
        self.rest
    }

    /// An error that reports `problem` at the current offset.
    #[cold]
    pub fn corrupt(&self, problem: impl Display) -> Error {
        let message = format!("damaged data at byte {}: {problem}", self.offset());
        Error::new(ErrorKind::Corrupt, message)
    }

    #[cold]
    fn too_short(&self, wanted: u64) -> Error {
        self.corrupt(format_args!("{wanted} bytes should follow, but {} do", self.rest.len()))
    }

    /// The next `len` bytes.
    #[inline]
    pub fn bytes(&mut self, len: u64) -> Result<&'a [u8]> {
        let bytes = usize::try_from(len).ok().and_then(|len| self.rest.split_off(..len));
        bytes.ok_or_else(|| self.too_short(len))
    }

    /// The next `N` bytes, as for `u32::from_le_bytes(reader.array()?)`.
    #[inline]
    pub fn array<const N: usize>(&mut self) -> Result<[u8; N]> {
        let (bytes, rest) =
            self.rest.split_first_chunk().ok_or_else(|| self.too_short(N as u64))?;
        self.rest = rest;
        Ok(*bytes)
    }

    /// The next byte.
    #[inline]
    pub fn byte(&mut self) -> Result<u8> {
        self.array().map(|[byte]| byte)
    }

    /// A `len`. It is only a claim: to size a collection, use [`count`](Self::count).
    #[inline]
    pub fn length(&mut self) -> Result<u64> {
        match self.byte()? {
            short @ ..0x40 => Ok(short.into()),
            first => self.long_length(first),
        }
    }

    fn long_length(&mut self, first: u8) -> Result<u64> {
        match first {
            ..LEN_32 => Ok(u16::from_be_bytes([first & 0x3F, self.byte()?]).into()),
            LEN_32 => Ok(u32::from_be_bytes(self.array()?).into()),
            LEN_64 => Ok(u64::from_be_bytes(self.array()?)),
            _ => Err(self.corrupt(format_args!("no length starts with {first:#04x}"))),
        }
    }

    /// A `len` that counts items, refused if fewer bytes than that are left.
    pub fn count(&mut self) -> Result<usize> {
        let (count, left) = (self.length()?, self.rest.len());
        usize::try_from(count).ok().filter(|&count| count <= left).ok_or_else(|| {
            self.corrupt(format_args!("{count} items cannot fit in the {left} bytes that follow"))
        })
    }

    /// A `str` in its plain form: a `len` and that many bytes.
    #[inline]
    pub fn plain_string(&mut self) -> Result<&'a [u8]> {
        let len = self.length()?;
        self.bytes(len)
    }

    /// A `str` in any form: plain, integer or compressed.
    #[inline]
    pub fn string(&mut self) -> Result<Cow<'a, [u8]>> {
        match self.rest.first() {
            Some(INT_8..=COMPRESSED) => self.encoded_string().map(Cow::Owned),
            _ => self.plain_string().map(Cow::Borrowed),
        }
    }

    fn encoded_string(&mut self) -> Result<Vec<u8>> {
        let start = self.clone();
        let number = match self.byte()? {
            INT_8 => i8::from_le_bytes(self.array()?).into(),
            INT_16 => i16::from_le_bytes(self.array()?).into(),
            INT_32 => i32::from_le_bytes(self.array()?),
            _ => {
                let (compressed, len) = (self.length()?, self.length()?);
                return lzf::decompress(self.bytes(compressed)?, len).ok_or_else(|| {
                    start.corrupt(format_args!("a string does not expand to its {len} bytes"))
                });
            }
        };
        Ok(number.to_string().into_bytes())
    }
}

/// Appends a `len`.
#[inline]
pub fn write_length(out: &mut Vec<u8>, len: u64) {
    if len < 0x40 { out.push(len as u8) } else { write_long_length(out, len) }
}

fn write_long_length(out: &mut Vec<u8>, len: u64) {
    if len < 0x4000 {
        out.extend_from_slice(&(len as u16 | 0x4000).to_be_bytes());
    } else if let Ok(len) = u32::try_from(len) {
        out.push(LEN_32);
        out.extend_from_slice(&len.to_be_bytes());
    } else {
        out.push(LEN_64);
        out.extend_from_slice(&len.to_be_bytes());
    }
}

/// Appends a `str` in its plain form.
#[inline]
pub fn write_string(out: &mut Vec<u8>, bytes: &[u8]) {
    write_length(out, bytes.len() as u64);
    out.extend_from_slice(bytes);
}

/// Appends a plain `str` of whatever `write` appends, without a buffer in between.
#[inline]
pub fn write_string_with(
    out: &mut Vec<u8>,
    write: impl FnOnce(&mut Vec<u8>) -> Result<()>,
) -> Result<()> {
    let start = out.len();
    out.push(0);
    write(out)?;
    match out.len() - start - 1 {
        len @ ..0x40 => out[start] = len as u8,
        len => widen_length(out, start, len),
    }
    Ok(())
}

/// Replaces the one byte kept at `start` for a length by as many as `len` needs.
fn widen_length(out: &mut Vec<u8>, start: usize, len: usize) {
    let end = out.len();
    write_long_length(out, len as u64);
    let width = out.len() - end;
    let mut length = [0; 9];
    length[..width].copy_from_slice(&out[end..]);
    out.copy_within(start + 1..end, start + width);
    out[start..start + width].copy_from_slice(&length[..width]);
    out.pop();
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lengths_take_the_shortest_form_and_read_back() {
        let widths = [(0, 1), (63, 1), (64, 2), (16383, 2), (16384, 5), (1 << 32, 9)];
        for (len, width) in widths {
            let mut out = Vec::new();
            write_length(&mut out, len);
            assert_eq!((out.len(), Reader::new(&out).length().unwrap()), (width, len));
        }
    }

    #[test]
    fn a_string_written_in_place_is_the_same_string() {
        for len in [0, 63, 64, 16383, 16384] {
            let bytes: Vec<u8> = (0..len).map(|i| i as u8).collect();
            let (mut whole, mut in_place) = (vec![7], vec![7]);
            write_string(&mut whole, &bytes);
            let append = |out: &mut Vec<u8>| {
                out.extend_from_slice(&bytes);
                Ok(())
            };
            write_string_with(&mut in_place, append).unwrap();
            assert_eq!(in_place, whole);
        }
    }

    #[test]
    fn integers_read_as_their_decimal_text() {
        let mut reader = Reader::new(b"\xc0\xff\xc1\x00\x80\xc2\xff\xff\xff\x7f");
        for text in ["-1", "-32768", "2147483647"] {
            assert_eq!(reader.string().unwrap(), text.as_bytes());
        }
    }

    #[test]
    fn a_false_claim_is_refused_with_its_offset() {
        let claim = b"\x80\xff\xff\xff\xffab";
        assert_eq!(
            Reader::at(10, claim).string().unwrap_err().to_string(),
            "damaged data at byte 15: 4294967295 bytes should follow, but 2 do"
        );
        assert_eq!(Reader::new(claim).count().unwrap_err().kind(), ErrorKind::Corrupt);
    }
}
