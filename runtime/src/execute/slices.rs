//! Running slices and adding them up. The order of the additions depends only on the range and the number of seats.

#![allow(unsafe_op_in_unsafe_fn, reason = "as in `stages`")]

use std::ops::Range;

use einfold_cpu::{Beta, Update, share};

use super::exponent;
use super::stages::{At, Staged};
use crate::lower::{Slices, Sum};

/// With so many blocks for each seat, a seat takes whole blocks. With fewer, the seats divide each block's slices.
const BLOCKS_PER_SEAT: u64 = 4;

impl Staged<'_> {
    pub(super) unsafe fn slices(&self, slices: &Slices, update: &Update) -> i64 {
        let touched = self.slices.end.div_ceil(slices.terms) - self.slices.start / slices.terms;
        let by_blocks = slices.terms == 1 || touched >= BLOCKS_PER_SEAT * slices.seats as u64;
        let (seats, parts) = if by_blocks { (slices.seats, 1) } else { (1, slices.seats) };
        share(seats, slices.blocks as usize, &|seat, blocks| {
            for block in blocks {
                let exponent = self.block(slices, At { seat, number: block as u64 * slices.terms }, parts, update);
                self.exponent(slices, slices.seats + block).into_iter().for_each(|slot| slot.write(exponent));
            }
        });
        self.align_blocks(slices)
    }

    /// Writes the block of the output that begins with a slice, sharing its slices between so many seats.
    unsafe fn block(&self, slices: &Slices, at: At, parts: usize, update: &Update) -> i64 {
        let range = self.slices.start.max(at.number)..self.slices.end.min(at.number + slices.terms);
        if range.is_empty() {
            self.op(slices.clear, at, at.seat, &update.without_alpha());
            return exponent::OF_ZERO;
        }
        let Some(sum) = &slices.sum else { return self.stages(&slices.each, at, update) };
        let exponent = match (range.end - range.start).min(parts as u64) {
            1 => self.sum(slices, sum, sum.spans.len() - 1, at.seat, range),
            parts => self.sum_in_parts(slices, sum, parts, range),
        };
        self.op(sum.gather, at, at.seat, update);
        exponent
    }

    /// Sums slices into the first seat's last buffer. A part has the seat of its number, whichever thread runs it.
    unsafe fn sum_in_parts(&self, slices: &Slices, sum: &Sum, parts: u64, range: Range<u64>) -> i64 {
        let (top, length) = (sum.spans.len() - 1, u128::from(range.end - range.start));
        let bound = |part: usize| range.start + (length * part as u128 / u128::from(parts)) as u64;
        share(parts as usize, parts as usize, &|_, parts| {
            for part in parts {
                let exponent = self.sum(slices, sum, top, part, bound(part)..bound(part + 1));
                self.exponent(slices, part).into_iter().for_each(|slot| slot.write(exponent));
            }
        });
        let exponent = |part| self.exponent(slices, part).map_or(0, |slot| slot.read());
        (1..parts as usize)
            .fold(exponent(0), |so_far, part| self.merge(sum, top, [part, 0], exponent(part), Some(so_far)))
    }

    /// Sums slices into one of a seat's buffers. None takes many terms, so rounding stays small.
    unsafe fn sum(&self, slices: &Slices, sum: &Sum, level: usize, seat: usize, range: Range<u64>) -> i64 {
        let (mut so_far, mut first) = (None, range.start);
        while first < range.end {
            let end = first.saturating_add(sum.spans[level]).min(range.end);
            so_far = Some(match level.checked_sub(1) {
                None => self.stages(&slices.each, At { seat, number: first }, &adding(so_far)),
                Some(below) => {
                    self.merge(sum, below, [seat; 2], self.sum(slices, sum, below, seat, first..end), so_far)
                }
            });
            first = end;
        }
        so_far.unwrap_or(0)
    }

    /// Adds one seat's buffer to the next level's in another, and returns the sum's exponent. Without an exponent
    /// `so_far`, it overwrites.
    unsafe fn merge(&self, sum: &Sum, level: usize, [from, to]: [usize; 2], term: i64, so_far: Option<i64>) -> i64 {
        let (op, at) = (sum.merges + level, At { seat: from, number: 0 });
        let (common, taken) = match so_far.filter(|_| sum.exponents.is_some()) {
            Some(old) => (old.max(term), self.scaled_op(op, at, to, [term, old].map(|it| it - old.max(term)))),
            None => (term, self.op(op, at, to, &adding(so_far))),
        };
        (common + taken).max(exponent::OF_ZERO)
    }

    /// Gives all blocks of the output the largest of their exponents.
    unsafe fn align_blocks(&self, slices: &Slices) -> i64 {
        let Some(first) = self.exponent(slices, slices.seats) else { return 0 };
        let exponents = std::slice::from_raw_parts(first, slices.blocks as usize);
        let common = exponents.iter().copied().max().unwrap_or(0);
        for (block, exponent) in (0..).zip(exponents).filter(|&(_, &exponent)| exponent < common) {
            self.scaled_op(slices.clear, At { seat: 0, number: block * slices.terms }, 0, [0, exponent - common]);
        }
        common
    }

    /// Where an exponent is kept, if the program has them.
    unsafe fn exponent(&self, slices: &Slices, slot: usize) -> Option<*mut i64> {
        Some(self.bases.find(slices.sum.as_ref()?.exponents.as_ref()?).cast::<i64>().add(slot))
    }
}

fn adding(so_far: Option<i64>) -> Update {
    so_far.map_or(Update::OVERWRITE, |_| Update::new(None, Beta::One))
}
