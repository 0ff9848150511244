//! Random calls on a disk that fails each of its operations in turn. After a kill and after a power
//! cut, each slot must be as it was at some moment that the level of durability allows.

use std::{collections::BTreeMap, time::SystemTime};

use fastrand::Rng;
use slotwise::{Cache, Clock, Durability, Error, Item, ManualClock, Result, Slot, Ttl, Update};
use test_disk::{Fault, MissingFlush, TestDisk};

use super::listed;
use crate::support::seconds;

/// Two slots of one file, and one of another.
const TAGS: [&str; 3] = ["06S", "Qi", "foo"];
const FILES: &[&str] = &["00-", "11-"];
const LEVELS: [Durability; 3] =
    [Durability::EverySecond, Durability::EveryWrite, Durability::System];

/// Each key's value and deadline. Even values have the label `even`.
type Contents = BTreeMap<String, (u64, Option<SystemTime>)>;

struct Run {
    disk: TestDisk,
    level: Durability,
    clock: ManualClock,
    /// The contents after each call, and whether that call changes a slot in one step.
    history: Vec<(Contents, bool)>,
    /// The earliest of those that a kill may leave, and a power cut.
    written: usize,
    flushed: usize,
}

impl Run {
    fn play(disk: TestDisk, level: Durability, seed: u64) -> Self {
        let (clock, history) = (ManualClock::new(), vec![(Contents::new(), true)]);
        let mut run = Self { disk, level, clock, history, written: 0, flushed: 0 };
        let rng = &mut Rng::with_seed(seed);
        // The second process finds what the first one left, failures included.
        for calls in [30, 15] {
            let Ok(cache) = run.open(&run.disk) else { break };
            run.note(&cache, true, false);
            for _ in 0..calls {
                run.call(&cache, rng);
            }
            if calls == 15 || run.disk.struck().is_some() {
                // Dropping the cache would flush it.
                run.disk = run.disk.after_kill();
                break;
            }
        }
        run
    }

    fn open(&self, disk: &TestDisk) -> Result<Cache<u64>> {
        let builder = Cache::builder().max_entries(8).seed(1).clock(self.clock.clone());
        builder.open_with("folder", disk.options().durability(self.level))
    }

    fn call(&mut self, cache: &Cache<u64>, rng: &mut Rng) {
        let tag = TAGS[rng.usize(..TAGS.len())];
        let [key, other] = [(); 2].map(|()| format!("{{{tag}}}{}", rng.u8(..4)));
        let (odd, ttl) = (2 * self.history.len() as u64 + 1, seconds(rng.u64(1..6)));
        let (choice, may_evict) = (rng.u8(..20), cache.len() > 6);
        // `None` is a call that cannot say whether it failed.
        let result = match choice {
            0..3 => Some(cache.insert(&key, odd)),
            3..5 => Some(cache.insert_with_ttl(&key, odd, ttl)),
            5..7 => Some(cache.insert_item(&key, Item::new(odd - 1).label("even"))),
            7..10 => Some(cache.tag_transaction(tag, |txn| {
                txn.remove(&other)?;
                txn.insert(&key, odd)?;
                txn.insert(format!("{{{tag}}}last"), odd)
            })),
            10 => Some(
                cache
                    .update(&key, |it| it.map_or(Update::Keep, |it| Update::Replace(it + 2000)))
                    .map(drop),
            ),
            11 => Some(cache.sync()),
            12 => Some(cache.compact()),
            13 => silent(cache.remove(&key)),
            14 => silent(cache.expire(&key, ttl)),
            15 => silent(cache.persist(&key)),
            16 => silent(cache.invalidate_tag(tag)),
            17 => silent(cache.invalidate_label("even")),
            18 if rng.bool() => silent((cache.clear(), ())),
            _ => silent((self.clock.advance(seconds(2)), ())),
        };
        let is_sound = match result {
            Some(result) => result.is_ok(),
            None => cache.folder_status().unwrap().failure.is_none(),
        };
        assert!(is_sound || self.disk.struck().is_some(), "call {choice} failed on a sound disk");
        let waits = self.level == Durability::EveryWrite || matches!(choice, 11 | 12);
        self.note(cache, !may_evict && choice < 16, is_sound && waits);
    }

