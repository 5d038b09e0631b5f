//! Sorting a block's loops by their part in moving it.

use super::{FROM, TO};
use crate::loops::{Loop, merge};
use crate::simd::PIECE;

/// How the elements move.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Method {
    /// In runs that are contiguous on both sides.
    Runs,
    /// Through registers, from the axes that are contiguous in the source to those contiguous in the target.
    Transpose,
    /// One at a time.
    Elements,
}

/// A block's loops, sorted by their part in moving it.
pub(crate) struct Route {
    pub(crate) method: Method,
    /// For the source and the target, the loops that the method reads or writes contiguously.
    pub(super) contiguous: [Vec<Loop<2>>; 2],
    /// Innermost first.
    pub(super) others: Vec<Loop<2>>,
    /// The side that is walked in order, because it is the one in far memory.
    pub(super) far: usize,
    /// Whether a transpose asks for that side a little ahead. The processor does so by itself only within a page.
    pub(crate) leads: bool,
}

impl Route {
    /// It may transpose if the source has the `shortest` run of bytes. Below a piece, a whole piece is read from each.
    pub(crate) fn new(mut loops: Vec<Loop<2>>, sizes: [usize; 2], far: usize, shortest: Option<usize>) -> Self {
        merge(&mut loops);
        loops.sort_by_key(|it| it.strides[far].unsigned_abs().wrapping_sub(1));
        let mut route =
            Self { method: Method::Runs, contiguous: [Vec::new(), Vec::new()], others: loops, far, leads: false };
        if let Some(run) = route.others.iter().position(|it| it.strides == sizes.map(|size| size as isize)) {
            route.contiguous[TO].push(route.others.remove(run));
            return route;
        }
        let all = route.others.clone();
        // Both sides may want the same loop; the one that is shorter so far gets it.
        while let Some((side, next)) = {
            let shorter = usize::from(route.length(TO) < route.length(FROM));
            [shorter, 1 - shorter].into_iter().find_map(|side| {
                let stride = (sizes[side] * route.length(side)) as isize;
                Some((side, route.others.iter().position(|it| it.strides[side] == stride)?))
            })
        } {
            route.contiguous[side].push(route.others.remove(next));
        }
        let size = sizes[FROM].max(sizes[TO]);
        if shortest.is_some_and(|shortest| route.length(FROM) * size >= shortest)
            && route.length(TO) * size >= PIECE
            && route.length(TO).min(route.length(FROM)) > 1
        {
            Self { method: Method::Transpose, ..route }
        } else {
            Self { method: Method::Elements, contiguous: [Vec::new(), Vec::new()], others: all, ..route }
        }
    }

    /// How many elements the method finds contiguous on one side. Runs are counted on the target's.
    pub(crate) fn length(&self, side: usize) -> usize {
        self.contiguous[side].iter().map(|it| it.extent).product()
    }
}
