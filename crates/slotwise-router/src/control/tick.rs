//! Time passes and messages arrive.

use std::time::{Duration, SystemTime};

use super::Control;
use crate::{NodeId, bus::Envelope, gossip::Millis, membership::Packet, node::Life};

/// How many messages wait for a node whose gossip is held. Later ones are lost, which gossip survives.
const HELD_MESSAGES: usize = 1024;

pub(super) struct Timers {
    /// The reading of the clock that the cluster's own time stands for.
    pub clock_reading: SystemTime,
    pub next_tick: Millis,
}

impl<V: Send + Sync + 'static> Control<'_, V> {
    /// Runs whatever the clock has made due.
    pub fn catch_up(&mut self) {
        let reading = self.shared.now();
        let elapsed = millis(reading.duration_since(self.timers.clock_reading).unwrap_or_default());
        self.timers.clock_reading += Duration::from_millis(elapsed);
        // Time spent replicating must not come back as ever more ticks to make up for.
        let is_real_time = self.shared.is_ticking() && self.shared.manual_clock().is_none();
        let longest = (2 * self.shared.settings.rules.tick()).max(50);
        self.run_for(if is_real_time && !self.shared.settings.is_manual {
            elapsed.min(longest)
        } else {
            elapsed
        });
    }

    /// Makes time pass, on the clock too if it is a manual one.
    pub fn advance(&mut self, by: Duration) {
        self.catch_up();
        self.shared.manual_clock().into_iter().for_each(|clock| clock.advance(by));
        self.timers.clock_reading = self.shared.now();
        self.run_for(millis(by));
    }

    /// Exchanges messages, with no time passing, until only delayed ones are left.
    pub fn settle(&mut self) {
        self.deliver();
        // Enough for a graceful failover: catch up, be elected, feed the old master.
        for _ in 0..3 {
            self.replication.offer_logs(&mut self.members);
            self.deliver();
        }
    }

    pub(super) fn settled(mut self) -> Self {
        self.settle();
        self
    }

    /// How long nothing will be due, unless someone writes.
    pub fn idle_for(&self) -> Duration {
        Duration::from_millis(self.next_due().saturating_sub(self.members.now).max(1))
    }

    fn next_due(&self) -> Millis {
        self.members.bus.next_arrival().unwrap_or(Millis::MAX).min(self.timers.next_tick)
    }

    fn run_for(&mut self, elapsed: Millis) {
        let rules = self.shared.settings.rules;
        let end = self.members.now.saturating_add(elapsed).min(Millis::MAX / 2);
        // Every timer of the protocol has run out by then, so a leap of a year costs no more.
        let longest = 100 * rules.node_timeout + 120_000;
        let first_tick =
            if self.shared.is_ticking() { end.saturating_sub(longest) } else { end + 1 };
        self.timers.next_tick = self.timers.next_tick.max(first_tick);

        self.replication.offer_logs(&mut self.members);
        self.deliver();
        while self.next_due() <= end {
            self.members.now = self.next_due().max(self.members.now);
            self.deliver();
            if self.timers.next_tick <= self.members.now {
                self.timers.next_tick = self.members.now + rules.tick();
                self.tick();
            }
        }
        self.members.now = end;
    }

    fn tick(&mut self) {
        for at in 0..self.members.list.len() {
            let node = self.members.list[at].id;
            if self.members.node(node).life() == Life::Running {
                self.members.tell(node, |gossip, now| gossip.tick(now));
            }
        }
        self.deliver();
        self.replication.offer_logs(&mut self.members);
        self.deliver();
        self.replication.count_good_replicas(&self.members);
    }

    /// Gives a node the gossip that has waited for it, and holds no more.
    pub fn release_gossip(&mut self, node: NodeId) {
        let held = self.members.held_gossip.remove(&node).unwrap_or_default();
        held.into_iter().for_each(|envelope| self.receive(envelope));
        self.settle();
    }

    /// Hands over every message that is due, and those that they cause.
    pub fn deliver(&mut self) {
        let now = self.members.now;
        while let Some(envelope) = self.members.bus.receive(now) {
            let is_gossip = matches!(envelope.message, Packet::Gossip(_));
            match self.members.held_gossip.get_mut(&envelope.to).filter(|_| is_gossip) {
                Some(held) if held.len() < HELD_MESSAGES => held.push(envelope),
                Some(_) => {}
                None => self.receive(envelope),
            }
        }
    }

    fn receive(&mut self, Envelope { from, to, message }: Envelope<Packet>) {
        let node = self.members.node(to);
        let life = if node.id() == to { node.life() } else { Life::Killed };
        match (life, message) {
            (Life::Paused, _) | (Life::Killed, Packet::Reset) => {}
            (Life::Killed, _) => self.members.send(to, from, Packet::Reset),
            (_, Packet::Gossip(message)) => {
                self.members.tell(to, |it, now| it.receive(now, message))
            }
            (_, Packet::Reset) => self.members.tell(to, |gossip, now| gossip.link_broke(now, from)),
            (_, Packet::Offer(position)) => {
                self.replication.accept_offer(&mut self.members, from, to, position)
            }
            (_, Packet::Ack(position)) => {
                self.replication.accept_ack(&mut self.members, to, from, position)
            }
        }
    }
}

fn millis(duration: Duration) -> Millis {
    duration.as_millis().try_into().unwrap_or(Millis::MAX)
}
