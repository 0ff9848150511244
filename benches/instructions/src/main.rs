//! Counts the instructions of slotwise's commonest calls, and fails when they rise.
//!
//! Unlike a time, a count does not depend on what else the machine is doing, so CI can check it.

#![forbid(unsafe_code)]

mod callgrind;
mod cases;

use std::{collections::HashMap, env, error::Error, fs, process::ExitCode};

use cases::Case;

type Result<T = ()> = std::result::Result<T, Box<dyn Error>>;

const USAGE: &str = "usage: instructions check [CASE...]   compare with expected.txt
       instructions record            rewrite expected.txt
       instructions run CASE          make the calls, without valgrind";
const EXPECTED: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/expected.txt");
/// A rise of this many percent fails the check.
const FAILING_RISE: u64 = 5;

fn main() -> ExitCode {
    let arguments: Vec<String> = env::args().skip(1).collect();
    let outcome = match Vec::from_iter(arguments.iter().map(String::as_str))[..] {
        _ if cfg!(debug_assertions) => Err("this is a debug build; count with --release".into()),
        ["check", ref names @ ..] => select(names).and_then(|cases| check(&cases)),
        ["record"] => record(),
        ["run", name] => find(name).map(|case| (case.run)()),
        _ => Err(USAGE.into()),
    };
    outcome
        .inspect_err(|error| eprintln!("{error}"))
        .map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

fn find(name: &str) -> Result<&'static Case> {
    let case = cases::ALL.iter().find(|case| case.name == name);
    case.ok_or_else(|| format!("there is no case {name}; expected.txt lists them").into())
}

fn select(names: &[&str]) -> Result<Vec<&'static Case>> {
    match names {
        [] => Ok(cases::ALL.iter().collect()),
        _ => names.iter().map(|name| find(name)).collect(),
    }
}

fn check(cases: &[&Case]) -> Result {
    let (text, profiles) = (fs::read_to_string(EXPECTED)?, callgrind::profiles()?);
    let expected: HashMap<&str, u64> = text.lines().filter_map(parse_line).collect();
    let mut risen = Vec::new();
    println!("{:26} expected  counted", "instructions a call");
    for case @ Case { name, .. } in cases {
        let expected =
            *expected.get(name).ok_or(format!("expected.txt has no count for {name}"))?;
        let counted = callgrind::count(case, &profiles)?;
        let change = (counted as f64 / expected as f64 - 1.0) * 100.0;
        println!("{name:26} {expected:8} {counted:8} {change:+6.1}%");
        if has_risen(expected, counted) {
            risen.push(*name);
        }
    }
    println!("The profiles, for callgrind_annotate, are in {}", profiles.display());
    if risen.is_empty() {
        return Ok(());
    }
    Err(format!("a rise of {FAILING_RISE}% or more: {}", risen.join(", ")).into())
}

fn record() -> Result {
    let profiles = callgrind::profiles()?;
    let line = |case: &Case| Ok(format!("{} {}\n", case.name, callgrind::count(case, &profiles)?));
    let text = cases::ALL.iter().map(line).collect::<Result<String>>()?;
    print!("{text}");
    Ok(fs::write(EXPECTED, text)?)
}

fn parse_line(line: &str) -> Option<(&str, u64)> {
    let (name, count) = line.split_once(' ')?;
    Some((name, count.trim().parse().ok()?))
}

fn has_risen(expected: u64, counted: u64) -> bool {
    counted * 100 >= expected * (100 + FAILING_RISE)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rise_fails_from_five_percent_on_and_a_fall_never_does() {
        let failed = [100, 200, 209, 210, 400].map(|counted| has_risen(200, counted));
        assert_eq!(failed, [false, false, false, true, true]);
    }
}
