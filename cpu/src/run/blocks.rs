//! The loops over a kernel's blocks: BLIS's three outer loops, the tree that adds up a long sum, and the threads.

#![allow(unsafe_op_in_unsafe_fn, reason = "all offsets lie in the step that `Kernel::run`'s caller vouches for")]

use std::ops::Range;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::AcqRel;

use einfold_ir::{A, Axis, B, Beta, OUT, Role, Update};
use smallvec::SmallVec;

use super::team::{Length, share_as};
use crate::kernels::nest::add;
use crate::kernels::prefetch::Prefetcher;
use crate::kernels::transfer::stream;
use crate::schedule::block::{Block, Traffic};
use crate::schedule::packing::{Packing, Scratch};

/// A step of less work, in cycles, is over by the time a sleeping thread has woken up.
const BRIEF_WORK: f64 = 2e5;

/// A step's blocks. The *shape* of a block has one bit for each ragged axis, which is set at that axis's last block.
pub(super) struct BlockLoops {
    /// By shape.
    blocks: Box<[Block]>,
    /// For each tensor: the bits of a shape that concern it, and its transfers, indexed by those bits. The
    /// list is empty if the tensor has no traffic.
    edges: [usize; 3],
    traffic: [Box<[Traffic]>; 3],
    /// The loops over the output's blocks, columns first, and over the depth's.
    kept: Vec<Cut>,
    summed: Vec<Cut>,
    /// The loops over each operand's blocks, if it is prepacked.
    prepacking: [Vec<Cut>; 2],
    column_blocks: usize,
    output_blocks: usize,
    depth_blocks: usize,
    units: usize,
    // As in `Blocking`.
    span: usize,
    parts: usize,
    fan_in: usize,
    buffered: bool,
    streams: bool,
    fetches: bool,
    length: Length,
    pub(super) scratch: Scratch,
}

/// The loop over one axis's blocks.
#[derive(Clone, Copy)]
struct Cut {
    /// Its strides are those of [`Place::offsets`].
    blocks: Axis<5>,
    /// Its bit in a shape, or 0 if its last block is as long as the others.
    edge: usize,
}

/// Where a block begins, and which shape it has.
#[derive(Clone, Copy, Default)]
struct Place {
    /// In `a`, `b` and the output, and then among the [`PREPACKED`] blocks of `a` and of `b`.
    offsets: [isize; 5],
    shape: usize,
}

const PREPACKED: usize = 3;

impl Place {
    fn moved(mut self, cuts: &[Cut], mut index: usize) -> Self {
        for cut in cuts {
            let position = index % cut.blocks.extent;
            index /= cut.blocks.extent;
            self.offsets = add(self.offsets, cut.blocks.at(position));
            self.shape |= if position + 1 == cut.blocks.extent { cut.edge } else { 0 };
        }
        self
    }
}

impl BlockLoops {
    pub(super) fn new(packing: &Packing) -> Self {
        let (blocking, dims) = (&packing.blocking, &packing.blocking.geometry.dims);
        let (mut kept, mut summed, mut edges) = (Vec::new(), Vec::new(), [0; 3]);
        let mut ragged: SmallVec<[usize; 4]> = SmallVec::new();
        let (mut prepacking, mut prepacked_bytes) = ([Vec::new(), Vec::new()], packing.scratch.packed);
        for role in Role::ALL.into_iter().rev() {
            for (index, dim) in dims.iter().enumerate().filter(|(_, dim)| dim.role == role && dim.block < dim.extent) {
                let edge = usize::from(dim.is_ragged()) << ragged.len();
                ragged.extend((edge > 0).then_some(index));
                (0..3).filter(|&tensor| dim.held[tensor]).for_each(|tensor| edges[tensor] |= edge);
                let [a, b, out] = Axis { extent: 1, strides: dim.strides }.at(dim.block);
                let mut cut = Cut { blocks: Axis { extent: dim.blocks(), strides: [a, b, out, 0, 0] }, edge };
                for operand in [A, B].into_iter().filter(|&it| blocking.prepacked[it] && dim.held[it]) {
                    cut.blocks.strides[PREPACKED + operand] = prepacked_bytes[operand] as isize;
                    prepacked_bytes[operand] *= dim.blocks();
                    prepacking[operand].push(cut);
                }
                if role == Role::Depth { &mut summed } else { &mut kept }.push(cut);
            }
        }
        let extents = |shape: usize| {
            let mut extents: SmallVec<[usize; 8]> = dims.iter().map(|dim| dim.block).collect();
            for (_, &index) in ragged.iter().enumerate().filter(|(bit, _)| shape >> bit & 1 == 1) {
                extents[index] = dims[index].extent % dims[index].block;
            }
            extents
        };
        let traffic = |tensor: usize| {
            let shapes = if blocking.packed[tensor] || blocking.fetches_ahead(tensor) { edges[tensor] + 1 } else { 0 };
            let of =
                |shape: usize| (shape & !edges[tensor] == 0).then(|| Traffic::new(packing, &extents(shape), tensor));
            (0..shapes).map(|shape| of(shape).unwrap_or_default()).collect()
        };
        let blocks: Box<[_]> = (0..1 << ragged.len()).map(|shape| Block::new(packing, &extents(shape))).collect();
        let (output_blocks, depth_blocks) = (blocking.output_blocks(), blocking.count(Role::Depth));
        let work = blocks[0].work as f64 * output_blocks as f64 * depth_blocks as f64;
        let is_brief =
            work < BRIEF_WORK && blocking.geometry.bytes.iter().sum::<f64>() < blocking.blocks.far_bytes as f64 / 2.0;
        Self {
            blocks,
            edges,
            traffic: [A, B, OUT].map(traffic),
            kept,
            summed,
            prepacking,
            column_blocks: blocking.count(Role::Column),
            output_blocks,
            depth_blocks,
            units: blocking.units(),
            span: blocking.span,
            parts: blocking.parts,
            fan_in: blocking.blocks.fan_in,
            buffered: blocking.buffered,
            streams: blocking.streams,
            fetches: (0..3).any(|tensor| blocking.fetches_ahead(tensor)),
            length: if is_brief { Length::Brief } else { Length::Long },
            scratch: packing.scratch,
        }
    }

