use std::{
    io::{BufRead, BufReader},
    net::{SocketAddr, TcpListener, TcpStream},
    process::{Child, Command, Stdio},
};

use test_servers::{
    redis::{self, Commands, Connection},
    wait_until,
};

use crate::program::{command, fixture, run, text};

/// `slotwise serve`, once it is ready. It is killed on drop.
struct Serving {
    process: Child,
    said: Vec<String>,
}

impl Serving {
    fn start(arguments: &[&str]) -> Option<Self> {
        Self::spawn(command().arg("serve").args(arguments))
    }

    fn spawn(command: &mut Command) -> Option<Self> {
        let mut process = command.stdout(Stdio::piped()).spawn().unwrap();
        let lines = BufReader::new(process.stdout.take().unwrap()).lines();
        let mut serving = Self { process, said: Vec::new() };
        for line in lines {
            serving.said.push(line.unwrap());
            if serving.said.last()?.starts_with("Ready") {
                return Some(serving);
            }
        }
        None
    }

    fn addresses(&self) -> Vec<SocketAddr> {
        self.said
            .iter()
            .flat_map(|line| line.split(' '))
            .filter_map(|word| word.parse().ok())
            .collect()
    }

    fn connect(&self, node: usize, login: &str) -> Connection {
        let url = format!("redis://{login}{}", self.addresses()[node]);
        redis::Client::open(url).unwrap().get_connection().unwrap()
    }
}

impl Drop for Serving {
    fn drop(&mut self) {
        _ = self.process.kill();
        _ = self.process.wait();
    }
}

fn free_port() -> u16 {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}

#[test]
fn nodes_listen_on_consecutive_ports() {
    // The ports after a free one may be taken.
    let attempt = |_| {
        let port = free_port();
        Some((
            port,
            Serving::start(&["--port", &port.to_string(), "--shards", "2", "--replicas", "1"])?,
        ))
    };
    let (first, serving) = (0..20).find_map(attempt).unwrap();
    let mut ports: Vec<_> = serving.addresses().iter().map(SocketAddr::port).collect();
    ports.sort_unstable();
    assert_eq!(ports, [first, first + 1, first + 2, first + 3]);
    assert_eq!(serving.said.last().unwrap(), &format!("Ready. Try: redis-cli -c -p {first}"));
    assert_eq!(serving.connect(0, "").incr("bar", 7), Ok(7));
}

#[test]
#[cfg(unix)]
fn it_stops_cleanly_on_either_signal() {
    for signal in ["INT", "TERM"] {
        let mut serving = Serving::start(&["--port", "0"]).unwrap();
        let _open = serving.connect(0, "");
        let kill = format!("kill -{signal} {}", serving.process.id());
        assert!(Command::new("sh").args(["-c", &kill]).status().unwrap().success());
        assert_eq!(serving.process.wait().unwrap().code(), Some(0));
    }
}

#[test]
fn it_loads_a_file_first_and_keeps_to_its_password_and_bound() {
    let file = fixture("valkey-9.1.0");
    let serving = Serving::start(&[
        "--port",
        "0",
        "--shards",
        "1",
        "--load",
        &file,
        "--password",
        "pw",
        "--max-memory",
        "1MiB",
    ])
    .unwrap();
    assert!(serving.connect(0, "").get::<_, ()>("k").is_err());
    let mut connection = serving.connect(0, ":pw@");
    let size =
        |connection: &mut Connection| redis::cmd("DBSIZE").query::<usize>(connection).unwrap();
    assert_eq!(size(&mut connection), 22);
    (0..50).for_each(|key| connection.set(key, vec![0_u8; 100_000]).unwrap());
    assert!(size(&mut connection) <= 22 + 10);
}

#[test]
fn what_cannot_be_served_is_explained() {
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = taken.local_addr().unwrap().port().to_string();
    run(["serve", "--port", &port]).ends(2, &format!("127.0.0.1:{port}: the port is in use"));
    run(["serve", "--port", "0", "--bind", "0.0.0.0"]).ends(2, "set a password");
    run(["serve", "--port", "0", "--shards", "0"]).ends(2, "shard");
    run(["serve", "--port", "0", "--load", "missing.rdb"]).ends(2, "missing.rdb");
    run(["serve", "--port", "0", "--max-memory", "lots"]).ends(2, "--max-memory");
}

