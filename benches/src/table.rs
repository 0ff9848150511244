//! Markdown tables, printed a row at a time.

use crate::{Result, lineup::Name};

/// A table whose columns line up in a terminal too.
pub struct Table {
    widths: Vec<usize>,
}

impl Table {
    const LABEL_WIDTH: usize = 26;

    /// Prints the heading and the header.
    pub fn start(title: &str, columns: impl IntoIterator<Item = String>) -> Self {
        let columns: Vec<String> = columns.into_iter().collect();
        let table = Self { widths: columns.iter().map(|column| column.len().max(7)).collect() };
        println!("\n### {title}\n");
        table.row("", columns);
        table.row(
            &"-".repeat(Self::LABEL_WIDTH),
            table.widths.iter().map(|width| "-".repeat(width - 1) + ":"),
        );
        table
    }

    pub fn row(&self, label: &str, cells: impl IntoIterator<Item = String>) {
        print!("| {label:width$} |", width = Self::LABEL_WIDTH);
        for (cell, width) in cells.into_iter().zip(&self.widths) {
            print!(" {cell:>width$} |");
        }
        println!();
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Better {
    Higher,
    Lower,
}

/// A table of one figure a contender, and slotwise's figure over its rivals'.
pub struct Comparison {
    table: Table,
    better: Better,
    pub names: Vec<Name>,
    pub rows: Vec<(String, Vec<f64>)>,
}

impl Comparison {
    pub fn start(title: &str, better: Better, names: &[Name]) -> Self {
        let ratios = rivals(names).into_iter().map(|(rival, _)| format!("over {rival}"));
        let table = Table::start(title, names.iter().map(Name::to_string).chain(ratios));
        Self { table, better, names: names.to_vec(), rows: Vec::new() }
    }

    /// Prints a row of figures, in the order of the names.
    pub fn row(&mut self, label: &str, figures: Vec<f64>) {
        self.print(label, &figures, &self.ratios(&figures));
        self.rows.push((label.to_owned(), figures));
    }

    /// Fails if the filters matched nothing.
    pub fn ensure_measured(&self) -> Result {
        if self.rows.is_empty() || self.names.is_empty() {
            return Err(NOTHING_MATCHED.into());
        }
        Ok(())
    }

    /// Prints the geometric means and slotwise's worst row.
    pub fn finish(&self) -> Result {
        self.ensure_measured()?;
        if self.rows.len() == 1 {
            return Ok(());
        }
        let figures: Vec<_> = self.rows.iter().map(|(_, figures)| figures.clone()).collect();
        let ratios: Vec<_> = figures.iter().map(|figures| self.ratios(figures)).collect();
        self.print("**geometric mean**", &geometric_means(&figures), &geometric_means(&ratios));
        let over_best = ratios.iter().filter_map(|ratios| ratios.last()).zip(&self.rows);
        let worst = over_best.min_by(|a, b| self.merit(*a.0).total_cmp(&self.merit(*b.0)));
        if let Some((ratio, (label, _))) = worst {
            println!("\nWorst row: {label}, at {ratio:.2}x the best peer.");
        }
        Ok(())
    }

    fn merit(&self, figure: f64) -> f64 {
        if self.better == Better::Higher { figure } else { -figure }
    }

    fn ratios(&self, figures: &[f64]) -> Vec<f64> {
        let over_best_of = |columns: Vec<usize>| {
            let theirs = columns.into_iter().map(|column| figures[column]);
            Some(figures[0] / theirs.max_by(|a, b| self.merit(*a).total_cmp(&self.merit(*b)))?)
        };
        rivals(&self.names).into_iter().filter_map(|(_, columns)| over_best_of(columns)).collect()
    }

    fn print(&self, label: &str, figures: &[f64], ratios: &[f64]) {
        // A peer's figure can be zero.
        let show = |it: &f64| if it.is_finite() { format!("{it:.2}x") } else { String::new() };
        let ratios = ratios.iter().map(show);
        self.table.row(label, figures.iter().map(|&figure| three_digits(figure)).chain(ratios));
    }
}

pub const NOTHING_MATCHED: &str = "--cell and --only leave nothing to measure in this table";

/// What slotwise, in column 0, is divided by: a title, and the columns to take the best of. The
/// last always covers every peer.
fn rivals(names: &[Name]) -> Vec<(String, Vec<usize>)> {
    let [Name::Slotwise, peers @ ..] = names else { return Vec::new() };
    let named =
        (1..).zip(peers).filter(|(_, peer)| peers.len() == 1 || Name::BOUNDED.contains(peer));
    let columns = (1..names.len()).filter(|&column| names[column].is_peer());
    let best = (peers.len() > 1).then(|| ("best peer".to_owned(), columns.collect()));
    named.map(|(column, peer)| (peer.to_string(), vec![column])).chain(best).collect()
}

fn geometric_means(rows: &[Vec<f64>]) -> Vec<f64> {
    let mean_log = |column| {
        rows.iter().map(|row: &Vec<f64>| f64::ln(row[column])).sum::<f64>() / rows.len() as f64
    };
    (0..rows[0].len()).map(|column: usize| mean_log(column).exp()).collect()
}

pub fn three_digits(figure: f64) -> String {
    let decimals = usize::from(figure < 100.0) + usize::from(figure < 10.0);
    format!("{figure:.decimals$}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_best_peer_depends_on_which_way_is_better() {
        let names = [Name::Slotwise, Name::QuickCache, Name::Papaya];
        let ratios = |better| Comparison::start("", better, &names).ratios(&[8.0, 2.0, 16.0]);
        assert_eq!(ratios(Better::Higher), [4.0, 0.5]);
        assert_eq!(ratios(Better::Lower), [4.0, 4.0]);
    }

    #[test]
    fn means_are_geometric() {
        let means = geometric_means(&[vec![1.0, 0.5], vec![100.0, 2.0]]);
        assert!((means[0] - 10.0).abs() < 1e-9 && (means[1] - 1.0).abs() < 1e-9, "{means:?}");
    }
}
