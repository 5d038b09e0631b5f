//! Compiling steps to kernels that keep to bounds on their scratch memory and their tables.

use std::sync::Arc;

use einfold_cpu::{Blocks, Isa, Step, Strategy};
use rustc_hash::FxHashMap;

use super::chooser::Chooser;
use crate::tuned::{Choice, Contest};

/// How many times the blocks can be halved. They are then a few cache lines.
const HALVINGS: u32 = 10;

/// Tables up to this size are hardly larger than the plainest kernel's, so they are not counted.
const FREE_TABLE_BYTES: usize = 2 << 10;

/// The tables of a kernel with whole blocks stay below this.
const LARGEST_TABLE_BYTES: usize = 1 << 20;

/// So much more than what is left for tables may be held for a moment.
const NEAR_MISS_BYTES: usize = 32 << 10;

/// A step, compiled. All those of a program are for one device.
#[allow(clippy::large_enum_variant, reason = "the CPU's are run without one more indirection")]
pub(crate) enum Kernel {
    Cpu(einfold_cpu::Kernel),
    /// Several of the CPU's that give the same bits.
    Contest(Contest),
    #[cfg(feature = "cuda")]
    Gpu(crate::cuda::StepKernel),
}

impl Kernel {
    /// Gives `run` the kernel that should run now, in a program that was made for the CPU.
    #[inline(always)]
    pub(crate) fn on_cpu(&self, run: impl FnOnce(&einfold_cpu::Kernel)) {
        match self {
            Self::Cpu(kernel) => run(kernel),
            Self::Contest(contest) => contest.with_kernel(run),
            #[cfg(feature = "cuda")]
            Self::Gpu(_) => unreachable!("a program is found by the device that it is for"),
        }
    }

    /// The best of the CPU's so far, in a program that was made for it.
    pub(crate) fn leader(&self) -> &einfold_cpu::Kernel {
        match self {
            Self::Contest(contest) => contest.leader(),
            _ => &self.cpu_kernels()[0],
        }
    }

    fn cpu_kernels(&self) -> &[einfold_cpu::Kernel] {
        match self {
            Self::Cpu(kernel) => std::slice::from_ref(kernel),
            Self::Contest(contest) => contest.kernels(),
            #[cfg(feature = "cuda")]
            Self::Gpu(_) => &[],
        }
    }

    pub(super) fn scratch_bytes(&self) -> usize {
        #[cfg(feature = "cuda")]
        if let Self::Gpu(kernel) = self {
            return kernel.scratch_bytes();
        }
        self.cpu_kernels().iter().map(einfold_cpu::Kernel::scratch_bytes).max().unwrap_or(0)
    }

    /// Roughly, the memory that it holds.
    fn bytes(&self) -> usize {
        #[cfg(feature = "cuda")]
        if let Self::Gpu(_) = self {
            return size_of::<Self>() + 1024;
        }
        self.cpu_kernels().iter().map(|kernel| size_of::<Self>() + kernel.table_bytes()).sum()
    }

    /// Its strategy, and its threads or launches if it has several.
    pub(crate) fn describe(&self) -> String {
        #[cfg(feature = "cuda")]
        if let Self::Gpu(kernel) = self {
            return kernel.describe();
        }
        match self.leader() {
            kernel if kernel.threads() == 1 => kernel.strategy().to_string(),
            kernel => format!("{}, {} threads", kernel.strategy(), kernel.threads()),
        }
    }
}

/// The kernels of one program. Large networks repeat the same few steps.
pub(super) struct Kernels<'a> {
    pub(super) chooser: &'a mut Chooser,
    most_scratch: usize,
    /// What is left for the tables of further kernels.
    spare_tables: usize,
    known: FxHashMap<(Step, usize), Arc<Kernel>>,
}

impl<'a> Kernels<'a> {
    pub(super) fn new(chooser: &'a mut Chooser, most_scratch: usize, spare_tables: usize) -> Self {
        Self { chooser, most_scratch, spare_tables, known: FxHashMap::default() }
    }

    /// For a step that runs so many `times` in a call.
    pub(super) fn compile(&mut self, step: Step, threads: usize, times: f64) -> Arc<Kernel> {
        let kernel = self.known.entry((step, threads)).or_insert_with_key(|(step, _)| {
            #[cfg(feature = "cuda")]
            if let Some(gpu) = &self.chooser.gpu {
                return Arc::new(Kernel::Gpu(gpu.compile(step, self.most_scratch)));
            }
            let choice = (self.most_scratch > 0).then(|| self.chooser.choice(step, threads, times));
            let kernel = fitting(step, choice.as_ref().map(|it| it.strategy), self.most_scratch, self.spare_tables);
            let has_room = |it: &Choice| self.spare_tables / LARGEST_TABLE_BYTES > it.most_rivals;
            let choice = choice.filter(|it| self.most_scratch == usize::MAX && has_room(it));
            let kernel = match choice.map_or(Vec::new(), |it| it.rivals_of(&kernel)) {
                rivals if rivals.is_empty() => Kernel::Cpu(kernel),
                rivals => Kernel::Contest(Contest::new(kernel, rivals)),
            };
            self.spare_tables = self.spare_tables.saturating_sub(kernel.cpu_kernels().iter().map(counted_tables).sum());
            Arc::new(kernel)
        });
        Arc::clone(kernel)
    }

    /// Roughly, the memory that they hold.
    pub(super) fn bytes(&self) -> usize {
        self.known.values().map(|kernel| kernel.bytes()).sum()
    }
}

/// The chosen strategy, with smaller blocks if it must, or else the one that packs least.
fn fitting(step: &Step, chosen: Option<Strategy>, most_scratch: usize, most_tables: usize) -> einfold_cpu::Kernel {
    let compile = |strategy: Strategy, halvings| {
        einfold_cpu::Kernel::new(step, Strategy { blocks: halved(strategy.blocks, halvings), ..strategy }, Isa::best())
    };
    let mut smaller = (0..=HALVINGS).filter_map(|halvings| compile(chosen?, halvings));
    let plainest = || Strategy::all().find_map(|strategy| compile(strategy, HALVINGS));
    let fits = |kernel: &_| counted_tables(kernel) <= most_tables && kernel.scratch_bytes() <= most_scratch;
    let fitting = match most_tables {
        LARGEST_TABLE_BYTES.. => smaller.find(fits),
        // Even to try whole blocks could pass the limit. Tables do not grow steadily, so a near miss is not the end.
        _ => smaller.rev().take_while(|it| counted_tables(it) <= most_tables + NEAR_MISS_BYTES).filter(fits).last(),
    };
    fitting.or_else(plainest).expect("some strategy applies to every step")
}

fn counted_tables(kernel: &einfold_cpu::Kernel) -> usize {
    kernel.table_bytes().saturating_sub(FREE_TABLE_BYTES)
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
