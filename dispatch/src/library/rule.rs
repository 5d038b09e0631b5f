//! The rules that pick a row of the table, without a model.

use std::cmp::{Ordering, Reverse};
use std::fmt;
use std::ops::RangeInclusive;
use std::sync::Arc;

use super::{Basis, Match, MatchingLibrary};
use crate::Solution;

/// The distance from a problem's sizes to a row's. Infinity or NaN means that the row does not match.
pub type Distance = dyn Fn(&[usize], &[usize]) -> f64 + Send + Sync;

/// How a library matches a problem `p` to its rows `q`.
///
/// With a distance, the nearest row whose solution applies wins; of equally near sizes the first in the table, and at
/// one size the fastest. A solution without rows is never chosen.
#[derive(Clone, Default)]
#[non_exhaustive]
pub enum Rule {
    /// The lowest time by each solution's fitted model, corrected by its nearest measurements.
    #[default]
    Model,
    /// `Σ (pᵢ − qᵢ)²`
    Euclidean,
    /// `Σ |pᵢ − qᵢ|`
    Manhattan,
    /// `1 + Σ |ln(pᵢ / qᵢ)|`, where 0 counts as ½.
    Ratio,
    /// The Jensen–Shannon divergence of the sizes, each scaled to sum to 1. It sees proportions, not size.
    JensenShannon,
    /// Only a row with the same sizes.
    Equality,
    /// The first region that holds the problem, and whose solution applies. It needs no rows.
    Range(Vec<Region>),
    /// Rounds each size but the last up to the next in the table, or down to the largest, among the rows that the
    /// sizes before it leave. Then it takes the nearest last size, or the larger of two. The fitness is `Ratio`'s.
    Grid,
    /// Your own distance. See [`Rule::custom`].
    Custom(Arc<Distance>),
}

/// The sizes for which [`Rule::Range`] picks a solution.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Region {
    /// One range for each size. `0..=usize::MAX` leaves it open.
    pub sizes: Vec<RangeInclusive<usize>>,
    /// The solution's name.
    pub solution: String,
}

impl Rule {
    /// Matches by a [`Distance`] from the problem's sizes to a row's.
    pub fn custom(distance: impl Fn(&[usize], &[usize]) -> f64 + Send + Sync + 'static) -> Self {
        Self::Custom(Arc::new(distance))
    }

    fn distance(&self, problem: &[usize], row: &[usize]) -> f64 {
        let differences = || problem.iter().zip(row).map(|(p, &q)| p.abs_diff(q) as f64);
        let ratios = || problem.iter().zip(row).map(|(&p, &q)| (p.max(q) as f64).max(0.5) / (p.min(q) as f64).max(0.5));
        match self {
            Self::Model | Self::Range(_) => ratios().map(|it| it.ln().powi(2)).sum::<f64>().sqrt(),
            Self::Euclidean => differences().map(|it| it * it).sum(),
            Self::Manhattan => differences().sum(),
            Self::Ratio | Self::Grid => 1.0 + ratios().product::<f64>().min(f64::MAX).ln(),
            Self::JensenShannon => jensen_shannon(problem, row),
            Self::Equality if problem == row => 0.0,
            Self::Equality => f64::INFINITY,
            Self::Custom(distance) => distance(problem, row),
        }
    }
}

fn jensen_shannon(p: &[usize], q: &[usize]) -> f64 {
    let [p_sum, q_sum] = [p, q].map(|sizes| sizes.iter().map(|&it| it as f64).sum::<f64>().max(1.0));
    let divergence = |(&p, &q): (&usize, &usize)| {
        let (p, q) = (p as f64 / p_sum, q as f64 / q_sum);
        [p, q].iter().filter(|&&it| it > 0.0).map(|it| 0.5 * it * (it / p.midpoint(q)).ln()).sum::<f64>()
    };
    p.iter().zip(q).map(divergence).sum::<f64>().max(0.0)
}

