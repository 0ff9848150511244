//! SVG plots of the tables.

use std::{fs, path::Path};

use plotters::{coord::Shift, prelude::*};

use crate::{Result, table::Comparison};

type Area<'a> = DrawingArea<SVGBackend<'a>, Shift>;

/// The first eight are Okabe and Ito's, which stay apart for colour-blind readers. The first is
/// slotwise's.
const COLOURS: [RGBColor; 10] = [
    RGBColor(213, 94, 0),
    RGBColor(0, 114, 178),
    RGBColor(0, 158, 115),
    RGBColor(86, 180, 233),
    RGBColor(204, 121, 167),
    RGBColor(230, 159, 0),
    RGBColor(153, 153, 153),
    RGBColor(0, 0, 0),
    RGBColor(51, 34, 136),
    RGBColor(136, 34, 85),
];
const FONT: (&str, u32) = ("sans-serif", 15);
const WIDTH: u32 = 1320;
const PANEL_HEIGHT: u32 = 190;
const HEADER_HEIGHT: u32 = 60;

/// A panel of bars for each row.
pub fn throughput(folder: &Path, comparison: &Comparison) -> Result {
    let names: Vec<String> = comparison.names.iter().map(ToString::to_string).collect();
    let (file, title) = (folder.join("throughput.svg"), "Millions of requests a second");
    panels(&file, title, &names, &comparison.rows, 6, |area, (label, rates)| {
        let top = rates.iter().copied().fold(0.0, f64::max) * 1.05;
        let mut chart = frame(area, label).build_cartesian_2d(0.0..rates.len() as f64, 0.0..top)?;
        let whole = |rate: &f64| format!("{rate:.0}");
        chart
            .configure_mesh()
            .disable_mesh()
            .x_labels(0)
            .y_labels(5)
            .y_label_formatter(&whole)
            .draw()?;
        chart.draw_series(rates.iter().zip(COLOURS).zip(0..).map(|((&rate, colour), x)| {
            Rectangle::new(
                [(f64::from(x) + 0.15, 0.0), (f64::from(x) + 1.0, rate)],
                colour.filled(),
            )
        }))?;
        Ok(())
    })
}

/// One trace's capacities, each with every contender's hit ratio.
pub struct Curves {
    pub trace: String,
    pub points: Vec<(usize, Vec<f64>)>,
}

/// A panel of lines for each trace.
pub fn hit_ratios(folder: &Path, names: &[String], traces: &[Curves]) -> Result {
    let (file, title) =
        (folder.join("hit-ratio.svg"), "Percent of requests that hit, by capacity in entries");
    panels(&file, title, names, traces, 4, |area, Curves { trace, points }| {
        let ratios = || points.iter().flat_map(|(_, ratios)| ratios).copied();
        let (low, high) = (ratios().fold(100.0, f64::min), ratios().fold(0.0, f64::max));
        // Capacities grow geometrically, so even steps are close to a logarithmic axis.
        let steps = -0.1..points.len() as f64 - 0.8;
        let mut chart =
            frame(area, trace).build_cartesian_2d(steps, (low - 1.0).max(0.0)..high + 1.0)?;
        chart
            .configure_mesh()
            .disable_mesh()
            .x_labels(points.len())
            .x_label_formatter(&|step| points[*step as usize].0.to_string())
            .y_labels(5)
            .y_label_formatter(&|ratio| format!("{ratio:.0}"))
            .draw()?;
        for (column, colour) in COLOURS.iter().enumerate().take(names.len()).rev() {
            let line =
                points.iter().enumerate().map(|(step, (_, ratios))| (step as f64, ratios[column]));
            chart.draw_series(LineSeries::new(
                line,
                colour.stroke_width(if column == 0 { 3 } else { 1 }),
            ))?;
        }
        Ok(())
    })
}

fn frame<'a, 'b>(area: &'a Area<'b>, caption: &str) -> ChartBuilder<'a, 'static, SVGBackend<'b>> {
    let mut builder = ChartBuilder::on(area);
    builder.caption(caption, FONT).margin(8).x_label_area_size(20).y_label_area_size(30);
    builder
}

/// Draws a title, a legend, and a grid with a panel for each item.
fn panels<T>(
    file: &Path,
    title: &str,
    names: &[String],
    items: &[T],
    columns: usize,
    draw: impl Fn(&Area<'_>, &T) -> Result,
) -> Result {
    let rows = items.len().div_ceil(columns);
    let mut svg = String::new();
    {
        let size = (WIDTH, HEADER_HEIGHT + rows as u32 * PANEL_HEIGHT);
        let root = SVGBackend::with_string(&mut svg, size).into_drawing_area();
        root.fill(&WHITE)?;
        root.draw(&Text::new(title, (12, 10), (FONT.0, 20)))?;
        for ((name, colour), x) in names.iter().zip(COLOURS).zip((12..).step_by(130)) {
            root.draw(&Rectangle::new([(x, 38), (x + 12, 50)], colour.filled()))?;
            root.draw(&Text::new(name.as_str(), (x + 18, 39), FONT))?;
        }
        let grid = root.split_vertically(HEADER_HEIGHT).1.split_evenly((rows, columns));
        grid.iter().zip(items).try_for_each(|(area, item)| draw(area, item))?;
        root.present()?;
    }
    Ok(fs::write(file, svg).map_err(|error| format!("cannot write {}: {error}", file.display()))?)
}
