//! A locked slot, as commands change it.

use slotwise_core::raw::{Edit as _, Entry, HashedKey, Lifetime, SlotWriter, Timestamp, Usage};

use super::notes::event_of;
use super::reader::{Collection, is_live};
use super::{Class, Notes, Reader, Refusal, Result};
use crate::value::{Edit, Hash, Value};

/// A slot that is locked for writing. A method that fails has changed nothing.
pub struct Writer<'a, 'b> {
    slot: &'a mut SlotWriter<'b, Value>,
    pub notes: Notes,
    /// What commands take for now, if not what the slot's clock shows.
    pub time: Option<i64>,
}

impl Reader for Writer<'_, '_> {
    fn value(&self, key: &[u8]) -> Option<&Value> {
        self.slot.reader().touch(self.key(key)).map(Entry::value).filter(|it| is_live(it, self))
    }

    fn contains(&self, key: &[u8]) -> bool {
        self.slot.reader().contains(key)
    }

    fn deadline(&self, key: &[u8]) -> Option<i64> {
        self.slot.reader().deadline(key)
    }

    fn now(&self) -> i64 {
        self.time.unwrap_or_else(|| Reader::now(&self.slot.reader()))
    }
}

impl<'a, 'b> Writer<'a, 'b> {
    pub fn new(slot: &'a mut SlotWriter<'b, Value>) -> Self {
        slot.freeze_time();
        Self { slot, notes: Notes::default(), time: None }
    }

    pub fn stop_time(&mut self) {
        self.slot.stop_time();
    }

    pub fn string(&self, key: &[u8]) -> Result<Option<&[u8]>> {
        (self as &dyn Reader).string(key)
    }

    pub fn reader(&self) -> &dyn Reader {
        self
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
        let class =
            if self.notes.event == Some("restore") { Class::GENERIC } else { Class::of(&value) };
        let is_new = self.is_new(key);
        self.slot.set(self.key(key), value, lifetime)?;
        self.note_stored(class, key, is_new);
        if deadline.is_some() && self.notes.event.is_none() {
            self.notes.announce(Class::GENERIC, "expire", key);
        }
        Ok(())
    }

    /// Stores the copy of another key, with its deadline or its lack of one.
    pub fn insert_copy(&mut self, key: &[u8], value: Value, deadline: Option<i64>) -> Result {
        let (deadline, is_new) = (deadline.map(|millis| self.timestamp(millis)), self.is_new(key));
        self.slot.set(self.key(key), value, deadline.into())?;
        self.note_stored(Class::GENERIC, key, is_new);
        Ok(())
    }

    /// Stores a string, and keeps the key's deadline or its lack of one.
    pub fn update(&mut self, key: &[u8], value: Value) -> Result {
        let hashed = self.key(key);
        let old = self.slot.reader().peek(hashed);
        let (lifetime, is_new) =
            (old.map_or(Lifetime::Default, |old| old.meta().deadline.into()), old.is_none());
        self.slot.set_labelled(hashed, value, lifetime, old.and_then(Entry::labels).cloned())?;
        self.note_stored(Class::STRING, key, is_new);
        Ok(())
    }

    /// Stores all of these strings, or none.
    pub fn insert_strings(&mut self, pairs: &[[&[u8]; 2]]) -> Result {
        let (mut staged, mut need) = (Vec::new(), Usage::default());
        for &[key, value] in pairs {
            let (key, value) = (self.key(key), Value::from(value));
            let prepared = self.slot.prepare(key, &value, Lifetime::Default, None)?;
            need = need + prepared.usage::<Value>(key);
            staged.push((key, value, prepared));
        }
        self.slot.check_room(staged.iter().map(|&(key, ..)| key), need)?;
        for (key, value, prepared) in staged {
            let is_new = self.is_new(key.bytes());
            self.slot.put(key, value, prepared);
            self.note_stored(Class::STRING, key.bytes(), is_new);
        }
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
        let was_live = !Hash::are_deadlines_used() || self.contains(key);
        let is_removed = self.slot.remove(self.key(key)) && was_live;
        if is_removed {
            self.note(Class::GENERIC, "del", key);
        }
        is_removed
    }

