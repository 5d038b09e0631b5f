//! The normal distribution that CMA-ES adapts: `x = mean + σ·D·L·z`, where `D` is diagonal and `L·Lᵀ` a correlation matrix.

use serde::{Deserialize, Serialize};

use super::rates::Rates;
use crate::Lower;
use crate::lower::dot;

/// A moving sum of the mean's steps.
#[derive(Clone, Debug, Serialize, Deserialize)]
struct Path {
    sum: Vec<f64>,
    /// The variance that it would have by now if the selection were random.
    variance: f64,
}

impl Path {
    fn follow(&mut self, rate: f64, parents: f64, step: impl Iterator<Item = f64>, stalled: bool) {
        let fresh = if stalled { 0.0 } else { rate * (2.0 - rate) };
        let gain = (fresh * parents).sqrt();
        self.sum.iter_mut().zip(step).for_each(|(sum, step)| *sum = (1.0 - rate) * *sum + gain * step);
        self.variance = (1.0 - rate).powi(2) * self.variance + fresh;
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Distribution {
    pub(super) rates: Rates,
    pub(super) mean: Vec<f64>,
    pub(super) sigma: f64,
    pub(super) diagonal: Vec<f64>,
    pub(super) factor: Lower<f64>,
    correlations: Lower<f64>,
    /// For σ, the correlations and the diagonal.
    paths: [Path; 3],
    /// Running estimates of the directions in which the correlations are longest and shortest.
    extremes: [Vec<f64>; 2],
    /// The ratio of those lengths.
    pub(super) elongation: f64,
    pub(super) generation: usize,
}

impl Distribution {
    pub(super) fn new(mean: Vec<f64>, sigma: f64, diagonal: Vec<f64>, population: usize) -> Self {
        let n = mean.len();
        let direction = |phase: f64| (0..n).map(|i| (phase + (i * i) as f64).sin()).collect();
        Self {
            rates: Rates::new(n, population),
            mean,
            sigma,
            diagonal,
            factor: Lower::identity(n),
            correlations: Lower::identity(n),
            paths: std::array::from_fn(|_| Path { sum: vec![0.0; n], variance: 0.0 }),
            extremes: [1.0, 2.0].map(direction),
            elongation: 1.0,
            generation: 0,
        }
    }

    pub(super) fn population(&self) -> usize {
        self.rates.matrix.weights.len()
    }

    /// Whether the parts of a distribution that was read from a file fit together.
    pub(super) fn is_whole(&self, n: usize) -> bool {
        let vectors =
            [&self.mean, &self.diagonal].into_iter().chain(&self.extremes).chain(self.paths.iter().map(|it| &it.sum));
        vectors.map(Vec::len).all(|length| length == n)
            && [&self.factor, &self.correlations].iter().all(|matrix| matrix.is_whole(n))
            && self.population() >= 2
            && self.rates.diagonal.weights.len() == self.population()
            && self.rates.factor_interval > 0
    }

    /// Learns from one generation: its normals `z`, its `y = L·z`, and its points' numbers from the best to the worst.
    /// It appends to `y`.
    pub(super) fn update(&mut self, z: &[f64], y: &mut Vec<f64>, ranking: &[usize]) {
        let (n, rates) = (self.mean.len(), &self.rates);
        let mut work = vec![0.0; 3 * n + ranking.len() + 1];
        let (z_step, rest) = work.split_at_mut(n);
        let (step, rest) = rest.split_at_mut(n);
        let (change, weights) = rest.split_at_mut(n);
        for (rank, &point) in ranking.iter().enumerate() {
            let (z, y) = (&z[point * n..][..n], &y[point * n..][..n]);
            let (weight, diagonal_weight) = (rates.matrix.weights[rank], rates.diagonal.weights[rank]);
            // A bad point counts as if it had the usual length, so that a long one cannot take away too much.
            let scale = if weight < 0.0 { n as f64 / dot(z, z).max(f64::MIN_POSITIVE) } else { 1.0 };
            weights[point] = rates.matrix.rank_mu * weight * scale;
            change
                .iter_mut()
                .zip(z)
                .for_each(|(it, z)| *it += rates.diagonal.rank_mu * diagonal_weight * (z * z * scale - 1.0));
            if weight > 0.0 {
                z_step.iter_mut().zip(z).for_each(|(it, z)| *it += weight * z);
                step.iter_mut().zip(y).zip(&self.diagonal).for_each(|((it, y), d)| *it += weight * y * d);
            }
        }
        self.mean.iter_mut().zip(&*step).for_each(|(mean, step)| *mean += self.sigma * step);

        let [sigma_path, matrix_path, diagonal_path] = &mut self.paths;
        sigma_path.follow(rates.sigma_path, rates.parents, z_step.iter().copied(), false);
        let squared = dot(&sigma_path.sum, &sigma_path.sum);
        let excess = squared.sqrt() / rates.expected_length - sigma_path.variance.sqrt();
        self.sigma *= (rates.sigma_path / rates.sigma_damping * excess).min(1.0).exp();
        // While σ is far too small, the steps say nothing of the shape.
        let stalled = squared / sigma_path.variance >= (2.0 + 4.0 / (n as f64 + 1.0)) * n as f64;
        matrix_path.follow(rates.matrix.path, rates.parents, step.iter().copied(), stalled);
        diagonal_path.follow(rates.diagonal.path, rates.parents, step.iter().copied(), stalled);

        y.extend(matrix_path.sum.iter().zip(&self.diagonal).map(|(sum, d)| sum / d));
        weights[ranking.len()] = rates.matrix.rank_one;
        let fading = rates.matrix.rank_one * matrix_path.variance
            + rates.matrix.rank_mu * rates.matrix.weights.iter().sum::<f64>();
        self.correlations.add_outer_products(1.0 - fading, weights, y);

        // The diagonal slows down as the correlations grow strong, since rescaling an axis would then undo them.
        let damping = 2.0 * (self.elongation - 1.0).max(1.0);
        step.iter_mut().zip(&diagonal_path.sum).zip(&self.diagonal).for_each(|((it, sum), d)| *it = sum / d);
        self.factor.solve(step);
        for ((d, change), white) in self.diagonal.iter_mut().zip(&*change).zip(&*step) {
            *d *= ((change + rates.diagonal.rank_one * (white * white - diagonal_path.variance)) / damping)
                .min(1.0)
                .exp();
        }

        self.generation += 1;
        if self.generation.is_multiple_of(rates.factor_interval) {
            self.refactor(change);
        }
    }

    /// Moves the variances into the diagonal, and factors the rest. If that is not positive definite, it is weakened
    /// until it is.
    fn refactor(&mut self, scales: &mut [f64]) {
        for (j, (scale, d)) in scales.iter_mut().zip(&mut self.diagonal).enumerate() {
            let deviation = self.correlations.column(j)[0].max(0.25).sqrt();
            (*scale, *d) = (1.0 / deviation, *d * deviation);
        }
        for weakening in [0.0, 1e-12, 1e-8, 1e-4, 1e-2, 0.1, 0.5] {
            for j in 0..scales.len() {
                let (column, own) = (self.correlations.column_mut(j), scales[j] * (1.0 - weakening));
                column.iter_mut().zip(&scales[j..]).for_each(|(it, other)| *it *= own * other);
                column[0] = 1.0;
            }
            if self.factor.factor(&self.correlations) {
                return self.measure_elongation();
            }
            scales.fill(1.0);
        }
        (self.correlations, self.factor, self.elongation) =
            (Lower::identity(scales.len()), Lower::identity(scales.len()), 1.0);
    }

    /// One step of power iteration each way. The matrix changes slowly, so that keeps up.
    fn measure_elongation(&mut self) {
        let [longest, shortest] = &mut self.extremes;
        self.factor.multiply_by_square(longest);
        self.factor.solve(shortest);
        self.factor.solve_transposed(shortest);
        let growth = self.extremes.each_mut().map(|direction| {
            let length = dot(direction, direction).sqrt();
            direction.iter_mut().for_each(|it| *it /= length);
            length
        });
        // The first directions are not of unit length.
        self.elongation =
            if self.generation > self.rates.factor_interval { (growth[0] * growth[1]).sqrt() } else { 1.0 };
    }
}
