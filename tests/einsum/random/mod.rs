//! Random equations, layouts, types, plans and updates against the plain loop. All sums are exact, so any difference is
//! a fault.

mod case;
mod tensor;

use std::sync::LazyLock;

use einfold::{Compute, Context, Equation, Error, Plan, PlanBuilder, RoundsFrom, Widens};
use ndarray::ArrayD;
use num_complex::{Complex32, Complex64};
use proptest::prelude::*;
use rayon::{ThreadPool, ThreadPoolBuilder};

use crate::reference::{in_turn, seeded};
use case::{Case, Family};
use tensor::{Exact, Layout, Number, Spacing, Tensor, exact};

const SMALL: Family = Family {
    operands: 1..=7,
    rank: 0..=4,
    extents: &[0, 1, 1, 2, 2, 2, 2, 3, 3, 3, 3, 4, 4, 5, 5, 7, 8, 8, 9, 16, 17, 17, 33, 40],
    labels: 6,
    drift: 0,
    terms: 3e3,
};

/// It reaches the kernels' blocks and threads, and chunks.
const LARGE: Family = Family {
    operands: 1..=4,
    rank: 2..=4,
    extents: &[1, 2, 3, 5, 6, 16, 31, 64, 65, 127, 257, 513, 1025, 4099, 20_011, 70_001],
    labels: 4,
    terms: 5e5,
    ..SMALL
};

/// All operands are likely to have one long label, so that intermediates are large beside the work on them.
const BATCHED: Family = Family { operands: 3..=4, extents: &[2, 3, 5, 4099, 70_001], labels: 3, terms: 4e5, ..LARGE };

const HIGH_RANK: Family =
    Family { operands: 1..=4, rank: 4..=64, extents: &[1, 1, 2, 2, 2, 3], labels: 64, drift: 0, terms: 2e4 };

/// Labels join neighbours only, so that subtrees can run side by side.
const LONG: Family =
    Family { operands: 4..=24, rank: 2..=4, extents: &[2, 3, 9, 24, 33, 48], labels: 3, drift: 1, terms: 6e4 };

proptest! {
    #![proptest_config(seeded(3, 400))]

    #[test]
    fn small_contractions_match_the_plain_loop(case in SMALL.cases()) {
        check(&case);
    }
}

proptest! {
    #![proptest_config(seeded(4, 8))]

    #[test]
    fn large_extents_match_the_plain_loop(case in prop_oneof![LARGE.cases(), BATCHED.cases()]) {
        check(&case);
    }

    #[test]
    fn high_ranks_match_the_plain_loop(case in HIGH_RANK.cases()) {
        check(&case);
    }

    #[test]
    fn long_networks_match_the_plain_loop(case in LONG.cases()) {
        check(&case);
    }

    #[test]
    #[ignore = "takes 16 GiB of address space for each tensor"]
    fn strides_beyond_32_bits_match_the_plain_loop(mut case in Family { terms: 5e4, ..LARGE }.cases()) {
        for axes in case.inputs.iter_mut().map(|input| &mut input.axes).chain([&mut case.output]) {
            axes.iter_mut().max_by_key(|axis| axis.place).into_iter().for_each(|axis| axis.spacing = Spacing::Far);
        }
        check(&case);
    }
}

/// For the types of alternate operands, of the output and of the arithmetic.
const TYPES: &[fn(&Case)] = &[
    check_in::<f32, f32, f32, f32>,
    check_in::<f64, f64, f64, f64>,
    check_in::<Complex32, Complex32, Complex32, Complex32>,
    check_in::<Complex64, Complex64, Complex64, Complex64>,
    check_in::<i32, i32, i32, i32>,
    check_in::<i32, i64, i64, i64>,
    check_in::<f32, i32, f32, f64>,
    check_in::<f32, Complex32, Complex32, Complex32>,
    check_in::<Complex32, f64, Complex32, Complex64>,
    #[cfg(feature = "half")]
    check_in::<einfold::half::bf16, einfold::half::f16, einfold::half::f16, f32>,
    #[cfg(feature = "half")]
    check_in::<einfold::half::f16, f32, einfold::half::bf16, f32>,
];

fn check(case: &Case) {
    static POOL: LazyLock<ThreadPool> = LazyLock::new(|| ThreadPoolBuilder::new().num_threads(5).build().unwrap());
    POOL.install(|| case.types.get(TYPES)(case));
}

/// All of a check that does not depend on the types' code.
struct Job {
    plan: Plan,
    layouts: Vec<Layout>,
    values: Vec<ArrayD<Exact>>,
    output: Layout,
    expected: ArrayD<Exact>,
}

