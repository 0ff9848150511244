//! The files that the program refuses, and those that it replaces.

use std::fs;

use crate::program::{fixture, run, text};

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
