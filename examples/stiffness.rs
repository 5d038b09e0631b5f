//! The stiffness matrices of a million eight-node bricks, by one einsum and by a hand-written loop.
//!
//! Taken whole, the einsum's intermediates would be larger than its result. It runs in chunks that stay in cache.
//!
//! `cargo run --release --example stiffness -- [ELEMENTS]`. An element takes 6.2 kB, so the default needs 6.2 GB.

use std::array::from_fn;
use std::error::Error;
use std::time::Instant;

use einfold::{Context, einsum};
use rayon::prelude::*;

/// For each quadrature point and node, the gradient of the node's shape function.
type Gradients = [[[f64; 3]; 8]; 8];
type Elasticity = [[[[f64; 3]; 3]; 3]; 3];
/// By node and direction, twice.
type Stiffness = [[[[f64; 3]; 8]; 3]; 8];

/// The quadrature weights and the gradients of a box.
fn brick(sides: [f64; 3]) -> ([f64; 8], Gradients) {
    let sign = |corner: usize, axis: usize| if corner >> axis & 1 == 1 { 1.0 } else { -1.0 };
    let hat = |q, a, axis| (1.0 + sign(q, axis) * sign(a, axis) / 3_f64.sqrt()) / 2.0;
    let gradient = |q, a, j| sign(a, j) / sides[j] * hat(q, a, (j + 1) % 3) * hat(q, a, (j + 2) % 3);
    ([sides.iter().product::<f64>() / 8.0; 8], from_fn(|q| from_fn(|a| from_fn(|j| gradient(q, a, j)))))
}

fn isotropic(lambda: f64, mu: f64) -> Elasticity {
    let delta = |i: usize, j: usize| f64::from(i == j);
    let entry =
        |i, j, k, l| lambda * delta(i, j) * delta(k, l) + mu * (delta(i, k) * delta(j, l) + delta(i, l) * delta(j, k));
    from_fn(|i| from_fn(|j| from_fn(|k| from_fn(|l| entry(i, j, k, l)))))
}

fn by_hand(weights: &[f64; 8], gradients: &Gradients, c: &Elasticity) -> Stiffness {
    let mut stiffness = Stiffness::default();
    for (weight, g) in weights.iter().zip(gradients) {
        for a in 0..8 {
            for i in 0..3 {
                let stress: [[f64; 3]; 3] =
                    from_fn(|k| from_fn(|l| weight * (0..3).map(|j| g[a][j] * c[i][j][k][l]).sum::<f64>()));
                for b in 0..8 {
                    for k in 0..3 {
                        stiffness[a][i][b][k] += (0..3).map(|l| stress[k][l] * g[b][l]).sum::<f64>();
                    }
                }
            }
        }
    }
    stiffness
}

fn main() -> Result<(), Box<dyn Error>> {
    let elements = std::env::args().nth(1).map_or(Ok(1_000_000), |text| text.parse())?;
    let sides = |e: usize| from_fn(|axis| 1.0 + 0.5 * ((3 * e + axis) as f64).sin());
    let (weights, gradients): (Vec<_>, Vec<_>) = (0..elements).into_par_iter().map(sides).map(brick).unzip();
    let c = isotropic(1.2, 0.8);
    let mut stiffness: Vec<Stiffness> = rayon::iter::repeat_n([[[[f64::NAN; 3]; 8]; 3]; 8], elements).collect();

    let (context, start) = (Context::new(), Instant::now());
    einsum!("eq,eqaj,ijkl,eqbl->eaibk")
        .in_context(&context)
        .eval_into((&weights, &gradients, &c, &gradients), &mut stiffness)?;
    let (time, scratch, result) = (start.elapsed(), context.scratch_bytes(), size_of_val(&stiffness[..]));
    println!("einsum: {time:.2?}, with {scratch} bytes of scratch memory for a result of {result}");
    // A few hundred elements are taken whole, since their intermediates fit the cache.
    assert!(scratch <= result.max(8 << 20), "the scratch memory is larger than the result");

    let entries = |matrix: Stiffness| matrix.into_iter().flatten().flatten().flatten();
    assert!(stiffness.par_iter().all(|it| entries(*it).all(f64::is_finite)), "an element was not written");
    for e in (0..elements).rev().step_by(101) {
        let expected = by_hand(&weights[e], &gradients[e], &c);
        assert!(
            entries(stiffness[e]).zip(entries(expected)).all(|(x, y)| (x - y).abs() < 1e-12),
            "element {e} is wrong"
        );
    }

    // Unoptimised, the loop would take a millisecond an element.
    if !cfg!(debug_assertions) {
        let start = Instant::now();
        (&mut stiffness, &weights, &gradients).into_par_iter().for_each(|(out, w, g)| *out = by_hand(w, g, &c));
        println!("by hand: {:.2?}", start.elapsed());
        std::hint::black_box(stiffness);
    }
    Ok(())
}
