//! One seed's cluster, from its building to its last check.

use std::{collections::BTreeMap, fmt, time::Duration};

use fastrand::Rng;
use slotwise_core::Slot;
use slotwise_router::{Client, Cluster, ClusterEvent, Life, Node, NodeId, SlotMove};

use crate::{elections::Elections, shape::Shape, writes::Group};

const ACTIONS: usize = 100;
/// In milliseconds. Messages that are on their way when the bus heals still arrive late.
pub const LONGEST_DELAY: u64 = 3000;
const GROUPS: usize = 6;

/// How often each thing has happened, to show that the checks had something to check.
pub type Tally = BTreeMap<&'static str, u64>;

pub struct World<'a> {
    pub rng: Rng,
    pub shape: Shape,
    pub cluster: Cluster<u64>,
    pub nodes: Vec<Node<u64>>,
    pub clients: Vec<Client<u64>>,
    pub groups: Vec<Group>,
    pub moves: Vec<SlotMove<u64>>,
    pub last_write: u64,
    /// The node that has taken writes to each slot in each config epoch.
    pub writers: BTreeMap<(Slot, u64), NodeId>,
    pub elections: Elections,
    pub history: Vec<ClusterEvent>,
    is_verbose: bool,
    tally: &'a mut Tally,
}

impl<'a> World<'a> {
    pub fn new(seed: u64, is_verbose: bool, tally: &'a mut Tally) -> Self {
        let mut rng = Rng::with_seed(seed);
        let shape = Shape::new(&mut rng);
        let cluster = shape.build(seed);
        let first_tag = rng.u64(..1000) * GROUPS as u64;
        let world = Self {
            nodes: cluster.nodes(),
            clients: clients_of(&cluster),
            groups: (first_tag..).take(GROUPS).map(Group::new).collect(),
            moves: Vec::new(),
            last_write: 0,
            writers: BTreeMap::new(),
            elections: Elections::default(),
            history: Vec::new(),
            rng,
            shape,
            cluster,
            is_verbose,
            tally,
        };
        world.show_topology();
        world
    }

    /// Panics if a check fails. Returns all that happened.
    pub fn run(mut self) -> Vec<ClusterEvent> {
        self.check();
        for _ in 0..ACTIONS {
            self.act();
            self.check();
        }
        self.recover();
        self.check_converged();
        self.history
    }

    pub fn pass(&mut self, millis: u64) {
        self.cluster.advance(Duration::from_millis(millis));
        self.check();
    }

    pub fn say(&self, what: fmt::Arguments<'_>) {
        if self.is_verbose {
            println!("{what}");
        }
    }

    pub fn count(&mut self, what: &'static str) {
        *self.tally.entry(what).or_default() += 1;
    }

    fn show_topology(&self) {
        if self.is_verbose {
            println!("{}", self.cluster.topology());
        }
    }

    /// Ends every fault. The nodes must then agree and serve with no more help.
    fn recover(&mut self) {
        self.say(format_args!("-- heal everything"));
        self.cluster.heal();
        for node in &self.nodes {
            match node.life() {
                Life::Killed => self.cluster.restart(node.id()).expect("a member"),
                _ => self.cluster.resume(node.id()).expect("a living member"),
            }
        }
        self.pass(LONGEST_DELAY);
        // An election or a manual failover may still be under way, so the calm must last.
        let mut calm = 0;
        for _ in 0..40 {
            self.pass(1000);
            calm = if self.is_calm() { calm + 1 } else { 0 };
            if calm == 2 {
                return self.show_topology();
            }
        }
        panic!("no recovery within 40 s:\n{}\n{}", self.cluster.check(), self.cluster.topology());
    }
}

pub fn clients_of(cluster: &Cluster<u64>) -> Vec<Client<u64>> {
    let client = |millis| cluster.client().with_max_wait(Duration::from_millis(millis));
    vec![client(0), client(0).reading_from_replicas(), client(100)]
}
