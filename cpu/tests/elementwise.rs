//! The element-wise kernel, on every instruction set that this machine has, against a plain loop and the C library.

use std::sync::Arc;

use einfold_cpu::{ElementwiseKernel, Isa, SCRATCH_ALIGN};
use einfold_ir::{
    Access, Beta, Binary, Elementwise, Expression, ExpressionBuilder, Fold, Operation, Scalar, Unary, Update,
};
use num_complex::Complex64;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed, TestRunner};

use Scalar::{Complex32 as C32, Complex64 as C64, F32, F64, I32, I64};

/// Elements of any type, in an allocation of exactly their size, so that valgrind sees any access beyond it.
struct Elements(Scalar, Vec<u8>);

impl Elements {
    fn new(scalar: Scalar, values: impl IntoIterator<Item = Complex64>) -> Self {
        let mut bytes = Vec::new();
        for value in values {
            for part in [value.re, value.im].into_iter().take(if scalar.part().is_some() { 2 } else { 1 }) {
                match scalar {
                    F32 | C32 => bytes.extend((part as f32).to_ne_bytes()),
                    I32 => bytes.extend((part as i32).to_ne_bytes()),
                    I64 => bytes.extend((part as i64).to_ne_bytes()),
                    _ => bytes.extend(part.to_ne_bytes()),
                }
            }
        }
        bytes.shrink_to_fit();
        Self(scalar, bytes)
    }

    fn values(&self) -> Vec<Complex64> {
        let real = self.0.part().unwrap_or(self.0);
        let part = |bytes: &[u8]| match real {
            F32 => f32::from_ne_bytes(bytes.try_into().unwrap()).into(),
            I32 => i32::from_ne_bytes(bytes.try_into().unwrap()).into(),
            I64 => i64::from_ne_bytes(bytes.try_into().unwrap()) as f64,
            _ => f64::from_ne_bytes(bytes.try_into().unwrap()),
        };
        let element = |bytes: &[u8]| match bytes.split_at(real.size()) {
            (re, []) => Complex64::new(part(re), 0.0),
            (re, im) => Complex64::new(part(re), part(im)),
        };
        self.1.chunks(self.0.size()).map(element).collect()
    }
}

/// Runs a step on tensors that are exactly its spans.
fn run(step: &Elementwise, isa: Isa, threads: usize, inputs: &[Elements], out: &mut Elements, update: &Update) {
    let kernel = ElementwiseKernel::new(step, isa, threads);
    let mut scratch = vec![0xff_u8; kernel.scratch_bytes() + SCRATCH_ALIGN];
    let scratch = scratch.as_mut_ptr().wrapping_add(scratch.as_ptr().align_offset(SCRATCH_ALIGN));
    let origin = |tensor: usize| step.span(tensor).start.unsigned_abs();
    let mut addresses: Vec<_> =
        inputs.iter().enumerate().map(|(at, it)| it.1[origin(at)..].as_ptr().cast_mut()).collect();
    addresses.extend([out.1.as_mut_ptr().wrapping_add(origin(inputs.len())), scratch]);
    // SAFETY: each tensor is its span, and the scratch memory is large enough and aligned.
    unsafe { kernel.run(&|slot| addresses[slot], update) };
}

/// An axis, and for each tensor: whether it has the axis, its place in memory, and what it multiplies the stride by.
type AxisCase = (usize, [(bool, u8, isize); 5]);

#[derive(Clone, Debug)]
struct Case {
    axes: Vec<AxisCase>,
    compute: Scalar,
    /// For each tensor: whether it is stored in a narrower type, and whether it is conjugated.
    storage: [(bool, bool); 5],
    /// The kind of each operation, and how far back its arguments are.
    operations: Vec<[usize; 3]>,
    takes_maximum: bool,
    threads: usize,
    alpha: i8,
    beta: i8,
}

