//! Statistics, against values worked out on paper.

use einfold::stats::{Buckets, Table, correlation, covariance, mean, median, variance};

#[test]
fn moments_are_the_populations() {
    let (x, y) = ([2.0, 4.0, 4.0, 4.0, 5.0, 5.0, 7.0, 9.0], [8.0, 7.0, 6.0, 5.0, 4.0, 3.0, 2.0, 1.0]);
    assert_eq!(
        (mean(&x), median(&x), variance(&x), covariance(&x, &y)),
        (Some(5.0), Some(4.5), Some(4.0), Some(-4.25))
    );
    assert!((correlation(&x, &y).unwrap() + 4.25 / 21_f64.sqrt()).abs() < 1e-15);
}

#[test]
fn sums_are_stable() {
    assert_eq!(variance(&[4.0, 7.0, 13.0, 16.0].map(|it| it + 1e12)), Some(22.5));
    assert_eq!(mean(&[1e100, 3.0, -1e100]), Some(1.0));
    assert_eq!(mean(&[f64::MAX, f64::MAX / 2.0]), Some(f64::MAX * 0.75));
    assert_eq!(correlation(&[1e-200, 2e-200], &[3e200, 1e200]), Some(-1.0));
}

#[test]
fn what_is_undefined_has_no_value() {
    assert_eq!(
        [mean(&[]), median(&[]), variance(&[]), covariance(&[1.0], &[1.0, 2.0]), mean(&[1.0, f64::NAN])],
        [None; 5]
    );
    assert_eq!(correlation(&[0.1; 3], &[1.0, 2.0, 3.0]), None);
    assert!(Buckets::new(&[], 2).or(Buckets::new(&[1.0], 0)).or(Buckets::new(&[f64::NAN], 1)).is_none());
    assert!(Table::new(&[1.0], &[1.0, 2.0], 2, 2).is_none());
}

#[test]
fn buckets_have_equal_counts_and_equal_values_share_one() {
    let buckets = Buckets::new(&[4.0, 1.0, 3.0, 2.0], 2).unwrap();
    assert_eq!((buckets.of, buckets.means), (vec![1, 0, 1, 0], vec![1.5, 3.5]));
    assert_eq!(Buckets::new(&[1.0, 2.0, 2.0, 2.0, 3.0, 4.0], 2).unwrap().of, [0, 0, 0, 0, 1, 1]);
    assert_eq!(Buckets::new(&[5.0; 4], 3).unwrap().means, [5.0]);
}

#[test]
fn gamma_sets_the_shades() {
    let table = Table::new(&[0.0; 4], &[1.0, 2.0, 2.0, 2.0], 3, 2).unwrap();
    assert_eq!(table.probabilities, [[0.25, 0.75]]);
    assert_eq!((table.to_string(), table.gamma(2.0).to_string()), ("0 │▒▒▓▓│ 4\n".into(), "0 │  ▒▒│ 4\n".into()));
}
