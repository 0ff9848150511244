use std::sync::mpsc;

use slotwise::{Cache, Cause, Cluster, Event, Filter, FromKey, Key, KeyBuf, Result};

use super::CartLine;

fn line(user: u64) -> CartLine {
    CartLine { user, sku: "a:b".into(), size: None }
}

#[test]
fn a_tagged_field_is_the_keys_tag() -> Result<()> {
    let cache = Cache::<u64>::new(1000);
    cache.insert_many([(line(7), 2), (line(77), 3)])?;
    assert_eq!(CartLine::from_key(&KeyBuf::of(line(7)))?, line(7));
    assert_eq!(cache.invalidate_tag(7), 1);
    assert_eq!(cache.get_many(&[line(7), line(77)]), [None, Some(3)]);

    let cluster = Cluster::builder().shards(2).build()?;
    cluster.client().insert(line(7), 2)?;
    assert_eq!(cluster.client().get(line(7))?, Some(2));
    assert_eq!(cluster.client().invalidate_tag(7)?, 1);
    Ok(())
}

#[test]
fn listeners_events_iter_and_retain_can_have_the_typed_key() -> Result<()> {
    let (sender, removed) = mpsc::channel();
    let cache = Cache::<u64>::builder()
        .on_removal(move |key, _, _| sender.send(CartLine::from_key(key)).unwrap())
        .build();
    cache.insert_many([(line(1), 1), (line(2), 2)])?;
    let mut events = cache.subscribe(Filter::all(), 8);

    cache.retain(|key, _| CartLine::from_key(key).is_ok_and(|line| line.user == 2));

    assert_eq!(removed.try_recv().unwrap()?, line(1));
    let Some(Event::Removed(key, Cause::Removed)) = events.try_recv() else { panic!("no removal") };
    assert_eq!(CartLine::from_key(&key)?, line(1));
    let left: Result<Vec<_>> = cache.iter().map(|(key, _)| CartLine::from_key(&key)).collect();
    assert_eq!(left?, [line(2)]);
    Ok(())
}

/// Numbers are written in other ways as they and the key grow, and all must agree with the text.
#[test]
fn a_key_of_numbers_names_the_entry_that_its_text_does() -> Result<()> {
    #[derive(Key)]
    struct Plain(u64, i64);
    #[derive(Key)]
    #[key(prefix = "p")]
    struct Tagged(#[key(tag)] u64, i64);
    #[derive(Key)]
    struct Five(u64, i64, u64, i64, u64);

    let cache = Cache::default();
    let edges = || (0..19).flat_map(|power| [10_u64.pow(power) - 1, 10_u64.pow(power)]);
    for (a, b) in edges().flat_map(|a| edges().map(move |b| (a, b as i64))) {
        for b in [b, -b] {
            let keys: [(&dyn Key, _); 4] = [
                (&Plain(a, b), format!("{a}:{b}")),
                (&(a, b), format!("{a}:{b}")),
                (&Tagged(a, b), format!("p:{{{a}}}:{b}")),
                (&Five(a, b, a, b, a), format!("{a}:{b}:{a}:{b}:{a}")),
            ];
            for (key, text) in keys {
                cache.insert(&text, (a, b))?;
                assert_eq!(cache.get(key), Some((a, b)), "{text}");
                assert_eq!(cache.remove(key), Some((a, b)), "{text}");
            }
        }
    }
    Ok(())
}
