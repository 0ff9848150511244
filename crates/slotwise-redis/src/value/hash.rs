use std::collections::{BTreeSet, HashMap};
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use super::members::Members;
use super::{ALLOCATION, shown};

/// Whether any hash of this process has had a deadline. Until then, nobody looks for expired fields.
static ARE_DEADLINES_USED: AtomicBool = AtomicBool::new(false);

/// A Redis hash: fields and their values, in no promised order.
///
/// A field can have a deadline of its own. Once the system's clock has passed it, the field is hidden.
///
/// ```
/// # use std::time::{Duration, SystemTime};
/// let mut codes = slotwise_redis::Hash::from_iter([("ada", "1234"), ("grace", "9876")]);
/// codes.expire_at("ada", SystemTime::now() - Duration::from_secs(1));
/// assert_eq!((codes.get("ada"), codes.len()), (None, 1));
/// ```
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Hash(Box<Fields>);

#[derive(Clone, Debug, Default, PartialEq, Eq)]
struct Fields {
    members: Members<Box<[u8]>, Box<[u8]>>,
    value_bytes: usize,
    deadlines: Option<Box<Deadlines>>,
}

/// In Unix milliseconds, above 0.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
struct Deadlines {
    by_field: HashMap<Arc<[u8]>, u64>,
    in_order: BTreeSet<(u64, Arc<[u8]>)>,
    name_bytes: usize,
}

impl Hash {
    /// An empty hash.
    pub fn new() -> Self {
        Self::default()
    }

    /// The number of fields.
    pub fn len(&self) -> usize {
        self.now().len()
    }

    /// Whether there are no fields.
    pub fn is_empty(&self) -> bool {
        self.now().is_empty()
    }

    /// The value of a field.
    pub fn get(&self, field: impl AsRef<[u8]>) -> Option<&[u8]> {
        self.now().get(field.as_ref())
    }

    /// Sets a field, with no deadline, and returns the value it had.
    pub fn insert(&mut self, field: impl AsRef<[u8]>, value: impl AsRef<[u8]>) -> Option<Vec<u8>> {
        let has_expired = self.now().has_expired(field.as_ref());
        self.set_deadline(field.as_ref(), None);
        self.replace(field.as_ref(), value.as_ref()).filter(|_| !has_expired)
    }

    /// Removes a field, and returns the value it had.
    pub fn remove(&mut self, field: impl AsRef<[u8]>) -> Option<Vec<u8>> {
        let has_expired = self.now().has_expired(field.as_ref());
        self.set_deadline(field.as_ref(), None);
        let (_, old) = self.0.members.remove(field.as_ref())?;
        self.0.value_bytes -= old.len();
        (!has_expired).then(|| old.into())
    }

    /// Every field with its value.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&[u8], &[u8])> {
        self.now().iter()
    }

    /// When a field expires. `None` if it never does, or is absent.
    pub fn deadline(&self, field: impl AsRef<[u8]>) -> Option<SystemTime> {
        let millis = self.now().deadline(field.as_ref())?;
        UNIX_EPOCH.checked_add(Duration::from_millis(millis))
    }

    /// Gives a field a deadline, to the millisecond. False if there is no such field.
    pub fn expire_at(&mut self, field: impl AsRef<[u8]>, deadline: SystemTime) -> bool {
        let is_live = self.get(&field).is_some();
        is_live && self.set_deadline(field.as_ref(), Some(unix_millis(deadline)))
    }

    /// Takes a field's deadline away. False if it has none, or is absent.
    pub fn persist(&mut self, field: impl AsRef<[u8]>) -> bool {
        self.now().deadline(field.as_ref()).is_some() && self.set_deadline(field.as_ref(), None)
    }

    /// The fields that have not expired at this Unix millisecond.
    pub(crate) fn at_time(&self, now: u64) -> LiveFields<'_> {
        LiveFields { fields: &self.0, now }
    }

    /// All fields, expired or not.
    pub(crate) fn stored(&self) -> LiveFields<'_> {
        self.at_time(0)
    }

    fn now(&self) -> LiveFields<'_> {
        self.at_time(self.earliest_deadline().map_or(0, |_| unix_millis(SystemTime::now())))
    }

    pub(crate) fn earliest_deadline(&self) -> Option<u64> {
        Some(self.0.deadlines.as_ref()?.in_order.first()?.0)
    }

    pub(crate) fn are_deadlines_used() -> bool {
        ARE_DEADLINES_USED.load(Relaxed)
    }

    /// Sets a field, and keeps its deadline.
    pub(crate) fn replace(&mut self, field: &[u8], value: &[u8]) -> Option<Vec<u8>> {
        self.0.value_bytes += value.len();
        let old = self.0.members.insert(field.into(), value.into())?;
        self.0.value_bytes -= old.len();
        Some(old.into())
    }

    /// False if no such field is stored.
    pub(crate) fn set_deadline(&mut self, field: &[u8], deadline: Option<u64>) -> bool {
        if deadline.is_none() && self.0.deadlines.is_none() || self.0.members.get(field).is_none() {
            return false;
        }
        ARE_DEADLINES_USED.store(true, Relaxed);
        let Deadlines { by_field, in_order, name_bytes } =
            &mut **self.0.deadlines.get_or_insert_default();
        if let Some((name, old)) = by_field.remove_entry(field) {
            *name_bytes -= name.len();
            in_order.remove(&(old, name));
        }
        if let Some(deadline) = deadline.map(|it| it.clamp(1, i64::MAX as u64)) {
            let name = Arc::<[u8]>::from(field);
            *name_bytes += name.len();
            by_field.insert(name.clone(), deadline);
            in_order.insert((deadline, name));
        }
        self.0.deadlines.take_if(|it| it.by_field.is_empty());
        true
    }

    pub(super) fn weight(&self) -> usize {
        const DEADLINE: usize = 96;
        let deadlines =
            self.0.deadlines.as_ref().map_or(0, |it| it.by_field.len() * DEADLINE + it.name_bytes);
        self.0.members.weight() + self.0.members.len() * ALLOCATION + self.0.value_bytes + deadlines
    }
}

