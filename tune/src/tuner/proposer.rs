//! What to try next: a padded Latin design, and then the candidate of which the surrogate expects most.

use std::collections::VecDeque;

use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

use super::surrogate::{Posterior, Surrogate};
use crate::space::{Domain, Point, PointSet};
use crate::{Cma, CmaState, Rng};

/// The surrogate holds at most so many points. When it is full, it starts again from the best and the latest.
const MOST_MODELLED: usize = 256;

/// The most other values of one axis that are tried beside a point.
const ALTERNATIVES: usize = 12;

/// In a space with more axes, a point's neighbours lie along so many random ones, and there is no CMA-ES. So a proposal
/// costs in proportion to the axes.
const MOST_AXES: usize = 256;

/// The fewest points in the design, unless the budget is smaller.
const LEAST_DESIGN: usize = 8;

/// A proposal rates so many mutants of so many of the best points, and so many random points. It then climbs so many
/// steps from the best candidate.
const MUTANTS: usize = 64;
const LEADERS: usize = 8;
const STRANGERS: usize = 48;
const CLIMBS: usize = 2;

/// A point that has been handed out. Its cost is `None` while it is in flight, and infinity if it failed.
pub(super) struct Asked {
    pub(super) point: Point,
    pub(super) cost: Option<f64>,
}

pub(super) struct Proposer {
    rng: Rng,
    pub(super) asked: Vec<Asked>,
    taken: PointSet,
    design: VecDeque<Point>,
    /// The axes that have more than one value.
    varied: Vec<usize>,
    surrogate: Surrogate,
    /// Which of the asked points it holds, how many it has been offered, and at how many it is next fitted.
    modelled: Vec<usize>,
    offered: usize,
    next_fit: usize,
    /// Among the first `sifted` asked points, those that may yet be modelled: the best, and those in flight.
    contenders: Vec<usize>,
    sifted: usize,
    /// A CMA-ES on the surrogate, and the best point when it began.
    explorer: Option<(usize, CmaState)>,
}

impl Proposer {
    /// The `included` points come first. The design takes at most a part of the `budget`, less the `logged` trials.
    pub(super) fn new(domain: &Domain, included: Vec<Point>, budget: usize, logged: usize, seed: u64) -> Self {
        let mut rng = Rng::seed_from_u64(seed);
        let varied: Vec<_> = (0..domain.axes.len()).filter(|&axis| domain.axes[axis].count() != Some(1)).collect();
        let size = (budget / 8).clamp(LEAST_DESIGN, 2 * varied.len().clamp(LEAST_DESIGN, MOST_AXES)).min(budget);
        let (known, mut design) = (included.len(), included);
        design.extend(domain.sample(size - size / 4, &mut rng));
        design.extend(domain.pad(&design, &varied, size / 4, &mut rng).0);
        design.drain(known..logged.clamp(known, design.len()));
        Self {
            rng,
            asked: Vec::new(),
            taken: PointSet::default(),
            design: design.into(),
            varied,
            surrogate: Surrogate::new(domain),
            modelled: Vec::new(),
            offered: 0,
            next_fit: 0,
            contenders: Vec::new(),
            sifted: 0,
            explorer: None,
        }
    }

    /// Notes a point as handed out, and gives its number unless it already was.
    pub(super) fn take(&mut self, point: Point) -> Option<usize> {
        self.taken.insert(&point).then(|| {
            self.asked.push(Asked { point, cost: None });
            self.asked.len() - 1
        })
    }

    /// Hands out a new point, unless none is left.
    pub(super) fn propose(&mut self, domain: &Domain) -> Option<usize> {
        while let Some(point) = self.design.pop_front() {
            if let Some(number) = self.take(point) {
                return Some(number);
            }
        }
        let point = self.most_promising(domain).or_else(|| domain.fresh(&self.taken, &mut self.rng))?;
        self.take(point)
    }

    /// The asked points that succeeded, the best first.
    fn ranking(&self, among: impl Iterator<Item = usize>) -> Vec<(f64, usize)> {
        let mut ranking: Vec<_> =
            among.filter_map(|it| Some((self.asked[it].cost.filter(|cost| cost.is_finite())?, it))).collect();
        ranking.sort_by(|x, y| x.0.total_cmp(&y.0));
        ranking
    }

