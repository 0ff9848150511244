//! Any bytes give the same requests or error however they are cut up, and a request that is
//! written out again parses to the same words.

#![no_main]

use slotwise_redis::raw::{Parser, ProtocolError};

type Words = Vec<Vec<u8>>;

fn parse(input: &[u8], step: usize) -> (Vec<Words>, Option<ProtocolError>) {
    let (mut parser, mut requests, mut start) = (Parser::default(), Vec::new(), 0);
    for end in (0..input.len()).step_by(step).chain([input.len()]) {
        loop {
            match parser.parse(&input[start..end], 1 << 20) {
                Ok(Some(request)) => {
                    assert!(request.len > 0);
                    requests.push(request.words().map(<[u8]>::to_vec).collect());
                    start += request.len;
                }
                Ok(None) => break,
                Err(error) => return (requests, Some(error)),
            }
        }
    }
    (requests, None)
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let whole = parse(input, usize::MAX);
    for step in [1, 7] {
        assert_eq!(parse(input, step), whole);
    }
    let mut again = Vec::new();
    for words in &whole.0 {
        again.extend(format!("*{}\r\n", words.len()).bytes());
        for word in words {
            again.extend([format!("${}\r\n", word.len()).as_bytes(), word, b"\r\n"].concat());
        }
    }
    assert_eq!(parse(&again, usize::MAX), (whole.0, None));
});
