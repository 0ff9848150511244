//! Keys in messages.

use std::fmt;

const LONGEST: usize = 120;

/// Shows a key in quotes, escaped so that it cannot act on a terminal, and cut if it is long.
#[derive(Clone, Copy, Debug)]
pub struct Quoted<'a>(pub &'a [u8]);

impl fmt::Display for Quoted<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (shown, cut) = self.0.split_at(self.0.len().min(LONGEST));
        write!(f, "\"{}\"{}", shown.escape_ascii(), if cut.is_empty() { "" } else { "..." })
    }
}
