//! Which shapes of the microkernel are compiled. Each one costs every user build time, so a shape exists only if the
//! registers hold it and a taller one could not stand in for it at about the same speed.

use crate::simd::number::Number;
use crate::simd::{Real, Simd};

/// How a microkernel reads `a`. It always reads one vector of `b` for each column.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Read {
    /// One element for each row, broadcast to every lane.
    Element,
    /// One vector for each row.
    Vector,
    /// One vector for each column. There is one row.
    Paired,
}

pub(crate) const MAX_ROWS: usize = 6;
pub(crate) const MAX_COLUMNS: usize = 4;

/// Into how many interleaved sums a tile may split its depth, so that no addition waits for the one before.
pub(crate) const WAYS: usize = 4;

/// Only a tile with at most so many registers of sums interleaves. Larger ones have independent work enough.
pub(crate) const INTERLEAVED_SUMS: usize = 2;

/// The shape of a tile: the part of the output that a microkernel keeps in registers. A column is one vector wide.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Shape {
    pub(crate) read: Read,
    pub(crate) rows: usize,
    pub(crate) columns: usize,
}

/// The microkernels of one instruction set and element type.
#[derive(Clone, Copy)]
pub(crate) struct Shapes {
    registers: usize,
    /// A complex sum takes two registers.
    pub(crate) complex: bool,
    /// Integer sums are exact in any order, and their additions are quick, so they are never interleaved.
    pub(crate) integer: bool,
    /// The same holds in a tropical semiring, where each product also takes a register until it is added.
    pub(crate) tropical: bool,
    pub(crate) free_masks: bool,
    fallback: bool,
    /// Whether `b` holds halves, which are widened as they are read.
    pub(crate) widens: bool,
    /// By read, columns and whether the tile must take a mask: a bit for each height that is compiled.
    heights: [[[u8; 2]; MAX_COLUMNS + 1]; 3],
}

impl Shapes {
    pub(crate) const fn of<S: Simd, N: Number<S>>() -> Self {
        let mut shapes = Self {
            registers: S::REGISTERS,
            complex: N::COMPLEX,
            integer: N::INTEGER,
            tropical: N::Real::TROPICAL,
            free_masks: S::FREE_MASKS,
            fallback: S::FALLBACK,
            widens: N::WIDENS,
            heights: [[[0; 2]; _]; _],
        };
        let mut index = 0;
        while index < 3 * MAX_ROWS * MAX_COLUMNS {
            let read = [Read::Element, Read::Vector, Read::Paired][index % 3];
            let shape = Shape { read, rows: index / 3 % MAX_ROWS + 1, columns: index / 3 / MAX_ROWS + 1 };
            let (bit, masks) = ((shapes.has(shape) as u8) << shape.rows, shapes.takes_mask(shape));
            shapes.heights[read as usize][shape.columns][0] |= bit;
            shapes.heights[read as usize][shape.columns][1] |= if masks { bit } else { 0 };
            index += 1;
        }
        shapes
    }

    /// Whether the shape is compiled.
    pub(crate) const fn has(&self, shape: Shape) -> bool {
        let Shape { read, rows, columns } = shape;
        let wanted = match read {
            // Widening in the microkernel pays only where `b` is hardly reused.
            Read::Paired if self.widens => false,
            _ if self.widens => rows <= 2 && (!self.fallback || columns <= 2),
            // These are compiled in the user's crate, so there are few.
            Read::Element if self.tropical && !self.integer && !self.fallback => {
                matches!((rows, columns), (1 | 6, 1 | 2))
            }
            Read::Element if self.tropical => matches!((rows, columns), (1, 1) | (2, 2)),
            Read::Vector if self.tropical => matches!((rows, columns), (1, 1) | (2, 2)),
            Read::Paired if self.tropical => rows == 1 && columns == 1,
            // Integer products are slow enough that small tiles keep up.
            Read::Paired if self.integer || self.fallback => rows == 1 && columns <= 2,
            Read::Vector if self.integer || self.fallback => matches!((rows, columns), (1, 1) | (1 | 2, 2)),
            Read::Element if self.integer => matches!((rows, columns), (1 | 4, 1) | (1 | 2, 2)),
            Read::Element if self.fallback => columns <= 2 && (rows <= 2 || self.sums(rows, columns) == 8),
            Read::Paired => rows == 1,
            // Exchanging the operands gives the transposed tile, so narrow ones are needed only at edges.
            Read::Vector => rows <= 4 && !matches!((rows, columns), (2 | 3, 1) | (3, 2)),
            Read::Element => !matches!((rows, columns), (5, 1)),
        };
        // The compiler needs one more register to apply a mask than to hold it.
        let mask = if self.takes_mask(shape) && !self.free_masks { 2 } else { 0 };
        let spread = if self.complex && !matches!(read, Read::Element) { self.registers / 16 } else { 0 };
        wanted && self.sums(rows, columns) + columns + 1 + mask + spread <= self.registers
    }

