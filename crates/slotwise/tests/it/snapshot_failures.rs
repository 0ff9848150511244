//! Saves that do not finish, and files that must not load.

use std::{
    env, fs,
    io::{self, BufRead, BufReader, Read},
    panic,
    path::PathBuf,
    process::{Command, Stdio},
};

use slotwise::{Bincode, Cache, ErrorKind, RawBytes, SnapshotOptions};
use tempfile::TempDir;

fn numbers(count: u64) -> Cache<u64> {
    let cache = Cache::default();
    cache.insert_many((0..count).map(|key| (key, key))).unwrap();
    cache
}

/// A folder with a good snapshot of three keys.
struct LastGood {
    folder: TempDir,
    path: PathBuf,
}

impl LastGood {
    fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("cache.snapshot");
        numbers(3).save(&path).unwrap();
        Self { folder, path }
    }

    #[track_caller]
    fn assert_untouched(&self) {
        assert_eq!(Cache::<u64>::default().load(&self.path).unwrap().loaded, 3);
    }

    #[track_caller]
    fn assert_alone(&self) {
        assert_eq!(fs::read_dir(&self.folder).unwrap().count(), 1);
    }
}

#[test]
fn a_failing_serializer_or_a_panic_leaves_the_last_good_file() {
    let good = LastGood::new();
    let cache = Cache::<Vec<()>>::default();
    cache.insert("unwritable", vec![(); 10_000]).unwrap();
    let error = cache.save(&good.path).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Codec);
    assert!(error.to_string().contains("would not read back: key \"unwritable\": "), "{error}");

    let options = || SnapshotOptions::new().on_progress(|step| assert!(step.done < 9000));
    assert!(panic::catch_unwind(|| numbers(100).save_with(&good.path, options())).is_err());
    good.assert_untouched();
    good.assert_alone();
}

#[test]
fn an_output_that_fills_up_is_an_error() {
    let error = numbers(100).save_to(&mut [0; 500][..], SnapshotOptions::new()).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Io);
}

const CHILD_PATH: &str = "SLOTWISE_TEST_SAVE_TO";

/// This test binary, about to run only `test`, which finds a path in [`CHILD_PATH`].
fn child(mut command: Command, test: &str, good: &LastGood) -> Command {
    command.args(["--exact", &format!("snapshot_failures::{test}"), "--nocapture"]);
    command.env(CHILD_PATH, &good.path).stdin(Stdio::piped()).stdout(Stdio::piped());
    command
}

/// Several of the writer's buffers long.
fn megabytes() -> Cache<Vec<u8>, RawBytes> {
    let cache = Cache::builder().codec(RawBytes).build();
    cache.insert_many((0..3000).map(|key| (key, vec![7; 1000]))).unwrap();
    cache
}

#[test]
fn a_process_killed_in_the_middle_of_a_save_leaves_the_last_good_file() {
    if let Some(path) = env::var_os(CHILD_PATH) {
        let stop_halfway = SnapshotOptions::new().on_progress(|step| {
            if step.done * 2 >= step.total {
                println!("halfway");
                io::stdin().read_exact(&mut [0]).unwrap();
            }
        });
        megabytes().save_with(path, stop_halfway).unwrap();
        return;
    }
    let good = LastGood::new();
    let test = "a_process_killed_in_the_middle_of_a_save_leaves_the_last_good_file";
    let mut saver = child(Command::new(env::current_exe().unwrap()), test, &good).spawn().unwrap();
    let mut lines = BufReader::new(saver.stdout.take().unwrap()).lines();
    let got_halfway = lines.any(|line| line.unwrap().ends_with("halfway"));
    saver.kill().unwrap();
    assert!(!saver.wait().unwrap().success() && got_halfway);
    good.assert_untouched();
}

