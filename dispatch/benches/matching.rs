//! What a look-up costs as the table grows, and what opening and fitting a table costs.

use std::cell::LazyCell;
use std::hint::black_box;

use criterion::{Criterion, criterion_group, criterion_main};
use einfold_dispatch::{Accept, MatchingLibrary, Measurement, Rule, Solution, Stamp, Table, shares};
use fastrand::Rng;

/// Each look-up takes the next of so many problems, so that no branch is learnt.
const PROBLEMS: usize = 4096;

struct Tiled(String, [usize; 3]);

impl Solution for Tiled {
    fn name(&self) -> &str {
        &self.0
    }

    fn tile(&self) -> &[usize] {
        &self.1
    }
}

/// 17 kernels of a matrix product, whose times are noisy, each measured at the share `filled` of the sizes.
fn tiled(count: usize, filled: f64, rng: &mut Rng) -> MatchingLibrary<Tiled> {
    let tiles = [8, 12, 16, 24, 32, 64].into_iter().flat_map(|m| [4, 6, 8].map(|n| [m, 1, n])).take(17);
    let (kernels, mut rows): (Vec<_>, _) = (tiles.map(|it| Tiled(format!("{it:?}"), it)).collect(), Vec::new());
    for _ in 0..count {
        let [m, k, n] = product_sizes(rng);
        for Tiled(name, [down, _, across]) in &kernels {
            let steps = m.div_ceil(*down) * n.div_ceil(*across) * (k + 8);
            let seconds =
                1e-10 * (300 + steps * (down * across + 2 * (down + across))) as f64 * (1.0 + 0.3 * rng.f64());
            rows.extend((rng.f64() < filled).then(|| Measurement::new([m, k, n], name, seconds)));
        }
    }
    MatchingLibrary::new(kernels, rows).unwrap()
}

fn product_sizes(rng: &mut Rng) -> [usize; 3] {
    [(); 3].map(|()| 4096_f64.powf(rng.f64()) as usize)
}

fn look_ups(criterion: &mut Criterion) {
    let rng = &mut Rng::with_seed(1);
    let problems: Vec<_> = (0..PROBLEMS).map(|_| product_sizes(rng)).collect();
    let mut problems = problems.iter().cycle();
    let mut bench = |name: &str, count, filled, rule: Rule| {
        let library = LazyCell::new(|| tiled(count, filled, &mut Rng::with_seed(3)).with_rule(rule).unwrap());
        criterion.bench_function(name, |it| {
            let library = &*library;
            it.iter(|| library.best(black_box(problems.next().unwrap())).unwrap().index)
        });
    };
    for count in [300, 3000, 30_000, 100_000] {
        bench(&format!("best of 17, {count} sizes"), count, 1.0, Rule::Model);
    }
    bench("best of 17, 300 sizes, each measured at its own half", 300, 0.5, Rule::Model);
    for (count, rule) in [300, 30_000].into_iter().flat_map(|it| [(it, Rule::Ratio), (it, Rule::Grid)]) {
        bench(&format!("best of 17, {count} sizes, by {rule:?}"), count, 1.0, rule);
    }
}

/// Its sizes are 20 counts of work, and it is near what has the same shares.
struct Counted(&'static str);

impl Solution for Counted {
    fn name(&self) -> &str {
        self.0
    }

    fn priors(&self) -> &[f64] {
        &[1e-9; 20]
    }

    fn coordinates(&self, _: &[usize], seconds: &[f64], coordinates: &mut [f64]) -> usize {
        shares(seconds, coordinates)
    }
}

fn counts(rng: &mut Rng) -> Vec<usize> {
    let scale = 1e5_f64.powf(rng.f64());
    (0..20).map(|term| if term < 4 || rng.bool() { (scale * 100_f64.powf(rng.f64())) as usize } else { 0 }).collect()
}

fn own_terms(criterion: &mut Criterion) {
    let (rng, names, stamp, mut table) = (&mut Rng::with_seed(2), ["outer", "dot"], Stamp::new(1), Table::new());
    for problem in ["f32", "f64", "c32", "c64"] {
        let row = |row: usize| {
            let sizes = counts(rng);
            let seconds: f64 = sizes.iter().zip(1..).map(|(&size, term)| 1e-10 * (size * term) as f64).sum();
            Measurement::new(sizes, names[row % 2], seconds * (1.0 + 0.3 * rng.f64()))
        };
        table.insert(problem, &stamp, &(0..3000).map(row).collect::<Vec<_>>()).unwrap();
    }
    let text = &*table.to_string().leak();
    let open = || Table::embedded(black_box(text)).unwrap();
    let read = || open().rows("f64", &stamp, Accept::Same).unwrap();
    let fit = || {
        let table = open();
        MatchingLibrary::from_section(names.map(Counted).into(), table.section("f64", &stamp, Accept::Same).unwrap())
            .unwrap()
    };
    criterion.bench_function("open 4 sections of 3000 rows of 20 sizes", |it| it.iter(open));
    criterion.bench_function("open, and read one", |it| it.iter(read));
    criterion.bench_function("open, read and fit one", |it| it.iter(fit));

    let (library, problems): (_, Vec<_>) = (fit(), (0..PROBLEMS).map(|_| counts(rng)).collect());
    let mut problems = problems.iter().cycle();
    criterion.bench_function("modelled, 20 terms", |it| it.iter(|| library.modelled(0, problems.next().unwrap())));
    criterion.bench_function("predict, 20 terms", |it| it.iter(|| library.predict(0, problems.next().unwrap())));
}

criterion_group!(benches, look_ups, own_terms);
criterion_main!(benches);
