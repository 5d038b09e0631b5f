//! A report as one page, with no script and nothing to fetch.

use html_escape::encode_text as escaped;

use super::{Influence, LEGEND, Report};

const STYLE: &str = "
:root { color-scheme: light dark; --ink: #2563c9; --faint: #8885 }
body { font: 15px/1.5 system-ui, sans-serif; max-width: 60em; margin: 2em auto; padding: 0 1em }
h2 { margin-top: 1.8em; font-size: 1.2em }
h3 { margin: 0 0 .3em; font-size: 1em }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { padding: .15em .7em; text-align: left; overflow-wrap: anywhere }
.list tr { border-bottom: 1px solid var(--faint) }
.list th, .list td:not(:last-child):not(.wrap) { white-space: nowrap }
.axes { display: flex; flex-wrap: wrap; gap: 1.5em 3em }
.axes th { font-weight: normal; text-align: right }
.cell { width: 2em; padding: 0; border: 1px solid var(--faint) }
svg { width: 100%; height: auto; font-size: 12px }
text { fill: currentColor }
line { stroke: var(--faint) }
circle { fill: #888; fill-opacity: .6 }
polyline { fill: none; stroke: var(--ink); stroke-width: 2 }
";

impl Report<'_> {
    /// One self-contained page, with plots.
    pub fn html(&self) -> String {
        let costs: Vec<_> = self.leaders.iter().map(|&(cost, index)| (index + 1, cost)).collect();
        let mut steps: Vec<(usize, f64)> = Vec::new();
        for (number, cost) in self.records().into_iter().chain([(self.history.entries.len(), self.leaders[0].0)]) {
            steps.extend(steps.last().map(|&(_, before)| (number, before)));
            steps.push((number, cost));
        }
        let (failures, probes) = (self.failures(), &self.history.probes);
        [
            format!(
                "<!doctype html><html lang=en><meta charset=utf-8><meta name=viewport content='width=device-width'>\
                 <title>Tuning report</title><style>{STYLE}</style><h1>Tuning report</h1><p>{}",
                self.summary()
            ),
            format!(
                "<h2>Best points</h2>{}",
                list(["trial", "cost", "to best", "configuration"], self.best(), usize::MAX)
            ),
            format!(
                "<h2>Convergence</h2><p>Each trial's cost, and the best so far.{}",
                self.plot(&costs, &steps, 300.0)
            ),
            format!(
                "<h2>Which axes matter</h2><p>{LEGEND}<div class=axes>{}</div>",
                self.axes.iter().map(|it| self.grid(it)).collect::<String>()
            ),
            format!(
                "<h2>Failures</h2>{}",
                if failures.is_empty() {
                    "<p>None.".into()
                } else {
                    list(["trials", "reason", "first at"], failures, 1)
                }
            ),
            format!(
                "<h2>Drift</h2><p>{}{}</html>",
                self.drift_verdict(),
                if probes.len() > 1 { self.plot(probes, probes, 150.0) } else { String::new() }
            ),
        ]
        .join("\n")
    }

    fn grid(&self, Influence { name, share, table }: &Influence<'_>) -> String {
        let row = |((label, row), count): ((&String, &Vec<f64>), &usize)| {
            let cell = |(&probability, &[low, high]): (&f64, &[f64; 2])| {
                let (shade, percent, low, high) =
                    (table.shade(probability), 100.0 * probability, self.cost(low), self.cost(high));
                format!(
                    "<td class=cell style='background:rgb(37 99 201/{shade:.2})' title='{percent:.0}% cost {low} to {high}'>"
                )
            };
            format!(
                "<tr><th>{}{}<td>{count}",
                escaped(label),
                row.iter().zip(&table.cost.ranges).map(cell).collect::<String>()
            )
        };
        let rows: String = table.labels.iter().zip(&table.probabilities).zip(&table.counts).map(row).collect();
        format!("<div><h3>{}: {:.0}%</h3><table>{rows}</table></div>", escaped(name), 100.0 * share)
    }

    /// Costs against trial numbers, as dots and a line. The scale is logarithmic if the costs span a wide positive range.
    fn plot(&self, dots: &[(usize, f64)], line: &[(usize, f64)], height: f64) -> String {
        const TICKS: usize = 4;
        let (left, right, top, bottom) = (85.0, 880.0, 12.0, height - 38.0);
        let (low, high) =
            dots.iter().fold((f64::INFINITY, f64::NEG_INFINITY), |(low, high), it| (low.min(it.1), high.max(it.1)));
        let logarithmic = low > 0.0 && high > 4.0 * low;
        let scaled = |cost: f64| if logarithmic { cost.ln() } else { cost / 2.0 };
        let trials = self.history.entries.len();
        let x = |number: usize| left + (right - left) * number as f64 / trials as f64;
        let y = |cost: f64| {
            bottom
                - (bottom - top)
                    * if high > low { (scaled(cost) - scaled(low)) / (scaled(high) - scaled(low)) } else { 0.5 }
        };

        let tick = |tick: usize| {
            let share = tick as f64 / TICKS as f64;
            let level = scaled(low) * (1.0 - share) + scaled(high) * share;
            let (cost, number) = (if logarithmic { level.exp() } else { 2.0 * level }, trials * tick / TICKS);
            format!(
                "<line x1='{left}' x2='{right}' y1='{0:.1}' y2='{0:.1}'/><text x='{1}' y='{0:.1}' dy='4' text-anchor='end'>{2}</text>\
                 <text x='{3:.1}' y='{4}' text-anchor='middle'>{number}</text>",
                y(cost),
                left - 8.0,
                self.cost(cost),
                x(number),
                bottom + 18.0,
            )
        };
        let dots: String = dots
            .iter()
            .map(|&(number, cost)| format!("<circle cx='{:.1}' cy='{:.1}' r='2.5'/>", x(number), y(cost)))
            .collect();
        let line: String = line.iter().map(|&(number, cost)| format!("{:.1},{:.1} ", x(number), y(cost))).collect();
        format!(
            "<svg viewBox='0 0 900 {height}' role=img aria-label='Cost by trial'>{}{dots}<polyline points='{line}'/>\
             <text x='{}' y='{}' text-anchor='middle'>trial</text></svg>",
            (0..=TICKS).map(tick).collect::<String>(),
            f64::midpoint(left, right),
            height - 3.0,
        )
    }
}

/// A table of text. The last column may wrap, and so may the one numbered `wrapping`.
fn list<const N: usize>(headings: [&str; N], rows: impl IntoIterator<Item = [String; N]>, wrapping: usize) -> String {
    let cell = |(column, text): (usize, &String)| {
        format!("<td{}>{}", if column == wrapping { " class=wrap" } else { "" }, escaped(text))
    };
    let rows: String =
        rows.into_iter().map(|row| format!("<tr>{}", row.iter().enumerate().map(cell).collect::<String>())).collect();
    format!("<table class=list><tr><th>{}{rows}</table>", headings.join("<th>"))
}
