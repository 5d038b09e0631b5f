//! Every strategy, on every instruction set that this machine has, against a plain loop.

use std::fmt::Debug;
use std::ops::{Add, Mul};

use einfold_cpu::{Axis, Beta, Blocks, Isa, Kernel, SCRATCH_ALIGN, Scalar, Step, Update, choose};
use num_complex::{Complex32, Complex64};
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed, TestRunner};
use rayon::prelude::*;

trait Element: Copy + Debug + PartialEq + Add<Output = Self> + Mul<Output = Self> + Send + Sync {
    const SCALAR: Scalar;

    fn new(re: i8, im: i8) -> Self;
}

macro_rules! element {
    ($($type:ty: $scalar:ident, $new:expr;)*) => {$(
        impl Element for $type {
            const SCALAR: Scalar = Scalar::$scalar;

            fn new(re: i8, im: i8) -> Self {
                $new(re, im)
            }
        }
    )*};
}

element! {
    f32: F32, |re: i8, _| re.into();
    f64: F64, |re: i8, _| re.into();
    Complex32: Complex32, |re: i8, im: i8| Complex32::new(re.into(), im.into());
    Complex64: Complex64, |re: i8, im: i8| Complex64::new(re.into(), im.into());
}

/// An axis, and for each tensor: whether it has the axis, its place in memory, and what it multiplies the stride by.
type AxisCase = (usize, [(bool, u8, isize); 3]);

#[derive(Clone, Debug)]
struct Case {
    axes: Vec<AxisCase>,
    unary: bool,
    blocks: Blocks,
    threads: usize,
    /// Zero and one get their own code.
    alpha: i8,
    beta: i8,
}

fn cases() -> impl Strategy<Value = Case> {
    let extent = select(vec![1, 2, 2, 3, 3, 4, 5, 6, 7, 8, 9, 13, 16, 17, 24, 33, 70, 131]);
    let tensor = (prop::bool::weighted(0.65), any::<u8>(), select([[1; 12].as_slice(), &[-1, 2]].concat()));
    let axes = prop::collection::vec((extent, [tensor.clone(), tensor.clone(), tensor]), 0..=6).prop_map(|mut axes| {
        while axes.iter().map(|axis| axis.0).product::<usize>() > 40_000 {
            axes.pop();
        }
        axes
    });
    let tiny = (1..20_usize, 2..5_usize, 4..200_usize, 6..12_u32).prop_map(|(depth, fan_in, run_bytes, bits)| Blocks {
        depth,
        fan_in,
        run_bytes,
        near_bytes: 1 << bits,
        middle_bytes: 3 << bits,
        far_bytes: 8 << bits,
    });
    let blocks = prop_oneof![Just(Blocks::default()), tiny];
    (axes, prop::bool::weighted(0.25), blocks, select(vec![1, 1, 2, 3, 7]), 1..=2_i8, 0..=2_i8)
        .prop_map(|(axes, unary, blocks, threads, alpha, beta)| Case { axes, unary, blocks, threads, alpha, beta })
}

/// A tensor in an allocation of exactly its span, so that valgrind sees any access beyond it.
struct Tensor<T> {
    data: Vec<T>,
    origin: isize,
    strides: Vec<isize>,
}

impl<T: Element> Tensor<T> {
    /// Small whole numbers keep every sum exact, so any difference is a fault.
    fn new(axes: &[AxisCase], tensor: usize) -> Self {
        let mut order: Vec<_> = (0..axes.len()).filter(|&axis| axes[axis].1[tensor].0).collect();
        order.sort_by_key(|&axis| axes[axis].1[tensor].1);
        let (mut strides, mut origin, mut length, mut dense) = (vec![0; axes.len()], 0, 1, 1);
        for axis in order {
            let (extent, stride) = (axes[axis].0 as isize, dense * axes[axis].1[tensor].2);
            strides[axis] = stride;
            origin -= stride.min(0) * (extent - 1);
            length += stride.abs() * (extent - 1);
            dense = stride.abs() * extent;
        }
        let value = |i: usize| ((i + 1000 * tensor).wrapping_mul(2_654_435_761) >> 13) % 7;
        let data = (0..length as usize).map(|i| T::new(value(2 * i) as i8 - 3, value(2 * i + 1) as i8 - 3)).collect();
        Self { data, origin, strides }
    }

    fn first(&self) -> *const u8 {
        self.data.as_ptr().wrapping_offset(self.origin).cast()
    }
}

