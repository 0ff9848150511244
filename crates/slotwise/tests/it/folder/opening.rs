//! What `open` makes of the files that it finds.

use std::{
    collections::BTreeMap,
    fs,
    path::Path,
    time::{Duration, Instant, UNIX_EPOCH},
};

use slotwise::{
    Bincode, Cache, CacheBuilder, Cluster, ErrorKind, FolderOptions, ManualClock, Result, Slot, Ttl,
};
use tempfile::TempDir;

use super::listed;
use crate::support::seconds;

/// The first file of the slot of `foo`.
const FILE: &str = "11-1.log";

fn builder() -> CacheBuilder<u64> {
    Cache::builder().clock(ManualClock::starting_at(UNIX_EPOCH + seconds(1 << 30)))
}

fn filled() -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    let cache = builder().open(&folder).unwrap();
    cache.insert_many([("foo", 1), ("bar", 2)]).unwrap();
    cache.insert("{foo}2", 3).unwrap();
    folder
}

fn files(folder: impl AsRef<Path>) -> BTreeMap<String, Vec<u8>> {
    let read =
        |it: fs::DirEntry| (it.file_name().into_string().unwrap(), fs::read(it.path()).unwrap());
    folder.as_ref().read_dir().unwrap().map(|it| read(it.unwrap())).collect()
}

fn change(folder: &TempDir, change: impl FnOnce(&mut Vec<u8>)) {
    let mut bytes = fs::read(folder.path().join(FILE)).unwrap();
    change(&mut bytes);
    fs::write(folder.path().join(FILE), bytes).unwrap();
}

fn end_of_records(file: &[u8]) -> usize {
    file.iter().rposition(|&byte| byte != 0).unwrap() + 1
}

#[track_caller]
fn assert_refused<T>(
    folder: &TempDir,
    open: impl FnOnce() -> Result<T>,
    kind: ErrorKind,
    words: &str,
) {
    let before = files(folder);
    let error = open().err().expect("an error");
    assert!(error.kind() == kind && error.to_string().contains(words), "{error:?}");
    assert!(files(folder) == before, "the folder changed");
}

#[test]
fn a_torn_tail_is_dropped_and_reported_once() {
    let folder = filled();
    change(&folder, |file| {
        let end = end_of_records(file);
        file[end..end + 3].copy_from_slice(&[40, 0, 7]);
    });
    for torn_bytes in [3, 0] {
        let opened = builder().open(&folder).unwrap().folder_status().unwrap().opened;
        assert_eq!((opened.loaded, opened.torn_bytes), (3, torn_bytes));
    }
}

