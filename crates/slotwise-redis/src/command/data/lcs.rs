//! `LCS`: the longest common subsequence of two strings.

use super::{Reader, Refusal, Result, refusal};
use crate::command::args::{self, Args, Options};
use crate::limits;
use crate::resp::Reply;

pub fn lcs(db: &dyn Reader, args: Args, out: &mut Reply) -> Result {
    let (Ok(a), Ok(b)) = (db.string(args[1]), db.string(args[2])) else {
        return Err(refusal!("The specified keys must contain string values"));
    };
    let (a, b) = (a.unwrap_or_default(), b.unwrap_or_default());
    let ([mut only_len, mut indexes, mut with_len], mut shortest) = ([false; 3], 0);
    let mut options = Options(&args[3..]);
    while let Some(option) = options.keyword() {
        match option.as_str() {
            "len" => only_len = true,
            "idx" => indexes = true,
            "withmatchlen" => with_len = true,
            "minmatchlen" => shortest = args::saturate(args::integer(options.value()?)?.max(0)),
            _ => return Err(Refusal::SYNTAX),
        }
    }
    if only_len && indexes {
        return Err(refusal!("If you want both the length and indexes, please just use IDX."));
    }
    if a.len().saturating_mul(b.len()) > limits::LCS_CELLS {
        return Err(refusal!(
            "Insufficient memory, transient memory for LCS exceeds proto-max-bulk-len"
        ));
    }

    let common = common_positions(a, b);
    if only_len {
        out.integer(common.len());
    } else if indexes {
        let runs = common.chunk_by(|later, earlier| *later == earlier.map(|index| index + 1));
        let runs: Vec<_> = runs.filter(|run| run.len() >= shortest).collect();
        out.map(2);
        out.field("matches").array(runs.len());
        for run in runs {
            out.array(2 + usize::from(with_len));
            for last in run[0] {
                out.array(2);
                out.integer(last + 1 - run.len());
                out.integer(last);
            }
            if with_len {
                out.integer(run.len());
            }
        }
        out.field("len").integer(common.len());
    } else {
        out.bulk(common.iter().rev().map(|&[index, _]| a[index]).collect::<Vec<_>>());
    }
    Ok(())
}

/// Where each byte of the subsequence lies in `a` and in `b`, last byte first.
fn common_positions(a: &[u8], b: &[u8]) -> Vec<[usize; 2]> {
    // The limit on cells keeps the shorter string, and so every length here, within a `u16`.
    let mut table = vec![0_u16; a.len() * b.len()];
    let length = |table: &[u16], i: usize, j: usize| match (i, j) {
        (0, _) | (_, 0) => 0,
        _ => table[(i - 1) * b.len() + j - 1],
    };
    for (i, x) in a.iter().enumerate() {
        for (j, y) in b.iter().enumerate() {
            table[i * b.len() + j] = match x == y {
                true => length(&table, i, j) + 1,
                false => length(&table, i, j + 1).max(length(&table, i + 1, j)),
            };
        }
    }
    let (mut i, mut j, mut common) = (a.len(), b.len(), Vec::new());
    while i > 0 && j > 0 {
        if a[i - 1] == b[j - 1] {
            (i, j) = (i - 1, j - 1);
            common.push([i, j]);
        } else if length(&table, i - 1, j) > length(&table, i, j - 1) {
            i -= 1;
        } else {
            j -= 1;
        }
    }
    common
}
