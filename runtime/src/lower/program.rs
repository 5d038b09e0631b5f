//! A contraction, ready to run: a list of kernels, and the stages that say how often and on which threads they run.

use std::ops::Range;
use std::sync::Arc;

use einfold_cpu::{Isa, Scalar};
use einfold_planner::Label;

use super::Kernel;

/// A contraction, ready to run.
#[derive(Default)]
pub(crate) struct Program {
    pub(crate) ops: Vec<Op>,
    /// They refer to `ops` by position. With none, each op is one of the CPU's kernels, and runs once, in order.
    pub(crate) stages: Vec<Stage>,
    /// The intermediates and the kernels' scratch memory.
    pub(crate) workspace_bytes: usize,
    /// Roughly, the memory of the ops and their kernels.
    pub(crate) own_bytes: usize,
    /// Where in the workspace the table of base addresses is, if it is too long for the stack.
    pub(crate) bases_offset: Option<usize>,
    /// Whether it only writes the zeros of an empty sum, which no `alpha` may turn into NaN.
    pub(crate) clears: bool,
    pub(crate) output_shape: Vec<usize>,
    pub(crate) output_elements: usize,
    /// The thread count that it was made for, if that mattered.
    pub(crate) threads: Option<usize>,
}

impl Program {
    /// The bytes of its workspace and of a result of this type, or `usize::MAX` if they are more.
    pub(crate) fn peak_bytes(&self, result: Scalar) -> usize {
        self.workspace_bytes.saturating_add(self.output_elements * result.size())
    }

    /// A bound on the memory that it holds, with its key and with what [`own_bytes`](Self::own_bytes) leaves out.
    pub(crate) fn held_bytes(&self) -> usize {
        2 * self.own_bytes + 256 * self.ops.len() + 4096
    }

    /// What its kernels are for, such as `avx2` or `sm_90`.
    pub(crate) fn architecture(&self) -> String {
        match self.ops.first().map(|op| &*op.kernel) {
            #[cfg(feature = "cuda")]
            Some(Kernel::Gpu(kernel)) => format!("sm_{}", kernel.capability),
            _ => Isa::best().to_string(),
        }
    }
}

/// Where threads run side by side, each has a seat: a number, and a part of the workspace to itself.
pub(crate) enum Stage {
    /// Ops that run in order.
    Ops(Range<usize>),
    /// Runs of ops that do not depend on each other.
    Fork {
        tasks: Vec<Range<usize>>,
        seats: usize,
    },
    Chunks(Chunks),
    Slices(Box<Slices>),
}

/// The steps that have one label, run on a range of it at a time so that intermediates stay in cache.
pub(crate) struct Chunks {
    pub(crate) label: Label,
    pub(crate) extent: usize,
    pub(crate) count: usize,
    pub(crate) ops: Range<usize>,
    /// The same for the last chunk, which may be shorter.
    pub(crate) last: Range<usize>,
    pub(crate) seats: usize,
}

/// The steps that a sliced label reaches, run once for each slice. Slice `block * terms + term` belongs to that block
/// of the output.
pub(crate) struct Slices {
    pub(crate) each: Vec<Stage>,
    pub(crate) blocks: u64,
    pub(crate) terms: u64,
    /// Without one, each slice writes its block itself.
    pub(crate) sum: Option<Sum>,
    /// The op that writes zeros to a block, for a range of slices that has none of it.
    pub(crate) clear: usize,
    pub(crate) seats: usize,
}

/// How the slices of a block are added up, in buffers of the compute type. Each slice's last op writes the first.
pub(crate) struct Sum {
    /// For each buffer, how many slices are in one of its terms.
    pub(crate) spans: Vec<u64>,
    /// The first of the ops that add each buffer to the next. The last of them adds the last buffer to itself, which is
    /// how one seat's sum joins another's.
    pub(crate) merges: usize,
    /// The op that takes the last buffer to the output.
    pub(crate) gather: usize,
    /// If the exponent is carried apart: room for an `i64` for each seat, and then one for each block.
    pub(crate) exponents: Option<Address>,
}

/// One kernel, and where its tensors are.
pub(crate) struct Op {
    /// Equal steps share it.
    pub(crate) kernel: Arc<Kernel>,
    /// `a`, `b`, the result and the scratch memory.
    pub(crate) addresses: [Address; 4],
    /// Whether it writes as its stage is told to. The others overwrite.
    pub(crate) last: bool,
    /// The type and the bytes of its result, if their exponent is then taken apart.
    pub(crate) scales: Option<(Scalar, usize)>,
    pub(crate) purpose: Purpose,
}

/// An offset from one of a call's base addresses.
#[derive(Default)]
pub(crate) struct Address {
    pub(crate) base: usize,
    pub(crate) offset: usize,
    /// The bytes from one seat to the next.
    pub(crate) seat_stride: usize,
    pub(crate) moves: Box<[Move]>,
}

impl Address {
    pub(crate) const ZERO: usize = 0;
    pub(crate) const OUTPUT: usize = 1;
    pub(crate) const WORKSPACE: usize = 2;
    /// The first of them.
    pub(crate) const OPERANDS: usize = 3;

    /// The bytes to add to `offset` in a seat, for the slice or chunk with this number.
    #[inline]
    pub(crate) fn shift(&self, seat: usize, number: u64) -> isize {
        let moved = self.moves.iter().map(|it| (number / it.period % it.count) as isize * it.bytes);
        (seat * self.seat_stride) as isize + moved.sum::<isize>()
    }
}

/// One digit of a slice's or chunk's number, and the bytes that each unit of it moves a tensor by.
#[derive(Clone, Copy)]
pub(crate) struct Move {
    pub(crate) period: u64,
    pub(crate) count: u64,
    pub(crate) bytes: isize,
}

/// What a kernel is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Purpose {
    /// Summing the labels that only this operand has, or all that there is to do for a lone operand.
    Reduce(usize),
    /// This step of the path.
    Step(usize),
    /// Adding up slices or chunks, or taking their sum to the output.
    Gather,
    /// Writing the zeros of an empty sum.
    Clear,
}
