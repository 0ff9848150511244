//! `XCLAIM` and `XAUTOCLAIM`.

use super::{change, deliver, first_id, group_of, id, shrink, write_entries, write_id, write_ids};
use crate::command::args::{self, Args, Keyword, Options};
use crate::command::{Reader, Refusal, Result, Writer, quote, refusal};
use crate::resp::Reply;
use crate::value::stream::{StreamEdit, StreamId};

struct Claim<'a> {
    /// The key, the group and the consumer.
    names: [&'a [u8]; 3],
    least_idle: i64,
    delivered_at: i64,
    deliveries: Option<u64>,
    is_forced: bool,
    shows_only_ids: bool,
}

#[derive(PartialEq, Eq)]
enum Outcome {
    Claimed,
    Deleted,
    Left,
}

impl<'a> Claim<'a> {
    fn new(args: Args<'a>, now: i64) -> Result<Self> {
        let least_idle = option(args[4], "min-idle-time", args)?.max(0);
        let names = [args[1], args[2], args[3]];
        Ok(Self {
            names,
            least_idle,
            delivered_at: now,
            deliveries: None,
            is_forced: false,
            shows_only_ids: false,
        })
    }

    fn take(&self, db: &mut Writer, id: StreamId) -> Result<Outcome> {
        let [key, name, _] = self.names;
        let (stream, group) = group_of(db, key, name)?;
        let deliveries = match (stream.get(id), group.pending().get(&id)) {
            (None, Some(_)) => {
                shrink(db, key, StreamEdit::Acknowledge { group: name.into(), ids: [id].into() });
                return Ok(Outcome::Deleted);
            }
            (Some(_), Some(it))
                if self.least_idle == 0
                    || db.now().saturating_sub(it.delivered_at) >= self.least_idle =>
            {
                it.deliveries
            }
            (Some(_), None) if self.is_forced => 1,
            _ => return Ok(Outcome::Left),
        };
        let deliveries =
            self.deliveries.unwrap_or(deliveries.saturating_add(u64::from(!self.shows_only_ids)));
        deliver(db, self.names, true, [(id, self.delivered_at, deliveries)].into())
            .map(|()| Outcome::Claimed)
    }

    fn write(&self, db: &dyn Reader, claimed: &[StreamId], out: &mut Reply) -> Result {
        let (stream, _) = group_of(db, self.names[0], self.names[1])?;
        match self.shows_only_ids {
            true => write_ids(out, claimed),
            false => {
                write_entries(out, &Vec::from_iter(claimed.iter().filter_map(|&id| stream.get(id))))
            }
        }
        Ok(())
    }
}

fn option(word: &[u8], name: &str, args: Args) -> Result<i64> {
    args::integer(word)
        .map_err(|_| refusal!("Invalid {name} argument for {}", args::name(args).to_uppercase()))
}

pub fn xclaim(db: &mut Writer, args: Args, out: &mut Reply) -> Result {
    let (group, now) = (group_of(db, args[1], args[2])?.1, db.now());
    let (mut claim, mut last_id) = (Claim::new(args, now)?, StreamId::MIN);
    let ids = Vec::from_iter(args[5..].iter().map_while(|word| id(word).ok()));
    let mut options = Options(&args[5 + ids.len()..]);
    while let Some(word) = options.0.split_off_first() {
        match (Keyword::new(word).as_str(), options.0.len()) {
            ("force", _) => claim.is_forced = true,
            ("justid", _) => claim.shows_only_ids = true,
            ("idle", 1..) => {
                claim.delivered_at =
                    now.saturating_sub(option(options.value()?, "IDLE option", args)?)
            }
            ("time", 1..) => claim.delivered_at = option(options.value()?, "TIME option", args)?,
            ("retrycount", 1..) => {
                claim.deliveries =
                    option(options.value()?, "RETRYCOUNT option", args)?.try_into().ok()
            }
            ("lastid", 1..) => last_id = id(options.value()?)?,
            _ => return Err(refusal!("Unrecognized XCLAIM option '{}'", quote(word))),
        }
    }
    if !(0..=now).contains(&claim.delivered_at) {
        claim.delivered_at = now;
    }
    if last_id > group.last_id {
        change(
            db,
            args[1],
            StreamEdit::SetGroup {
                group: args[2].into(),
                last_id,
                entries_read: group.entries_read,
            },
        )?;
    }
    deliver(db, claim.names, false, [].into())?;
    let mut claimed = Vec::new();
    for id in ids {
        claimed.extend((claim.take(db, id)? == Outcome::Claimed).then_some(id));
    }
    claim.write(db, &claimed, out)
}

pub fn xautoclaim(db: &mut Writer, args: Args, out: &mut Reply) -> Result {
    const LOOKS_PER_CLAIM: usize = 10;

    let (mut claim, first) = (Claim::new(args, db.now())?, first_id(args[5])?);
    let (mut options, mut count) = (Options(&args[6..]), 100);
    while let Some(option) = options.keyword() {
        match option.as_str() {
            "count" => {
                let number = args::within(options.value()?, 1, i64::MAX / 16);
                count = args::saturate(number.map_err(|_| refusal!("COUNT must be > 0"))?);
            }
            "justid" => claim.shows_only_ids = true,
            _ => return Err(Refusal::SYNTAX),
        }
    }
    let next_from = |db: &Writer, first| {
        Ok::<_, Refusal>(
            group_of(db, args[1], args[2])?.1.pending().range(first..).next().map(|it| *it.0),
        )
    };
    let (mut next, mut claimed, mut deleted) = (next_from(db, first)?, Vec::new(), Vec::new());
    deliver(db, claim.names, false, [].into())?;
    for _ in 0..count.saturating_mul(LOOKS_PER_CLAIM) {
        let Some(id) = next.filter(|_| claimed.len() + deleted.len() < count) else { break };
        match claim.take(db, id)? {
            Outcome::Claimed => claimed.push(id),
            Outcome::Deleted => deleted.push(id),
            Outcome::Left => {}
        }
        next = id.next().map_or(Ok(None), |after| next_from(db, after))?;
    }
    out.array(3);
    write_id(out, next.unwrap_or_default());
    claim.write(db, &claimed, out).map(|()| write_ids(out, &deleted))
}
