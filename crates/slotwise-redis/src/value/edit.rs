//! Changes to part of a value, as plain data.

use std::ops::Range;

use super::stream::StreamEdit;
use super::{ALLOCATION, Hash, List, Score, Set, SortedSet, Stream, Value};

pub type Bytes = Box<[u8]>;

/// An end of a list.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum End {
    Left,
    Right,
}

/// A change to part of a value, which replicas and the log receive in place of the whole value.
///
/// The command has made every choice already, such as a random pick or a sum, so an edit gives the
/// same result on every copy. It leaves a value of another type alone.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Edit {
    /// Overwrites part of a string, which is first padded with zeros if it is too short.
    StringWrite {
        offset: usize,
        bytes: Bytes,
    },
    /// Sets fields to values, in order.
    HashSet(Box<[[Bytes; 2]]>),
    HashRemove(Box<[Bytes]>),
    /// [`HashSet`](Self::HashSet) that keeps the fields' deadlines.
    HashReplace(Box<[[Bytes; 2]]>),
    /// Sets or clears the deadline of fields, in Unix milliseconds.
    HashExpire {
        deadline: Option<u64>,
        fields: Box<[Bytes]>,
    },
    /// Pushes the elements one by one.
    ListPush {
        end: End,
        elements: Box<[Bytes]>,
    },
    ListPop {
        end: End,
        count: usize,
    },
    ListSet {
        index: usize,
        element: Bytes,
    },
    ListInsert {
        index: usize,
        element: Bytes,
    },
    /// Removes the elements at these indexes, which ascend.
    ListRemove(Box<[usize]>),
    /// Keeps only the elements at these indexes.
    ListTrim(Range<usize>),
    SetAdd(Box<[Bytes]>),
    SetRemove(Box<[Bytes]>),
    /// Adds members, or changes their scores.
    SortedSetAdd(Box<[(Bytes, Score)]>),
    SortedSetRemove(Box<[Bytes]>),
    SortedSetRemoveRanks(Range<usize>),
    Stream(StreamEdit),
}

impl Edit {
    /// An empty value of the type that this edits.
    pub fn empty_value(&self) -> Value {
        match self {
            Self::StringWrite { .. } => Vec::new().into(),
            Self::HashSet(_)
            | Self::HashRemove(_)
            | Self::HashReplace(_)
            | Self::HashExpire { .. } => Hash::new().into(),
            Self::Stream(_) => Stream::new().into(),
            Self::ListPush { .. }
            | Self::ListPop { .. }
            | Self::ListSet { .. }
            | Self::ListInsert { .. }
            | Self::ListRemove(_)
            | Self::ListTrim(_) => List::new().into(),
            Self::SetAdd(_) | Self::SetRemove(_) => Set::new().into(),
            Self::SortedSetAdd(_) | Self::SortedSetRemove(_) | Self::SortedSetRemoveRanks(_) => {
                SortedSet::new().into()
            }
        }
    }
}

impl slotwise_core::raw::Edit<Value> for Edit {
    fn apply(&self, value: &mut Value) {
        match (self, value) {
            (Self::StringWrite { offset, bytes }, Value::String(string)) => {
                let end = offset + bytes.len();
                string.resize(string.len().max(end), 0);
                string[*offset..end].copy_from_slice(bytes);
            }
            (Self::HashSet(pairs), Value::Hash(hash)) => {
                hash.extend(pairs.iter().map(|[field, value]| (field, value)));
            }
            (Self::HashReplace(pairs), Value::Hash(hash)) => {
                pairs.iter().for_each(|[field, value]| _ = hash.replace(field, value));
            }
            (Self::HashExpire { deadline, fields }, Value::Hash(hash)) => {
                fields.iter().for_each(|field| _ = hash.set_deadline(field, *deadline));
            }
            (Self::Stream(edit), Value::Stream(stream)) => edit.apply(stream),
            (Self::HashRemove(fields), Value::Hash(hash)) => {
                fields.iter().for_each(|field| _ = hash.remove(field));
            }
            (Self::ListPush { end, elements }, Value::List(list)) => match end {
                End::Left => elements.iter().for_each(|element| list.push_front(element)),
                End::Right => list.extend(elements),
            },
            (&Self::ListPop { end, count }, Value::List(list)) => list.trim(match end {
                End::Left => count..list.len(),
                End::Right => 0..list.len().saturating_sub(count),
            }),
            (Self::ListSet { index, element }, Value::List(list)) => _ = list.set(*index, element),
            (Self::ListInsert { index, element }, Value::List(list)) => {
                list.insert(list.len().min(*index), element);
            }
            (Self::ListRemove(indexes), Value::List(list)) => list.remove_all(indexes),
            (Self::ListTrim(keep), Value::List(list)) => list.trim(keep.clone()),
            (Self::SetAdd(members), Value::Set(set)) => set.extend(members),
            (Self::SetRemove(members), Value::Set(set)) => {
                members.iter().for_each(|member| _ = set.remove(member));
            }
            (Self::SortedSetAdd(members), Value::SortedSet(set)) => {
                set.extend(members.iter().map(|(member, score)| (member, *score)));
            }
            (Self::SortedSetRemove(members), Value::SortedSet(set)) => {
                members.iter().for_each(|member| _ = set.remove(member));
            }
            (Self::SortedSetRemoveRanks(ranks), Value::SortedSet(set)) => {
                set.remove_ranks(ranks.clone());
            }
            _ => {}
        }
    }

