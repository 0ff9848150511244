//! A set of slots.

use std::{fmt, ops::RangeInclusive, sync::Arc};

use slotwise_core::{Error, ErrorKind, Result, Slot};

use super::{END, SlotMap, Span, slot};

/// An immutable set of slots that is cheap to clone. It prints as Redis does: `0-5460 7000`.
///
/// Make one from a [`Slot`], with [`range`](Self::range), or by collecting slots.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct SlotSet(Arc<[Span]>);

impl SlotSet {
    /// Every slot.
    pub fn all() -> Self {
        Self::from_spans(std::iter::once(0..END))
    }

    /// The slots with these numbers. It is an error if they run backwards or past 16383.
    pub fn range(numbers: RangeInclusive<u16>) -> Result<Self> {
        let (first, last) = (Slot::new(*numbers.start())?, Slot::new(*numbers.end())?);
        if first > last {
            let message = format!("the slot range {first}-{last} runs backwards");
            return Err(Error::new(ErrorKind::InvalidArgument, message));
        }
        Ok(Self::from_spans(std::iter::once(first.index()..last.index() + 1)))
    }

    /// How many slots it holds.
    pub fn len(&self) -> usize {
        self.0.iter().map(|span| span.len()).sum()
    }

    /// Whether it holds no slot.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether it holds this slot.
    pub fn contains(&self, slot: Slot) -> bool {
        let next = self.0.partition_point(|span| span.end <= slot.index());
        self.0.get(next).is_some_and(|span| span.contains(&slot.index()))
    }

    /// Its slots, in order.
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = Slot> + Clone + '_ {
        self.0.iter().cloned().flatten().map(slot)
    }

    /// Its runs of consecutive slots, in order.
    pub fn ranges(&self) -> impl Iterator<Item = RangeInclusive<Slot>> + '_ {
        self.0.iter().map(|span| slot(span.start)..=slot(span.end - 1))
    }

    /// The slots that are in either set.
    pub fn union(&self, other: &Self) -> Self {
        self.with(other, true)
    }

    /// The slots of this set that are not in `other`.
    pub fn difference(&self, other: &Self) -> Self {
        self.with(other, false)
    }

    /// The slots that are in both sets.
    pub fn intersection(&self, other: &Self) -> Self {
        self.difference(&self.difference(other))
    }

    /// Goes through the slots in order, several at a time. `step` gets the rest of a range, and
    /// returns the last slot that it has dealt with, which may lie beyond that range.
    pub(crate) fn in_steps(&self, mut step: impl FnMut(RangeInclusive<Slot>) -> Slot) {
        let mut next = 0;
        for &Span { start, end } in self.0.iter() {
            next = next.max(start);
            while next < end {
                next = step(slot(next)..=slot(end - 1)).index() + 1;
            }
        }
    }

    fn with(&self, other: &Self, member: bool) -> Self {
        let mut members = SlotMap::new(false);
        members.update(self, |_| true);
        members.update(other, |_| member);
        members.slots_where(|member| member)
    }

    /// From spans that are in order and do not overlap.
    pub(super) fn from_spans(spans: impl IntoIterator<Item = Span>) -> Self {
        let mut joined: Vec<Span> = Vec::new();
        for span in spans {
            match joined.last_mut() {
                Some(last) if last.end == span.start => last.end = span.end,
                _ => joined.push(span),
            }
        }
        Self(joined.into())
    }

    pub(super) fn spans(&self) -> &[Span] {
        &self.0
    }
}

impl From<Slot> for SlotSet {
    fn from(slot: Slot) -> Self {
        Self::from_iter([slot])
    }
}

impl From<&SlotSet> for SlotSet {
    fn from(slots: &SlotSet) -> Self {
        slots.clone()
    }
}

impl FromIterator<Slot> for SlotSet {
    fn from_iter<I: IntoIterator<Item = Slot>>(slots: I) -> Self {
        let mut numbers: Vec<u16> = slots.into_iter().map(Slot::index).collect();
        numbers.sort_unstable();
        numbers.dedup();
        Self::from_spans(numbers.into_iter().map(|number| number..number + 1))
    }
}

impl fmt::Display for SlotSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (position, span) in self.0.iter().enumerate() {
            write!(f, "{}{}", if position == 0 { "" } else { " " }, span.start)?;
            if span.len() > 1 {
                write!(f, "-{}", span.end - 1)?;
            }
        }
        Ok(())
    }
}

impl fmt::Debug for SlotSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "SlotSet({self})")
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn set_algebra_agrees_with_a_btree_set() {
        let mut rng = fastrand::Rng::with_seed(1);
        let edges = || (0..12).chain(END - 12..END).map(slot);
        for _ in 0..300 {
            let mut some = || edges().filter(|_| rng.bool()).collect::<BTreeSet<_>>();
            let (a, b) = (some(), some());
            let set = |model: &BTreeSet<Slot>| model.iter().copied().collect::<SlotSet>();
            assert!(set(&a).iter().eq(a.iter().copied()));
            assert_eq!(set(&a).len(), a.len());
            assert!(edges().all(|slot| set(&a).contains(slot) == a.contains(&slot)));
            assert_eq!(set(&a).union(&set(&b)), set(&(&a | &b)));
            assert_eq!(set(&a).difference(&set(&b)), set(&(&a - &b)));
            assert_eq!(set(&a).intersection(&set(&b)), set(&(&a & &b)));
        }
    }

    #[test]
    fn ranges_are_checked_and_print_as_in_redis() {
        let set = SlotSet::range(0..=5460).unwrap().union(&slot(16383).into());
        assert_eq!(set.to_string(), "0-5460 16383");
        assert!(SlotSet::range(0..=16384).is_err());
        assert!(SlotSet::range(RangeInclusive::new(9, 8)).is_err());
    }
}
