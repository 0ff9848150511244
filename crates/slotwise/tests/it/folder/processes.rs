//! Real processes that are killed or traced, and a real disk that is full. Each test starts itself as
//! its child.
#![cfg(target_os = "linux")]

use std::{
    env, fs,
    io::{BufRead, BufReader},
    path::Path,
    process::{Command, Stdio},
    thread,
};

use slotwise::{Cache, Durability, Error, ErrorKind, FolderOptions};

const CHILD_FOLDER: &str = "SLOTWISE_TEST_CHILD_FOLDER";
/// Each writer keeps this many of its latest items.
const KEPT: u64 = 20;

/// Has `command`, which ends with this program, run the current test on `folder`.
fn as_child<'a>(command: &'a mut Command, folder: &Path) -> &'a mut Command {
    let test = thread::current().name().unwrap().to_owned();
    command.args(["--exact", &test, "--include-ignored", "--nocapture"]).env(CHILD_FOLDER, folder)
}

/// Says where each writer's count stands, and then each count that has been written.
fn write_until_killed(folder: &Path) {
    println!("\nopening");
    let cache = &Cache::<u64>::builder().open(folder).unwrap();
    let found = [0, 1].map(|writer| {
        let count = cache.get(format!("{{{writer}}}count")).unwrap_or(0);
        let items = (count.saturating_sub(KEPT) + 1..=count).map(|it| format!("{{{writer}}}{it}"));
        assert!(items.clone().all(|key| cache.contains_key(key)), "an item is lost");
        assert_eq!(cache.keys_of_tag(writer).len(), items.count() + usize::from(count > 0));
        println!("found {writer} {count}");
        (writer, count)
    });
    thread::scope(|scope| {
        for (writer, count) in found {
            scope.spawn(move || {
                for count in count + 1.. {
                    let written = cache.tag_transaction(writer, |txn| {
                        txn.insert(format!("{{{writer}}}count"), count)?;
                        txn.remove(format!("{{{writer}}}{}", count.saturating_sub(KEPT)))?;
                        txn.insert(format!("{{{writer}}}{count}"), count)
                    });
                    written.unwrap();
                    println!("wrote {writer} {count}");
                }
            });
        }
        loop {
            cache.compact().unwrap();
        }
    })
}

#[test]
fn a_thousand_kills_lose_no_write_and_undo_no_removal() {
    if let Some(folder) = env::var_os(CHILD_FOLDER) {
        return write_until_killed(folder.as_ref());
    }
    // A kill loses no page, so a disk would only make this slower.
    let folder = tempfile::tempdir_in("/dev/shm").unwrap();
    let (mut rng, mut counts) = (fastrand::Rng::with_seed(1), [0, 0]);
    for kill in 0..1000 {
        let mut command = Command::new(env::current_exe().unwrap());
        let mut child =
            as_child(&mut command, folder.path()).stdout(Stdio::piped()).spawn().unwrap();
        let lines = BufReader::new(child.stdout.take().unwrap()).lines().map(Result::unwrap);
        let last_line = if kill % 3 == 0 { 0 } else { rng.usize(1..300) };
        for (number, line) in lines.skip_while(|line| line != "opening").enumerate() {
            if let [verb, writer, count] = Vec::from_iter(line.split(' '))[..] {
                let (known, count) =
                    (&mut counts[usize::from(writer == "1")], count.parse().unwrap());
                assert!(
                    count == *known + 1 || verb == "found" && count == *known,
                    "{line} after {known}"
                );
                *known = count;
            }
            if number == last_line {
                (0..rng.u32(..400_000) * u32::from(number == 0))
                    .for_each(|_| std::hint::spin_loop());
                child.kill().unwrap();
            }
        }
        assert_eq!(child.wait().unwrap().code(), None, "the child ended by itself");
    }
    assert!(counts.iter().all(|&count| count > 1000), "{counts:?}");
}

fn fill_the_disk(disk: &Path) -> Result<(), Error> {
    let open = || Cache::<String>::builder().open(disk.join("cache"));
    let (cache, ballast) = (open()?, disk.join("ballast"));
    fs::write(&ballast, vec![1; 4 << 20])?;
    let (stored, refusal) =
        (0_u64..).find_map(|key| Some((key, cache.insert(key, "x".repeat(1000)).err()?))).unwrap();
    assert_eq!((refusal.kind(), cache.get(stored)), (ErrorKind::Io, None));
    assert!(refusal.to_string().contains("No space left"), "{refusal}");
    assert!(stored > 1000 && cache.compact().is_err());

    (0..100).for_each(|key| assert!(cache.remove(key).is_some()));
    cache.sync()?;
    drop(cache);
    let cache = open()?;
    assert_eq!((cache.len() as u64, cache.get(99)), (stored - 100, None));

    fs::remove_file(ballast)?;
    cache.insert(stored, "x".repeat(100_000))?;
    cache.compact()?;

    // Now it fills the disk by itself, and only a compaction can make room.
    assert!((0_u64..).any(|key| cache.insert(("more", key), "x".repeat(1000)).is_err()));
    cache.clear();
    assert!((0..3).any(|_| cache.compact().is_ok()));
    cache.insert(0, "x".repeat(1 << 20))?;
    assert!(cache.folder_status().unwrap().failure.is_none());
    Ok(())
}

#[test]
#[ignore = "needs unshare, to mount a small disk"]
fn a_full_disk_refuses_writes_and_keeps_removals() {
    if let Some(disk) = env::var_os(CHILD_FOLDER) {
        return fill_the_disk(disk.as_ref()).unwrap();
    }
    let (disk, mut command) = (tempfile::tempdir().unwrap(), Command::new("unshare"));
    let script = format!(r#"mount -t tmpfs -o size=8m none "${CHILD_FOLDER}" && exec "$0" "$@""#);
    command.args(["-rm", "sh", "-c", &script]).arg(env::current_exe().unwrap());
    let output = as_child(&mut command, disk.path()).output().unwrap();
    assert!(String::from_utf8_lossy(&output.stdout).contains("1 passed"), "{output:?}");
}

/// The test disk shows when a flush is due. This shows that a flush reaches the system.
#[test]
#[ignore = "needs strace"]
fn new_folders_and_each_write_are_flushed_by_system_calls() {
    if let Some(parent) = env::var_os(CHILD_FOLDER) {
        let options = FolderOptions::new().durability(Durability::EveryWrite);
        let cache = Cache::builder().open_with(Path::new(&parent).join("a/b"), options).unwrap();
        println!("opened");
        cache.insert("foo", 1_u64).unwrap();
        return println!("inserted");
    }
    let (parent, mut command) = (tempfile::tempdir().unwrap(), Command::new("strace"));
    command.args(["-fy", "--trace=fsync,fdatasync,write"]).arg(env::current_exe().unwrap());
    let output = as_child(&mut command, parent.path()).output().unwrap();
    let trace = String::from_utf8_lossy(&output.stderr);
    let [opening, inserting] = [r#""opened"#, r#""inserted"#].map(|mark| {
        trace.find(mark).unwrap_or_else(|| panic!("the child never said {mark}:\n{trace}"))
    });
    let flushes = |calls: &str, file: &str| {
        let file = format!("<{}{file}>", parent.path().canonicalize().unwrap().display());
        calls.lines().any(|call| call.contains("sync(") && call.contains(&file))
    };
    for folder in ["", "/a", "/a/b"] {
        assert!(flushes(&trace[..opening], folder), "{folder:?} was not flushed");
    }
    assert!(flushes(&trace[opening..inserting], "/a/b/11-1.log"));
}
