//! Placing buffers in one block of memory, so that those which are never live together share it.

use std::cmp::Reverse;

use einfold_cpu::SCRATCH_ALIGN;

/// While more buffers than this are live, the others get memory of their own, so that placing takes linear time.
const MOST_LIVE: usize = 64;

/// It is told when each buffer is taken and released, and then places them all.
#[derive(Default)]
pub(super) struct Workspace {
    buffers: Vec<Buffer>,
}

struct Buffer {
    bytes: usize,
    /// Whether it belongs at the upper end. A tree that runs depth first leaves no gaps if its levels alternate.
    upper: bool,
    /// The first buffer that is taken after its release.
    successor: usize,
}

/// The offset of each buffer, and the size of the block. A size that saturates is refused when it is asked for.
pub(super) struct Placement {
    pub(super) offsets: Vec<usize>,
    pub(super) bytes: usize,
}

impl Workspace {
    /// A new buffer's number. They count up from 0.
    pub(super) fn take(&mut self, bytes: usize, upper: bool) -> usize {
        let bytes = bytes.clamp(1, isize::MAX as usize).next_multiple_of(SCRATCH_ALIGN);
        self.buffers.push(Buffer { bytes, upper, successor: usize::MAX });
        self.buffers.len() - 1
    }

    pub(super) fn release(&mut self, buffer: usize) {
        self.buffers[buffer].successor = self.buffers.len();
    }

    /// How many buffers have been taken.
    pub(super) fn taken(&self) -> usize {
        self.buffers.len()
    }

    /// The smaller of two placements: the largest buffers first, and all in their order from both ends.
    pub(super) fn place(&self) -> Placement {
        let (rivals, apart) = self.rivals();
        let mut order: Vec<_> = (0..self.buffers.len()).filter(|&buffer| !apart[buffer]).collect();
        let two_ended = self.fill(&order, &rivals, |buffer| self.buffers[buffer].upper);
        order.sort_by_key(|&buffer| Reverse(self.buffers[buffer].bytes));
        let by_size = self.fill(&order, &rivals, |_| false);
        let mut placement = if two_ended.bytes < by_size.bytes { two_ended } else { by_size };
        for buffer in (0..self.buffers.len()).filter(|&buffer| apart[buffer]) {
            placement.offsets[buffer] = placement.bytes;
            placement.bytes = placement.bytes.saturating_add(self.buffers[buffer].bytes);
        }
        placement
    }

    /// For each buffer, those that are live with it, and whether it is set apart from all.
    fn rivals(&self) -> (Vec<Vec<u32>>, Vec<bool>) {
        let count = self.buffers.len();
        let (mut rivals, mut apart) = (vec![Vec::new(); count], vec![false; count]);
        let mut live: Vec<usize> = Vec::new();
        for buffer in 0..count {
            live.retain(|&other| self.buffers[other].successor > buffer);
            if live.len() == MOST_LIVE {
                let cost = |position: usize| {
                    let Buffer { bytes, successor, .. } = self.buffers[live[position]];
                    bytes as f64 / (successor.min(count) - buffer) as f64
                };
                let cheapest = (0..MOST_LIVE).min_by(|&x, &y| cost(x).total_cmp(&cost(y))).unwrap_or(0);
                apart[live.swap_remove(cheapest)] = true;
            }
            live.iter().for_each(|&other| rivals[other].push(buffer as u32));
            rivals[buffer].extend(live.iter().map(|&other| other as u32));
            live.push(buffer);
        }
        (rivals, apart)
    }

    /// Puts each buffer in turn in the first gap from its end of the block.
    fn fill(&self, order: &[usize], rivals: &[Vec<u32>], upper: impl Fn(usize) -> bool) -> Placement {
        // Measured from the buffer's own end, and empty until it is placed.
        let mut spans = vec![(0_usize, 0_usize); self.buffers.len()];
        let (mut bytes, mut taken) = (0, Vec::new());
        for &buffer in order {
            let (size, mut start, mut opposite) = (self.buffers[buffer].bytes, 0, 0);
            taken.clear();
            for rival in rivals[buffer].iter().map(|&rival| rival as usize).filter(|&rival| spans[rival].1 > 0) {
                if upper(rival) == upper(buffer) {
                    taken.push(spans[rival]);
                } else {
                    opposite = spans[rival].1.max(opposite);
                }
            }
            taken.sort_unstable();
            for &(from, to) in &taken {
                if from.saturating_sub(start) >= size {
                    break;
                }
                start = start.max(to);
            }
            spans[buffer] = (start, start.saturating_add(size));
            bytes = spans[buffer].1.saturating_add(opposite).max(bytes);
        }
        let offset = |(buffer, (start, end)): (usize, (usize, usize))| if upper(buffer) { bytes - end } else { start };
        Placement { offsets: spans.into_iter().enumerate().map(offset).collect(), bytes }
    }
}
