//! The microkernel: the one loop in which anything is multiplied.
//!
//! As in BLIS, it keeps a *tile* of `rows × columns` vectors of sums in registers while it runs through the depth.
//! Unlike there, each row and column has an offset of its own, so the same code reads packed and unpacked tensors of
//! any rank. A plain sum is a product with ones.

#![allow(unsafe_op_in_unsafe_fn, reason = "a `Pass` reaches only offsets inside the block that it was built for")]
#![allow(clippy::needless_range_loop, reason = "constant ranges unroll, and the arrays become registers")]

use std::hint::cold_path;
use std::marker::PhantomData;
use std::mem::zeroed;
use std::ptr::read_volatile;

use einfold_ir::{A, B, Beta, OUT, Update};

use super::nest::{Nest, Odometer, advance, moved};
use super::prefetch::{Entry, Prefetcher};
use super::shapes::{MAX_COLUMNS, MAX_ROWS, Read, Shape, Shapes, WAYS};
use crate::simd::number::Number;
use crate::simd::{Real, Routine, Simd, opaque, prefetch, unknown};

const ELEMENT: u8 = Read::Element as u8;
const VECTOR: u8 = Read::Vector as u8;
const PAIRED: u8 = Read::Paired as u8;

/// One call of a microkernel: all the tiles of one shape in a block. Offsets and strides are in bytes.
#[derive(Clone)]
pub(crate) struct Pass {
    /// The microkernel, and the one for a call that neither scales nor has a [`Prefetcher`].
    pub(crate) entries: [Entry<Pass>; 2],
    /// The first tile's offsets in `a`, `b` and the output, and the loops from tile to tile. The inner loop's strides
    /// lead from the end of one tile's depth to the start of the next one's.
    pub(crate) start: [isize; 3],
    pub(crate) tiles: Nest<3>,
    /// Within a tile: each row's offsets in `a` and the output, and each column's in all three. Rows may repeat and
    /// columns may overlap, since a tile reads all old values before it writes any.
    pub(crate) rows: [[isize; 2]; MAX_ROWS],
    pub(crate) columns: [[isize; 3]; MAX_COLUMNS],
    pub(crate) depth: Depth,
    /// One tile's work, for the [`Prefetcher`].
    pub(crate) work: u32,
    /// The bytes that count of a partial vector.
    pub(crate) partial_bytes: u8,
    /// Whether an earlier pass has written its outputs, so that it must add to them.
    pub(crate) adds: bool,
    /// Whether the lanes run along the depth, so that each vector of sums is reduced to one element.
    pub(crate) reduces: bool,
    /// Whether `a` is all ones, so that it need not be read, and its imaginary parts must not meet an infinity.
    pub(crate) ones: bool,
    pub(crate) conjugated: [bool; 2],
    /// Whether the depth is long enough for the output to be prefetched meanwhile.
    pub(crate) prefetches_output: bool,
    /// Whether the partial vector of each row but the last may be stored whole, since the next row overwrites the excess.
    pub(crate) overruns: bool,
}

impl Pass {
    pub(crate) fn heap_bytes(&self) -> usize {
        size_of::<Self>() + self.tiles.outer.heap_bytes() + self.depth.runs.heap_bytes()
    }
}

/// A position among a pass's tiles.
struct Walk {
    /// The offsets in `a` and `b`, from the first tile's rows and columns.
    at: [isize; 2],
    out: *const u8,
    /// The steps left of the inner loop, and the odometer's indices.
    left: usize,
    indices: u64,
}

impl Walk {
    #[inline]
    fn shift(&mut self, by: &[isize; 3]) {
        (self.at, self.out) = (stepped(self.at, [by[A], by[B]]), moved(self.out, by[OUT]));
    }

    /// `false` after the last tile.
    #[inline]
    fn advance(&mut self, tiles: &Nest<3>) -> bool {
        self.shift(&tiles.inner.strides);
        self.left -= 1;
        if self.left == 0 {
            cold_path();
            let Some(jump) = advance(tiles.outer.wheels(), &mut self.indices) else { return false };
            self.shift(jump);
            self.left = tiles.inner.extent;
        }
        true
    }
}

