//! A transfer's loops, worked out beforehand. Its few tables of offsets have a fixed bound on their length.

use std::ptr;

use einfold_ir::{Axes, Axis, Update};

use super::route::{FROM, Method, Route, TO, period};
use crate::kernels::nest::{Nest, offsets};
use crate::kernels::prefetch::{Entry, Prefetcher};
use crate::simd::PIECE;

/// A loop of this length hides the cost of starting it. Shorter ones are unrolled into a table.
const LONG: usize = 8;

/// The most entries of that table.
const PATTERN: usize = 32;

/// A move of one box, ready to run. Offsets and strides are in bytes.
pub(crate) struct Transfer {
    pub(super) entries: [Entry<Self>; 2],
    pub(super) start: [isize; 2],
    pub(super) nest: Nest<2>,
    /// The offsets of the runs or elements at each step of the nest: the short loops inside it, unrolled.
    pub(super) pattern: Box<[[isize; 2]]>,
    /// How many elements are contiguous in the target.
    pub(super) length: usize,
    /// How many steps of the nest's inner loop make a batch. Prefetching has its turn between batches.
    pub(super) batch: usize,
    /// Whether a batch runs through its steps for each entry of the pattern, and not the other way round.
    pub(super) pattern_outside: bool,
    pub(super) transposition: Option<Box<Transposition>>,
    pub(super) points: Option<Box<Points>>,
    /// For the [`Prefetcher`]: the work of one step of the inner loop, or of one patch; and all of it.
    pub(super) step_work: usize,
    pub(crate) work: usize,
}

/// A transpose sees its box as a matrix, whose columns are contiguous in the source and whose rows are in the target.
pub(super) struct Transposition {
    /// Where each column begins in the source, and each row in the target.
    pub(super) columns: Periodic,
    pub(super) rows: Periodic,
    pub(super) far: usize,
    pub(super) leads: bool,
}

/// What is interleaved or deinterleaved.
pub(super) struct Points {
    pub(super) count: usize,
    /// The bytes from one point to the next, and from a point to its last piece.
    pub(super) stride: isize,
    pub(super) last_piece: usize,
    /// For each piece of a point, where its coordinates' runs begin. A point shorter than a piece repeats the last.
    pub(super) runs: Box<[isize]>,
}

impl Points {
    /// For points on one side of a move, whose elements have `size` bytes.
    fn new(contiguous: &[Axes<2>; 2], side: usize, size: usize) -> Self {
        let (all, points, tall) = (offsets(&contiguous[side]), contiguous[1 - side][0], PIECE / size);
        let (last, mut runs) = (all.len().saturating_sub(tall), Vec::with_capacity(all.len().next_multiple_of(tall)));
        for first in (0..all.len()).step_by(tall).map(|first| first.min(last)) {
            runs.extend((first..first + tall).map(|it| all[it.min(all.len() - 1)][1 - side]));
        }
        Self { count: points.extent, stride: points.strides[side], last_piece: last * size, runs: runs.into() }
    }
}

/// A sequence of offsets that repeats after one table, moved by a stride.
pub(super) struct Periodic {
    /// The first period, which is a whole number of patches. Then one patch more: the offsets that no whole patch takes,
    /// filled up with the last.
    pub(super) table: Box<[isize]>,
    pub(super) period: usize,
    pub(super) stride: isize,
    pub(super) count: usize,
}

impl Periodic {
    /// The offsets on one side of some loops, for patches that take `granule` of them at a time.
    fn new(loops: &[Axis<2>], side: usize, granule: usize) -> Self {
        let (last, inner) = loops.split_last().expect("a transpose has a loop on each side");
        let each: usize = inner.iter().map(|it| it.extent).product();
        let (count, period) = (each * last.extent, period(each, granule));
        let offset = |mut index: usize| {
            let within = inner.iter().fold(0, |offset, it| {
                let digit = index % it.extent;
                index /= it.extent;
                offset + it.at(digit)[side]
            });
            within + last.at(index)[side]
        };
        let (whole, stride) = (count - count % granule, last.at(period / each)[side]);
        let period = period.min(whole);
        let rest = (whole..whole + granule).map(|index| index.min(count - 1));
        Self { table: (0..period).chain(rest).map(offset).collect(), period, stride, count }
    }
}