#[test]
fn damage_is_refused_with_its_place_and_salvaged_on_request() {
    type Case = (fn(&TempDir), &'static str);
    let damages: [Case; 5] = [
        (|it| change(it, |file| file[75] ^= 1), "11-1.log: damaged data at byte "),
        (
            |it| change(it, |file| file.truncate(end_of_records(file) - 1)),
            "11-1.log: damaged data at byte ",
        ),
        (|it| change(it, |file| file[8] ^= 2), "the format version is wrong"),
        (|it| change(it, |file| file[25] ^= 1), "11-1.log"),
        (|it| fs::remove_file(it.path().join(FILE)).unwrap(), "11-*.log"),
    ];
    for (damage, words) in damages {
        let folder = filled();
        damage(&folder);
        assert_refused(&folder, || builder().open(&folder), ErrorKind::Corrupt, words);
        let damaged = files(&folder).remove(FILE);
        let cache = builder().open_with(&folder, FolderOptions::new().salvage()).unwrap();
        assert_eq!(listed(cache.iter()), [("bar".into(), 2)].into());
        assert!(cache.folder_status().unwrap().opened.lost_slots[0].contains(&Slot::of("foo")));
        assert!(files(&folder).remove("11-1.log.damaged") == damaged);
        drop(cache);
        assert_eq!(builder().open(&folder).unwrap().len(), 1);
    }
}

#[test]
fn a_folder_that_is_not_this_caches_to_open_is_left_alone() {
    let folder = filled();
    let open = || builder().open_with(&folder, FolderOptions::new().salvage());
    let first = open().unwrap();
    assert!(open().unwrap_err().to_string().contains("in use"));
    drop(first);

    fs::write(folder.path().join("notes.txt"), "mine").unwrap();
    assert_refused(&folder, open, ErrorKind::InvalidArgument, "notes.txt");
    fs::remove_file(folder.path().join("notes.txt")).unwrap();

    drop(Cluster::<u64>::builder().open(&folder).unwrap());
    assert_refused(&folder, open, ErrorKind::InvalidArgument, "Cluster::builder()");
    fs::remove_file(folder.path().join("nodes")).unwrap();

    change(&folder, |file| (file[8], file[50]) = (2, 2));
    assert_refused(&folder, open, ErrorKind::Unsupported, "format version 2");
}

#[test]
fn what_the_system_puts_in_a_folder_does_not_keep_it_from_opening() {
    let folder = filled();
    fs::create_dir(folder.path().join("lost+found")).unwrap();
    fs::write(folder.path().join(".DS_Store"), "").unwrap();
    assert_eq!(builder().open(&folder).unwrap().len(), 3);
}

#[test]
fn another_app_version_is_refused_or_starts_empty() {
    let folder = filled();
    let newer = || builder().codec(Bincode::with_version(2));
    assert_refused(&folder, || newer().open(&folder), ErrorKind::Codec, "version");
    let cache = newer().open_with(&folder, FolderOptions::new().discard_other_codec()).unwrap();
    assert!(cache.is_empty());
    cache.insert("new", 1).unwrap();
    drop(cache);
    assert_eq!(newer().open(&folder).unwrap().len(), 1);
}

#[test]
fn what_a_smaller_bound_leaves_out_never_comes_back() {
    let folder = tempfile::tempdir().unwrap();
    builder().open(&folder).unwrap().insert_many((0..100_u64).map(|it| (it, it))).unwrap();
    let small = builder().max_entries(10).open(&folder).unwrap();
    let (kept, opened) = (listed(small.iter()), small.folder_status().unwrap().opened);
    assert_eq!((kept.len(), opened.loaded, opened.no_room), (10, 10, 90));
    drop(small);
    assert_eq!(listed(builder().open(&folder).unwrap().iter()), kept);
}

#[test]
#[cfg(unix)]
fn only_the_owner_can_read_the_files() {
    use std::os::unix::fs::PermissionsExt;
    let parent = tempfile::tempdir().unwrap();
    let folder = parent.path().join("new/cache");
    Cluster::<u64>::builder().open(&folder).unwrap().compact().unwrap();
    let paths = Vec::from_iter(folder.read_dir().unwrap().map(|it| it.unwrap().path()));
    assert_eq!(paths.len(), 19);
    for path in paths.into_iter().chain([folder]) {
        assert_eq!(path.metadata().unwrap().permissions().mode() & 0o077, 0, "{path:?}");
    }
}

#[test]
fn the_log_is_compacted_by_itself() {
    let folder = tempfile::tempdir().unwrap();
    let cache = Cache::<String>::builder().open(&folder).unwrap();
    (0..300).for_each(|_| cache.insert("foo", "x".repeat(100_000)).unwrap());
    let give_up = Instant::now() + Duration::from_secs(60);
    while cache.folder_status().unwrap().bytes > 2 << 20 {
        assert!(Instant::now() < give_up);
        std::thread::yield_now();
    }
    drop(cache);
    assert!(files(&folder).values().map(Vec::len).sum::<usize>() < 5 << 20);
}

#[test]
fn a_folder_of_format_version_1_opens_whole() {
    let fixture = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/v1-folder");
    let folder = tempfile::tempdir().unwrap();
    files(fixture).iter().for_each(|(name, it)| fs::write(folder.path().join(name), it).unwrap());
    let clock = ManualClock::starting_at(UNIX_EPOCH + seconds(1 << 30));
    let cluster = Cluster::<u64>::builder().clock(clock).open(&folder).unwrap();
    assert_eq!((cluster.shards().len(), cluster.nodes().len()), (2, 4));
    assert_eq!(cluster.owner_of(Slot::of("foo")), Some(cluster.shards()[0]));
    let client = cluster.client();
    let found = client.get_many(&["foo", "{foo}2", "{foo}removed", "bar", "cleared"]).unwrap();
    assert_eq!(found, [Some(1), Some(300), None, Some(2), None]);
    assert_eq!(client.ttl("foo").unwrap(), Some(Ttl::Left(seconds(60))));
    assert_eq!(client.invalidate_label("a").unwrap(), 1);
}

#[test]
fn hits_make_a_cache_with_an_idle_time_rewrite_its_log() {
    let folder = tempfile::tempdir().unwrap();
    let cache = Cache::<u64>::builder().time_to_idle(seconds(1)).open(&folder).unwrap();
    let (before, give_up) =
        (cache.folder_status().unwrap().compactions, Instant::now() + seconds(60));
    while cache.folder_status().unwrap().compactions == before {
        assert!(Instant::now() < give_up);
        cache.get_or_insert_with("k", || 1);
        std::thread::yield_now();
    }
}
