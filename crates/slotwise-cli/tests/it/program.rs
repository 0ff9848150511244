//! Running the program, and the files to run it on.

use std::{ffi::OsStr, path::Path, process::Command};

#[derive(Debug)]
pub struct Run {
    pub code: i32,
    pub out: String,
    pub err: String,
}

pub fn command() -> Command {
    Command::new(env!("CARGO_BIN_EXE_slotwise"))
}

pub fn finish(command: &mut Command) -> Run {
    let output = command.output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    Run { code: output.status.code().unwrap(), out: text(output.stdout), err: text(output.stderr) }
}

pub fn run(arguments: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Run {
    finish(command().args(arguments))
}

impl Run {
    /// Asserts the exit code, and that either output has `words`.
    #[track_caller]
    pub fn ends(&self, code: i32, words: &str) -> &Self {
        let said = self.out.contains(words) || self.err.contains(words);
        assert!(self.code == code && said, "expected {code} and {words:?}: {self:#?}");
        self
    }
}

/// A file that a real server saved.
pub fn fixture(name: &str) -> String {
    format!("{}/../slotwise-redis/tests/fixtures/{name}.rdb", env!("CARGO_MANIFEST_DIR"))
}

pub fn text(path: impl AsRef<Path>) -> String {
    path.as_ref().to_str().unwrap().into()
}
