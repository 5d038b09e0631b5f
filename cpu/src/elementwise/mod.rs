//! The kernel of an [`Elementwise`] step: one pass over its tensors, a block at a time.
//!
//! `tiling` cuts the axes into blocks that fit the first-level cache, and `compile` turns the expression into a short
//! list of vector loops over one block, which are in `kernels/primitives.rs`. This file has the loops over blocks.

#![allow(unsafe_op_in_unsafe_fn, reason = "all is under the conditions of `ElementwiseKernel::run`")]

mod block;
mod compile;
mod estimate;
mod tiling;

use std::fmt;
use std::ops::Range;

use einfold_ir::{Elementwise, Scalar, Unary, Update};
use smallvec::SmallVec;

use crate::kernels::primitives::{Call, Primitive};
use crate::kernels::transfer::stream;
use crate::simd::LINE;
use crate::{Caches, Isa, Survey, share};
use block::{Block, Compute};
use tiling::{PerAxis, Tiling};

/// So many terms are added in a row, at each level of a long sum.
const FAN_IN: usize = 32;

/// A fold with fewer blocks of output than this is cut into parts, so that many threads have work.
const UNITS: usize = 128;

/// A part has at least so many blocks.
const PART_BLOCKS: usize = 16;

/// Writes a function of each of some consecutive elements. It is for callers that have no step, and takes no time to set up.
///
/// # Safety
/// Both addresses are valid for so many bytes of the type, and do not overlap. The type has the function, which is
/// neither `Neg` nor `Conj`.
pub unsafe fn map(function: Unary, scalar: Scalar, from: *const u8, to: *mut u8, bytes: usize) {
    run_alone(Primitive::Unary(function), scalar, from, to, bytes);
}

/// Finds the bounds of some consecutive floats.
///
/// # Safety
/// The address is valid for so many bytes of the type, which is `f32` or `f64`.
pub unsafe fn survey(scalar: Scalar, from: *const u8, bytes: usize) -> Survey {
    let mut survey = Survey::default();
    run_alone(Primitive::Survey, scalar, from, (&raw mut survey).cast(), bytes);
    survey
}

unsafe fn run_alone(primitive: Primitive, scalar: Scalar, from: *const u8, to: *mut u8, bytes: usize) {
    let call = Call { from: [from; 3], steps: [!0; 3], to, bytes, row_bytes: 0, signs: Default::default() };
    call.run((Isa::best().routines(scalar).elementwise)(primitive, scalar));
}

/// An [`Elementwise`] step, compiled for an instruction set. Its results do not depend on the number of threads.
pub struct ElementwiseKernel {
    step: Elementwise,
    tiling: Tiling,
    /// Indexed by which loops are at a shorter last block.
    blocks: SmallVec<[Block; 1]>,
    /// From the innermost. The folded ones are first.
    loops: SmallVec<[Loop; 3]>,
    output_blocks: usize,
    /// How many blocks are folded into each of the output's, and in how many parts.
    folded_blocks: usize,
    parts: usize,
    /// The buffer for one block's results, and how many of them a worker has for the levels of a fold.
    result_bytes: usize,
    levels: usize,
    buffer_bytes: usize,
    staging_bytes: usize,
    streams: bool,
    threads: usize,
}

/// The loop over one axis's blocks.
struct Loop {
    axis: usize,
    count: usize,
    /// The bit that selects the code for its last block, or 0 if that is as long as the others.
    edge: usize,
}

