//! LZF, with which Redis compresses strings.

enum Step<'a> {
    Literal(&'a [u8]),
    Repeat { distance: usize, len: usize },
}

/// Expands `input`, or gives `None` unless it is well formed and yields exactly `len` bytes.
pub(super) fn decompress(input: &[u8], len: u64) -> Option<Vec<u8>> {
    // The claimed length is believed only once a dry run has arrived at it.
    let capacity = expanded_len(input).filter(|&actual| actual as u64 == len)?;
    let mut output = Vec::with_capacity(capacity);
    let mut rest = input;
    while !rest.is_empty() {
        match next_step(&mut rest)? {
            Step::Literal(bytes) => output.extend_from_slice(bytes),
            Step::Repeat { distance, len } => {
                let (start, end) = (output.len() - distance, output.len() + len);
                // The source may overlap what is being written, and then repeats.
                while output.len() < end {
                    let run = (output.len() - start).min(end - output.len());
                    output.extend_from_within(start..start + run);
                }
            }
        }
    }
    Some(output)
}

fn expanded_len(mut input: &[u8]) -> Option<usize> {
    let mut total = 0_usize;
    while !input.is_empty() {
        total = total.checked_add(match next_step(&mut input)? {
            Step::Literal(bytes) => bytes.len(),
            Step::Repeat { distance, .. } if distance > total => return None,
            Step::Repeat { len, .. } => len,
        })?;
    }
    Some(total)
}

fn next_step<'a>(input: &mut &'a [u8]) -> Option<Step<'a>> {
    let control = usize::from(*input.split_off_first()?);
    if control < 32 {
        return input.split_off(..control + 1).map(Step::Literal);
    }
    let mut len = control >> 5;
    if len == 7 {
        len += usize::from(*input.split_off_first()?);
    }
    let distance = ((control & 31) << 8 | usize::from(*input.split_off_first()?)) + 1;
    Some(Step::Repeat { distance, len: len + 2 })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_overlapping_copy_repeats() {
        assert_eq!(decompress(b"\x01ab\xe0\x00\x01", 11).unwrap(), b"abababababa");
    }

    #[test]
    fn refuses_a_wrong_length_a_cut_step_and_a_copy_from_before_the_start() {
        assert_eq!(decompress(b"\x01ab", 1 << 40), None);
        assert_eq!(decompress(b"\x02ab", 3), None);
        assert_eq!(decompress(b"\x01ab\x20\x02", 5), None);
    }
}
