//! IP and socket addresses as keys, in their usual text.
//!
//! It is written here because `Display` is slow, omits the flow label, and is free to change.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, SocketAddrV4, SocketAddrV6};

use super::{
    FromKey, Key, KeyBuf,
    from_key::{from_text, parse, parsed_from_keys},
};
use crate::Result;

impl Key for Ipv4Addr {
    fn write_key(&self, out: &mut KeyBuf) {
        let [first, rest @ ..] = self.octets();
        first.write_key(out);
        for octet in rest {
            out.extend_from_slice(b".");
            octet.write_key(out);
        }
    }
}

impl Key for Ipv6Addr {
    fn write_key(&self, out: &mut KeyBuf) {
        if let Some(mapped) = self.to_ipv4_mapped() {
            out.extend_from_slice(b"::ffff:");
            return mapped.write_key(out);
        }
        let groups = self.segments();
        let zeros_from = |start: usize| groups[start..].iter().take_while(|&&it| it == 0).count();
        // Of equal runs `max_by_key` takes the last, and RFC 5952 wants the first.
        match (0..8).rev().map(|start| (start, zeros_from(start))).max_by_key(|run| run.1) {
            Some((start, zeros @ 2..)) => {
                push_groups(out, &groups[..start]);
                out.extend_from_slice(b"::");
                push_groups(out, &groups[start + zeros..]);
            }
            _ => push_groups(out, &groups),
        }
    }
}

fn push_groups(out: &mut KeyBuf, groups: &[u16]) {
    for (index, group) in groups.iter().enumerate() {
        if index > 0 {
            out.extend_from_slice(b":");
        }
        let digits =
            [12, 8, 4, 0].map(|shift| b"0123456789abcdef"[usize::from(group >> shift & 15)]);
        out.extend_from_slice(&digits[(group | 1).leading_zeros() as usize / 4..]);
    }
}

impl Key for IpAddr {
    fn write_key(&self, out: &mut KeyBuf) {
        match self {
            Self::V4(address) => address.write_key(out),
            Self::V6(address) => address.write_key(out),
        }
    }
}

impl Key for SocketAddrV4 {
    fn write_key(&self, out: &mut KeyBuf) {
        self.ip().write_key(out);
        out.extend_from_slice(b":");
        self.port().write_key(out);
    }
}

impl Key for SocketAddrV6 {
    fn write_key(&self, out: &mut KeyBuf) {
        let push_unless_zero = |out: &mut KeyBuf, mark: &[u8], number: u32| {
            if number != 0 {
                out.extend_from_slice(mark);
                number.write_key(out);
            }
        };
        out.extend_from_slice(b"[");
        self.ip().write_key(out);
        push_unless_zero(out, b"%", self.scope_id());
        out.extend_from_slice(b"]:");
        self.port().write_key(out);
        push_unless_zero(out, b"/", self.flowinfo());
    }
}

impl Key for SocketAddr {
    fn write_key(&self, out: &mut KeyBuf) {
        match self {
            Self::V4(address) => address.write_key(out),
            Self::V6(address) => address.write_key(out),
        }
    }
}

parsed_from_keys!(Ipv4Addr, Ipv6Addr, IpAddr, SocketAddrV4);

impl FromKey for SocketAddrV6 {
    fn from_key(key: &[u8]) -> Result<Self> {
        from_text(key, parse_with_flow)
    }
}

impl FromKey for SocketAddr {
    fn from_key(key: &[u8]) -> Result<Self> {
        from_text(key, |text| parse(text).or_else(|| parse_with_flow(text).map(Self::V6)))
    }
}

fn parse_with_flow(text: &str) -> Option<SocketAddrV6> {
    let (address, flow) = text.split_once('/').unwrap_or((text, "0"));
    let mut address: SocketAddrV6 = parse(address)?;
    address.set_flowinfo(parse(flow)?);
    Some(address)
}