    /// Brings the surrogate up to date with the asked points.
    fn model(&mut self, domain: &Domain) {
        let count = self.asked.len();
        if self.modelled.len() + count - self.offered > MOST_MODELLED {
            let latest = count - MOST_MODELLED / 4;
            self.contenders.extend(std::mem::replace(&mut self.sifted, latest)..latest);
            let ranking = self.ranking(self.contenders.iter().copied());
            self.modelled = ranking.iter().take(MOST_MODELLED / 2).map(|&(_, it)| it).collect();
            self.contenders.retain(|it| self.asked[*it].cost.is_none() || self.modelled.contains(it));
            self.surrogate.clear();
            self.modelled.iter().for_each(|&it| self.surrogate.add(domain, &self.asked[it].point));
            self.offered = latest;
        }
        for index in std::mem::replace(&mut self.offered, count)..count {
            self.surrogate.add(domain, &self.asked[index].point);
            self.modelled.push(index);
        }
    }

    /// `(best / cost)²`, so that only the good points' differences matter, and 0 for a failure. A point in flight is
    /// taken to be middling, which turns the next proposals away from it.
    fn targets(&self, ranking: &[(f64, usize)]) -> Option<Vec<f64>> {
        let best = ranking.first()?.0;
        let above: Vec<_> = ranking.iter().map(|&(cost, _)| cost - best).filter(|&gap| gap > 0.0).collect();
        // Not the median, which shrinks as the trials crowd around the best.
        let typical = *above.get(above.len() * 4 / 5)?;
        // Costs that are not times may be negative, near zero, or all near one large number.
        let scale = if best > 0.0 { best.clamp(typical / 50.0, typical * 20.0) } else { typical / 2.0 };
        let target = |cost: f64| (1.0 + (cost - best) / scale).powi(-2);
        let targets = self.modelled.iter().map(|&it| target(self.asked[it].cost.unwrap_or(best + typical)));
        Some(targets.collect::<Vec<_>>()).filter(|targets| targets.iter().all(|it| it.is_finite()))
    }

    fn most_promising(&mut self, domain: &Domain) -> Option<Point> {
        self.model(domain);
        let ranking = self.ranking(self.modelled.iter().copied());
        let targets = self.targets(&ranking)?;
        if self.asked.len() >= self.next_fit {
            let steps = if self.next_fit == 0 {
                8
            } else if targets.len() < 48 {
                2
            } else {
                1
            };
            (0..steps).for_each(|_| self.surrogate.fit(&targets));
            self.next_fit = self.asked.len() + (targets.len() / 32).max(1);
        }

        let posterior = self.surrogate.posterior(domain, &targets);
        let mut pool = Pool {
            domain,
            posterior,
            taken: &self.taken,
            seen: PointSet::default(),
            varied: &self.varied,
            rng: &mut self.rng,
            best: None,
        };
        let leaders: Vec<_> = ranking.iter().take(LEADERS).map(|&(_, it)| &self.asked[it].point).collect();
        let mut candidates = pool.neighbours(leaders[0]);
        for _ in 0..MUTANTS {
            let leader = leaders.choose(pool.rng)?;
            let changes = pool.rng.random_range(1..=3);
            candidates.extend(pool.mutant(leader, changes));
        }
        let mut draws = 10_000;
        candidates.extend((0..STRANGERS).map_while(|_| domain.draw(pool.rng, &mut draws)));
        pool.rate(candidates);

        self.explorer.take_if(|(leader, state)| *leader != ranking[0].1 || state.stop().is_some());
        if self.explorer.is_none() && self.varied.len() <= MOST_AXES {
            self.explorer = pool.explorer(leaders[0]).map(|state| (ranking[0].1, state));
        }
        self.explorer.iter_mut().for_each(|(_, state)| pool.explore(state, leaders[0]));

        for _ in 0..CLIMBS {
            let (before, point) = pool.best.clone()?;
            let neighbours = pool.neighbours(&point);
            pool.rate(neighbours);
            if pool.best.as_ref()?.0 == before {
                break;
            }
        }
        pool.best.map(|(_, point)| point)
    }
}

/// The candidates for one proposal.
struct Pool<'a> {
    domain: &'a Domain,
    posterior: Posterior<'a>,
    taken: &'a PointSet,
    seen: PointSet,
    varied: &'a [usize],
    rng: &'a mut Rng,
    /// With its expected improvement.
    best: Option<(f64, Point)>,
}