fn cases() -> impl Strategy<Value = Case> {
    let extent = select(vec![1, 2, 3, 3, 4, 5, 8, 9, 16, 17, 33, 70, 131, 1100, 40_000]);
    let place = prop_oneof![Just(0), any::<u8>()];
    let tensor = (prop::bool::weighted(0.7), place, select([[1; 20].as_slice(), &[-1, 2]].concat()));
    let axes = prop::collection::vec((extent, prop::array::uniform5(tensor)), 0..=5).prop_map(|mut axes| {
        while axes.iter().map(|axis| axis.0 as f64).product::<f64>() > 130_000.0 {
            axes.pop();
        }
        axes
    });
    let storage = prop::array::uniform5((prop::bool::weighted(0.2), any::<bool>()));
    let operations = prop::collection::vec([0..14_usize, 0..5_usize, 0..9_usize], 0..10);
    let rest = (prop::bool::weighted(0.2), select(vec![1, 2, 7]), select(vec![1, 1, 2]), select(vec![0, 0, 1, 2]));
    (axes, select(vec![F32, F64, F64, C32, C64, I32, I64]), storage, operations, rest).prop_map(
        |(axes, compute, storage, operations, (takes_maximum, threads, alpha, beta))| Case {
            axes,
            compute,
            storage,
            operations,
            takes_maximum,
            threads,
            alpha,
            beta,
        },
    )
}

impl Case {
    /// It has only operations that are exact on small integers. [`functions`] tests the others.
    fn expression(&self) -> Expression {
        let mut builder = ExpressionBuilder::default();
        let mut values = vec![builder.constant(-2.0)];
        values.extend((0..4).map(|input| builder.input(input)));
        for &[kind, x, y] in &self.operations {
            let [x, y] = [x, y].map(|back| values[values.len() - 1 - back % values.len()]);
            let is_real = self.compute.part().is_none();
            values.push(match kind {
                0 => builder.unary(Unary::Neg, x),
                1 => builder.unary(Unary::Conj, x),
                2 if is_real => builder.unary(Unary::Abs, x),
                3 if is_real => builder.binary(Binary::Max, x, y),
                4 if is_real => builder.binary(Binary::Min, x, y),
                _ if kind < 8 => builder.binary(Binary::Mul, x, y),
                8..11 => builder.binary(Binary::Add, x, y),
                _ => builder.binary(Binary::Sub, x, y),
            });
        }
        builder.finish(values[values.len() - 1])
    }

    fn access(&self, tensor: usize) -> Access {
        let mut order: Vec<_> = (0..self.axes.len()).filter(|&axis| self.axes[axis].1[tensor].0).collect();
        order.sort_by_key(|&axis| self.axes[axis].1[tensor].1);
        let (mut strides, mut size) = (vec![0; self.axes.len()], 1);
        for axis in order {
            strides[axis] = size * self.axes[axis].1[tensor].2;
            size = strides[axis].abs() * self.axes[axis].0 as isize;
        }
        let scalar = match (self.compute, self.storage[tensor].0) {
            (F64, true) => F32,
            (I64, true) => I32,
            (C64, true) if tensor < 2 => F64,
            (C64, true) => C32,
            (compute, _) => compute,
        };
        Access { conjugated: tensor < 4 && self.storage[tensor].1, ..Access::new(scalar, strides) }
    }

