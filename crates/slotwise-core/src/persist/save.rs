//! Writing a snapshot, one locked slot at a time.

use std::{io::Write, path::Path};

use super::{AtomicFile, SLOTS_PER_STEP, SnapshotOptions};
use crate::{
    Codec, Error, Result,
    codec::TwoStep,
    format::{
        entry_head::Times,
        snapshot::{Block, Writer},
    },
    ops::Keyspace,
    store::SlotReader,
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
pub fn save_file<V, S: Keyspace<V, Error: Into<Error>>>(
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
pub fn save_snapshot<V, S: Keyspace<V, Error: Into<Error>>>(
    space: &S,
    codec: &impl Codec<V>,
    out: impl Write,
    mut options: SnapshotOptions<'_>,
) -> Result<SaveReport> {
    let slots = options.take_slots();
    let mut file = Writer::new(out, codec.id());
    let codec = TwoStep::new(codec);
    let (mut block, mut entries) = (Block::default(), 0);
    for (done, &slot) in slots.iter().enumerate() {
        if done % SLOTS_PER_STEP == 0 {
            options.report(done as u64, slots.len() as u64);
        }
        block.clear();
        let encoded = space.read_parts(slot, |parts| {
            parts.iter().try_for_each(|&part| encode_slot(part, codec.under_lock(), &mut block))
        });
        encoded.map_err(Into::into)??;
        codec.after_lock(|codec| block.read_back(codec))?;
        entries += file.write_block(slot, &block)?;
    }
    let (_, bytes) = file.finish()?;
    options.report(slots.len() as u64, slots.len() as u64);
    Ok(SaveReport { entries, bytes })
}

fn encode_slot<V>(slot: SlotReader<'_, V>, codec: &impl Codec<V>, block: &mut Block) -> Result<()> {
    let wall = slot.store().config().wall_offset();
    slot.entries().try_for_each(|entry| {
        block
            .push(codec, entry.key(), entry.value(), Times::of(entry.meta(), wall), entry.hotness())
            .map_err(|error| error.at_key(entry.key()))
    })
}