fn plain_loop<T: Element>(case: &Case, tensors: &[Tensor<T>; 3]) -> Vec<T> {
    let [a, b, out] = tensors;
    let mut sums = vec![None; out.data.len()];
    for mut flat in 0..case.axes.iter().map(|axis| axis.0).product() {
        let mut at = tensors.each_ref().map(|tensor| tensor.origin);
        for (axis, &(extent, _)) in case.axes.iter().enumerate() {
            (0..3).for_each(|tensor| at[tensor] += (flat % extent) as isize * tensors[tensor].strides[axis]);
            flat /= extent;
        }
        let [i, j, k] = at.map(|offset| offset as usize);
        let term = if case.unary { b.data[j] } else { a.data[i] * b.data[j] };
        sums[k] = Some(sums[k].map_or(term, |sum| sum + term));
    }
    let update = |(sum, &old): (Option<T>, &T)| sum.map_or(old, |sum| factor::<T>(case.alpha) * sum + factor::<T>(case.beta) * old);
    sums.into_iter().zip(&out.data).map(update).collect()
}

fn factor<T: Element>(code: i8) -> T {
    T::new(code, if code > 1 { -3 } else { 0 })
}

fn check<T: Element>(case: &Case) {
    #[derive(Clone, Copy)]
    #[repr(align(64))]
    struct Line(#[expect(dead_code, reason = "written through pointers")] [u8; SCRATCH_ALIGN]);

    let tensors = [0, 1, 2].map(|tensor| Tensor::<T>::new(&case.axes, tensor));
    let expected = plain_loop(case, &tensors);
    let axis = |axis: usize| Axis { extent: case.axes[axis].0, strides: tensors.each_ref().map(|it| it.strides[axis]) };
    let axes = (0..case.axes.len()).map(axis);
    let step = if case.unary { Step::sum(T::SCALAR, axes) } else { Step::product(T::SCALAR, axes) };
    let (alpha, beta) = (factor::<T>(case.alpha), factor::<T>(case.beta));
    let update = Update::new(
        (case.alpha != 1).then_some((&raw const alpha).cast()),
        [Beta::Zero, Beta::One, Beta::By((&raw const beta).cast())][case.beta as usize],
    );

    let [a, b, out] = &tensors;
    for isa in Isa::available() {
        let chosen = choose(&step, isa, case.threads).strategy;
        assert!(chosen.applies(&step));
        let forced = einfold_cpu::Strategy::all();
        for strategy in forced.map(|it| einfold_cpu::Strategy { blocks: case.blocks, threads: case.threads, ..it }) {
            let Some(kernel) = Kernel::new(&step, strategy, isa) else { continue };
            // All ones is NaN, which shows any use of scratch memory that was not written first.
            let mut scratch = vec![Line([!0; SCRATCH_ALIGN]); kernel.scratch_bytes().div_ceil(SCRATCH_ALIGN)];
            let mut found = out.data.clone();
            // SAFETY: each tensor spans its strides, and the output's are those of a dense array with gaps.
            unsafe {
                let target = found.as_mut_ptr().offset(out.origin).cast();
                kernel.run(a.first(), b.first(), target, &update, scratch.as_mut_ptr().cast());
            }
            assert!(found == expected, "{strategy} on {isa} is wrong for {step:?}");
        }
    }
}

fn runner(seed: u64, cases: u32) -> TestRunner {
    // The usual variables still change the seed and the count.
    let defaults = Config { cases, rng_seed: RngSeed::Fixed(seed), failure_persistence: None, ..Config::default() };
    TestRunner::new(proptest::test_runner::contextualize_config(defaults))
}

fn matches_a_plain_loop<T: Element>(seed: u64) {
    let holds = |case: Case| {
        check::<T>(&case);
        Ok(())
    };
    runner(seed, 400).run(&cases(), holds).unwrap();
}

#[test]
fn f32_matches_a_plain_loop() {
    matches_a_plain_loop::<f32>(1);
}

#[test]
fn f64_matches_a_plain_loop() {
    matches_a_plain_loop::<f64>(2);
}

#[test]
fn complex32_matches_a_plain_loop() {
    matches_a_plain_loop::<Complex32>(3);
}

#[test]
fn complex64_matches_a_plain_loop() {
    matches_a_plain_loop::<Complex64>(4);
}

#[test]
fn threaded_kernels_run_inside_a_parallel_iterator() {
    let pool = rayon::ThreadPoolBuilder::new().num_threads(4).build().unwrap();
    let holds = |cases: Vec<Case>| {
        pool.install(|| cases.into_par_iter().for_each(|case| check::<f64>(&Case { threads: 4, ..case })));
        Ok(())
    };
    runner(5, 20).run(&prop::collection::vec(cases(), 6), holds).unwrap();
}
