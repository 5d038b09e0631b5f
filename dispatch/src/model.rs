//! One solution's time, as a sum of terms with fitted costs.

use crate::nnls::{self, dot};
use crate::{Error, LIMIT, Solution};

/// The terms that a tile gives, besides one for each size.
const TILE_TERMS: usize = 4;

/// Room for any solution's terms.
pub(crate) type Terms = [f64; LIMIT + TILE_TERMS];
pub(crate) const NO_TERMS: Terms = [0.0; _];

/// A cost that is twice its prior weighs as much as one measurement that is off by the root of this.
const PRIOR_WEIGHT: f64 = 0.02;

/// However well a model fits, the measurements may hide this share of their time.
const LEAST_NOISE: f64 = 0.02;

/// Where a solution's terms come from.
#[derive(Clone, Debug)]
pub(crate) enum Source {
    /// So many from [`Solution::terms`].
    Own(usize),
    /// For each size, the tile's extent, and whether any solution of the library cuts that size.
    Tile(Vec<(usize, bool)>),
}

impl Source {
    pub(crate) fn of(solution: &impl Solution, cut: &[bool]) -> Result<Self, Error> {
        let (priors, refuse) = (solution.priors(), |problem: String| Err(Error::solution(solution.name(), problem)));
        let extent = |axis| solution.tile().get(axis).map_or(1, |&it: &usize| it.max(1));
        match priors.len() {
            0 => Ok(Self::Tile(cut.iter().enumerate().map(|(axis, &cut)| (extent(axis), cut)).collect())),
            count if count > LIMIT => refuse(format!("has {count} priors, and the limit is {LIMIT}")),
            count if priors.iter().all(|it| (0.0..f64::INFINITY).contains(it)) => Ok(Self::Own(count)),
            _ => refuse(format!("has the priors {priors:?}, but each must be finite and not negative")),
        }
    }

    pub(crate) fn len(&self) -> usize {
        match self {
            Self::Own(count) => *count,
            Self::Tile(tile) => tile.len() + TILE_TERMS,
        }
    }

    #[inline]
    pub(crate) fn terms<'a>(&self, solution: &impl Solution, sizes: &[usize], room: &'a mut Terms) -> &'a mut [f64] {
        let terms = &mut room[..self.len()];
        match self {
            Self::Own(_) => {
                terms.fill(0.0);
                solution.terms(sizes, terms);
            }
            Self::Tile(tile) => tile_terms(tile, sizes, terms),
        }
        terms
    }
}

fn tile_terms(tile: &[(usize, bool)], sizes: &[usize], terms: &mut [f64]) {
    // With a known length the loops are unrolled.
    match tile.len() {
        2 => tile_terms_of(&tile[..2], &sizes[..2], &mut terms[..2 + TILE_TERMS]),
        3 => tile_terms_of(&tile[..3], &sizes[..3], &mut terms[..3 + TILE_TERMS]),
        _ => tile_terms_of(tile, sizes, terms),
    }
}

/// The tiles; the call; the partial tiles and their elements, over the sizes that are cut; the tiles of each face.
#[inline(always)]
fn tile_terms_of(tile: &[(usize, bool)], sizes: &[usize], terms: &mut [f64]) {
    let (first, faces) = terms.split_at_mut(TILE_TERMS);
    let [mut work, mut tiles, mut full_tiles, mut elements, mut full_elements] = [1.0; 5];
    for (axis, (&(extent, cut), &size)) in tile.iter().zip(sizes).enumerate() {
        let (full, rest) = if cut { (size / extent, size % extent) } else { (size, 0) };
        let count = (full + usize::from(rest > 0)) as f64;
        faces[..axis].iter_mut().for_each(|face| *face *= count);
        faces[axis] = work;
        work *= count;
        if cut {
            tiles *= count;
            full_tiles *= full as f64;
            elements *= size as f64;
            full_elements *= (size - rest) as f64;
        }
    }
    first.copy_from_slice(&[work, 1.0, tiles - full_tiles, elements - full_elements]);
}

/// The fitted costs. It is empty for a solution with neither measurements nor priors.
#[derive(Clone, Debug, Default)]
pub(crate) struct Model {
    /// The seconds for one unit of each term.
    pub(crate) costs: Vec<f64>,
    /// Each term's largest measured value, and the most that a unit of it could cost without showing above the noise.
    doubts: Vec<(f64, f64)>,
    /// The root mean square of the relative errors.
    pub(crate) error: f64,
    /// The logarithm of how much slower the measurements are than the priors say.
    pub(crate) slowness: Option<f64>,
}

