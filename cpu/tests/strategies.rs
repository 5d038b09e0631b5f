//! Every strategy, on every instruction set that this machine has, against a plain loop.

use std::cell::Cell;
use std::fmt::Debug;

use einfold_cpu::{
    Axis, Beta, Blocks, Enable, Form, Isa, Kernel, MaxPlus, MaxTimes, MinPlus, Rule, SCRATCH_ALIGN, Scalar, Step,
    Types, Update, Work, shortlist,
};
use num_complex::{Complex, Complex32, Complex64};
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed, TestRunner};
use rayon::prelude::*;

/// The plain loop works on these, exactly.
type Exact = Complex<i64>;

trait Element: Copy + Debug + PartialEq + Send + Sync {
    const SCALAR: Scalar;

    /// The nearest element, which drops the imaginary part of a real type.
    fn new(value: Exact) -> Self;

    /// What such an element keeps of a small value.
    fn kept(value: Exact) -> Exact {
        if Self::SCALAR.part().is_some() { value } else { value.re.into() }
    }
}

macro_rules! elements {
    ($($type:ty: $scalar:ident, $new:expr;)*) => {$(
        impl Element for $type {
            const SCALAR: Scalar = Scalar::$scalar;

            fn new(value: Exact) -> Self {
                $new(value.re, value.im)
            }
        }
    )*};
}

elements! {
    f32: F32, |re, _| re as f32;
    f64: F64, |re, _| re as f64;
    Complex32: Complex32, |re, im| Complex32::new(re as f32, im as f32);
    Complex64: Complex64, |re, im| Complex64::new(re as f64, im as f64);
    i32: I32, |re, _| re as i32;
    i64: I64, |re, _| re;
}

#[cfg(feature = "half")]
elements! {
    half::f16: F16, |re, _| half::f16::from_f32(re as f32);
    half::bf16: Bf16, |re, _| half::bf16::from_f32(re as f32);
}

/// An axis, and for each tensor: whether it has the axis, its place in memory, and what it multiplies the stride by.
type AxisCase = (usize, [(bool, u8, isize); 3]);

#[derive(Clone, Debug)]
struct Case {
    axes: Vec<AxisCase>,
    unary: bool,
    conjugated: [bool; 2],
    blocks: Blocks,
    threads: usize,
    fetches: bool,
    streams: bool,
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
    let tiny = (prop_oneof![3 => 1..20_usize, 1 => 20..100_usize], 2..5_usize, 4..200_usize, 6..12_u32).prop_map(
        |(depth, fan_in, run_bytes, bits)| Blocks {
            depth,
            fan_in,
            run_bytes,
            near_bytes: 1 << bits,
            middle_bytes: 3 << bits,
            far_bytes: 8 << bits,
            scratch_bytes: usize::MAX,
        },
    );
    let blocks = prop_oneof![Just(Blocks::default()), tiny];
    (
        axes,
        prop::bool::weighted(0.25),
        any::<[bool; 4]>(),
        blocks,
        select(vec![1, 1, 1, 2, 2, 3, 7, 64]),
        1..=2_i8,
        0..=2_i8,
    )
        .prop_map(|(axes, unary, [a_bar, b_bar, fetches, streams], blocks, threads, alpha, beta)| Case {
            axes,
            unary,
            conjugated: [a_bar, b_bar],
            fetches,
            streams,
            blocks,
            threads,
            alpha,
            beta,
        })
}

/// A tensor in an allocation of exactly its span, so that valgrind sees any access beyond it.
struct Tensor<T> {
    data: Vec<T>,
    exact: Vec<Exact>,
    origin: isize,
    strides: Vec<isize>,
}

/// A tensor's strides, the offset of its element at index 0, and its span.
fn layout(axes: &[AxisCase], tensor: usize) -> (Vec<isize>, isize, isize) {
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
    (strides, origin, length)
}

impl<T: Element> Tensor<T> {
    /// Small whole numbers keep every sum exact, so any difference is a fault.
    fn new(axes: &[AxisCase], tensor: usize) -> Self {
        let (strides, origin, length) = layout(axes, tensor);
        let value = |i: usize| ((i + 1000 * tensor).wrapping_mul(2_654_435_761) >> 13) % 7;
        let element = |i: usize| T::kept(Exact::new(value(2 * i) as i64 - 3, value(2 * i + 1) as i64 - 3));
        let exact: Vec<_> = (0..length as usize).map(element).collect();
        Self { data: exact.iter().map(|&value| T::new(value)).collect(), exact, origin, strides }
    }

