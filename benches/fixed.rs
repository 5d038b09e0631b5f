//! Extents that the compiler knows, beside loops written by hand and nalgebra.

#![allow(clippy::needless_range_loop, reason = "these are the loops that people write")]

mod common;

use std::array::from_fn;
use std::hint::black_box;

use criterion::{Criterion, criterion_group, criterion_main};
use einfold::einsum;
use einfold::nalgebra::SMatrix;
use ndarray::Array3;

type Matrix<const N: usize> = [[f64; N]; N];
type Rank4 = [[Matrix<3>; 3]; 3];

fn matrix<const N: usize>() -> Matrix<N> {
    from_fn(|i| from_fn(|j| common::value(i, j).into()))
}

#[inline(always)]
fn by_hand<const N: usize>(a: &Matrix<N>, b: &Matrix<N>) -> Matrix<N> {
    let mut c = [[0.0; N]; N];
    for i in 0..N {
        for j in 0..N {
            for k in 0..N {
                c[i][k] += a[i][j] * b[j][k];
            }
        }
    }
    c
}

fn square<const N: usize>(criterion: &mut Criterion) {
    let (a, m) = (matrix::<N>(), SMatrix::<f64, N, N>::from(matrix::<N>()));
    let (a, m) = (|| black_box(&a), || black_box(&m));

    let mut group = criterion.benchmark_group(format!("product {N}"));
    group.bench_function("einsum on arrays", |it| it.iter(|| einsum!("ij,jk->ik", a(), a())));
    group.bench_function("einsum on nalgebra", |it| it.iter(|| einsum!("ij,jk->ik", m(), m())));
    group.bench_function("hand loop", |it| it.iter(|| by_hand(a(), a())));
    group.bench_function("nalgebra", |it| it.iter(|| m() * m()));
    group.finish();

    let mut group = criterion.benchmark_group(format!("sandwich {N}"));
    group.bench_function("einsum on arrays", |it| it.iter(|| einsum!("ij,jk,lk->il", a(), a(), a())));
    group.bench_function("nalgebra", |it| it.iter(|| m() * m() * m().transpose()));
    group.bench_function("plain loop", |it| {
        it.iter(|| {
            let (a, b, c) = (a(), a(), a());
            let entry = |i: usize, l: usize| (0..N * N).map(|jk| a[i][jk / N] * b[jk / N][jk % N] * c[l][jk % N]).sum();
            from_fn(|i| from_fn(|l| entry(i, l))) as Matrix<N>
        });
    });
}

fn rank4(entry: impl Fn([usize; 4]) -> f64) -> Rank4 {
    from_fn(|i| from_fn(|j| from_fn(|k| from_fn(|l| entry([i, j, k, l])))))
}

/// Rotates the last axis and moves it to the front.
#[inline(always)]
fn turn(r: &Matrix<3>, c: &Rank4) -> Rank4 {
    let mut out = [[[[0.0; 3]; 3]; 3]; 3];
    for l in 0..3 {
        for i in 0..3 {
            for j in 0..3 {
                for k in 0..3 {
                    out[l][i][j][k] = r[l][0] * c[i][j][k][0] + r[l][1] * c[i][j][k][1] + r[l][2] * c[i][j][k][2];
                }
            }
        }
    }
    out
}

fn rotation(criterion: &mut Criterion) {
    let (r, c) = (matrix::<3>(), rank4(|[i, j, k, l]| common::value(i + k, j + l).into()));
    let (m, flat) = (SMatrix::<f64, 3, 3>::from(r), SMatrix::<f64, 3, 27>::from_fn(|i, j| common::value(i, j).into()));
    let (r, c) = (|| black_box(&r), || black_box(&c));
    let mut group = criterion.benchmark_group("rotation");
    group.bench_function("einsum on arrays", |it| {
        it.iter(|| einsum!("ia,jb,kc,ld,abcd->ijkl", r(), r(), r(), r(), c(); i = 3, j = 3, k = 3, l = 3, a = 3, b = 3, c = 3, d = 3));
    });
    group.bench_function("hand loop, one axis at a time", |it| {
        it.iter(|| turn(r(), &turn(r(), &turn(r(), &turn(r(), c())))))
    });
    group.bench_function("nalgebra, one axis at a time", |it| {
        let turn = |c: SMatrix<f64, 3, 27>| {
            SMatrix::<f64, 3, 27>::from_column_slice((black_box(&m) * c).transpose().as_slice())
        };
        it.iter(|| turn(turn(turn(turn(*black_box(&flat))))));
    });
    group.bench_function("plain loop", |it| {
        it.iter(|| {
            let (r, c) = (r(), c());
            let term = |[i, j, k, l]: [usize; 4], [a, b, e, d]: [usize; 4]| {
                r[i][a] * r[j][b] * r[k][e] * r[l][d] * c[a][b][e][d]
            };
            rank4(|out| (0..81).map(|n| term(out, [n / 27, n / 9 % 3, n / 3 % 3, n % 3])).sum())
        });
    });
}

fn batch<const N: usize>(criterion: &mut Criterion) {
    for count in [100, 100_000] {
        let mut group = criterion.benchmark_group(format!("{count} products of {N}"));
        let (a, mut out) = (vec![matrix::<N>(); count], vec![matrix::<N>(); count]);
        let (array, mut array_out) = (Array3::from(a.clone()), Array3::from(a.clone()));
        let product = einsum!("eij,ejk->eik");
        group.bench_function("einsum on a slice", |it| {
            it.iter(|| product.eval_into(black_box((&a, &a)), &mut out).unwrap())
        });
        group.bench_function("einsum on ndarray", |it| {
            it.iter(|| product.eval_into(black_box((&array, &array)), &mut array_out).unwrap())
        });
        group.bench_function("hand loop", |it| {
            it.iter(|| {
                out.iter_mut().zip(black_box(&a)).zip(black_box(&a)).for_each(|((out, a), b)| *out = by_hand(a, b))
            });
        });
    }
}

fn declared(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("eqi,eqj->eij");
    let (a, mut out) = (Array3::<f64>::ones((2000, 8, 3)), Array3::zeros((2000, 3, 3)));
    group.bench_function("declared", |it| {
        it.iter(|| einsum!("eqi,eqj->eij"; q = 8, i = 3, j = 3).eval_into((&a, &a), &mut out).unwrap())
    });
    group.bench_function("not declared", |it| {
        it.iter(|| einsum!("eqi,eqj->eij").eval_into((&a, &a), &mut out).unwrap())
    });
}

criterion_group! {
    name = benches;
    config = common::quick();
    targets = square::<3>, square::<4>, square::<6>, square::<7>, square::<10>, rotation, batch::<3>, batch::<6>, batch::<8>, declared
}
criterion_main!(benches);
