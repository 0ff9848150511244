//! A replica's stream or an append-only file gives the same keys wherever it is cut, or is refused.

#![no_main]

use std::collections::BTreeSet;

use slotwise_redis::raw::Replay;

libfuzzer_sys::fuzz_target!(|input: (u8, &[u8])| {
    // A line that starts with `*` goes in as it is, and any other becomes a command.
    let command = |line: &[u8]| {
        let words = line
            .split(|&byte| byte == b' ')
            .map(|word| [format!("${}\r\n", word.len()).as_bytes(), word, b"\r\n"].concat());
        let words = Vec::from_iter(words);
        [format!("*{}\r\n", words.len()).into_bytes(), words.concat()].concat()
    };
    let lines = input.1.split(|&byte| byte == b';');
    let bytes = Vec::from_iter(
        lines.flat_map(|line| if line.starts_with(b"*") { line.to_vec() } else { command(line) }),
    );
    let keys = |size: usize| {
        let mut replay = Replay::default();
        bytes.chunks(size).try_for_each(|chunk| replay.feed(chunk, drop)).ok()?;
        Some(BTreeSet::from_iter(replay.databases.values().flat_map(|it| it.keys())))
    };
    assert_eq!(keys(usize::from(input.0) + 1), keys(usize::MAX));
});
