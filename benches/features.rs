//! Each feature through each interface, beside the plain call: on a small and a large chain, and a batch of narrow products.

mod common;

use std::hint::black_box;

use criterion::{Criterion, SamplingMode, criterion_group, criterion_main};
use einfold::half::bf16;
use einfold::num_complex::Complex32;
use einfold::semiring::{LogSumExp, MaxPlus};
use einfold::{Formula, bind, conj, einsum, formula};
use ndarray::{Array, Array2, Array3, Dimension, IntoDimension};

const EQUATION: &str = "nij,jk,nkl->nil";
const STATEMENT: &str = "y[n,i,l] = a[n,i,j]*w[j,k]*b[n,k,l];";

/// The extents of `n`, `i`, `j`, `k` and `l`.
const SIZES: [(&str, [usize; 5]); 3] =
    [("small", [3, 7, 5, 6, 9]), ("large", [23, 310, 70, 90, 530]), ("narrow", [90_000, 2, 3, 3, 4])];

fn noise<D: Dimension>(shape: impl IntoDimension<Dim = D>) -> Array<f32, D> {
    let mut index = 0..;
    Array::from_shape_simple_fn(shape.into_dimension(), || f32::from(common::value(index.next().unwrap(), 0)) / 4.0)
}

fn features(criterion: &mut Criterion) {
    for (name, [n, i, j, k, l]) in SIZES {
        let mut group = criterion.benchmark_group(name);
        group.sampling_mode(SamplingMode::Flat).sample_size(10);
        macro_rules! time {
            ($($name:literal: $call:expr;)*) => { $(group.bench_function($name, |it| it.iter(|| black_box($call).unwrap()));)* };
        }
        let (a, w, b): (Array3<f32>, Array2<f32>, Array3<f32>) = (noise((n, i, j)), noise((j, k)), noise((n, k, l)));
        let (mut y, cotangent) = (noise((n, i, l)), noise((n, i, l)));
        let (chain, x) = (einsum!("nij,jk,nkl->nil"), (&a, &w, &b));
        let views = [a.view().into_dyn(), w.view().into_dyn(), b.view().into_dyn()];
        let (plan, formula) =
            (chain.plan(&[a.shape(), w.shape(), b.shape()]).unwrap(), STATEMENT.parse::<Formula>().unwrap());
        let (bound, mut gradients) = (bind(&w), views.clone().map(|it| it.to_owned()));
        time! {
            "eval_into": chain.eval_into(x, &mut y);
            "eval": chain.eval(x);
            "accumulate": chain.accumulate(0.5, x, 0.5, &mut y);
            "Plan": plan.eval_into(&views, &mut y);
            "function": einfold::einsum(EQUATION, &views);
            "formula!": formula! { y[n,i,l] = a[n,i,j]*w[j,k]*b[n,k,l]; };
            "Formula": formula.call::<f32>().input("a", &a).input("w", &w).input("b", &b).output("y", &mut y).run();
            "bound": chain.eval_into((&a, &bound, &b), &mut y);
            "scaled": plan.eval_scaled(&views);
            "max-plus": chain.over(MaxPlus).eval_into(x, &mut y);
            "log-sum-exp": chain.over(LogSumExp).eval_into(x, &mut y);
            "gradients": chain.vjp(x).and_then(|(_, pullback)| pullback.gradients(&cotangent));
            "gradients_into": plan.vjp(&views).and_then(|(_, pullback)| pullback.gradients_into(&cotangent, &mut gradients));
            "formula's gradients": formula! { #![vjp] let y[n,i,l] = a[n,i,j]*w[j,k]*b[n,k,l]; y }
                .and_then(|(_, pullback)| pullback.gradients((&cotangent,)));
            "max-plus gradients": chain.over(MaxPlus).vjp(x).and_then(|(_, pullback)| pullback.gradients(&cotangent));
            "log-sum-exp gradients": chain.over(LogSumExp).vjp(x).and_then(|(_, pullback)| pullback.gradients(&cotangent));
        }

        let (halves, mut of_halves) =
            ((a.mapv(bf16::from_f32), w.mapv(bf16::from_f32), b.mapv(bf16::from_f32)), y.mapv(bf16::from_f32));
        let (complex, mut of_complex) =
            ((a.mapv(Complex32::from), w.mapv(Complex32::from), b.mapv(Complex32::from)), y.mapv(Complex32::from));
        time! {
            "bf16": chain.eval_into(&halves, &mut of_halves);
            "mixed": chain.mixed::<f32, f32>().eval_into((&a, &halves.1, &b), &mut y);
            "complex": chain.eval_into((conj(&complex.0), &complex.1, &complex.2), &mut of_complex);
        }
    }
}

criterion_group! { name = benches; config = common::quick(); targets = features }
criterion_main!(benches);
