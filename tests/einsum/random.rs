//! Random equations, layouts and updates against the plain loop.

use std::fmt::Debug;

use einfold::{Context, Element, Equation, Plan, conj_if, einsum};
use ndarray::{ArrayD, Axis, IxDyn, LinalgScalar, Slice};
use num_complex::{Complex32, Complex64};
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed};
use rayon::prelude::*;

use crate::reference::{operands, plain_loop, views, whole_complex, with_threads};

/// For each axis: its label, whether it broadcasts, its place in memory, and its step there.
type Axes = Vec<(usize, bool, u8, isize)>;

#[derive(Clone, Debug)]
struct Case {
    extents: Vec<usize>,
    inputs: Vec<(Axes, bool)>,
    output: Axes,
}

fn cases() -> impl Strategy<Value = Case> {
    let extents = prop::collection::vec(select(vec![0, 1, 2, 2, 2, 3, 3, 3, 4, 4, 5, 5, 7, 8, 8, 9, 17, 17, 40]), 5);
    let axes = || {
        prop::collection::vec(
            (0..5_usize, prop::bool::weighted(0.05), any::<u8>(), select(vec![1, 1, 1, 1, -1, 2])),
            0..=4,
        )
    };
    let case = (extents, prop::collection::vec((axes(), any::<bool>()), 1..=5), axes()).prop_map(
        |(extents, inputs, mut output)| {
            output.retain(|axis| inputs.iter().any(|(axes, _)| axes.iter().any(|other| other.0 == axis.0)));
            output.sort_by_key(|axis| axis.0);
            output.dedup_by_key(|axis| axis.0);
            output.sort_by_key(|axis| axis.2 % 7);
            Case { extents, inputs, output }
        },
    );
    case.prop_filter("small", |case| case.extents.iter().map(|&extent| extent.max(1)).product::<usize>() < 6000)
}

/// The same values, stored as the axes say, with `filler` in the gaps.
fn stored<T: Copy>(values: &ArrayD<T>, axes: &Axes, filler: T) -> ArrayD<T> {
    let mut order: Vec<_> = (0..axes.len()).collect();
    order.sort_by_key(|&axis| axes[axis].2);
    let padded: Vec<_> = order.iter().map(|&axis| values.shape()[axis] * axes[axis].3.unsigned_abs()).collect();
    let inverse: Vec<_> = (0..axes.len()).map(|axis| order.iter().position(|&it| it == axis).unwrap()).collect();
    let mut array = ArrayD::from_elem(padded, filler).permuted_axes(IxDyn(&inverse));
    (0..axes.len()).for_each(|axis| array.slice_axis_inplace(Axis(axis), Slice::new(0, None, axes[axis].3)));
    array.assign(values);
    array
}

fn check<T: Element + LinalgScalar + Debug>(case: &Case, number: fn(Complex64) -> T) {
    let term = |axes: &Axes| axes.iter().map(|axis| char::from(b'a' + axis.0 as u8)).collect::<String>();
    let terms: Vec<_> = case.inputs.iter().map(|(axes, _)| term(axes)).collect();
    let equation = format!("{}->{}", terms.join(","), term(&case.output));
    let (mut read, mut given) = (Vec::new(), Vec::new());
    for (seed, (axes, conjugated)) in case.inputs.iter().enumerate() {
        let broadcasts = |label| axes.iter().any(|axis| axis.0 == label && axis.1);
        let values = whole_complex(
            &axes.iter().map(|it| if broadcasts(it.0) { 1 } else { case.extents[it.0] }).collect::<Vec<_>>(),
            seed,
        );
        read.push(values.mapv(|z| number(if *conjugated { z.conj() } else { z })));
        given.push(conj_if(*conjugated, stored(&values.mapv(number), axes, number(99.0.into()))));
    }
    let expected = plain_loop(&equation, &views(&read));

    let result = einsum(&equation, &given).unwrap();
    assert!(result == expected && result.is_standard_layout(), "{equation}");

    let plan = Plan::new(&equation.parse().unwrap(), &read.iter().map(ArrayD::shape).collect::<Vec<_>>()).unwrap();
    let mut out = stored(&expected.mapv(|_| number(f64::NAN.into())), &case.output, T::zero());
    plan.eval_into(&given, &mut out).unwrap();
    assert_eq!(out, expected, "{equation}");

    let [alpha, beta] = [Complex64::new(2.0, 1.0), Complex64::new(-1.0, 2.0)].map(number);
    plan.accumulate(alpha, &given, beta, &mut out).unwrap();
    assert_eq!(out, expected.mapv(|value| alpha * value + beta * value), "{equation}");
}

