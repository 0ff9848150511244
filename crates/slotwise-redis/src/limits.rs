//! What one client may ask of the endpoint. `docs/redis.md` states these figures.

const MIB: usize = 1 << 20;
/// The unit tests reach the biggest limits at a size that any machine has room for.
const GIB: usize = if cfg!(test) { 8 * MIB } else { 1024 * MIB };

/// Bytes in one argument, and in a string that `APPEND` or `SETRANGE` grows.
pub const STRING_BYTES: usize = crate::value::STRING_BYTES;

/// Bytes in one request, in the commands queued by one `MULTI`, and in the keys being watched.
pub const REQUEST_BYTES: usize = GIB;

/// Arguments in one request.
pub const ARGUMENTS: usize = 16 * MIB;

/// Elements in a random sample with repeats.
pub const SAMPLE: usize = MIB;

/// Bytes in the name of a client or of its library.
pub const NAME_BYTES: usize = 4 << 10;

/// Bytes in an inline command.
pub const LINE_BYTES: usize = 64 << 10;

/// Bytes in one request, and of unread replies, for a client that has yet to give the password.
pub const UNAUTHENTICATED_BYTES: usize = 16 << 10;

/// Bytes of unread replies at which a client's further requests wait.
pub const PAUSE_BYTES: usize = 4 * MIB;

/// Bytes of unread replies at which a client is dropped, which takes one enormous reply.
pub const BACKLOG_BYTES: usize = GIB;

/// Bytes that each of a connection's buffers keeps while it is empty.
pub const IDLE_BUFFER_BYTES: usize = 2 << 10;

/// Frees the spare room of a connection's buffer. Shrinking it in place would leave a hole that the
/// next large buffer does not fit.
pub fn shrink_buffer(buffer: &mut Vec<u8>) {
    if buffer.capacity() > (4 * buffer.len()).max(IDLE_BUFFER_BYTES) {
        *buffer = buffer.to_vec();
    }
}

/// Connections to one node.
pub const CONNECTIONS: usize = if cfg!(test) { 4 } else { 10_000 };

/// Bytes in a glob pattern.
pub const PATTERN_BYTES: usize = 4 << 10;

/// The product of the lengths of the two strings of `LCS`.
pub const LCS_CELLS: usize = 128 * MIB;

/// Bytes of unread messages at which a subscriber, a monitor or a tracking client is cut off.
pub const SUBSCRIBER_BYTES: usize = 32 * MIB;

/// Bytes of changes and messages that other threads may leave for a node.
pub const MAILBOX_BYTES: usize = 64 * MIB;

/// How long a client has to finish its handshake and log in.
pub const LOGIN_TIME: std::time::Duration =
    std::time::Duration::from_secs(if cfg!(test) { 2 } else { 10 });

#[cfg(test)]
mod tests {
    use std::io::{BufRead, BufReader, Write};
    use std::net::TcpStream;

    use slotwise_router::Cluster;
    use test_servers::wait_until;

    use super::*;
    use crate::{Endpoint, Value};

    fn endpoint() -> Endpoint {
        Endpoint::start(&Cluster::<Value>::builder().shards(1).build().unwrap()).unwrap()
    }

    fn connect(endpoint: &Endpoint) -> BufReader<TcpStream> {
        BufReader::new(TcpStream::connect(endpoint.addresses()[0]).unwrap())
    }

    /// The first line of the reply, or nothing if the connection was closed.
    fn ask(client: &mut BufReader<TcpStream>, words: &[&str]) -> String {
        let mut line = String::new();
        _ = client.get_mut().write_all(&redis::Cmd::new().arg(words).get_packed_command());
        _ = client.read_line(&mut line);
        line.trim_end().into()
    }

    #[test]
    fn a_connection_too_many_is_told_so_until_another_leaves() {
        let endpoint = endpoint();
        let mut clients: Vec<_> = (0..CONNECTIONS).map(|_| connect(&endpoint)).collect();
        clients.iter_mut().for_each(|client| assert_eq!(ask(client, &["PING"]), "+PONG"));
        let refusal = std::io::read_to_string(connect(&endpoint)).unwrap();
        assert_eq!(refusal, "-ERR max number of clients reached\r\n");
        clients.pop();
        wait_until("there is room", || ask(&mut connect(&endpoint), &["PING"]) == "+PONG");
    }

    #[test]
    fn too_much_in_one_request_or_reply_closes_that_connection_alone() {
        let (endpoint, half) = (endpoint(), "x".repeat(GIB / 2));
        let mut bystander = connect(&endpoint);
        assert_eq!(ask(&mut bystander, &["SET", "k", &half]), "+OK");
        assert_ne!(ask(&mut connect(&endpoint), &["MSET", "k", &half, "k", &half]), "+OK");
        assert_eq!(ask(&mut connect(&endpoint), &["MGET", "k", "k"]), "");
        assert_eq!(ask(&mut bystander, &["MGET", "k"]), "*1");
    }

    #[test]
    fn a_client_that_never_logs_in_is_dropped() {
        let cluster = Cluster::<Value>::builder().shards(1).build().unwrap();
        let endpoint = Endpoint::builder().password("pw").start(&cluster).unwrap();
        let mut known = connect(&endpoint);
        assert_eq!(ask(&mut known, &["AUTH", "pw"]), "+OK");
        assert_eq!(std::io::read_to_string(connect(&endpoint)).unwrap(), "");
        assert_eq!(ask(&mut known, &["PING"]), "+PONG");
    }

    #[test]
    fn a_client_that_only_ever_sends_is_cut_off() {
        let endpoint = endpoint();
        let (mut client, requests) = (connect(&endpoint), "GET k\n".repeat(MIB));
        ask(&mut client, &["SET", "k", &"x".repeat(MIB)]);
        assert!((0..10).any(|_| client.get_mut().write_all(requests.as_bytes()).is_err()));
    }

    #[test]
    fn a_command_past_its_limit_gets_an_error() {
        let (endpoint, text) = (endpoint(), |len| "x".repeat(len));
        let mut client = connect(&endpoint);
        let (half, sample) = (text(GIB / 2), format!("-{}", SAMPLE + 1));
        for (command, reply) in [
            (&["CLIENT", "SETNAME", &text(NAME_BYTES)][..], "+OK"),
            (&["CLIENT", "SETNAME", &text(NAME_BYTES + 1)], "cannot be longer"),
            (&["KEYS", &text(PATTERN_BYTES)], "*0"),
            (&["KEYS", &text(PATTERN_BYTES + 1)], "pattern is longer"),
            (&["SRANDMEMBER", "set", &sample], "out of range"),
            (&["SETRANGE", "k", &STRING_BYTES.to_string(), "x"], "maximum allowed size"),
            (&["SET", "k", &text(LCS_CELLS.isqrt() + 1)], "+OK"),
            (&["LCS", "k", "k"], "Insufficient memory"),
            (&["WATCH", &half], "+OK"),
            (&["WATCH", &(text(1) + &half)], "take more than"),
            (&["MULTI"], "+OK"),
            (&["SET", "k", &half], "+QUEUED"),
            (&["SET", "k", &half], "take more than"),
            (&["EXEC"], "-EXECABORT"),
        ] {
            let answer = ask(&mut client, command);
            assert!(answer.contains(reply), "{}: {answer}", command[0]);
        }
    }
}
