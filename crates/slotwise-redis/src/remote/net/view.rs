//! A node's reply to CLUSTER NODES.

use std::net::IpAddr;

use slotwise_core::Slot;

/// What a node says of itself in CLUSTER NODES.
pub struct View<'a> {
    text: &'a str,
    line: &'a str,
    id: &'a str,
    ranges: Vec<(u16, u16)>,
    /// Each slot that is leaving, and the id of its target.
    pub moves: Vec<(u16, &'a str)>,
}

impl<'a> View<'a> {
    pub fn new(text: &'a str) -> Self {
        let is_mine = |line: &&str| line.split(' ').nth(2).is_some_and(|f| f.contains("myself"));
        let line = text.lines().find(is_mine).unwrap_or_default();
        let mut fields = line.split(' ');
        let (id, slots) = (fields.next().unwrap_or_default(), fields.skip(7));
        let range = |field: &str| {
            let (first, last) = field.split_once('-').unwrap_or((field, field));
            first.parse().ok().zip(last.parse().ok())
        };
        let leaving = |field: &'a str| {
            let (slot, target) = field.trim_matches(['[', ']']).split_once("->-")?;
            Some((slot.parse().ok()?, target))
        };
        let ranges = slots.clone().filter_map(range).collect();
        Self { text, line, id, ranges, moves: slots.filter_map(leaving).collect() }
    }

    /// Its flags, master, epoch and slots.
    pub fn role(&self) -> String {
        let fields = || self.line.split(' ');
        Vec::from_iter(fields().skip(2).take(2).chain(fields().skip(6))).join(" ")
    }

    pub fn working_replicas(&self) -> usize {
        let follows = |line: &&str| {
            let mut fields = line.split(' ').skip(2);
            (fields.next(), fields.next()) == (Some("slave"), Some(self.id))
        };
        self.text.lines().filter(follows).count()
    }

    pub fn owns(&self, slot: Slot) -> bool {
        self.ranges.iter().any(|&(first, last)| (first..=last).contains(&slot.index()))
    }

    /// Where a slot is going: by host name, if that is how the source is reached.
    pub fn target(&self, slot: Slot, source_host: &str) -> Option<(&'a str, u16)> {
        let &(_, id) = self.moves.iter().find(|(leaving, _)| *leaving == slot.index())?;
        let line = self.text.lines().find(|line| line.starts_with(id))?;
        let (address, names) = line.split(' ').nth(1)?.split_once('@')?;
        let (ip, port) = address.rsplit_once(':')?;
        let by_name = source_host.parse::<IpAddr>().is_err();
        let name = names.split(',').nth(1).filter(|name| by_name && !name.is_empty());
        Some((name.unwrap_or(ip), port.parse().ok()?))
    }
}
