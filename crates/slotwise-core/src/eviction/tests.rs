use super::*;

/// A store in which every handle is live, and which counts how many are checked.
#[derive(Default)]
struct Checks(usize);

impl Residents for Checks {
    fn count(&self) -> u64 {
        0
    }

    fn try_evict(&mut self, _: Handle, _: Trial) -> Fate {
        Fate::Evicted
    }

    fn cool(&mut self, _: Handle) -> bool {
        true
    }

    fn may_exist(&mut self, _: Handle) -> bool {
        self.0 += 1;
        true
    }

    fn prefetch(&self, _: Handle, _: Slot) {}
}

fn adopt_at_once(policy: &Policy, count: usize) -> usize {
    let (turns, mut checks) = (AtomicUsize::new(0), Checks::default());
    let mut visit = policy.enter(&turns);
    let handles: Vec<_> =
        (0..count as u32).map(|hash| visit.new_handle(Slot::wrapping(0), hash, 1)).collect();
    handles.into_iter().for_each(|handle| visit.adopt(handle, false, &mut checks));
    checks.0
}

#[test]
fn sweeping_follows_what_is_queued_however_the_handles_were_made() {
    for count in [10 * TURN, 10 * TURN + 1] {
        let policy = Policy::default();
        policy.resize(Some(100), 0);
        adopt_at_once(&policy, 16 * TURN);
        assert_eq!(adopt_at_once(&policy, count), 10 * 8 * TURN, "{count} handles");
    }
}
