//! Places on the earth, and the grid of cells whose numbers are their scores.

use std::ops::Range;

/// The poles are left out, as on a Mercator map.
const LATITUDE: f64 = 85.051_128_78;
const LONGITUDE: f64 = 180.0;
const EARTH_METERS: f64 = 6_372_797.560_856;
const HALF_EQUATOR_METERS: f64 = 20_037_726.37;
/// How often a score halves each axis.
const DEPTH: u32 = 26;

#[derive(Clone, Copy)]
pub struct Point {
    pub longitude: f64,
    pub latitude: f64,
}

impl Point {
    pub fn is_valid(self) -> bool {
        self.longitude.abs() <= LONGITUDE && self.latitude.abs() <= LATITUDE
    }

    pub fn score(self) -> f64 {
        Cell::of(self, DEPTH, LATITUDE).bits() as f64
    }

    /// The middle of a score's cell.
    pub fn of_score(score: f64) -> Self {
        let gather = |bits: u64| (0..32).fold(0, |sum, at| sum | (bits >> (2 * at) & 1) << at);
        let [east, north] =
            Cell { column: gather(score as u64 >> 1), row: gather(score as u64), depth: DEPTH }
                .bounds();
        let middle =
            |span: Range<f64>, most: f64| ((span.start + span.end) / 2.0).clamp(-most, most);
        Self { longitude: middle(east, LONGITUDE), latitude: middle(north, LATITUDE) }
    }

    /// The standard geohash, whose grid reaches the poles. A score has no bits for its last letter.
    pub fn geohash(self) -> [u8; 11] {
        let bits = Cell::of(self, DEPTH, 90.0).bits();
        std::array::from_fn(|at| {
            b"0123456789bcdefghjkmnpqrstuvwxyz"
                [if at < 10 { (bits >> (47 - 5 * at) & 31) as usize } else { 0 }]
        })
    }

    pub fn meters_north_of(self, other: Self) -> f64 {
        EARTH_METERS * (self.latitude.to_radians() - other.latitude.to_radians()).abs()
    }

    pub fn meters_to(self, other: Self) -> f64 {
        let across = ((other.longitude.to_radians() - self.longitude.to_radians()) / 2.0).sin();
        if across == 0.0 {
            return self.meters_north_of(other);
        }
        let (from, to) = (self.latitude.to_radians(), other.latitude.to_radians());
        let along = ((to - from) / 2.0).sin();
        2.0 * EARTH_METERS * (along * along + from.cos() * to.cos() * across * across).sqrt().asin()
    }

    /// The scores to look at for all within `reach` meters east and north, and `radius` meters in all.
    /// Their order is Redis's, which shows in results that are not sorted.
    pub fn scores_around(self, reach: [f64; 2], radius: f64) -> Vec<Range<f64>> {
        let up = (reach[1] / EARTH_METERS).to_degrees();
        let far_side = if self.latitude < 0.0 { self.latitude - up } else { self.latitude + up };
        let across = (reach[0] / EARTH_METERS / far_side.to_radians().cos()).to_degrees();
        let wanted = [
            self.longitude - across..self.longitude + across,
            self.latitude - up..self.latitude + up,
        ];

        let mut center = Cell::of(self, depth_for(radius, self.latitude), LATITUDE);
        let falls_short = |axis: usize| {
            let [low, high] =
                [-1, 1].map(|by| center.moved([[by, 0], [0, by]][axis]).bounds()[axis].clone());
            low.start > wanted[axis].start || high.end < wanted[axis].end
        };
        if center.depth > 1 && (falls_short(0) || falls_short(1)) {
            center = Cell::of(self, center.depth - 1, LATITUDE);
        }
        let own = center.bounds();
        let is_needed = |axis: usize, by: i64| {
            center.depth < 2
                || !(by < 0 && own[axis].start < wanted[axis].start
                    || by > 0 && own[axis].end > wanted[axis].end)
        };
        let (mut scores, shift) = (Vec::new(), 2 * (DEPTH - center.depth));
        for step in [[0, 0], [0, 1], [0, -1], [1, 0], [-1, 0], [1, 1], [-1, 1], [1, -1], [-1, -1]] {
            let bits = center.moved(step).bits();
            let range = (bits << shift) as f64..((bits + 1) << shift) as f64;
            if is_needed(0, step[0]) && is_needed(1, step[1]) && !scores.contains(&range) {
                scores.push(range);
            }
        }
        scores
    }
}

fn depth_for(radius: f64, latitude: f64) -> u32 {
    let doublings = (0..64)
        .take_while(|&times| radius * f64::from(times).exp2() < HALF_EQUATOR_METERS)
        .count() as u32;
    // Cells are narrower towards the poles.
    let margin = 1 + u32::from(latitude.abs() > 66.0) + u32::from(latitude.abs() > 80.0);
    doublings.saturating_sub(margin).clamp(1, DEPTH)
}

#[derive(Clone, Copy)]
struct Cell {
    column: u64,
    row: u64,
    depth: u32,
}

impl Cell {
    fn of(point: Point, depth: u32, top: f64) -> Self {
        let index =
            |value: f64, most: f64| ((value + most) / (2.0 * most) * f64::from(1 << depth)) as u64;
        Self { column: index(point.longitude, LONGITUDE), row: index(point.latitude, top), depth }
    }

    fn bits(self) -> u64 {
        let spread = |index: u64| (0..32).fold(0, |sum, at| sum | (index >> at & 1) << (2 * at));
        spread(self.column) << 1 | spread(self.row)
    }

    /// The grid wraps around.
    fn moved(self, [east, north]: [i64; 2]) -> Self {
        let step = |index: u64, by| {
            if by == 0 { index } else { index.wrapping_add_signed(by) % (1 << self.depth) }
        };
        Self { column: step(self.column, east), row: step(self.row, north), ..self }
    }

    /// Its longitudes and its latitudes.
    fn bounds(self) -> [Range<f64>; 2] {
        let edge = |index: u64, most: f64| {
            -most + index as f64 / f64::from(1 << self.depth) * (2.0 * most)
        };
        [(self.column, LONGITUDE), (self.row, LATITUDE)]
            .map(|(index, most)| edge(index, most)..edge(index + 1, most))
    }
}