impl Model {
    pub(crate) fn from_priors(priors: &[f64], slowness: f64) -> Self {
        let guessed = priors.iter().any(|&it| it > 0.0);
        Self { costs: priors.iter().filter(|_| guessed).map(|it| it * slowness.exp()).collect(), ..Self::default() }
    }

    /// Minimises the relative error. `terms` has a row for each of `seconds`, and `priors` may be empty.
    pub(crate) fn fit(terms: &[f64], seconds: &[f64], priors: &[f64]) -> Self {
        let n = terms.len() / seconds.len();
        let rows = || terms.chunks_exact(n).zip(seconds);
        let (mut gram, mut target, mut doubts) = (vec![0.0; n * n], vec![0.0; n], vec![(0.0, 0.0); n]);
        for (row, seconds) in rows() {
            let rate = seconds.recip();
            for (i, &term) in row.iter().enumerate().filter(|&(_, &term)| term > 0.0) {
                let (relative, weight) = (term * rate, term * rate * rate);
                gram[i * n..][..n].iter_mut().zip(row).for_each(|(sum, other)| *sum += weight * other);
                target[i] += relative;
                doubts[i] = (term.max(doubts[i].0), relative.max(doubts[i].1));
            }
        }

        // The priors tell the terms' proportions better than the machine's speed.
        let ratios = rows().map(|(row, seconds)| (seconds / dot(row, priors)).ln()).filter(|it| it.is_finite());
        let (sum, count) = ratios.fold((0.0, 0.0), |(sum, count), it| (sum + it, count + 1.0));
        let slowness = (count > 0.0).then(|| sum / (count + 0.5));
        let mut priors = Self::from_priors(priors, slowness.unwrap_or(0.0)).costs;
        priors.resize(n, 0.0);
        let costs = lean_on(&priors, &gram, &target);

        let squares: f64 = rows().map(|(row, seconds)| (dot(row, &costs) / seconds - 1.0).powi(2)).sum();
        let error = (squares / seconds.len() as f64).sqrt();
        for ((_, doubt), &prior) in doubts.iter_mut().zip(&priors) {
            let hidden = if *doubt > 0.0 { error.max(LEAST_NOISE) / *doubt } else { 0.0 };
            *doubt = if prior > 0.0 { hidden.min(prior) } else { hidden };
        }
        Self { costs, doubts, error, slowness }
    }

    /// Never zero, so that a measurement has a ratio to it.
    #[inline]
    pub(crate) fn seconds(&self, terms: &[f64]) -> f64 {
        let seconds = dot(&self.costs, terms);
        if seconds.is_nan() || self.costs.is_empty() { f64::INFINITY } else { seconds.max(1e-15) }
    }

    /// What the work beyond the measured range might cost on top.
    #[inline]
    pub(crate) fn margin(&self, terms: &[f64]) -> f64 {
        let beyond = terms.iter().zip(&self.doubts).filter(|&(term, &(most, doubt))| *term > most && doubt > 0.0);
        beyond.map(|(term, (most, doubt))| doubt * (term - most)).sum()
    }
}

/// Solves the normal equations with a pull towards each prior that is not 0.
fn lean_on(priors: &[f64], gram: &[f64], target: &[f64]) -> Vec<f64> {
    let (n, mut costs) = (priors.len(), priors.to_vec());
    // The pull is relative to the last round's cost where that is larger, so a prior that is far too low gives way.
    for _ in 0..if priors.iter().any(|&it| it > 0.0) { 4 } else { 1 } {
        let (mut gram, mut target) = (gram.to_vec(), target.to_vec());
        for (i, &prior) in priors.iter().enumerate() {
            let pull = if prior > 0.0 { PRIOR_WEIGHT / prior.max(costs[i]).powi(2) } else { 0.0 };
            // Where the rows cannot tell terms apart, the first takes the cost: for a tile, that is the work.
            let ridge = gram[i * n + i] * if i == 0 { 1e-12 } else { 1e-8 };
            gram[i * n + i] += pull + ridge + f64::MIN_POSITIVE;
            target[i] += pull * prior;
        }
        nnls::solve(&gram, &target, &mut costs);
    }
    costs
}
