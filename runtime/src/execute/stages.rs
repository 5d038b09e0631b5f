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
    program: &'a Program,
    pub(super) bases: Bases,
    /// The slices to run.
    pub(super) slices: Range<u64>,
    clock: Option<&'a Clock>,
}

/// Which run of an op is meant.
#[derive(Clone, Copy, Default)]
pub(super) struct At {
    pub(super) seat: usize,
    /// Of the slice or chunk.
    pub(super) number: u64,
}

impl<'a> Staged<'a> {
    /// # Safety
    /// As for [`run`](super::run::run). The slices are the plan's.
    #[inline(never)]
    pub(super) unsafe fn run(program: &'a Program, bases: Bases, update: &Update, slices: Range<u64>) -> i64 {
        exponent::stated(Self { program, bases, slices, clock: None }.stages(&program.stages, At::default(), update))
    }

    /// The same for any program, as an overwrite with each op on the clock.
    pub(super) unsafe fn clocked(program: &'a Program, bases: Bases, slices: Range<u64>, clock: &'a Clock) {
        let in_order = [Stage::Ops(0..program.ops.len())];
        let stages = if program.stages.is_empty() { &in_order } else { &program.stages[..] };
        Self { program, bases, slices, clock: Some(clock) }.stages(stages, At::default(), &Update::OVERWRITE);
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
        let started = self.clock.map(|clock| (clock, Instant::now()));
        op.kernel.run(find(0, at.seat), find(1, at.seat), out, update, find(3, at.seat));
        started.inspect(|(clock, started)| clock.add(op, at.seat, started.elapsed()));
        op.scales.map_or(0, |(scalar, bytes)| exponent::take(scalar, out, bytes))
    }

    /// Runs an op as `out = 2^alpha * result + 2^beta * out`, in a program that carries its exponent apart.
    pub(super) unsafe fn scaled_op(&self, op: usize, at: At, out_seat: usize, powers: [i64; 2]) -> i64 {
        let scalar = self.program.ops.iter().find_map(|op| op.scales).expect("the program is scaled").0;
        exponent::with_update(scalar, powers, |update| self.op(op, at, out_seat, update))
    }
}
