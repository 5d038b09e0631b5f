//! Placing intermediates in one block of memory, reusing what the steps before have finished with.

use std::ops::Range;

use einfold_cpu::SCRATCH_ALIGN;

#[derive(Default)]
pub(super) struct Workspace {
    /// Sorted. Steps run depth first, so there are few.
    live: Vec<Range<usize>>,
    /// The most bytes in use at any time.
    pub(super) peak: usize,
}

impl Workspace {
    /// The offset of the first gap of this size.
    pub(super) fn take(&mut self, bytes: usize) -> usize {
        let bytes = bytes.max(1).next_multiple_of(SCRATCH_ALIGN);
        let (mut start, mut position) = (0, 0);
        while let Some(next) = self.live.get(position).filter(|next| next.start - start < bytes) {
            (start, position) = (next.end, position + 1);
        }
        // A total that saturates is refused when the memory is asked for.
        let end = start.saturating_add(bytes);
        self.live.insert(position, start..end);
        self.peak = self.peak.max(end);
        start
    }

    pub(super) fn release(&mut self, offset: usize) {
        self.live.retain(|range| range.start != offset);
    }
}