/// The summed loops, over `a` and `b`. Each run is `whole` steps with whole vectors and then `partial` steps with
/// partial ones. Only a pass that reduces has both.
#[derive(Clone)]
pub(crate) struct Depth {
    pub(crate) step: [isize; 2],
    pub(crate) whole: usize,
    pub(crate) partial: usize,
    /// From the end of one run to the start of the next.
    pub(crate) runs: Odometer<2>,
    /// Whether each run's steps go to [`WAYS`] sums in turn.
    pub(crate) interleaved: bool,
}

/// The compiler would otherwise keep the pair in a vector register, which the sums need.
#[inline]
fn stepped(at: [isize; 2], step: [isize; 2]) -> [isize; 2] {
    [opaque(at[A].wrapping_add(step[A])), opaque(at[B].wrapping_add(step[B]))]
}

impl Depth {
    /// Moves from the end of a run to the start of the next. `false` after the last.
    #[inline]
    fn next_run(&self, at: &mut [isize; 2], indices: &mut u64) -> bool {
        if self.runs.wheels().is_empty() {
            return false;
        }
        cold_path();
        let Some(jump) = advance(self.runs.wheels(), indices) else { return false };
        *at = stepped(*at, *jump);
        true
    }
}

/// The microkernel of a shape that is [compiled](Shapes::has), and its [lean](Shapes::has_lean) form, or else itself again.
pub(crate) fn entries<S: Simd, N: Number<S>>(shape: Shape) -> [Entry<Pass>; 2] {
    macro_rules! table {
        ($($read:ident: $($rows:literal)*;)*) => { $($(table!($read $rows: 1 2 3 4);)*)* };
        ($read:ident $rows:literal: $($columns:literal)*) => {$(
            if const { Compiled::<S, N>::SHAPES.has(Shape { read: Read::$read, rows: $rows, columns: $columns }) } {
                if matches!(shape, Shape { read: Read::$read, rows: $rows, columns: $columns }) {
                    let full = S::enter::<Microkernel<S, N, { Read::$read as u8 }, $rows, $columns, false>>;
                    if const { Compiled::<S, N>::SHAPES.has_lean($rows, $columns) } {
                        return [full, S::enter::<Microkernel<S, N, { Read::$read as u8 }, $rows, $columns, true>>];
                    }
                    return [full; 2];
                }
            }
        )*};
    }
    table! {
        Element: 1 2 3 4 5 6;
        Vector: 1 2 3 4;
        Paired: 1;
    }
    unreachable!("no such microkernel is compiled")
}

/// Holds a constant, so that the compiler works it out once.
pub(crate) struct Compiled<S, N>(PhantomData<(S, N)>);

impl<S: Simd, N: Number<S>> Compiled<S, N> {
    pub(crate) const SHAPES: Shapes = Shapes::of::<S, N>();
}

/// Where the depth is short, deciding what to do takes a tile as long as doing it. So a `LEAN` microkernel decides little:
/// its depth is one run that is not interleaved, it has no prefetcher, and it only overwrites or adds.
struct Microkernel<S, N, const READ: u8, const R: usize, const C: usize, const LEAN: bool>(PhantomData<(S, N)>);

/// Facts about an index below `COUNT`. As named constants they are worked out once, and not in each microkernel.
struct Index<const I: usize, const COUNT: usize>;

impl<const I: usize, const COUNT: usize> Index<I, COUNT> {
    const INSIDE: bool = I < COUNT;
    const LAST: bool = I + 1 == COUNT;
}

/// Repeats the body for each row of a tile, for each column, or for both, with the index as a constant. Written out
/// like this, it compiles much faster than a loop that the optimiser has to unroll.
macro_rules! each {
    (row $i:ident, column $j:ident: $body:expr) => { each!(row $i: each!(column $j: $body)) };
    (row $i:ident: $body:expr) => { each!($i < R, $body, 0 1 2 3 4 5) };
    (column $j:ident: $body:expr) => { each!($j < C, $body, 0 1 2 3) };
    ($index:ident < $count:ident, $body:expr, $($value:literal)*) => {{
        $(if Index::<$value, $count>::INSIDE {
            const $index: usize = $value;
            $body;
        })*
    }};
}

