use std::cmp::Ordering;
use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use super::members::Members;
use super::ranked::Ranked;
use super::{ALLOCATION, shown};

/// The score of a member of a [`SortedSet`]: any `f64` but NaN.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Score(f64);

impl Score {
    /// The score of this number, unless it is NaN.
    pub fn new(number: f64) -> Option<Self> {
        (!number.is_nan()).then_some(Self(number))
    }

    /// The number.
    pub fn get(self) -> f64 {
        self.0
    }
}

impl From<i32> for Score {
    fn from(number: i32) -> Self {
        Self(number.into())
    }
}

impl From<Score> for f64 {
    fn from(score: Score) -> Self {
        score.0
    }
}

impl fmt::Display for Score {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl Eq for Score {}

impl Ord for Score {
    fn cmp(&self, other: &Self) -> Ordering {
        // Not `total_cmp`: to Redis, -0 and 0 are the same score.
        self.0.partial_cmp(&other.0).unwrap_or(Ordering::Equal)
    }
}

impl PartialOrd for Score {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

/// A Redis sorted set: distinct members, ordered by score and then by their bytes.
#[derive(Clone, Default)]
pub struct SortedSet(Box<Indexes>);

type Entry = (Score, Arc<[u8]>);

#[derive(Clone, Debug, Default)]
struct Indexes {
    scores: Members<Arc<[u8]>, Score>,
    order: Ranked<Entry>,
}

impl SortedSet {
    /// An empty sorted set.
    pub fn new() -> Self {
        Self::default()
    }

    /// The number of members.
    pub fn len(&self) -> usize {
        self.0.scores.len()
    }

    /// Whether there are no members.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The score of a member.
    pub fn score(&self, member: impl AsRef<[u8]>) -> Option<Score> {
        self.0.scores.get(member.as_ref()).map(|(_, score)| *score)
    }

    /// How many members come before this one.
    pub fn rank(&self, member: impl AsRef<[u8]>) -> Option<usize> {
        let member = member.as_ref();
        let place = (self.score(member)?, member);
        Some(self.partition_point(|member, score| (score, member) < place))
    }

    /// Adds a member or changes its score, and returns the score it had.
    pub fn insert(&mut self, member: impl AsRef<[u8]>, score: impl Into<Score>) -> Option<Score> {
        let (member, score) = (member.as_ref(), score.into());
        let Indexes { scores, order } = &mut *self.0;
        let member = match scores.get(member) {
            Some((member, old)) => {
                order.remove(&(*old, member.clone()));
                member.clone()
            }
            None => member.into(),
        };
        order.insert((score, member.clone()));
        scores.insert(member, score)
    }

    /// Removes a member, and returns the score it had.
    pub fn remove(&mut self, member: impl AsRef<[u8]>) -> Option<Score> {
        let (member, score) = self.0.scores.remove(member.as_ref())?;
        self.0.order.remove(&(score, member));
        Some(score)
    }

    /// Every member with its score, lowest first.
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = (&[u8], Score)> + ExactSizeIterator {
        self.range(0..self.len())
    }

    /// The members of these ranks, lowest first. Ranks past the end are left out.
    pub fn range(
        &self,
        ranks: Range<usize>,
    ) -> impl DoubleEndedIterator<Item = (&[u8], Score)> + ExactSizeIterator {
        (ranks.start..ranks.end.min(self.len())).map(|rank| {
            let (score, member) = self.0.order.get(rank).expect("both indexes hold every member");
            (&**member, *score)
        })
    }

    pub(crate) fn remove_ranks(&mut self, ranks: Range<usize>) {
        for rank in (ranks.start..ranks.end.min(self.len())).rev() {
            if let Some((_, member)) = self.0.order.get(rank).cloned() {
                self.remove(member);
            }
        }
    }

    /// How many members come before the first for which `before` is false.
    pub(crate) fn partition_point(&self, before: impl Fn(&[u8], Score) -> bool) -> usize {
        self.0.order.partition_point(|(score, member)| before(member, *score))
    }

    /// The member at a position of the table, which is not its rank.
    pub(crate) fn at(&self, position: usize) -> Option<(&[u8], Score)> {
        self.0.scores.at(position).map(|(member, score)| (member, *score))
    }

    pub(super) fn weight(&self) -> usize {
        let reference_counts = 2 * size_of::<usize>();
        let each = Ranked::<Entry>::NODE_BYTES + ALLOCATION + reference_counts;
        self.0.scores.weight() + self.len() * each
    }
}

impl PartialEq for SortedSet {
    fn eq(&self, other: &Self) -> bool {
        self.0.scores == other.0.scores
    }
}

impl Eq for SortedSet {}

impl<M: AsRef<[u8]>, S: Into<Score>> FromIterator<(M, S)> for SortedSet {
    fn from_iter<I: IntoIterator<Item = (M, S)>>(members: I) -> Self {
        let mut sorted = Self::new();
        sorted.extend(members);
        sorted
    }
}

impl<M: AsRef<[u8]>, S: Into<Score>> Extend<(M, S)> for SortedSet {
    fn extend<I: IntoIterator<Item = (M, S)>>(&mut self, members: I) {
        for (member, score) in members {
            self.insert(member, score);
        }
    }
}

impl fmt::Debug for SortedSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map()
            .entries(self.iter().map(|(member, score)| (shown(member), score.get())))
            .finish()
    }
}
