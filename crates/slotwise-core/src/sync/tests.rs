use std::thread;

use super::{BiasedLock, lock_parts::*};

fn biased() -> BiasedLock<(u64, u64)> {
    let lock = BiasedLock::new((0, 0), ());
    (0..=READS_FOR_BIAS).for_each(|_| drop(lock.read()));
    lock
}

#[test]
fn a_reader_with_a_flag_keeps_writers_out_as_the_plain_lock_does() {
    let (lock, twin) = (biased(), RwLock::new(()));
    let can_write = || (lock.try_write().is_some(), twin.try_write().is_some());
    let reading = (lock.read(), twin.read());
    assert!(my_reader_flags().unwrap()[0].load(Relaxed) != 0);
    assert_eq!([can_write(), can_write()], [(false, false); 2]);
    drop(reading);
    assert_eq!(can_write(), (true, true));
}

#[test]
fn a_thread_can_read_more_locks_than_it_has_flags() {
    let locks = [biased(), biased(), biased()];
    let mut guards = Vec::from(locks.each_ref().map(BiasedLock::read));
    while guards.pop().is_some() {
        let free = locks.iter().filter(|lock| lock.try_write().is_some());
        assert_eq!(free.count(), locks.len() - guards.len());
    }
}

#[test]
fn readers_never_see_half_a_write() {
    let lock = biased();
    thread::scope(|scope| {
        for _ in 0..3 {
            scope.spawn(|| {
                for step in 1..=100_000 {
                    let (a, b) = *lock.read();
                    assert_eq!(a, b);
                    if step % 200 == 0 {
                        let mut pair = lock.write();
                        pair.0 += 1;
                        thread::yield_now();
                        pair.1 += 1;
                    }
                }
            });
        }
    });
    assert_eq!(*lock.write(), (1500, 1500));
}
