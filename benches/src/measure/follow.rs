//! `slotwise copy --follow` between two real servers.

use std::{
    env,
    io::{BufRead, BufReader},
    process::{Child, Command, Stdio},
    thread,
    time::{Duration, Instant},
};

use test_servers::{Server, redis};

use crate::{
    Result,
    options::Options,
    table::{Table, three_digits},
    timing::median,
};

const KEYS: usize = 500_000;
/// Writes come in bursts, this many times a second.
const BURSTS: u32 = 200;
const SECONDS: u32 = 3;

const ROWS: [&str; 6] = [
    "copy from a file, thousand keys a second",
    "full sync, thousand keys a second",
    "50,000 writes a second: reached, in thousands",
    "50,000 writes a second: lag at p99, ms",
    "100,000 writes a second: reached, in thousands",
    "100,000 writes a second: lag at p99, ms",
];

struct Following(Child);

impl Drop for Following {
    fn drop(&mut self) {
        _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

pub fn run(options: &Options) -> Result {
    let rounds = (0..options.rounds.get()).map(|_| round()).collect::<Result<Vec<_>>>()?;
    let table =
        Table::start(&format!("Following a server with {KEYS} small keys"), ["median".into()]);
    for (row, label) in ROWS.into_iter().enumerate() {
        table.row(label, [three_digits(median(rounds.iter().map(|it| it[row]).collect()))]);
    }
    Ok(())
}

fn round() -> Result<Vec<f64>> {
    let (from, to, program) =
        (Server::start(), Server::start(), env::current_exe()?.with_file_name("slotwise"));
    from.run(("DEBUG", "POPULATE", KEYS));
    let (file, rate) =
        (from.save(), |start: Instant| KEYS as f64 / 1e3 / start.elapsed().as_secs_f64());
    let start = Instant::now();
    Command::new(&program).arg("copy").arg(file).arg(to.url()).output()?;
    let mut figures = vec![rate(start)];
    assert_eq!(to.query::<usize>("DBSIZE"), KEYS);
    to.run("FLUSHALL");

    let start = Instant::now();
    let mut following = Following(
        Command::new(&program)
            .args(["copy", &from.url(), &to.url(), "--follow"])
            .stderr(Stdio::piped())
            .spawn()?,
    );
    let mut said = BufReader::new(following.0.stderr.as_mut().ok_or("no pipe")?).lines();
    said.find(|line| line.as_ref().is_ok_and(|it| it.starts_with("caught up")))
        .ok_or("it has stopped")??;
    figures.push(rate(start));
    for rate in [50_000, 100_000] {
        figures.extend(write_and_watch(&from, &to, rate)?);
    }
    Ok(figures)
}

/// Each burst ends by writing its time to a key of its own. Gives the rate reached, and the lag.
fn write_and_watch(from: &Server, to: &Server, rate: u32) -> Result<[f64; 2]> {
    let (start, marker) = (Instant::now(), |burst: u32| format!("burst:{rate}:{burst}"));
    let write = || {
        let mut connection = from.connect();
        for burst in 0..BURSTS * SECONDS {
            thread::sleep(
                (Duration::from_secs(1) * burst / BURSTS).saturating_sub(start.elapsed()),
            );
            let mut writes = redis::pipe();
            (0..rate / BURSTS)
                .for_each(|_| _ = writes.set(format!("key:{}", fastrand::usize(..KEYS)), burst));
            writes
                .set(marker(burst), start.elapsed().as_secs_f64())
                .exec(&mut connection)
                .expect("the source takes writes");
        }
    };
    let (mut lags, mut connection) = (Vec::new(), to.connect());
    thread::scope(|scope| {
        scope.spawn(write);
        while lags.len() < (BURSTS * SECONDS) as usize {
            let next = Vec::from_iter((lags.len() as u32..).take(64).map(marker));
            let times: Vec<Option<f64>> = redis::cmd("MGET").arg(next).query(&mut connection)?;
            lags.extend(
                times.into_iter().map_while(|time| Some(start.elapsed().as_secs_f64() - time?)),
            );
            thread::sleep(Duration::from_millis(2));
        }
        Ok::<_, redis::RedisError>(())
    })?;
    lags.sort_by(f64::total_cmp);
    Ok([
        f64::from(rate * SECONDS) / 1e3 / start.elapsed().as_secs_f64(),
        lags[lags.len() * 99 / 100] * 1e3,
    ])
}
