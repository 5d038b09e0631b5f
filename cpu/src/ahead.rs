//! Fetching the next block from memory while this one is packed, multiplied and unpacked.
//!
//! A block is many short runs, which a processor's own prefetcher does not follow, and packing alone would leave the
//! arithmetic units idle while it waits for them.

use crate::loops::{Loop, table};
use crate::simd::{LINE, prefetch_far};

/// The cache lines of one tensor's part of a block.
pub(crate) struct Lines {
    /// Where each run begins.
    runs: Vec<[isize; 1]>,
    /// The bytes of a run.
    length: usize,
}

impl Lines {
    pub(crate) fn new(mut loops: Vec<Loop<1>>, size: usize) -> Self {
        loops.retain(|it| it.extent > 1 && it.strides != [0]);
        loops.sort_by_key(|it| it.strides[0].unsigned_abs());
        let (mut start, mut length, mut taken) = (0, size, 0);
        // Gaps of less than a line are fetched anyway.
        while let Some(it) = loops.get(taken).filter(|it| it.strides[0].unsigned_abs() < length + LINE) {
            let [span] = it.at(it.extent - 1);
            (start, length, taken) = (start + span.min(0), length + span.unsigned_abs(), taken + 1);
        }
        Self { runs: table([start], loops.drain(taken..)), length }
    }

    pub(crate) fn bytes(&self) -> usize {
        size_of_val(&self.runs[..])
    }

    /// At most how many there are.
    pub(crate) fn count(&self) -> usize {
        self.runs.len() * (self.length.div_ceil(LINE) + 1)
    }
}

/// The lines that are still to be fetched.
pub(crate) struct Ahead<'a> {
    /// For each tensor: its next block, the runs not begun, and their length.
    queue: [(usize, &'a [[isize; 1]], usize); 3],
    /// What is left of the current run.
    line: usize,
    end: usize,
    /// In fractions of a line: what a unit of work earns, and what has been earned.
    rate: usize,
    credit: usize,
}

impl<'a> Ahead<'a> {
    const WHOLE: usize = 1 << 12;
    /// Lines are fetched at least so many at a time, so that small tiles seldom stop for it.
    const BURST: usize = 4 * Self::WHOLE;

    /// Spreads the lines of some tensors' next blocks evenly over so much work, whose unit is about a cycle.
    pub(crate) fn new(blocks: [Option<(*const u8, &'a Lines)>; 3], work: usize) -> Self {
        let lines: usize = blocks.iter().flatten().map(|(_, lines)| lines.count()).sum();
        let queue =
            blocks.map(|block| block.map_or((0, &[][..], 0), |(at, lines)| (at.addr(), &lines.runs[..], lines.length)));
        Self { queue, rate: (lines * Self::WHOLE).div_ceil(work.max(1)), line: 0, end: 0, credit: 0 }
    }

    /// Fetches the share of the lines that falls to so much work.
    #[inline(always)]
    pub(crate) fn during(ahead: &mut Option<&mut Self>, work: usize) {
        if let Some(ahead) = ahead {
            ahead.credit += ahead.rate * work;
            if ahead.credit >= Self::BURST {
                ahead.fetch();
            }
        }
    }

    #[inline(never)]
    fn fetch(&mut self) {
        let mut lines = self.credit / Self::WHOLE;
        self.credit %= Self::WHOLE;
        let (mut line, mut end) = (self.line, self.end);
        while lines > 0 {
            if line >= end {
                let Some((base, runs, length)) = self.queue.iter_mut().find(|(_, runs, _)| !runs.is_empty()) else {
                    self.rate = 0;
                    break;
                };
                let start = base.wrapping_add_signed(runs[0][0]);
                (*runs, line, end) = (&runs[1..], start - start % LINE, start + *length);
            }
            prefetch_far(std::ptr::without_provenance(line));
            (line, lines) = (line + LINE, lines - 1);
        }
        (self.line, self.end) = (line, end);
    }
}
