//! One solution's time, as a sum of terms with fitted costs.

use crate::nnls::{self, dot};

/// A cost that is twice its prior weighs as much as one measurement that is off by the root of this.
const PRIOR_WEIGHT: f64 = 0.02;

/// However well a model fits, the measurements may hide this share of their time.
const LEAST_NOISE: f64 = 0.02;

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
        let rates: Vec<_> = seconds.iter().map(|it| it.recip()).collect();
        let column = |i: usize| terms.chunks_exact(n).map(move |row| row[i]);
        let relative: Vec<Vec<_>> =
            (0..n).map(|i| column(i).zip(&rates).map(|(it, rate)| it * rate).collect()).collect();
        let target: Vec<f64> = relative.iter().map(|it| it.iter().sum()).collect();
        let mut gram = vec![0.0; n * n];
        for (i, j) in (0..n).flat_map(|i| (0..=i).map(move |j| (i, j))) {
            gram[i * n + j] = long_dot(&relative[i], &relative[j]);
            gram[j * n + i] = gram[i * n + j];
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
        let (mut most, mut most_relative) = (vec![0.0; n], vec![0.0; n]);
        for (row, rate) in terms.chunks_exact(n).zip(&rates) {
            for ((most, relative), &term) in most.iter_mut().zip(&mut most_relative).zip(row) {
                (*most, *relative) = (term.max(*most), (term * rate).max(*relative));
            }
        }
        let doubt = |i: usize| {
            let hidden = if most[i] > 0.0 { error.max(LEAST_NOISE) / most_relative[i] } else { 0.0 };
            (most[i], if priors[i] > 0.0 { hidden.min(priors[i]) } else { hidden })
        };
        let doubts = (0..n).map(doubt).collect();
        Self { costs, doubts, error, slowness }
    }

    /// Never zero, so that a measurement has a ratio to it.
    #[inline]
    pub(crate) fn seconds(&self, terms: &[f64]) -> f64 {
        let sum = dot(&self.costs, terms);
        if sum.is_nan() || self.costs.is_empty() { f64::INFINITY } else { sum.max(1e-15) }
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

/// In several sums at once, which the compiler keeps in vectors.
fn long_dot(a: &[f64], b: &[f64]) -> f64 {
    let ((a, a_rest), (b, b_rest), mut sums) = (a.as_chunks::<8>(), b.as_chunks::<8>(), [0.0; 8]);
    for (a, b) in a.iter().zip(b) {
        sums = std::array::from_fn(|lane| sums[lane] + a[lane] * b[lane]);
    }
    sums.iter().sum::<f64>() + dot(a_rest, b_rest)
}