/// A value for each row and column.
type Tile<S, const R: usize, const C: usize> = [[S; C]; R];

/// The sums with `a`'s real parts, and with its imaginary parts.
type Sums<S, const R: usize, const C: usize> = [Tile<S, R, C>; 2];

/// Where a tile's rows and columns begin.
struct Starts<S, const R: usize, const C: usize> {
    a_rows: [*const u8; R],
    a_columns: [*const u8; C],
    b_columns: [*const u8; C],
    /// In a tropical semiring, what a partial vector of `a` is multiplied by: one in its lanes, and zero beyond them.
    padding: S,
    /// As in [`Pass`].
    ones: bool,
}

impl<S: Simd, N: Number<S>, const READ: u8, const R: usize, const C: usize, const LEAN: bool> Routine<S>
    for Microkernel<S, N, READ, R, C, LEAN>
{
    type Plan = Pass;
    type Prefetcher = Prefetcher;

    #[inline(always)]
    unsafe fn run(
        mut pass: &Pass,
        a: *const u8,
        b: *const u8,
        out: *mut u8,
        update: &Update,
        mut prefetcher: Option<&mut Prefetcher>,
    ) {
        let (a, b, mut starts): (_, _, Starts<S, R, C>) = (moved(a, pass.start[A]), moved(b, pass.start[B]), zeroed());
        each!(row I: starts.a_rows[I] = if I == 0 { a } else { moved(a, pass.rows[I][0]) });
        each!(column J: starts.b_columns[J] = if J == 0 { b } else { moved(b, pass.columns[J][B]) });
        if const { READ == PAIRED } {
            each!(column J: starts.a_columns[J] = if J == 0 { a } else { moved(a, pass.columns[J][A]) });
        }
        starts.ones = pass.ones;
        let mut walk = Walk { at: [0; 2], out: moved(out, pass.start[OUT]), left: pass.tiles.inner.extent, indices: 0 };
        // Volatile reads of these, and an unknown pass, keep the compiler from copying the loop for each combination of flags.
        let prefetches = prefetcher.is_some() || pass.prefetches_output;
        let updates = !update.is_overwrite();
        loop {
            if !LEAN {
                pass = unknown(pass);
            }
            if const { !LEAN } && read_volatile(&prefetches) {
                cold_path();
                Prefetcher::during(&mut prefetcher, pass.work as usize);
                if const { READ != PAIRED } && pass.prefetches_output {
                    let last = walk.out.wrapping_add(S::BYTES - 1);
                    each!(row I, column J: prefetch(last.wrapping_offset(pass.rows[I][1] + pass.columns[J][OUT])));
                }
            }
            let mut sums: Sums<S, R, C> = zeroed();
            if const { N::Real::TROPICAL } {
                sums[0] = [[N::Real::zero(); C]; R];
                if const { READ == VECTOR } && pass.depth.partial > 0 {
                    starts.padding = N::Real::zero();
                    N::Real::ONE
                        .splat()
                        .store_masked((&raw mut starts.padding).cast(), S::mask(pass.partial_bytes as usize));
                }
            }
            if const { !LEAN && Compiled::<S, N>::SHAPES.interleaves(R, C) } && pass.depth.interleaved {
                let mut ways: [Sums<S, R, C>; WAYS] = zeroed();
                Self::sum(&mut ways, pass, &starts, &mut walk.at);
                for index in 0..const { Compiled::<S, N>::SHAPES.sums(R, C) } {
                    let (part, row, column) = (index / (R * C), index / C % R, index % C);
                    let first = N::Real::add(ways[0][part][row][column], ways[1][part][row][column]);
                    let second = N::Real::add(ways[2][part][row][column], ways[3][part][row][column]);
                    sums[part][row][column] = N::Real::add(first, second);
                }
            } else {
                Self::sum(std::array::from_mut(&mut sums), pass, &starts, &mut walk.at);
            }
            Self::finish(&mut sums, pass, walk.out, read_volatile(&updates).then_some(update));
            if !walk.advance(&pass.tiles) {
                return;
            }
        }
    }
}