/// A limit on the size of files stands in for the disk's.
#[cfg(unix)]
#[test]
fn a_full_disk_leaves_the_last_good_file() {
    if let Some(path) = env::var_os(CHILD_PATH) {
        return println!("outcome: {:?}", megabytes().save(path).map_err(|error| error.kind()));
    }
    let (good, mut shell) = (LastGood::new(), Command::new("sh"));
    shell.args(["-c", r#"trap '' XFSZ; ulimit -f 1000; exec "$0" "$@""#]);
    shell.arg(env::current_exe().unwrap());
    let output = child(shell, "a_full_disk_leaves_the_last_good_file", &good).output().unwrap();
    assert!(String::from_utf8_lossy(&output.stdout).contains("outcome: Err(Io)"), "{output:?}");
    good.assert_untouched();
    good.assert_alone();
}

#[cfg(unix)]
#[test]
fn a_save_goes_through_a_link_and_keeps_the_files_permissions() {
    use std::os::unix::fs::{PermissionsExt, symlink};

    let good = LastGood::new();
    let link = good.folder.path().join("link");
    symlink(&good.path, &link).unwrap();
    fs::set_permissions(&good.path, fs::Permissions::from_mode(0o600)).unwrap();
    numbers(5).save(&link).unwrap();
    assert_eq!(Cache::<u64>::default().load(&good.path).unwrap().loaded, 5);
    assert_eq!(good.path.metadata().unwrap().permissions().mode() & 0o777, 0o600);
}

#[test]
fn a_path_that_is_no_file_is_named() {
    let (folder, cache) = (tempfile::tempdir().unwrap(), numbers(1));
    for path in [folder.path().to_owned(), folder.path().join("missing/cache.snapshot")] {
        for error in [cache.save(&path).unwrap_err(), cache.load(&path).unwrap_err()] {
            assert_eq!(error.kind(), ErrorKind::Io);
            assert!(error.to_string().contains(path.to_str().unwrap()), "{error}");
            assert!(std::error::Error::source(&error).unwrap().is::<io::Error>());
        }
    }
}

#[test]
fn a_damaged_file_applies_nothing() {
    let (good, cache) = (LastGood::new(), Cache::<u64>::default());
    let mut file = fs::read(&good.path).unwrap();
    file[40] ^= 1;
    for (bytes, cause) in [(&file[..], "checksum is wrong"), (&file[..60], "cut short")] {
        fs::write(&good.path, bytes).unwrap();
        let error = cache.load(&good.path).unwrap_err();
        assert!(error.to_string().contains(cause), "{error}");
    }
    assert!(cache.is_empty());
}

#[test]
fn one_unreadable_value_applies_nothing() {
    let (source, target, mut file) = (numbers(1000), Cache::<u16>::default(), Vec::new());
    source.insert("foo", u64::MAX).unwrap();
    source.save_to(&mut file, SnapshotOptions::new()).unwrap();
    let error = target.load_from(&file, SnapshotOptions::new()).unwrap_err();
    assert!(error.to_string().starts_with("key \"foo\": cannot decode a u16"), "{error}");
    assert!(target.is_empty());
}

#[test]
fn another_codec_or_app_version_is_refused_with_both_named() {
    let good = LastGood::new();
    let newer = Cache::<u64>::builder().codec(Bincode::with_version(2)).build().load(&good.path);
    let raw = Cache::<Vec<u8>>::builder().codec(RawBytes).build().load(&good.path);
    for (outcome, reader) in [(newer, "bincode (app version 2)"), (raw, "raw bytes")] {
        let both = format!("by bincode (app version 0), but this cache reads {reader}");
        assert!(outcome.unwrap_err().to_string().contains(&both));
    }
}

#[test]
fn a_file_that_is_cut_while_it_loads_is_an_error() {
    /// Cuts the file when it decodes its first value.
    struct Cutting(std::path::PathBuf);
    impl slotwise::Codec<Vec<u8>> for Cutting {
        fn id(&self) -> slotwise::CodecId<'static> {
            slotwise::Codec::<Vec<u8>>::id(&slotwise::RawBytes)
        }
        fn encode(&self, value: &Vec<u8>, out: &mut Vec<u8>) -> slotwise::Result<()> {
            slotwise::RawBytes.encode(value, out)
        }
        fn decode(&self, bytes: &[u8]) -> slotwise::Result<Vec<u8>> {
            Ok(std::fs::write(&self.0, "").map(|()| bytes.into())?)
        }
    }
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("snapshot");
    let [saved, loaded] = [(); 2].map(|()| Cache::builder().codec(Cutting(path.clone())).build());
    saved.insert_many((0..2000).map(|key| (key, vec![1; 1000]))).unwrap();
    saved.save(&path).unwrap();
    assert!(loaded.load(&path).is_err() && loaded.is_empty());
}