impl ElementwiseKernel {
    /// Compiles a step for at most so many threads.
    pub fn new(step: &Elementwise, isa: Isa, threads: usize) -> Self {
        let (tiling, routines) = (Tiling::new(step), isa.routines(step.compute()));
        let (extents, output) = (step.extents(), step.output());
        let (mut shapes, mut loops) = (SmallVec::<[PerAxis; 2]>::from_elem(tiling.block.clone(), 1), SmallVec::new());
        let (mut output_blocks, mut folded_blocks) = (1, 1);
        for &axis in &tiling.loops {
            let (count, rest) = (extents[axis].div_ceil(tiling.block[axis]), extents[axis] % tiling.block[axis]);
            let edge = if rest > 0 { shapes.len() } else { 0 };
            for whole in 0..edge {
                shapes.push(shapes[whole].clone());
                shapes[edge + whole][axis] = rest;
            }
            *(if output.strides[axis] == 0 { &mut folded_blocks } else { &mut output_blocks }) *= count;
            loops.push(Loop { axis, count, edge });
        }

        let output_bytes = step.elements(step.inputs().len()) * output.scalar.size() as f64;
        let streams = stream::AVAILABLE && output_blocks > 64 && output_bytes > Caches::host().shared as f64 / 4.0;
        let blocks: SmallVec<[Block; 1]> =
            shapes.iter().map(|shape| compile::compile(step, &tiling, shape, routines, streams)).collect();
        let parts = (UNITS / output_blocks).min(folded_blocks / PART_BLOCKS).max(1);
        Self {
            step: step.clone(),
            result_bytes: blocks[0].fold.as_ref().map_or(0, |it| it.join.bytes.next_multiple_of(LINE)),
            levels: if folded_blocks > 1 { 1 + folded_blocks.ilog(FAN_IN) as usize } else { 0 },
            buffer_bytes: blocks.iter().map(|it| it.buffer_bytes).max().unwrap_or(0),
            staging_bytes: blocks.iter().map(|it| it.staging_bytes).max().unwrap_or(0),
            threads: threads.clamp(1, output_blocks * parts),
            tiling,
            blocks,
            loops,
            output_blocks,
            folded_blocks,
            parts,
            streams,
        }
    }

    /// The same kernel on as many of its threads as so much scratch memory is enough for, and at least one.
    #[must_use]
    pub fn within(self, scratch_bytes: usize) -> Self {
        let threads = scratch_bytes.saturating_sub(self.part_bytes()) / self.worker_bytes();
        Self { threads: threads.clamp(1, self.threads), ..self }
    }

    /// The step that it runs.
    pub fn step(&self) -> &Elementwise {
        &self.step
    }

    /// The most threads that it uses.
    pub fn threads(&self) -> usize {
        self.threads
    }

    /// Roughly, the memory that it holds.
    pub fn table_bytes(&self) -> usize {
        self.blocks.iter().map(Block::bytes).sum()
    }

    /// The scratch memory that a run needs.
    pub fn scratch_bytes(&self) -> usize {
        self.part_bytes() + self.threads * self.worker_bytes()
    }

    /// The results of all parts.
    fn part_bytes(&self) -> usize {
        if self.parts > 1 { self.output_blocks * self.parts * self.result_bytes } else { 0 }
    }

    fn worker_bytes(&self) -> usize {
        self.buffer_bytes + self.staging_bytes + self.levels * self.result_bytes
    }

    /// Runs the step. `address` gives those of the inputs, the output and the scratch memory, numbered in this order.
    ///
    /// # Safety
    /// Each tensor's address is that of its element at index 0, and is valid for the step's [`span`](Elementwise::span) of it.
    /// No two indices reach the same element of the output, and no input overlaps it. `update` holds elements of the
    /// compute type. The scratch memory has [`scratch_bytes`](Self::scratch_bytes), aligned to [`SCRATCH_ALIGN`](crate::SCRATCH_ALIGN).
    pub unsafe fn run(&self, address: &dyn Fn(usize) -> *mut u8, update: &Update) {
        let tensors: Bases = (0..self.step.tensors().len()).map(address).collect();
        let job = &Job { kernel: self, tensors: &tensors, update, scratch: address(tensors.len()) };
        share(self.threads, self.output_blocks * self.parts, &|worker, units| {
            let mut worker = Worker::new(job, worker);
            units.for_each(|unit| worker.run(unit));
            if self.streams {
                stream::fence();
            }
        });
        if self.parts > 1 {
            let mut worker = Worker::new(job, 0);
            (0..self.output_blocks).for_each(|block| worker.join_parts(block));
            if self.streams {
                stream::fence();
            }
        }
    }
}