    fn first(&self) -> *const u8 {
        self.data.as_ptr().wrapping_offset(self.origin).cast()
    }
}

fn plain_loop<A, B, Out: Element>(
    case: &Case,
    a: &Tensor<A>,
    b: &Tensor<B>,
    out: &Tensor<Out>,
    factors: [Exact; 2],
) -> Vec<Out> {
    let mut sums = vec![None; out.data.len()];
    let read = |value: Exact, conjugated: bool| if conjugated { value.conj() } else { value };
    for mut flat in 0..case.axes.iter().map(|axis| axis.0).product() {
        let mut at = [a.origin, b.origin, out.origin];
        for (axis, &(extent, _)) in case.axes.iter().enumerate() {
            let strides = [a.strides[axis], b.strides[axis], out.strides[axis]];
            (0..3).for_each(|tensor| at[tensor] += (flat % extent) as isize * strides[tensor]);
            flat /= extent;
        }
        let [i, j, k] = at.map(|offset| offset as usize);
        let left = if case.unary { 1.into() } else { read(a.exact[i], case.conjugated[0]) };
        *sums[k].get_or_insert(Exact::ZERO) += left * read(b.exact[j], case.conjugated[1]);
    }
    let update = |(sum, &old): (Option<Exact>, &Exact)| sum.map_or(old, |sum| factors[0] * sum + factors[1] * old);
    sums.into_iter().zip(&out.exact).map(update).map(Out::new).collect()
}

impl Case {
    fn tensors<A: Element, B: Element, Out: Element>(&self) -> (Tensor<A>, Tensor<B>, Tensor<Out>) {
        (Tensor::new(&self.axes, 0), Tensor::new(&self.axes, 1), Tensor::new(&self.axes, 2))
    }

    fn factors<T: Element>(&self) -> [Exact; 2] {
        [self.alpha, self.beta].map(|code| T::kept(Exact::new(code.into(), if code > 1 { -3 } else { 0 })))
    }

    fn step(&self, compute: Scalar, stored: [Scalar; 3], strides: [&[isize]; 3]) -> Step {
        let axes =
            self.axes.iter().enumerate().map(|(at, it)| Axis { extent: it.0, strides: strides.map(|it| it[at]) });
        let types = Types { compute, stored, conjugated: self.conjugated };
        if self.unary { Step::sum(types, axes) } else { Step::product(types, axes) }
    }

    /// Every form and packing, with the case's other settings.
    fn strategies(&self) -> impl Iterator<Item = einfold_cpu::Strategy> {
        let Self { fetches, streams, blocks, threads, .. } = *self;
        einfold_cpu::Strategy::all().flat_map(move |it| {
            let it = einfold_cpu::Strategy { fetches, blocks, threads, ..it };
            [it].into_iter().chain(streams.then_some(einfold_cpu::Strategy { streams, ..it }))
        })
    }

