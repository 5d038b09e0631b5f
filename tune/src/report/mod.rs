//! What the trials of a run show.

mod html;
mod text;

use std::io;

use crate::Stop;
use crate::stats::{self, Buckets, Table};
use crate::tuner::History;

/// How many of the best points and of the failures' reasons are listed, and the most rows and columns of a table.
const LISTED: usize = 10;
const ROWS: usize = 8;
const COLUMNS: usize = 5;

/// A change of the probe's time by this share counts as drift.
const DRIFT: f64 = 0.1;

/// The explanation of a [`Run`](crate::Run). It prints as text.
///
/// ```
/// use einfold::tune::{Space, Tuner};
///
/// let space = Space::from_rows(&["x", "y"], (0..100).map(|it| vec![it / 10, it % 10]))?;
/// let run = Tuner::new(&space).minimize(|point| f64::from(1 + point[1]))?;
/// assert_eq!(run.report().influences()[0].0, "y");
/// println!("{}", run.report().gamma(1.0));
/// let page: String = run.report().html();
/// # Ok::<(), einfold::tune::Error>(())
/// ```
#[derive(Clone)]
pub struct Report<'a> {
    history: &'a History,
    /// The costs and places of the trials that succeeded, the best first.
    leaders: Vec<(f64, usize)>,
    /// The most influential first.
    axes: Vec<Influence<'a>>,
}

#[derive(Clone)]
struct Influence<'a> {
    name: &'a str,
    share: f64,
    table: Table,
}

impl<'a> Report<'a> {
    pub(crate) fn new(history: &'a History) -> Self {
        let leaders = history.leaders();
        let mut axes: Vec<_> =
            (0..history.domain.axes.len()).filter_map(|axis| influence(history, &leaders, axis)).collect();
        axes.sort_by(|x, y| y.share.total_cmp(&x.share));
        Self { history, leaders, axes }
    }

    /// Shades the tables by the probability to this power. The default is 0.5.
    #[must_use]
    pub fn gamma(self, gamma: f64) -> Self {
        Self {
            axes: self.axes.into_iter().map(|it| Influence { table: it.table.gamma(gamma), ..it }).collect(),
            ..self
        }
    }

    /// Each axis that varied, with the share of the variance of the trials' ranks that it explains alone, beyond what
    /// chance would. The largest comes first. It describes the points that were tried, which crowd near the best.
    pub fn influences(&self) -> Vec<(&str, f64)> {
        self.axes.iter().map(|it| (it.name, it.share)).collect()
    }

    /// By what share one point's time changed from the first third of a timed run to the last. `None` if it was timed
    /// fewer than three times, or the run was not timed.
    pub fn drift(&self) -> Option<f64> {
        let times: Vec<_> = self.history.probes.iter().map(|&(_, time)| time).collect();
        let third = times.len() / 3;
        Some(stats::median(&times[times.len() - third..])? / stats::median(&times[..third])? - 1.0)
            .filter(|it| it.is_finite())
    }

    /// Writes one row for each trial: its number, each axis, its cost and the reason if it failed. Text that a
    /// spreadsheet would take for a formula gets an apostrophe before it.
    ///
    /// # Errors
    /// The writer's.
    pub fn write_csv(&self, writer: impl io::Write) -> io::Result<()> {
        let guarded = |text: String| {
            let formula = text.trim_start_matches(' ').starts_with(['=', '+', '-', '@', '\t', '\r', '\n']);
            if formula && !text.parse().is_ok_and(f64::is_finite) { format!("'{text}") } else { text }
        };
        let (mut csv, axes) = (csv::Writer::from_writer(writer), &self.history.domain.axes);
        let names = ["trial"].into_iter().chain(axes.iter().map(|axis| &*axis.name)).chain(["cost", "failure"]);
        csv.write_record(names.map(String::from).map(guarded))?;
        for (entry, number) in self.history.entries.iter().zip(1_usize..) {
            let labels = axes.iter().zip(&entry.point).map(|(axis, &it)| axis.label(it));
            let outcome = entry
                .outcome
                .clone()
                .map_or_else(|reason| [String::new(), reason], |cost| [format!("{cost:?}"), String::new()]);
            csv.write_record([number.to_string()].into_iter().chain(labels).chain(outcome).map(guarded))?;
        }
        csv.flush()
    }

    fn summary(&self) -> String {
        let (trials, stop) = (self.history.entries.len(), self.history.stop);
        let space = self.history.points.map_or(String::new(), |count| format!(" of {count} points"));
        let stop = match stop {
            Stop::Budget => "the budget is used up",
            Stop::TimeLimit => "the time is used up",
            Stop::SpaceExhausted => "the space is exhausted",
            Stop::Caller => "it was finished early",
            Stop::Unknown => "read from a log",
        };
        format!("{trials} tried{space}, {} failed; {stop}.", trials - self.leaders.len())
    }