#[test]
#[cfg(unix)]
fn a_client_for_whom_there_is_no_descriptor_is_told_so() {
    let mut limited = Command::new("sh");
    limited
        .args(["-c", "ulimit -n 40 && exec $0 serve --port 0 --shards 1"])
        .arg(command().get_program());
    let serving = Serving::spawn(&mut limited).unwrap();
    let mut clients =
        Vec::from_iter((0..40).map(|_| TcpStream::connect(serving.addresses()[0]).unwrap()));
    let refusal = std::io::read_to_string(clients.pop().unwrap()).unwrap();
    assert_eq!(refusal, "-ERR max number of clients reached\r\n");
}

#[test]
fn with_a_folder_it_restarts_as_itself_after_a_kill() {
    let parent = tempfile::tempdir().unwrap();
    let [folder, copy] = ["data", "copy.rdb"].map(|name| text(parent.path().join(name)));
    let id = |it: &mut Connection| redis::cmd("CLUSTER").arg("MYID").query::<String>(it).unwrap();
    for _ in 0..2 {
        run(["serve", "--port", "0", "--shards", "1", "--dir", &folder, "--load", &copy])
            .ends(2, "copy.rdb");
    }
    let serving = Serving::start(&["--port", "0", "--shards", "1", "--dir", &folder]).unwrap();
    let mut first = serving.connect(0, "");
    assert_eq!((first.rpush("list", &[1, 2, 3]), first.set("revoked", 1)), (Ok(3), Ok(())));
    redis::cmd("BGREWRITEAOF").exec(&mut first).unwrap();
    wait_until("it has rewritten its log", || {
        let info: String = redis::cmd("INFO").query(&mut first).unwrap();
        info.contains("aof_rewrite_in_progress:0") && !info.contains("aof_rewrites:0")
    });
    assert_eq!((first.lpop("list", None), first.del("revoked")), (Ok(1), Ok(1)));
    let first_id = id(&mut first);
    run(["inspect", &folder]).ends(2, "in use");
    drop(serving);

    run(["serve", "--port", "0", "--shards", "2", "--dir", &folder]).ends(2, "leave --shards out");
    run(["inspect", &folder]).ends(0, "list");
    run(["copy", &folder, &copy]).ends(0, "1 copied");
    run(["serve", "--port", "0", "--dir", &folder, "--load", &copy]).ends(2, "would bring back");
    for source in [&["--dir", &folder][..], &["--shards", "1", "--load", &copy]] {
        let serving = Serving::start(&[&["--port", "0"], source].concat()).unwrap();
        let mut next = serving.connect(0, "");
        assert_eq!(
            (next.lrange("list", 0, -1), next.exists("revoked")),
            (Ok(vec![2, 3]), Ok(false))
        );
        if source[0] == "--dir" {
            assert_eq!(id(&mut next), first_id);
            assert!(redis::cmd("SHUTDOWN").arg("SAVE").exec(&mut next).is_err());
        }
    }
}

#[test]
fn it_takes_users_an_announced_host_and_the_libraries_of_a_file() {
    let folder = tempfile::tempdir().unwrap();
    let [users, file] = ["users.acl", "in.rdb"].map(|name| text(folder.path().join(name)));
    std::fs::write(&users, "user default off\nuser app on >secret ~* +@all").unwrap();
    let mut writer = slotwise_redis::rdb::Writer::seekable(std::fs::File::create(&file).unwrap());
    writer
        .push_library(b"#!lua name=l\nredis.register_function('f', function() return 7 end)")
        .unwrap();
    writer.finish().unwrap();
    let serving = Serving::start(&[
        "--port",
        "0",
        "--aclfile",
        &users,
        "--load",
        &file,
        "--announce-host",
        "cache.test",
    ])
    .unwrap();
    let mut app = serving.connect(0, "app:secret@");
    assert_eq!(redis::cmd("FCALL").arg(("f", 0)).query::<u8>(&mut app).unwrap(), 7);
    assert!(app.get::<_, ()>("foo").unwrap_err().to_string().contains("cache.test:"));
    assert!(serving.connect(0, "").get::<_, ()>("bar").is_err());
}
