//! Moving a slot between caches, key by key.

use std::{
    collections::BTreeMap,
    sync::atomic::{AtomicBool, Ordering::SeqCst},
    thread,
    time::Duration,
};

use slotwise::{
    Batch, Bincode, Cache, Clock, Codec, ErrorKind, ManualClock, RawBytes, Slot, SlotExport, Ttl,
};

fn slot() -> Slot {
    Slot::of("t")
}

fn key(number: u64) -> String {
    format!("{{t}}{number}")
}

fn filled(keys: u64) -> Cache<u64> {
    let cache = Cache::builder().seed(1).build();
    cache.insert_many((0..keys).map(|number| (key(number), number))).unwrap();
    cache
}

fn contents(cache: &Cache<u64>) -> BTreeMap<Vec<u8>, u64> {
    cache.raw_store().audit();
    cache.iter().collect()
}

/// Runs a walk to its end, and returns the size of each batch.
fn finish<V, C: Codec<V>>(mut export: SlotExport<V, C>, target: &Cache<V, C>) -> Vec<usize> {
    let mut sizes = Vec::new();
    while let Some(batch) = export.next_batch().unwrap() {
        assert!(target.import(&Batch::from_bytes(&batch.to_bytes()).unwrap()).unwrap());
        export.acknowledge(&batch);
        sizes.push(batch.len());
    }
    sizes
}

#[test]
fn a_big_slot_moves_in_full_batches_and_alone() {
    let (source, target) = (filled(3000), Cache::default());
    let expected = contents(&source);
    source.insert("elsewhere", 1).unwrap();
    assert_eq!(source.count_keys_in_slot(slot()), 3000);
    assert_eq!(source.keys_in_slot(slot(), 7).len(), 7);

    assert_eq!(finish(source.export_slot(slot()).unwrap().max_keys(100), &target), [100; 30]);
    assert_eq!(contents(&target), expected);
    assert_eq!((source.len(), source.raw_store().open_tickets()), (1, 0));
}

#[test]
fn batches_keep_to_their_bytes_and_a_larger_value_goes_alone() {
    let [source, target] = [(); 2].map(|()| Cache::<Vec<u8>>::builder().codec(RawBytes).build());
    source.insert_many((0..6).map(|number| (key(number), vec![0; 400]))).unwrap();
    assert_eq!(finish(source.export_slot(slot()).unwrap().max_bytes(1000), &target), [2; 3]);
    assert_eq!(finish(target.export_slot(slot()).unwrap().max_bytes(100), &source), [1; 6]);
}

#[test]
fn deadlines_travel_and_expired_keys_do_not() {
    let clock = ManualClock::starting_at(std::time::UNIX_EPOCH + Duration::from_secs(1 << 30));
    let [source, target] = [(); 2].map(|()| Cache::<u64>::builder().clock(clock.clone()).build());
    source.insert_with_ttl(key(1), 1, Duration::from_secs(1)).unwrap();
    source.insert_with_ttl(key(2), 2, Duration::from_secs(60)).unwrap();
    clock.advance(Duration::from_secs(10));
    assert_eq!(source.count_keys_in_slot(slot()), 1);

    let mut export = source.export_slot(slot()).unwrap();
    let batch = export.next_batch().unwrap().unwrap();
    let deadlines: Vec<_> = batch.items().map(|item| item.deadline()).collect();
    assert_eq!(deadlines, [Some(clock.now() + Duration::from_secs(50))]);
    finish(export, &target);
    assert_eq!(target.ttl(key(2)), Some(Ttl::Left(Duration::from_secs(50))));
    assert_eq!((source.len(), target.len()), (0, 1));
}

#[test]
fn a_written_key_is_sent_again_and_a_removed_one_as_a_deletion() {
    let (source, target) = (filled(3), Cache::default());
    let mut export = source.export_slot(slot()).unwrap();
    let first = export.next_batch().unwrap().unwrap();
    target.import(&first).unwrap();
    assert_eq!(source.len(), 3, "nothing leaves before the acknowledgement");
    source.insert(key(0), 100).unwrap();
    source.remove(key(1));
    assert_eq!(export.acknowledge(&first), 1);

    let second = export.next_batch().unwrap().unwrap();
    let mut items: Vec<_> = second.items().map(|it| (it.key(), it.payload().is_some())).collect();
    items.sort_unstable();
    assert_eq!(items, [(&b"{t}0"[..], true), (b"{t}1", false)]);
    assert_eq!(export.acknowledge(&first), 0, "an old batch acknowledges nothing");
    finish(export, &target);
    assert_eq!(contents(&target), [(key(0).into(), 100), (key(2).into(), 2)].into());
}

#[test]
fn a_dropped_walk_still_owes_its_deletions() {
    let (source, target) = (filled(2), Cache::default());
    let mut export = source.export_slot(slot()).unwrap();
    target.import(&export.next_batch().unwrap().unwrap()).unwrap();
    assert_eq!(source.export_slot(slot()).unwrap_err().kind(), ErrorKind::Conflict);
    drop(export);

    source.remove(key(0));
    finish(source.export_slot(slot()).unwrap(), &target);
    assert_eq!(contents(&target), [(key(1).into(), 1)].into());
}