    pub(super) fn heap_bytes(&self) -> usize {
        let blocks = self.blocks.iter().map(|it| size_of::<Block>() + it.heap_bytes());
        let traffic = self.traffic.iter().flatten().map(|it| size_of::<Traffic>() + it.heap_bytes());
        size_of::<Self>()
            + [&self.kept, &self.summed].into_iter().chain(&self.prepacking).map(Vec::capacity).sum::<usize>()
                * size_of::<Cut>()
            + blocks.chain(traffic).sum::<usize>()
    }

    /// # Safety
    /// As [`Kernel::run`](super::kernel::Kernel::run), after any swap and with the step's start added.
    pub(super) unsafe fn run(&self, operands: [*const u8; 2], out: *mut u8, update: &Update, scratch: *mut u8) {
        let run = Run { loops: self, operands, out, update, scratch };
        if self.output_blocks > 1 || self.depth_blocks > 1 || self.streams {
            return run.all();
        }
        // A small step is one block, and cannot afford the loops around it.
        let (mut worker, place) = (run.worker(0), Place::default());
        let operands = run.pack(&mut worker, place, None);
        if self.scratch.levels == 0 {
            self.blocks[0].run(operands, out, update, worker.staging, None);
        } else {
            self.blocks[0].run(operands, worker.levels, &Update::OVERWRITE, worker.staging, None);
            run.unpack(&worker, worker.levels, place, update, None);
        }
    }

    #[inline]
    fn traffic(&self, tensor: usize, place: Place) -> Option<&Traffic> {
        self.traffic[tensor].get(place.shape & self.edges[tensor])
    }

    /// What tells one packed block of an operand from another.
    #[inline]
    fn identity(&self, operand: usize, place: Place) -> Option<(isize, usize)> {
        Some((place.offsets[operand], place.shape & self.edges[operand]))
    }

    fn place(&self, [output, depth]: [usize; 2]) -> Place {
        Place::default().moved(&self.kept, output).moved(&self.summed, depth)
    }
}

/// One call of a kernel.
struct Run<'a> {
    loops: &'a BlockLoops,
    operands: [*const u8; 2],
    out: *mut u8,
    update: &'a Update,
    scratch: *mut u8,
}

// SAFETY: each unit writes its own blocks of the output or of the shared buffers, and each worker its own buffers.
unsafe impl Sync for Run<'_> {}

/// One thread's buffers.
struct Worker {
    staging: *mut u8,
    operands: [*mut u8; 2],
    /// The [identity](BlockLoops::identity) of the block in each operand's buffer.
    holds: [Option<(isize, usize)>; 2],
    levels: *mut u8,
}