impl fmt::Display for ElementwiseKernel {
    /// Such as `one pass, blocks of 32×32`.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let extents: Vec<_> = self.tiling.axes.iter().rev().map(|&axis| self.tiling.block[axis].to_string()).collect();
        let block = if extents.is_empty() { "1".to_owned() } else { extents.join("×") };
        write!(f, "one pass, blocks of {block}")
    }
}

type Bases = SmallVec<[*mut u8; 12]>;

/// The arguments of one run.
struct Job<'a> {
    kernel: &'a ElementwiseKernel,
    tensors: &'a [*mut u8],
    update: &'a Update,
    scratch: *mut u8,
}

// SAFETY: workers only read the inputs, and write different blocks of the output and of the scratch memory.
unsafe impl Sync for Job<'_> {}

/// One thread's state.
struct Worker<'a> {
    job: &'a Job<'a>,
    /// What a [`Place`](block::Place) counts from.
    bases: Bases,
    staging: *mut u8,
    /// The current block's index in each loop.
    indices: PerAxis,
    /// The index of the code whose values the buffers hold.
    shape: Option<usize>,
}

impl<'a> Worker<'a> {
    #[inline]
    unsafe fn new(job: &'a Job<'a>, number: usize) -> Self {
        let kernel = job.kernel;
        let scratch = job.scratch.add(kernel.part_bytes() + number * kernel.worker_bytes());
        let bases = job.tensors.iter().copied().chain([scratch]).collect();
        let indices = kernel.loops.iter().map(|_| 0).collect();
        Self { job, bases, staging: scratch.add(kernel.buffer_bytes), indices, shape: None }
    }

    /// Moves to the block with this number. Returns the index of its code, and the outermost loop that has moved.
    #[inline]
    unsafe fn seek(&mut self, mut number: usize) -> (usize, usize) {
        let kernel = self.job.kernel;
        let (mut shape, mut advanced) = (0, 0);
        for (depth, (it, current)) in kernel.loops.iter().zip(&mut self.indices).enumerate() {
            let index = number % it.count;
            number /= it.count;
            shape |= if index + 1 == it.count { it.edge } else { 0 };
            if index != *current {
                let distance = (index as isize - *current as isize) * kernel.tiling.block[it.axis] as isize;
                for (base, access) in self.bases.iter_mut().zip(kernel.step.tensors()) {
                    *base = base.wrapping_offset(distance * access.strides[it.axis] * access.scalar.size() as isize);
                }
                (*current, advanced) = (index, depth);
            }
        }
        (shape, advanced)
    }

