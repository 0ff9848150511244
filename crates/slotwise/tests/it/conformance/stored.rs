//! DUMP payloads and snapshots, which pass between all kinds.

use std::time::Duration;

use slotwise::{ErrorKind, Result};

use super::{Kind, Setup, failure};

on_any_slots!(
    a_payload_is_the_same_everywhere,
    a_restore_refuses_a_live_key_and_a_damaged_payload,
    a_snapshot_goes_to_a_cache_and_back,
    live_keys_win_over_a_snapshot,
);

const HOUR: Duration = Duration::from_secs(3600);

fn a_payload_is_the_same_everywhere(setup: Setup) -> Result<()> {
    let (it, plain) = (setup.build(), Setup::new(Kind::Cache).build());
    it.insert("k", 7)?;
    plain.insert("k", 7)?;
    let payload = plain.dump("k")?.unwrap();
    assert_eq!([it.dump("k")?, it.dump("absent")?], [Some(payload.clone()), None]);
    it.restore("copy", &payload)?;
    assert_eq!(it.get("copy")?, Some(7));
    Ok(())
}

fn a_restore_refuses_a_live_key_and_a_damaged_payload(setup: Setup) -> Result<()> {
    let it = setup.build();
    it.insert_many(vec![("a", 1), ("b", 2)])?;
    let mut payload = it.dump("a")?.unwrap();
    assert_eq!(failure(it.restore("b", &payload)), Some(ErrorKind::KeyExists));
    payload[3] ^= 1;
    assert_eq!(failure(it.restore("c", &payload)), Some(ErrorKind::Corrupt));
    assert_eq!(it.get_many(&["b", "c"])?, [Some(2), None]);
    Ok(())
}

fn a_snapshot_goes_to_a_cache_and_back(setup: Setup) -> Result<()> {
    let (it, folder) = (setup.build(), tempfile::tempdir()?);
    let (there, back) = (folder.path().join("there"), folder.path().join("back"));
    let keys: Vec<_> = (0..60).map(|n| format!("{{{}}}{n}", n % 5)).collect();
    it.insert_many(keys.iter().zip(0..).collect())?;
    it.insert_with_ttl("{0}brief", 60, HOUR)?;
    assert_eq!(it.save(&there)?.entries, 61);

    let plain = Setup::new(Kind::Cache).build();
    plain.load(&there)?;
    plain.save(&back)?;
    it.clear()?;
    assert_eq!(it.load(&back)?.loaded, 61);
    assert_eq!(it.get_many(&keys)?, (0..60).map(Some).collect::<Vec<_>>());
    it.assert_left("{0}brief", HOUR)
}

fn live_keys_win_over_a_snapshot(setup: Setup) -> Result<()> {
    let (it, folder) = (setup.build(), tempfile::tempdir()?);
    let path = folder.path().join("snapshot");
    it.insert_many(vec![("{t}a", 1), ("{t}b", 2)])?;
    it.save(&path)?;
    it.insert("{t}a", 3)?;
    it.remove("{t}b")?;
    assert_eq!(it.load(&path)?.loaded, 1);
    assert_eq!(it.get_many(&["{t}a", "{t}b"])?, [Some(3), Some(2)]);
    Ok(())
}
