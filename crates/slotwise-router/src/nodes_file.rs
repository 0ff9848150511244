//! What a cluster keeps in its folder besides keys, as Redis does in nodes.conf.

use std::{collections::BTreeSet, fmt::Write, str::SplitAsciiWhitespace};

use slotwise_core::{
    Error, ErrorKind, Result,
    raw::{crc64, folder::LockedFolder},
};

use crate::{
    NodeId, ShardId, SlotSet,
    gossip::{Epoch, MasterEpoch},
};

const MAGIC: &str = "slotwise-nodes";
const VERSION: &str = "1";

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct NodesFile {
    pub current_epoch: Epoch,
    pub next_shard: u32,
    /// In the order in which they were added, as the shards are.
    pub nodes: Vec<(NodeId, ShardId)>,
    pub shards: Vec<Shard>,
    pub drained: BTreeSet<ShardId>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Shard {
    pub id: ShardId,
    /// `None` for a server.
    pub master: Option<MasterEpoch>,
    /// A server's fingerprint.
    pub server: u64,
    pub slots: SlotSet,
}

impl NodesFile {
    pub fn give(&mut self, slots: &SlotSet, to: ShardId) {
        for shard in &mut self.shards {
            shard.slots = if shard.id == to {
                shard.slots.union(slots)
            } else {
                shard.slots.difference(slots)
            };
        }
    }

    pub fn to_text(&self) -> String {
        let Self { current_epoch, next_shard, .. } = self;
        let mut text =
            format!("{MAGIC} {VERSION}\nepoch {current_epoch}\nnext-shard {next_shard}\n");
        for (node, shard) in &self.nodes {
            _ = writeln!(text, "node {node} {}", shard.0);
        }
        for Shard { id: ShardId(id), master, server, slots } in &self.shards {
            let line = match master {
                Some(MasterEpoch { master, epoch }) => {
                    format!("shard {id} {master} {epoch} {slots}")
                }
                None => format!("remote {id} {server} {slots}"),
            };
            _ = writeln!(text, "{}", line.trim_end());
        }
        self.drained.iter().for_each(|shard| _ = writeln!(text, "drained {}", shard.0));
        format!("{text}checksum {:016x}\n", crc64(0, text.as_bytes()))
    }

    /// The folder's file, if it has one.
    pub fn read(folder: &LockedFolder) -> Result<Option<Self>> {
        let file =
            folder.read_file(LockedFolder::NODES)?.map(|bytes| Self::parse(&bytes)).transpose();
        file.map_err(|error| folder.explain(error))
    }

    fn parse(bytes: &[u8]) -> Result<Self> {
        let text = String::from_utf8_lossy(bytes);
        let lines =
            Vec::from_iter(text.lines().enumerate().filter(|(_, it)| !it.trim().is_empty()));
        match lines.first().and_then(|(_, line)| line.trim().split_once(' ')) {
            Some((MAGIC, VERSION)) => {}
            Some((MAGIC, _)) => {
                let message = "the file nodes has a newer format than this slotwise reads: upgrade";
                return Err(Error::new(ErrorKind::Unsupported, message));
            }
            _ => return Err(damaged("it does not start with slotwise-nodes")),
        }
        let (mut file, mut checksum) = (Self::default(), None);
        for (number, line) in &lines[1..] {
            let read = file.read_line(line.split_ascii_whitespace(), &mut checksum);
            read.ok_or_else(|| damaged(&format!("line {} makes no sense", number + 1)))?;
        }
        if checksum.is_none_or(|it| !file.to_text().ends_with(&format!(" {it}\n"))) {
            return Err(damaged("its checksum is wrong or missing"));
        }
        if file.is_consistent() { Ok(file) } else { Err(damaged("its nodes and shards disagree")) }
    }

    fn read_line<'a>(
        &mut self,
        mut words: SplitAsciiWhitespace<'a>,
        checksum: &mut Option<&'a str>,
    ) -> Option<()> {
        let (kind, first) = (words.next()?, words.next()?);
        match kind {
            "epoch" => self.current_epoch = first.parse().ok()?,
            "next-shard" => self.next_shard = first.parse().ok()?,
            "node" => self.nodes.push((first.parse().ok()?, ShardId(words.next()?.parse().ok()?))),
            "shard" | "remote" => {
                let mut master = || {
                    let (master, epoch) =
                        (words.next()?.parse().ok()?, words.next()?.parse().ok()?);
                    Some(MasterEpoch { master, epoch })
                };
                let master = if kind == "shard" { Some(master()?) } else { None };
                let server = if kind == "shard" { 0 } else { words.next()?.parse().ok()? };
                let slots = words.try_fold(SlotSet::default(), |slots, word| {
                    let (first, last) = word.split_once('-').unwrap_or((word, word));
                    Some(
                        slots
                            .union(&SlotSet::range(first.parse().ok()?..=last.parse().ok()?).ok()?),
                    )
                })?;
                self.shards.push(Shard { id: ShardId(first.parse().ok()?), master, server, slots });
            }
            "drained" => _ = self.drained.insert(ShardId(first.parse().ok()?)),
            "checksum" => *checksum = Some(first),
            _ => return None,
        }
        Some(())
    }

    fn is_consistent(&self) -> bool {
        let local =
            || self.shards.iter().filter_map(|shard| Some((shard.master?.master, shard.id)));
        let places = BTreeSet::from_iter(self.nodes.iter().map(|(node, _)| node.index()));
        let ids = BTreeSet::from_iter(self.shards.iter().map(|shard| shard.id));
        !self.nodes.is_empty()
            && (places.len(), ids.len()) == (self.nodes.len(), self.shards.len())
            && ids.iter().all(|id| id.0 < self.next_shard)
            && local().all(|master| self.nodes.contains(&master))
            && self.nodes.iter().all(|node| local().any(|master| master.1 == node.1))
    }
}

fn damaged(problem: &str) -> Error {
    Error::new(
        ErrorKind::Corrupt,
        format!("the file nodes is damaged: {problem}. Restore it, or delete the folder"),
    )
}
