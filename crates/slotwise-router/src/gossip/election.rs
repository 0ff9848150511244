//! How a replica replaces its master, and how masters vote.

use super::{
    Epoch, Gossip, Millis,
    message::{Body, Header},
};
use crate::{ClusterEventKind, Health, NodeId};

const BASE_DELAY: Millis = 500;
const DELAY_PER_RANK: Millis = 1000;
/// Redis's `repl-ping-replica-period`, which is part of the age a replica's data may have.
const REPLICA_PING_PERIOD: Millis = 10_000;

#[derive(Debug)]
pub(super) enum Election {
    /// Waiting for better replicas to go first.
    Scheduled {
        since: Millis,
        jitter: Millis,
        is_retry: bool,
    },
    Running {
        since: Millis,
        epoch: Epoch,
        manual: bool,
        votes: Vec<NodeId>,
    },
}

impl Gossip {
    pub(super) fn stand_if_due(&mut self, now: Millis) {
        if self.is_master() {
            return;
        }
        if self.manual_failover_is_ready() {
            if !matches!(self.election, Some(Election::Running { manual: true, .. })) {
                self.stand(now, true);
            }
            return;
        }
        let is_retry = match self.election {
            Some(Election::Running { since, .. }) if now - since <= 2 * self.vote_window() => {
                return;
            }
            Some(Election::Running { .. }) => true,
            _ => false,
        };
        if !self.may_replace_master(now) {
            self.election = None;
            return;
        }
        if is_retry || self.election.is_none() {
            let jitter = self.rng.u64(..BASE_DELAY);
            self.election = Some(Election::Scheduled { since: now, jitter, is_retry });
        }
        if let Some(Election::Scheduled { since, jitter, is_retry }) = self.election
            && now - since >= self.delay(jitter, is_retry)
        {
            self.stand(now, false);
        }
    }

    fn may_replace_master(&self, now: Millis) -> bool {
        let Some(master) = self.peers.get(self.master_epoch.master) else { return false };
        let (timeout, factor) = (self.rules.node_timeout, self.rules.replica_validity_factor);
        let max_age = timeout + REPLICA_PING_PERIOD + timeout * Millis::from(factor);
        // Data of any age is better than that of a master that came back empty.
        let is_fresh = factor == 0 || now - self.fed_at <= max_age || !master.has_data;
        master.health == Health::Failed && self.has_data && is_fresh
    }

    /// The best replica goes at once. Where several shards have failed, they go one after another, so that
    /// their candidates do not split the votes of one epoch.
    fn delay(&self, jitter: Millis, is_retry: bool) -> Millis {
        let rivals = self.peers.iter().filter(|peer| {
            peer.shard == self.shard && peer.has_data && peer.health == Health::Online
        });
        let rank = rivals.filter(|peer| (peer.offset, self.me) > (self.offset, peer.id)).count();
        let earlier = self.layout.voters().take_while(|&(shard, _)| shard < self.shard);
        let place = earlier.filter(|&(_, master)| self.health_of(master) != Health::Online).count();
        let wait = if rank == 0 && !is_retry { 0 } else { BASE_DELAY + jitter };
        wait + DELAY_PER_RANK * rank as Millis + BASE_DELAY * place as Millis
    }

    fn vote_window(&self) -> Millis {
        (2 * self.rules.node_timeout).max(2000)
    }

    fn stand(&mut self, now: Millis, manual: bool) {
        self.current_epoch += 1;
        let epoch = self.current_epoch;
        self.election = Some(Election::Running { since: now, epoch, manual, votes: Vec::new() });
        self.report(ClusterEventKind::Stood { epoch });
        self.broadcast(&Body::RequestVote { epoch, manual });
    }

    /// Asks again, since a request can be lost, or can overtake the news that the master failed.
    pub(super) fn repeat_vote_requests(&mut self, now: Millis) {
        if let Some(Election::Running { since, epoch, manual, ref votes }) = self.election
            && now - since <= self.vote_window()
        {
            let voters = self.layout.voters().map(|(_, voter)| voter);
            for voter in voters.filter(|voter| !votes.contains(voter)).collect::<Vec<_>>() {
                self.send(voter, Body::RequestVote { epoch, manual });
            }
        }
    }

    /// Gives no more votes as this master. It has been replaced, though it goes on serving until
    /// it hears of that. With two voters for one shard, two majorities need not meet.
    pub fn abstain(&mut self) {
        self.abstains_in = Some(self.master_epoch);
    }

    /// The epoch of this node's last vote, or 0.
    pub fn last_vote_epoch(&self) -> Epoch {
        self.last_vote.map_or(0, |(epoch, _)| epoch)
    }

    /// Gives no vote in this epoch or an earlier one, where its shard may have voted already.
    pub fn abstain_through(&mut self, epoch: Epoch) {
        if epoch > self.last_vote_epoch() {
            self.last_vote = Some((epoch, self.me));
        }
    }

    /// Grants a vote or stays silent.
    pub(super) fn consider_vote(&mut self, now: Millis, from: &Header, epoch: Epoch, manual: bool) {
        let (candidate, master) = (from.sender, from.master_epoch.master);
        if self.last_vote == Some((epoch, candidate)) {
            return self.send(candidate, Body::Vote { epoch });
        }
        let has_voted_in_epoch = self.last_vote.is_some_and(|(voted, _)| voted >= epoch);
        let is_outdated =
            self.layout.has_outgrown(from.shard, &from.slots, from.master_epoch.epoch);
        let voted_against = self.peers.get(master).and_then(|peer| peer.voted_against_at);
        let has_backed_rival =
            voted_against.is_some_and(|at| now - at < 2 * self.rules.node_timeout);
        let is_wanted = manual || (self.health_of(master) == Health::Failed && !has_backed_rival);
        let is_voter = self.layout.is_voter(self.me, self.shard)
            && self.abstains_in != Some(self.master_epoch);
        if !is_voter
            || epoch < self.current_epoch
            || has_voted_in_epoch
            || is_outdated
            || !is_wanted
        {
            return;
        }
        self.last_vote = Some((epoch, candidate));
        if let Some(peer) = self.peers.get_mut(master) {
            peer.voted_against_at = Some(now);
        }
        self.report(ClusterEventKind::Voted { candidate, epoch });
        self.send(candidate, Body::Vote { epoch });
    }

    pub(super) fn count_vote(&mut self, now: Millis, from: &Header, voted_in: Epoch) {
        let window = self.vote_window();
        if let Some(Election::Running { since, epoch, manual, votes }) = &mut self.election
            && *epoch == voted_in
            && now - *since <= window
            && (!*manual || self.manual.as_ref().is_some_and(|manual| now < manual.deadline))
            && self.layout.is_voter(from.sender, from.shard)
            && !votes.contains(&from.sender)
        {
            votes.push(from.sender);
            if votes.len() >= self.layout.quorum() {
                self.promote(now, voted_in);
            }
        }
    }

    pub(super) fn promote(&mut self, now: Millis, epoch: Epoch) {
        self.has_data = true;
        // Its shard's vote in this epoch may have been cast by the master it replaces.
        self.last_vote = Some((epoch, self.me));
        self.take_epoch(now, epoch);
        self.report(ClusterEventKind::Promoted { epoch });
        self.announce();
    }
}
