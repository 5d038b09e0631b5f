//! The problem that a kernel solves: one product or sum of strided tensors.

use crate::Types;
use crate::table::{Loop, merge};

/// The first operand's place in a triple of strides.
pub(crate) const A: usize = 0;
/// The second operand's place, and the only operand's.
pub(crate) const B: usize = 1;
/// The output's place.
pub(crate) const OUT: usize = 2;

/// One loop of a step.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Axis {
    /// At least 1.
    pub extent: usize,
    /// In elements, for `a`, `b` and the output. A tensor that lacks the axis has 0; if the output does, it is summed.
    pub strides: [isize; 3],
}

/// `out = Σ a · b`, or `out = Σ b`, over any axes. Equal steps can share a kernel.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Step {
    pub(crate) types: Types,
    pub(crate) unary: bool,
    /// In bytes, merged, and turned so that the output is written forwards.
    pub(crate) loops: Vec<Loop<3>>,
    /// Where the turned loops begin.
    pub(crate) start: [isize; 3],
}

impl Step {
    /// `out = Σ a · b`.
    ///
    /// # Panics
    /// If an extent is zero.
    pub fn product(types: impl Into<Types>, axes: impl IntoIterator<Item = Axis>) -> Self {
        let types = types.into();
        let mut start = [0; 3];
        let turn = |axis: Axis| {
            assert!(axis.extent > 0, "a step has no empty axis");
            let strides = [A, B, OUT].map(|it| axis.strides[it].wrapping_mul(types.stored[it].size() as isize));
            let mut it = Loop { extent: axis.extent, strides };
            if it.strides.iter().rev().find(|&&stride| stride != 0).is_some_and(|&stride| stride < 0) {
                start = crate::table::add(start, it.at(it.extent - 1));
                it.strides = it.strides.map(isize::wrapping_neg);
            }
            it
        };
        let mut loops = axes.into_iter().map(turn).collect();
        merge(&mut loops);
        Self { types, unary: false, loops, start }
    }

    /// `out = Σ b`: a sum, or with no summed axis a copy. All about `a` is ignored.
    ///
    /// # Panics
    /// If an extent is zero.
    pub fn sum(types: impl Into<Types>, axes: impl IntoIterator<Item = Axis>) -> Self {
        let mut types = types.into();
        (types.stored[A], types.conjugated[A]) = (types.compute, false);
        let without_a = |axis: Axis| Axis { strides: [0, axis.strides[B], axis.strides[OUT]], ..axis };
        Self { unary: true, ..Self::product(types, axes.into_iter().map(without_a)) }
    }

    /// How it reads and writes its elements.
    pub fn types(&self) -> Types {
        self.types
    }

    /// Whether it has no `a`.
    pub fn is_sum(&self) -> bool {
        self.unary
    }

    /// Its axes, merged where they can be, and turned so that the output is written forwards.
    pub fn axes(&self) -> impl Iterator<Item = Axis> {
        let elements = |it: &Loop<3>| [A, B, OUT].map(|at| it.strides[at] / self.types.stored[at].size() as isize);
        self.loops.iter().map(move |it| Axis { extent: it.extent, strides: elements(it) })
    }

    /// The bytes from each tensor's address to where the turned [`axes`](Self::axes) begin.
    pub fn start(&self) -> [isize; 3] {
        self.start
    }

    /// How many distinct elements of a tensor the step touches.
    pub(crate) fn elements(&self, tensor: usize) -> f64 {
        self.loops.iter().filter(|it| it.strides[tensor] != 0).map(|it| it.extent as f64).product()
    }

    /// How many terms it adds up.
    pub(crate) fn terms(&self) -> f64 {
        self.loops.iter().map(|it| it.extent as f64).product()
    }
}
