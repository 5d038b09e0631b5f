//! Cutting the blocks further, into *units* of work that keep all threads busy.

use einfold_ir::{A, B, OUT, Role};

use super::blocking::Blocking;
use super::strategy::Form;
use crate::simd::LINE;

/// From this size on, halving a role repeats too little of the other operand's traffic to matter.
const AMPLE: usize = 256;

/// An operand is prepacked if that divides a thread's packing by so much, and the copy takes at most so many bytes and a
/// quarter of the scratch memory that is allowed.
const PREPACKING_GAIN: f64 = 2.5;
const PREPACKED_BYTES: usize = 64 << 20;

/// The most axes whose last block is shorter than the others, among the summed ones and in all. A kernel holds one
/// compiled block for each combination of them, so this bounds its size.
const RAGGED_DEPTH: usize = 2;
const RAGGED: usize = 4;

impl Blocking {
    /// Makes the blocks final, for at most so many threads.
    pub(super) fn share(&mut self, threads: usize) {
        if threads > 1 {
            self.balance(threads);
        }
        let is_one_block = self.geometry.dims.iter().all(|dim| dim.block == dim.extent);
        if !is_one_block {
            self.even_out(RAGGED_DEPTH, true);
            self.even_out(RAGGED, false);
        }
        if !self.ordered {
            self.settle_order();
        }
        if !is_one_block {
            self.span = self.widest_span(threads);
            self.threads = threads.min(self.units());
            self.prepacked = [A, B].map(|operand| self.repays_prepacking(operand));
        }
    }

    /// Whether the threads would otherwise spend much longer on packing the same blocks again and again.
    fn repays_prepacking(&self, operand: usize) -> bool {
        if !self.packed[operand] || matches!(self.geometry.form, Form::Elementwise | Form::Copy) {
            return false;
        }
        let (block, blocks, threads) = (self.bytes(operand) as f64, self.distinct_blocks(operand), self.threads as f64);
        // The bytes that the busiest thread packs.
        let (own, shared) = (block * self.visits(operand) / threads, block * (blocks / threads).max(1.0));
        let room = self.blocks.scratch_bytes.min(PREPACKED_BYTES * 4) as f64 / 4.0;
        own >= PREPACKING_GAIN * shared && own - shared >= self.blocks.middle_bytes as f64 && block * blocks <= room
    }

    /// Whether a tensor is an operand that is [prepacked](Self::prepacked).
    pub(crate) fn is_prepacked(&self, tensor: usize) -> bool {
        tensor != OUT && self.prepacked[tensor]
    }

    /// How many different blocks a tensor has. Those at an edge count by their size.
    pub(crate) fn distinct_blocks(&self, tensor: usize) -> f64 {
        self.geometry
            .dims
            .iter()
            .filter(|dim| dim.held[tensor])
            .map(|dim| dim.extent as f64 / dim.block as f64)
            .product()
    }

    /// How many times any thread brings in a block of a tensor. Those at an edge count by their size.
    pub(crate) fn visits(&self, tensor: usize) -> f64 {
        let blocks: f64 = self.geometry.dims.iter().map(|dim| dim.extent as f64 / dim.block as f64).product();
        let count = |role| self.count(role) as f64;
        let stays = self.packed[OUT] || self.bytes(OUT) * self.span <= self.blocks.middle_bytes;
        let uses = match tensor {
            _ if self.geometry.form == Form::Elementwise && tensor != OUT => 1.0,
            A if count(Role::Depth) == 1.0 => count(Role::Column),
            A => self.span as f64,
            B if count(Role::Depth) * count(Role::Column) == 1.0 => count(Role::Row),
            OUT if stays => count(Role::Depth),
            _ => 1.0,
        };
        (blocks / uses).max(if tensor == OUT { 1.0 } else { self.threads as f64 })
    }

