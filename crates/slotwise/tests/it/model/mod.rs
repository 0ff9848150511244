//! Runs a script on a cache and on a plain map, and compares them after every call.
//!
//! The property test and the `model` fuzz target share this module. The twin cannot know which
//! entry will be evicted, so it follows the listener, and checks that each eviction was allowed.

mod calls;
mod checks;
pub mod script;
mod twin;

use std::{
    collections::BTreeSet,
    sync::mpsc::{self, Receiver},
};

use script::{Call, Config, Name, Size, Step};
use slotwise::{Cache, Cause, ErrorKind, Eviction, Filter, ManualClock, Subscription};
use twin::{Twin, Value};

pub fn run(config: Config, steps: &[Step]) {
    let mut pair = Pair::new(config);
    for step in steps {
        match step {
            Step::Call(call) | Step::AlsoCall(call) => pair.call(call),
            Step::Load { key, meanwhile, size } => pair.load(*key, meanwhile.as_ref(), *size),
            Step::Watch { key, meanwhile, size } => pair.watch(*key, meanwhile.as_ref(), *size),
        }
        pair.cache.raw_store().audit();
        assert_eq!(pair.cache.raw_store().open_tickets(), 0);
    }
    pair.call(&Call::Sweep(script::Sweep::Clear));
    assert_eq!(pair.twin.leaving, []);
}

struct Pair {
    cache: Cache<Value>,
    twin: Twin,
    clock: ManualClock,
    next_id: u32,
    departures: Receiver<(Vec<u8>, Value, Cause)>,
    causes: Vec<Cause>,
    events: Subscription,
    /// The keys that the cache holds, going by its events.
    announced: BTreeSet<Vec<u8>>,
}

impl Pair {
    fn new(config: Config) -> Self {
        let (clock, (listener, departures)) = (ManualClock::new(), mpsc::channel());
        let mut builder = Cache::builder()
            .seed(1)
            .split_partitions_at(2)
            .eviction(if config.is_lru { Eviction::Lru } else { Eviction::Adaptive })
            .clock(clock.clone())
            .max_bytes(usize::MAX, |_, value: &Value| value.size.into())
            .on_removal(move |key, value, cause| {
                listener.send((key.to_vec(), *value, cause)).unwrap()
            });
        if let Some(span) = config.time_to_live {
            builder = builder.time_to_live(span.0);
        }
        if let Some(span) = config.time_to_idle {
            builder = builder.time_to_idle(span.0);
        }
        let cache = builder.build();
        cache.set_max_entries(config.bounds.entries);
        cache.set_max_bytes(config.bounds.bytes);
        let events = cache.subscribe(Filter::all(), 64);
        let (twin, causes, announced) = (Twin::new(config), Vec::new(), BTreeSet::new());
        Self { cache, twin, clock, next_id: 0, departures, causes, events, announced }
    }

    fn value(&mut self, size: Size) -> Value {
        self.next_id += 1;
        Value { id: self.next_id, size }
    }

    fn load(&mut self, key: Name, meanwhile: Option<&Call>, size: Option<Size>) {
        let (present, loaded) = (self.twin.get(key), size.map(|size| self.value(size)));
        let result = self.cache.clone().try_get_or_insert_with(key.text(), || {
            assert_eq!(present, None, "a loader ran for a key that has a value");
            let (changed, disowned) = self.interpose(key, meanwhile);
            if let Some(value) = loaded.filter(|_| !changed && !disowned) {
                self.twin.insert(key, value, self.twin.usual_deadline());
            }
            loaded.ok_or("failed")
        });
        assert_eq!(result.ok(), present.or(loaded));
        self.compare(&[]);
    }

    fn watch(&mut self, key: Name, meanwhile: Option<&Call>, size: Size) {
        let (watch, value) = (self.cache.watch(&[key.text()]).unwrap(), self.value(size));
        let (changed, disowned) = self.interpose(key, meanwhile);
        let fits = self.twin.fits(1, Twin::weight(key, value));
        match self
            .cache
            .commit(watch, |tx| tx.insert(key.text(), value))
            .map_err(|error| error.kind())
        {
            // Clearing or invalidating an absent key may count as a change.
            Err(ErrorKind::Conflict) if changed || disowned => {}
            Err(ErrorKind::TooLarge) if !changed && !fits => {}
            Ok(()) if !changed && fits => self.twin.put(key, value, self.twin.usual_deadline()),
            outcome => panic!("{outcome:?}, with changed = {changed} and fits = {fits}"),
        }
        self.compare(&[value]);
    }

    /// Makes a call, and says whether it changed `key`, and whether it set out to remove it.
    fn interpose(&mut self, key: Name, call: Option<&Call>) -> (bool, bool) {
        self.twin.changed.clear();
        self.twin.disowned.clear();
        if let Some(call) = call {
            self.call(call);
        }
        (self.twin.changed.contains(&key), self.twin.disowned.contains(&key))
    }
}
