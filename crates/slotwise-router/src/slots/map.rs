//! A value for every slot.

use slotwise_core::Slot;

use super::{END, SlotSet, Span};

/// A value for every slot, kept as runs of equal values.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct SlotMap<T> {
    /// Each run's end and value. Neighbours differ, and the last one ends at [`END`].
    runs: Vec<(u16, T)>,
}

impl<T: Copy + Eq> SlotMap<T> {
    pub fn new(value: T) -> Self {
        Self { runs: vec![(END, value)] }
    }

    pub fn get(&self, slot: Slot) -> T {
        self.runs[self.run_of(slot.index())].1
    }

    /// The value of every run.
    pub fn values(&self) -> impl Iterator<Item = T> {
        self.runs.iter().map(|run| run.1)
    }

    /// The value of every run that holds one of `slots`.
    pub fn values_in(&self, slots: &SlotSet) -> impl Iterator<Item = T> {
        let runs = |span: &Span| &self.runs[self.run_of(span.start)..=self.run_of(span.end - 1)];
        slots.spans().iter().flat_map(runs).map(|run| run.1)
    }

    pub fn slots_where(&self, wanted: impl Fn(T) -> bool) -> SlotSet {
        let starts = std::iter::once(0).chain(self.runs.iter().map(|run| run.0));
        let runs = starts.zip(&self.runs).filter(|(_, run)| wanted(run.1));
        SlotSet::from_spans(runs.map(|(start, run)| start..run.0))
    }

    /// Replaces the value of each of `slots` by `change` of it.
    pub fn update(&mut self, slots: &SlotSet, change: impl Fn(T) -> T) {
        let mut spans = slots.spans().iter().peekable();
        let mut runs: Vec<(u16, T)> = Vec::with_capacity(self.runs.len() + 2);
        let mut at = 0;
        for &(run_end, value) in &self.runs {
            while at < run_end {
                spans.next_if(|span| span.end <= at);
                let (end, value) = match spans.peek() {
                    Some(span) if span.start <= at => (span.end, change(value)),
                    Some(span) => (span.start, value),
                    None => (END, value),
                };
                at = end.min(run_end);
                match runs.last_mut() {
                    Some(last) if last.1 == value => last.0 = at,
                    _ => runs.push((at, value)),
                }
            }
        }
        self.runs = runs;
    }

    fn run_of(&self, index: u16) -> usize {
        self.runs.partition_point(|run| run.0 <= index)
    }
}