    /// The output after a run of a kernel for these tensors, which computes in `T`.
    fn run<T: Element, Out: Element>(&self, kernel: &Kernel, [a, b]: [*const u8; 2], out: &Tensor<Out>) -> Vec<Out> {
        #[derive(Clone, Copy)]
        #[repr(align(64))]
        struct Line(#[expect(dead_code, reason = "written through pointers")] [u8; SCRATCH_ALIGN]);

        let [alpha, beta] = self.factors::<T>().map(T::new);
        let update = Update::new(
            (self.alpha != 1).then_some((&raw const alpha).cast()),
            [Beta::Zero, Beta::One, Beta::By((&raw const beta).cast())][self.beta as usize],
        );
        // All ones is NaN, which shows any use of scratch memory that was not written first.
        let mut scratch = vec![Line([!0; SCRATCH_ALIGN]); kernel.scratch_bytes().div_ceil(SCRATCH_ALIGN)];
        let mut found = out.data.clone();
        // SAFETY: each tensor spans its strides, and the output's are those of a dense array with gaps.
        unsafe { kernel.run(a, b, found.as_mut_ptr().offset(out.origin).cast(), &update, scratch.as_mut_ptr().cast()) };
        found
    }
}

fn check<A: Element, B: Element, Out: Element, T: Element>(case: &Case) {
    let (a, b, out) = case.tensors::<A, B, Out>();
    let expected = plain_loop(case, &a, &b, &out, case.factors::<T>());
    let step = case.step(T::SCALAR, [A::SCALAR, B::SCALAR, Out::SCALAR], [&a.strides, &b.strides, &out.strides]);
    for isa in Isa::available() {
        let listed = shortlist(&step, isa, case.threads, &Work::GUESSES, 3);
        assert!(!listed.is_empty() && listed.iter().all(|(it, _)| it.applies(&step)));
        for strategy in case.strategies() {
            let Some(kernel) = Kernel::new(&step, strategy, isa) else { continue };
            let found = case.run::<T, Out>(&kernel, [a.first(), b.first()], &out);
            assert!(found == expected, "{strategy} on {isa} is wrong for {step:?}");
        }
        // Ever less scratch memory, down to the least that the step can do with.
        let rule = Rule { isa, ..Rule::new(case.threads) };
        let least = Kernel::by(&step, &Rule { scratch_bytes: 0, ..rule }).scratch_bytes();
        for scratch_bytes in [usize::MAX, least + 2000, least] {
            let kernel = Kernel::by(&step, &Rule { scratch_bytes, ..rule });
            assert!(kernel.scratch_bytes() <= scratch_bytes, "{kernel:?} passes {scratch_bytes} bytes for {step}");
            let found = case.run::<T, Out>(&kernel, [a.first(), b.first()], &out);
            assert!(found == expected, "{kernel:?} on {isa} is wrong for {step:?}");
        }
    }
}

/// How many kernels were asked to keep to an order, and how many did.
#[derive(Default)]
struct Kept {
    alike: [Cell<usize>; 2],
    relaid: [Cell<usize>; 2],
}

fn note(counts: &[Cell<usize>; 2], kept: bool) {
    counts[0].update(|it| it + 1);
    counts[1].update(|it| it + usize::from(kept));
}

impl Case {
    /// Each index's offsets in the three tensors, in a sequence that does not depend on their layouts.
    fn offsets(&self, origins: [isize; 3], strides: [&[isize]; 3]) -> Vec<[usize; 3]> {
        let mut all = vec![origins];
        for (axis, &(extent, _)) in self.axes.iter().enumerate() {
            let moved = |at: [isize; 3], index: usize| [0, 1, 2].map(|it| at[it] + index as isize * strides[it][axis]);
            all = (0..extent).flat_map(|index| all.iter().map(move |&at| moved(at, index))).collect();
        }
        all.into_iter().map(|at| at.map(|it| it as usize)).collect()
    }

