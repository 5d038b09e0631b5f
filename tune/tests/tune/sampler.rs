//! The SIMD sampler against a scalar loop.

use einfold::tune::{Error, Lower, Sampler, Simd};

macro_rules! matches_a_scalar_loop {
    ($($name:ident: $type:ty),*) => {$(
        #[test]
        fn $name() {
            let numbers = |count: usize, seed: usize| (0..count).map(|i| ((i + seed) * 7919 % 13) as $type - 6.0).collect::<Vec<_>>();
            for (n, count) in [1, 2, 7, 8, 9, 16, 31, 33, 70].into_iter().flat_map(|n| [0, 1, 4, 5, 13].map(|count| (n, count))) {
                let (mean, rows, z, mut points) = (numbers(n, 1), numbers(n * n, 2), numbers(n * count, 3), numbers(n * count, 4));
                let factor = Lower::from_rows(n, &rows).unwrap();
                let shaped = |at: usize| (0..=at % n).map(|j| rows[at % n * n + j] * z[at / n * n + j]).sum::<$type>();
                for sigma in [0.0, 0.5] {
                    Simd.sample(&mean, sigma, &factor, &z, &mut points).unwrap();
                    assert_eq!(points, (0..n * count).map(|at| mean[at % n] + sigma * shaped(at)).collect::<Vec<_>>());
                }
                Simd.sample(&mean, 2.0, &Lower::identity(n), &z, &mut points).unwrap();
                assert_eq!(points, (0..n * count).map(|at| mean[at % n] + 2.0 * z[at]).collect::<Vec<_>>());
            }
        }
    )*};
}

matches_a_scalar_loop!(f32_matches_a_scalar_loop: f32, f64_matches_a_scalar_loop: f64);

#[test]
fn wrong_lengths_are_errors() {
    for [mean, normals, points] in [[2, 3, 3], [3, 4, 4], [3, 6, 3]] {
        let sampled =
            Simd.sample(&vec![0.0; mean], 1.0, &Lower::identity(3), &vec![0.0; normals], &mut vec![0.0; points]);
        assert!(matches!(sampled, Err(Error::Length { .. })));
    }
    assert_eq!(Lower::from_rows(2, &[1.0; 3]).unwrap_err().to_string(), "the matrix has length 3, but should have 4");
}
