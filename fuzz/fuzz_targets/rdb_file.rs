//! Any records are refused with an offset, or are keys that survive being written and read again.

#![no_main]

use slotwise_core::{Result, raw::crc64};
use slotwise_redis::rdb::{Entry, Reader, Skip, Writer};

libfuzzer_sys::fuzz_target!(|records: &[u8]| {
    let mut file = [b"REDIS0012", records, b"\xff"].concat();
    file.extend(crc64(0, &file).to_le_bytes());
    let entries = match read(&file) {
        Ok(entries) => entries,
        Err(error) => return assert!(error.to_string().contains("at byte "), "{error}"),
    };
    let mut writer = Writer::seekable(std::io::Cursor::new(Vec::new()));
    for entry in &entries {
        writer.push(&entry.key, &entry.value, entry.deadline_unix_ms).unwrap();
    }
    let held = |entry: Entry| (entry.key, entry.value, entry.deadline_unix_ms);
    let again = read(writer.finish().unwrap().get_ref()).unwrap();
    assert!(again.into_iter().map(held).eq(entries.into_iter().map(held)));
});

fn read(file: &[u8]) -> Result<Vec<Entry>> {
    Reader::new(file)?.skipping(Skip::default().other_databases(true)).collect()
}