impl<S: Simd, N: Number<S>, const READ: u8, const R: usize, const C: usize, const LEAN: bool>
    Microkernel<S, N, READ, R, C, LEAN>
{
    const READS_VECTORS: bool = READ == VECTOR;
    const TAKES_MASK: bool = {
        let read = [Read::Element, Read::Vector, Read::Paired][READ as usize];
        Compiled::<S, N>::SHAPES.takes_mask(Shape { read, rows: R, columns: C })
    };
    const FILLS_REGISTERS: bool =
        Compiled::<S, N>::SHAPES.sums(R, C) + C + 1 + N::Real::TROPICAL as usize == S::REGISTERS;

    /// Runs through the whole depth, in `W` interleaved sums.
    #[inline(always)]
    unsafe fn sum<const W: usize>(
        sums: &mut [Sums<S, R, C>; W],
        pass: &Pass,
        starts: &Starts<S, R, C>,
        at: &mut [isize; 2],
    ) {
        let (mut depth, mut indices) = (&pass.depth, 0);
        macro_rules! steps {
            ($count:expr, $masked:literal, $mask:expr) => {
                let (mut count, mask, step) = ($count, $mask, depth.step);
                if const { W > 1 } {
                    while count >= W {
                        for way in 0..W {
                            Self::step::<$masked>(&mut sums[way], starts, *at, mask);
                            *at = stepped(*at, step);
                        }
                        count -= W;
                    }
                }
                while count > 0 {
                    Self::step::<$masked>(&mut sums[0], starts, *at, mask);
                    *at = stepped(*at, step);
                    // An opaque count keeps the compiler from unrolling, which gains nothing and slows short depths.
                    count = opaque(count as isize) as usize - 1;
                }
            };
        }
        loop {
            if const { READ == VECTOR || !S::FREE_MASKS } {
                steps!(depth.whole, false, zeroed());
            }
            if Self::TAKES_MASK {
                steps!(depth.partial, true, S::mask(pass.partial_bytes as usize));
            }
            if LEAN || !depth.next_run(at, &mut indices) {
                return;
            }
            depth = unknown(depth);
        }
    }

    /// Adds one product to every sum: a rank-1 update of the tile.
    #[inline(always)]
    unsafe fn step<const MASKED: bool>(
        sums: &mut Sums<S, R, C>,
        starts: &Starts<S, R, C>,
        at: [isize; 2],
        mask: S::Mask,
    ) {
        let mut b: [S; C] = zeroed();
        each!(column J: {
            let from = starts.b_columns[J].offset(at[B]);
            b[J] = if MASKED && (Self::READS_VECTORS || Index::<J, C>::LAST) { N::load_b_masked(from, mask) } else { N::load_b(from) };
        });
        if const { READ == PAIRED } {
            return each!(column J: {
                let from = starts.a_columns[J].offset(at[A]);
                let a = if MASKED && Index::<J, C>::LAST { N::load_partial(from, mask) } else { S::load(from) };
                let [re, im] = N::spread_parts(a);
                sums[0][0][J] = N::Real::mul_add(re, b[J], sums[0][0][J]);
                if N::COMPLEX {
                    sums[1][0][J] = N::Real::mul_add(im, b[J], sums[1][0][J]);
                }
            });
        }
        // A product of `i64` takes several instructions, even with a one.
        if const { N::INTEGER && N::SIZE == 8 && !N::Real::TROPICAL && R == 1 } && starts.ones {
            return each!(column J: sums[0][0][J] = N::Real::add(sums[0][0][J], b[J]));
        }
        each!(row I: {
            let (from, mut parts) = (starts.a_rows[I].offset(at[A]), zeroed::<[S; 2]>());
            if const { READ == ELEMENT } {
                parts[0] = N::Real::splat(*from.cast());
            } else {
                parts = N::spread_parts(if MASKED { N::load_partial(from, mask) } else { S::load(from) });
                if const { MASKED && N::Real::TROPICAL } {
                    parts[0] = N::Real::mul(parts[0], starts.padding);
                }
            }
            Self::add_row(&mut sums[0][I], parts[0], &b);
            if N::COMPLEX {
                if const { READ == ELEMENT } {
                    parts[1] = N::Real::splat(*from.cast::<N::Real>().add(1));
                }
                Self::add_row(&mut sums[1][I], parts[1], &b);
            }
        });
    }

    #[inline(always)]
    unsafe fn add_row(sums: &mut [S; C], a: S, b: &[S; C]) {
        each!(column J: sums[J] = N::Real::mul_add(a, b[J], sums[J]));
        // With no register to spare, a load that the compiler moves ahead of these products would evict a sum.
        if Self::FILLS_REGISTERS {
            each!(column J: sums[J] = sums[J].pinned());
        }
    }

    /// Turns the sums into elements and writes them.
    #[inline(always)]
    unsafe fn finish([tile, by_imaginary]: &mut Sums<S, R, C>, pass: &Pass, out: *const u8, update: Option<&Update>) {
        if N::COMPLEX {
            let [real_signs, imaginary_signs] = N::product_signs(pass.conjugated);
            each!(row I, column J: tile[I][J] = N::Real::mul(tile[I][J], real_signs));
            if const { R > 1 } || !pass.ones {
                each!(row I, column J: {
                    tile[I][J] = N::Real::mul_add(N::swap_pairs(by_imaginary[I][J]), imaginary_signs, tile[I][J]);
                });
            }
        }
        let reduces = Self::READS_VECTORS && pass.reduces;
        if Self::READS_VECTORS && reduces {
            each!(row I, column J: tile[I][J] = N::fold(tile[I][J]));
        }
        let mask = S::mask(if reduces { N::SIZE } else { pass.partial_bytes as usize });
        let (mut rows, mut columns): ([*mut u8; R], [isize; C]) = zeroed();
        each!(row I: rows[I] = if I == 0 { out } else { out.wrapping_offset(pass.rows[I][1]) }.cast_mut());
        each!(column J: if J != 0 { columns[J] = pass.columns[J][OUT] });
        macro_rules! old {
            ($row:ident, $column:ident) => {
                if Self::READS_VECTORS && (Self::TAKES_MASK || reduces) || Self::TAKES_MASK && Index::<$column, C>::LAST
                {
                    S::load_masked(rows[$row].offset(columns[$column]), mask)
                } else {
                    S::load(rows[$row].offset(columns[$column]))
                }
            };
        }
        if let Some(update) = update {
            cold_path();
            let update = unknown(update);
            if const { !LEAN } && !update.alpha.is_null() {
                let alpha = N::splat_parts(update.alpha);
                each!(row I, column J: tile[I][J] = N::scale(tile[I][J], alpha));
            }
            // A real one can stand for no factor. A complex one would turn an infinity into NaN.
            if LEAN || N::COMPLEX && matches!(update.beta, Beta::One) {
                each!(row I, column J: tile[I][J] = N::Real::add(tile[I][J], old!(I, J)));
            } else if !matches!(update.beta, Beta::Zero) {
                let one = N::Real::ONE;
                let beta =
                    N::splat_parts(if let Beta::By(beta) = update.beta { beta } else { (&raw const one).cast() });
                each!(row I, column J: tile[I][J] = N::Real::add(tile[I][J], N::scale(old!(I, J), beta)));
            }
        }
        if Self::READS_VECTORS && reduces {
            return each!(row I, column J: {
                rows[I].offset(columns[J]).copy_from_nonoverlapping((&raw const tile[I][J]).cast(), N::SIZE);
            });
        }
        if const { Self::TAKES_MASK && !S::FREE_MASKS && R > 1 && C == 1 } && pass.overruns {
            each!(row I: if !Index::<I, R>::LAST { tile[I][0].store(rows[I]) });
            return tile[R - 1][0].store_masked(rows[R - 1], mask);
        }
        each!(row I, column J: if Self::TAKES_MASK && (Self::READS_VECTORS || Index::<J, C>::LAST) {
            tile[I][J].store_masked(rows[I].offset(columns[J]), mask);
        } else {
            tile[I][J].store(rows[I].offset(columns[J]));
        });
    }
}
