//! Times the strategies on generated steps, and shows how far the chosen one is from the best.
//!
//! `cargo run --release -p einfold-cpu --example strategies -- [STEPS] [SEED]`

use std::time::Instant;

use einfold_cpu::{Axis, Isa, Kernel, SCRATCH_ALIGN, Scalar, Step, Strategy, Update, choose, estimate};
use proptest::prelude::{Rng, RngExt};
use proptest::test_runner::{RngAlgorithm, TestRng};

/// Strategies that should take this many times the chosen one's cycles are not timed.
const HOPELESS: f64 = 4.0;

struct Case {
    step: Step,
    description: String,
    bytes: [usize; 3],
}

/// A step with up to six axes of log-uniform extents, each tensor dense in an order of its own.
fn generate(rng: &mut impl Rng) -> Option<Case> {
    let scalar = [Scalar::F32, Scalar::F32, Scalar::F64, Scalar::F64, Scalar::Complex64][rng.random_range(0..5)];
    let unary = rng.random_bool(0.1);
    let holders: &[[bool; 3]] = if unary {
        &[[false, true, true], [false, true, true], [false, true, false]]
    } else {
        &[[true, true, false], [true, false, true], [false, true, true], [true; 3]]
    };
    let axis = |_| (2_f64.powf(rng.random_range(1.0..9.0)) as usize, holders[rng.random_range(0..7) % holders.len()]);
    let mut drawn: Vec<(usize, [bool; 3])> = (0..6).map(axis).collect();
    drawn.truncate(rng.random_range(2..=6));

    let mut axes: Vec<_> = drawn.iter().map(|&(extent, _)| Axis { extent, strides: [0; 3] }).collect();
    let (mut terms, mut bytes) = (Vec::new(), [0; 3]);
    for (tensor, bytes) in bytes.iter_mut().enumerate() {
        let mut order: Vec<_> = (0..axes.len()).filter(|&axis| drawn[axis].1[tensor]).collect();
        order.sort_by_cached_key(|&axis| if rng.random_bool(0.5) { axis } else { rng.random_range(0..6) });
        let mut stride = 1;
        for &axis in order.iter().rev() {
            axes[axis].strides[tensor] = stride as isize;
            stride *= axes[axis].extent;
        }
        *bytes = stride * scalar.size();
        terms.push(order.iter().map(|&axis| char::from(b'a' + axis as u8)).collect::<String>());
    }
    let extents: Vec<_> = axes.iter().map(|axis| axis.extent).collect();
    let description = format!("{},{}->{} {extents:?} {scalar:?}", terms[0], terms[1], terms[2]);
    let step = if unary { Step::sum(scalar, axes) } else { Step::product(scalar, axes) };
    let fits = (200..30_000_000).contains(&extents.iter().product::<usize>()) && bytes.iter().sum::<usize>() < 24 << 20;
    fits.then_some(Case { step, description, bytes })
}

/// The best of a few timings, in microseconds.
fn time(kernel: &Kernel, [a, b, out]: &mut [Vec<u128>; 3]) -> f64 {
    let mut scratch = vec![0_u8; kernel.scratch_bytes() + SCRATCH_ALIGN];
    let scratch = scratch.as_mut_ptr().wrapping_add(scratch.as_ptr().align_offset(SCRATCH_ALIGN));
    let mut sample = |calls: u32| {
        let start = Instant::now();
        for _ in 0..calls {
            // SAFETY: the buffers are as large as the tensors, and zero bits are a number of every type.
            unsafe {
                kernel.run(a.as_ptr().cast(), b.as_ptr().cast(), out.as_mut_ptr().cast(), &Update::OVERWRITE, scratch)
            };
        }
        start.elapsed().as_secs_f64() * 1e6 / f64::from(calls)
    };
    let calls = (100.0 / sample(1)).clamp(1.0, 1000.0) as u32;
    (0..3).map(|_| sample(calls)).fold(f64::INFINITY, f64::min)
}

fn main() {
    let argument = |index, default| std::env::args().nth(index).map_or(default, |it| it.parse().expect("a number"));
    let (steps, seed): (u8, u8) = (argument(1, 200), argument(2, 0));
    let mut rng = TestRng::from_seed(RngAlgorithm::ChaCha, &[seed; 32]);
    let isa = Isa::best();
    let mut losses = Vec::new();
    for case in std::iter::repeat_with(|| generate(&mut rng)).flatten().take(steps.into()) {
        // Filled, so that every page is its own.
        let mut tensors = case.bytes.map(|bytes| vec![1; bytes.div_ceil(16)]);
        tensors.iter_mut().for_each(|tensor| std::hint::black_box(tensor).fill(0));
        let chosen = choose(&case.step, isa, 1);
        let mut timed = |strategy| Some((time(&Kernel::new(&case.step, strategy, isa)?, &mut tensors), strategy));
        let hopeful =
            |it: &Strategy| it.applies(&case.step) && estimate(&case.step, it, isa) < HOPELESS * chosen.cycles;
        let times: Vec<_> = Strategy::all().filter(hopeful).filter_map(&mut timed).collect();
        let (ours, _) = times.iter().find(|(_, it)| *it == chosen.strategy).expect("the chosen one is hopeful");
        let (best, winner) = times.iter().min_by(|x, y| x.0.total_cmp(&y.0)).expect("one was timed");
        println!(
            "{:5.2}  {:52} {ours:9.2} µs {:28} {best:9.2} µs {winner}",
            ours / best,
            case.description,
            chosen.strategy.to_string()
        );
        losses.push((ours / best).ln());
    }
    let mean = (losses.iter().sum::<f64>() / losses.len() as f64).exp();
    println!("the chosen strategy takes {mean:.3} times the best one's time (geometric mean)");
}
