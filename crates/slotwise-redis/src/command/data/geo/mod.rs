//! The commands of places, which are members of a sorted set.

mod cell;
pub mod search;

use cell::Point;

use super::sorted_set::add::zadd;
use super::{Reader, Refusal, Result, Writer, refusal};
use crate::SortedSet;
use crate::command::args::{self, Args, Keyword};
use crate::resp::Reply;

fn point(longitude: &[u8], latitude: &[u8]) -> Result<Point> {
    let point @ Point { longitude, latitude } =
        Point { longitude: args::float(longitude)?, latitude: args::float(latitude)? };
    point
        .is_valid()
        .then_some(point)
        .ok_or_else(|| refusal!("invalid longitude,latitude pair {longitude:.6},{latitude:.6}"))
}

fn place_of(set: &SortedSet, member: &[u8]) -> Option<Point> {
    set.score(member).map(|score| Point::of_score(score.get()))
}

fn meters_in(unit: &[u8]) -> Result<f64> {
    match Keyword::new(unit).as_str() {
        "m" => Ok(1.0),
        "km" => Ok(1000.0),
        "ft" => Ok(0.3048),
        "mi" => Ok(1609.34),
        _ => Err(refusal!("unsupported unit provided. please use M, KM, FT, MI")),
    }
}

fn write_point(out: &mut Reply, point: Point) {
    out.array(2);
    for degrees in [point.longitude, point.latitude] {
        out.spelled_float(format!("{degrees:.17}").trim_end_matches('0').trim_end_matches('.'));
    }
}

pub fn geoadd(db: &mut Writer, args: Args, out: &mut Reply) -> Result {
    let options = args[2..]
        .iter()
        .take_while(|word| matches!(Keyword::new(word).as_str(), "nx" | "xx" | "ch"))
        .count();
    let (head, rest) = args.split_at(2 + options);
    let has = |option: &[u8]| head[2..].iter().any(|word| word.eq_ignore_ascii_case(option));
    let ((places, []), false) = (rest.as_chunks(), has(b"nx") && has(b"xx")) else {
        return Err(Refusal::SYNTAX);
    };
    let score = |&[longitude, latitude, _]: &[&[u8]; 3]| {
        Ok(point(longitude, latitude)?.score().to_string())
    };
    let scores = places.iter().map(score).collect::<Result<Vec<_>>>()?;
    let pairs = scores.iter().zip(places).flat_map(|(score, place)| [score.as_bytes(), place[2]]);
    zadd(db, &Vec::from_iter(head.iter().copied().chain(pairs)), out, false)
}

pub fn geodist(db: &dyn Reader, args: Args, out: &mut Reply) -> Result {
    let unit = match args[4..] {
        [] => 1.0,
        [unit] => meters_in(unit)?,
        _ => return Err(Refusal::SYNTAX),
    };
    let set = db.collection(args[1])?;
    out.optional(
        place_of(set, args[2])
            .zip(place_of(set, args[3]))
            .map(|(from, to)| format!("{:.4}", from.meters_to(to) / unit)),
    );
    Ok(())
}

pub fn geohash(db: &dyn Reader, args: Args, out: &mut Reply) -> Result {
    let set = db.collection(args[1])?;
    out.array(args.len() - 2);
    args[2..].iter().for_each(|member| out.optional(place_of(set, member).map(Point::geohash)));
    Ok(())
}

pub fn geopos(db: &dyn Reader, args: Args, out: &mut Reply) -> Result {
    let set = db.collection(args[1])?;
    out.array(args.len() - 2);
    for member in &args[2..] {
        match place_of(set, member) {
            Some(point) => write_point(out, point),
            None => out.null_array(),
        }
    }
    Ok(())
}
