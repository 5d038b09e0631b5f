//! The kernel that a first call gets, and the candidates that may replace it on refinement.

use einfold_cpu::{Estimate, Isa, Kernel, Rule, Strategy};
use einfold_ir::{Allowance, OUT, Step};
use einfold_planner::sort::sort_by_key;

use super::contest::Contest;
use super::{CpuKernel, Tuning};

/// A shorter run of a step is not timed, because reading the clock would disturb it. The model alone decides.
const TIMED_SECONDS: f64 = 1e-6;

/// Predictions err, so a candidate must promise this share of the first kernel's time to be tried first, or to replace it
/// untimed.
const MARGIN: f64 = 0.96;

/// A kernel that takes so many times what its arithmetic should cannot be beaten by more than the timings' noise.
const NEAR_PEAK: f64 = 1.04;

/// A step gets a few candidates, and one more for each so many seconds that it takes in a call.
const CANDIDATES: [usize; 2] = [3, 10];
const CANDIDATE_SECONDS: f64 = 5e-5;

/// An output of so many elements for each thread is enough to divide among them.
const OUTPUTS_PER_THREAD: usize = 64;

/// How much more scratch memory than the first kernel a candidate may need, for each thread, unless its step is
/// large.
const SCRATCH_BYTES: usize = 1 << 20;

impl Tuning {
    /// The rule by its costs, for so many threads and any scratch memory.
    #[inline]
    pub(crate) fn rule(&self, threads: usize) -> Rule<'_> {
        Rule { isa: Isa::best(), costs: self.costs(), threads, scratch_bytes: usize::MAX }
    }

    /// As many of the allowed threads as a step repays.
    fn repaid_threads(&self, allowance: Allowance) -> usize {
        allowance.threads.min((allowance.seconds / self.seconds_per_thread()) as usize).max(1)
    }

    /// The strategy that was timed fastest on this very step, or else the rule's.
    #[inline]
    pub(crate) fn first_kernel(&self, step: &Step, estimate: Estimate, allowance: Allowance) -> Kernel {
        let rule = Rule { scratch_bytes: allowance.scratch_bytes, ..self.rule(self.repaid_threads(allowance)) };
        let timed = self.timed(step, rule.threads).and_then(|strategy| Kernel::new(step, strategy, rule.isa));
        if let Some(timed) = timed.filter(|it| it.scratch_bytes() <= allowance.scratch_bytes) {
            return timed;
        }
        // Threads can join in later only if they can divide the output, since to divide the sums changes the bits.
        let outputs = step.elements(OUT);
        let is_divisible =
            outputs >= (OUTPUTS_PER_THREAD * rule.threads) as f64 && 2.0 * outputs * outputs >= step.terms();
        let threads = if allowance.is_brief && is_divisible { 1 } else { rule.threads };
        Kernel::by_estimate(step, &Rule { threads, ..rule }, estimate)
    }

    /// The first kernel, with the threads that pay off in repeated calls.
    pub(crate) fn shared(&self, first: Kernel, allowance: Allowance) -> Kernel {
        let threads = self.repaid_threads(allowance);
        let is_short = first.strategy().threads < threads && allowance.is_brief;
        is_short.then(|| first.ordered_by(first.step(), &self.rule(threads))).flatten().unwrap_or(first)
    }

    /// A kernel in the order of another layout's `first` kernel, and the seconds that it should save. A step that has been
    /// timed keeps its layout.
    pub(crate) fn kernel_like(&self, step: &Step, first: Kernel, allowance: Allowance) -> Option<(Kernel, f64)> {
        let (first, rule) = (self.shared(first, allowance), self.rule(self.repaid_threads(allowance)));
        self.timed(first.step(), rule.threads).is_none().then_some(())?;
        let kernel = first.ordered_by(step, &rule)?;
        let saved = first.work().cost(self.costs()) - kernel.work().cost(self.costs());
        Some((kernel, saved))
    }

    /// The first kernel, a better one that gives the same bits, or a contest between such kernels.
    pub(crate) fn refined(&self, first: Kernel, allowance: Allowance) -> CpuKernel {
        let (step, threads, work) = (first.step(), self.repaid_threads(allowance), first.work());
        let seconds = work.cost(self.costs());
        if self.timed(step, threads).is_some() {
            return CpuKernel::One(first);
        }
        let step_bytes = (0..3).map(|tensor| step.bytes(tensor)).sum::<f64>() as usize;
        let scratch_bytes = first.scratch_bytes() + (SCRATCH_BYTES * threads).clamp(step_bytes / 4, step_bytes);
        let count =
            (CANDIDATES[0] + (allowance.seconds * allowance.runs / CANDIDATE_SECONDS) as usize).min(CANDIDATES[1]);
        let mut listed = first.candidates(&self.rule(threads), usize::MAX);
        listed.retain(|it| it.1 != work);
        let compile = |strategy| first.alike(strategy).filter(|it| it.scratch_bytes() <= scratch_bytes);
        let promising = listed.first().filter(|it| it.1.cost(self.costs()) < MARGIN * seconds).map(|it| it.0);

        // WebAssembly has no clock.
        if allowance.seconds < TIMED_SECONDS || cfg!(target_family = "wasm") {
            return CpuKernel::One(promising.and_then(compile).unwrap_or(first));
        }
        // What prefetching gains is the hardest to predict, so it is always tried.
        let own = *first.strategy();
        let prefetching = Strategy { fetches: !own.fetches, ..own };
        let prefetching = compile(prefetching).filter(|it| it.work() != work).map(|it| *it.strategy());
        let listed = listed.into_iter().map(|it| it.0);
        let strategies = listed.clone().chain(prefetching.filter(|&it| listed.clone().all(|other| other != it)));
        let others: Vec<_> = promising
            .into_iter()
            .chain(most_different(own, strategies).filter(|&it| Some(it) != promising))
            .filter_map(compile)
            .take(count)
            .collect();
        if others.is_empty() {
            return CpuKernel::One(first);
        }
        CpuKernel::Contest(Box::new(Contest::new(first, others, NEAR_PEAK * work.arithmetic_cost(self.costs()))))
    }
}

/// The strategies that differ most from `own` and from those before them come first. The model errs least between
/// strategies that are alike, so it is the others that timing can tell something new about.
fn most_different(own: Strategy, strategies: impl Iterator<Item = Strategy>) -> impl Iterator<Item = Strategy> {
    let likeness = |x: Strategy, y: Strategy| {
        let alike = [
            (x.form, x.swapped, x.streams) == (y.form, y.swapped, y.streams),
            x.fetches == y.fetches,
            x.packed == y.packed,
        ];
        alike.into_iter().take_while(|&it| it).count()
    };
    let mut ranked = vec![(0, own)];
    for strategy in strategies {
        ranked.push((ranked.iter().map(|it| likeness(it.1, strategy)).max().unwrap_or(0), strategy));
    }
    sort_by_key(&mut ranked[1..], |it| it.0 as u128);
    ranked.into_iter().skip(1).map(|it| it.1)
}
