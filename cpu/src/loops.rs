//! Loops over several tensors at once: merging them, and listing their offsets.

use std::array::from_fn;

/// A loop that moves through `N` tensors.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Loop<const N: usize> {
    pub(crate) extent: usize,
    pub(crate) strides: [isize; N],
}

impl<const N: usize> Loop<N> {
    /// The offsets at one index.
    pub(crate) fn at(&self, index: usize) -> [isize; N] {
        self.strides.map(|stride| stride.wrapping_mul(index as isize))
    }
}

pub(crate) fn add<const N: usize>(a: [isize; N], b: [isize; N]) -> [isize; N] {
    from_fn(|tensor| a[tensor] + b[tensor])
}

/// Drops loops of extent 1, and joins each loop with the one that carries on where it ends in every tensor.
pub(crate) fn merge<const N: usize>(loops: &mut Vec<Loop<N>>) {
    loops.retain(|it| it.extent != 1);
    let mut inner = 0;
    while inner < loops.len() {
        let end = loops[inner].at(loops[inner].extent);
        match (0..loops.len()).find(|&outer| outer != inner && loops[outer].strides == end) {
            Some(outer) => {
                loops[inner].extent *= loops[outer].extent;
                loops.remove(outer);
                inner -= usize::from(outer < inner);
            }
            None => inner += 1,
        }
    }
}

/// Every offset that the loops reach from `start`, the first loop moving fastest.
pub(crate) fn table<const N: usize>(start: [isize; N], loops: impl IntoIterator<Item = Loop<N>>) -> Vec<[isize; N]> {
    let mut offsets = vec![start];
    for it in loops {
        let inner = offsets.len();
        offsets.reserve_exact(inner * (it.extent - 1));
        for previous in 0..inner * (it.extent - 1) {
            offsets.push(add(offsets[previous], it.strides));
        }
    }
    offsets
}
