//! The command line.

use std::{ops::RangeInclusive, path::PathBuf};

use lexopt::{Arg, Error, Parser, ValueExt};

pub const USAGE: &str = "\
Replays requests through a slotwise cache: a get, and an insert on a miss.

Usage: replay [FILE] [--capacity N] [--threads N]

  FILE               One key a line, plain or gzipped [default: a generated workload]
  -c, --capacity N   Entries that the cache holds [default: 5% of the keys, at least 100]
  -t, --threads N    Threads that share the requests, up to 1024 [default: 1]
  -h, --help         Print this";

#[derive(Debug, PartialEq)]
pub struct Options {
    pub file: Option<PathBuf>,
    pub capacity: Option<usize>,
    pub threads: usize,
}

impl Options {
    /// `None` if the user asked for help.
    pub fn parse(mut parser: Parser) -> Result<Option<Self>, Error> {
        let mut options = Self { file: None, capacity: None, threads: 1 };
        while let Some(argument) = parser.next()? {
            match argument {
                Arg::Short('c') | Arg::Long("capacity") => {
                    options.capacity = Some(number(&mut parser, "--capacity", 1..=1_000_000_000)?);
                }
                Arg::Short('t') | Arg::Long("threads") => {
                    options.threads = number(&mut parser, "--threads", 1..=1024)?;
                }
                Arg::Short('h') | Arg::Long("help") => return Ok(None),
                Arg::Value(file) if options.file.is_none() => options.file = Some(file.into()),
                _ => return Err(argument.unexpected()),
            }
        }
        Ok(Some(options))
    }
}

fn number(parser: &mut Parser, flag: &str, range: RangeInclusive<usize>) -> Result<usize, Error> {
    let text = parser.value()?.string()?;
    text.replace('_', "").parse().ok().filter(|number| range.contains(number)).ok_or_else(|| {
        let (least, most) = range.into_inner();
        format!("{flag} takes a whole number from {least} to {most}, not {text:?}").into()
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(line: &str) -> Result<Option<Options>, Error> {
        Options::parse(Parser::from_args(line.split_whitespace()))
    }

    #[test]
    fn flags_go_on_either_side_of_the_file() {
        let expected =
            Options { file: Some("keys.txt".into()), capacity: Some(10_000), threads: 4 };
        assert_eq!(parse("-t 4 keys.txt --capacity=10_000").unwrap(), Some(expected));
        assert_eq!(parse("keys.txt --help").unwrap(), None);
    }

    #[test]
    fn a_mistake_is_named() {
        let mistakes = [
            ("--capacity 0", "--capacity takes"),
            ("--capacity -5", "\"-5\""),
            ("--threads 5000", "1 to 1024"),
            ("--threads", "--threads"),
            ("--size 3", "--size"),
            ("one.txt two.txt", "two.txt"),
        ];
        for (line, cause) in mistakes {
            let message = parse(line).unwrap_err().to_string();
            assert!(message.contains(cause), "{line}: {message}");
        }
    }
}
