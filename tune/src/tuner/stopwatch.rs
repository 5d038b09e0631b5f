//! Timing a piece of work.

use std::hint::black_box;
use std::time::Instant;

use crate::stats;

/// Short work is repeated until a sample takes so many seconds, which is far above the clock's resolution.
const SAMPLE_SECONDS: f64 = 1e-3;
const SAMPLES: usize = 5;

/// Work is hopeless once its samples all take this many times the best so far.
const HOPELESS: f64 = 2.0;

/// Times work for a tuner. See [`Tuner::time_with`](crate::Tuner::time_with).
#[derive(Clone, Copy, Debug, Default)]
pub struct Stopwatch {
    /// The best time so far, if work that is far slower may be given up.
    pub(super) best: Option<f64>,
}

impl Stopwatch {
    /// The seconds that one call takes: the median of five samples after a warm-up, or of fewer if it is hopeless.
    pub fn time<R>(&self, mut work: impl FnMut() -> R) -> f64 {
        let mut sample = |calls: u32| {
            let start = Instant::now();
            (0..calls).for_each(|_| drop(black_box(work())));
            start.elapsed().as_secs_f64() / f64::from(calls)
        };
        // The first call fills the caches, and so says little of the others.
        sample(1);
        let (mut calls, mut samples) = (1, vec![sample(1)]);
        while samples[0] * f64::from(calls) < SAMPLE_SECONDS && calls < 1 << 24 {
            calls *= (SAMPLE_SECONDS / (samples[0] * f64::from(calls))).clamp(2.0, 16.0) as u32;
            samples[0] = sample(calls);
        }
        // One slow sample may be an interruption, unless it is very slow.
        let hopeless = |samples: &[f64]| {
            let factor = if samples.len() == 1 { 5.0 * HOPELESS } else { HOPELESS };
            self.best.is_some_and(|best| samples.iter().all(|&it| it > factor * best))
        };
        while samples.len() < SAMPLES && !hopeless(&samples) {
            samples.push(sample(calls));
        }
        stats::median(&samples).unwrap_or(f64::NAN)
    }
}
