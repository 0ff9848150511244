//! Subscribers and blocked clients, which `redis-benchmark` cannot be.

use std::{
    io::{Read, Write},
    net::TcpStream,
    thread,
    time::{Duration, Instant},
};

use crate::Result;

const SUBSCRIBERS: usize = 100;
const PIPELINE: usize = 16;
const MESSAGE: &str = "*3\r\n$7\r\nmessage\r\n$4\r\nnews\r\n$5\r\nhello\r\n";

fn connect(port: u16, command: &str) -> Result<TcpStream> {
    let mut stream = TcpStream::connect(("127.0.0.1", port))?;
    stream.set_nodelay(true)?;
    stream.write_all(command.as_bytes())?;
    Ok(stream)
}

/// Messages a second that are published, and read by every subscriber.
pub fn publish(port: u16) -> Result<f64> {
    let mut subscribers = (0..SUBSCRIBERS)
        .map(|_| connect(port, "SUBSCRIBE news\r\n"))
        .collect::<Result<Vec<_>>>()?;
    subscribers.iter_mut().try_for_each(|it| it.read(&mut [0; 64]).map(drop))?;
    let (mut publisher, start, rounds) = (connect(port, "")?, Instant::now(), 500);
    for _ in 0..rounds {
        publisher.write_all("PUBLISH news hello\r\n".repeat(PIPELINE).as_bytes())?;
        publisher.read_exact(&mut [0; ":100\r\n".len() * PIPELINE])?;
        subscribers
            .iter_mut()
            .try_for_each(|it| it.read_exact(&mut [0; MESSAGE.len() * PIPELINE]))?;
    }
    let rate = (rounds * PIPELINE) as f64 / start.elapsed().as_secs_f64();
    for mut subscriber in subscribers {
        subscriber.write_all(b"UNSUBSCRIBE\r\n").and_then(|()| subscriber.read(&mut [0; 64]))?;
    }
    Ok(rate)
}

/// The share of one core that this process uses while this many more clients are blocked.
pub fn idle_share(port: u16, clients: usize) -> Result<f64> {
    let _clients = (0..clients)
        .map(|key| connect(port, &format!("BLPOP queue:{key} 0\r\n")))
        .collect::<Result<Vec<_>>>()?;
    thread::sleep(Duration::from_millis(500));
    let (start, time) = (cpu_time::ProcessTime::now(), Duration::from_secs(2));
    thread::sleep(time);
    Ok(start.elapsed().as_secs_f64() / time.as_secs_f64())
}