#[test]
fn an_abandoned_walk_names_its_doubtful_keys_and_owes_nothing() {
    let source = filled(1);
    let mut export = source.export_slot(slot()).unwrap();
    export.next_batch().unwrap();
    assert_eq!(export.abandon(), [key(0).into_bytes()]);
    source.remove(key(0));
    assert!(source.export_slot(slot()).unwrap().next_batch().unwrap().is_none());
}

#[test]
fn a_batch_delivered_again_does_not_undo_a_later_write() {
    let (source, target) = (filled(1), Cache::<u64>::default());
    let batch = source.export_slot(slot()).unwrap().next_batch().unwrap().unwrap();
    assert!(target.import(&batch).unwrap());
    target.insert(key(0), 100).unwrap();
    assert!(!target.import(&batch).unwrap());
    assert_eq!(target.get(key(0)), Some(100));
}

#[test]
fn a_refused_batch_changes_nothing() {
    let source = filled(10);
    source.insert(key(5), 1_000_000).unwrap();
    let batch = source.export_slot(slot()).unwrap().next_batch().unwrap().unwrap();

    let one_too_heavy = Cache::<u64>::builder().max_bytes(10_000, |_, &it| it as usize).build();
    assert_eq!(one_too_heavy.import(&batch).unwrap_err().kind(), ErrorKind::TooLarge);
    let too_small = Cache::<u64>::new(9);
    assert_eq!(too_small.import(&batch).unwrap_err().kind(), ErrorKind::TooLarge);
    let one_unreadable = Cache::<u16>::default();
    let error = one_unreadable.import(&batch).unwrap_err();
    assert!(error.to_string().starts_with("key \"{t}5\": cannot decode a u16"), "{error}");
    assert_eq!([one_too_heavy.len(), too_small.len(), one_unreadable.len()], [0; 3]);
}

#[test]
fn a_damaged_batch_is_refused() {
    let bytes = filled(2).export_slot(slot()).unwrap().next_batch().unwrap().unwrap().to_bytes();
    for at in 0..bytes.len() {
        let mut damaged = bytes.clone();
        damaged[at] ^= 1 << (at % 8);
        assert_eq!(Batch::from_bytes(&damaged).unwrap_err().kind(), ErrorKind::Corrupt);
        assert_eq!(Batch::from_bytes(&bytes[..at]).unwrap_err().kind(), ErrorKind::Corrupt);
    }
}

#[test]
fn a_batch_of_the_first_format_still_imports() {
    let batch = Batch::from_bytes(include_bytes!("../fixtures/v1.batch")).unwrap();
    let target = Cache::<u64>::builder().codec(Bincode::with_version(3)).build();
    target.insert("{t}gone", 1).unwrap();
    target.import(&batch).unwrap();
    assert_eq!(contents(&target), [(b"{t}kept".to_vec(), 300)].into());
}

#[test]
fn a_key_that_is_written_during_every_delivery_still_moves() {
    let (source, target) = (filled(1), Cache::<u64>::default());
    let increment = || source.modify(key(0), |count| *count += 1).unwrap().is_some();
    let mut export = source.export_slot(slot()).unwrap();
    for _ in 0..2 {
        let batch = export.next_batch().unwrap().unwrap();
        assert!(increment());
        assert_eq!(export.acknowledge(&batch), 0);
    }
    let batch = export.next_batch().unwrap().unwrap();
    let is_writing = AtomicBool::new(false);
    thread::scope(|scope| {
        let writer = scope.spawn(|| !is_writing.swap(true, SeqCst) && increment());
        while !is_writing.load(SeqCst) {
            thread::yield_now();
        }
        // On a busy machine, a run of yields can outlast the second for which a writer waits.
        thread::sleep(std::time::Duration::from_millis(5));
        assert_eq!(source.get(key(0)), Some(2), "readers do not wait");
        target.import(&batch).unwrap();
        assert_eq!(export.acknowledge(&batch), 1);
        assert!(!writer.join().unwrap(), "the writer waited, and then found the key gone");
    });
    assert_eq!(target.get(key(0)), Some(2));
}

/// Writes, removals, lost and repeated deliveries and dropped walks, in any order.
#[test]
fn the_target_ends_with_what_was_last_written() {
    for seed in 0..40 {
        let mut random = fastrand::Rng::with_seed(seed);
        let (source, target) = (filled(30), Cache::default());
        let mut expected = contents(&source);
        let begin = || source.export_slot(slot()).unwrap().max_keys(4).hold_after(u32::MAX);
        let (mut export, mut sent) = (begin(), Vec::new());
        for step in 100..200 {
            let key = key(random.u64(0..30));
            match random.u8(0..8) {
                0 | 1 if source.modify(&key, |value| *value = step).unwrap().is_some() => {
                    expected.insert(key.into_bytes(), step);
                }
                2 if source.remove(&key).is_some() => _ = expected.remove(key.as_bytes()),
                3 => sent.extend(export.next_batch().unwrap()),
                4 => _ = random.choice(&sent).map(|batch| target.import(batch).unwrap()),
                5 | 6 if !sent.is_empty() => {
                    target.import(&sent[sent.len() - 1]).unwrap();
                    export.acknowledge(&sent[sent.len() - 1]);
                }
                7 => {
                    drop(export);
                    export = begin();
                }
                _ => {}
            }
        }
        finish(export, &target);
        sent.iter().for_each(|late| _ = target.import(late).unwrap());
        assert_eq!((contents(&target), source.len()), (expected, 0), "seed {seed}");
    }
}
