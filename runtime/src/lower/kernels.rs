//! Compiling steps to kernels that keep to a bound on their scratch memory.

use std::sync::Arc;

use einfold_cpu::{Blocks, Isa, Step, Strategy};
use rustc_hash::FxHashMap;

use super::chooser::Chooser;

/// How many times the blocks can be halved. They are then a few cache lines.
const HALVINGS: u32 = 10;

/// A step, compiled. All those of a program are of one kind.
#[allow(clippy::large_enum_variant, reason = "the CPU's are run without one more indirection")]
pub(crate) enum Kernel {
    Cpu(einfold_cpu::Kernel),
    #[cfg(feature = "cuda")]
    Gpu(crate::cuda::StepKernel),
}

impl Kernel {
    /// For a program that was made for the CPU.
    #[inline(always)]
    pub(crate) fn on_cpu(&self) -> &einfold_cpu::Kernel {
        match self {
            Self::Cpu(kernel) => kernel,
            #[cfg(feature = "cuda")]
            Self::Gpu(_) => unreachable!("a program is found by the device that it is for"),
        }
    }

    pub(super) fn scratch_bytes(&self) -> usize {
        match self {
            Self::Cpu(kernel) => kernel.scratch_bytes(),
            #[cfg(feature = "cuda")]
            Self::Gpu(kernel) => kernel.scratch_bytes(),
        }
    }

    /// Roughly, the memory that it holds.
    fn bytes(&self) -> usize {
        match self {
            Self::Cpu(kernel) => size_of::<Self>() + kernel.table_bytes(),
            #[cfg(feature = "cuda")]
            Self::Gpu(_) => size_of::<Self>() + 1024,
        }
    }

    /// Its strategy, and its threads or launches if it has several.
    pub(crate) fn describe(&self) -> String {
        match self {
            Self::Cpu(kernel) if kernel.threads() == 1 => kernel.strategy().to_string(),
            Self::Cpu(kernel) => format!("{}, {} threads", kernel.strategy(), kernel.threads()),
            #[cfg(feature = "cuda")]
            Self::Gpu(kernel) => kernel.describe(),
        }
    }
}

/// The kernels of one program. Large networks repeat the same few steps.
pub(super) struct Kernels<'a> {
    pub(super) chooser: &'a mut Chooser,
    most_scratch: usize,
    known: FxHashMap<(Step, usize), Arc<Kernel>>,
}

impl<'a> Kernels<'a> {
    pub(super) fn new(chooser: &'a mut Chooser, most_scratch: usize) -> Self {
        Self { chooser, most_scratch, known: FxHashMap::default() }
    }

    /// The chosen strategy, with smaller blocks if it must, or else the one that packs least.
    pub(super) fn compile(&mut self, step: Step, threads: usize) -> Arc<Kernel> {
        let kernel = self.known.entry((step, threads)).or_insert_with_key(|(step, _)| {
            #[cfg(feature = "cuda")]
            if let Some(gpu) = &self.chooser.gpu {
                return Arc::new(Kernel::Gpu(gpu.compile(step, self.most_scratch)));
            }
            let chosen = (self.most_scratch > 0).then(|| self.chooser.strategy(step, threads));
            let compile = |strategy: Strategy, halvings| {
                einfold_cpu::Kernel::new(
                    step,
                    Strategy { blocks: halved(strategy.blocks, halvings), ..strategy },
                    Isa::best(),
                )
            };
            let fitting = (0..=HALVINGS)
                .filter_map(|halvings| compile(chosen?, halvings))
                .find(|kernel| kernel.scratch_bytes() <= self.most_scratch);
            let plainest = || Strategy::all().find_map(|strategy| compile(strategy, HALVINGS));
            Arc::new(Kernel::Cpu(fitting.or_else(plainest).expect("some strategy applies to every step")))
        });
        Arc::clone(kernel)
    }

    /// Roughly, the memory that they hold.
    pub(super) fn bytes(&self) -> usize {
        self.known.values().map(|kernel| kernel.bytes()).sum()
    }
}

fn halved(blocks: Blocks, times: u32) -> Blocks {
    let halve = |size: usize, times: u32, least: usize| (size >> times).max(least.min(size));
    Blocks {
        depth: halve(blocks.depth, times / 2, 8),
        run_bytes: halve(blocks.run_bytes, times / 2, 16),
        near_bytes: halve(blocks.near_bytes, times, 64),
        middle_bytes: halve(blocks.middle_bytes, times, 192),
        far_bytes: halve(blocks.far_bytes, times + times / 2, 512),
        ..blocks
    }
}
