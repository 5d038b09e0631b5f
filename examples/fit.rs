//! Fits ten overlapping peaks to a spectrum with CMA-ES: 30 bounded parameters, evaluated on all threads.
//!
//! The spectrum is made from known peaks, which the fit must find. Three of them lie on a bound.
//!
//! `cargo run --release --example fit -- [CHANNELS]`

use std::error::Error;
use std::time::Instant;

use einfold::tune::Cma;

const PEAKS: usize = 10;

/// The instrument shows no narrower peak.
const RESOLUTION: f64 = 0.2;

/// A sum of Lorentzians, each given by its height, centre and width.
fn spectrum(parameters: &[f64], at: f64) -> f64 {
    parameters
        .as_chunks()
        .0
        .iter()
        .map(|[height, centre, width]| height / (1.0 + ((at - centre) / width).powi(2)))
        .sum()
}

fn main() -> Result<(), Box<dyn Error>> {
    let channels: u32 = std::env::args().nth(1).map_or(Ok(4096), |text| text.parse())?;
    let peaks = || (0..PEAKS).map(|peak| peak as f64);
    let truth: Vec<f64> = peaks()
        .flat_map(|p| [600.0 + 300.0 * p.cos(), p + 0.5 + 0.2 * p.sin(), RESOLUTION + 0.05 * (p % 4.0)])
        .collect();
    let positions = (0..channels).map(|channel| PEAKS as f64 * f64::from(channel) / f64::from(channels));
    let measured: Vec<_> = positions.map(|at| (at, spectrum(&truth, at))).collect();
    let mean_square = |x: &[f64]| {
        measured.iter().map(|&(at, count)| (spectrum(x, at) - count).powi(2)).sum::<f64>() / f64::from(channels)
    };

    let bounds = peaks().flat_map(|p| [0.0..=2000.0, p..=p + 1.0, RESOLUTION..=1.0]);
    let cma = Cma::within(bounds).target(1e-6).max_evaluations(200_000);

    let start = Instant::now();
    let found = cma.minimize_parallel(mean_square)?;
    println!("a mean square of {:.1e} after {} evaluations, in {:.2?}", found.cost, found.evaluations, start.elapsed());
    for (found, truth) in found.x.iter().zip(&truth) {
        assert!((found / truth - 1.0).abs() < 1e-3, "the fit gives {found} for {truth}");
    }
    Ok(())
}
