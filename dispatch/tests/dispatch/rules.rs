//! The rules that pick a row, against distances worked out on paper.

use einfold_dispatch::{Region, Rule};

use crate::*;

#[test]
fn each_distance_picks_its_own_nearest_row() {
    let timings =
        [([16, 16], "euclid", 1.0), ([10, 1], "manhattan", 1.0), ([20, 10], "ratio", 1.0), ([90, 90], "far", 1.0)];
    let library = library_of(rows(&timings));
    let rules = [
        (Rule::Euclidean, "euclid", 72.0),
        (Rule::Manhattan, "manhattan", 9.0),
        (Rule::Ratio, "ratio", 1.0 + 2_f64.ln()),
        (Rule::JensenShannon, "euclid", 0.0),
        (Rule::custom(|p, q| if q[0] > 5 * p[0] { 3.0 } else { f64::NAN }), "far", 3.0),
    ];
    for (rule, name, fitness) in rules {
        let library = library.clone().with_rule(rule).unwrap();
        let found = library.best(&[10, 10]).unwrap();
        assert!(found.solution.name == name && (found.fitness - fitness).abs() < 1e-12, "{found:?}");
    }
    let disjoint = library_of(rows(&[([0, 4], "a", 1.0)])).with_rule(Rule::JensenShannon).unwrap();
    assert!((disjoint.best(&[7, 0]).unwrap().fitness - 2_f64.ln()).abs() < 1e-12);
}

#[test]
fn a_row_whose_solution_does_not_apply_is_passed_over() {
    let kernels = vec![Kernel::new("slow"), Kernel::needing("fours", 4), Kernel::new("far")];
    let timings = rows(&[([8], "slow", 2.0), ([8], "fours", 1.0), ([99], "far", 0.1)]);
    for rule in [Rule::Euclidean, Rule::Manhattan, Rule::Ratio, Rule::Grid] {
        let library = MatchingLibrary::new(kernels.clone(), timings.clone()).unwrap().with_rule(rule).unwrap();
        assert_eq!(names(&library.top(&[4], 9).matches), ["fours", "slow", "far"]);
        assert_eq!(names(&library.top(&[7], 9).matches), ["slow", "far"]);
    }
}

#[test]
fn equality_answers_only_a_measured_size() {
    let library =
        library_of(rows(&[([8], "a", 2.0), ([8], "b", 1.0), ([9], "c", 1.0)])).with_rule(Rule::Equality).unwrap();
    assert_eq!((names(&library.top(&[8], 9).matches), best(&library, &[7])), (vec!["b", "a"], None));
}

#[test]
fn the_first_region_that_holds_the_problem_and_applies_wins() {
    let library = MatchingLibrary::new(vec![Kernel::new("any"), Kernel::needing("even", 2)], Vec::new()).unwrap();
    let region = |first, solution: &str| Region { sizes: vec![first, 0..=usize::MAX], solution: solution.into() };
    let regions = vec![region(4..=8, "even"), region(1..=10, "any"), region(1..=20, "any")];
    let library = library.with_rule(Rule::Range(regions)).unwrap();
    let found = [8, 7, 10, 21].map(|size| best(&library, &[size, 1 << 50]));
    assert_eq!(found, [Some("even"), Some("any"), Some("any"), None]);
    assert_eq!(names(&library.top(&[4, 1], 9).matches), ["even", "any"]);
    assert_says(library.with_rule(Rule::Range(vec![region(1..=2, "gone")])).unwrap_err(), "`gone`");
}

#[test]
fn a_grid_rounds_up_and_then_takes_the_nearest_last_size() {
    let cells = [([16, 16, 10], "a", 1.0), ([16, 16, 30], "b", 1.0), ([16, 64, 10], "c", 1.0), ([64, 8, 10], "d", 1.0)];
    let library = library_of(rows(&cells)).with_rule(Rule::Grid).unwrap();
    let cases = [
        ([3, 3, 19], "a"),
        ([3, 16, 20], "b"),
        ([16, 17, 30], "c"),
        ([1, 99, 30], "c"),
        ([17, 64, 9], "d"),
        ([99, 1, 1], "d"),
    ];
    for (sizes, name) in cases {
        assert_eq!(best(&library, &sizes), Some(name), "{sizes:?}");
    }
}

#[test]
fn a_large_table_gives_the_row_that_a_scan_does() {
    // Small sizes make ties, which the first row wins.
    let (sizes, problems) = (random_sizes(600, 40.0, 1), random_sizes(200, 90.0, 2));
    let library = library_of(sizes.iter().zip(1..).map(|(&it, n)| Measurement::new(it, "a", f64::from(n))).collect());
    type Key = fn(&[usize; 3], &[usize; 3]) -> Vec<usize>;
    let keys: [(Rule, Key); 3] = [
        (Rule::Euclidean, |p, q| vec![(0..3).map(|i| p[i].abs_diff(q[i]).pow(2)).sum()]),
        (Rule::Manhattan, |p, q| vec![(0..3).map(|i| p[i].abs_diff(q[i])).sum()]),
        (Rule::Grid, |p, q| {
            let up = |i: usize| if q[i] < p[i] { 1000 - q[i] } else { q[i] };
            vec![up(0), up(1), p[2].abs_diff(q[2]), 1000 - q[2]]
        }),
    ];
    for (rule, key) in keys {
        let ruled = library.clone().with_rule(rule).unwrap();
        for problem in &problems {
            let row = sizes.iter().min_by_key(|row| key(problem, row)).unwrap();
            assert_eq!(
                ruled.best(problem).unwrap().seconds,
                library.best(row).unwrap().seconds,
                "{ruled:?} {problem:?}"
            );
        }
    }
    for rule in [Rule::Ratio, Rule::JensenShannon] {
        let alone = |&row: &[usize; 3]| library_of(rows(&[(row, "a", 1.0)])).with_rule(rule.clone()).unwrap();
        let (each, ruled): (Vec<_>, _) =
            (sizes.iter().map(alone).collect(), library.clone().with_rule(rule.clone()).unwrap());
        for problem in &problems[..20] {
            let least = each.iter().map(|it| it.best(problem).unwrap().fitness).fold(f64::INFINITY, f64::min);
            assert!((ruled.best(problem).unwrap().fitness - least).abs() < 1e-12, "{rule:?} {problem:?}");
        }
    }
}
