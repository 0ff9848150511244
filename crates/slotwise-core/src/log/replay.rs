//! What a range's operations come to. Only the last value of each key is ever decoded.

use foldhash::fast::RandomState;
use hashbrown::HashMap;

use super::Chain;
use crate::{
    Codec, Error, ErrorKind, Result, Slot,
    format::{
        log::{Operation, slots_of},
        snapshot::Entry,
    },
    rdb::Reader,
};

/// An entry as a log leaves it.
#[derive(Debug)]
pub struct Replayed<'a> {
    /// Its last whole value, with its last times.
    pub entry: Entry<'a>,
    edits: Vec<&'a [u8]>,
}

impl Replayed<'_> {
    /// Whether the value has changed since `entry`.
    pub fn is_edited(&self) -> bool {
        !self.edits.is_empty()
    }

    /// The value, with its edits.
    #[inline]
    pub fn decode<V>(&self, codec: &impl Codec<V>) -> Result<V> {
        let mut value = self.entry.decode(codec)?;
        for edit in &self.edits {
            codec.edit_reader().ok_or_else(cannot_edit)?(edit, &mut value)?;
        }
        Ok(value)
    }

    /// About the length of the entry in a compacted log. Edits may cancel out, so they do not count.
    pub(crate) fn len(&self) -> usize {
        self.entry.key.len() + self.entry.value_len()
    }
}

/// Where a key's last `Put` begins, and the operations on it since.
type History<'a> = (&'a [u8], Vec<&'a [u8]>);

impl Chain {
    /// Calls `visit` with each slot that has entries, and with those.
    pub fn replay<'a>(
        &'a self,
        mut visit: impl FnMut(Slot, &mut dyn Iterator<Item = Replayed<'a>>) -> Result<()>,
    ) -> Result<()> {
        let Some(first) = self.files.first() else { return Ok(()) };
        let mut keys = HashMap::<&[u8], History<'_>, _>::with_hasher(RandomState::default());
        let slots = Slot::all().skip(slots_of(first.name.range).start().index().into());
        for (slot, operations) in slots.zip(&self.operations) {
            for &(file, offset) in operations {
                let bytes = &self.files[file as usize].bytes[offset..];
                match read(bytes) {
                    Operation::Put(head, _) => _ = keys.insert(head.key, (bytes, Vec::new())),
                    Operation::Remove(key) => _ = keys.remove(key),
                    // With no `Put` before it, a compaction has copied the result further on.
                    Operation::Describe(head) | Operation::Edit(head, _) => {
                        keys.get_mut(head.key).into_iter().for_each(|it| it.1.push(bytes));
                    }
                    Operation::Clear(_) | Operation::Seal => keys.clear(),
                }
            }
            if !keys.is_empty() {
                visit(
                    slot,
                    &mut keys.drain().filter_map(|(_, it)| replayed(&first.header.codec, it)),
                )?;
                // Emptying a table takes as long as it is large.
                keys.shrink_to(1024);
            }
        }
        Ok(())
    }
}

#[inline]
fn replayed<'a>(codec_header: &'a [u8], (put, mut later): History<'a>) -> Option<Replayed<'a>> {
    let Operation::Put(mut head, value) = read(put) else { return None };
    later.retain_mut(|bytes| match read(bytes) {
        Operation::Edit(newer, edit) => {
            (head, *bytes) = (newer, edit);
            true
        }
        Operation::Describe(newer) => {
            head = newer;
            false
        }
        _ => false,
    });
    Some(Replayed { entry: Entry::new(head, codec_header, value), edits: later })
}

#[inline(always)]
fn read(bytes: &[u8]) -> Operation<'_> {
    Operation::read(&mut Reader::new(bytes)).expect("the scan has read it")
}

#[cold]
fn cannot_edit() -> Error {
    let message = "the value is a Redis collection: open the folder with the codec `Rdb`";
    Error::new(ErrorKind::Codec, message)
}