    fn check(&self) -> Result<(), TestCaseError> {
        let (expression, accesses) = (Arc::new(self.expression()), [0, 1, 2, 3, 4].map(|tensor| self.access(tensor)));
        let fold = if self.takes_maximum && self.compute.part().is_none() { Fold::Max } else { Fold::Sum };
        let extents = || self.axes.iter().map(|axis| axis.0);
        let step = Elementwise::new(expression.clone(), fold, self.compute, extents(), accesses.to_vec());
        let noise = |at: usize| (at.wrapping_mul(0x9e37_79b9) >> 13) as f64 % 5.0 - 2.0;
        let tensor = |tensor: usize| {
            let count = step.span(tensor).len() / accesses[tensor].scalar.size();
            Elements::new(
                accesses[tensor].scalar,
                (0..count).map(|at| Complex64::new(noise(at * 5 + tensor), noise(at + 7))),
            )
        };
        let data = [0, 1, 2, 3, 4].map(|it| tensor(it).values());
        let origins = [0, 1, 2, 3, 4].map(|it| -step.span(it).start / accesses[it].scalar.size() as isize);

        let (mut folded, mut values, mut largest) = (vec![None; data[4].len()], Vec::new(), 0.0_f64);
        let mut magnitudes = vec![0.0; data[4].len()];
        for mut number in 0..extents().product() {
            let mut at = origins;
            for (axis, extent) in extents().enumerate() {
                (0..5).for_each(|tensor| at[tensor] += (number % extent) as isize * accesses[tensor].strides[axis]);
                number /= extent;
            }
            values.clear();
            for &operation in expression.operations() {
                values.push(evaluate(operation, &values, |input| {
                    let value = data[input][at[input] as usize];
                    if accesses[input].conjugated { value.conj() } else { value }
                }));
                largest = largest.max(values[values.len() - 1].l1_norm());
            }
            let (value, slot) = (values[values.len() - 1], &mut folded[at[4] as usize]);
            magnitudes[at[4] as usize] += value.l1_norm();
            *slot = Some(
                slot.map_or(value, |old| evaluate(Operation::Binary(fold.function(), 0, 1), &[old, value], |_| old)),
            );
        }
        // Beyond this an `f32` would round.
        prop_assume!(magnitudes.iter().fold(largest, |x, &y| x.max(y)) < 4e6);
        let [alpha, beta] = [self.alpha, self.beta].map(f64::from);
        let updated = |(new, &old): (&Option<Complex64>, _)| new.map_or(old, |new| alpha * new + beta * old);
        let expected: Vec<Complex64> = folded.iter().zip(&data[4]).map(updated).collect();

        let two = Elements::new(self.compute, [Complex64::from(2.0)]);
        let beta = [Beta::Zero, Beta::One, Beta::By(two.1.as_ptr())][self.beta as usize];
        let update = Update::new((self.alpha == 2).then_some(two.1.as_ptr()), beta);
        for isa in Isa::available() {
            let mut out = tensor(4);
            run(&step, isa, self.threads, &[0, 1, 2, 3].map(tensor), &mut out, &update);
            prop_assert!(out.values() == expected, "{step} on {isa}");
        }
        Ok(())
    }
}

fn evaluate(operation: Operation, values: &[Complex64], input: impl Fn(usize) -> Complex64) -> Complex64 {
    match operation {
        Operation::Input(number) => input(number),
        Operation::Constant(constant) => constant.real().into(),
        Operation::Unary(function, x) => match (function, values[x]) {
            (Unary::Neg, x) => -x,
            (Unary::Conj, x) => x.conj(),
            (Unary::Abs, x) => x.norm().into(),
            (Unary::Sign, x) => x / x.norm(),
            (Unary::Exp, x) => x.exp(),
            (Unary::Ln, x) => x.ln(),
            (Unary::Sqrt, x) => x.sqrt(),
            (Unary::Tanh, x) => x.tanh(),
        },
        Operation::Binary(function, x, y) => match (function, values[x], values[y]) {
            (Binary::Add, x, y) => x + y,
            (Binary::Sub, x, y) => x - y,
            (Binary::Mul, x, y) => x * y,
            (Binary::Div, x, y) => x / y,
            (Binary::Max, x, y) => x.re.max(y.re).into(),
            (Binary::Min, x, y) => x.re.min(y.re).into(),
        },
    }
}

