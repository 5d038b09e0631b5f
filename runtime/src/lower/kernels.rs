//! Compiling steps to kernels that keep to a bound on their scratch memory.

use std::sync::Arc;

use einfold_cpu::{Blocks, Isa, Kernel, Step, Strategy};
use rustc_hash::FxHashMap;

use super::chooser::Chooser;

/// How many times the blocks can be halved. They are then a few cache lines.
const HALVINGS: u32 = 10;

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
            let chosen = (self.most_scratch > 0).then(|| self.chooser.strategy(step, threads));
            let compile = |strategy: Strategy, halvings| {
                Kernel::new(step, Strategy { blocks: halved(strategy.blocks, halvings), ..strategy }, Isa::best())
            };
            let fitting = (0..=HALVINGS)
                .filter_map(|halvings| compile(chosen?, halvings))
                .find(|kernel| kernel.scratch_bytes() <= self.most_scratch);
            let plainest = || Strategy::all().find_map(|strategy| compile(strategy, HALVINGS));
            Arc::new(fitting.or_else(plainest).expect("some strategy applies to every step"))
        });
        Arc::clone(kernel)
    }

    /// Roughly, the memory that they hold.
    pub(super) fn bytes(&self) -> usize {
        self.known.values().map(|kernel| size_of::<Kernel>() + kernel.table_bytes()).sum()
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
