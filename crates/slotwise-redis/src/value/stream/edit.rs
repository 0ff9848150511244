//! Changes to a stream as plain data, and as the numbers and strings that a log holds.

use super::{Counters, Fields, Stream, StreamId};
use crate::value::Bytes;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum StreamEdit {
    Add {
        id: StreamId,
        fields: Fields,
        starts_node: bool,
    },
    Delete(Box<[StreamId]>),
    /// Removes this many of the oldest entries.
    Trim(u64),
    SetCounters(Counters),
    /// Creates a group, or moves it.
    SetGroup {
        group: Bytes,
        last_id: StreamId,
        entries_read: Option<u64>,
    },
    RemoveGroup(Bytes),
    /// Creates or updates a consumer, and makes entries its own: each with a time and a count.
    Deliver {
        group: Bytes,
        consumer: Bytes,
        seen_at: i64,
        active_at: i64,
        entries: Box<[(StreamId, i64, u64)]>,
    },
    RemoveConsumer {
        group: Bytes,
        consumer: Bytes,
    },
    Acknowledge {
        group: Bytes,
        ids: Box<[StreamId]>,
    },
}

impl StreamEdit {
    pub fn apply(&self, stream: &mut Stream) {
        match self {
            Self::Add { id, fields, starts_node } => {
                _ = stream.append(*id, fields.clone(), *starts_node)
            }
            Self::Delete(ids) => {
                for &id in ids {
                    let highest =
                        stream.remove(id).map(|()| id.max(stream.0.counters.highest_deleted));
                    highest.into_iter().for_each(|it| stream.0.counters.highest_deleted = it);
                }
            }
            Self::Trim(count) => _ = (0..*count).try_for_each(|_| stream.remove(stream.first_id())),
            Self::SetCounters(counters) => stream.set_counters(*counters),
            Self::SetGroup { group, last_id, entries_read } => {
                let group = stream.group_mut(group);
                (group.last_id, group.entries_read) = (*last_id, *entries_read);
            }
            Self::RemoveGroup(group) => _ = stream.0.groups.remove(group),
            Self::Deliver { group, consumer, seen_at, active_at, entries } => {
                let group = stream.group_mut(group);
                group.set_consumer(consumer, *seen_at, *active_at);
                entries
                    .iter()
                    .for_each(|&(id, time, count)| group.deliver(id, consumer, time, count));
            }
            Self::RemoveConsumer { group, consumer } => {
                stream.group_mut(group).remove_consumer(consumer)
            }
            Self::Acknowledge { group, ids } => {
                let group = stream.group_mut(group);
                ids.iter().for_each(|&id| group.acknowledge(id));
            }
        }
    }

    /// Its code, numbers and strings.
    pub fn to_parts(&self) -> (u8, Vec<u64>, Vec<&[u8]>) {
        let flat =
            |ids: &[StreamId]| Vec::from_iter(ids.iter().flat_map(|id| [id.millis, id.sequence]));
        match self {
            Self::Add { id, fields, starts_node } => (
                16,
                vec![id.millis, id.sequence, u64::from(*starts_node)],
                fields.words().collect(),
            ),
            Self::Delete(ids) => (17, flat(ids), vec![]),
            Self::Trim(count) => (18, vec![*count], vec![]),
            Self::SetCounters(it) => {
                (19, [flat(&[it.last_id, it.highest_deleted]), vec![it.added]].concat(), vec![])
            }
            Self::SetGroup { group, last_id: id, entries_read } => (
                20,
                [id.millis, id.sequence].into_iter().chain(*entries_read).collect(),
                vec![group],
            ),
            Self::RemoveGroup(group) => (21, vec![], vec![group]),
            Self::Deliver { group, consumer, seen_at, active_at, entries } => {
                let entries = entries
                    .iter()
                    .flat_map(|&(id, time, count)| [id.millis, id.sequence, time as u64, count]);
                (
                    22,
                    [*seen_at as u64, *active_at as u64].into_iter().chain(entries).collect(),
                    vec![group, consumer],
                )
            }
            Self::RemoveConsumer { group, consumer } => (23, vec![], vec![group, consumer]),
            Self::Acknowledge { group, ids } => (24, flat(ids), vec![group]),
        }
    }

    pub fn of_parts(code: u8, numbers: &[u64], strings: &[Bytes]) -> Option<Self> {
        let ids = || {
            numbers.as_chunks().0.iter().map(|&[millis, sequence]| StreamId::new(millis, sequence))
        };
        Some(match (code, numbers, strings) {
            (16, &[_, _, starts], [_, ..]) if strings.len().is_multiple_of(2) => Self::Add {
                id: ids().next()?,
                fields: Fields::new(strings),
                starts_node: starts != 0,
            },
            (17, _, []) => Self::Delete(ids().collect()),
            (18, &[count], []) => Self::Trim(count),
            (19, &[_, _, _, _, added], []) => Self::SetCounters(Counters {
                last_id: ids().next()?,
                highest_deleted: ids().nth(1)?,
                added,
            }),
            (20, _, [group]) => Self::SetGroup {
                group: group.clone(),
                last_id: ids().next()?,
                entries_read: numbers.get(2).copied(),
            },
            (21, [], [group]) => Self::RemoveGroup(group.clone()),
            (22, &[seen_at, active_at, ref entries @ ..], [group, consumer]) => {
                let entry = |&[millis, sequence, time, count]: &[u64; 4]| {
                    (StreamId::new(millis, sequence), time as i64, count)
                };
                Self::Deliver {
                    group: group.clone(),
                    consumer: consumer.clone(),
                    seen_at: seen_at as i64,
                    active_at: active_at as i64,
                    entries: entries.as_chunks().0.iter().map(entry).collect(),
                }
            }
            (23, [], [group, consumer]) => {
                Self::RemoveConsumer { group: group.clone(), consumer: consumer.clone() }
            }
            (24, _, [group]) => Self::Acknowledge { group: group.clone(), ids: ids().collect() },
            _ => return None,
        })
    }

    pub fn heap_bytes(&self) -> usize {
        match self {
            Self::Add { fields, .. } => fields.bytes(),
            _ => {
                let (_, numbers, strings) = self.to_parts();
                size_of_val(&*numbers) + strings.iter().map(|it| it.len()).sum::<usize>()
            }
        }
    }
}
