//! The CPU: estimating its steps, and choosing their kernels by rule, by tables of timings and by a contest.

pub(crate) mod bench;
mod candidates;
mod contest;
mod kernel;
pub(crate) mod model;
pub(crate) mod sections;
mod tuning;

use std::cell::Cell;
use std::hash::BuildHasher;

use einfold_cpu::{Caches, ElementwiseKernel, Estimate};
use einfold_ir::{Allowance, Backend, Elementwise, Program, Step};
use rustc_hash::FxBuildHasher;

pub(crate) use kernel::CpuKernel;
pub use tuning::Tuning;

/// About what it takes to search one step's layouts, rank its strategies and compile the candidates.
const REFINING_SECONDS: f64 = 7e-5;

/// How hard kernels are looked for. Both tiers give the same bits.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Tier {
    /// By rule, for a first call.
    First,
    /// By a search, for shapes that have run long enough to pay for it.
    Refined,
}

pub(crate) struct Cpu<'a> {
    tuning: &'a Tuning,
    /// The most threads that a call may use of the current pool.
    most_threads: usize,
    tier: Tier,
    /// Recent estimates, by their steps' hashes. Nearly every step that is compiled has been estimated.
    estimates: [Cell<Option<(u64, Estimate)>>; 32],
}

impl<'a> Cpu<'a> {
    #[inline]
    pub(crate) fn new(tuning: &'a Tuning, most_threads: usize, tier: Tier) -> Self {
        Self { tuning, most_threads, tier, estimates: [const { Cell::new(None) }; _] }
    }

    fn estimated(&self, step: &Step) -> Estimate {
        let hash = FxBuildHasher.hash_one(step);
        let slot = &self.estimates[hash as usize % self.estimates.len()];
        let estimate =
            slot.get().filter(|it| it.0 == hash).map_or_else(|| self.tuning.rule(1).estimate(step), |it| it.1);
        slot.set(Some((hash, estimate)));
        estimate
    }

    /// About what it takes to compile a program again in the tier [`Refined`](Tier::Refined).
    pub(crate) fn refining_seconds(program: &Program<CpuKernel>) -> f64 {
        REFINING_SECONDS * program.kernels.len() as f64 + 1e-6 * program.ops.len() as f64
    }
}

/// How many threads the current pool has, up to a limit. With a limit of 1 the pool is not started.
#[inline]
pub(crate) fn threads(most: usize) -> usize {
    if most == 1 { 1 } else { most.min(einfold_cpu::available_threads()) }
}

impl Backend for Cpu<'_> {
    type Kernel = CpuKernel;

    fn estimate(&self, step: &Step) -> f64 {
        self.estimated(step).seconds
    }

    fn compile(&self, step: &Step, allowance: Allowance) -> CpuKernel {
        let first = self.tuning.first_kernel(step, self.estimated(step), allowance);
        match self.tier {
            Tier::First => CpuKernel::One(first),
            Tier::Refined => self.tuning.refined(self.tuning.shared(first, allowance), allowance),
        }
    }

    fn is_refining(&self) -> bool {
        self.tier == Tier::Refined
    }

    fn compile_like(&self, step: &Step, like: &Step, allowance: Allowance) -> Option<(CpuKernel, f64)> {
        let (kernel, saved) = self.tuning.kernel_like(
            step,
            self.tuning.first_kernel(like, self.estimated(like), allowance),
            allowance,
        )?;
        Some((self.tuning.refined(kernel, allowance), saved))
    }

    fn estimate_elementwise(&self, step: &Elementwise) -> f64 {
        ElementwiseKernel::estimate(step)
    }

    fn compile_elementwise(&self, step: &Elementwise, allowance: Allowance) -> CpuKernel {
        let repaid = if allowance.threads > 1 { (allowance.seconds / self.seconds_per_thread()) as usize } else { 1 };
        let kernel = ElementwiseKernel::new(step, einfold_cpu::Isa::best(), allowance.threads.min(repaid));
        CpuKernel::Elementwise(Box::new(kernel.within(allowance.scratch_bytes)))
    }

    fn seconds_per_thread(&self) -> f64 {
        self.tuning.seconds_per_thread()
    }

    fn threads(&self) -> usize {
        threads(self.most_threads)
    }

    fn chunk_bytes(&self) -> Option<[usize; 2]> {
        // A larger second level is a cluster's, or holds what the last level would elsewhere.
        let own = Caches::host().own.min(1 << 20);
        Some([own / 8, own])
    }
}
