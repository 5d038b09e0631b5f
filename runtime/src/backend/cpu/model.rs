//! The numbers of the CPU's cost model, and fitting them to timings.

use einfold_cpu::{Costs, Isa, Rule, Work};
use einfold_dispatch::{MatchingLibrary, Measurement, Solution};
use einfold_planner::sort::sort_by_float;

use crate::Error;

/// The clock at which [`Work::GUESSES`], which are cycles, become seconds.
const NOMINAL_HERTZ: f64 = 2.7e9;

/// However badly two threads did in the trials, a step that takes this long is shared.
const ALWAYS_SHARED_SECONDS: f64 = 1e-3;

/// No processor is this many times faster than the built-in costs say.
const IMPLAUSIBLE_SPEEDUP: f64 = 200.0;

/// All that a tuning of the whole machine decides.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct CostModel {
    /// The seconds of each kind of [`Work`].
    pub(crate) costs: Costs,
    /// A step gets one thread for each so many of its estimated seconds.
    pub(crate) seconds_per_thread: f64,
}

impl CostModel {
    pub(crate) fn built_in() -> Self {
        Self { costs: *Work::seconds(Isa::best()), seconds_per_thread: Rule::SECONDS_PER_THREAD }
    }

    pub(super) fn guessed() -> Self {
        Self { costs: Work::GUESSES.map(|cycles| cycles / NOMINAL_HERTZ), ..Self::built_in() }
    }
}

/// How long a kernel took, and how much of each kind of work it did.
#[derive(Clone, Copy)]
pub(crate) struct Sample {
    pub(crate) counts: [usize; Work::KINDS],
    pub(crate) seconds: f64,
}

/// Every kernel is one solution of a matching library, whose terms are the counts. It holds the priors.
struct AnyKernel(Costs);

impl Solution for AnyKernel {
    fn name(&self) -> &str {
        "kernel"
    }

    fn priors(&self) -> &[f64] {
        &self.0
    }
}

fn seconds(sample: &Sample, costs: &Costs) -> f64 {
    sample.counts.iter().zip(costs).map(|(&count, cost)| count as f64 * cost).sum()
}

/// The non-negative costs with the least relative error. Where the samples say little, they stay near the built-in ones.
///
/// # Errors
/// If a time is far too short for its work. That one sample would outweigh all others.
pub(crate) fn fit(samples: &[Sample]) -> Result<Costs, Error> {
    let built_in = Work::seconds(Isa::best());
    if let Some(sample) = samples.iter().find(|it| IMPLAUSIBLE_SPEEDUP * it.seconds < seconds(it, built_in)) {
        let Sample { counts, seconds } = sample;
        return Err(Error::Tuning { cause: format!("no processor does the work {counts:?} in {seconds:e} seconds") });
    }
    // A prior of zero would leave that cost free to take any value.
    let guessed = CostModel::guessed().costs;
    let kernel = AnyKernel(std::array::from_fn(|kind| built_in[kind].max(0.05 * guessed[kind])));
    let rows = samples.iter().map(|it| Measurement::new(it.counts, "kernel", it.seconds));
    Ok(MatchingLibrary::new(vec![kernel], rows.collect())?.costs(0).try_into().expect("each kind has a cost"))
}

/// As [`fit`], for samples that are grouped by their step. A choice depends only on how one step's strategies differ,
/// and an error that they share is mostly the machine's drift. So each group is scaled until its median lies on the model.
pub(crate) fn fit_by_step(steps: &[Vec<Sample>]) -> Result<Costs, Error> {
    const ROUNDS: usize = 4;
    (0..ROUNDS).try_fold(fit(&steps.concat())?, |costs, _| {
        let scaled = |step: &Vec<Sample>| {
            let mut ratios: Vec<_> = step.iter().map(|it| seconds(it, &costs) / it.seconds).collect();
            sort_by_float(&mut ratios, |&ratio| ratio);
            let median = ratios[(ratios.len() - 1) / 2].midpoint(ratios[ratios.len() / 2]);
            Vec::from_iter(step.iter().map(|it| Sample { seconds: it.seconds * median, ..*it }))
        };
        fit(&Vec::from_iter(steps.iter().filter(|step| !step.is_empty()).flat_map(scaled)))
    })
}

/// One step's seconds on one thread, and on two.
#[derive(Clone, Copy, Debug)]
pub(crate) struct SharingTrial {
    pub(crate) alone: f64,
    pub(crate) shared: f64,
}

/// Half of the time from which a step is faster on two threads. `None` without trials.
pub(crate) fn seconds_per_thread(trials: &[SharingTrial]) -> Option<f64> {
    let mut trials = trials.to_vec();
    sort_by_float(&mut trials, |trial| -trial.alone);
    // Two threads take half the time plus a fixed overhead, so they break even at twice that overhead. This serves if
    // sharing won no trial, as when all were too short.
    let longest = trials.first()?;
    let mut break_even = longest.alone.max(2.0 * longest.shared - longest.alone);
    // Otherwise it is the threshold that would have gained most on the trials, which one noisy trial does not decide.
    let (mut gain, mut most) = (0.0, 0.0);
    for trial in &trials {
        gain += (trial.alone / trial.shared).ln();
        if gain > most {
            (most, break_even) = (gain, trial.alone);
        }
    }
    Some((break_even.min(ALWAYS_SHARED_SECONDS) / 2.0).max(Rule::SECONDS_PER_THREAD))
}
