//! One loader for all processes.

use std::{
    env,
    io::{BufRead, BufReader},
    process::{Child, Command, Stdio},
    thread,
    time::{Duration, Instant},
};

use slotwise_core::{ErrorKind, Result, Update};
use slotwise_redis::remote::{Options, connect};
use slotwise_router::Client;
use test_servers::{Server, wait_until};
use tokio::task::JoinSet;

use super::{attached, info, kind, service, size};

const URL: &str = "SLOTWISE_TEST_URL";
const LEASE_TIME: Duration = Duration::from_secs(3);

fn brief(url: String) -> Options {
    Options::new(url).lease_time(LEASE_TIME)
}

/// Runs the calling test again in a process of its own, which is given the server's URL.
fn another_process(server: &Server) -> Child {
    let mut command = Command::new(env::current_exe().unwrap());
    command.args([thread::current().name().unwrap(), "--exact", "--ignored", "--nocapture"]);
    command.env(URL, server.url()).stdout(Stdio::piped()).spawn().unwrap()
}

fn wait_for_line(child: &mut Child, end: &str) {
    let mut lines = BufReader::new(child.stdout.as_mut().unwrap()).lines();
    assert!(lines.any(|line| line.unwrap().ends_with(end)), "the process never said {end}");
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn eight_processes_of_64_tasks_load_once() {
    if let Ok(url) = env::var(URL) {
        let client = service(url).into_async();
        let load = |_| {
            let client = client.clone();
            let loader = async move |client: slotwise_router::AsyncClient<u64>| {
                client.update("loads", |old| Update::Insert(old.unwrap_or(&0) + 1)).await.unwrap();
                while client.get("go").await.unwrap().is_none() {
                    tokio::task::yield_now().await;
                }
                7
            };
            async move { client.get_or_insert_with("cold", || loader(client.clone())).await.unwrap() }
        };
        let tasks: JoinSet<_> = (0..64).map(load).collect();
        while client.stats().unwrap().misses < 64 {
            tokio::task::yield_now().await;
        }
        println!("missed");
        return assert_eq!(tasks.join_all().await, [7; 64]);
    }
    let server = Server::start();
    let mut processes = [(); 8].map(|()| another_process(&server));
    processes.iter_mut().for_each(|process| wait_for_line(process, "missed"));
    attached(server.url()).insert("go", 1).unwrap();
    assert!(processes.into_iter().all(|it| it.wait_with_output().unwrap().status.success()));
    assert_eq!(attached(server.url()).get("loads").unwrap(), Some(1));
}

#[test]
#[ignore = "needs redis-server"]
fn a_slow_loader_keeps_its_lease_and_a_dead_one_loses_it() -> Result<()> {
    if let Ok(url) = env::var(URL) {
        let _guard = service(brief(url)).get_or_guard("cold")?;
        println!("loading");
        // It is killed long before.
        thread::sleep(Duration::from_secs(60));
        return Ok(());
    }
    let server = Server::start();
    let mut holder = another_process(&server);
    wait_for_line(&mut holder, "loading");
    let client = service(brief(server.url()));
    let successor = thread::spawn(move || client.get_or_insert_with("cold", || 2));
    wait_until("it has outlasted its first lease", || info(&server, "cmdstat_pexpireat") > 3);
    let lease: [String; 1] = server.query(("KEYS", "*"));
    assert!((1..=LEASE_TIME.as_millis() as u64 + 100).contains(&server.query(("PTTL", &lease))));
    assert!(!successor.is_finished());
    holder.kill()?;
    holder.wait()?;
    assert_eq!(successor.join().unwrap()?, 2);
    assert_eq!((attached(server.url()).get("cold")?, size(&server)), (Some(2), 1));
    Ok(())
}

#[test]
#[ignore = "needs redis-server"]
fn any_change_by_another_process_voids_a_load() -> Result<()> {
    type Change = fn(&Client<u64>, &str) -> Result<()>;
    let changes: [Change; 8] = [
        |it, key| it.remove(key).map(drop),
        |it, key| it.update(key, |_| Update::Remove),
        |it, key| it.transaction(&[key], |tx| tx.remove(key).map(drop)),
        |it, key| it.insert_with_ttl(key, 2, Duration::ZERO),
        |it, key| it.invalidate_prefix(&key[..2]).map(drop),
        |it, _| it.retain(|_, _| true),
        |it, _| it.clear(),
        |it, _| it.invalidate_tag("t").map(drop),
    ];
    let (server, servers) = (Server::start(), test_servers::Cluster::start(2));
    for (url, index) in
        [(server.url(), false), (server.url(), true), (servers.nodes[0].url(), false)]
    {
        let [ours, theirs] =
            [(); 2].map(|()| service(Options::new(&url).namespace("app:").index_tags(index)));
        for (key, changes) in [("{t}k", &changes[..]), ("plain", &changes[..7])] {
            for (number, change) in changes.iter().enumerate() {
                let guard = ours.get_or_guard(key)?.unwrap_err();
                change(&theirs, key)?;
                assert_eq!((guard.insert(1)?, theirs.get(key)?), (false, None), "{key} {number}");
            }
            let guard = ours.get_or_guard(key)?.unwrap_err();
            theirs.invalidate_tag("other")?;
            theirs.invalidate_prefix("other")?;
            assert!(guard.insert(1)?);
            theirs.remove(key)?;
        }
    }
    Ok(())
}

#[test]
#[ignore = "needs redis-server"]
fn a_caller_that_comes_after_a_removal_does_not_get_the_older_load() -> Result<()> {
    let server = Server::start();
    let [ours, theirs] = [(); 2].map(|()| service(server.url()));
    let guard = ours.get_or_guard("k")?.unwrap_err();
    theirs.remove("k")?;
    let (late, misses) = (ours.clone(), ours.stats()?.misses);
    let late = thread::spawn(move || late.get_or_insert_with("k", || 2));
    wait_until("it has missed", || ours.stats().unwrap().misses > misses);
    guard.insert(1)?;
    assert_eq!((late.join().unwrap()?, theirs.get("k")?), (2, Some(2)));
    Ok(())
}

#[test]
#[ignore = "needs redis-server"]
fn a_load_that_ends_with_nothing_frees_its_lease_at_once() -> Result<()> {
    let server = Server::start();
    let long = Options::new(server.url()).lease_time(Duration::from_secs(120));
    let ([ours, theirs], start) = ([(); 2].map(|()| service(long.clone())), Instant::now());
    drop(ours.get_or_guard("k")?);
    assert!(theirs.try_get_or_insert_with("k", || Err("down"))?.is_err());
    assert_eq!(ours.optionally_get_or_insert_with("k", || None)?, None);
    assert_eq!(theirs.get_or_insert_with("k", || 1)?, 1);
    assert!(start.elapsed() < Duration::from_secs(120));
    Ok(())
}

#[test]
#[ignore = "needs redis-server"]
fn a_batch_loads_what_is_free_before_it_waits() -> Result<()> {
    let server = Server::start();
    let [ours, theirs] = [(); 2].map(|()| service(server.url()));
    let mut guard = theirs.get_or_guard("b")?.err();
    let found = ours.try_get_many_or_insert_with(&["a", "b", "c", "a"], |missing| {
        assert_eq!(missing, [&"a", &"c"]);
        guard.take().unwrap().insert(2).map(|_| [("a", 1), ("c", 3)])
    });
    assert_eq!(found?.unwrap(), [1, 2, 3, 1].map(Some));
    Ok(())
}

#[test]
#[ignore = "needs redis-server"]
fn a_lease_is_in_no_listing() -> Result<()> {
    let server = Server::start();
    for namespace in ["app:", ""] {
        let options = Options::new(server.url()).namespace(namespace);
        let client = service(options.clone());
        let _guard = client.get_or_guard("{t}k")?;
        assert_eq!(
            (client.len()?, client.iter().count(), client.keys_of_tag("t")?.len()),
            (0, 0, 0)
        );
        // So a process that knows nothing of leases does not meet one either.
        assert!(server.query::<Vec<String>>(("KEYS", "app:*")).is_empty() && size(&server) > 0);
    }
    server.run(("ACL", "SETUSER", "app", "on", ">pw", "~app:*", "+@all"));
    let confined = Options::new(server.url()).user("app").password("pw").namespace("app:");
    assert_eq!(kind(connect::<u64>(confined.clone())), ErrorKind::Denied);
    server.run(("ACL", "SETUSER", "app", "~__slotwise:*}app:*"));
    assert_eq!(service(confined).get_or_insert_with("k", || 1)?, 1);
    Ok(())
}

#[test]
#[ignore = "needs redis-server"]
fn an_absence_is_not_shared_once_another_process_has_changed_the_key() -> Result<()> {
    let server = Server::start();
    let (client, other) = (service(server.url()), service(server.url()));
    thread::scope(|scope| {
        let mut late = None;
        let early = client.optionally_get_or_insert_with("row", || {
            other.remove("row").unwrap();
            late = Some(scope.spawn(|| client.optionally_get_or_insert_with("row", || Some(7))));
            wait_until("the second caller has missed", || client.stats().unwrap().misses == 2);
            None
        })?;
        assert_eq!((early, late.unwrap().join().unwrap()?), (None, Some(7)));
        Ok(())
    })
}

#[test]
#[ignore = "needs redis-server"]
fn a_loader_does_not_wait_for_a_refresh_whose_value_is_gone() -> Result<()> {
    let server = Server::start();
    let builder = slotwise_router::Cluster::<u64>::builder().refresh_after(Duration::ZERO);
    let client = builder.connect(Options::new(server.url()).near_cache(0))?;
    client.insert("k", 1)?;
    let (_, refresh) = client.get_or_refresh("k")?.unwrap();
    server.run(("DEL", "k"));
    assert!(refresh.is_some());
    assert_eq!(client.get_or_insert_with("k", || 2)?, 2);
    Ok(())
}
