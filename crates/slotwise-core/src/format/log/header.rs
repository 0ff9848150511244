//! The start of a log file. Two of its fields change in place, and a checksum covers the others.

use super::FileName;
use crate::{
    CodecId, Error, ErrorKind, Result,
    format::crc64::crc64,
    rdb::{self, Reader},
};

const MAGIC: &[u8; 8] = b"SLOT-LOG";
const VERSION: u16 = 1;

pub(crate) const STATE_AT: usize = 10;
pub(crate) const FLUSHED_AT: usize = 16;
/// The fields that change lie before this offset.
pub(crate) const MUTABLE_LEN: usize = 24;

/// What a file is worth to a reader. It is one byte, so that no crash can tear it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub(crate) enum State {
    /// It holds all of its range, and earlier generations are of no use.
    Whole = b'W',
    /// It follows the previous generation.
    Continues = b'C',
    /// A change could not be logged, so any key of the range may be stale.
    Incomplete = b'I',
}

#[derive(Debug)]
pub(crate) struct Header {
    pub state: State,
    /// The file was on the disk up to here, so a bad record before it is damage, and no torn tail.
    pub flushed: u64,
    /// The codec's header, which is empty if it has none.
    pub codec: Vec<u8>,
    /// Where the first record begins.
    pub len: usize,
}

impl Header {
    pub fn write(name: FileName, state: State, codec: CodecId<'_>) -> Vec<u8> {
        let (mut out, mut codec_header) = ([&MAGIC[..], &VERSION.to_le_bytes()].concat(), vec![]);
        out.push(state as u8);
        out.resize(MUTABLE_LEN, 0);
        out.push(name.range as u8);
        out.extend_from_slice(&name.generation.to_le_bytes());
        codec.write_header(&mut codec_header);
        rdb::write_string(&mut out, &codec_header);
        out.extend_from_slice(&checksum(&out).to_le_bytes());
        out
    }

    pub fn read(name: FileName, file: &[u8]) -> Result<Self> {
        let mut reader = Reader::new(file);
        if reader.bytes(MAGIC.len() as u64).ok() != Some(MAGIC) {
            return Err(Reader::new(file).corrupt("it does not start with SLOT-LOG"));
        }
        let version = u16::from_le_bytes(reader.array()?);
        match Self::read_version_1(name, file, reader) {
            header if version == VERSION => header,
            Ok(_) => Err(Reader::at(MAGIC.len(), file).corrupt("the format version is wrong")),
            Err(_) => Err(unknown_version(version)),
        }
    }

    fn read_version_1(name: FileName, file: &[u8], mut reader: Reader<'_>) -> Result<Self> {
        let state = reader.clone().byte()?;
        let known = [State::Whole, State::Continues, State::Incomplete];
        let state = known.into_iter().find(|&known| known as u8 == state);
        let state = state.ok_or_else(|| reader.corrupt("the file's state is unknown"))?;
        reader.bytes((FLUSHED_AT - STATE_AT) as u64)?;
        let word = reader.array()?;
        let flushed = u64::from_le_bytes(word) & LONGEST;
        let (range, generation) = (reader.byte()?.into(), u64::from_le_bytes(reader.array()?));
        let codec = reader.plain_string()?.to_vec();
        if checksum(&file[..reader.offset()]) != u64::from_le_bytes(reader.array()?) {
            return Err(Reader::new(file).corrupt("the header's checksum is wrong"));
        }
        if (FileName { range, generation }) != name {
            return Err(Reader::at(MUTABLE_LEN, file).corrupt("the file has been renamed"));
        }
        let flushed = if flushed_word(flushed) == word { flushed } else { 0 };
        Ok(Self { state, flushed, codec, len: reader.offset() })
    }

    pub fn codec(&self) -> Option<CodecId<'_>> {
        CodecId::split_header(&self.codec).map(|(id, _)| id)
    }
}

const LONGEST: u64 = (1 << 48) - 1;

/// A length with 16 bits of its own checksum, so that a torn one is ignored.
pub(crate) fn flushed_word(len: u64) -> [u8; 8] {
    (len & LONGEST | crc64(0, &len.to_le_bytes()) << 48).to_le_bytes()
}

fn checksum(header: &[u8]) -> u64 {
    crc64(crc64(crc64(0, MAGIC), &VERSION.to_le_bytes()), &header[MUTABLE_LEN..])
}

fn unknown_version(version: u16) -> Error {
    let message = format!(
        "it has format version {version}, and this slotwise reads version {VERSION}: \
         if a newer slotwise wrote it, upgrade"
    );
    Error::new(ErrorKind::Unsupported, message)
}