fn unix_millis(time: SystemTime) -> u64 {
    time.duration_since(UNIX_EPOCH).map_or(0, |it| it.as_millis().try_into().unwrap_or(u64::MAX))
}

/// A hash as it is at one moment.
#[derive(Clone, Copy)]
pub(crate) struct LiveFields<'a> {
    fields: &'a Fields,
    now: u64,
}

impl<'a> LiveFields<'a> {
    pub fn len(self) -> usize {
        self.fields.members.len() - self.expired().count()
    }

    pub fn is_empty(self) -> bool {
        let last = self
            .fields
            .deadlines
            .as_ref()
            .and_then(|it| Some((it.in_order.len(), it.in_order.last()?.0)));
        let (timed, last_deadline) = last.unwrap_or_default();
        timed == self.fields.members.len() && last_deadline <= self.now
    }

    pub fn get(self, field: &[u8]) -> Option<&'a [u8]> {
        self.fields
            .members
            .get(field)
            .filter(|_| !self.has_expired(field))
            .map(|(_, value)| &**value)
    }

    pub fn deadline(self, field: &[u8]) -> Option<u64> {
        self.any_deadline(field).filter(|&deadline| deadline > self.now)
    }

    /// The field at a position among the stored ones, unless it has expired.
    pub fn at(self, position: usize) -> Option<(&'a [u8], &'a [u8])> {
        let (field, value) = self.fields.members.at(position)?;
        (!self.has_expired(field)).then_some((field, &**value))
    }

    pub fn iter(self) -> impl ExactSizeIterator<Item = (&'a [u8], &'a [u8])> {
        let mut live = (0..self.fields.members.len()).filter_map(move |position| self.at(position));
        (0..self.len()).map(move |_| live.next().unwrap_or_default())
    }

    pub fn expired(self) -> impl Iterator<Item = &'a [u8]> {
        let all = self.fields.deadlines.iter().flat_map(|it| &it.in_order);
        all.take_while(move |it| it.0 <= self.now).map(|it| &*it.1)
    }

    fn has_expired(self, field: &[u8]) -> bool {
        self.any_deadline(field).is_some_and(|deadline| deadline <= self.now)
    }

    fn any_deadline(self, field: &[u8]) -> Option<u64> {
        self.fields.deadlines.as_ref()?.by_field.get(field).copied()
    }
}

impl<F: AsRef<[u8]>, V: AsRef<[u8]>> FromIterator<(F, V)> for Hash {
    fn from_iter<I: IntoIterator<Item = (F, V)>>(fields: I) -> Self {
        let mut hash = Self::new();
        hash.extend(fields);
        hash
    }
}

impl<F: AsRef<[u8]>, V: AsRef<[u8]>> Extend<(F, V)> for Hash {
    fn extend<I: IntoIterator<Item = (F, V)>>(&mut self, fields: I) {
        for (field, value) in fields {
            self.insert(field, value);
        }
    }
}

impl fmt::Debug for Hash {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map()
            .entries(self.iter().map(|(field, value)| (shown(field), shown(value))))
            .finish()
    }
}
