//! Runs one case of this program under valgrind's callgrind.

use std::{
    env, fs,
    path::{Path, PathBuf},
    process::Command,
};

use crate::{
    Result,
    cases::{Case, ENTRIES},
};

/// The folder, beside this program, that keeps the latest profile of each case.
pub fn profiles() -> Result<PathBuf> {
    Ok(env::current_exe()?.with_file_name("callgrind"))
}

/// The mean instructions of one call, with the few that its loop takes.
pub fn count(case: &Case, profiles: &Path) -> Result<u64> {
    fs::create_dir_all(profiles)?;
    let profile = profiles.join(case.name);
    let status = Command::new("valgrind")
        .args(["--quiet", "--tool=callgrind", "--toggle-collect=*::counted_calls"])
        .args(["--dump-instr=yes", &format!("--callgrind-out-file={}", profile.display())])
        .arg(env::current_exe()?)
        .args(["run", case.name])
        .status()
        .map_err(|error| format!("cannot start valgrind: {error}"))?;
    if !status.success() {
        return Err(format!("{} ended with {status}", case.name).into());
    }
    let text = fs::read_to_string(&profile)?;
    let total = text.lines().find_map(|line| line.strip_prefix("totals: ")?.parse::<u64>().ok());
    match total.map(|total| total / ENTRIES as u64) {
        None | Some(0) => Err(format!("callgrind counted nothing for {}", case.name).into()),
        Some(count) => Ok(count),
    }
}