/// What [`Rule::Grid`] orders a row by.
fn grid_key(problem: &[usize], row: &[usize]) -> impl Iterator<Item = (bool, usize, Reverse<usize>)> {
    let steps = problem.iter().zip(row).enumerate();
    steps.map(|(axis, (&p, &q))| (axis + 1 < problem.len() && q < p, p.abs_diff(q), Reverse(q)))
}

/// A distance, and the number of the sizes that are so far.
type Row = (f64, usize);

impl<S: Solution> MatchingLibrary<S> {
    pub(super) fn by_row(&self, sizes: &[usize]) -> Vec<Match<'_, S>> {
        let mut found = Vec::new();
        for group in &self.groups {
            let mut members = group.members.iter().filter(|&&index| self.solutions[index].applies(sizes)).peekable();
            if let Some(row) = members.peek().and_then(|&&index| self.nearest_row(index, sizes)) {
                found.extend(members.map(|&index| (row, self.match_at(index, row, sizes))));
            }
        }
        found.sort_by(|(row, a), (other, b)| {
            self.compare(sizes, row, other).then(a.seconds.total_cmp(&b.seconds)).then(a.index.cmp(&b.index))
        });
        found.into_iter().map(|(_, it)| it).collect()
    }

    pub(super) fn by_region(&self, regions: &[Region], sizes: &[usize]) -> Vec<Match<'_, S>> {
        let holds = |region: &&Region| {
            region.sizes.len() == sizes.len() && region.sizes.iter().zip(sizes).all(|(range, it)| range.contains(it))
        };
        let mut listed = vec![false; self.solutions.len()];
        let named = regions.iter().filter(holds).map(|region| self.indices[&region.solution]);
        let distinct = named.filter(|&index| !std::mem::replace(&mut listed[index], true));
        let in_region = |it: Match<'_, S>| self.matched(it.index, 0.0, it.seconds, it.basis.min(Basis::Estimate));
        distinct.filter_map(|index| self.predict(index, sizes)).map(in_region).collect()
    }

    /// A solution that does not apply, with the distance to its nearest row.
    pub(crate) fn bystander(&self, index: usize, sizes: &[usize]) -> Match<'_, S> {
        let nearest = self.sizes.fit(sizes).then(|| self.nearest_row(index, sizes)).flatten();
        Match { fitness: nearest.map_or(f64::INFINITY, |it| it.0), applies: false, ..self.unmatched(index) }
    }

    fn nearest_row(&self, index: usize, sizes: &[usize]) -> Option<Row> {
        let (entry, row) =
            (&self.entries[index], |&number| (self.rule.distance(sizes, self.sizes.get(number)), number));
        match self.rule {
            Rule::Equality => self.sizes.numbers.get(sizes).filter(|&&it| entry.seconds_at(it).is_some()).map(row),
            Rule::Grid => entry.measured.iter().min_by(|&&a, &&b| self.compare(sizes, &(0.0, a), &(0.0, b))).map(row),
            _ => entry.measured.iter().map(row).filter(|it| it.0 < f64::INFINITY).min_by(|a, b| a.0.total_cmp(&b.0)),
        }
    }

    fn compare(&self, sizes: &[usize], a: &Row, b: &Row) -> Ordering {
        match self.rule {
            Rule::Grid => grid_key(sizes, self.sizes.get(a.1)).cmp(grid_key(sizes, self.sizes.get(b.1))),
            _ => a.0.total_cmp(&b.0).then(a.1.cmp(&b.1)),
        }
    }

    fn match_at(&self, index: usize, (distance, number): Row, sizes: &[usize]) -> Match<'_, S> {
        let basis = if self.sizes.get(number) == sizes { Basis::Exact } else { Basis::Estimate };
        self.matched(index, distance, self.entries[index].seconds_at(number).unwrap_or(f64::INFINITY), basis)
    }
}

impl fmt::Debug for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Model => "Model",
            Self::Euclidean => "Euclidean",
            Self::Manhattan => "Manhattan",
            Self::Ratio => "Ratio",
            Self::JensenShannon => "JensenShannon",
            Self::Equality => "Equality",
            Self::Range(_) => "Range",
            Self::Grid => "Grid",
            Self::Custom(_) => "Custom",
        })
    }
}
