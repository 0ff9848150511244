//! Subscriptions, the removal listener and statistics. A move must show in none of them.

use std::{iter, time::Duration};

use slotwise::{Cause, Event, Filter, Result, Subscription};

use super::Setup;

on_local_slots!(
    a_subscription_hears_each_change_once,
    a_full_subscription_says_what_it_missed,
    the_listener_hears_of_each_value_once,
    statistics_count_calls,
);

const MINUTE: Duration = Duration::from_secs(60);

fn waiting(subscription: &mut Subscription) -> Vec<Event> {
    iter::from_fn(|| subscription.try_recv()).collect()
}

fn a_subscription_hears_each_change_once(setup: Setup) -> Result<()> {
    let it = setup.build();
    let filters = [Filter::all(), Filter::prefix("fo"), Filter::tag("t")];
    let [all, prefix, tag] = filters.map(|filter| it.subscribe(filter, 100));
    it.insert("foo", 1)?;
    it.insert("{t}a", 2)?;
    it.expire("foo", MINUTE)?;
    it.invalidate_tag("t")?;
    let events = [
        Event::Written(b"foo".into()),
        Event::Written(b"{t}a".into()),
        Event::DeadlineChanged(b"foo".into()),
        Event::Removed(b"{t}a".into(), Cause::Removed),
    ];
    assert_eq!(waiting(&mut all?), events);
    assert_eq!(waiting(&mut prefix?), [events[0].clone(), events[2].clone()]);
    assert_eq!(waiting(&mut tag?), [events[1].clone(), events[3].clone()]);
    Ok(())
}

fn a_full_subscription_says_what_it_missed(setup: Setup) -> Result<()> {
    let it = setup.build();
    let mut subscription = it.subscribe(Filter::all(), 1)?;
    (0..10).try_for_each(|n| it.insert(n, n))?;
    assert_eq!(waiting(&mut subscription), [Event::Written(b"0".into()), Event::Missed(9)]);
    Ok(())
}

fn the_listener_hears_of_each_value_once(setup: Setup) -> Result<()> {
    let (listener, removals) = std::sync::mpsc::channel();
    let it = Setup { listener: Some(listener), ..setup }.build();
    it.insert("k", 1)?;
    it.insert("k", 2)?;
    it.remove("k")?;
    it.insert_with_ttl("k", 3, MINUTE)?;
    it.insert("stays", 4)?;
    it.pass(MINUTE);
    it.maintain()?;
    it.clear()?;
    let causes = [Cause::Replaced, Cause::Removed, Cause::Expired, Cause::Removed];
    assert_eq!(removals.try_iter().collect::<Vec<_>>(), (1..).zip(causes).collect::<Vec<_>>());
    Ok(())
}

fn statistics_count_calls(setup: Setup) -> Result<()> {
    let it = setup.build();
    (0..5).try_for_each(|n| it.insert(n, n))?;
    (0..8).try_for_each(|n| it.get(n).map(drop))?;
    it.get_many(&[0, 9])?;
    it.contains_key(0)?;
    let stats = it.stats()?;
    assert_eq!((stats.hits, stats.misses, stats.inserts), (6, 4, 5));
    assert_eq!((stats.evictions, stats.expirations), (0, 0));
    Ok(())
}