proptest! {
    #![proptest_config(Config { cases: 250, rng_seed: RngSeed::Fixed(3), failure_persistence: None, ..Config::default() })]

    #[test]
    fn reals_match_the_plain_loop(case in cases()) {
        check(&case, |z| z.re as f32);
        check(&case, |z| z.re);
    }

    #[test]
    fn complex_numbers_match_the_plain_loop(case in cases()) {
        check(&case, |z| Complex32::new(z.re as f32, z.im as f32));
        check(&case, |z| z);
    }

    #[test]
    fn integers_match_the_plain_loop(case in cases()) {
        check(&case, |z| z.re as i32);
        check(&case, |z| z.re as i64);
    }
}

/// Each has an intermediate far larger than a chunk's, and a last chunk that is shorter than the others.
#[test]
fn chunks_give_what_the_steps_give_one_by_one() {
    let cases: [(_, &[&[usize]], _); 3] = [
        ("eab,ebc,ecd->ead", &[&[70_001, 3, 3], &[70_001, 3, 3], &[70_001, 3, 4]], ["eab,ebc->eac", "eac,ecd->ead"]),
        ("ei,ijx,ej->xe", &[&[50_003, 6], &[6, 7, 2], &[50_003, 7]], ["ei,ijx->ejx", "ejx,ej->xe"]),
        ("eip,ijq,ejk->ek", &[&[40_009, 9, 2], &[9, 9, 3], &[40_009, 9, 2]], ["eip,ijq->ej", "ej,ejk->ek"]),
    ];
    for (equation, shapes, [first, second]) in cases {
        let x = operands(shapes);
        let expected = einsum(second, (einsum(first, (&x[0], &x[1])).unwrap(), &x[2])).unwrap();
        let plan = Plan::new(&equation.parse().unwrap(), shapes).unwrap();
        for threads in [1, 3] {
            with_threads(threads, || {
                assert!(plan.to_string().contains("in chunks"), "{plan}");
                let context = Context::new();
                let mut out = plan.call().in_context(&context).eval(&x).unwrap();
                assert!(out == expected, "{equation}");
                assert!(context.scratch_bytes() < size_of::<f64>() * x[0].len(), "{plan}");
                plan.accumulate(3.0, &x, -1.0, &mut out).unwrap();
                assert!(out == &expected * 2.0, "{equation}");
            });
        }
    }
}

#[test]
fn threaded_calls_work_inside_a_parallel_iterator() {
    let context = Context::new();
    let check = |task: usize| {
        let x = operands(&[&[90 + task % 7, 80], &[80, 70], &[70, 100]]);
        let [a, b, c] = [0, 1, 2].map(|i| x[i].view().into_dimensionality::<ndarray::Ix2>().unwrap());
        let (chain, expected) = (einsum!("ab,bc,cd->ad"), a.dot(&b).dot(&c));
        assert!(chain.explain((a, b, c)).unwrap().contains("threads"));
        assert_eq!(chain.eval((a, b, c)).unwrap(), expected);
        assert_eq!(chain.in_context(&context).eval((a, b, c)).unwrap(), expected);
    };
    with_threads(4, || (0..32).into_par_iter().for_each(check));
}

#[test]
fn a_ring_of_many_tensors_is_the_trace_of_their_product() {
    let count = 30;
    let shapes: Vec<_> = (0..count).map(|i| [2 + i % 3, 2 + (i + 1) % count % 3]).collect();
    let matrices: Vec<_> =
        (0..count).map(|i| crate::reference::whole(&shapes[i], i).mapv(|it| it.signum() as i64)).collect();
    let product = matrices[1..].iter().fold(matrices[0].clone(), |x, y| plain_loop("ij,jk->ik", &[x.view(), y.view()]));
    let equation = Equation::from_labels(&(0..count).map(|i| [i, (i + 1) % count]).collect::<Vec<_>>(), &[]).unwrap();
    assert_eq!(Plan::new(&equation, &shapes).unwrap().eval(&matrices).unwrap(), plain_loop("ii->", &[product.view()]));
}
