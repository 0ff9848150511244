//! What the compiler tells an app. `slotwise-derive` tests each misuse of an attribute.

use std::{fs, path::Path, process::Command};

const APP: &str = "use slotwise::{FromKey, Key};
#[derive(Key)] struct Point {
    x: f64,
}
#[derive(FromKey)] struct Name<'a> {
    text: &'a str,
}
#[derive(Key)] struct Two(#[key(tag)] u8, #[key(tag)] u8);
struct Plain;
fn main() { slotwise::Slot::of(Plain); }
";

#[test]
#[ignore = "it runs Cargo, which may have to check every dependency"]
fn a_compile_error_points_at_the_field_and_says_what_to_write() {
    let (slotwise, app) = (env!("CARGO_MANIFEST_DIR"), tempfile::tempdir().unwrap());
    let manifest = format!(
        "[package]\nname = 'app'\nedition = '2024'\n[[bin]]\nname = 'app'\npath = 'app.rs'\n\
         [dependencies]\nslotwise = {{ path = '{slotwise}', features = ['derive'] }}\n"
    );
    fs::write(app.path().join("Cargo.toml"), manifest).unwrap();
    fs::write(app.path().join("app.rs"), APP).unwrap();
    fs::copy(Path::new(slotwise).join("../../Cargo.lock"), app.path().join("Cargo.lock")).unwrap();
    let output = Command::new(env!("CARGO"))
        .args(["check", "--quiet", "--offline", "--color=never", "--target-dir"])
        .arg(Path::new(env!("CARGO_TARGET_TMPDIR")).join("misuse"))
        .current_dir(&app)
        .output()
        .unwrap();

    let errors = String::from_utf8_lossy(&output.stderr);
    for expected in [
        ["`f64` is not a key", "app.rs:3:8", "write a wrapper with `impl Key`"],
        ["cannot be read back", "app.rs:6:11", "write `String` or `Cow<str>`"],
        ["a key has one hash tag", "app.rs:8:", "write `#[key(tag)]` on one field"],
        ["`Plain` is not a key", "app.rs:10:", "write `#[derive(Key)]`"],
    ] {
        let says_it = |error: &str| expected.iter().all(|part| error.contains(part));
        assert!(errors.split("\nerror").any(says_it), "{expected:?} is not in:\n{errors}");
    }
}
