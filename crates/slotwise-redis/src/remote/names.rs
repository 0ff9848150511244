//! What keys are called on a server.
//!
//! A value's key goes behind the namespace. A [`Side`] key stays outside it, where a process that
//! lists the namespace does not meet it, and gets a hash tag that puts it in its value's slot.

use std::sync::{Arc, LazyLock};

use slotwise_core::{Error, ErrorKind, Result, Slot, raw::hash_tag};
use slotwise_router::raw::remote::Side;

/// For each slot, the first number whose digits hash to it.
static TAGS: LazyLock<Vec<u32>> = LazyLock::new(|| {
    let (mut tags, mut missing) = (vec![u32::MAX; Slot::COUNT], Slot::COUNT);
    for number in 0.. {
        let tag = &mut tags[usize::from(Slot::of(itoa::Buffer::new().format(number)).index())];
        if *tag == u32::MAX {
            (*tag, missing) = (number, missing - 1);
        }
        if missing == 0 {
            break;
        }
    }
    tags
});

/// Translates between an app's names and a server's.
#[derive(Clone, Debug)]
pub struct Names {
    namespace: Arc<[u8]>,
}

impl Names {
    /// The names behind a namespace, which may be empty.
    pub fn new(namespace: &[u8]) -> Result<Self> {
        if namespace.iter().any(|byte| b"{}".contains(byte)) {
            let message = "a namespace cannot hold a brace: it would change every key's hash tag";
            return Err(Error::new(ErrorKind::InvalidArgument, message));
        }
        Ok(Self { namespace: namespace.into() })
    }

    /// The prefix of the values' keys.
    pub fn namespace(&self) -> &[u8] {
        &self.namespace
    }

    /// The server's name for a key or a side key.
    pub fn outer(&self, name: &[u8]) -> Vec<u8> {
        let Some((side, key)) = Side::split(name) else { return [&self.namespace, name].concat() };
        let (key, mut digits) = ([&self.namespace, key].concat(), itoa::Buffer::new());
        let tag = hash_tag(&key)
            .unwrap_or_else(|| digits.format(TAGS[usize::from(Slot::of(&key).index())]).as_bytes());
        [side.prefix(), b"{", tag, b"}", &key].concat()
    }

    /// The reverse of [`outer`](Self::outer). `None` for a name outside the namespace.
    pub fn inner(&self, name: &[u8]) -> Option<Vec<u8>> {
        let Some((side, rest)) = Side::split(name) else {
            return name.strip_prefix(&*self.namespace).map(Vec::from);
        };
        let key = &rest[rest.iter().position(|&byte| byte == b'}')? + 1..];
        Some(side.of(key.strip_prefix(&*self.namespace)?))
    }

    /// A glob pattern for the values, or else for one kind of side key. With a tag, it leaves out
    /// most keys of other tags.
    pub fn pattern(&self, side: Option<Side>, tag: Option<&[u8]>) -> Vec<u8> {
        let literal = |text: &[u8]| Vec::from_iter(text.iter().flat_map(|&byte| [b'\\', byte]));
        let mut pattern = literal(side.map_or(&self.namespace, |side| side.prefix()));
        pattern
            .extend(tag.map(|tag| [b"*{", &literal(tag)[..], b"}"].concat()).unwrap_or_default());
        pattern.push(b'*');
        pattern
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_side_key_is_in_the_slot_of_its_value_and_outside_the_namespace() {
        for names in ["", "shop:"].map(|it| Names::new(it.as_bytes()).unwrap()) {
            for key in ["", "a", "{t}a", "a{}b", "}{", "{", "a{b}{c}", "{{x}}"].map(str::as_bytes) {
                let (value, lease) = (names.outer(key), names.outer(&Side::Lease.of(key)));
                assert_eq!(Slot::of(&lease), Slot::of(&value));
                assert_eq!(names.inner(&lease), Some(Side::Lease.of(key)));
                assert_eq!(names.inner(&value).as_deref(), Some(key));
            }
        }
        let names = Names::new(b"shop:").unwrap();
        assert_eq!(names.outer(&Side::Lease.of(b"{7}a")), b"__slotwise:lease:{7}shop:{7}a");
        assert_eq!(names.inner(b"__slotwise:lease:{7}other:{7}a"), None);
    }
}
