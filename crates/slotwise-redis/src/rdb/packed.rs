//! The four ways in which Redis packs a small collection into one string.

use std::{borrow::Cow, fmt};

/// A member, field, value or score. An integer stands as its decimal text.
pub type Element<'a> = Cow<'a, [u8]>;

const END: u8 = 0xFF;
/// In a ziplist or zipmap, a size that does not fit one byte starts with this.
const LONG_SIZE: u8 = 0xFE;

#[derive(Clone, Copy, Debug)]
pub enum Packing {
    Listpack,
    Ziplist,
    Zipmap,
    Intset,
}

impl Packing {
    /// Every element, or `None` unless all sizes and counts in `bytes` agree.
    pub fn unpack(self, bytes: &[u8]) -> Option<Vec<Element<'_>>> {
        let mut input = Input(bytes);
        let elements = match self {
            Self::Listpack => input.listpack(),
            Self::Ziplist => input.ziplist(),
            Self::Zipmap => input.zipmap(),
            Self::Intset => input.intset(),
        };
        elements.filter(|_| input.0.is_empty())
    }
}

impl fmt::Display for Packing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Listpack => "listpack",
            Self::Ziplist => "ziplist",
            Self::Zipmap => "zipmap",
            Self::Intset => "intset",
        })
    }
}

struct Input<'a>(&'a [u8]);

impl<'a> Input<'a> {
    fn listpack(&mut self) -> Option<Vec<Element<'a>>> {
        require(self.0.len() == self.unsigned(4)?)?;
        let (count, mut elements) = (self.unsigned(2)?, Vec::new());
        while !self.ends() {
            let before = self.0.len();
            elements.push(self.listpack_element()?);
            self.back_length(before - self.0.len())?;
        }
        (count == elements.len() || count == 0xFFFF).then_some(elements)
    }

    fn listpack_element(&mut self) -> Option<Element<'a>> {
        let first = self.unsigned(1)?;
        let len = match first {
            0x00..0x80 => return Some(decimal(first as i64)),
            0x80..0xC0 => first & 0x3F,
            0xC0..0xE0 => {
                let thirteen_bits = (first << 8 | self.unsigned(1)?) as i64;
                return Some(decimal(thirteen_bits << 51 >> 51));
            }
            0xE0..0xF0 => (first & 0x0F) << 8 | self.unsigned(1)?,
            0xF0 => self.unsigned(4)?,
            0xF1..=0xF4 => return self.signed([2, 3, 4, 8][first - 0xF1]).map(decimal),
            _ => return None,
        };
        self.take(len).map(Cow::Borrowed)
    }

    /// Checks the size that ends each listpack entry: groups of 7 bits, highest first.
    fn back_length(&mut self, size: usize) -> Option<()> {
        let groups = size.ilog2() as usize / 7 + 1;
        // Older servers put a zero group in front of a size that just fills its groups.
        let padded = groups > 1 && (size + 1).trailing_zeros() as usize == 7 * groups;
        let width = groups + usize::from(padded && self.0.first() == Some(&0));
        let add_group = |sum: u64, group: &u8| sum << 7 | u64::from(group & 0x7F);
        require(self.take(width)?.iter().fold(0, add_group) == size as u64)
    }

    fn ziplist(&mut self) -> Option<Vec<Element<'a>>> {
        let total = self.0.len();
        require(total == self.unsigned(4)?)?;
        let (tail, count, mut elements) = (self.unsigned(4)?, self.unsigned(2)?, Vec::new());
        let mut previous_start = total - self.0.len();
        while !self.ends() {
            let start = total - self.0.len();
            require(self.size()? == start - previous_start)?;
            elements.push(self.ziplist_element()?);
            previous_start = start;
        }
        (tail == previous_start && (count == elements.len() || count == 0xFFFF)).then_some(elements)
    }

    fn ziplist_element(&mut self) -> Option<Element<'a>> {
        let first = self.unsigned(1)?;
        let len = match first {
            0x00..0x40 => first,
            0x40..0x80 => (first & 0x3F) << 8 | self.unsigned(1)?,
            0x80..0xC0 => (self.unsigned(4)? as u32).swap_bytes() as usize,
            0xF1..=0xFD => return Some(decimal(first as i64 - 0xF1)),
            0xFE => return self.signed(1).map(decimal),
            0xC0 => return self.signed(2).map(decimal),
            0xF0 => return self.signed(3).map(decimal),
            0xD0 => return self.signed(4).map(decimal),
            0xE0 => return self.signed(8).map(decimal),
            _ => return None,
        };
        self.take(len).map(Cow::Borrowed)
    }

    fn zipmap(&mut self) -> Option<Vec<Element<'a>>> {
        let (pairs, mut elements) = (self.unsigned(1)?, Vec::new());
        while !self.ends() {
            let len = self.size()?;
            elements.push(self.take(len)?.into());
            let (len, padding) = (self.size()?, self.unsigned(1)?);
            elements.push(self.take(len)?.into());
            self.take(padding)?;
        }
        (pairs * 2 == elements.len() || pairs >= LONG_SIZE.into()).then_some(elements)
    }

    fn intset(&mut self) -> Option<Vec<Element<'a>>> {
        let (width, count) = (self.unsigned(4)?, self.unsigned(4)?);
        require(matches!(width, 2 | 4 | 8))?;
        let numbers: Vec<i64> = (0..count).map(|_| self.signed(width)).collect::<Option<_>>()?;
        numbers.is_sorted().then(|| numbers.into_iter().map(decimal).collect())
    }

    /// Steps over the end mark, if it is next.
    fn ends(&mut self) -> bool {
        self.0.strip_prefix(&[END]).map(|rest| self.0 = rest).is_some()
    }

    fn size(&mut self) -> Option<usize> {
        match self.take(1)?[0] {
            END => None,
            LONG_SIZE => self.unsigned(4),
            short => Some(short.into()),
        }
    }

    fn take(&mut self, len: usize) -> Option<&'a [u8]> {
        self.0.split_off(..len)
    }

    /// A little-endian integer of up to 4 bytes.
    fn unsigned(&mut self, width: usize) -> Option<usize> {
        Some(self.take(width)?.iter().rfold(0, |sum, &byte| sum << 8 | usize::from(byte)))
    }

    /// A little-endian integer of up to 8 bytes.
    fn signed(&mut self, width: usize) -> Option<i64> {
        let mut bytes = [0; 8];
        bytes[8 - width..].copy_from_slice(self.take(width)?);
        Some(i64::from_le_bytes(bytes) >> (64 - 8 * width))
    }
}

fn decimal(number: i64) -> Element<'static> {
    number.to_string().into_bytes().into()
}

fn require(condition: bool) -> Option<()> {
    condition.then_some(())
}
