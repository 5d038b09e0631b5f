//! Steps to tune on, of every size, rank and layout.

use std::ops::Range;

use einfold_cpu::{Axis, Scalar, Step, Types};
use einfold_planner::sort::sort_by_key;
use rand::seq::{IndexedRandom, SliceRandom};
use rand::{Rng, RngExt, SeedableRng};

/// Which of `a`, `b` and the output have an axis.
type Holders = [bool; 3];

const DEPTH: Holders = [true, true, false];
const ROW: Holders = [true, false, true];
const COLUMN: Holders = [false, true, true];
const BATCH: Holders = [true; 3];
const SUMMED: Holders = [false, true, false];

/// The classes of size that are drawn in turn. Each bounds the bytes of the tensors, and the products times the size of an
/// element. The first three fit one level of cache each, and the others are bound by memory or by arithmetic. Larger steps would take long to time.
const CLASSES: [[Range<f64>; 2]; 7] = [
    [5e2..3e4, 0.0..1e9],
    [3e4..5e5, 0.0..1e9],
    [5e5..6e6, 0.0..1e9],
    [6e6..2e7, 0.0..1e9],
    [1.5e7..5e7, 0.0..1e9],
    [1e7..4e7, 1e8..1e9],
    [2e6..2e7, 4e8..2e9],
];

/// An endless sequence.
pub(super) fn steps(seed: u64) -> impl Iterator<Item = Step> {
    let mut rng = rand::rngs::Xoshiro256PlusPlus::seed_from_u64(seed);
    CLASSES.into_iter().cycle().map(move |[bytes, product_bytes]| {
        let (types, mut holders) = (types(&mut rng), holders(&mut rng));
        for attempt in 1.. {
            let extents: Vec<_> = holders.iter().map(|_| extent(&mut rng)).collect();
            let elements = |tensor: usize| -> f64 {
                extents.iter().zip(&holders).filter(|(_, has)| has[tensor]).map(|(&it, _)| it as f64).product()
            };
            let size: f64 = (0..3).map(|tensor| elements(tensor) * types.stored[tensor].size() as f64).sum();
            let products: f64 = extents.iter().map(|&it| it as f64).product();
            if bytes.contains(&size) && product_bytes.contains(&(products * types.compute.size() as f64)) {
                return lay_out(&mut rng, types, &holders, &extents);
            }
            // Only the extents are drawn again at first, or kinds of step that seldom fit the class would be rare.
            if attempt % 500 == 0 {
                holders = self::holders(&mut rng);
            }
        }
        unreachable!("the attempts do not end")
    })
}

fn types(rng: &mut impl Rng) -> Types {
    use Scalar::{Complex32, Complex64, F32, F64, I32, I64};
    let weighted = [(F32, 14), (F64, 15), (Complex64, 4), (Complex32, 2), (I32, 1), (I64, 1)];
    let compute = weighted.choose_weighted(rng, |it| it.1).expect("the weights are positive").0;
    #[cfg(feature = "half")]
    if compute == F32 && rng.random_bool(0.2) {
        let half = if rng.random() { Scalar::F16 } else { Scalar::Bf16 };
        return Types { stored: [half; 3], ..compute.into() };
    }
    compute.into()
}

/// The axes of a sum, of a matrix product of any rank, or of any other product.
fn holders(rng: &mut impl Rng) -> Vec<Holders> {
    let (mut holders, further, most): (_, &[Holders], _) = match rng.random_range(0..10) {
        0 => (vec![COLUMN, COLUMN], &[COLUMN], 3),
        1 => (vec![SUMMED], &[COLUMN, COLUMN, SUMMED], 3),
        2..7 => (vec![ROW, COLUMN, DEPTH], &[ROW, ROW, COLUMN, COLUMN, DEPTH, DEPTH, BATCH, BATCH], 4),
        _ => (vec![], &[ROW, COLUMN, DEPTH, DEPTH, BATCH, BATCH], 5),
    };
    let count = rng.random_range(2_usize.saturating_sub(holders.len())..=most);
    holders.extend((0..count).filter_map(|_| further.choose(rng)));
    holders.shuffle(rng);
    holders
}

/// Tiny, round, middling or long.
fn extent(rng: &mut impl Rng) -> usize {
    match rng.random_range(0..10) {
        0..3 => rng.random_range(2..=8),
        3..5 => 1 << rng.random_range(3..=9),
        5..9 => rng.random_range(3.0..9.0_f64).exp2() as usize,
        _ => rng.random_range(9.0..19.0_f64).exp2() as usize,
    }
}

/// Each tensor is dense, with its axes in the common order or in one of its own.
fn lay_out(rng: &mut impl Rng, types: Types, holders: &[Holders], extents: &[usize]) -> Step {
    let mut axes: Vec<_> = extents.iter().map(|&extent| Axis { extent, strides: [0; 3] }).collect();
    let sum = holders.iter().all(|has| !has[0]);
    let mut common: Vec<_> = (0..axes.len()).collect();
    if rng.random() {
        sort_by_key(&mut common, |&axis| (holders[axis] == BATCH).into());
    }
    for tensor in [0, 1, 2] {
        let mut order: Vec<_> = common.iter().copied().filter(|&axis| holders[axis][tensor]).collect();
        if rng.random_bool(if sum { 0.7 } else { 0.35 }) {
            order.shuffle(rng);
        }
        order.iter().fold(1, |stride, &axis| {
            axes[axis].strides[tensor] = stride;
            stride * extents[axis] as isize
        });
    }
    if sum { Step::sum(types, axes) } else { Step::product(types, axes) }
}
