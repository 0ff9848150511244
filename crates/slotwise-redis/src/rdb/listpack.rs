//! Writing a listpack, which is the only form that a stream's entries have.

/// The total length and the number of elements.
const HEADER: usize = 6;

pub struct Listpack {
    bytes: Vec<u8>,
    count: usize,
}

impl Default for Listpack {
    fn default() -> Self {
        Self { bytes: vec![0; HEADER], count: 0 }
    }
}

impl Listpack {
    pub fn push_integer(&mut self, number: i64) {
        match (number, i16::try_from(number)) {
            (0..128, _) => self.push(&[number as u8], &[]),
            (_, Ok(short)) => self.push(&[0xF1], &short.to_le_bytes()),
            _ => self.push(&[0xF4], &number.to_le_bytes()),
        }
    }

    pub fn push_string(&mut self, string: &[u8]) {
        match string.len() {
            len @ ..64 => self.push(&[0x80 | len as u8], string),
            len @ ..4096 => self.push(&(0xE000 | len as u16).to_be_bytes(), string),
            len => self.push(&[&[0xF0][..], &(len as u32).to_le_bytes()].concat(), string),
        }
    }

    fn push(&mut self, head: &[u8], data: &[u8]) {
        self.bytes.extend_from_slice(head);
        self.bytes.extend_from_slice(data);
        let size = head.len() + data.len();
        let groups = size.ilog2() as usize / 7 + 1;
        let group =
            |at: usize| (size >> (7 * at)) as u8 & 0x7F | if at + 1 < groups { 0x80 } else { 0 };
        self.bytes.extend((0..groups).rev().map(group));
        self.count += 1;
    }

    pub fn finish(mut self) -> Vec<u8> {
        self.bytes.push(0xFF);
        let len = self.bytes.len() as u32;
        self.bytes[..4].copy_from_slice(&len.to_le_bytes());
        self.bytes[4..HEADER].copy_from_slice(&(self.count.min(0xFFFF) as u16).to_le_bytes());
        self.bytes
    }
}
