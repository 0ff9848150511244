//! `GEOSEARCH`, and the `GEORADIUS` commands that came before it.

use super::{Point, meters_in, place_of, point, write_point};
use crate::command::args::{self, Args, Keyword, Options};
use crate::command::{Reader, Refusal, Result, Writer, quote, refusal};
use crate::resp::Reply;
use crate::resp::number::parse_float;
use crate::{Score, SortedSet};

/// In meters.
#[derive(Clone, Copy)]
enum Shape {
    Circle(f64),
    /// Its width and height.
    Box(f64, f64),
}

#[derive(Default)]
struct Query<'a> {
    /// `Some(None)` for a member of a key that is absent.
    center: Option<Option<Point>>,
    shape: Option<Shape>,
    /// Meters in the unit of the distances.
    unit: f64,
    is_descending: Option<bool>,
    count: Option<usize>,
    takes_any: bool,
    /// Distance, score and coordinates.
    shows: [bool; 3],
    destination: Option<&'a [u8]>,
    stores_distances: bool,
}

struct Found<'a> {
    member: &'a [u8],
    score: Score,
    point: Point,
    distance: f64,
}

fn length(word: &[u8], name: &str) -> Result<f64> {
    parse_float(word).ok_or_else(|| refusal!("need numeric {name}"))
}

