//! A report as text.

use std::fmt;

use super::{LEGEND, LISTED, Report};

/// A user's text must not move the cursor or begin a line of its own.
fn plain(text: &str) -> String {
    text.replace(char::is_control, " ")
}

impl fmt::Display for Report<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{}\n\nBest points", self.summary())?;
        for [number, cost, ratio, values] in self.best() {
            writeln!(f, "  trial {number:<5} {cost:>11} {ratio:>8}  {}", plain(&values))?;
        }

        writeln!(f, "\nConvergence")?;
        let records = self.records();
        for &(number, cost) in records[..1].iter().chain(&records[records.len().saturating_sub(LISTED).max(1)..]) {
            writeln!(f, "  trial {number:<5} {:>11}", self.cost(cost))?;
        }

        if !self.axes.is_empty() {
            writeln!(f, "\nWhich axes matter")?;
            LEGEND.split_inclusive(['.', ';']).try_for_each(|sentence| writeln!(f, "  {}", sentence.trim()))?;
        }
        for axis in &self.axes {
            writeln!(f, "\n  {}: {:.0}%", plain(axis.name), 100.0 * axis.share)?;
            let mut table = axis.table.clone();
            table.labels.iter_mut().for_each(|label| *label = plain(label));
            table.to_string().lines().try_for_each(|line| writeln!(f, "    {line}"))?;
        }

        let failures = self.failures();
        if !failures.is_empty() {
            writeln!(f, "\nFailures")?;
        }
        for [count, reason, values] in failures {
            writeln!(f, "  {count:>4} × {}, first at {}", plain(&reason), plain(&values))?;
        }
        write!(f, "\nDrift\n  {}", self.drift_verdict())
    }
}
