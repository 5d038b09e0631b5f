//! What a step and a slice cost beside their arithmetic, and how lowering grows with the number of tensors.

#[expect(dead_code, reason = "the values do not matter here")]
mod common;

use criterion::{Criterion, SamplingMode, Throughput, criterion_group, criterion_main};
use einfold::{Equation, Plan};
use ndarray::ArrayD;

/// The labels of one of so many tensors.
type Term = fn(usize, usize) -> Vec<usize>;

const KINDS: [(&str, Term); 3] = [
    ("chain", |site, _| vec![site, site + 1]),
    ("star", |site, count| vec![count, site / 2]),
    // Four rows of a square lattice.
    ("strip", |site, _| {
        let rungs = [(site % 4 < 3).then_some(2 * site + 1), (site % 4 > 0).then(|| 2 * site - 1)];
        [2 * site, 2 * site + 8].into_iter().chain(rungs.into_iter().flatten()).collect()
    }),
];

fn plan(term: Term, count: usize) -> Plan {
    let terms: Vec<_> = (0..count).map(|site| term(site, count)).collect();
    let shapes: Vec<_> = terms.iter().map(|term| vec![2; term.len()]).collect();
    Plan::new(&Equation::from_labels(&terms, &[]).unwrap(), &shapes).unwrap()
}

fn zeros(plan: &Plan) -> Vec<ArrayD<f64>> {
    plan.shapes().iter().map(|shape| ArrayD::zeros(&shape[..])).collect()
}

fn steps(criterion: &mut Criterion) {
    for (name, term) in KINDS {
        let mut group = criterion.benchmark_group(name);
        group.sampling_mode(SamplingMode::Flat).sample_size(10);
        for count in [1000, 10_000, 100_000] {
            let plan = plan(term, count);
            let (operands, mut out) = (zeros(&plan), ArrayD::zeros(vec![]));
            group.throughput(Throughput::Elements(count as u64));
            group.bench_function(format!("lower {count}"), |it| it.iter(|| plan.peak_bytes().unwrap()));
            group.bench_function(format!("run {count}"), |it| it.iter(|| plan.eval_into(&operands, &mut out).unwrap()));
        }
    }
}

fn slices(criterion: &mut Criterion) {
    let plan = Plan::builder(&"i,i->".parse().unwrap(), &[[1000]; 2]).sliced(["i"]).build().unwrap();
    let (operands, mut out) = (zeros(&plan), ArrayD::zeros(vec![]));
    criterion.bench_function("1000 slices of one product", |it| it.iter(|| plan.eval_into(&operands, &mut out)));
}

criterion_group! { name = benches; config = common::quick(); targets = steps, slices }
criterion_main!(benches);
