//! Several servers joined as a Redis Cluster.

use redis::{FromRedisValue, ToRedisArgs};

use crate::{Server, Setup, wait_until};

const SLOTS: usize = 16384;

/// A running cluster, killed on drop.
#[derive(Debug)]
pub struct Cluster {
    /// The masters in slot order, then one replica of each, then a second, and so on.
    pub nodes: Vec<Server>,
}

impl Cluster {
    /// Starts this many masters, with no replicas. [`Setup`] has the options.
    pub fn start(masters: usize) -> Self {
        Setup::new().cluster(masters, 0)
    }

    pub(crate) fn launch(mut setup: Setup, masters: usize, replicas_each: usize) -> Self {
        // Nodes ping each other every half timeout, so a short one also spreads news sooner.
        let defaults = [("cluster-enabled", "yes"), ("cluster-node-timeout", "3000")];
        setup.settings.splice(..0, defaults.map(|(name, value)| (name.into(), value.into())));
        let count = masters * (1 + replicas_each);
        let cluster = Self { nodes: (0..count).map(|_| setup.clone().server()).collect() };

        for (index, master) in cluster.nodes[..masters].iter().enumerate() {
            let (first, end) = (index * SLOTS / masters, (index + 1) * SLOTS / masters);
            master.run(("CLUSTER", "ADDSLOTSRANGE", first, end - 1));
            master.run(("CLUSTER", "SET-CONFIG-EPOCH", index + 1));
        }
        for (index, node) in cluster.nodes.iter().enumerate() {
            for peer in &cluster.nodes[..index] {
                node.run(("CLUSTER", "MEET", "127.0.0.1", peer.port(), peer.bus_port()));
            }
        }
        for (index, replica) in cluster.nodes.iter().enumerate().skip(masters) {
            let master = cluster.id(index % masters);
            wait_until("a replica knows its master", || {
                replica.try_query::<()>(("CLUSTER", "REPLICATE", &master)).is_ok()
            });
        }
        for replica in &cluster.nodes[masters..] {
            wait_until("a replica has synced", || {
                replica.query::<String>(("INFO", "replication")).contains("master_link_status:up")
            });
        }
        for node in &cluster.nodes {
            wait_until("every node knows the others' roles", || {
                let view: String = node.query(("CLUSTER", "NODES"));
                (view.matches("master").count(), view.matches("slave").count())
                    == (masters, count - masters)
            });
        }
        cluster.wait_until_up();
        cluster
    }

    /// Waits until every node reports `cluster_state:ok`.
    pub fn wait_until_up(&self) {
        for node in &self.nodes {
            wait_until("the cluster is up", || {
                node.query::<String>(("CLUSTER", "INFO")).contains("cluster_state:ok")
            });
        }
    }

    /// The URL of every node.
    pub fn urls(&self) -> Vec<String> {
        self.nodes.iter().map(Server::url).collect()
    }

    /// The cluster id of a node.
    pub fn id(&self, node: usize) -> String {
        self.nodes[node].query(("CLUSTER", "MYID"))
    }

    /// Runs a command on whichever node accepts it.
    #[track_caller]
    pub fn query<T: FromRedisValue>(&self, command: impl ToRedisArgs) -> T {
        let mut replies = self.nodes.iter().map(|node| node.try_query(&command));
        replies
            .find(|reply| !reply.as_ref().is_err_and(|error| error.code() == Some("MOVED")))
            .expect("some node owns the slot")
            .expect("the command succeeds")
    }

    /// How many keys the masters hold together.
    pub fn key_count(&self) -> usize {
        let is_master =
            |node: &&Server| node.query::<String>(("INFO", "replication")).contains("role:master");
        self.nodes.iter().filter(is_master).map(|node| node.query::<usize>("DBSIZE")).sum()
    }
}

#[cfg(test)]
mod tests {
    use crate::{Certificates, Setup};

    #[test]
    #[ignore = "needs redis-server"]
    fn a_secured_cluster_with_replicas_serves_every_slot() {
        let cluster = Setup::new().password("pw").tls(&Certificates::generate()).cluster(2, 1);
        for key in ["foo", "bar"] {
            cluster.query::<()>(("SET", key, 1));
        }
        assert_eq!(cluster.key_count(), 2);
        assert_eq!(cluster.nodes[0].query::<u8>(("GET", "bar")), 1);
    }
}