impl<'a> Query<'a> {
    fn parse<'d>(db: &'d dyn Reader, args: Args<'a>) -> Result<(Self, &'d SortedSet)> {
        let (name, mut query) = (args::name(args), Self::default());
        let (is_search, is_store) = (name.starts_with("geosearch"), name == "geosearchstore");
        let set: &SortedSet = db.collection(args[1 + usize::from(is_store)])?;
        let mut options = Options(&args[2 + usize::from(is_store)..]);
        query.destination = is_store.then_some(args[1]);
        if !is_search {
            query.read_center(name.contains("bymember"), set, &mut options)?;
            // With no key there is nothing to measure from, and Redis does not look.
            if query.center.is_some_and(|it| it.is_none()) {
                (query.shape, options.0) = (Some(Shape::Circle(0.0)), &options.0[2..]);
            } else {
                query.read_circle(&mut options)?;
            }
        }
        let mut seen = [None; 2];
        while let Some(option) = options.keyword() {
            let mut choose = |group: usize, choice: bool| {
                is_search && *seen[group].get_or_insert(choice) == choice
            };
            match (option.as_str(), options.0.len()) {
                ("withdist", _) => query.shows[0] = true,
                ("withhash", _) => query.shows[1] = true,
                ("withcoord", _) => query.shows[2] = true,
                ("any", _) => query.takes_any = true,
                ("asc" | "desc", _) => query.is_descending = Some(option.as_str() == "desc"),
                ("count", 1..) => match args::integer(options.value()?)? {
                    ..1 => return Err(refusal!("COUNT must be > 0")),
                    count => query.count = Some(args::saturate(count)),
                },
                ("store" | "storedist", 1..) if !is_search && !name.ends_with("_ro") => {
                    (query.destination, query.stores_distances) =
                        (Some(options.value()?), option.as_str() == "storedist");
                }
                ("storedist", _) if is_store => query.stores_distances = true,
                ("frommember", 1..) if choose(0, true) => {
                    query.read_center(true, set, &mut options)?
                }
                ("fromlonlat", 2..) if choose(0, false) => {
                    query.read_center(false, set, &mut options)?
                }
                ("byradius", 2..) if choose(1, true) => query.read_circle(&mut options)?,
                ("bybox", 3..) if choose(1, false) => query.read_box(&mut options)?,
                _ => return Err(Refusal::SYNTAX),
            }
        }
        query.check(args[0], is_store).map(|()| (query, set))
    }

    fn check(&self, name: &[u8], is_store: bool) -> Result {
        let name = quote(name);
        if self.destination.is_some() && self.shows.contains(&true) {
            let what = if is_store { "GEOSEARCHSTORE" } else { "STORE option in GEORADIUS" };
            Err(refusal!("{what} is not compatible with WITHDIST, WITHHASH and WITHCOORD options"))
        } else if self.center.is_none() {
            Err(refusal!("exactly one of FROMMEMBER or FROMLONLAT can be specified for {name}"))
        } else if self.shape.is_none() {
            Err(refusal!(
                "exactly one of BYRADIUS, BYBOX and BYPOLYGON can be specified for {name}"
            ))
        } else if self.takes_any && self.count.is_none() {
            Err(refusal!("the ANY argument requires COUNT argument"))
        } else {
            Ok(())
        }
    }

    fn read_center(&mut self, is_member: bool, set: &SortedSet, options: &mut Options) -> Result {
        let first = options.value()?;
        let center =
            if is_member { place_of(set, first) } else { Some(point(first, options.value()?)?) };
        if center.is_none() && !set.is_empty() {
            return Err(refusal!("member {} does not exist", quote(first)));
        }
        self.center = Some(center);
        Ok(())
    }

    fn read_circle(&mut self, options: &mut Options) -> Result {
        let radius = length(options.value()?, "radius")?;
        if radius < 0.0 {
            return Err(refusal!("radius cannot be negative"));
        }
        self.unit = meters_in(options.value()?)?;
        self.shape = Some(Shape::Circle(radius * self.unit));
        Ok(())
    }

    fn read_box(&mut self, options: &mut Options) -> Result {
        let (width, height) =
            (length(options.value()?, "width")?, length(options.value()?, "height")?);
        if width < 0.0 || height < 0.0 {
            return Err(refusal!("height or width cannot be negative"));
        }
        self.unit = meters_in(options.value()?)?;
        self.shape = Some(Shape::Box(width * self.unit, height * self.unit));
        Ok(())
    }

    fn run<'s>(&self, set: &'s SortedSet) -> Vec<Found<'s>> {
        let (Some(Some(center)), Some(shape)) = (self.center, self.shape) else {
            return Vec::new();
        };
        let scores = match shape {
            Shape::Circle(radius) => center.scores_around([radius; 2], radius),
            Shape::Box(width, height) => {
                center.scores_around([width / 2.0, height / 2.0], width.hypot(height) / 2.0)
            }
        };
        let found = |(member, score): (&'s [u8], Score)| {
            let point = Point::of_score(score.get());
            let is_inside = match shape {
                Shape::Circle(radius) => center.meters_to(point) <= radius,
                Shape::Box(width, height) => {
                    point.meters_north_of(center) <= height / 2.0
                        && point.meters_to(Point { latitude: point.latitude, ..center })
                            <= width / 2.0
                }
            };
            is_inside.then(|| Found {
                member,
                score,
                point,
                distance: center.meters_to(point) / self.unit,
            })
        };
        let rank = |bound: f64| set.partition_point(|_, score| score.get() < bound);
        let (all, count) = (
            scores.into_iter().flat_map(|it| set.range(rank(it.start)..rank(it.end))),
            self.count.unwrap_or(usize::MAX),
        );
        let mut results = Vec::from_iter(all.filter_map(found).take(if self.takes_any {
            count
        } else {
            usize::MAX
        }));
        match self.is_descending.or((self.count.is_some() && !self.takes_any).then_some(false)) {
            Some(false) => results.sort_by(|a, b| a.distance.total_cmp(&b.distance)),
            Some(true) => results.sort_by(|a, b| b.distance.total_cmp(&a.distance)),
            None => {}
        }
        results.truncate(count);
        results
    }

    fn write(&self, results: &[Found], out: &mut Reply) {
        let extras = self.shows.iter().filter(|&&it| it).count();
        out.array(results.len());
        for found in results {
            if extras > 0 {
                out.array(1 + extras);
            }
            out.bulk(found.member);
            self.shows[0].then(|| out.bulk(format!("{:.4}", found.distance)));
            self.shows[1].then(|| out.integer(found.score.get() as i64));
            self.shows[2].then(|| write_point(out, found.point));
        }
    }
}

/// The key after the last `STORE` or `STOREDIST` of a `GEORADIUS`.
pub fn destination(args: Args) -> Args {
    let (mut at, mut found) =
        (5 + usize::from(args[0].eq_ignore_ascii_case(b"georadius")), &args[..0]);
    while at + 1 < args.len() {
        let stores = matches!(Keyword::new(args[at]).as_str(), "store" | "storedist");
        (found, at) = if stores { (&args[at + 1..at + 2], at + 2) } else { (found, at + 1) };
    }
    found
}

pub fn list(db: &dyn Reader, args: Args, out: &mut Reply) -> Result {
    Query::parse(db, args).map(|(query, set)| query.write(&query.run(set), out))
}

pub fn store(db: &mut Writer, args: Args, out: &mut Reply) -> Result {
    let (query, set) = Query::parse(db, args)?;
    let results = query.run(set);
    let Some(destination) = query.destination else {
        query.write(&results, out);
        return Ok(());
    };
    let score =
        |it: &Found| Score::new(it.distance).filter(|_| query.stores_distances).unwrap_or(it.score);
    let stored: SortedSet = results.iter().map(|it| (it.member, score(it))).collect();
    out.integer(stored.len());
    db.replace(destination, stored)
}
