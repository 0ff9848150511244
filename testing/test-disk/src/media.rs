//! What a system has in its memory, what its disk has, and what a power cut makes of the two.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;

/// Far smaller than a real one, so that short records tear too.
const SECTOR: usize = 32;

#[derive(Clone, Default)]
pub struct Contents {
    pub bytes: Vec<u8>,
    flushed: Vec<u8>,
    /// The sectors in which the two may differ. Zeros that lengthen the file are not among them.
    dirty: BTreeSet<usize>,
}

impl Contents {
    pub fn write(&mut self, offset: usize, bytes: &[u8]) {
        let end = offset + bytes.len();
        lengthen(&mut self.bytes, end);
        if self.bytes[offset..end] != *bytes {
            self.bytes[offset..end].copy_from_slice(bytes);
            self.dirty.extend(offset / SECTOR..end.div_ceil(SECTOR));
        }
    }

    pub fn truncate(&mut self, len: usize) {
        self.bytes.truncate(len);
        self.flushed.truncate(len);
    }

    /// Writes the dirty sectors that `is_written` picks, and forgets that the others were dirty.
    pub fn flush(&mut self, mut is_written: impl FnMut() -> bool) {
        lengthen(&mut self.flushed, self.bytes.len());
        for sector in std::mem::take(&mut self.dirty).into_iter().filter(|_| is_written()) {
            let [start, end] = [sector, sector + 1].map(|it| self.bytes.len().min(it * SECTOR));
            self.flushed[start..end].copy_from_slice(&self.bytes[start..end]);
        }
    }

    fn cut_power(&mut self, share_kept: f32, rng: &mut Rng) {
        if rng.f32() >= share_kept {
            self.bytes.truncate(self.flushed.len());
        }
        self.flush(|| rng.f32() < share_kept);
        self.bytes.clone_from(&self.flushed);
    }
}

/// `Vec::resize` goes byte by byte in a debug build.
fn lengthen(bytes: &mut Vec<u8>, len: usize) {
    bytes.extend_from_slice(&vec![0; len.saturating_sub(bytes.len())]);
}

/// A file loses a name, gains one, or both at once.
#[derive(Clone)]
pub struct Renaming {
    pub file: usize,
    pub from: Option<String>,
    pub to: Option<String>,
}

impl Renaming {
    fn apply(&self, names: &mut BTreeMap<String, usize>) {
        names.retain(|name, file| (Some(name), *file) != (self.from.as_ref(), self.file));
        names.extend(self.to.clone().map(|name| (name, self.file)));
    }
}

#[derive(Clone, Default)]
pub struct Media {
    pub files: Vec<Contents>,
    pub names: BTreeMap<String, usize>,
    flushed_names: BTreeMap<String, usize>,
    unflushed: Vec<Renaming>,
}

impl Media {
    pub fn rename(&mut self, renaming: Renaming) {
        renaming.apply(&mut self.names);
        self.unflushed.push(renaming);
    }

    pub fn flush_names(&mut self) {
        self.unflushed.drain(..).for_each(|it| it.apply(&mut self.flushed_names));
    }

    /// A copy without the bytes of the files that can never have a name again.
    pub fn copy(&self) -> Self {
        let named = self.names.values().chain(self.flushed_names.values());
        let kept = BTreeSet::from_iter(named.chain(self.unflushed.iter().map(|it| &it.file)));
        let copy = |(at, file): (usize, &Contents)| match kept.contains(&at) {
            true => file.clone(),
            false => Contents::default(),
        };
        Self {
            files: self.files.iter().enumerate().map(copy).collect(),
            names: self.names.clone(),
            flushed_names: self.flushed_names.clone(),
            unflushed: self.unflushed.clone(),
        }
    }

    /// Keeps none, some or most of what was not flushed, in no order.
    pub fn cut_power(&mut self, rng: &mut Rng) {
        let share_kept = [0.0, 0.5, 0.9][rng.usize(..3)];
        self.files.iter_mut().for_each(|file| file.cut_power(share_kept, rng));
        self.unflushed.retain(|_| rng.f32() < share_kept);
        self.flush_names();
        self.names.clone_from(&self.flushed_names);
    }
}
