//! What the benchmarks share.

use std::time::Duration;

use criterion::Criterion;

/// Short runs: there are many cases, and each is steady.
pub fn quick() -> Criterion {
    let (warm_up, measurement) = (Duration::from_millis(100), Duration::from_millis(400));
    Criterion::default().warm_up_time(warm_up).measurement_time(measurement).sample_size(20).nresamples(2000)
}

/// Small whole numbers, from two indices.
pub fn value(i: usize, j: usize) -> i8 {
    ((3 * i + 5 * j) % 7) as i8 - 3
}
