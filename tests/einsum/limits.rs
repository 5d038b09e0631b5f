//! Sizes at the limits and far past them.

use std::collections::BTreeSet;

use einfold::{Equation, Error, Objective, PathError, Plan};
use ndarray::arr0;
use proptest::collection::vec;
use proptest::option;
use proptest::prelude::*;
use proptest::sample::select;

use crate::mutations::assert_sound;
use crate::networks::lattice;
use crate::reference::seeded;

const EXTENTS: &[usize] =
    &[0, 1, 2, 2, 3, 3, 7, 7, 100, 100, 1021, 65_537, 1 << 18, 1 << 27, (1 << 32) + 1, 1 << 53, 1 << 63, usize::MAX];

proptest! {
    #![proptest_config(seeded(7, 50))]

    #[test]
    fn any_extents_get_a_plan_or_an_error_that_names_the_limit(
        extents in vec(select(EXTENTS), 7),
        terms in prop_oneof![9 => vec(vec(0..7_usize, 0..=3), 1..=6), 1 => vec(vec(0..7_usize, 1..=3), 13..=24)],
        [output, sliced] in [vec(0..7_usize, 0..=2), vec(0..12_usize, 0..=2)],
        limit in option::weighted(0.4, select(&[0, 1 << 16, 1 << 24, 1 << 40, 1 << 62, usize::MAX][..])),
        objective in select(&[Objective::Products, Objective::Time, Objective::Peak][..]),
        scaled in any::<bool>(),
    ) {
        let used = |labels: Vec<usize>| BTreeSet::from_iter(labels).into_iter().filter(|it| terms.concat().contains(it));
        let equation = Equation::from_labels(&terms, &Vec::from_iter(used(output)))?;
        let shapes: Vec<Vec<_>> = terms.iter().map(|term| term.iter().map(|&label| extents[label]).collect()).collect();
        let builder = Plan::builder(&equation, &shapes).objective(objective);
        let builder = builder.sliced(used(sliced).filter(|&label| extents[label] > 0));
        let builder = if scaled { builder.scaled() } else { builder };
        let plan = match limit.into_iter().fold(builder, |builder, limit| builder.memory_limit(limit)).build() {
            Err(Error::LimitTooLow { .. } | Error::TooLarge { .. }) if limit.is_some() => return Ok(()),
            Err(Error::Path(PathError::TooManySlices)) => return Ok(()),
            plan => plan?,
        };
        assert_sound(&plan);

        let one = arr0(1.0);
        let operands: Option<Vec<_>> = shapes.iter().map(|shape| one.broadcast(&shape[..])).collect();
        let is_too_large = !shapes.concat().contains(&0) && plan.peak_bytes().is_none_or(|bytes| bytes > 1 << 46);
        if let Some(operands) = operands.filter(|_| is_too_large) {
            let result = if scaled { plan.eval_scaled(&operands).map(drop) } else { plan.eval(&operands).map(drop) };
            assert!(matches!(result, Err(Error::Memory { .. } | Error::TooLarge { .. })), "{result:?}");
        }
    }
}

#[test]
fn a_large_empty_network_is_planned_and_printed_as_briefly_as_a_full_one() {
    let (equation, shapes) = lattice(140, 0, 0);
    let plan = Plan::new(&equation, &shapes).unwrap();
    assert_eq!(plan.products(), Some(0));
    assert!(plan.to_string().lines().skip(1).all(|line| line.len() < 3000));
}

#[test]
fn labels_of_extent_one_are_not_sliced() {
    let equation = Equation::from_labels(&(0..100).map(|i| [i, i + 1]).collect::<Vec<_>>(), &[]).unwrap();
    let shapes: Vec<_> = (0..100).map(|i| [if i == 0 { 5 } else { 1 }, 1]).collect();
    assert_eq!(Plan::builder(&equation, &shapes).sliced(0..=100).build().unwrap().sliced(), ["0"]);
}

#[test]
fn too_many_slices_are_refused() {
    let equation = Equation::from_labels(&[Vec::from_iter(0..64)], &[]).unwrap();
    let slices = |labels| Plan::builder(&equation, &[[2; 64]]).sliced(0..labels).build().map(|plan| plan.slices());
    assert_eq!([slices(63), slices(64)], [Ok(1 << 63), Err(PathError::TooManySlices.into())]);
}
