//! What `Cache` and `Client` must agree on. Each case is written once, and runs on every [`Kind`].

/// Makes a test of each case for each kind, which keeps its slots in this process.
macro_rules! on_local_slots {
    ($($case:ident),* $(,)?) => {
        $(mod $case {
            local_tests!($case);
        })*
    };
}

/// As `on_local_slots`, for cases that hold wherever the slots are.
macro_rules! on_any_slots {
    ($($case:ident),* $(,)?) => {
        $(mod $case {
            local_tests!($case);
            test!(
                #[cfg(feature = "remote")]
                #[ignore = "needs redis-server"]
                $case, remote_client, RemoteClient
            );
            test!(
                #[cfg(feature = "remote")]
                #[ignore = "needs redis-server"]
                $case, service, Service
            );
        })*

        /// The cases share one cluster, which needs seconds to start.
        #[test]
        #[cfg(feature = "remote")]
        #[ignore = "needs redis-server"]
        fn on_a_real_cluster() -> slotwise::Result<()> {
            use crate::conformance::{Kind, Setup};
            let servers = test_servers::Cluster::start(3);
            let url = Some(servers.nodes[0].url());
            $(
                println!(stringify!($case));
                for kind in [Kind::RemoteClient, Kind::Service] {
                    $case(Setup { url: url.clone(), ..Setup::new(kind) })?;
                    servers.nodes.iter().for_each(|node| node.run("FLUSHALL"));
                }
            )*
            Ok(())
        }
    };
}

macro_rules! local_tests {
    ($case:ident) => {
        test!($case, cache, Cache);
        test!($case, client, Client);
        test!($case, resharded_client, ReshardedClient);
        test!($case, logged_cache, LoggedCache);
        test!($case, logged_client, LoggedClient);
    };
}

macro_rules! test {
    ($(#[$attribute:meta])* $case:ident, $name:ident, $kind:ident) => {
        #[test]
        $(#[$attribute])*
        fn $name() -> slotwise::Result<()> {
            use crate::conformance::{Kind, Setup};
            super::$case(Setup::new(Kind::$kind))
        }
    };
}

mod calls;
mod deadlines;
mod events;
mod invalidation;
mod keys;
mod loaders;
mod resharder;
mod scans;
mod stored;
mod subject;
mod tags;
mod transactions;

use slotwise::{ErrorKind, Result};
use subject::{Kind, Setup, Subject};

fn failure<T>(result: Result<T>) -> Option<ErrorKind> {
    result.err().map(|error| error.kind())
}

fn sorted(keys: Vec<Vec<u8>>) -> Vec<String> {
    let mut keys: Vec<_> = keys.into_iter().map(|key| String::from_utf8(key).unwrap()).collect();
    keys.sort();
    keys
}
