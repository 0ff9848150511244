//! Redis's CRC64, which guards payloads, snapshots and RDB files.

use crc::{CRC_64_REDIS, Crc, Table};

static TABLES: Crc<u64, Table<16>> = Crc::<u64, Table<16>>::new(&CRC_64_REDIS);

/// The checksum of some bytes whose checksum was `crc`, followed by `bytes`. Start from 0.
pub fn crc64(crc: u64, bytes: &[u8]) -> u64 {
    // The crate takes its initial value unreflected.
    let mut digest = TABLES.digest_with_initial(crc.reverse_bits());
    digest.update(bytes);
    digest.finalize()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn gives_redis_check_value_whole_or_in_parts() {
        assert_eq!(crc64(0, b"123456789"), 0xE9C6_D914_C4B8_D9CA);
        assert_eq!(crc64(crc64(0, b"1234"), b"56789"), 0xE9C6_D914_C4B8_D9CA);
    }
}
