//! A plain loop, and operands to give it. It shares no code with einfold.

use std::collections::{BTreeMap, BTreeSet};

use ndarray::{ArrayD, ArrayViewD, LinalgScalar};
use num_complex::Complex64;
use proptest::test_runner::{Config, RngSeed};

/// Explicit letter notation without `...`, with broadcasting.
pub fn plain_loop<T: LinalgScalar>(equation: &str, operands: &[ArrayViewD<'_, T>]) -> ArrayD<T> {
    let (inputs, output) = equation.split_once("->").unwrap();
    let mut tensors: Vec<_> = inputs.split(',').zip(operands.iter().map(|it| it.shape())).collect();
    let mut extents = BTreeMap::new();
    for (label, &extent) in tensors.iter().flat_map(|(term, shape)| term.chars().zip(*shape)) {
        let known = extents.entry(label).or_insert(1);
        *known = if extent == 1 { *known } else { extent };
    }
    let shape: Vec<_> = output.chars().map(|label| extents[&label]).collect();
    tensors.push((output, &shape));
    let stride = |(term, shape): &(&str, &[usize]), label: char| -> usize {
        let axes = term.chars().enumerate().filter(|&(axis, other)| other == label && shape[axis] > 1);
        axes.map(|(axis, _)| shape[axis + 1..].iter().product::<usize>()).sum()
    };
    let strides = |label| tensors.iter().map(|tensor| stride(tensor, label)).collect();
    let loops: Vec<_> =
        extents.iter().filter(|it| *it.1 != 1).map(|(&label, &extent)| (extent, strides(label))).collect();

    let values: Vec<Vec<T>> = operands.iter().map(|operand| operand.iter().copied().collect()).collect();
    let mut sums = vec![T::zero(); shape.iter().product()];
    nest(&loops, &mut vec![0; tensors.len()], &mut |at| {
        let product = values.iter().zip(at).fold(T::one(), |product, (values, &at)| product * values[at]);
        sums[at[values.len()]] = sums[at[values.len()]] + product;
    });
    ArrayD::from_shape_vec(&shape[..], sums).unwrap()
}

/// Calls `body` with each tensor's offset, in loops that each have an extent and a stride for each tensor.
fn nest(loops: &[(usize, Vec<usize>)], at: &mut [usize], body: &mut dyn FnMut(&[usize])) {
    let Some(((extent, strides), inner)) = loops.split_first() else { return body(at) };
    for _ in 0..*extent {
        nest(inner, at, body);
        at.iter_mut().zip(strides).for_each(|(at, stride)| *at += stride);
    }
    at.iter_mut().zip(strides).for_each(|(at, stride)| *at -= extent * stride);
}

/// The equations that take the operands in from left to right, one at a time.
pub fn turns(equation: &str) -> Vec<String> {
    let (inputs, output) = equation.split_once("->").unwrap();
    let (terms, mut so_far): (Vec<_>, _) = (inputs.split(',').collect(), String::new());
    let turn = |(index, term): (usize, &&str)| {
        let later = terms[index + 1..].concat() + output;
        let kept: BTreeSet<_> = so_far.chars().chain(term.chars()).filter(|&label| later.contains(label)).collect();
        let result = if index + 1 == terms.len() { output.into() } else { String::from_iter(kept) };
        format!("{},{term}->{result}", std::mem::replace(&mut so_far, result.clone()))
    };
    terms.iter().enumerate().map(turn).collect()
}

/// As [`plain_loop`], with one loop for each of the [`turns`].
pub fn in_turn<T: LinalgScalar>(equation: &str, operands: &[ArrayD<T>]) -> ArrayD<T> {
    let turn = |so_far: ArrayD<T>, (turn, next): (String, &ArrayD<T>)| plain_loop(&turn, &[so_far.view(), next.view()]);
    turns(equation).into_iter().zip(operands).fold(ArrayD::ones(vec![]), turn)
}

/// A letter for each number.
pub fn letter(number: usize) -> char {
    ('a'..='z').chain('A'..='Z').chain('一'..).nth(number).unwrap()
}

/// A property test's seed and number of cases, unless `PROPTEST_RNG_SEED` and `PROPTEST_CASES` give others.
pub fn seeded(seed: u64, cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(seed), failure_persistence: None, ..Config::default() }
}

/// Whole numbers from -3 to 3, which keep sums exact.
pub fn whole(shape: &[usize], seed: usize) -> ArrayD<f64> {
    let value = |index: usize| ((index + 977 * seed + 1).wrapping_mul(2_654_435_761) >> 11) % 7;
    ArrayD::from_shape_vec(shape, (0..shape.iter().product()).map(|index| value(index) as f64 - 3.0).collect()).unwrap()
}

pub fn whole_complex(shape: &[usize], seed: usize) -> ArrayD<Complex64> {
    ndarray::Zip::from(&whole(shape, seed)).and(&whole(shape, seed + 50)).map_collect(|&re, &im| Complex64::new(re, im))
}

/// One operand for each shape.
pub fn operands(shapes: &[&[usize]]) -> Vec<ArrayD<f64>> {
    shapes.iter().enumerate().map(|(seed, shape)| whole(shape, seed)).collect()
}

pub fn views<T>(operands: &[ArrayD<T>]) -> Vec<ArrayViewD<'_, T>> {
    operands.iter().map(|operand| operand.view()).collect()
}

pub fn with_threads<R: Send>(threads: usize, work: impl FnOnce() -> R + Send) -> R {
    rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap().install(work)
}
