//! The default rule: each solution's model, corrected by its nearest measurements.

use super::{Basis, Entry, Match, MatchingLibrary};
use crate::model::{Model, NO_TERMS};
use crate::neighbours::{COUNT, Point};
use crate::{LIMIT, Solution};

/// A neighbour's weight is one over the sum of this and its squared distance.
const CLOSE: f32 = 0.1;

/// The default coordinates. Zero is as far from 1 as 2 is.
pub(super) fn logarithms(sizes: &[usize]) -> impl Iterator<Item = f32> {
    sizes.iter().map(|&size| if size == 0 { -std::f32::consts::LN_2 } else { (size as f32).ln() })
}

/// A solution's own point, and its number of coordinates.
pub(super) fn own_coordinates(
    solution: &impl Solution,
    model: &Model,
    sizes: &[usize],
    terms: &[f64],
) -> (Point, usize) {
    let (mut seconds, mut coordinates) = (NO_TERMS, [0.0; LIMIT]);
    seconds.iter_mut().zip(terms).zip(&model.costs).for_each(|((part, term), cost)| *part = term * cost);
    let used = solution.coordinates(sizes, &seconds[..terms.len()], &mut coordinates);
    (coordinates.map(|it| it as f32), used.min(LIMIT))
}

/// A problem's neighbours in one group.
struct Neighbours {
    group: usize,
    /// Each one's weight, and where its residuals begin. The weights sum to 1.
    weighted: [(f32, usize); COUNT],
    distance: f64,
}

/// One look-up, with what its solutions share.
struct Query<'a> {
    sizes: &'a [usize],
    /// If any solution was measured at these sizes.
    number: Option<usize>,
    /// From the last search.
    neighbours: Option<Neighbours>,
}

impl<S: Solution> MatchingLibrary<S> {
    /// What the solution at `index` is expected to take, by its model and its nearest measurements, whatever the rule.
    /// `None` if there is none or it does not apply. It allocates nothing.
    pub fn predict(&self, index: usize, sizes: &[usize]) -> Option<Match<'_, S>> {
        let mut room = NO_TERMS;
        let entry = self.applies(index, sizes).then(|| &self.entries[index])?;
        let terms = entry.source.terms(&self.solutions[index], sizes, &mut room);
        Some(self.estimate(index, terms, entry.model.seconds(terms), &mut self.query(sizes)))
    }

    /// The seconds by the fitted model alone: far cheaper than [`predict`](Self::predict), and less exact. Infinity if
    /// there is no such solution, it does not apply, or it has neither measurements nor priors.
    pub fn modelled(&self, index: usize, sizes: &[usize]) -> f64 {
        if !self.applies(index, sizes) {
            return f64::INFINITY;
        }
        let (entry, mut room) = (&self.entries[index], NO_TERMS);
        entry.model.seconds(entry.source.terms(&self.solutions[index], sizes, &mut room))
    }

    /// The fitted seconds for one unit of each of a solution's terms. Empty if it has no model.
    pub fn costs(&self, index: usize) -> &[f64] {
        self.entries.get(index).map_or(&[], |entry| &entry.model.costs)
    }

    pub(super) fn fastest(&self, sizes: &[usize]) -> Option<Match<'_, S>> {
        let (mut query, mut room) = (self.sizes.fit(sizes).then(|| self.query(sizes))?, NO_TERMS);
        let mut best: Option<Match<'_, S>> = None;
        for index in self.by_group().filter(|&index| self.solutions[index].applies(sizes)) {
            let entry = &self.entries[index];
            let terms = entry.source.terms(&self.solutions[index], sizes, &mut room);
            let modelled = entry.model.seconds(terms);
            // No neighbours could make it the best.
            if best.is_some_and(|best| modelled * entry.floor > best.seconds) {
                continue;
            }
            let found = self.estimate(index, terms, modelled, &mut query);
            if best.is_none_or(|best| (found.seconds, index) < (best.seconds, best.index)) {
                best = Some(found);
            }
        }
        best
    }

    pub(super) fn by_estimate(&self, sizes: &[usize]) -> Vec<Match<'_, S>> {
        let (mut query, mut room, mut matches) = (self.query(sizes), NO_TERMS, Vec::new());
        for index in self.by_group().filter(|&index| self.solutions[index].applies(sizes)) {
            let entry = &self.entries[index];
            let terms = entry.source.terms(&self.solutions[index], sizes, &mut room);
            matches.push(self.estimate(index, terms, entry.model.seconds(terms), &mut query));
        }
        matches.sort_by(|a, b| a.seconds.total_cmp(&b.seconds).then(a.index.cmp(&b.index)));
        matches
    }

    /// Every index, with those that share a search together.
    fn by_group(&self) -> impl Iterator<Item = usize> {
        let unmeasured = (0..self.entries.len()).filter(|&index| self.entries[index].group.is_none());
        self.groups.iter().flat_map(|group| &group.members).copied().chain(unmeasured)
    }

    fn query<'a>(&self, sizes: &'a [usize]) -> Query<'a> {
        Query { sizes, number: self.sizes.numbers.get(sizes).copied(), neighbours: None }
    }

    #[inline]
    fn estimate(&self, index: usize, terms: &[f64], modelled: f64, query: &mut Query<'_>) -> Match<'_, S> {
        let entry = &self.entries[index];
        let Some((group, member)) = entry.group else {
            return self.matched(index, f64::INFINITY, modelled, Basis::Fallback);
        };
        if let Some(seconds) = query.number.and_then(|number| entry.seconds_at(number)) {
            return self.matched(index, 0.0, seconds, Basis::Exact);
        }
        let neighbours = match &mut query.neighbours {
            Some(last) if last.group == group => last,
            other => other.insert(self.neighbours(group, query.sizes, terms)),
        };
        let residuals = &self.groups[group].residuals[member..];
        let residual: f32 = neighbours.weighted.iter().map(|&(weight, start)| weight * residuals[start]).sum();
        let seconds = modelled * f64::from(residual.exp()) + entry.model.margin(terms);
        self.matched(index, neighbours.distance, seconds, Basis::Estimate)
    }

    fn neighbours(&self, number: usize, sizes: &[usize], terms: &[f64]) -> Neighbours {
        let (group, mut point) = (&self.groups[number], [0.0; LIMIT]);
        if let (true, &[index]) = (group.own_coordinates, &group.members[..]) {
            point = own_coordinates(&self.solutions[index], &self.entries[index].model, sizes, terms).0;
        } else {
            point.iter_mut().zip(logarithms(sizes)).for_each(|(to, it)| *to = it);
        }
        let (nearest, mut weighted) = (group.tree.nearest(&point), [(0.0, 0); COUNT]);
        for (to, (squared, place)) in weighted.iter_mut().zip(nearest.iter()) {
            *to = ((squared + CLOSE).recip(), place * group.members.len());
        }
        let scale = weighted.iter().map(|it| it.0).sum::<f32>().max(f32::MIN_POSITIVE).recip();
        weighted.iter_mut().for_each(|it| it.0 *= scale);
        // Sizes that differ may have one point, and only an exact hit is at distance 0.
        let distance = nearest.iter().next().map_or(f32::INFINITY, |it| it.0.sqrt().max(f32::MIN_POSITIVE));
        Neighbours { group: number, weighted, distance: distance.into() }
    }
}

impl Entry {
    pub(super) fn seconds_at(&self, number: usize) -> Option<f64> {
        // If it was measured everywhere, the number is the place.
        let direct = (self.measured.get(number) == Some(&number)).then_some(number);
        direct.or_else(|| self.measured.binary_search(&number).ok()).map(|place| self.seconds[place])
    }
}
