//! Running a program whose ops repeat or run side by side.

#![allow(unsafe_op_in_unsafe_fn, reason = "all addresses are those of the program that `run`'s caller vouches for")]

use std::ops::Range;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};
use std::time::Instant;

use einfold_cpu::{Update, share};

use super::exponent;
use super::run::Bases;
use crate::lower::{Chunks, Program, Stage};
use crate::profile::Clock;

/// One call of a program.
///
/// A tree's result is the product of all its tensors, so the exponents that are taken out of them simply add up. Each
/// method returns the sum of those that its ops took.
pub(super) struct Staged<'a> {
    pub(super) program: &'a Program,
    pub(super) bases: Bases,
    /// The slices to run.
    pub(super) slices: Range<u64>,
    /// Times each op.
    pub(super) clock: Option<&'a Clock>,
    /// Where a GPU's kernels go. Its programs have one seat, and carry no exponent apart.
    #[cfg(feature = "cuda")]
    pub(super) queue: Option<&'a crate::cuda::Queue<'a>>,
}

/// Which run of an op is meant.
#[derive(Clone, Copy, Default)]
pub(super) struct At {
    pub(super) seat: usize,
    /// Of the slice or chunk.
    pub(super) number: u64,
}

impl<'a> Staged<'a> {
    pub(super) fn new(program: &'a Program, bases: Bases, slices: Range<u64>) -> Self {
        Self {
            program,
            bases,
            slices,
            clock: None,
            #[cfg(feature = "cuda")]
            queue: None,
        }
    }

    /// # Safety
    /// As for [`run`](super::run::run). The slices are the plan's.
    #[inline(never)]
    pub(super) unsafe fn run(&self, update: &Update) -> i64 {
        let update = if self.program.clears { &update.without_alpha() } else { update };
        match &self.program.stages[..] {
            [] => self.ops(&(0..self.program.ops.len()), At::default(), update),
            stages => exponent::stated(self.stages(stages, At::default(), update)),
        }
    }

    pub(super) unsafe fn stages(&self, stages: &[Stage], at: At, update: &Update) -> i64 {
        let run = |stage: &Stage| match stage {
            Stage::Ops(ops) => self.ops(ops, at, update),
            Stage::Fork { tasks, seats } => self.fork(tasks, *seats, at),
            Stage::Chunks(chunks) => self.chunks(chunks, update),
            Stage::Slices(slices) => self.slices(slices, update),
        };
        stages.iter().map(run).sum()
    }

    unsafe fn fork(&self, tasks: &[Range<usize>], seats: usize, at: At) -> i64 {
        let exponent = AtomicI64::new(0);
        share(seats, tasks.len(), &|seat, units| {
            let run = |task: usize| self.ops(&tasks[task], At { seat, ..at }, &Update::OVERWRITE);
            exponent.fetch_add(units.map(run).sum(), Relaxed);
        });
        exponent.into_inner()
    }

    unsafe fn chunks(&self, chunks: &Chunks, update: &Update) -> i64 {
        share(chunks.seats, chunks.count, &|seat, numbers| {
            for number in numbers {
                let ops = if number + 1 == chunks.count { &chunks.last } else { &chunks.ops };
                self.ops(ops, At { seat, number: number as u64 }, update);
            }
        });
        0
    }

    unsafe fn ops(&self, ops: &Range<usize>, at: At, update: &Update) -> i64 {
        let run =
            |op: usize| self.op(op, at, at.seat, if self.program.ops[op].last { update } else { &Update::OVERWRITE });
        ops.clone().map(run).sum()
    }

    /// Runs one op, whose result is in `out_seat`.
    #[inline]
    pub(super) unsafe fn op(&self, op: usize, at: At, out_seat: usize, update: &Update) -> i64 {
        let op = &self.program.ops[op];
        let find = |slot: usize, seat| {
            self.bases.find(&op.addresses[slot]).wrapping_offset(op.addresses[slot].shift(seat, at.number))
        };
        let out = find(2, out_seat);
        #[cfg(feature = "cuda")]
        if let (Some(queue), crate::lower::Kernel::Gpu(kernel)) = (self.queue, &*op.kernel) {
            let addresses = [find(0, at.seat), find(1, at.seat), out, find(3, at.seat)];
            queue.run(kernel, addresses.map(|address| address.addr() as u64), update, &[]);
            return 0;
        }
        let started = self.clock.map(|clock| (clock, Instant::now()));
        op.kernel.on_cpu(|kernel| kernel.run(find(0, at.seat), find(1, at.seat), out, update, find(3, at.seat)));
        started.inspect(|(clock, started)| clock.add(op, at.seat, started.elapsed()));
        op.scales.map_or(0, |(scalar, bytes)| exponent::take(scalar, out, bytes))
    }

    /// Runs an op as `out = 2^alpha * result + 2^beta * out`, in a program that carries its exponent apart.
    pub(super) unsafe fn scaled_op(&self, op: usize, at: At, out_seat: usize, powers: [i64; 2]) -> i64 {
        let scalar = self.program.ops.iter().find_map(|op| op.scales).expect("the program is scaled").0;
        exponent::with_update(scalar, powers, |update| self.op(op, at, out_seat, update))
    }
}
