//! The in-process network between nodes, with seeded faults.

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    ops::RangeInclusive,
};

use crate::{NodeId, gossip::Millis};

#[derive(Debug)]
pub(crate) struct Envelope<M> {
    pub from: NodeId,
    pub to: NodeId,
    pub message: M,
}

/// Carries messages. Like TCP, a link keeps its messages in order, however they are delayed.
#[derive(Debug)]
pub(crate) struct Bus<M> {
    /// Messages that are due now. Without delays, there are no others.
    due: VecDeque<Envelope<M>>,
    /// By arrival time, then by the order of sending.
    delayed: BTreeMap<(Millis, u64), Envelope<M>>,
    /// The latest arrival time on each link that has had a delayed message.
    busy_until: BTreeMap<(NodeId, NodeId), Millis>,
    /// Pairs of nodes that cannot reach each other, the smaller id first.
    cut: BTreeSet<(NodeId, NodeId)>,
    delay: RangeInclusive<Millis>,
    loss: f64,
    sent: u64,
    rng: fastrand::Rng,
}

impl<M> Bus<M> {
    pub fn new(seed: u64) -> Self {
        Self {
            due: VecDeque::new(),
            delayed: BTreeMap::new(),
            busy_until: BTreeMap::new(),
            cut: BTreeSet::new(),
            delay: 0..=0,
            loss: 0.0,
            sent: 0,
            rng: fastrand::Rng::with_seed(seed),
        }
    }

    pub fn send(&mut self, now: Millis, from: NodeId, to: NodeId, message: M) {
        self.sent += 1;
        if !self.connects(from, to) || (self.loss > 0.0 && self.rng.f64() < self.loss) {
            return;
        }
        let envelope = Envelope { from, to, message };
        if *self.delay.end() == 0 && self.delayed.is_empty() {
            return self.due.push_back(envelope);
        }
        let arrival = self.busy_until.entry((from, to)).or_default();
        *arrival = (now + self.rng.u64(self.delay.clone())).max(*arrival);
        self.delayed.insert((*arrival, self.sent), envelope);
    }

    /// The next message that has arrived by `now`. One whose link was cut on its way is lost.
    pub fn receive(&mut self, now: Millis) -> Option<Envelope<M>> {
        loop {
            let envelope = match self.due.pop_front() {
                Some(envelope) => envelope,
                None => self.delayed.first_entry().filter(|next| next.key().0 <= now)?.remove(),
            };
            if self.connects(envelope.from, envelope.to) {
                return Some(envelope);
            }
        }
    }

    /// When the next delayed message arrives.
    pub fn next_arrival(&self) -> Option<Millis> {
        self.delayed.first_key_value().map(|(key, _)| key.0)
    }

    pub fn connects(&self, a: NodeId, b: NodeId) -> bool {
        !self.cut.contains(&(a.min(b), a.max(b)))
    }

    pub fn cut(&mut self, a: NodeId, b: NodeId) {
        if a != b {
            self.cut.insert((a.min(b), a.max(b)));
        }
    }

    pub fn set_delay(&mut self, delay: RangeInclusive<Millis>) {
        self.delay = delay;
    }

    pub fn set_loss(&mut self, loss: f64) {
        self.loss = loss;
    }

    /// Ends every partition, delay and loss. Messages on their way arrive when they would have.
    pub fn heal(&mut self) {
        self.cut.clear();
        (self.delay, self.loss) = (0..=0, 0.0);
    }

    /// Loses what is on its way to or from a node, as the end of its process does.
    pub fn disconnect(&mut self, node: NodeId) {
        let spared = |envelope: &Envelope<M>| envelope.from != node && envelope.to != node;
        self.due.retain(spared);
        self.delayed.retain(|_, envelope| spared(envelope));
        self.busy_until.retain(|link, _| link.0 != node && link.1 != node);
    }

    /// How many messages have been sent, lost ones included.
    pub fn sent(&self) -> u64 {
        self.sent
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn nodes() -> [NodeId; 3] {
        [0, 1, 2].map(|index| NodeId::new(0, index))
    }

    fn arrived(bus: &mut Bus<u32>, now: Millis) -> Vec<u32> {
        std::iter::from_fn(|| bus.receive(now)).map(|envelope| envelope.message).collect()
    }

    #[test]
    fn a_link_keeps_its_order_through_delays_and_healing() {
        let ([a, b, _], mut bus) = (nodes(), Bus::new(1));
        bus.set_delay(10..=50);
        (0..20).for_each(|n| bus.send(0, a, b, n));
        bus.heal();
        bus.send(0, a, b, 20);
        assert_eq!(arrived(&mut bus, 9), []);
        assert_eq!(arrived(&mut bus, 50), Vec::from_iter(0..=20));
    }

    #[test]
    fn a_cut_loses_messages_both_ways_even_in_flight() {
        let ([a, b, c], mut bus) = (nodes(), Bus::new(1));
        bus.send(0, a, b, 1);
        bus.cut(b, a);
        bus.send(0, b, a, 2);
        bus.send(0, a, c, 3);
        assert_eq!(arrived(&mut bus, 0), [3]);
    }

    #[test]
    fn the_seed_decides_which_messages_are_lost() {
        let run = |seed| {
            let ([a, b, _], mut bus) = (nodes(), Bus::new(seed));
            bus.set_loss(0.25);
            (0..1000).for_each(|n| bus.send(0, a, b, n));
            arrived(&mut bus, 0)
        };
        assert!((700..800).contains(&run(1).len()));
        assert_eq!(run(1), run(1));
        assert_ne!(run(1), run(2));
    }
}