    fn write(&self, out: &mut Vec<u8>) {
        self.write_bytes(out);
    }

    fn heap_bytes(&self) -> usize {
        let held = match self {
            Self::StringWrite { bytes, .. }
            | Self::ListSet { element: bytes, .. }
            | Self::ListInsert { element: bytes, .. } => allocation(bytes),
            Self::Stream(edit) => edit.heap_bytes(),
            Self::HashRemove(strings)
            | Self::HashExpire { fields: strings, .. }
            | Self::ListPush { elements: strings, .. }
            | Self::SetAdd(strings)
            | Self::SetRemove(strings)
            | Self::SortedSetRemove(strings) => allocation(strings) + allocations(strings),
            Self::HashSet(pairs) | Self::HashReplace(pairs) => {
                allocation(pairs) + allocations(pairs.as_flattened())
            }
            Self::SortedSetAdd(members) => {
                allocation(members) + allocations(members.iter().map(|(member, _)| member))
            }
            Self::ListRemove(indexes) => allocation(indexes),
            Self::ListPop { .. } | Self::ListTrim(_) | Self::SortedSetRemoveRanks(_) => 0,
        };
        size_of::<Self>() + held
    }
}

/// The memory of a boxed slice, without what its items point to.
fn allocation<T>(items: &[T]) -> usize {
    size_of_val(items) + ALLOCATION
}

fn allocations<'a>(strings: impl IntoIterator<Item = &'a Bytes>) -> usize {
    strings.into_iter().map(|string| allocation(string)).sum()
}

#[cfg(test)]
mod tests {
    use slotwise_core::raw::Edit as _;

    use super::*;

    /// Every edit that carries strings, with `count` of them where it can have several.
    fn with_strings(string: &Bytes, count: usize) -> [(Edit, usize); 10] {
        let (one, many) = (|| string.clone(), || vec![string.clone(); count].into());
        [
            (Edit::StringWrite { offset: 0, bytes: one() }, 1),
            (Edit::ListSet { index: 0, element: one() }, 1),
            (Edit::ListInsert { index: 0, element: one() }, 1),
            (Edit::HashSet(vec![[one(), one()]; count].into()), 2 * count),
            (Edit::HashRemove(many()), count),
            (Edit::ListPush { end: End::Left, elements: many() }, count),
            (Edit::SetAdd(many()), count),
            (Edit::SetRemove(many()), count),
            (Edit::SortedSetAdd(vec![(one(), 1.into()); count].into()), count),
            (Edit::SortedSetRemove(many()), count),
        ]
    }

    #[test]
    fn an_edit_weighs_all_that_it_holds() {
        for (len, count) in [(100_000, 3), (0, 10_000)] {
            for (edit, strings) in with_strings(&vec![0; len].into(), count) {
                let least = strings * (len + size_of::<Bytes>());
                let most = strings * (len + 48) + 100;
                assert!((least..most).contains(&edit.heap_bytes()), "{:?}", edit.empty_value());
            }
        }
        assert!(Edit::ListRemove((0..1000).collect()).heap_bytes() > 1000 * size_of::<usize>());
    }

    #[test]
    fn indexes_past_the_end_of_a_collection_are_harmless() {
        let (far, element) = (usize::MAX, || Bytes::from(&b"x"[..]));
        for (edit, left) in [
            (Edit::ListSet { index: far, element: element() }, &["a", "b"][..]),
            (Edit::ListInsert { index: far, element: element() }, &["a", "b", "x"]),
            (Edit::ListRemove([1, far].into()), &["a"]),
            (Edit::ListTrim(far..far), &[]),
            (Edit::ListPop { end: End::Left, count: far }, &[]),
            (Edit::ListPop { end: End::Right, count: far }, &[]),
            (Edit::SetAdd([element()].into()), &["a", "b"]),
        ] {
            let mut value = List::from_iter(["a", "b"]).into();
            edit.apply(&mut value);
            assert_eq!(value, List::from_iter(left).into(), "{edit:?}");
        }
        let mut value = SortedSet::from_iter([("a", 1), ("b", 2)]).into();
        Edit::SortedSetRemoveRanks(1..far).apply(&mut value);
        assert_eq!(value, SortedSet::from_iter([("a", 1)]).into());
    }
}