    /// Cuts along the role that loses least by it, until the units divide evenly among the threads.
    fn balance(&mut self, threads: usize) {
        let mut done = Role::ALL.map(|role| role == Role::Depth && self.ordered);
        loop {
            let units = self.output_blocks() * self.parts;
            let is_even = 10 * units >= 9 * units.next_multiple_of(threads) && self.are_alike(units, 1, threads);
            let open = Role::ALL.into_iter().rev().filter(|&role| !done[role as usize] && self.merit(role) > 1);
            let Some(role) = open.max_by_key(|&role| self.merit(role)) else { return };
            if is_even && (units >= 4 * threads || self.merit(role) < AMPLE) {
                return;
            }
            done[role as usize] = if role == Role::Depth {
                let possible = self.count(role) > self.parts || self.cut_again(role);
                self.parts += usize::from(possible);
                !possible
            } else {
                !self.cut_again(role)
            };
        }
    }

    /// Whether so many units are of about one size, or so many that their sizes do not matter.
    fn are_alike(&self, units: usize, span: usize, threads: usize) -> bool {
        threads == 1 || units >= 4 * threads || self.unevenness(span) <= 1.1
    }

    /// How cheaply a role can be cut again: about the size of a block along it.
    fn merit(&self, role: Role) -> usize {
        let output = self.geometry.bytes[OUT];
        let all_sums = (self.parts + 1) as f64 * output;
        match role {
            Role::Batch => usize::MAX,
            // Each part writes its own copy of the output, and those have to be added up.
            Role::Depth if output > self.blocks.middle_bytes as f64 => 0,
            Role::Depth if 2.0 * all_sums > self.blocks.scratch_bytes as f64 => 0,
            Role::Depth => self.geometry.total(role) / self.parts / 4,
            // Shorter runs come more slowly from memory.
            Role::Column if (self.streams_b() || self.packs_rows_once()) && self.geometry.form != Form::Dot => {
                (self.size(role) * self.geometry.routines.size).div_ceil(LINE).max(self.size(role).min(2))
            }
            _ => self.size(role),
        }
    }

    /// Makes more blocks along a role's slowest axis that has room.
    fn cut_again(&mut self, role: Role) -> bool {
        let dims = self.geometry.dims.iter_mut().filter(|dim| dim.role == role && dim.block > dim.grain);
        let Some(dim) = dims.max_by_key(|dim| dim.reach()) else { return false };
        let (before, mut count) = (dim.blocks(), dim.blocks());
        while dim.blocks() == before && dim.block > dim.grain {
            count += 1;
            dim.cut(count);
        }
        dim.blocks() > before
    }

    /// Shrinks blocks to divisors of their extents, where that changes them least, until at most `most` axes are ragged:
    /// of the summed axes `in_depth`, or else of all.
    fn even_out(&mut self, most: usize, in_depth: bool) {
        let dims = &mut self.geometry.dims;
        while dims.iter().filter(|dim| dim.is_ragged() && (!in_depth || dim.role == Role::Depth)).count() > most {
            let open = dims.iter_mut().filter(|dim| dim.is_ragged() && in_depth == (dim.role == Role::Depth));
            let divided = open.map(|dim| ((1..dim.block).rfind(|&it| dim.extent.is_multiple_of(it)).unwrap_or(1), dim));
            let Some((divisor, dim)) = divided.max_by_key(|(divisor, dim)| 256 * divisor / dim.block) else { return };
            dim.block = divisor;
        }
    }

    /// The most column blocks in a unit that still leave the threads evenly loaded.
    fn widest_span(&self, threads: usize) -> usize {
        let repacks_a = self.packed[A] && !self.packed[OUT] && self.count(Role::Depth) > 1;
        if !repacks_a || self.geometry.form == Form::Elementwise {
            return 1;
        }
        let (columns, all) = (self.count(Role::Column), self.output_blocks());
        let units = |span: usize| all / columns * columns.div_ceil(span);
        let is_even = |span: usize| {
            16 * units(span).div_ceil(threads) * span <= 17 * all.div_ceil(threads)
                && self.are_alike(units(span), span, threads)
        };
        (1..=columns.min(64)).rev().find(|&span| is_even(span)).unwrap_or(1)
    }
}