    /// The number, cost, ratio to the best and values of each of the best trials.
    fn best(&self) -> impl Iterator<Item = [String; 4]> {
        self.leaders.iter().take(LISTED).map(|&(cost, index)| {
            let (entry, best) = (&self.history.entries[index], self.leaders[0].0);
            let ratio = if best > 0.0 { format!("{}×", number(cost / best)) } else { String::new() };
            let values = self.history.domain.describe(&entry.point) + if entry.retimed { " (timed again)" } else { "" };
            [(index + 1).to_string(), self.cost(cost), ratio, values]
        })
    }

    /// The numbers and costs of the trials that beat all before them.
    fn records(&self) -> Vec<(usize, f64)> {
        let mut best = f64::INFINITY;
        let costs =
            self.history.entries.iter().zip(1..).filter_map(|(it, number)| Some((number, *it.outcome.as_ref().ok()?)));
        costs.filter(|&(_, cost)| cost < best && std::mem::replace(&mut best, cost) > cost).collect()
    }

    /// The commonest reasons: how often, the reason, and the first point that had it.
    fn failures(&self) -> Vec<[String; 3]> {
        let mut failed: Vec<_> =
            self.history.entries.iter().filter_map(|it| Some((it.outcome.as_ref().err()?, &it.point))).collect();
        failed.sort_by_key(|&(reason, _)| reason);
        let mut groups: Vec<_> = failed.chunk_by(|x, y| x.0 == y.0).collect();
        groups.sort_by_key(|group| std::cmp::Reverse(group.len()));
        let row = |group: &&[(&String, &Vec<f64>)]| {
            [group.len().to_string(), group[0].0.clone(), self.history.domain.describe(group[0].1)]
        };
        groups.iter().take(LISTED).map(row).collect()
    }

    fn drift_verdict(&self) -> String {
        let probes = self.history.probes.len();
        match self.drift() {
            Some(drift) if drift.abs() >= DRIFT => format!(
                "The timings drifted: one point, timed {probes} times, changed by {:+.0}%. Early and late trials are not comparable.",
                100.0 * drift
            ),
            Some(drift) => {
                format!("The timings were steady: one point, timed {probes} times, changed by {:+.0}%.", 100.0 * drift)
            }
            None => "Not measured: that takes a timed search of more than 20 trials.".into(),
        }
    }

    /// With a unit, if the run was timed.
    fn cost(&self, cost: f64) -> String {
        let units = [(1.0, "s"), (1e-3, "ms"), (1e-6, "µs"), (1e-9, "ns")];
        let (scale, unit) = units.into_iter().find(|&(scale, _)| cost >= scale).unwrap_or(units[3]);
        if self.history.probes.is_empty() { number(cost) } else { format!("{} {unit}", number(cost / scale)) }
    }
}

impl std::fmt::Debug for Report<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Report").field("influences", &self.influences()).field("drift", &self.drift()).finish()
    }
}

/// To four significant digits.
fn number(value: f64) -> String {
    match value.abs() {
        0.0 => "0".into(),
        size @ 1e-3..1e5 => format!("{value:.*}", (3.0 - size.log10().floor()).max(0.0) as usize),
        _ => format!("{value:.3e}"),
    }
}

/// `None` if the axis has one value in all trials that succeeded.
fn influence<'a>(history: &'a History, leaders: &[(f64, usize)], index: usize) -> Option<Influence<'a>> {
    let axis = &history.domain.axes[index];
    let (costs, coordinates): (Vec<_>, Vec<_>) =
        leaders.iter().map(|&(cost, it)| (cost, history.entries[it].point[index])).unzip();
    let mut table = Table::new(&coordinates, &costs, ROWS, COLUMNS).filter(|table| table.counts.len() > 1)?;
    let label = |coordinate| if axis.count().is_some() { axis.label(coordinate) } else { number(coordinate) };
    let range =
        |&[low, high]: &[f64; 2]| if low == high { label(low) } else { format!("{} to {}", label(low), label(high)) };
    table.labels = table.axis.ranges.iter().map(range).collect();

    // Ranks, so that one very slow point does not decide. Equal costs have equal ranks.
    let ranks: Vec<_> = Buckets::new(&costs, costs.len())?.of.iter().map(|&rank| rank as f64).collect();
    let within = |row: usize| {
        let members: Vec<_> =
            ranks.iter().zip(&table.axis.of).filter(|&(_, &of)| of == row).map(|(&rank, _)| rank).collect();
        Some(stats::variance(&members)? * members.len() as f64)
    };
    let (count, rows) = (costs.len() as f64, table.counts.len());
    let unexplained = (0..rows).map(within).sum::<Option<f64>>()?
        / (count - rows as f64)
        / (stats::variance(&ranks)? * count / (count - 1.0));
    Some(Influence { name: &axis.name, share: if unexplained < 1.0 { 1.0 - unexplained } else { 0.0 }, table })
}

/// How to read the tables.
const LEGEND: &str = "Each axis's share is the part of the variation in rank that it explains alone, among the points that were \
    tried. A table has a row for each range of the axis, and columns from the cheapest trials on the left to the dearest; the \
    darker a cell, the more of the row's trials are in it. The number is how many the row has.";
