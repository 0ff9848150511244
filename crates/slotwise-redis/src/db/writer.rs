//! A locked slot, as commands change it.

use slotwise_core::raw::{Edit as _, Entry, HashedKey, Lifetime, SlotWriter, Timestamp, Usage};

use super::reader::Collection;
use super::{Reader, Refusal, Result};
use crate::value::{Edit, Value};

/// A slot that is locked for writing. A method that fails has changed nothing.
pub struct Writer<'a, 'b>(&'a mut SlotWriter<'b, Value>);

impl Reader for Writer<'_, '_> {
    fn value(&self, key: &[u8]) -> Option<&Value> {
        self.0.reader().touch(self.key(key)).map(Entry::value)
    }

    fn contains(&self, key: &[u8]) -> bool {
        self.0.reader().contains(key)
    }

    fn deadline(&self, key: &[u8]) -> Option<i64> {
        self.0.reader().deadline(key)
    }

    fn now(&self) -> i64 {
        Reader::now(&self.0.reader())
    }
}

impl<'a, 'b> Writer<'a, 'b> {
    pub fn new(slot: &'a mut SlotWriter<'b, Value>) -> Self {
        slot.freeze_time();
        Self(slot)
    }

    pub fn string(&self, key: &[u8]) -> Result<Option<&[u8]>> {
        (self as &dyn Reader).string(key)
    }

    /// Stores a value. With no deadline, the lifetime is the one that the cache was built with.
    pub fn insert(&mut self, key: &[u8], value: Value, deadline: Option<i64>) -> Result {
        let lifetime = match deadline {
            Some(deadline) if deadline <= self.now() => {
                self.remove(key);
                return Ok(());
            }
            Some(deadline) => Lifetime::Until(self.timestamp(deadline)),
            None => Lifetime::Default,
        };
        Ok(self.0.set(self.key(key), value, lifetime)?)
    }

    /// Stores the copy of another key, with its deadline or its lack of one.
    pub fn insert_copy(&mut self, key: &[u8], value: Value, deadline: Option<i64>) -> Result {
        let deadline = deadline.map(|millis| self.timestamp(millis));
        Ok(self.0.set(self.key(key), value, deadline.into())?)
    }

    /// Stores a value, and keeps the key's deadline or its lack of one.
    pub fn update(&mut self, key: &[u8], value: Value) -> Result {
        let key = self.key(key);
        let old = self.0.reader().peek(key);
        let lifetime = old.map_or(Lifetime::Default, |old| old.meta().deadline.into());
        Ok(self.0.set_labelled(key, value, lifetime, old.and_then(Entry::labels).cloned())?)
    }

    /// Stores all of these strings, or none.
    pub fn insert_strings(&mut self, pairs: &[[&[u8]; 2]]) -> Result {
        let (mut staged, mut need) = (Vec::new(), Usage::default());
        for &[key, value] in pairs {
            let (key, value) = (self.key(key), Value::from(value));
            let prepared = self.0.prepare(key, &value, Lifetime::Default, None)?;
            need = need + prepared.usage::<Value>(key);
            staged.push((key, value, prepared));
        }
        self.0.check_room(staged.iter().map(|&(key, ..)| key), need)?;
        staged.into_iter().for_each(|(key, value, prepared)| self.0.put(key, value, prepared));
        Ok(())
    }

    /// Stores the result of a `STORE` command, which removes the key if it is empty.
    pub fn replace(&mut self, key: &[u8], collection: impl Collection) -> Result {
        if collection.len() > 0 {
            return self.insert(key, collection.into(), None);
        }
        self.remove(key);
        Ok(())
    }

    pub fn remove(&mut self, key: &[u8]) -> bool {
        self.0.remove(self.key(key))
    }

    /// Moves a value to another key, with its deadline.
    pub fn rename(&mut self, from: &[u8], to: &[u8]) -> Result {
        let (from, to) = (self.key(from), self.key(to));
        let entry = self.0.reader().peek(from).ok_or(Refusal::NO_SUCH_KEY)?;
        let labels = self.0.config().move_labels(to.bytes(), entry.labels());
        let prepared = self.0.prepare(to, entry.value(), entry.meta().deadline.into(), labels)?;
        let entry = self.0.unlink(from).ok_or(Refusal::NO_SUCH_KEY)?;
        self.0.put(to, entry.into_value(), prepared);
        Ok(())
    }

    /// Sets or clears a deadline, and returns whether the key exists. One in the past removes it.
    pub fn set_deadline(&mut self, key: &[u8], deadline: Option<i64>) -> bool {
        if deadline.is_some_and(|deadline| deadline <= self.now()) {
            return self.remove(key);
        }
        let deadline = deadline.map(|millis| self.timestamp(millis));
        self.0.set_deadline(self.key(key), deadline)
    }

    /// Applies an edit that adds at most `bytes` to a value, which starts empty if there is none.
    /// The caller has checked the value's type.
    pub fn grow(&mut self, key: &[u8], bytes: usize, edit: Edit) -> Result {
        let weight = self.0.reader().peek(self.key(key)).map(Entry::weight);
        // The store drops a value that has outgrown it. Refusing the command loses nothing.
        self.0.check_fits(Usage::entry(weight.unwrap_or(0) + bytes as u64))?;
        if weight.is_some() {
            self.0.check_log_room(key.len() + bytes)?;
            self.0.edit(self.key(key), edit)?;
            return Ok(());
        }
        let mut value = edit.empty_value();
        edit.apply(&mut value);
        self.insert(key, value, None)
    }

    /// Applies an edit that removes elements, and removes the key with the last of them.
    pub fn shrink(&mut self, key: &[u8], edit: Edit) {
        // This fails only if an app's weigher finds the smaller value too large. The key is gone then.
        _ = self.0.edit(self.key(key), edit);
        if self.value(key).is_some_and(Value::is_empty_collection) {
            self.remove(key);
        }
    }

    fn timestamp(&self, unix_millis: i64) -> Timestamp {
        self.0.config().wall_offset().timestamp_of_millis(unix_millis as u64)
    }

    fn key<'k>(&self, key: &'k [u8]) -> HashedKey<'k> {
        self.0.config().key(key)
    }
}