/// Where a block's products go.
#[derive(Clone, Copy)]
enum Target<'a> {
    /// To the output, under this update. If the output is packed, they pass through a buffer.
    Output(&'a Update),
    /// To a buffer, under this update.
    Buffer(*mut u8, &'a Update),
}

impl Run<'_> {
    #[inline]
    fn worker(&self, number: usize) -> Worker {
        let layout = &self.loops.scratch;
        let staging = self.scratch.wrapping_add(layout.starts()[2] + number * layout.each());
        let a = staging.wrapping_add(layout.staging);
        let b = a.wrapping_add(layout.own(A));
        Worker { staging, operands: [a, b], holds: [None; 2], levels: b.wrapping_add(layout.own(B)) }
    }

    #[inline(never)]
    unsafe fn all(&self) {
        let (loops, layout) = (self.loops, &self.loops.scratch);
        if loops.parts > 1 {
            self.scratch.add(layout.sums).write_bytes(0, layout.flags);
        }
        if layout.prepacked != [0; 2] {
            self.prepack();
        }
        // To overwrite the output, adding in a buffer gives the same bits as adding in place, and saves unpacking.
        let buffered = loops.buffered || (layout.levels > 0 && self.update.is_overwrite());
        share_as(loops.length, layout.workers, loops.units, &|worker, units| {
            let mut worker = self.worker(worker);
            for unit in units {
                match buffered && loops.depth_blocks > 1 {
                    true => self.in_buffers(&mut worker, unit),
                    false => self.in_place(&mut worker, unit),
                }
            }
            if loops.streams {
                stream::fence();
            }
        });
    }

    /// Packs all blocks of the prepacked operands, each on one thread.
    unsafe fn prepack(&self) {
        let (loops, [of_a, of_b]) = (self.loops, self.loops.scratch.prepacked);
        share_as(loops.length, loops.scratch.workers, of_a + of_b, &|worker, units| {
            let staging = self.worker(worker).staging;
            for unit in units {
                let (operand, block) = if unit < of_a { (A, unit) } else { (B, unit - of_a) };
                let place = Place::default().moved(&loops.prepacking[operand], block);
                let (from, to) =
                    (self.operands[operand].offset(place.offsets[operand]), self.prepacked(operand, place));
                let mover = &loops.traffic(operand, place).expect("the operand is packed").mover;
                mover.run(from, to, &Update::OVERWRITE, staging, None);
            }
        });
    }

    unsafe fn prepacked(&self, operand: usize, place: Place) -> *mut u8 {
        self.scratch.add(self.loops.scratch.starts()[operand]).offset(place.offsets[PREPACKED + operand])
    }

    /// A span of the output's blocks, to which each block of the depth is added in turn.
    unsafe fn in_place(&self, worker: &mut Worker, unit: usize) {
        let BlockLoops { column_blocks, span, depth_blocks, .. } = *self.loops;
        let spans = column_blocks.div_ceil(span);
        let (row, first) = (unit / spans * column_blocks, unit % spans * span);
        let (outputs, mut update) = (row + first..row + column_blocks.min(first + span), *self.update);
        for depth in 0..depth_blocks {
            if depth == 1 && self.loops.streams {
                stream::fence();
            }
            for output in outputs.clone() {
                let next = match (output + 1 < outputs.end, depth + 1 < depth_blocks) {
                    (true, _) => [output + 1, depth],
                    (false, true) => [outputs.start, depth + 1],
                    (false, false) => [outputs.end, 0],
                };
                self.compute(worker, [output, depth], next, Target::Output(&update));
            }
            update.beta = Beta::One;
        }
    }

    /// One part of the depth for one block of the output, summed in buffers.
    unsafe fn in_buffers(&self, worker: &mut Worker, unit: usize) {
        let BlockLoops { parts, depth_blocks, .. } = *self.loops;
        let (output, top_level) = (unit / parts, self.loops.scratch.levels - 1);
        let bound = |part: usize| (depth_blocks as u128 * part as u128 / parts as u128) as usize;
        let (place, top) =
            (self.loops.place([output, 0]), if parts > 1 { self.part(unit) } else { self.level(worker, top_level) });
        self.sum(worker, output, bound(unit % parts)..bound(unit % parts + 1), top_level, top);
        if parts == 1 {
            self.unpack(worker, top, place, self.update, None);
        } else if self.join_parts(worker, unit, place) {
            self.unpack(worker, self.part(output * parts), place, self.update, None);
        }
    }

    /// Sums blocks of the depth into a buffer. No buffer takes more than `fan_in` additions, so rounding stays small.
    unsafe fn sum(&self, worker: &mut Worker, output: usize, depths: Range<usize>, level: usize, into: *mut u8) {
        let stride = self.loops.fan_in.pow(level as u32);
        let mut update = Update::OVERWRITE;
        for first in depths.clone().step_by(stride) {
            if level == 0 {
                let next = if first + 1 < self.loops.depth_blocks { [output, first + 1] } else { [output + 1, 0] };
                self.compute(worker, [output, first], next, Target::Buffer(into, &update));
            } else {
                let below = self.level(worker, level - 1);
                self.sum(worker, output, first..depths.end.min(first + stride), level - 1, below);
                self.merge(worker, below, into, self.loops.place([output, 0]), &update);
            }
            update = Update::ADD;
        }
    }

    /// Adds up the parts of a block in a fixed binary tree, so that the result does not depend on which thread ran which.
    /// Whoever finishes the second half of a subtree adds it to the first. `true` for the one who finishes the root.
    unsafe fn join_parts(&self, worker: &Worker, unit: usize, place: Place) -> bool {
        let (parts, flags) = (self.loops.parts, self.scratch.add(self.loops.scratch.sums));
        let (first, part) = (unit - unit % parts, unit % parts);
        for half in (0..parts.next_power_of_two().ilog2()).map(|level| 1 << level) {
            let left = part & !(2 * half - 1);
            if left + half < parts {
                if !AtomicBool::from_ptr(flags.add(first + left + half).cast()).swap(true, AcqRel) {
                    return false;
                }
                self.merge(worker, self.part(first + left + half), self.part(first + left), place, &Update::ADD);
            }
        }
        true
    }

    /// Runs one block, given by its numbers in the output and the depth. Meanwhile it prefetches the block that is
    /// likely to be `next`.
    unsafe fn compute(&self, worker: &mut Worker, block: [usize; 2], next: [usize; 2], target: Target<'_>) {
        let (loops, place) = (self.loops, self.loops.place(block));
        let (into, update, unpacking) = match target {
            Target::Buffer(buffer, update) => (buffer, update, None),
            Target::Output(update) if loops.scratch.levels > 0 => (worker.levels, &Update::OVERWRITE, Some(update)),
            Target::Output(update) => (self.out.offset(place.offsets[OUT]), update, None),
        };
        let mut prefetcher = None;
        if loops.fetches && next[0] < loops.output_blocks {
            let (next, origins) = (loops.place(next), [self.operands[A], self.operands[B], self.out]);
            let lines = |tensor: usize| {
                let lines = loops.traffic(tensor, next)?.lines.as_deref()?;
                (next.offsets[tensor] != place.offsets[tensor])
                    .then(|| (origins[tensor].offset(next.offsets[tensor]), lines))
            };
            let moves = |&it: &usize| {
                if it == OUT {
                    unpacking.is_some()
                } else {
                    loops.scratch.prepacked[it] == 0 && worker.holds[it] != loops.identity(it, place)
                }
            };
            let moved = (0..3).filter(moves).filter_map(|tensor| loops.traffic(tensor, place));
            let work = moved.fold(loops.blocks[place.shape].work, |work, it| work + it.mover.work);
            prefetcher = Some(Prefetcher::new([A, B, OUT].map(lines), work));
        }
        let operands = self.pack(worker, place, prefetcher.as_mut());
        loops.blocks[place.shape].run(operands, into, update, worker.staging, prefetcher.as_mut());
        if let Some(update) = unpacking {
            self.unpack(worker, into, place, update, prefetcher.as_mut());
        }
    }

    /// A block's operands as the microkernel sees them. It packs those that need it, unless the worker holds them already.
    #[inline(always)]
    unsafe fn pack(
        &self,
        worker: &mut Worker,
        place: Place,
        mut prefetcher: Option<&mut Prefetcher>,
    ) -> [*const u8; 2] {
        let mut operands = self.operands;
        for operand in [A, B] {
            operands[operand] = operands[operand].offset(place.offsets[operand]);
            if self.loops.scratch.prepacked[operand] > 0 {
                operands[operand] = self.prepacked(operand, place);
            } else if let Some(traffic) =
                self.loops.traffic(operand, place).filter(|_| self.loops.scratch.packed[operand] > 0)
            {
                let (wanted, buffer) = (self.loops.identity(operand, place), worker.operands[operand]);
                if std::mem::replace(&mut worker.holds[operand], wanted) != wanted {
                    traffic.mover.run(
                        operands[operand],
                        buffer,
                        &Update::OVERWRITE,
                        worker.staging,
                        prefetcher.as_deref_mut(),
                    );
                }
                operands[operand] = buffer;
            }
        }
        operands
    }

    #[inline]
    unsafe fn unpack(
        &self,
        worker: &Worker,
        buffer: *mut u8,
        place: Place,
        update: &Update,
        prefetcher: Option<&mut Prefetcher>,
    ) {
        let mover = &self.loops.traffic(OUT, place).expect("the output is packed").mover;
        mover.run(buffer, self.out.offset(place.offsets[OUT]), update, worker.staging, prefetcher);
    }

    unsafe fn merge(&self, worker: &Worker, from: *mut u8, to: *mut u8, place: Place, update: &Update) {
        self.loops.traffic(OUT, place).expect("the output is packed").merge.run(from, to, update, worker.staging, None);
    }

    unsafe fn level(&self, worker: &Worker, level: usize) -> *mut u8 {
        worker.levels.add(level * self.loops.scratch.packed[OUT])
    }

    unsafe fn part(&self, unit: usize) -> *mut u8 {
        self.scratch.add(unit * self.loops.scratch.packed[OUT])
    }
}
