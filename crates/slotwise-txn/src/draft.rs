//! What a transaction may touch, and what it has decided so far.

use std::{cell::RefCell, collections::BTreeMap, mem};

use slotwise_core::{
    Error, ErrorKind, Result,
    raw::{HashedKey, HashedTag, Lifetime, StoreConfig, Timestamp, quoted},
};
use smallvec::SmallVec;

/// Up to this many declared keys are found by comparing with each.
const FEW_KEYS: usize = 8;

#[derive(Clone, Copy)]
pub(crate) enum Scope<'a> {
    Keys(&'a [HashedKey<'a>]),
    Tag(&'a HashedTag),
}

/// What will become of a key.
pub(crate) enum Pending<V> {
    Untouched,
    Removed,
    /// A new value, with the labels of the stored value at this position, if it keeps any.
    New(V, Lifetime, Option<usize>),
    /// The stored value of the key at position `from`: its own, unless it was renamed.
    Stored {
        from: usize,
        deadline: Option<Timestamp>,
    },
}

/// It outlives the lock, so the values that it is left with are dropped with none held.
pub(crate) struct Draft<V> {
    /// By position: that of a declared key, or in a tag, the order in which keys were first used.
    pub(crate) pending: SmallVec<[Pending<V>; 4]>,
    discarded: Vec<V>,
    /// Reading takes `&self`, and in a tag it gives a key its position.
    index: RefCell<Index>,
}

#[derive(Default)]
struct Index {
    positions: BTreeMap<Vec<u8>, usize>,
    tagged_keys: Vec<Vec<u8>>,
}

impl<V> Draft<V> {
    #[inline]
    pub(crate) fn new(scope: Scope<'_>) -> Self {
        let mut draft =
            Self { pending: SmallVec::new(), discarded: Vec::new(), index: RefCell::default() };
        if let Scope::Keys(keys) = scope
            && keys.len() > FEW_KEYS
        {
            let positions = keys.iter().map(|key| key.bytes().to_vec()).zip(0..);
            draft.index.get_mut().positions = positions.collect();
        }
        draft
    }

    /// A key's position, or an error if it is outside the scope.
    #[inline]
    pub(crate) fn position(&self, scope: Scope<'_>, key: &[u8]) -> Result<usize> {
        match scope {
            Scope::Keys(keys) if keys.len() <= FEW_KEYS => {
                keys.iter().position(|it| it.bytes() == key)
            }
            _ => self.look_up(scope, key),
        }
        .ok_or_else(|| undeclared(scope, key))
    }

    fn look_up(&self, scope: Scope<'_>, key: &[u8]) -> Option<usize> {
        let Index { positions, tagged_keys } = &mut *self.index.borrow_mut();
        if matches!(scope, Scope::Tag(tag) if tag.covers(key) && !positions.contains_key(key)) {
            positions.insert(key.to_vec(), tagged_keys.len());
            tagged_keys.push(key.to_vec());
        }
        positions.get(key).copied()
    }

    /// Runs `f` on the key at a position.
    #[inline]
    pub(crate) fn with_key<R>(
        &self,
        scope: Scope<'_>,
        config: &StoreConfig<V>,
        position: usize,
        f: impl FnOnce(HashedKey<'_>) -> R,
    ) -> R {
        match scope {
            Scope::Keys(keys) => f(keys[position]),
            Scope::Tag(_) => f(config.key(&self.index.borrow().tagged_keys[position])),
        }
    }

    /// The keys of a tag that have been used, by position.
    pub(crate) fn tagged_keys(&self) -> Vec<Vec<u8>> {
        self.index.borrow().tagged_keys.clone()
    }

    /// Whether a key of a tag is among those.
    pub(crate) fn has_used(&self, key: &[u8]) -> bool {
        self.index.borrow().positions.contains_key(key)
    }

    /// `None` for a key that is untouched.
    #[inline]
    pub(crate) fn get(&self, position: usize) -> Option<&Pending<V>> {
        self.pending.get(position).filter(|pending| !matches!(pending, Pending::Untouched))
    }

    /// Decides for a key, and returns the earlier decision.
    #[inline]
    pub(crate) fn swap(&mut self, position: usize, pending: Pending<V>) -> Pending<V> {
        while self.pending.len() <= position {
            self.pending.push(Pending::Untouched);
        }
        mem::replace(&mut self.pending[position], pending)
    }

    /// Decides for a key.
    #[inline]
    pub(crate) fn set(&mut self, position: usize, pending: Pending<V>) {
        if let Pending::New(overwritten, ..) = self.swap(position, pending) {
            self.discard(overwritten);
        }
    }

    pub(crate) fn discard(&mut self, value: V) {
        self.discarded.push(value);
    }
}

#[cold]
fn undeclared(scope: Scope<'_>, key: &[u8]) -> Error {
    let key = quoted(key);
    let message = match scope {
        Scope::Keys(_) => {
            format!("the transaction did not declare the key {key}: add it to its list of keys")
        }
        Scope::Tag(tag) => format!(
            "the key {key} does not have the transaction's hash tag, {}",
            quoted(tag.bytes())
        ),
    };
    Error::new(ErrorKind::UndeclaredKey, message)
}
