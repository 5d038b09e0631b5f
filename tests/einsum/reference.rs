//! A plain loop, and operands to give it. It shares no code with einfold.

use std::collections::BTreeMap;

use ndarray::{ArrayD, ArrayViewD, Dimension, LinalgScalar};
use num_complex::Complex64;

/// Explicit letter notation without `...`, with broadcasting.
pub fn plain_loop<T: LinalgScalar>(equation: &str, operands: &[ArrayViewD<'_, T>]) -> ArrayD<T> {
    let (inputs, output) = equation.split_once("->").unwrap();
    let terms: Vec<Vec<char>> = inputs.split(',').map(|term| term.chars().collect()).collect();
    let mut extents = BTreeMap::new();
    for (term, operand) in terms.iter().zip(operands) {
        for (&label, &extent) in term.iter().zip(operand.shape()) {
            let known = extents.entry(label).or_insert(1);
            *known = if extent == 1 { *known } else { extent };
        }
    }
    let position = |label: char| extents.keys().position(|&other| other == label).unwrap();
    let terms: Vec<Vec<usize>> = terms.iter().map(|term| term.iter().copied().map(position).collect()).collect();
    let kept: Vec<usize> = output.chars().map(position).collect();
    let mut result = ArrayD::zeros(output.chars().map(|label| extents[&label]).collect::<Vec<_>>());
    let mut at = Vec::new();
    for index in ndarray::indices(extents.values().copied().collect::<Vec<_>>()) {
        let (index, mut product) = (index.slice(), T::one());
        for (term, operand) in terms.iter().zip(operands) {
            at.splice(.., term.iter().zip(operand.shape()).map(|(&label, &extent)| index[label] % extent));
            product = product * operand[&at[..]];
        }
        at.splice(.., kept.iter().map(|&label| index[label]));
        result[&at[..]] = result[&at[..]] + product;
    }
    result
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
