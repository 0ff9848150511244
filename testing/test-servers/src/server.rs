//! One server process.

use std::{
    fs, iter,
    net::TcpListener,
    path::{Path, PathBuf},
    process::{self, Child, Command, Stdio},
    sync::atomic::{AtomicU32, Ordering::Relaxed},
    time::Duration,
};

use redis::{Connection, FromRedisValue, RedisResult, ToRedisArgs};
use tempfile::TempDir;

use crate::{Setup, wait_until};

/// A running server, killed on drop.
#[derive(Debug)]
pub struct Server {
    process: Child,
    dir: TempDir,
    setup: Setup,
    ports: Ports,
}

#[derive(Clone, Copy, Debug)]
struct Ports {
    plain: u16,
    tls: u16,
    bus: u16,
}

impl Ports {
    /// They lie below those that the system hands out, so no other test takes one while its server is down.
    fn free() -> Self {
        static TRIED: AtomicU32 = AtomicU32::new(0);
        let next = || 10_000 + (process::id() % 20 * 1000 + TRIED.fetch_add(1, Relaxed)) % 20_000;
        let [plain, tls, bus] = [(); 3].map(|()| {
            let mut ports = iter::repeat_with(|| next() as u16).take(20_000);
            ports.find(|&port| TcpListener::bind(("127.0.0.1", port)).is_ok()).expect("a free port")
        });
        Self { plain, tls, bus }
    }
}

impl Server {
    /// Starts an empty standalone server. [`Setup`] has the options.
    pub fn start() -> Self {
        Setup::new().server()
    }

    pub(crate) fn launch(setup: Setup) -> Self {
        // Another process can take a port between our choosing it and the server binding it.
        loop {
            let dir = TempDir::new().expect("a temporary directory");
            let ports = Ports::free();
            fs::write(dir.path().join("redis.conf"), configuration(&setup, ports)).unwrap();
            if let Some(file) = &setup.rdb {
                fs::write(dir.path().join("dump.rdb"), fs::read(file).unwrap()).unwrap();
            }
            let mut server =
                Self { process: spawn(&setup, dir.path()), dir, setup: setup.clone(), ports };
            if server.comes_up() {
                return server;
            }
            let log = server.log();
            assert!(log.contains("Address already in use"), "the server exited:\n{log}");
        }
    }

    /// Whether the process comes to serve, rather than exit.
    fn comes_up(&mut self) -> bool {
        let mut exited = false;
        wait_until("the server is ready", || {
            exited = self.process.try_wait().unwrap().is_some();
            exited || self.log().contains("eady to accept connections")
        });
        !exited
    }

    /// What the server has logged since it last started.
    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.dir.path().join("log")).unwrap()).into_owned()
    }

    /// The port for clients: the TLS one, if there is one.
    pub fn port(&self) -> u16 {
        if self.setup.certificates.is_some() { self.ports.tls } else { self.ports.plain }
    }

    pub(crate) fn bus_port(&self) -> u16 {
        self.ports.bus
    }

    /// `127.0.0.1:port`.
    pub fn address(&self) -> String {
        format!("127.0.0.1:{}", self.port())
    }

    /// The URL for clients, with the password.
    pub fn url(&self) -> String {
        let scheme = if self.setup.certificates.is_some() { "rediss" } else { "redis" };
        self.url_of(scheme, self.port())
    }

    fn url_of(&self, scheme: &str, port: u16) -> String {
        let login = self.setup.password.as_ref().map(|password| format!(":{password}@"));
        format!("{scheme}://{}127.0.0.1:{port}", login.unwrap_or_default())
    }

    /// A new connection, logged in.
    pub fn connect(&self) -> Connection {
        let client = redis::Client::open(self.url_of("redis", self.ports.plain)).unwrap();
        let connection = client.get_connection().expect("the server accepts connections");
        connection.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
        connection
    }

    /// Runs a command, such as `("SET", key, 1)` or `&["GET", "k"]`, on a new connection.
    pub fn try_query<T: FromRedisValue>(&self, command: impl ToRedisArgs) -> RedisResult<T> {
        redis::Cmd::new().arg(command).query(&mut self.connect())
    }

    /// As [`try_query`](Self::try_query), for a command that must succeed.
    #[track_caller]
    pub fn query<T: FromRedisValue>(&self, command: impl ToRedisArgs) -> T {
        self.try_query(command).expect("the command succeeds")
    }

    /// As [`query`](Self::query), when the reply does not matter.
    #[track_caller]
    pub fn run(&self, command: impl ToRedisArgs) {
        self.query::<redis::Value>(command);
    }

    /// Has the server write its RDB file, and returns the path.
    pub fn save(&self) -> PathBuf {
        self.run("SAVE");
        self.dir.path().join("dump.rdb")
    }

    /// The folder of its files.
    pub fn dir(&self) -> &Path {
        self.dir.path()
    }

    /// Kills the process, as a crash would.
    pub fn kill(&mut self) {
        // Both fail only if the process has gone already.
        let _ = self.process.kill();
        let _ = self.process.wait();
    }

    /// Kills the process if it runs, and starts it again on the same ports and files.
    pub fn restart(&mut self) {
        self.kill();
        self.process = spawn(&self.setup, self.dir.path());
        assert!(self.comes_up(), "the server exited:\n{}", self.log());
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.kill();
    }
}

fn spawn(setup: &Setup, dir: &Path) -> Child {
    let program = setup.program.unwrap_or("redis-server");
    let log = fs::File::create(dir.join("log")).unwrap();
    Command::new(program)
        .arg("redis.conf")
        .current_dir(dir)
        .stdin(Stdio::null())
        .stdout(log.try_clone().unwrap())
        .stderr(log)
        .spawn()
        .unwrap_or_else(|_| panic!("{program} should be on PATH"))
}

fn configuration(setup: &Setup, Ports { plain, tls, bus }: Ports) -> String {
    let mut text = format!(
        "bind 127.0.0.1\nport {plain}\ncluster-port {bus}\nsave \"\"\n\
         enable-debug-command yes\nrepl-diskless-sync-delay 0\n"
    );
    if let Some(password) = &setup.password {
        text += &format!("requirepass {password}\nmasterauth {password}\n");
    }
    if let Some(files) = &setup.certificates {
        text += &format!(
            "tls-port {tls}\ntls-cert-file {:?}\ntls-key-file {:?}\ntls-ca-cert-file {:?}\n\
             tls-auth-clients no\ntls-cluster yes\ntls-replication yes\n",
            files.certificate(),
            files.key(),
            files.authority(),
        );
    }
    for (name, value) in &setup.settings {
        text += &format!("{name} {value}\n");
    }
    text
}