    fn note(&mut self, cache: &Cache<u64>, is_atomic: bool, is_flushed: bool) {
        self.history.push((self.contents(cache), is_atomic));
        if self.disk.struck() != Some(Fault::Crash) {
            self.written = self.history.len() - 1;
            self.flushed = if is_flushed { self.written } else { self.flushed };
        }
    }

    fn contents(&self, cache: &Cache<u64>) -> Contents {
        let deadline = |key: &[u8]| match cache.ttl(key) {
            Some(Ttl::Left(left)) => Some(self.clock.now() + left),
            _ => None,
        };
        listed(cache.iter().map(|(key, value)| (key.clone(), (value, deadline(&key)))))
    }

    fn check(&self, has_failed: bool, seed: u64) -> Result<(), String> {
        self.check_on(&self.disk.after_kill(), self.written, has_failed)?;
        self.check_on(&self.disk.after_power_cut(seed), self.flushed, has_failed)
    }

    fn check_on(&self, disk: &TestDisk, earliest: usize, may_lose: bool) -> Result<(), String> {
        let cache = self.open(disk).map_err(|error| error.to_string())?;
        let (found, opened) = (self.contents(&cache), cache.folder_status().unwrap().opened);
        for tag in TAGS {
            let slot = Slot::of(tag);
            let of_slot = |contents: &Contents| {
                let mut part = contents.clone();
                part.retain(|key, it| {
                    Slot::of(key) == slot && it.1.is_none_or(|it| it > self.clock.now())
                });
                part
            };
            let found = of_slot(&found);
            let is_lost = opened.lost_slots.iter().any(|slots| slots.contains(&slot));
            let is_as_after = |step: usize| {
                let [before, after] =
                    [step.max(1) - 1, step].map(|it| of_slot(&self.history[it].0));
                let is_either =
                    |key| [&before, &after].iter().any(|it| it.get(key) == found.get(key));
                let is_between =
                    found.keys().chain(before.keys()).chain(after.keys()).all(is_either);
                found == after || step > earliest && !self.history[step].1 && is_between
            };
            let is_right = match is_lost {
                true => may_lose && found.is_empty(),
                // The ranges may be from different moments, and so over the bound together.
                false => opened.no_room > 0 || (earliest..self.history.len()).any(is_as_after),
            };
            if !is_right {
                return Err(format!(
                    "slot {tag} has {found:?}, not {:?} or later",
                    of_slot(&self.history[earliest].0)
                ));
            }
        }
        let even = found.values().filter(|it| it.0 % 2 == 0).count();
        assert_eq!(cache.invalidate_label("even"), even);
        Ok(())
    }
}

fn silent<T>(_: T) -> Option<Result<(), Error>> {
    None
}

/// Returns how many operations there were to fail.
fn fail_each_operation(fault: Fault) -> u32 {
    let mut operations = 0;
    for (level, seed) in LEVELS.into_iter().zip(fault as u64 * 3..) {
        for count in 0.. {
            let disk = TestDisk::default();
            disk.fail_after(count, fault, FILES);
            let run = Run::play(disk.clone(), level, seed);
            let outcome = run.check(fault != Fault::Crash, count.into());
            assert_eq!(outcome, Ok(()), "{level:?}, seed {seed}, operation {count}");
            if disk.struck().is_none() {
                operations += count;
                break;
            }
        }
    }
    operations
}

#[test]
fn a_crash_at_any_operation_keeps_the_promise_of_each_level() {
    assert!(fail_each_operation(Fault::Crash) > 300);
}

#[test]
fn so_does_one_operation_that_fails() {
    assert!(fail_each_operation(Fault::Once) > 300);
}

#[test]
fn so_does_a_disk_that_fails_for_good() {
    assert!(fail_each_operation(Fault::ForGood) > 300);
}

#[test]
fn a_missing_flush_of_a_file_or_of_the_folder_is_caught() {
    let failures = |flush: Option<MissingFlush>| {
        let fails = |&seed: &u64| {
            let disk = TestDisk::default();
            flush.into_iter().for_each(|flush| disk.leave_out(flush));
            Run::play(disk, LEVELS[seed as usize % 3], seed).check(false, seed).is_err()
        };
        (0..30).filter(fails).count()
    };
    assert_eq!(failures(None), 0);
    assert!(failures(Some(MissingFlush::File)) > 10);
    assert!(failures(Some(MissingFlush::Folder)) > 10);
}