#[test]
fn random_steps_match_a_plain_loop() {
    let config = Config { failure_persistence: None, max_shrink_iters: 300, ..Config::default() };
    let seed = if config.rng_seed == RngSeed::Random { RngSeed::Fixed(17) } else { config.rng_seed };
    TestRunner::new(Config { rng_seed: seed, ..config }).run(&cases(), |case| case.check()).unwrap();
}

/// An operation on the first one or two inputs, which are vectors of one length, on one instruction set.
fn apply(operation: Operation, scalar: Scalar, isa: Isa, inputs: [&[Complex64]; 2]) -> Vec<Complex64> {
    let mut builder = ExpressionBuilder::default();
    let (x, y) = (builder.input(0), builder.input(1));
    let value = match operation {
        Operation::Unary(function, _) => builder.unary(function, x),
        Operation::Binary(function, ..) => builder.binary(function, x, y),
        _ => x,
    };
    let step = Elementwise::new(
        builder.finish(value).into(),
        Fold::Sum,
        scalar,
        [inputs[0].len()],
        vec![Access::new(scalar, [1]); 3],
    );
    let [x, y, mut out] = [inputs[0], inputs[1], inputs[0]].map(|it| Elements::new(scalar, it.iter().copied()));
    run(&step, isa, 1, &[x, y], &mut out, &Update::OVERWRITE);
    out.values()
}

mod functions {
    use super::*;

    /// The special values, numbers of every magnitude, and many between -2 and 2 and around the ends of `exp`'s range.
    fn arguments(scalar: Scalar) -> Vec<Complex64> {
        let special = [0.0, -0.0, 1.0, f64::INFINITY, f64::NEG_INFINITY, f64::NAN, f64::MAX, 5e-324, 1e-45];
        let bits = (0..20_000_u64).map(|index| index.wrapping_mul(0x9e37_79b9_7f4a_7c15));
        let any = bits
            .clone()
            .map(|bits| if scalar == F32 { f32::from_bits((bits >> 32) as u32).into() } else { f64::from_bits(bits) });
        let within = |limit: f64| bits.clone().map(move |bits| limit * (bits as i64 as f64 / i64::MAX as f64));
        let all = special.into_iter().chain(any).chain([2.0, 110.0, 750.0].into_iter().flat_map(within));
        Elements::new(scalar, all.map(Complex64::from)).values()
    }

    #[test]
    fn real_ones_keep_their_stated_accuracy() {
        // The reference for `f64` has an error of its own, of up to 1 ulp and for `tanh` 2.
        type Row = (Unary, fn(f64) -> f64, [f64; 2]);
        let rows: [Row; 6] = [
            (Unary::Exp, f64::exp, [1.5, 2.0]),
            (Unary::Ln, f64::ln, [1.5, 2.0]),
            (Unary::Tanh, f64::tanh, [3.0, 4.0]),
            (Unary::Sqrt, f64::sqrt, [0.5, 0.0]),
            (Unary::Abs, f64::abs, [0.0, 0.0]),
            (Unary::Sign, |x| if x.abs() > 0.0 { x.signum() } else { 0.0 }, [0.0, 0.0]),
        ];
        for (scalar, isa) in [F32, F64].into_iter().flat_map(|scalar| Isa::available().map(move |isa| (scalar, isa))) {
            let arguments = arguments(scalar);
            for (function, reference, ulps) in rows {
                let results = apply(Operation::Unary(function, 0), scalar, isa, [&arguments; 2]);
                for (x, found) in arguments.iter().map(|it| it.re).zip(results.iter().map(|it| it.re)) {
                    let exact = reference(x);
                    let (rounded, ulp) = match (scalar, (exact as f32).abs()) {
                        (F32, single) => ((exact as f32).into(), f64::from(single.next_up() - single) * ulps[0]),
                        _ => (exact, (exact.abs().next_up() - exact.abs()) * ulps[1]),
                    };
                    let same = found.to_bits() == rounded.to_bits() || (found.is_nan() && exact.is_nan());
                    assert!(
                        same || (found - exact).abs() <= ulp,
                        "{function:?}({x:e}) is {found:e} in {scalar:?} on {isa}"
                    );
                }
            }
        }
    }

