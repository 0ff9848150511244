//! The two ways in which keys escape bytes. Both are stored, so neither may change.

/// Pairs of a byte and what stands for it. All the replacements start with the same byte.
pub(super) struct Escapes(&'static [(u8, &'static [u8])]);

/// For the parts of tuples and derived keys. Braces are escaped too, so that a part from a user
/// cannot choose the key's slot or tag.
pub(super) const PERCENT: Escapes =
    Escapes(&[(b'%', b"%25"), (b':', b"%3A"), (b'{', b"%7B"), (b'}', b"%7D")]);

/// For tags, paths and URLs. It leaves no `}`, so nothing can end a hash tag, and text without
/// braces stays as it is.
pub(super) const BRACES: Escapes = Escapes(&[(b'{', b"{("), (b'}', b"{)")]);

impl Escapes {
    /// What stands for `byte`, unless it stands for itself.
    #[inline(always)]
    pub(super) fn of(&self, byte: u8) -> Option<&'static [u8]> {
        self.0.iter().find(|(plain, _)| *plain == byte).map(|(_, escaped)| *escaped)
    }

    /// The bytes that are escaped as `escaped`, if any are.
    pub(super) fn undo(&self, mut escaped: &[u8]) -> Option<Vec<u8>> {
        let mut plain = Vec::with_capacity(escaped.len());
        while let Some(&first) = escaped.first() {
            let (byte, length) = match self.of(first) {
                None => (first, 1),
                Some(_) => {
                    let (byte, form) = self.0.iter().find(|(_, form)| escaped.starts_with(form))?;
                    (*byte, form.len())
                }
            };
            plain.push(byte);
            escaped = &escaped[length..];
        }
        Some(plain)
    }
}
