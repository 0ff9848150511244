use crate::time::Timestamp;

/// What is known of an entry besides its key and value.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Meta {
    /// When it expires, however often it is read.
    pub deadline: Option<Timestamp>,
    /// When it expires unless it is read before.
    pub idle_deadline: Option<Timestamp>,
    /// When a reader should reload it.
    pub refresh_at: Option<Timestamp>,
    /// What the weigher said of it, and what its labels take.
    pub heap_bytes: u64,
}

impl Meta {
    /// The earlier of the two deadlines.
    #[inline]
    pub fn expires_at(&self) -> Option<Timestamp> {
        match (self.deadline, self.idle_deadline) {
            (Some(fixed), Some(idle)) => Some(fixed.min(idle)),
            (fixed, idle) => fixed.or(idle),
        }
    }
}
