//! Writing to a file through memory.

#![allow(unsafe_code)]

use std::{fs::File, io};

use memmap2::{MmapMut, MmapOptions};

use super::Window;

pub(super) fn map(file: &File, offset: u64, len: usize) -> io::Result<MmapMut> {
    // SAFETY: the map is sound while nobody else changes or cuts that part of the file. Only the
    // file's owner can open it, this process holds the lock of its folder, and the log never cuts
    // a file that it has mapped.
    unsafe { MmapOptions::new().offset(offset).len(len).map_mut(file) }
}

impl Window for MmapMut {
    fn write(&mut self, offset: usize, bytes: &[u8]) {
        self[offset..offset + bytes.len()].copy_from_slice(bytes);
    }

    fn submit(&self) -> io::Result<()> {
        self.flush_async()
    }
}

#[cfg(all(test, not(miri)))]
mod tests {
    use super::{super::DiskFile, *};

    #[test]
    fn a_window_writes_what_a_write_does() {
        let folder = tempfile::tempdir().unwrap();
        let [mapped, written] = [true, false].map(|is_mapped| {
            let path = folder.path().join(is_mapped.to_string());
            let file = File::create_new(&path).unwrap();
            file.write_at(0, &[1; 9000]).unwrap();
            match is_mapped {
                true => map(&file, 4000, 200).unwrap().write(90, b"across a page"),
                false => file.write_at(4090, b"across a page").unwrap(),
            }
            std::fs::read(path).unwrap()
        });
        assert_eq!(mapped, written);
    }
}