    /// Runs all but the last operation of the expression on the current block.
    #[inline]
    unsafe fn prepare(&mut self, shape: usize, advanced: usize) -> &'a Block {
        let code = &self.job.kernel.blocks[shape];
        let advanced = if self.shape.replace(shape) == Some(shape) { advanced } else { usize::MAX };
        block::run(&code.body, &self.bases, self.staging, advanced);
        code
    }

    fn out(&self) -> *mut u8 {
        self.bases[self.job.tensors.len() - 1]
    }

    unsafe fn write(&self, code: &Block, results: *const u8) {
        code.write.run(self.out(), results, self.out(), self.job.update, self.staging);
    }

    /// Computes one block of the output, or one part of its fold.
    unsafe fn run(&mut self, unit: usize) {
        let Job { kernel, update, scratch, .. } = *self.job;
        if kernel.blocks[0].fold.is_some() {
            let (first, part) = (unit / kernel.parts * kernel.folded_blocks, unit % kernel.parts);
            let bound =
                |part: usize| first + (kernel.folded_blocks as u128 * part as u128 / kernel.parts as u128) as usize;
            let (code, results, bytes) = self.fold(bound(part)..bound(part + 1));
            return match kernel.parts {
                1 => self.write(code, results),
                _ => scratch.add(unit * kernel.result_bytes).copy_from_nonoverlapping(results, bytes),
            };
        }
        let (shape, advanced) = self.seek(unit);
        let code = self.prepare(shape, advanced);
        if code.dense_output && update.is_overwrite() && !kernel.streams {
            return code.last.run(&self.bases, self.out());
        }
        let values = code.values.address(&self.bases);
        code.last.run(&self.bases, values);
        self.write(code, values);
    }

    /// Folds some blocks that share their output. Returns the last one's code, and where the results lie and their bytes.
    unsafe fn fold(&mut self, blocks: Range<usize>) -> (&'a Block, *const u8, usize) {
        let (mut levels, mut number) = (self.levels(), blocks.start);
        let (mut shape, mut advanced) = self.seek(number);
        loop {
            // Blocks of one shape accumulate element by element, and are then folded along their own axes together.
            let code = self.prepare(shape, advanced);
            let (folding, first) = (code.fold.as_ref().expect("the step folds"), (number, shape));
            code.last.run(&self.bases, code.values.address(&self.bases));
            while {
                number += 1;
                if number < blocks.end {
                    (shape, advanced) = self.seek(number);
                }
                number < blocks.end.min(first.0 + FAN_IN) && shape == first.1
            } {
                self.prepare(shape, advanced);
                block::run(&folding.accumulate, &self.bases, self.staging, 0);
            }
            block::run(&folding.reduce, &self.bases, self.staging, 0);
            let results = folding.results.address(&self.bases);
            if number == blocks.end {
                return (code, levels.finish(results, &folding.join), folding.join.bytes);
            }
            levels.push(results, &folding.join);
        }
    }

    unsafe fn join_parts(&mut self, output_block: usize) {
        let Job { kernel, scratch, .. } = *self.job;
        let code = &kernel.blocks[self.seek(output_block * kernel.folded_blocks).0];
        let (join, mut levels) = (&code.fold.as_ref().expect("the step folds").join, self.levels());
        let part = |part: usize| scratch.add((output_block * kernel.parts + part) * kernel.result_bytes);
        (0..kernel.parts - 1).for_each(|index| levels.push(part(index), join));
        self.write(code, levels.finish(part(kernel.parts - 1), join));
    }

    unsafe fn levels(&self) -> Levels {
        let kernel = self.job.kernel;
        Levels { first: self.staging.add(kernel.staging_bytes), stride: kernel.result_bytes, count: 0 }
    }
}

/// A long sum as a tree: each level takes [`FAN_IN`] terms, and then is one term of the next.
struct Levels {
    first: *mut u8,
    stride: usize,
    /// The terms so far. Its digits say how many each level holds.
    count: usize,
}

impl Levels {
    unsafe fn push(&mut self, mut term: *const u8, join: &Compute) {
        let (mut level, mut digits) = (self.first, self.count);
        self.count += 1;
        loop {
            match digits % FAN_IN {
                0 => level.copy_from_nonoverlapping(term, join.bytes),
                _ => join.run_on([level, term, term], level),
            }
            if digits % FAN_IN + 1 < FAN_IN {
                return;
            }
            (term, level, digits) = (level, level.add(self.stride), digits / FAN_IN);
        }
    }

    /// Joins all levels with the last term, in that term's place.
    unsafe fn finish(self, last: *mut u8, join: &Compute) -> *const u8 {
        let (mut level, mut digits) = (self.first.cast_const(), self.count);
        while digits > 0 {
            if digits % FAN_IN > 0 {
                join.run_on([level, last, last], last);
            }
            (level, digits) = (level.add(self.stride), digits / FAN_IN);
        }
        last
    }
}