impl Transfer {
    /// For elements of at most `size` bytes, of which a register holds `lanes`.
    pub(super) fn new(route: Route, entries: [Entry<Self>; 2], size: usize, lanes: usize, leads: bool) -> Self {
        /// The work between two turns of the prefetcher.
        const BATCH_WORK: usize = 64;
        /// The fewest steps of a batch whose pattern is outside. Its lines stay in the first-level cache meanwhile.
        const STEPS_INSIDE: usize = 32;
        let mut length = route.length(TO);
        let Route { method, start, contiguous, mut others, far } = route;
        let (mut unrolled, mut entries_so_far, mut transposition) = (0, 1, None);
        let mut points = None;
        match method {
            Method::Deinterleave => points = Some(Box::new(Points::new(&contiguous, FROM, size))),
            Method::Interleave => points = Some(Box::new(Points::new(&contiguous, TO, size))),
            // These take their run as the inner loop, so that `Elements` can stand in for them under an update.
            Method::Reversed | Method::Alternate => {
                others.insert(0, contiguous[TO][0]);
                length = 1;
            }
            // The repeats are its pattern, for the same reason.
            Method::Repeated => unrolled = 1,
            Method::Transpose => {
                let columns = Periodic::new(&contiguous[TO], FROM, lanes);
                let rows = Periodic::new(&contiguous[FROM], TO, PIECE / size);
                transposition = Some(Box::new(Transposition { columns, rows, far, leads }));
            }
            Method::Runs | Method::Elements => {
                while let [it, _, ..] = others[unrolled..]
                    && it.extent < LONG
                    && entries_so_far * it.extent <= PATTERN
                {
                    (unrolled, entries_so_far) = (unrolled + 1, entries_so_far * it.extent);
                }
            }
        }
        let (pattern, nest) = (offsets(&others[..unrolled]).into_boxed_slice(), Nest::new(&others[unrolled..]));
        let (units, step_work) = match (&transposition, &points) {
            (Some(it), _) => (length.div_ceil(lanes) * it.rows.count.div_ceil(PIECE / size), 4 * PIECE / size),
            (_, Some(it)) => (it.count.div_ceil(lanes), 2 * it.runs.len()),
            _ => (1, pattern.len() * (1 + (length * size).div_ceil(PIECE))),
        };
        let work = others[unrolled..].iter().fold(units * step_work, |work, it| work * it.extent);
        let pattern_outside = pattern.len() == 1
            || (method == Method::Elements && pattern.len() <= 2 * LONG && nest.inner.extent >= 2 * LONG);
        let least = if pattern.len() > 1 && pattern_outside { STEPS_INSIDE } else { 1 };
        let batch = BATCH_WORK.div_ceil(step_work).max(least);
        Self { entries, start, nest, pattern, length, batch, pattern_outside, transposition, points, step_work, work }
    }

    pub(crate) fn heap_bytes(&self) -> usize {
        let tables =
            |it: &Transposition| size_of_val(it) + size_of_val(&*it.columns.table) + size_of_val(&*it.rows.table);
        let points = self.points.as_deref().map_or(0, |it| size_of_val(it) + size_of_val(&*it.runs));
        size_of_val(&*self.pattern)
            + self.nest.outer.heap_bytes()
            + self.transposition.as_deref().map_or(0, tables)
            + points
    }

    /// # Safety
    /// The pointers are the block's first elements, the two sides do not overlap, and `update` is valid.
    #[inline]
    pub(crate) unsafe fn run(
        &self,
        from: *const u8,
        to: *mut u8,
        update: &Update,
        prefetcher: Option<&mut Prefetcher>,
    ) {
        let (from, to) = (from.offset(self.start[FROM]), to.offset(self.start[TO]));
        self.entries[usize::from(!update.is_overwrite())](self, from, ptr::null(), to, update, prefetcher);
    }
}

/// Runs the body with the two pointers moved to each step of the nest's outer loops.
macro_rules! each_outer {
    ($plan:ident, $from:ident, $to:ident, $body:block) => {
        let (mut $from, mut $to, mut indices) = ($from, $to, 0);
        let (outer, [from_end, to_end]) = ($plan.nest.outer.wheels(), $plan.nest.inner.at($plan.nest.inner.extent));
        loop {
            $body
            let Some(jump) = $crate::kernels::nest::advance(outer, &mut indices) else { break };
            ($from, $to) = ($from.wrapping_offset(from_end + jump[0]), $to.wrapping_offset(to_end + jump[1]));
        }
    };
}
pub(super) use each_outer;

/// Runs the body with the two pointers moved to each run or element. A closure would lose the instruction set.
macro_rules! each_run {
    ($plan:ident, $from:ident, $to:ident, $prefetcher:ident, $body:block) => {
        let einfold_ir::Axis { extent, strides: [from_stride, to_stride] } = $plan.nest.inner;
        let (pattern, pattern_outside) = (&*$plan.pattern, $plan.pattern_outside);
        let most = if $prefetcher.is_some() || (pattern_outside && pattern.len() > 1) { $plan.batch } else { extent };
        $crate::kernels::transfer::plan::each_outer!($plan, $from, $to, {
            let (mut $from, mut $to, mut left) = ($from, $to, extent);
            while left > 0 {
                let steps = left.min(most);
                Prefetcher::during(&mut $prefetcher, steps * $plan.step_work);
                if pattern_outside {
                    for &[from_offset, to_offset] in pattern {
                        let (mut $from, mut $to) = ($from.offset(from_offset), $to.offset(to_offset));
                        for _ in 0..steps {
                            $body($from, $to) = ($from.wrapping_offset(from_stride), $to.wrapping_offset(to_stride));
                        }
                    }
                    $from = $from.wrapping_offset(from_stride * steps as isize);
                    $to = $to.wrapping_offset(to_stride * steps as isize);
                } else {
                    for _ in 0..steps {
                        for &[from_offset, to_offset] in pattern {
                            let ($from, $to) = ($from.offset(from_offset), $to.offset(to_offset));
                            $body
                        }
                        ($from, $to) = ($from.wrapping_offset(from_stride), $to.wrapping_offset(to_stride));
                    }
                }
                left -= steps;
            }
        });
    };
}
pub(super) use each_run;
