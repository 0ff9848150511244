//! Writing a snapshot, one locked partition at a time.

use std::{io::Write, mem, path::Path};

use super::{AtomicFile, SLOTS_PER_STEP, SnapshotOptions};
use crate::{
    Codec, Error, Result, Slot,
    codec::TwoStep,
    format::snapshot::{Block, EntryHead, Writer},
    ops::{Keyspace, read_step},
    store::SlotReader,
    table::Entry,
};

/// What a save wrote.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct SaveReport {
    /// The entries in the snapshot.
    pub entries: u64,
    /// The snapshot's length.
    pub bytes: u64,
}

/// Replaces the file at `path` by a snapshot, atomically and durably.
pub fn save_file<V, S: Keyspace<V>>(
    space: &S,
    codec: &impl Codec<V>,
    path: &Path,
    options: SnapshotOptions<'_>,
) -> Result<SaveReport> {
    let save = || {
        let mut file = AtomicFile::create(path)?;
        let report = save_snapshot(space, codec, &mut file, options)?;
        file.commit()?;
        Ok(report)
    };
    save().map_err(|error: Error| error.within(format_args!("cannot save {}", path.display())))
}

/// Writes a snapshot to `out`, which is never called with a lock held.
pub fn save_snapshot<V, S: Keyspace<V>>(
    space: &S,
    codec: &impl Codec<V>,
    out: impl Write,
    mut options: SnapshotOptions<'_>,
) -> Result<SaveReport> {
    let slots = options.take_slots();
    let mut file = Writer::new(out, codec.id(), space.config().has_labels());
    let codec = TwoStep::new(codec);
    let (mut blocks, mut entries, mut done, mut reported) = (Blocks::default(), 0, 0, 0);
    while let Some(&first) = slots.get(done) {
        if done >= reported {
            options.report(done as u64, slots.len() as u64);
            reported = done + SLOTS_PER_STEP;
        }
        let encoded = read_step(space, first, |parts, locked| {
            let rest = &slots[done..];
            let wanted = &rest[..rest.partition_point(|slot| locked.contains(slot))];
            blocks.encode(parts, wanted, codec.under_lock()).map(|()| wanted.len())
        });
        done += encoded.map_err(Into::into)??;
        for (slot, block) in &mut blocks.all[..mem::take(&mut blocks.filled)] {
            codec.after_lock(|codec| block.read_back(codec))?;
            entries += file.write_block(*slot, block)?;
            block.clear();
        }
    }
    let (_, bytes) = file.finish()?;
    options.report(slots.len() as u64, slots.len() as u64);
    crate::trace::snapshot(space.config(), "saved", entries);
    Ok(SaveReport { entries, bytes })
}

/// The blocks of one step. Their memory serves the next.
#[derive(Default)]
struct Blocks {
    all: Vec<(Slot, Block)>,
    filled: usize,
}

impl Blocks {
    /// Encodes the entries of the `wanted` slots, a block for each.
    fn encode<V>(
        &mut self,
        parts: &[SlotReader<'_, V>],
        wanted: &[Slot],
        codec: &impl Codec<V>,
    ) -> Result<()> {
        let wall = parts[0].store().config().wall_offset();
        let mut push = |slot, entry: &Entry<V>| {
            let pushed = self.block_of(slot).push(codec, EntryHead::of(entry, wall), entry.value());
            pushed.map_err(|error| error.at_key(entry.key()))
        };
        let mut entries = parts.iter().flat_map(|part| part.entries());
        if parts.iter().all(|part| part.is_empty() || part.has_own_lock()) {
            return entries.try_for_each(|entry| push(wanted[0], entry));
        }
        let mut entries: Vec<_> = entries.map(|entry| (Slot::of(entry.key()), entry)).collect();
        entries.retain(|(slot, _)| wanted.binary_search(slot).is_ok());
        entries.sort_by_key(|&(slot, _)| slot);
        entries.into_iter().try_for_each(|(slot, entry)| push(slot, entry))
    }

    #[inline]
    fn block_of(&mut self, slot: Slot) -> &mut Block {
        if self.all[..self.filled].last().is_none_or(|(last, _)| *last != slot) {
            if self.filled == self.all.len() {
                self.all.push((slot, Block::default()));
            }
            self.all[self.filled].0 = slot;
            self.filled += 1;
        }
        &mut self.all[self.filled - 1].1
    }
}
