use std::slice;

use crate::{
    Error, ErrorKind, Slot, error::quoted, key::HashedKey, partition::Sharing, slot::hash_tag,
};

/// What a call is about to touch.
#[derive(Clone, Copy, Debug)]
pub struct Target<'a> {
    /// The slot.
    pub slot: Slot,
    /// Its keys, or `None` for any of the slot's.
    pub keys: Option<&'a [HashedKey<'a>]>,
    pub(crate) sharing: Sharing,
}

impl<'a> Target<'a> {
    /// One key, for a short call.
    #[inline(always)]
    pub fn key(key: &'a HashedKey<'a>) -> Self {
        Self { slot: key.slot(), keys: Some(slice::from_ref(key)), sharing: Sharing::Any }
    }

    /// Some keys, which must share a slot, for a short call.
    ///
    /// # Errors
    /// [`ErrorKind::CrossSlot`] if they do not.
    #[inline]
    pub fn keys(keys: &'a [HashedKey<'a>]) -> Result<Self, Error> {
        let slot = keys.first().map_or(Slot::FIRST, |key| key.slot());
        match keys.iter().find(|key| key.slot() != slot) {
            None => Ok(Self::keys_in(slot, keys)),
            Some(&stray) => Err(cross_slot(keys[0], stray)),
        }
    }

    /// [`keys`](Self::keys), for a caller that knows their slot.
    #[inline]
    pub fn keys_in(slot: Slot, keys: &'a [HashedKey<'a>]) -> Self {
        Self { slot, keys: Some(keys), sharing: Sharing::Any }
    }

    /// A whole slot. What the call lists or counts is of that slot alone.
    pub fn slot(slot: Slot) -> Self {
        Self { slot, keys: None, sharing: Sharing::IfEmpty }
    }

    /// The partition that holds a slot. What the call lists or counts may be of other slots too.
    pub fn partition(slot: Slot) -> Self {
        Self { slot, keys: None, sharing: Sharing::Any }
    }

    /// The same, for a call that may take long. It gets a lock that no other slot shares.
    #[must_use]
    #[inline(always)]
    pub fn alone(self) -> Self {
        Self { sharing: Sharing::Never, ..self }
    }

    /// The same, with its key in `copy` if it has only one. A slow path takes this, so that the
    /// original is never borrowed and can stay in registers.
    #[must_use]
    #[inline(always)]
    pub fn copied(self, copy: &'a mut Option<HashedKey<'a>>) -> Self {
        let keys = match self.keys {
            Some(&[key]) => Some(slice::from_ref(&*copy.insert(key))),
            keys => keys,
        };
        Self { slot: self.slot, keys, sharing: self.sharing }
    }
}

#[cold]
fn cross_slot(a: HashedKey<'_>, b: HashedKey<'_>) -> Error {
    let tag = hash_tag(a.bytes()).or(hash_tag(b.bytes())).unwrap_or(b"group");
    let [fixed_a, fixed_b] = [a, b].map(|key| match hash_tag(key.bytes()) {
        Some(its_tag) if its_tag == tag => quoted(key.bytes()),
        _ => quoted(&[b"{", tag, b"}:", key.bytes()].concat()),
    });
    let message = format!(
        "CROSSSLOT keys {} (slot {}) and {} (slot {}) hash to different slots. \
         Give them one hash tag, as in {fixed_a} and {fixed_b}",
        quoted(a.bytes()),
        a.slot(),
        quoted(b.bytes()),
        b.slot(),
    );
    Error::new(ErrorKind::CrossSlot, message)
}