    /// Moves a value to another key, with its deadline.
    pub fn rename(&mut self, from: &[u8], to: &[u8]) -> Result {
        let (from, to) = (self.key(from), self.key(to));
        let entry = self.slot.reader().peek(from).ok_or(Refusal::NO_SUCH_KEY)?;
        let labels = self.slot.config().move_labels(to.bytes(), entry.labels());
        let prepared =
            self.slot.prepare(to, entry.value(), entry.meta().deadline.into(), labels)?;
        let is_new = self.is_new(to.bytes());
        let entry = self.slot.unlink(from).ok_or(Refusal::NO_SUCH_KEY)?;
        self.slot.put(to, entry.into_value(), prepared);
        self.notes.announce(Class::NEW * u16::from(is_new), "new", to.bytes());
        self.notes.announce(Class::GENERIC, "rename_from", from.bytes());
        self.note(Class::GENERIC, "rename_to", to.bytes());
        Ok(())
    }

    /// Sets or clears a deadline, and returns whether the key exists. One in the past removes it.
    pub fn set_deadline(&mut self, key: &[u8], deadline: Option<i64>) -> bool {
        if deadline.is_some_and(|deadline| deadline <= self.now()) {
            let existed = self.slot.remove(self.key(key));
            if existed {
                self.note(Class::EXPIRED, "expired", key);
            }
            return existed;
        }
        let at = deadline.map(|millis| self.timestamp(millis));
        let exists = self.contains(key) && self.slot.set_deadline(self.key(key), at);
        if exists {
            self.note(Class::GENERIC, if at.is_some() { "expire" } else { "persist" }, key);
        }
        exists
    }

    /// Applies an edit that adds at most `bytes` to a value, which starts empty if there is none.
    /// The caller has checked the value's type.
    pub fn grow(&mut self, key: &[u8], bytes: usize, edit: Edit) -> Result {
        let ((class, event), hashed) = (event_of(&edit), self.key(key));
        let weight = self
            .slot
            .reader()
            .peek(hashed)
            .filter(|it| is_live(it.value(), self))
            .map(Entry::weight);
        // The store drops a value that has outgrown it. Refusing the command loses nothing.
        self.slot.check_fits(Usage::entry(weight.unwrap_or(0) + bytes as u64))?;
        if weight.is_some() {
            self.slot.check_log_room(key.len() + bytes)?;
            self.slot.edit(hashed, edit)?;
        } else {
            let mut value = edit.empty_value();
            edit.apply(&mut value);
            self.slot.set(hashed, value, Lifetime::Default)?;
            self.notes.announce(Class::NEW, "new", key);
        }
        self.note(class, self.notes.event.unwrap_or(event), key);
        Ok(())
    }

    /// Applies an edit that removes elements, and removes the key with the last of them.
    pub fn shrink(&mut self, key: &[u8], edit: Edit) {
        let ((class, event), hashed) = (event_of(&edit), self.key(key));
        // This fails only if an app's weigher finds the smaller value too large. The key is gone then.
        if self.slot.edit(hashed, edit).unwrap_or(true) {
            self.note(class, self.notes.event.unwrap_or(event), key);
        }
        if self.slot.reader().peek(hashed).is_some_and(|it| it.value().is_empty_collection()) {
            self.slot.remove(hashed);
            self.notes.announce(Class::GENERIC, "del", key);
        }
    }

    /// Removes the fields of a hash that have expired, and returns how many there were.
    pub fn drop_expired_fields(&mut self, key: &[u8]) -> usize {
        let entry =
            Hash::are_deadlines_used().then(|| self.slot.reader().peek(self.key(key))).flatten();
        let Some(Value::Hash(hash)) = entry.map(Entry::value) else { return 0 };
        let fields: Box<[_]> = hash.at_time(self.now() as u64).expired().map(Box::from).collect();
        let count = fields.len();
        if count > 0 {
            let event = self.notes.event.replace("hexpired");
            self.shrink(key, Edit::HashRemove(fields));
            self.notes.event = event;
        }
        count
    }

    /// Counts a change, and announces it.
    #[inline]
    fn note(&mut self, class: u16, event: &'static str, key: &[u8]) {
        self.notes.changes += 1;
        self.notes.announce(class, event, key);
    }

    #[inline]
    fn note_stored(&mut self, class: u16, key: &[u8], is_new: bool) {
        self.notes.announce(Class::NEW * u16::from(is_new), "new", key);
        self.note(class, self.notes.event.unwrap_or("set"), key);
    }

    /// False unless somebody cares.
    #[inline]
    fn is_new(&self, key: &[u8]) -> bool {
        self.notes.tuning.classes & Class::NEW != 0 && !self.contains(key)
    }

    fn timestamp(&self, unix_millis: i64) -> Timestamp {
        self.slot.config().wall_offset().timestamp_of_millis(unix_millis as u64)
    }

    fn key<'k>(&self, key: &'k [u8]) -> HashedKey<'k> {
        self.slot.config().key(key)
    }
}
