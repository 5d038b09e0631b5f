//! Causal multi-head attention in `f32`, with words for labels, and `bf16` weights that are read where they lie.
//!
//! `cargo run --release --features half --example attention -- [TOKENS HEADS]`

use std::error::Error;
use std::time::Instant;

use einfold::half::bf16;
use einfold::{einsum, view};
use ndarray::{Array2, ArrayRef2, s};
use rayon::prelude::*;

/// The width of a head.
const DIM: usize = 64;

/// As a checkpoint holds them: each matrix is a flat `[outputs, inputs]`.
struct Weights {
    heads: usize,
    query: Vec<bf16>,
    key: Vec<bf16>,
    value: Vec<bf16>,
    output: Vec<bf16>,
}

fn attention(x: &Array2<f32>, weights: &Weights) -> Result<Array2<f32>, einfold::Error> {
    let (heads, model) = (weights.heads, x.ncols());
    let project = einsum!("[token model], [head dim model] -> [head token dim]").mixed::<f32, f32>();
    let q = project.eval((x, view(&weights.query, [heads, DIM, model])?))?;
    let k = project.eval((x, view(&weights.key, [heads, DIM, model])?))?;
    let v = project.eval((x, view(&weights.value, [heads, DIM, model])?))?;

    let mut scores = einsum!("[head query dim], [head key dim] -> [head query key]", q, k)?;
    scores.outer_iter_mut().par_bridge().for_each(|mut head| causal_softmax(&mut head));

    einsum!("[head query key], [head key dim], [model head dim] -> [query model]").mixed::<f32, f32>().eval((
        &scores,
        &v,
        view(&weights.output, [model, heads, DIM])?,
    ))
}

fn causal_softmax(scores: &mut ArrayRef2<f32>) {
    for (query, mut row) in scores.outer_iter_mut().enumerate() {
        let (mut past, mut future) = row.multi_slice_mut((s![..=query], s![query + 1..]));
        let most = past.fold(f32::MIN, |most, &it| most.max(it));
        past.mapv_inplace(|it| ((it - most) / (DIM as f32).sqrt()).exp());
        past /= past.sum();
        future.fill(0.0);
    }
}

/// The same with ndarray's `dot`, a head to a thread. It has to widen the weights first.
fn by_hand(x: &Array2<f32>, weights: &Weights) -> Array2<f32> {
    let model = x.ncols();
    let head = |head: usize| {
        let rows =
            |flat: &[bf16]| Array2::from_shape_fn((DIM, model), |(d, m)| flat[(head * DIM + d) * model + m].to_f32());
        let [q, k, v] = [&weights.query, &weights.key, &weights.value].map(|flat| x.dot(&rows(flat).t()));
        let mut scores = q.dot(&k.t());
        causal_softmax(&mut scores);
        let columns = Array2::from_shape_fn((model, DIM), |(m, d)| weights.output[m * model + head * DIM + d].to_f32());
        scores.dot(&v).dot(&columns.t())
    };
    (0..weights.heads).into_par_iter().map(head).reduce(|| Array2::zeros(x.dim()), |sum, it| sum + it)
}

fn main() -> Result<(), Box<dyn Error>> {
    let argument = |index, default| std::env::args().nth(index).map_or(Ok(default), |text| text.parse());
    let (tokens, heads) = (argument(1, 512)?, argument(2, 16)?);
    let (model, noise) = (heads * DIM, |index: usize| (index as f64).powi(2).sin() as f32);
    let matrix =
        |seed| (0..model * model).map(|at| bf16::from_f32(noise(4 * at + seed) / (model as f32).sqrt())).collect();
    let weights = Weights { heads, query: matrix(0), key: matrix(1), value: matrix(2), output: matrix(3) };
    let x = Array2::from_shape_fn((tokens, model), |(token, m)| 3.0 * noise(token * model + m));

    for run in ["first", "second"] {
        let start = Instant::now();
        let y = attention(&x, &weights)?;
        let (time, start) = (start.elapsed(), Instant::now());
        let expected = by_hand(&x, &weights);
        println!("the {run} run takes {time:.1?}, and {:.1?} with ndarray's dot", start.elapsed());
        assert!(y.iter().zip(&expected).all(|(x, y)| (x - y).abs() < 1e-3), "the results differ");
    }
    Ok(())
}