impl Job {
    fn new(case: &Case, kept: [fn(Exact) -> Exact; 2], element: fn(PlanBuilder<'_>) -> PlanBuilder<'_>) -> Self {
        let (equation, shapes) = (case.equation(), case.shapes());
        let layouts: Vec<_> =
            case.inputs.iter().zip(&shapes).map(|(input, shape)| Layout::new(&input.axes, shape, false)).collect();
        let values: Vec<_> = (0..)
            .zip(&layouts)
            .map(|(index, it)| it.values(index).mapv(kept[usize::from(is_b(case, index))]))
            .collect();
        let (expected, equation) = (in_turn(&equation, &values), equation.parse::<Equation>().unwrap());
        let plan = plan(case, element(Plan::builder(&equation, &shapes)));
        assert_eq!(plan.output_shape(), expected.shape());
        Self { plan, layouts, values, output: Layout::new(&case.output, expected.shape(), true), expected }
    }
}

/// Whether an operand has the second of the two types. Only tuples can mix them.
fn is_b(case: &Case, operand: usize) -> bool {
    operand == 1 && case.inputs.len() <= 3
}

/// The case's own path and slices, unless they are far dearer than the search's, under its memory limit.
fn plan(case: &Case, searched: PlanBuilder<'_>) -> Plan {
    let searched = if case.planning.scaled { searched.scaled() } else { searched }.max_overhead(8.0);
    let mut builder = searched.clone().sliced(case.sliced());
    if let Some(path) = case.path() {
        builder = builder.path(&path);
    }
    let mut plan = builder.clone().build().unwrap();
    if plan.slices() > 5000 || plan.products().is_some_and(|products| products > 1 << 24) {
        (plan, builder) = (searched.clone().build().unwrap(), searched);
    }
    let Some(sixteenths) = case.planning.sixteenths else { return plan };
    match builder.clone().memory_limit(plan.peak_bytes().unwrap() * sixteenths / 16).build() {
        Err(Error::LimitTooLow { needed: Some(needed), .. }) => builder.memory_limit(needed as usize).build().unwrap(),
        plan => plan.unwrap(),
    }
}

fn check_in<A, B, Out, C>(case: &Case)
where
    A: Number + Widens<C>,
    B: Number + Widens<C>,
    Out: Number + RoundsFrom<C>,
    C: Number + Compute,
{
    if case.bits() > C::EXACT_BITS {
        return if case.bits() > f64::EXACT_BITS { TYPES[5](case) } else { TYPES[3](case) };
    }
    let job = Job::new(case, [A::kept, B::kept], |builder| builder.element::<C>());
    let (plan, context) = (&job.plan, Context::with_threads(case.threads));
    let calls = parts(case, plan).map(|part| part.map(|it| plan.part(it).unwrap().in_context(&context)));
    let call = plan.call().in_context(&context).mixed::<Out, C>();

    macro_rules! with {
        ($tensors:expr, |$operands:ident| $call:expr) => {{
            let (a, b): &(Vec<Tensor<'_, A>>, Option<Tensor<'_, B>>) = &$tensors;
            match (&a[..], b) {
                ([first], Some(second)) => {
                    let $operands = (first, second);
                    $call
                }
                ([first, third], Some(second)) => {
                    let $operands = (first, second, third);
                    $call
                }
                ($operands, _) => $call,
            }
            .unwrap()
        }};
    }

    let tensors = job.tensors(case, |_| 0);
    let result = with!(tensors, |operands| call.eval(operands));
    assert!(result.is_standard_layout() && result.shape() == job.expected.shape());
    assert_same(result.as_slice().unwrap(), &job.expected, "eval", plan);

    let choices = [exact(0, 0), exact(1, 0), exact(-2, 0), exact(2, -1)];
    let [alpha, beta] = case.factors.map(|factor| C::kept(*factor.get(&choices)));
    let old = job.output.values(99).mapv(Out::kept);
    let mut out =
        if beta == choices[0] { Tensor::blank(&job.output) } else { Tensor::new(&job.output, &old, false, 0) };
    // A second part would add to a rounded output.
    let calls = match calls {
        [Some(first), Some(second)] if Out::EXACT_BITS >= C::EXACT_BITS => {
            vec![(first.mixed(), beta), (second.mixed(), choices[1])]
        }
        _ => vec![(call, beta)],
    };
    for (call, beta) in &calls {
        with!(tensors, |operands| call.accumulate(C::new(alpha, 0), operands, C::new(*beta, 0), &mut out));
    }
    let expected = job.expected.mapv(|it| alpha * it) + old.mapv(|it| beta * it);
    assert_same::<Out>(&out.into_elements(), &expected, "accumulate", plan);

    if case.planning.scaled {
        let power = |operand: usize| {
            let [low, high] = if is_b(case, operand) { B::POWERS } else { A::POWERS };
            // A scaled copy might not fit in a limit.
            *case.inputs[operand].power.get(&[0, 0, low, low / 3, high / 2, high])
                * i32::from(plan.memory_limit().is_none())
        };
        let total: i32 = (0..case.inputs.len()).map(power).sum();
        let scaled = with!(job.tensors(case, power), |operands| call.eval_scaled(operands));
        assert_same(scaled.into_mantissa_for(total.into()).as_slice().unwrap(), &job.expected, "eval_scaled", plan);
    }
    let peak = context.scratch_bytes() + size_of_val(result.as_slice().unwrap());
    assert!(plan.memory_limit().is_none_or(|limit| peak <= limit), "{peak} bytes for {plan}");
}

impl Job {
    fn tensors<A: Number, B: Number>(
        &self,
        case: &Case,
        power: impl Fn(usize) -> i32,
    ) -> (Vec<Tensor<'_, A>>, Option<Tensor<'_, B>>) {
        let (mut a, mut b) = (Vec::new(), None);
        for (index, (layout, values)) in self.layouts.iter().zip(&self.values).enumerate() {
            let (conjugated, power) = (case.inputs[index].conjugated, power(index));
            if is_b(case, index) {
                b = Some(Tensor::new(layout, values, conjugated, power));
            } else {
                a.push(Tensor::new(layout, values, conjugated, power));
            }
        }
        (a, b)
    }
}

fn parts(case: &Case, plan: &Plan) -> [Option<std::ops::Range<u64>>; 2] {
    let cut = case.planning.cut.index(plan.slices() as usize) as u64;
    [0..cut, cut..plan.slices()].map(|range| (!range.is_empty()).then_some(range))
}

fn assert_same<T: Number>(found: &[T], expected: &ArrayD<Exact>, method: &str, plan: &Plan) {
    let wrong = found.iter().zip(expected).enumerate().find(|&(_, (&found, &expected))| found != T::new(expected, 0));
    assert!(wrong.is_none(), "`{method}` in {} gives {wrong:?} for {plan}", std::any::type_name::<T>());
}
