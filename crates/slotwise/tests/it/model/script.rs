//! What a run does: how the cache is configured, and the calls made on it.

use std::{fmt, time::Duration};

use arbitrary::Arbitrary;

/// Tags of which the first two share a slot.
pub const TAGS: [&str; 3] = ["a", "t16961", "b"];

#[derive(Arbitrary, Clone, Copy, Debug)]
pub struct Config {
    pub bounds: Bounds,
    pub time_to_live: Option<Span>,
    pub time_to_idle: Option<Span>,
    pub is_lru: bool,
}

#[derive(Arbitrary, Clone, Copy, Debug)]
pub struct Bounds {
    #[arbitrary(with = |u: &mut arbitrary::Unstructured| u.choose(&[None, Some(1), Some(3), Some(7)]).copied())]
    pub entries: Option<usize>,
    #[arbitrary(with = |u: &mut arbitrary::Unstructured| u.choose(&[None, None, Some(300), Some(900)]).copied())]
    pub bytes: Option<usize>,
}

/// One of 16 keys: few, so that calls meet. Twelve have a tag, and half are too long to lie inline.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Name(u8);

impl Name {
    pub fn all() -> impl Iterator<Item = Self> {
        (0..16).map(Self)
    }

    pub fn tag(self) -> Option<&'static str> {
        TAGS.get(usize::from(self.0 / 4)).copied()
    }

    /// A key of the same slot: another of its tag if it has one, or else itself.
    pub fn sibling(self) -> Self {
        if self.tag().is_some() { Self(self.0 ^ 1) } else { self }
    }

    pub fn text(self) -> String {
        let tag = self.tag().map(|tag| format!("{{{tag}}}")).unwrap_or_default();
        format!("{tag}{}{}", self.0, "-long".repeat(usize::from(self.0 % 2) * 14))
    }
}

impl Arbitrary<'_> for Name {
    fn arbitrary(u: &mut arbitrary::Unstructured<'_>) -> arbitrary::Result<Self> {
        u.int_in_range(0..=15).map(Self)
    }
}

impl fmt::Debug for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.tag().unwrap_or("untagged"), self.0)
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Span(pub Duration);

impl Arbitrary<'_> for Span {
    fn arbitrary(u: &mut arbitrary::Unstructured<'_>) -> arbitrary::Result<Self> {
        u.choose(&[0, 1, 2, 3, 5, 8, 13, 60]).map(|&seconds| Self(Duration::from_secs(seconds)))
    }
}

/// The heap bytes that a value claims.
pub type Size = u8;

#[derive(Arbitrary, Clone, Debug)]
pub enum Step {
    Call(Call),
    /// Twice, so that plain calls are half of the steps.
    AlsoCall(Call),
    /// A load, during which another call is made. With no size, it fails.
    Load {
        key: Name,
        meanwhile: Option<Call>,
        size: Option<Size>,
    },
    /// An optimistic write, with another call between the watch and the commit.
    Watch {
        key: Name,
        meanwhile: Option<Call>,
        size: Size,
    },
}

#[derive(Arbitrary, Clone, Debug)]
pub enum Call {
    Get(Name),
    GetMany([Name; 3]),
    Insert(Name, Size),
    InsertWithTtl(Name, Size, Span),
    InsertIfAbsent(Name, Size),
    InsertMany([(Name, Size); 4]),
    /// An `update` that keeps the deadline, or removes the key if there is no size.
    Update(Name, Option<Size>),
    Resize(Name, Size),
    SetTtl(Name, Option<Span>),
    Remove(Name),
    /// Steps on a key, or on its sibling where the flag is set.
    Transaction {
        key: Name,
        commit: bool,
        steps: [(bool, TransactionStep); 3],
    },
    Advance(Span),
    Sweep(Sweep),
}

#[derive(Arbitrary, Clone, Copy, Debug)]
pub enum TransactionStep {
    Get,
    Insert(Size),
    Remove,
}

/// Calls on more than a few keys. They are slow, and most empty the cache, so they are rarer.
#[derive(Arbitrary, Clone, Debug)]
pub enum Sweep {
    InvalidateTagOf(Name),
    RetainOdd,
    Clear,
    Scan(u8),
    Maintain,
    SetBounds(Bounds),
}
