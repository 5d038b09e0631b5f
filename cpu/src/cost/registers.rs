//! The work that is done in registers: by the microkernel, and by transfers.

use einfold_ir::Scalar;

use super::work::{Kind, Tally};
use crate::kernels::isa::Routines;
use crate::kernels::shapes::{Read, Shapes};
use crate::kernels::transfer::Method;
use crate::schedule::geometry::Tiles;
use crate::schedule::strategy::Form;
use crate::simd::PIECE;

/// The cycles of an iteration of the depth that one product overlaps. What the step takes beyond them is a stall.
const CYCLES_PER_PRODUCT: f64 = 0.75;

/// The extra cycles of a product of `i32`, and of `i64`.
const INTEGER_CYCLES: [f64; 2] = [2.0, 5.0];

/// The extra cycles of a load that widens halves, and of a partial one, which goes through memory.
const WIDENING_CYCLES: [f64; 2] = [1.0, 25.0];

/// What the start and end of a lean microkernel's tile cost, beside another's.
const LEAN_TILE: f64 = 0.4;

/// What all tiles of a kernel have in common.
pub(super) struct Arithmetic {
    pub(super) routines: &'static Routines,
    pub(super) form: Form,
    /// The steps of one tile's depth, and the innermost loops that they form.
    pub(super) steps: f64,
    pub(super) loops: f64,
    pub(super) interleaved: bool,
    /// The share of the lanes' vectors that need a mask.
    pub(super) partial: f64,
}

impl Arithmetic {
    #[inline(always)]
    pub(super) fn tiles(&self, tally: &mut impl Tally, tiles: &Tiles) {
        let (shapes, read) = (&self.routines.shapes, self.form.read());
        let ([products, loads], steps) = (tiles.products_and_loads(read, shapes.complex), tiles.count * self.steps);
        let stall = Shapes::step_cycles(products, loads, self.interleaved) - CYCLES_PER_PRODUCT * products;
        tally.add(Kind::Product, steps * products);
        tally.add(Kind::Load, steps * loads);
        tally.add(Kind::Stall, steps * stall.max(0.0));
        let is_lean =
            self.loops <= 1.0 && !self.interleaved && shapes.has_lean(tiles.rows as usize, tiles.columns as usize);
        tally.add(Kind::Tile, tiles.count * if is_lean { LEAN_TILE } else { 1.0 });
        tally.add(Kind::Loop, tiles.count * self.loops);
        tally.add(Kind::Sum, tiles.count * products);

        let masked = if shapes.free_masks { 0.0 } else { self.partial };
        tally.add(Kind::MaskedLoad, masked * steps * if read == Read::Element { tiles.columns } else { loads });
        // Reducing a vector costs about as much as two partial stores.
        tally.add(
            Kind::MaskedSum,
            tiles.count * tiles.rows * tiles.columns * if self.form == Form::Dot { 2.0 } else { masked },
        );
        if shapes.integer {
            tally.add(Kind::Extra, steps * products * INTEGER_CYCLES[usize::from(self.routines.scalar == Scalar::I64)]);
        } else if shapes.widens {
            tally.add(Kind::Extra, steps * tiles.columns * (WIDENING_CYCLES[0] + WIDENING_CYCLES[1] * masked));
        }
    }
}

/// The transfers of one tensor.
#[derive(Clone, Copy)]
pub(super) struct Moves {
    pub(super) method: Method,
    /// How many blocks move, and how many elements in all.
    pub(super) blocks: f64,
    pub(super) elements: f64,
    /// How many elements are contiguous in the source and in the target.
    pub(super) lengths: [usize; 2],
    pub(super) converts: bool,
}

impl Moves {
    #[inline(always)]
    pub(super) fn count(&self, tally: &mut impl Tally, routines: &Routines) {
        /// Starting on a transpose's next few rows costs as much as starting so many runs.
        const RUNS_PER_TRANSPOSE: f64 = 4.0;
        /// What a vector of points costs, in a general transpose's shuffles.
        const SHUFFLES_PER_POINT_VECTOR: f64 = 1.4;
        /// The cycles to convert an element alone.
        const SCALAR_CONVERSION: f64 = 2.0;
        let (Self { method, blocks, elements, lengths: [rows, length], .. }, width) = (*self, routines.lanes);
        let runs = elements / length as f64;
        let vectors = runs * whole(length, width) as f64;
        let masked = if length & (width - 1) == 0 || routines.shapes.free_masks { 0.0 } else { runs };
        tally.add(Kind::Move, blocks);
        match method {
            Method::Runs => {
                tally.add(Kind::Copied, vectors + masked);
                tally.add(Kind::Run, runs);
            }
            Method::Reversed | Method::Alternate => {
                tally.add(Kind::Copied, vectors * if method == Method::Reversed { 1.0 } else { 2.0 });
                tally.add(Kind::Run, 2.0 * runs);
            }
            Method::Repeated => tally.add(Kind::Copied, 1.5 * elements / width as f64),
            Method::Deinterleave | Method::Interleave => {
                let (tall, joins) = (PIECE >> routines.size.trailing_zeros(), method == Method::Interleave);
                let [coordinates, points] = if joins { [length, rows] } else { [rows, length] };
                let patches = elements / (coordinates * points) as f64 * whole(points, width) as f64;
                let stores = if joins { width.min(coordinates * width / 2) / 2 } else { 0 };
                let vectors = patches * (whole(coordinates, tall) * tall.max(stores)) as f64;
                tally.add(Kind::Transposed, SHUFFLES_PER_POINT_VECTOR * vectors);
                tally.add(Kind::Run, patches);
            }
            Method::Transpose => {
                let tall = PIECE >> routines.size.trailing_zeros();
                let per_row = 1.0 / rows as f64;
                let shuffles = 1.0 + (width as f64).sqrt() / 2.0;
                tally.add(Kind::Transposed, vectors * (whole(rows, tall) * tall) as f64 * per_row * shuffles);
                tally.add(Kind::Copied, 2.0 * masked);
                tally.add(Kind::Run, RUNS_PER_TRANSPOSE * runs * per_row);
            }
            Method::Elements => tally.add(Kind::Single, elements),
        }
        if self.converts {
            let alone = method != Method::Transpose && (length < width || method != Method::Runs);
            tally.add(Kind::Extra, if alone { SCALAR_CONVERSION * elements } else { vectors });
            // It passes through the staging buffer.
            tally.add(Kind::Move, if method == Method::Runs { 0.0 } else { blocks });
        }
    }
}

/// How many vectors, whose width is a power of two, hold so many lanes.
#[inline(always)]
pub(super) fn whole(lanes: usize, width: usize) -> usize {
    lanes.saturating_add(width - 1) >> width.trailing_zeros()
}
