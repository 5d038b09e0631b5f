//! Paths against an exhaustive search that shares no code with the planner.

use std::collections::BTreeSet;

use einfold_planner::{Equation, MAX_OPERANDS, Path, undominated_trees};
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed};

type Labels = BTreeSet<usize>;

#[derive(Clone, Debug)]
struct Case {
    inputs: Vec<Vec<usize>>,
    output: Vec<usize>,
    extents: Vec<usize>,
}

impl Case {
    fn equation(&self) -> Equation {
        Equation::from_labels(&self.inputs, &self.output).unwrap()
    }

    fn shapes(&self) -> Vec<Vec<usize>> {
        self.inputs.iter().map(|term| term.iter().map(|&label| self.extents[label]).collect()).collect()
    }

    fn path(&self) -> Path {
        Path::search(&self.equation().bind(&self.shapes()).unwrap())
    }

    fn needed(&self, mut labels: Labels, others: &[&Labels]) -> Labels {
        labels.retain(|label| self.output.contains(label) || others.iter().any(|other| other.contains(label)));
        labels
    }

    /// The operands, once their own labels are summed.
    fn start(&self) -> Vec<Labels> {
        let all: Vec<Labels> = self.inputs.iter().map(|term| term.iter().copied().collect()).collect();
        let others = |i: usize| all[..i].iter().chain(&all[i + 1..]).collect::<Vec<_>>();
        (0..all.len()).map(|i| self.needed(all[i].clone(), &others(i))).collect()
    }

    fn products(&self, labels: &Labels) -> u128 {
        labels.iter().map(|&label| self.extents[label] as u128).product()
    }

    /// Tries every pair at every step.
    fn fewest(&self, tensors: &[Labels]) -> u128 {
        let pairs = (0..tensors.len()).flat_map(|i| (0..i).map(move |j| (i, j)));
        let cost = |(i, j): (usize, usize)| {
            let joined = &tensors[i] | &tensors[j];
            let mut rest: Vec<_> =
                (0..tensors.len()).filter(|&k| k != i && k != j).map(|k| tensors[k].clone()).collect();
            rest.push(self.needed(joined.clone(), &rest.iter().collect::<Vec<_>>()));
            self.products(&joined) + self.fewest(&rest)
        };
        pairs.map(cost).min().unwrap_or(0)
    }

    /// The products of a path, which must use every tensor once.
    fn recount(&self, path: &[[usize; 2]]) -> u128 {
        let mut tensors: Vec<_> = self.start().into_iter().map(Some).collect();
        let mut total = 0;
        for pair in path {
            let joined: Labels = pair.iter().flat_map(|&tensor| tensors[tensor].take().unwrap()).collect();
            total += self.products(&joined);
            tensors.push(Some(self.needed(joined, &tensors.iter().flatten().collect::<Vec<_>>())));
        }
        assert_eq!(tensors.iter().flatten().count(), 1);
        total
    }
}

fn cases(operands: std::ops::RangeInclusive<usize>, labels: usize) -> impl Strategy<Value = Case> {
    let inputs = prop::collection::vec(prop::collection::vec(0..labels, 0..=4), operands);
    let kinds = prop::collection::vec((select(vec![1, 2, 2, 3, 7, 20, 100]), prop::bool::weighted(0.25)), labels);
    (inputs, kinds).prop_map(|(inputs, kinds)| Case {
        output: (0..kinds.len())
            .filter(|label| kinds[*label].1 && inputs.iter().flatten().any(|it| it == label))
            .collect(),
        extents: kinds.iter().map(|kind| kind.0).collect(),
        inputs,
    })
}

proptest! {
    #![proptest_config(Config { cases: 200, rng_seed: RngSeed::Fixed(2), failure_persistence: None, ..Config::default() })]

    #[test]
    fn the_path_has_the_fewest_products(case in cases(2..=6, 8)) {
        let (path, fewest) = (case.path(), case.fewest(&case.start()));
        prop_assert_eq!((case.recount(path.steps()), path.products(), path.is_exact()), (fewest, Some(fewest), true));
    }

    #[test]
    fn the_candidates_hold_a_best_path_for_any_extents(case in cases(2..=5, 7), known in any::<[bool; 7]>()) {
        let equation = case.equation();
        let extent = |name: &String| name.parse().ok().filter(|&label: &usize| known[label]).map(|label| case.extents[label]);
        let trees = undominated_trees(&equation, &equation.names().iter().map(extent).collect::<Vec<_>>());
        let path = Path::choose(&equation.bind(&case.shapes()).unwrap(), &trees.iter().map(Vec::as_slice).collect::<Vec<_>>());
        prop_assert!(trees.iter().any(|tree| tree == path.steps()));
        prop_assert_eq!(case.recount(path.steps()), case.fewest(&case.start()));
    }

    #[test]
    fn a_greedy_path_is_whole_and_counts_right(case in cases(13..=30, 16)) {
        let path = case.path();
        prop_assert_eq!((path.products(), path.is_exact()), (Some(case.recount(path.steps())), false));
    }
}

