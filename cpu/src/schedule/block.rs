//! Everything that runs for one block, worked out beforehand: its moves and its passes.

use einfold_ir::{Axis, B, Beta, OUT, Role, Update};

use super::packing::{Move, Packing};
use super::passes::add_passes;
use super::strategy::Form;
use crate::kernels::microkernel::Pass;
use crate::kernels::mover::Mover;
use crate::kernels::prefetch::{Lines, Prefetcher};

/// The arithmetic of a block: passes of the microkernel, or the move that a copy is.
#[derive(Default)]
pub(crate) struct Block {
    passes: Vec<Pass>,
    copy: Mover,
    /// For the [`Prefetcher`].
    pub(crate) work: usize,
}

impl Block {
    /// The block that takes so much of each axis.
    pub(crate) fn new(packing: &Packing, extents: &[usize]) -> Self {
        let (blocking, mut block) = (&packing.blocking, Self::default());
        for part in packing.parts(extents) {
            if blocking.geometry.form == Form::Copy {
                block.copy.add(part.region(Move::COPY), blocking.geometry.routines);
                block.work = block.copy.work;
            } else {
                block.work += add_passes(&mut block.passes, &part, blocking, extents);
            }
        }
        block.passes.shrink_to_fit();
        block
    }

    pub(crate) fn heap_bytes(&self) -> usize {
        self.copy.heap_bytes() + self.passes.iter().map(Pass::heap_bytes).sum::<usize>()
    }

    /// # Safety
    /// The pointers are the block's first elements as the microkernel sees them, `update` is valid, and `staging` is the
    /// worker's staging buffer.
    #[inline(always)]
    pub(crate) unsafe fn run(
        &self,
        [a, b]: [*const u8; 2],
        out: *mut u8,
        update: &Update,
        staging: *mut u8,
        mut prefetcher: Option<&mut Prefetcher>,
    ) {
        // SAFETY: passed on to the caller; an entry exists only for an instruction set that the processor has.
        unsafe {
            if self.passes.is_empty() {
                return self.copy.run(b, out, update, staging, prefetcher);
            }
            let is_lean = prefetcher.is_none() && update.alpha.is_null() && !matches!(update.beta, Beta::By(_));
            for pass in &self.passes {
                let update = if pass.adds { &Update { beta: Beta::One, ..*update } } else { update };
                pass.entries[usize::from(is_lean)](pass, a, b, out, update, prefetcher.as_deref_mut());
            }
        }
    }
}

/// What becomes of one tensor's part of a block, outside the microkernel.
#[derive(Default)]
pub(crate) struct Traffic {
    /// It packs an operand, or unpacks the output.
    pub(crate) mover: Mover,
    /// It adds one of the output's buffers to another.
    pub(crate) merge: Mover,
    /// If the tensor is worth prefetching.
    pub(crate) lines: Option<Box<Lines>>,
}

impl Traffic {
    pub(crate) fn new(packing: &Packing, extents: &[usize], tensor: usize) -> Self {
        let (blocking, mut traffic) = (&packing.blocking, Self::default());
        let geometry = &blocking.geometry;
        if blocking.packed[tensor] {
            // The parts differ only along the lanes.
            for part in packing.parts(extents).take(if tensor == B || geometry.vectors()[tensor] { 2 } else { 1 }) {
                traffic.mover.add(part.region(Move::of(tensor)), geometry.routines);
                if tensor == OUT && blocking.buffered && blocking.count(Role::Depth) > 1 {
                    traffic.merge.add(part.region(Move::MERGE), geometry.routines);
                }
            }
        }
        if blocking.fetches_ahead(tensor) {
            let loops =
                geometry.dims.iter().zip(extents).map(|(dim, &extent)| Axis { extent, strides: [dim.strides[tensor]] });
            traffic.lines = Some(Box::new(Lines::new(loops.collect(), geometry.stored[tensor].size())));
        }
        traffic
    }

    pub(crate) fn heap_bytes(&self) -> usize {
        self.mover.heap_bytes() + self.merge.heap_bytes() + self.lines.as_deref().map_or(0, Lines::heap_bytes)
    }
}