impl Pool<'_> {
    /// Compares feasible points with the best so far.
    fn rate(&mut self, mut candidates: Vec<Point>) {
        candidates.retain(|point| !self.taken.contains(point) && self.seen.insert(point));
        let improvements = self.posterior.improvements(&candidates);
        improvements.into_iter().zip(candidates).for_each(|(improvement, point)| self.offer(improvement, point));
    }

    fn offer(&mut self, improvement: f64, point: Point) {
        if self.best.as_ref().is_none_or(|&(best, _)| improvement > best) {
            self.best = Some((improvement, point));
        }
    }

    /// Another coordinate on an axis: on a long one, at a distance of any order of magnitude.
    fn alternative(&mut self, axis: usize, coordinate: f64) -> f64 {
        let axis = &self.domain.axes[axis];
        match axis.count() {
            Some(count @ ..=ALTERNATIVES) => ((coordinate as usize + self.rng.random_range(1..count)) % count) as f64,
            count => {
                let step = count.map_or(1e-4, |count| 1.0 / count as f64).powf(self.rng.random());
                axis.at((axis.unit(coordinate) + if self.rng.random() { step } else { -step }).clamp(0.0, 1.0))
            }
        }
    }

    /// A feasible point that differs from this one on about so many axes.
    fn mutant(&mut self, point: &Point, changes: usize) -> Option<Point> {
        const ATTEMPTS: usize = 4;
        (0..ATTEMPTS).find_map(|_| {
            let mut mutant = point.clone();
            for _ in 0..changes {
                let axis = *self.varied.choose(self.rng)?;
                mutant[axis] = self.alternative(axis, point[axis]);
            }
            self.domain.is_feasible(&mutant).then_some(mutant)
        })
    }

    /// The point if it is feasible, or else perhaps one that differs from it on one more axis.
    fn mended(&mut self, point: Point) -> Option<Point> {
        if self.domain.is_feasible(&point) { Some(point) } else { self.mutant(&point, 1) }
    }

    /// The points that differ from this one on one axis.
    fn neighbours(&mut self, point: &Point) -> Vec<Point> {
        let mut neighbours = Vec::new();
        let most = (MOST_AXES / self.varied.len()).clamp(2, ALTERNATIVES);
        let axes = match self.varied.len() {
            ..=MOST_AXES => self.varied.to_vec(),
            _ => self.varied.sample(self.rng, MOST_AXES).copied().collect(),
        };
        for axis in axes {
            let count = self.domain.axes[axis].count().filter(|&count| count <= most);
            for value in 0..count.unwrap_or(most) {
                let mut neighbour = point.clone();
                neighbour[axis] = if count.is_some() { value as f64 } else { self.alternative(axis, point[axis]) };
                neighbours.extend(self.mended(neighbour));
            }
        }
        neighbours
    }

    /// A CMA-ES over the positions on the axes, starting at the best point.
    fn explorer(&mut self, leader: &Point) -> Option<CmaState> {
        let start: Vec<_> =
            self.varied.iter().map(|&axis| self.domain.axes[axis].unit(leader[axis]).clamp(0.0, 1.0)).collect();
        Cma::new(&start, 0.2)
            .bounds(start.iter().map(|_| 0.0..=1.0))
            .population(24)
            .seed(self.rng.random())
            .start()
            .ok()
    }

    /// One generation, ranked by the surrogate. It finds the steps along several axes at once that neighbours miss.
    fn explore(&mut self, state: &mut CmaState, leader: &Point) {
        let decode = |units: &[f64]| {
            let mut point = leader.clone();
            self.varied.iter().zip(units).for_each(|(&axis, &unit)| point[axis] = self.domain.axes[axis].at(unit));
            point
        };
        let points: Vec<_> = state.ask().into_iter().flatten().map(decode).collect();
        let mut costs = Vec::new();
        for (improvement, point) in self.posterior.improvements(&points).into_iter().zip(points) {
            let open = self.domain.is_feasible(&point) && !self.taken.contains(&point);
            costs.push(if open { -improvement } else { 1.0 });
            if open {
                self.offer(improvement, point);
            }
        }
        state.tell(&costs).expect("one cost for each point");
    }
}