    /// Whether a compiled shape has a lean form too. Only a tile with few sums is over soon enough to gain by that.
    #[inline]
    pub(crate) const fn has_lean(&self, rows: usize, columns: usize) -> bool {
        let is_narrow = self.sums(rows, columns) <= 4 || columns == 1 && self.sums(rows, columns) <= 6;
        is_narrow && !(self.integer || self.tropical || self.fallback || self.widens)
    }

    /// Whether the shape can read and write partial vectors: all of them under [`Read::Vector`], or else those of its
    /// last column. Where masks are slow, wider tiles end in a vector that overlaps the one before instead.
    pub(crate) const fn takes_mask(&self, Shape { read, rows, columns }: Shape) -> bool {
        match read {
            _ if self.free_masks => true,
            // With masks on both operands the compiler keeps a ninth sum in memory.
            Read::Vector => self.sums(rows, columns) <= self.registers / 2,
            Read::Element | Read::Paired => columns == 1,
        }
    }

    /// The registers that a tile's sums take.
    pub(crate) const fn sums(&self, rows: usize, columns: usize) -> usize {
        (rows * columns) << self.complex as usize
    }

    /// About the most registers that any tile's sums take.
    #[inline]
    pub(crate) fn most_sums(&self) -> usize {
        self.registers / 4 * 3
    }

    /// Whether a tile can split its depth into [`WAYS`] sums.
    pub(crate) const fn interleaves(&self, rows: usize, columns: usize) -> bool {
        !self.integer && !self.tropical && self.sums(rows, columns) <= INTERLEAVED_SUMS
    }

    /// The compiled heights for one width, of those tiles that take a mask and that interleave, if they must.
    #[inline]
    pub(crate) fn heights(&self, read: Read, columns: usize, masked: bool, interleaved: bool) -> Heights {
        let most = if interleaved { INTERLEAVED_SUMS / self.sums(1, columns) } else { MAX_ROWS };
        Heights(self.heights[read as usize][columns][usize::from(masked)] & ((2 << most) - 1))
    }

    /// The cycles for one step of a tile's depth, on a core that issues two multiplications and two loads in a cycle.
    #[inline]
    pub(crate) fn step_cycles(sums: f64, loads: f64, interleaved: bool) -> f64 {
        const FMA_LATENCY: f64 = 4.0;
        /// A load also takes a little of the front end's time.
        const CYCLES_PER_LOAD: f64 = 1.0 / 16.0;
        let latency = if interleaved { FMA_LATENCY / WAYS as f64 } else { FMA_LATENCY };
        (sums.max(loads) / 2.0 + CYCLES_PER_LOAD * loads).max(latency)
    }
}

/// A set of tile heights.
#[derive(Clone, Copy)]
pub(crate) struct Heights(u8);

impl Heights {
    /// 0 if there is none.
    #[inline]
    pub(crate) fn tallest(self) -> usize {
        (self.0 | 1).ilog2() as usize
    }

    /// The lowest that holds so many rows. Its spare rows repeat the last one.
    #[inline]
    pub(crate) fn covering(self, rows: usize) -> usize {
        rows + (self.0 >> rows).trailing_zeros() as usize
    }
}
