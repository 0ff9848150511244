//! `XADD` and `XTRIM`.

use super::{change, id, number, shrink, write_id};
use crate::command::args::{self, Args, Keyword, Options};
use crate::command::{Reader, Refusal, Result, Writer, refusal};
use crate::resp::Reply;
use crate::value::stream::{Fields, Stream, StreamEdit, StreamId};

#[derive(Clone, Copy)]
enum Keep {
    Newest(usize),
    From(StreamId),
}

#[derive(Default)]
struct Request {
    keep: Option<Keep>,
    /// Whether only whole nodes go.
    is_approximate: bool,
    limit: Option<usize>,
    needs_key: bool,
    /// The parts of the new entry's id that were given.
    id: (Option<u64>, Option<u64>),
}

impl Request {
    /// For `XADD`, it reads up to the id and leaves the fields.
    fn parse(options: &mut Options, is_add: bool) -> Result<Self> {
        let mut request = Self::default();
        while let Some(&word) = options.0.split_off_first() {
            match (Keyword::new(word).as_str(), options.0.len()) {
                ("*", _) if is_add => break,
                (kind @ ("maxlen" | "minid"), 1..) => {
                    request.read_threshold(kind == "maxlen", options)?
                }
                ("limit", 1..) => request.limit = Some(unsigned(options.value()?, "LIMIT")?),
                ("nomkstream", _) if is_add => request.needs_key = true,
                _ if is_add => {
                    request.id = match word.strip_suffix(b"-*") {
                        Some(millis) => (Some(number(millis)?), None),
                        None => id(word).map(|id| (Some(id.millis), Some(id.sequence)))?,
                    };
                    break;
                }
                _ => return Err(Refusal::SYNTAX),
            }
        }
        match (request.keep, request.limit) {
            (None, Some(1..)) => Err(refusal!(
                "syntax error, LIMIT cannot be used without specifying a trimming strategy"
            )),
            (None, _) if !is_add => {
                Err(refusal!("syntax error, XTRIM must be called with a trimming strategy"))
            }
            (_, Some(_)) if !request.is_approximate => {
                Err(refusal!("syntax error, LIMIT cannot be used without the special ~ option"))
            }
            _ => Ok(request),
        }
    }

    fn read_threshold(&mut self, is_length: bool, options: &mut Options) -> Result {
        if self.keep.is_some() {
            return Err(refusal!(
                "syntax error, MAXLEN and MINID options at the same time are not compatible"
            ));
        }
        if let [sign @ (b"~" | b"="), _, ..] = options.0 {
            (self.is_approximate, options.0) = (*sign == b"~", &options.0[1..]);
        }
        let word = options.value()?;
        self.keep = Some(if is_length {
            Keep::Newest(unsigned(word, "MAXLEN")?)
        } else {
            Keep::From(id(word)?)
        });
        Ok(())
    }

    /// How many of the oldest entries go.
    fn excess(&self, stream: &Stream, node_entries: usize) -> usize {
        let mut excess = 0;
        let default_limit = if node_entries == 0 {
            10_000
        } else {
            node_entries.saturating_mul(100).min(1_000_000)
        };
        let limit = args::zero_is_all(if self.is_approximate {
            self.limit.unwrap_or(default_limit)
        } else {
            0
        });
        for node in stream.nodes() {
            let due = match self.keep {
                Some(Keep::Newest(len)) => {
                    (stream.len() - excess).saturating_sub(len).min(node.entries.len())
                }
                Some(Keep::From(id)) => node.entries.partition_point(|entry| entry.0 < id),
                None => 0,
            };
            if due < node.entries.len() || excess + due > limit {
                return if self.is_approximate { excess } else { excess + due };
            }
            excess += due;
        }
        excess
    }

    fn trim(&self, db: &mut Writer, key: &[u8]) -> Result<usize> {
        let excess = db
            .reader()
            .stream(key)?
            .map_or(0, |stream| self.excess(stream, db.notes.tuning.stream_node.0));
        if excess > 0 {
            db.notes.event = Some("xtrim");
            shrink(db, key, StreamEdit::Trim(excess as u64));
        }
        Ok(excess)
    }

    fn next_id(&self, last: StreamId, now: u64) -> Result<StreamId> {
        let next = last.next().ok_or_else(|| {
            refusal!("The stream has exhausted the last possible ID, unable to add more items")
        })?;
        let id = match self.id {
            (Some(millis), Some(sequence)) => StreamId::new(millis, sequence),
            (Some(millis), None) if millis == last.millis && millis == next.millis => next,
            (Some(millis), None) => StreamId::new(millis, 0),
            (None, _) => next.max(StreamId::new(now, 0)),
        };
        (id > last).then_some(id).ok_or_else(|| {
            refusal!("The ID specified in XADD is equal or smaller than the target stream top item")
        })
    }
}

fn unsigned(word: &[u8], name: &str) -> Result<usize> {
    let number = Some(args::integer(word)?).filter(|&it| it >= 0);
    number.map(args::saturate).ok_or_else(|| refusal!("The {name} argument must be >= 0."))
}

pub fn xadd(db: &mut Writer, args: Args, out: &mut Reply) -> Result {
    let mut options = Options(&args[2..]);
    let (request, words) = (Request::parse(&mut options, true)?, options.0);
    if words.is_empty() || !words.len().is_multiple_of(2) {
        return Err(Refusal::arity("xadd"));
    } else if request.id == (Some(0), Some(0)) {
        return Err(refusal!("The ID specified in XADD must be greater than 0-0"));
    }
    let (stream, fields) = (db.reader().stream(args[1])?, Fields::new(words));
    if stream.is_none() && request.needs_key {
        out.null();
        return Ok(());
    }
    let id = request.next_id(stream.map_or(StreamId::MIN, Stream::last_id), db.now() as u64)?;
    let starts_node =
        stream.is_none_or(|stream| stream.is_node_full(db.notes.tuning.stream_node, &fields));
    write_id(out, id);
    change(db, args[1], StreamEdit::Add { id, fields, starts_node })?;
    request.keep.map_or(Ok(()), |_| request.trim(db, args[1]).map(drop))
}

pub fn xtrim(db: &mut Writer, args: Args, out: &mut Reply) -> Result {
    Request::parse(&mut Options(&args[2..]), false)?
        .trim(db, args[1])
        .map(|count| out.integer(count))
}