    #[test]
    fn complex_ones_and_quotients_match_the_library() {
        let grid: Vec<_> = (0..1681)
            .map(|at| Complex64::new(f64::from(at / 41 - 20) / 4.0, f64::from(at % 41) / 4.0 - 5.125))
            .collect();
        let shifted: Vec<_> = grid.iter().rev().map(|it| it + 0.125).collect();
        let unary = Unary::ALL.map(|function| Operation::Unary(function, 0));
        for operation in unary.into_iter().chain([Operation::Binary(Binary::Div, 0, 1)]) {
            for (scalar, tolerance) in [(C32, 1e-6), (C64, 1e-14)] {
                let results = apply(operation, scalar, Isa::best(), [&grid, &shifted]);
                for (at, found) in results.iter().enumerate() {
                    let expected = evaluate(operation, &[grid[at], shifted[at]], |_| unreachable!());
                    assert!(
                        (found - expected).norm() <= tolerance * expected.norm().max(1.0),
                        "{operation:?} of {}",
                        grid[at]
                    );
                }
            }
        }
    }

    #[test]
    fn a_nan_on_either_side_is_the_maximum_the_minimum_and_the_quotient() {
        let [x, y] = [[f64::NAN, 1.0, 6.0], [1.0, f64::NAN, 3.0]].map(|it| it.map(Complex64::from));
        for (function, last) in [(Binary::Max, 6.0), (Binary::Min, 3.0), (Binary::Div, 2.0)] {
            for (scalar, isa) in
                [F32, F64].into_iter().flat_map(|scalar| Isa::available().map(move |isa| (scalar, isa)))
            {
                let results = apply(Operation::Binary(function, 0, 1), scalar, isa, [&x, &y]);
                assert!(results[0].is_nan() && results[1].is_nan() && results[2].re == last, "{function:?} on {isa}");
            }
        }
    }
}

#[test]
fn a_long_sum_is_accurate_and_the_same_on_any_number_of_threads() {
    let tensors = vec![Access::new(F32, [1, 0]), Access::new(F32, [0, 0])];
    let step = Elementwise::new(Expression::product(1).into(), Fold::Sum, F32, [1 << 12, 1 << 16], tensors);
    let tenths = [Elements::new(F32, [Complex64::from(0.1); 1 << 12])];
    let sums = [1, 2, 64].map(|threads| {
        let mut out = Elements::new(F32, [Complex64::ZERO]);
        run(&step, Isa::best(), threads, &tenths, &mut out, &Update::OVERWRITE);
        out.values()[0].re
    });
    assert_eq!(sums, [sums[0]; 3]);
    assert!((sums[0] / (0.1 * f64::from(1 << 28)) - 1.0).abs() < 4e-6, "{sums:?}");
}

#[test]
fn an_output_larger_than_the_caches_is_written_whole() {
    const SIDE: usize = 3001;
    let tensors = [[1, 0], [0, 1], [1, SIDE as isize]].map(|strides| Access::new(F64, strides));
    let step = Elementwise::new(Expression::product(2).into(), Fold::Sum, F64, [SIDE; 2], tensors.into());
    let counting = || Elements::new(F64, (1..=SIDE).map(|it| Complex64::from(it as f64)));
    let mut out = Elements(F64, vec![0; 8 * SIDE * SIDE]);
    run(&step, Isa::best(), 2, &[counting(), counting()], &mut out, &Update::OVERWRITE);
    let expected = |at: usize| (((at % SIDE + 1) * (at / SIDE + 1)) as f64).to_ne_bytes();
    assert!(out.1.chunks(8).enumerate().all(|(at, bytes)| bytes == expected(at)));
}
