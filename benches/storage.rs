//! The same work in each element type and each family of operands.

mod common;

use std::hint::black_box;

use criterion::{Criterion, criterion_group, criterion_main};
use einfold::faer::Mat;
use einfold::half::{bf16, f16};
use einfold::nalgebra::DMatrix;
use einfold::{Element, conj, einsum, view, view_mut};
use ndarray::{Array1, Array2};
use num_complex::Complex64;

type Group<'a> = criterion::BenchmarkGroup<'a, criterion::measurement::WallTime>;

fn matrix<T>(n: usize, convert: impl Fn(i8) -> T) -> Array2<T> {
    Array2::from_shape_fn((n, n), |(i, j)| convert(common::value(i, j)))
}

/// Times `out = a · a`. A macro, because the call's bounds depend on the operands' types.
macro_rules! square {
    ($group:ident, $name:expr, $a:expr) => {{
        let a = $a;
        let mut out = a.clone();
        $group.bench_function($name, |it| {
            it.iter(|| einsum!("ij,jk->ik").eval_into(black_box((&a, &a)), black_box(&mut out)).unwrap())
        });
    }};
}

fn plain_loop<T: Element + Default>(
    group: &mut Group<'_>,
    name: &str,
    a: &Array2<T>,
    add_product: impl Fn(T, T, T) -> T,
) {
    let (n, a) = (a.nrows(), a.as_slice().unwrap());
    let mut out = a.to_vec();
    group.bench_function(name, |it| {
        it.iter(|| {
            for (out, row) in out.chunks_mut(n).zip(black_box(a).chunks(n)) {
                out.fill(T::default());
                for (&x, other) in row.iter().zip(a.chunks(n)) {
                    out.iter_mut().zip(other).for_each(|(sum, &y)| *sum = add_product(*sum, x, y));
                }
            }
        });
    });
}

fn elements(criterion: &mut Criterion) {
    for n in [8, 32, 512] {
        let mut group = criterion.benchmark_group(format!("elements {n}"));
        square!(group, "f32", matrix(n, f32::from));
        square!(group, "f16", matrix(n, f16::from));
        square!(group, "bf16", matrix(n, bf16::from));
        square!(group, "i32", matrix(n, i32::from));
        plain_loop(&mut group, "i32 plain loop", &matrix(n, i32::from), |sum, x, y| {
            sum.wrapping_add(x.wrapping_mul(y))
        });
        square!(group, "i64", matrix(n, i64::from));
        plain_loop(&mut group, "i64 plain loop", &matrix(n, i64::from), |sum, x, y| {
            sum.wrapping_add(x.wrapping_mul(y))
        });

        let (real, z) = (matrix(n, f64::from), matrix(n, |it| Complex64::new(it.into(), 1.0)));
        let (product, mut out) = (einsum!("ij,jk->ik"), z.clone());
        square!(group, "Complex64", z.clone());
        group.bench_function("conjugated", |it| it.iter(|| product.eval_into((conj(&z), conj(&z)), &mut out).unwrap()));
        let mixed = product.mixed::<Complex64, Complex64>();
        group.bench_function("f64 × Complex64", |it| it.iter(|| mixed.eval_into((&real, &z), &mut out).unwrap()));
        let (wide, mut wide_out) = (Array2::<f64>::ones((n, 2 * n)), Array2::ones((n, 2 * n)));
        group.bench_function("f64, twice as wide", |it| {
            it.iter(|| einsum!("ij,jk->ik").eval_into((&real, &wide), &mut wide_out).unwrap())
        });
    }
}

fn matrix_times_vector(criterion: &mut Criterion) {
    for n in [256, 4096] {
        let mut group = criterion.benchmark_group(format!("matrix × vector {n}"));
        let (x, mut y) = (Array1::<f32>::ones(n), Array1::<f32>::ones(n));
        let (wide, brain, half) = (matrix(n, f32::from), matrix(n, bf16::from), matrix(n, f16::from));
        let apply = einsum!("ij,j->i").mixed::<f32, f32>();
        group.bench_function("f32", |it| it.iter(|| apply.eval_into((&wide, &x), &mut y).unwrap()));
        group.bench_function("bf16", |it| it.iter(|| apply.eval_into((&brain, &x), &mut y).unwrap()));
        group.bench_function("f16", |it| it.iter(|| apply.eval_into((&half, &x), &mut y).unwrap()));
    }
}

fn families<const N: usize>(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group(format!("families {N}"));
    let value = |i, j| f64::from(common::value(i, j));
    square!(group, "ndarray", matrix(N, f64::from));
    square!(group, "nalgebra", DMatrix::from_fn(N, N, value));
    square!(group, "faer", Mat::from_fn(N, N, value));
    let rows: Vec<[f64; N]> = (0..N).map(|i| std::array::from_fn(|j| value(i, j))).collect();
    square!(group, "slice of arrays", rows.clone());
    square!(group, "nested arrays", Box::<[[f64; N]; N]>::try_from(rows.clone()).unwrap());
    let (data, mut out) = (rows.concat(), rows.concat());
    group.bench_function("slice with a shape", |it| {
        it.iter(|| {
            let a = view(black_box(&data), [N, N])?;
            einsum!("ij,jk->ik").eval_into((a, a), &mut view_mut(&mut out, [N, N])?)
        });
    });
}

criterion_group! {
    name = benches;
    config = common::quick();
    targets = elements, matrix_times_vector, families::<8>, families::<32>, families::<80>, families::<512>
}
criterion_main!(benches);
