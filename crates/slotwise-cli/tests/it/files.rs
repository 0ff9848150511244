//! The files that the program refuses, and those that it replaces.

use std::{fs, io::Write};

use crate::program::{command, finish, fixture, run, text};

#[test]
fn the_base_of_an_append_only_folder_is_only_inspected() {
    let folder = tempfile::tempdir().unwrap();
    let [base, out] = ["base.rdb", "out.rdb"].map(|name| text(folder.path().join(name)));
    fs::write(&base, b"REDIS0010\xfa\x08aof-base\xc0\x01\0\x01k\x01v\xff\0\0\0\0\0\0\0\0").unwrap();
    run(["copy", &base, &out]).ends(2, "append-only folder");
    assert!(!fs::exists(&out).unwrap());
    run(["serve", "--port", "0", "--load", &base]).ends(2, "append-only folder");
    run(["inspect", &base]).ends(0, "later writes are not in it");
}

#[test]
#[cfg(unix)]
fn overwriting_a_link_replaces_its_file_and_keeps_the_mode() {
    use std::os::unix::fs::{PermissionsExt, symlink};

    let folder = tempfile::tempdir().unwrap();
    let [file, link] = ["file.rdb", "link.rdb"].map(|name| folder.path().join(name));
    fs::write(&file, "old").and(symlink("file.rdb", &link)).unwrap();
    fs::set_permissions(&file, fs::Permissions::from_mode(0o600)).unwrap();
    run(["copy", &fixture("redis-8.8.0"), &text(&link), "--overwrite"]).ends(0, "22 copied");
    assert!(link.is_symlink() && fs::read(&file).unwrap().starts_with(b"REDIS"));
    assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o600);
}

#[test]
fn a_gzipped_file_goes_from_standard_input_to_standard_output_with_one_database() {
    let folder = tempfile::tempdir().unwrap();
    let [packed, out] = ["in.gz", "out"].map(|name| folder.path().join(name));
    let mut encoder = flate2::write::GzEncoder::new(
        fs::File::create(&packed).unwrap(),
        flate2::Compression::fast(),
    );
    encoder
        .write_all(&fs::read(fixture("streams-valkey-9.1.0")).unwrap())
        .and_then(|()| encoder.finish())
        .unwrap();
    let copy = |flags: &[&str]| {
        finish(
            command()
                .args(["copy", "-", "-"])
                .args(flags)
                .stdin(fs::File::open(&packed).unwrap())
                .stdout(fs::File::create(&out).unwrap()),
        )
    };
    copy(&[]).ends(2, "pass --skip-other-databases, or choose one with --database");
    copy(&["--database", "3"]).ends(0, "2 copied");
    run(["inspect", &text(&out)]).ends(0, ": 2 keys");
    let whole = fs::read(&packed).unwrap();
    fs::write(&packed, &whole[..whole.len() - 4]).unwrap();
    run(["inspect", &text(&packed)]).ends(2, "in.gz");
}

#[test]
fn an_append_only_folder_or_file_is_replayed_to_its_last_whole_write() {
    let folder = tempfile::tempdir().unwrap();
    let path = |name: &str| text(folder.path().join(name));
    let base = b"REDIS0010\xfa\x08aof-base\xc0\x01\0\x01k\x01v\xff\0\0\0\0\0\0\0\0";
    let later = b"*3\r\n$4\r\nCOPY\r\n$1\r\nk\r\n$1\r\nj\r\n*2\r\n$3\r\nDEL";
    fs::write(path("a b.base.rdb"), base).and(fs::write(path("a.incr.aof"), later)).unwrap();
    fs::write(path("old.aof"), [&base[..], later].concat()).unwrap();
    let manifest = "file a.incr.aof seq 1 type i\r\n\r\nfile \"a b.base.rdb\" seq 1 type b";
    fs::write(path("a.manifest"), manifest).unwrap();
    for input in ["", "a.manifest", "old.aof"] {
        run(["copy", &path(input), &path("out.rdb"), "--overwrite"])
            .ends(0, "2 copied")
            .ends(0, "last 11 bytes");
    }
    run(["inspect", &path("a.incr.aof")]).ends(2, "give the folder");
    fs::write(path("a.incr.aof"), "*2\r\n$8\r\nJSON.DEL\r\n$1\r\nk\r\n").unwrap();
    run(["inspect", &path("")]).ends(2, r#"a.incr.aof: cannot replay the command "JSON.DEL" "k""#);
    fs::remove_file(path("a b.base.rdb")).unwrap();
    run(["inspect", &path("")]).ends(2, "a b.base.rdb");
}
