//! Keys that stand beside a value, so that the value itself keeps its plain form.

/// What a side key says about the key that it is named after.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Side {
    /// A process is loading it.
    Lease,
    /// It needs no refresh before this side key expires.
    Fresh,
    /// Reads extend its life.
    Idle,
    /// The keys of this tag that have no deadline.
    Tag,
    /// The keys of this tag that have one.
    TimedTag,
}

impl Side {
    const ALL: [Self; 5] = [Self::Lease, Self::Fresh, Self::Idle, Self::Tag, Self::TimedTag];

    /// What its names start with.
    pub fn prefix(self) -> &'static [u8] {
        match self {
            Self::Lease => b"__slotwise:lease:",
            Self::Fresh => b"__slotwise:fresh:",
            Self::Idle => b"__slotwise:idle:",
            Self::Tag => b"__slotwise:tag:",
            Self::TimedTag => b"__slotwise:timed-tag:",
        }
    }

    /// Its name for this key.
    pub fn of(self, key: &[u8]) -> Vec<u8> {
        [self.prefix(), key].concat()
    }

    /// The reverse of [`of`](Self::of). `None` for the name of a value.
    pub fn split(name: &[u8]) -> Option<(Self, &[u8])> {
        name.starts_with(b"__").then_some(())?;
        Self::ALL.into_iter().find_map(|side| Some((side, name.strip_prefix(side.prefix())?)))
    }
}
