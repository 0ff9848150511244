//! Walking all the keys.

use std::collections::BTreeSet;

use slotwise::{Cursor, Result};

use super::Setup;

on_any_slots!(a_scan_finds_every_key_that_stays, an_iterator_gives_keys_with_their_values);

fn a_scan_finds_every_key_that_stays(setup: Setup) -> Result<()> {
    let it = setup.build();
    let stayers: BTreeSet<_> = (0..90).map(|n| format!("{{{}}}{n}", n % 3).into_bytes()).collect();
    it.insert_many(stayers.iter().zip(0..).collect())?;
    let (mut found, mut next) = (BTreeSet::new(), Some(Cursor::START));
    for step in 0..1000 {
        let Some(cursor) = next else { break };
        let page = it.scan(cursor, 7)?;
        found.extend(page.keys.into_iter().filter(|key| !key.ends_with(b"passing")));
        next = page.next;
        it.insert(format!("{{{}}}{step}passing", step % 3), 0)?;
    }
    assert_eq!((found, next), (stayers, None));
    Ok(())
}

fn an_iterator_gives_keys_with_their_values(setup: Setup) -> Result<()> {
    let it = setup.build();
    let entries: BTreeSet<_> =
        (0..300).map(|n| (format!("{{{}}}{n}", n % 5).into_bytes(), n)).collect();
    it.insert_many(entries.iter().cloned().collect())?;
    assert_eq!(it.entries()?.into_iter().collect::<BTreeSet<_>>(), entries);
    Ok(())
}
