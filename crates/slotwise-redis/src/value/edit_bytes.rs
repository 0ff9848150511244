//! Edits as bytes, which a folder's log holds in place of whole collections.
//!
//! An edit is a code, a list of numbers and a list of strings. `docs/formats.md` has the codes.

use slotwise_core::Result;
use slotwise_core::raw::rdb::{Reader, write_length, write_string};

use super::stream::StreamEdit;
use super::{Bytes, Edit, End, STRING_BYTES, Score};

impl Edit {
    pub(crate) fn write_bytes(&self, out: &mut Vec<u8>) {
        let (none, number) = (|| [b""; 0], |it: usize| it as u64);
        let end = |end: &End| u64::from(*end == End::Right);
        match self {
            Self::StringWrite { offset, bytes } => write(out, 0, [number(*offset)], [bytes]),
            Self::HashSet(pairs) => write(out, 1, [], pairs.as_flattened()),
            Self::HashRemove(fields) => write(out, 2, [], fields),
            Self::ListPush { end: at, elements } => write(out, 3, [end(at)], elements),
            Self::ListPop { end: at, count } => write(out, 4, [end(at), number(*count)], none()),
            Self::ListSet { index, element } => write(out, 5, [number(*index)], [element]),
            Self::ListInsert { index, element } => write(out, 6, [number(*index)], [element]),
            Self::ListRemove(indexes) => write(out, 7, indexes.iter().copied().map(number), none()),
            Self::ListTrim(keep) => write(out, 8, [keep.start, keep.end].map(number), none()),
            Self::HashReplace(pairs) => write(out, 14, [], pairs.as_flattened()),
            Self::HashExpire { deadline, fields } => write(out, 15, *deadline, fields),
            Self::Stream(edit) => {
                let (code, numbers, strings) = edit.to_parts();
                write(out, code, numbers, strings);
            }
            Self::SetAdd(members) => write(out, 9, [], members),
            Self::SetRemove(members) => write(out, 10, [], members),
            Self::SortedSetAdd(members) => {
                let scores = members.iter().map(|(_, score)| score.get().to_bits());
                write(out, 11, scores, members.iter().map(|(member, _)| member));
            }
            Self::SortedSetRemove(members) => write(out, 12, [], members),
            Self::SortedSetRemoveRanks(ranks) => {
                write(out, 13, [ranks.start, ranks.end].map(number), none())
            }
        }
    }

    pub(crate) fn read_bytes(bytes: &[u8]) -> Result<Self> {
        let mut reader = Reader::new(bytes);
        let code = reader.byte()?;
        let numbers = (0..reader.count()?).map(|_| reader.length()).collect::<Result<Vec<_>>>()?;
        let strings = (0..reader.count()?).map(|_| reader.plain_string().map(Bytes::from));
        let edit = Self::of_parts(code, &numbers, strings.collect::<Result<_>>()?);
        edit.ok_or_else(|| {
            reader.corrupt(format_args!("no edit has the code {code} and these parts"))
        })
    }

    fn of_parts(code: u8, numbers: &[u64], mut strings: Vec<Bytes>) -> Option<Self> {
        let size = |number: u64| usize::try_from(number).unwrap_or(usize::MAX);
        let end = |number: u64| if number == 0 { End::Left } else { End::Right };
        Some(match (code, numbers) {
            (0, &[offset]) if size(offset) <= STRING_BYTES => {
                Self::StringWrite { offset: size(offset), bytes: strings.pop()? }
            }
            (1, []) => Self::HashSet(strings.as_chunks().0.into()),
            (2, []) => Self::HashRemove(strings.into()),
            (3, &[at]) => Self::ListPush { end: end(at), elements: strings.into() },
            (4, &[at, count]) => Self::ListPop { end: end(at), count: size(count) },
            (5, &[index]) => Self::ListSet { index: size(index), element: strings.pop()? },
            (6, &[index]) => Self::ListInsert { index: size(index), element: strings.pop()? },
            (7, indexes) if indexes.is_sorted_by(|a, b| a < b) => {
                Self::ListRemove(indexes.iter().copied().map(size).collect())
            }
            (8, &[start, end]) => Self::ListTrim(size(start)..size(end.max(start))),
            (9, []) => Self::SetAdd(strings.into()),
            (10, []) => Self::SetRemove(strings.into()),
            (11, scores) => {
                let scored = |(member, &bits)| Some((member, Score::new(f64::from_bits(bits))?));
                Self::SortedSetAdd(
                    strings.into_iter().zip(scores).map(scored).collect::<Option<_>>()?,
                )
            }
            (12, []) => Self::SortedSetRemove(strings.into()),
            (13, &[start, end]) => Self::SortedSetRemoveRanks(size(start)..size(end.max(start))),
            (14, []) => Self::HashReplace(strings.as_chunks().0.into()),
            (15, [] | [_]) => {
                Self::HashExpire { deadline: numbers.first().copied(), fields: strings.into() }
            }
            _ => Self::Stream(StreamEdit::of_parts(code, numbers, &strings)?),
        })
    }
}

fn write(
    out: &mut Vec<u8>,
    code: u8,
    numbers: impl IntoIterator<Item = u64, IntoIter: ExactSizeIterator>,
    strings: impl IntoIterator<Item: AsRef<[u8]>, IntoIter: ExactSizeIterator>,
) {
    let (numbers, strings) = (numbers.into_iter(), strings.into_iter());
    out.push(code);
    write_length(out, numbers.len() as u64);
    numbers.for_each(|number| write_length(out, number));
    write_length(out, strings.len() as u64);
    strings.for_each(|string| write_string(out, string.as_ref()));
}