    /// The step, and a way to get a kernel's bits for each index, on values that round and that depend only on the index.
    fn rounding<T: Element>(
        &self,
        value: fn(f32, f32) -> T,
        bits: fn(T) -> [u32; 2],
    ) -> (Step, impl Fn(&Kernel) -> Vec<[u32; 2]>) {
        let (mut a, mut b, mut out) = self.tensors::<T, T, T>();
        let mut offsets = self.offsets([a.origin, b.origin, out.origin], [&a.strides, &b.strides, &out.strides]);
        let fraction = |i: usize| (i.wrapping_mul(2_654_435_761) % 10_007) as f32 / 9973.0 - 0.5;
        for (index, at) in offsets.iter().enumerate() {
            for (tensor, data) in [&mut a.data, &mut b.data, &mut out.data].into_iter().enumerate() {
                data[at[tensor]] = value(fraction(3 * index + tensor), fraction(7 * index + tensor + 1));
            }
        }
        let mut seen = vec![false; out.data.len()];
        offsets.retain(|at| !std::mem::replace(&mut seen[at[2]], true));
        let step = self.step(T::SCALAR, [T::SCALAR; 3], [&a.strides, &b.strides, &out.strides]);
        let run = move |kernel: &Kernel| {
            let found = self.run::<T, T>(kernel, [a.first(), b.first()], &out);
            offsets.iter().map(|at| bits(found[at[2]])).collect()
        };
        (step, run)
    }
}

/// Compares one kernel with all that claim to keep its order, under the same layout and under another.
fn check_order<T: Element>(case: &Case, pick: usize, value: fn(f32, f32) -> T, bits: fn(T) -> [u32; 2], kept: &Kept) {
    let Blocks { depth, run_bytes, middle_bytes, .. } = case.blocks;
    let blocks = Blocks { depth: 3 * depth, run_bytes: 2 * run_bytes, middle_bytes: 2 * middle_bytes, ..case.blocks };
    let mut other = Case { blocks, fetches: !case.fetches, threads: pick % 3 + 1, ..case.clone() };
    for (axis, (_, tensors)) in other.axes.iter_mut().enumerate() {
        tensors[pick / 3 % 3].1 = (pick >> (8 + 4 * axis)) as u8 & 15;
    }
    let ((step, run), (relaid, run_relaid)) = (case.rounding(value, bits), other.rounding(value, bits));
    let applying: Vec<_> = case.strategies().filter(|it| it.applies(&step)).collect();
    for isa in Isa::available() {
        let first = Kernel::new(&step, applying[pick % applying.len()], isa).unwrap();
        let (expected, rule) = (run(&first), Rule::new(other.threads));
        let candidates = first.candidates(&rule, 4).into_iter().map(|it| first.alike(it.0).expect("it is a candidate"));
        for kernel in case.strategies().chain(other.strategies()).filter_map(|it| first.alike(it)).chain(candidates) {
            assert!(run(&kernel) == expected, "{kernel:?} is unlike {first:?} on {isa}");
            assert_eq!(kernel.order(), first.order());
        }
        for strategy in other.strategies().filter(|it| it.applies(&step) && it.form != Form::Dot) {
            if !first.order().is_along_lanes() {
                note(&kept.alike, first.alike(strategy).is_some());
            }
        }
        let by_rule = first.ordered_by(&relaid, &rule);
        note(&kept.relaid, by_rule.is_some());
        for kernel in other.strategies().filter_map(|it| first.ordered_like(&relaid, it)).chain(by_rule) {
            assert!(run_relaid(&kernel) == expected, "{kernel:?} for {relaid} is unlike {first:?} on {isa}");
        }
    }
}

fn runner(seed: u64, cases: u32) -> TestRunner {
    // The usual variables still change the seed and the count.
    let defaults = Config { cases, rng_seed: RngSeed::Fixed(seed), failure_persistence: None, ..Config::default() };
    TestRunner::new(proptest::test_runner::contextualize_config(defaults))
}

/// Tests of `a`, `b`, the output and the compute type.
macro_rules! matches_a_plain_loop {
    ($($(#[$gate:meta])? $name:ident: $($type:ty),*; seed $seed:literal, $cases:literal cases)*) => {$(
        $(#[$gate])?
        #[test]
        fn $name() {
            let holds = |case: Case| {
                check::<$($type),*>(&case);
                Ok(())
            };
            runner($seed, $cases).run(&cases(), holds).unwrap();
        }
    )*};
}

matches_a_plain_loop! {
    f32_matches_a_plain_loop: f32, f32, f32, f32; seed 1, 400 cases
    f64_matches_a_plain_loop: f64, f64, f64, f64; seed 2, 400 cases
    complex32_matches_a_plain_loop: Complex32, Complex32, Complex32, Complex32; seed 3, 400 cases
    complex64_matches_a_plain_loop: Complex64, Complex64, Complex64, Complex64; seed 4, 400 cases
    i32_matches_a_plain_loop: i32, i32, i32, i32; seed 5, 200 cases
    i64_matches_a_plain_loop: i64, i64, i64, i64; seed 6, 200 cases
    i32_computes_in_i64: i32, i64, i32, i64; seed 7, 100 cases
    reals_compute_in_f64: i32, f32, f32, f64; seed 8, 100 cases
    reals_meet_complex32: Complex32, f32, Complex32, Complex32; seed 9, 100 cases
    narrow_types_meet_complex64: f64, Complex32, Complex32, Complex64; seed 10, 100 cases
    reals_compute_in_complex64: i32, f32, Complex64, Complex64; seed 11, 100 cases
    #[cfg(feature = "half")] halves_round_once_to_f16: half::bf16, half::f16, half::f16, f32; seed 12, 200 cases
    #[cfg(feature = "half")] halves_round_once_to_bf16: f32, half::bf16, half::bf16, f32; seed 13, 200 cases
    #[cfg(feature = "half")] halves_meet_f32: half::f16, half::bf16, f32, f32; seed 18, 200 cases
    #[cfg(feature = "half")] halves_compute_in_f64: half::f16, half::bf16, half::f16, f64; seed 14, 100 cases
    #[cfg(feature = "half")] halves_compute_in_complex32: half::f16, half::bf16, Complex32, Complex32; seed 15, 50 cases
    #[cfg(feature = "half")] halves_compute_in_complex64: half::f16, half::bf16, Complex64, Complex64; seed 16, 50 cases
}

/// Under `MaxPlus` all terms are below zero, and under `MinPlus` above it, which shows a lane that was padded with it.
fn check_tropical<O: Enable<T>, T: Element>(
    case: &Case,
    offset: i64,
    plus: fn(i64, i64) -> i64,
    times: fn(i64, i64) -> i64,
) {
    let (case, (mut a, mut b, mut out)) =
        (Case { alpha: 1, beta: case.beta % 2, conjugated: [false; 2], ..case.clone() }, case.tensors::<T, T, T>());
    for (tensor, spread) in [(&mut a, 5), (&mut b, 31), (&mut out, 1)] {
        // Some elements stand out, since a long sum of few values would always reach their extreme.
        let vary = |(index, value): (usize, &mut Exact)| {
            *value += offset + offset.signum() * (index * 7919 % (spread * 97)) as i64
        };
        tensor.exact.iter_mut().enumerate().for_each(vary);
        tensor.data = tensor.exact.iter().map(|&it| T::new(it)).collect();
    }
    let mut sums = vec![None; out.data.len()];
    for [i, j, k] in case.offsets([a.origin, b.origin, out.origin], [&a.strides, &b.strides, &out.strides]) {
        let term = if case.unary { b.exact[j].re } else { times(a.exact[i].re, b.exact[j].re) };
        sums[k] = Some(sums[k].or((case.beta == 1).then_some(out.exact[k].re)).map_or(term, |sum| plus(sum, term)));
    }
    let expected: Vec<_> =
        sums.iter().zip(&out.exact).map(|(sum, &old)| T::new(sum.map_or(old, Exact::from))).collect();
    O::enable();
    let step = case.step(T::SCALAR, [T::SCALAR; 3], [&a.strides, &b.strides, &out.strides]).over(O::SEMIRING);
    for isa in Isa::available() {
        let by_rule = Kernel::by(&step, &Rule { isa, ..Rule::new(case.threads) });
        let candidates =
            Vec::from_iter(by_rule.candidates(&Rule::new(1), 3).into_iter().filter_map(|it| by_rule.alike(it.0)));
        for kernel in case.strategies().filter_map(|it| Kernel::new(&step, it, isa)).chain(candidates).chain([by_rule])
        {
            assert!(
                case.run::<T, T>(&kernel, [a.first(), b.first()], &out) == expected,
                "{kernel:?} on {isa} is wrong for {step}"
            );
        }
    }
}

#[test]
fn tropical_semirings_match_a_plain_loop() {
    let holds = |case: Case| {
        check_tropical::<MaxPlus, f32>(&case, -4, i64::max, |a, b| a + b);
        check_tropical::<MinPlus, f64>(&case, 4, i64::min, |a, b| a + b);
        check_tropical::<MaxPlus, i64>(&case, -4, i64::max, |a, b| a + b);
        check_tropical::<MaxTimes, f32>(&case, 4, i64::max, |a, b| a * b);
        Ok(())
    };
    runner(22, 150).run(&cases(), holds).unwrap();
}

#[test]
fn kernels_in_one_order_give_the_same_bits() {
    let kept = Kept::default();
    let holds = |(case, pick): (Case, usize)| {
        check_order::<f32>(&case, pick, |re, _| re, |it| [it.to_bits(), 0], &kept);
        check_order(&case, pick, Complex32::new, |it| [it.re.to_bits(), it.im.to_bits()], &kept);
        Ok(())
    };
    runner(19, 300).run(&(cases(), any::<usize>()), holds).unwrap();
    for [asked, done] in [kept.alike, kept.relaid].map(|it| it.map(Cell::into_inner)) {
        assert!(asked > 0 && 100 * done >= 95 * asked, "only {done} of {asked} keep the order");
    }
}

#[test]
fn a_kernel_is_small_whatever_the_extents() {
    let extent = prop_oneof![2..9_usize, 9..140_usize, 140..100_000_usize];
    let tensor = (prop::bool::weighted(0.65), any::<u8>(), select([[1; 12].as_slice(), &[-1, 2]].concat()));
    let axes = prop::collection::vec((extent, [tensor.clone(), tensor.clone(), tensor]), 1..=7);
    let holds = |(mut axes, case): (Vec<AxisCase>, Case)| {
        while axes.iter().map(|axis| axis.0 as f64).product::<f64>() > 1e12 {
            axes.pop();
        }
        let case = Case { axes, blocks: Blocks::default(), ..case };
        let strides = [0, 1, 2].map(|tensor| layout(&case.axes, tensor).0);
        let step = case.step(Scalar::F32, [Scalar::F32; 3], [&strides[0], &strides[1], &strides[2]]);
        let any = case.strategies().filter_map(|it| Kernel::new(&step, it, Isa::best()));
        for kernel in any.chain([Kernel::by_rule(&step, case.threads)]) {
            assert!(kernel.table_bytes() < 96 << 10, "{kernel:?} takes {} bytes for {step}", kernel.table_bytes());
        }
        assert_eq!(step.to_string().parse::<Step>().unwrap().to_string(), step.to_string());
        assert!(einfold_cpu::estimate(&step).is_normal());
        Ok(())
    };
    runner(20, 500).run(&(axes, cases()), holds).unwrap();

    // `bcda,db->ac` on [2, 88, 2222, 2] and [2222, 2].
    let axes = [(2, [391_072, 1, 0]), (88, [4444, 0, 1]), (2222, [2, 2, 0]), (2, [1, 0, 88])];
    let step = Step::product(Scalar::F64, axes.map(|(extent, strides)| Axis { extent, strides }));
    let kernels = einfold_cpu::Strategy::all().filter_map(|it| Kernel::new(&step, it, Isa::best()));
    assert!(kernels.map(|it| it.table_bytes()).max().unwrap() < 24 << 10);
}

#[test]
fn a_text_that_is_no_step_is_refused() {
    let huge = "F32=F32 in F32 99999999999:0,4,4 99999999999:0,4,0";
    for text in ["", "F32=F32*F32", "F32=F64*F32 in F32", "F32=F32 in F32 0:0,4,4", "F32=F32 in F32 2:0,3,4", huge] {
        assert!(text.parse::<Step>().is_err(), "{text}");
    }
}

#[test]
fn a_strategy_is_found_by_its_name() {
    let blocks = Blocks { depth: 64, run_bytes: 1024, ..Blocks::default() };
    for usual in einfold_cpu::Strategy::all() {
        for strategy in [usual, einfold_cpu::Strategy { fetches: true, streams: true, blocks, ..usual }] {
            assert_eq!(einfold_cpu::Strategy::named(&strategy.to_string()), Some(strategy));
        }
    }
    for unknown in ["", "inner", "outer/pack", "outer/depth-0", "outer/run-77"] {
        assert_eq!(einfold_cpu::Strategy::named(unknown), None);
    }
}

#[test]
fn threaded_kernels_run_inside_a_parallel_iterator() {
    let pool = rayon::ThreadPoolBuilder::new().num_threads(4).build().unwrap();
    let holds = |cases: Vec<Case>| {
        pool.install(|| {
            cases.into_par_iter().for_each(|case| check::<f64, f64, f64, f64>(&Case { threads: 4, ..case }))
        });
        Ok(())
    };
    runner(17, 20).run(&prop::collection::vec(cases(), 6), holds).unwrap();
}

#[test]
fn a_pool_of_64_gives_the_plain_loops_results() {
    let pool = rayon::ThreadPoolBuilder::new().num_threads(64).build().unwrap();
    let holds = |case: Case| {
        pool.install(|| check::<f32, f32, f32, f32>(&Case { threads: 64, ..case }));
        Ok(())
    };
    runner(21, 12).run(&cases(), holds).unwrap();
}