fn path(text: &str, shapes: &[&[usize]]) -> Path {
    Path::search(&text.parse::<Equation>().unwrap().bind(shapes).unwrap())
}

#[test]
fn twelve_matrices_cost_what_the_textbook_recurrence_says() {
    let extents = [30, 35, 15, 5, 10, 20, 25, 90, 2, 64, 7, 41, 13];
    let mut least = [[0; 13]; 13];
    for (from, to) in (2..13).flat_map(|length| (0..13 - length).map(move |from| (from, from + length))) {
        let cost = |cut: usize| least[from][cut] + least[cut][to] + extents[from] * extents[cut] * extents[to];
        least[from][to] = (from + 1..to).map(cost).min().unwrap();
    }
    let case =
        Case { inputs: (0..12).map(|i| vec![i, i + 1]).collect(), output: vec![0, 12], extents: extents.to_vec() };
    assert_eq!(case.path().products(), Some(least[0][12] as u128));
}

#[test]
fn an_outer_product_comes_first_when_it_is_cheapest() {
    assert_eq!(path("i,j,ijk->k", &[&[2], &[2], &[2, 2, 1000]]).steps(), [[0, 1], [3, 2]]);
}

#[test]
fn a_tie_goes_to_the_smaller_intermediates() {
    let shapes: [&[usize]; 3] = [&[3, 2], &[2, 3], &[3, 6]];
    let (left_first, right_first) = (3 * 2 * 3 + 3 * 3 * 6, 2 * 3 * 6 + 3 * 2 * 6);
    assert_eq!(left_first, right_first);
    assert_eq!(path("ab,bc,cd->ad", &shapes).steps()[0], [0, 1]);
    assert_eq!(path("cd,bc,ab->ad", &[shapes[2], shapes[1], shapes[0]]).steps()[0], [1, 2]);
}

#[test]
fn broadcasting_overrules_the_candidates() {
    let equation: Equation = "ij,ij,j->i".parse().unwrap();
    let trees = undominated_trees(&equation, &[None; 2]);
    let network = equation.bind(&[vec![1, 1000], vec![1000, 1], vec![1000]]).unwrap();
    assert_eq!(Path::choose(&network, &trees.iter().map(Vec::as_slice).collect::<Vec<_>>()).products(), Some(2000));
}

#[test]
fn declared_extents_prune_the_candidates() {
    let equation: Equation = "eq,qi,ij->ej".parse().unwrap();
    assert_eq!(undominated_trees(&equation, &[None; 4]).len(), 2);
    assert_eq!(undominated_trees(&equation, &[None, Some(8), Some(1), Some(8)]), [[[0, 1], [3, 2]]]);
}

#[test]
fn one_operand_has_no_path_and_an_empty_network_no_products() {
    let lone = path("iij->j", &[&[3, 3, 4]]);
    assert_eq!((lone.steps().len(), lone.products()), (0, None));
    assert_eq!(path("ij,jk,kl", &[&[2, 0], &[0, 3], &[3, 4]]).products(), Some(0));
}

#[test]
fn a_count_that_overflows_loses_to_any_that_does_not() {
    let n = 1 << 50;
    assert_eq!(path("ij,jk,k->i", &[&[n, n], &[n, n], &[n]]).products(), Some(1 << 101));
    let hopeless = path("ij,jk,kl", &[&[n, n], &[n, n], &[n, n]]);
    assert_eq!((hopeless.steps().len(), hopeless.products()), (2, None));
}

#[test]
fn the_largest_chain_star_and_grid_are_planned() {
    let n = MAX_OPERANDS;
    let chain = Case { inputs: (0..n).map(|i| vec![i, i + 1]).collect(), output: vec![0, n], extents: vec![2; n + 1] };
    assert_eq!(chain.path().products(), Some(8 * (n as u128 - 1)));
    let star = Case { inputs: vec![vec![0]; n], output: vec![], extents: vec![3] };
    assert_eq!(star.path().products(), Some(3 * (n as u128 - 1)));
    let side = 150;
    let site = |i: usize| vec![2 * i, 2 * i + 1, 2 * (i + 1), 2 * (i + side) + 1];
    let grid = Case { inputs: (0..side * side).map(site).collect(), output: vec![], extents: vec![2; 3 * side * side] };
    let path = grid.path();
    assert_eq!((path.steps().len(), path.products()), (side * side - 1, None));
}
