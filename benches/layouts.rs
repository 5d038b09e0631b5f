//! Contractions of several kinds, through each interface and on each layout, and again with ten times the work.

#[expect(dead_code, reason = "these operands have any rank")]
mod common;

use criterion::{Criterion, criterion_group, criterion_main};
use einfold::{Einsum, Plan, einsum};
use ndarray::{ArrayD, ArrayViewD, Axis, ShapeBuilder, Slice};

/// In which 0 stands for the long label.
type Shapes = &'static [&'static [usize]];

/// A name, the equation twice, its shapes, and the long label's extent.
const KINDS: [(&str, Einsum, &str, Shapes, usize); 7] = [
    ("product", einsum!("ij,jk->ik").erase(), "ij,jk->ik", &[&[0, 150], &[150, 170]], 300),
    ("tiny batch", einsum!("nij,nj->ni").erase(), "nij,nj->ni", &[&[0, 5, 5], &[0, 5]], 40_000),
    ("transpose", einsum!("abc->cab").erase(), "abc->cab", &[&[0, 70, 90]], 200),
    ("high rank", einsum!("aebf,fce->cba").erase(), "aebf,fce->cba", &[&[0, 14, 22, 18], &[18, 20, 14]], 200),
    ("chunked", einsum!("eij,ai,bj->eab").erase(), "eij,ai,bj->eab", &[&[0, 9, 9], &[12, 9], &[12, 9]], 10_000),
    ("column sums", einsum!("ij->j").erase(), "ij->j", &[&[0, 90]], 20_000),
    ("covariance", einsum!("ni,n,nj->ij").erase(), "ni,n,nj->ij", &[&[0, 10], &[0], &[0, 12]], 50_000),
];

fn views<'a>(arrays: &'a [ArrayD<f64>], cut: impl Fn(&mut ArrayViewD<'a, f64>)) -> Vec<ArrayViewD<'a, f64>> {
    let mut views: Vec<_> = arrays.iter().map(|it| it.view()).collect();
    views.iter_mut().for_each(cut);
    views
}

fn kinds(criterion: &mut Criterion) {
    for (name, call, equation, shapes, long) in KINDS {
        let mut group = criterion.benchmark_group(name);
        // Operands with the long label so long, and the last axis changed.
        let operands = |long: usize, last: fn(usize) -> usize, column_major: bool| {
            let array = |shape: &&[usize]| {
                let mut shape: Vec<_> = shape.iter().map(|&it| if it == 0 { long } else { it }).collect();
                shape.last_mut().into_iter().for_each(|it| *it = last(*it));
                ArrayD::from_elem(shape.set_f(column_major), 0.5)
            };
            shapes.iter().map(array).collect::<Vec<_>>()
        };
        let last = |view: &ArrayViewD<'_, f64>| Axis(view.ndim() - 1);
        let slice = |slice: Slice| move |view: &mut ArrayViewD<'_, f64>| view.slice_axis_inplace(last(view), slice);
        let (plain, fortran) = (operands(long, |it| it, false), operands(long, |it| it, true));
        let (padded, doubled) = (operands(long, |it| it + 3, false), operands(long, |it| 2 * it, false));
        let larger = operands(10 * long, |it| it, false);
        for (layout, operands) in [
            ("eval_into", views(&plain, |_| ())),
            ("column-major", views(&fortran, |_| ())),
            ("sliced", views(&padded, slice(Slice::new(1, Some(-2), 1)))),
            ("every other", views(&doubled, slice(Slice::from(..).step_by(2)))),
            ("reversed", views(&plain, slice(Slice::from(..).step_by(-1)))),
            ("ten times", views(&larger, |_| ())),
        ] {
            let mut out = call.eval(&operands).unwrap();
            group.bench_function(layout, |it| it.iter(|| call.eval_into(&operands, &mut out)));
        }
        let mut out = call.eval(&plain).unwrap();
        let shapes: Vec<_> = plain.iter().map(ArrayD::shape).collect();
        let plan = Plan::new(&equation.parse().unwrap(), &shapes).unwrap();
        group.bench_function("eval", |it| it.iter(|| call.eval(&plain)));
        group.bench_function("accumulate", |it| it.iter(|| call.accumulate(2.0, &plain, 0.5, &mut out)));
        group.bench_function("Plan", |it| it.iter(|| plan.eval_into(&plain, &mut out)));
        group.bench_function("function", |it| it.iter(|| einfold::einsum(equation, &plain)));
    }
}

criterion_group!(name = benches; config = common::quick(); targets = kinds);
criterion_main!(benches);
