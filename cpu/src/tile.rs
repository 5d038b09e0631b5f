//! The register tile: the one loop in which anything is multiplied.
//!
//! A tile keeps `rows × columns` vectors of sums in registers. It finds its operands through tables of offsets, so the
//! same code reads packed and unpacked data of any rank.

#![allow(unsafe_op_in_unsafe_fn, reason = "a `Pass` holds only offsets inside the block that it was built for")]
#![allow(clippy::needless_range_loop, reason = "constant ranges unroll, and the arrays become registers")]

use std::marker::PhantomData;

use crate::number::{Beta, Number, Update, load, store};
use crate::simd::{Entry, Real, Routine, Simd, prefetch};

/// Byte offsets, or strides, in `a`, `b` and the output.
pub(crate) type Offsets = [isize; 3];

/// How a tile reads `a`. It always reads one vector of `b` for each column.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Read {
    /// One element for each row, which multiplies every lane.
    Element,
    /// One vector for each row.
    Vector,
    /// One vector for each column. There is one row.
    Paired,
}

const ELEMENT: u8 = Read::Element as u8;
const VECTOR: u8 = Read::Vector as u8;
const PAIRED: u8 = Read::Paired as u8;

pub(crate) const MAX_ROWS: usize = 6;
pub(crate) const MAX_COLUMNS: usize = 4;

impl Read {
    /// Whether a tile of this shape exists: its sums, its vectors of `b` and one of `a` must fit the registers.
    pub(crate) const fn fits(self, rows: usize, columns: usize, complex: bool, registers: usize) -> bool {
        let most_rows = match self {
            Self::Element => MAX_ROWS,
            Self::Vector => 4,
            Self::Paired => 1,
        };
        rows <= most_rows && ((rows * columns) << complex as usize) + columns < registers
    }
}

/// Into how many interleaved sums a tile parts its depth. A tile with few sums would wait for each one's last step.
pub(crate) const fn ways(sums: usize) -> usize {
    match sums {
        1 => 4,
        2 => 2,
        _ => 1,
    }
}

/// All the tiles of one shape in a block.
#[derive(Clone)]
pub(crate) struct Pass {
    pub(crate) entry: Entry<Pass>,
    pub(crate) batches: Vec<Offsets>,
    /// A whole number of tiles' rows.
    pub(crate) rows: Vec<Offsets>,
    /// A whole number of tiles' columns.
    pub(crate) columns: Vec<Offsets>,
    pub(crate) depth: Depth,
    /// The bytes that count of a partial vector: every vector if `a` is read by [`Read::Vector`], else each tile's last.
    pub(crate) partial_bytes: usize,
    /// Whether the lanes run along the depth, so that each sum is folded into one element.
    pub(crate) fold: bool,
    /// Whether `a` is all ones, so that its imaginary parts must not meet an infinity.
    pub(crate) ones: bool,
    /// Whether the depth is long enough for the output to be fetched meanwhile.
    pub(crate) prefetch: bool,
}

/// The summed axes: from the start of each run, `whole` steps with whole vectors and then `partial` with partial ones.
#[derive(Clone)]
pub(crate) struct Depth {
    pub(crate) runs: Vec<Offsets>,
    pub(crate) step: Offsets,
    pub(crate) whole: usize,
    pub(crate) partial: usize,
}

/// The compiled tile of a shape that [`Read::fits`].
pub(crate) fn entry<S: Simd, N: Number<S>>(read: Read, rows: usize, columns: usize) -> Entry<Pass> {
    macro_rules! table {
        ($($read:ident $code:ident: $($rows:literal)*;)*) => { $($(table!($read $code $rows: 1 2 3 4);)*)* };
        ($read:ident $code:ident $rows:literal: $($columns:literal)*) => {$(
            if const { Read::$read.fits($rows, $columns, N::COMPLEX, S::REGISTERS) } {
                if (read, rows, columns) == (Read::$read, $rows, $columns) {
                    return S::enter::<Tile<N, $code, $rows, $columns>>;
                }
            }
        )*};
    }
    table! {
        Element ELEMENT: 1 2 3 4 5 6;
        Vector VECTOR: 1 2 3 4;
        Paired PAIRED: 1;
    }
    unreachable!("a {rows}×{columns} tile does not fit the registers")
}

struct Tile<N, const READ: u8, const R: usize, const C: usize>(PhantomData<N>);

/// For each row and column, the sums with `a`'s real parts and with its imaginary parts.
type Sums<S, const R: usize, const C: usize> = [[[S; 2]; C]; R];

/// Where a tile's rows and columns begin.
#[derive(Clone, Copy)]
struct Starts<const R: usize, const C: usize> {
    a_rows: [*const u8; R],
    a_columns: [*const u8; C],
    b_columns: [*const u8; C],
}

impl<S: Simd, N: Number<S>, const READ: u8, const R: usize, const C: usize> Routine<S> for Tile<N, READ, R, C> {
    type Plan = Pass;

    #[inline(always)]
    unsafe fn run(pass: &Pass, a: *const u8, b: *const u8, out: *mut u8, update: &Update) {
        let mask = S::mask(pass.partial_bytes);
        for batch in &pass.batches {
            let (a, b, out) = (a.offset(batch[0]), b.offset(batch[1]), out.offset(batch[2]));
            for rows in pass.rows.as_chunks::<R>().0 {
                let mut starts = Starts { a_rows: [a; R], a_columns: [a; C], b_columns: [b; C] };
                for i in 0..R {
                    starts.a_rows[i] = a.offset(rows[i][0]);
                }
                for columns in pass.columns.as_chunks::<C>().0 {
                    for j in 0..C {
                        starts.a_columns[j] = a.offset(columns[j][0]);
                        starts.b_columns[j] = b.offset(columns[j][1]);
                    }
                    if READ == ELEMENT && pass.prefetch {
                        for i in 0..R {
                            for j in 0..C {
                                prefetch(out.offset(rows[i][2] + columns[j][2]).wrapping_add(S::BYTES - 1));
                            }
                        }
                    }
                    let sums = Self::sum(&pass.depth, starts, mask);
                    Self::finish(pass, sums, rows, columns, out, mask, update);
                }
            }
        }
    }
}

impl<N, const READ: u8, const R: usize, const C: usize> Tile<N, READ, R, C> {
    /// Runs through the whole depth.
    #[inline(always)]
    unsafe fn sum<S: Simd>(depth: &Depth, starts: Starts<R, C>, mask: S::Mask) -> Sums<S, R, C>
    where
        N: Number<S>,
    {
        let mut sums = [[[[S::zero(); 2]; C]; R]; 4];
        for run in &depth.runs {
            let mut at = [run[0], run[1]];
            Self::steps(&mut sums, starts, &mut at, &depth.step, depth.whole, None);
            Self::steps(&mut sums, starts, &mut at, &depth.step, depth.partial, Some(mask));
        }
        for way in 1..ways((R * C) << N::COMPLEX as usize) {
            for i in 0..R {
                for j in 0..C {
                    for part in 0..2 {
                        sums[0][i][j][part] = N::Real::add(sums[0][i][j][part], sums[way][i][j][part]);
                    }
                }
            }
        }
        sums[0]
    }

    #[inline(always)]
    unsafe fn steps<S: Simd>(
        sums: &mut [Sums<S, R, C>; 4],
        starts: Starts<R, C>,
        at: &mut [isize; 2],
        step: &Offsets,
        mut count: usize,
        mask: Option<S::Mask>,
    ) where
        N: Number<S>,
    {
        if const { ways((R * C) << N::COMPLEX as usize) > 1 } {
            let ways = ways((R * C) << N::COMPLEX as usize);
            while count >= ways {
                for way in 0..ways {
                    Self::step(&mut sums[way], starts, at, step, mask);
                }
                count -= ways;
            }
        }
        for _ in 0..count {
            Self::step(&mut sums[0], starts, at, step, mask);
        }
    }

    /// Adds one product to every sum.
    #[inline(always)]
    unsafe fn step<S: Simd>(
        sums: &mut Sums<S, R, C>,
        starts: Starts<R, C>,
        at: &mut [isize; 2],
        step: &Offsets,
        mask: Option<S::Mask>,
    ) where
        N: Number<S>,
    {
        let mut b = [S::zero(); C];
        for j in 0..C {
            b[j] = load(starts.b_columns[j].offset(at[1]), Self::column_mask(j, mask));
        }
        for i in 0..R {
            let mut a = match READ {
                ELEMENT => N::splat_parts(starts.a_rows[i].offset(at[0])),
                VECTOR => N::spread_parts(load(starts.a_rows[i].offset(at[0]), mask)),
                _ => [S::zero(); 2],
            };
            for part in 0..1 << N::COMPLEX as usize {
                for j in 0..C {
                    if READ == PAIRED {
                        a = N::spread_parts(load(starts.a_columns[j].offset(at[0]), Self::column_mask(j, mask)));
                    }
                    sums[i][j][part] = N::Real::mul_add(a[part], b[j], sums[i][j][part]);
                }
            }
        }
        *at = [at[0].wrapping_add(step[0]), at[1].wrapping_add(step[1])];
    }

    #[inline(always)]
    fn column_mask<Mask>(column: usize, mask: Option<Mask>) -> Option<Mask> {
        if READ == VECTOR || column == C - 1 { mask } else { None }
    }

    /// Turns the sums into elements and writes them.
    #[inline(always)]
    unsafe fn finish<S: Simd>(
        pass: &Pass,
        sums: Sums<S, R, C>,
        rows: &[Offsets; R],
        columns: &[Offsets; C],
        out: *mut u8,
        mask: S::Mask,
        update: &Update,
    ) where
        N: Number<S>,
    {
        let mut results = [[S::zero(); C]; R];
        for i in 0..R {
            for j in 0..C {
                results[i][j] = if R == 1 && pass.ones { sums[i][j][0] } else { N::join_parts(sums[i][j]) };
            }
        }
        if READ == VECTOR && pass.fold {
            for i in 0..R {
                for j in 0..C {
                    results[i][j] = N::fold(results[i][j]);
                }
            }
            Self::write(results, rows, columns, out, Some(S::mask(N::SIZE)), update);
        } else if S::FREE_MASKS || pass.depth.partial > 0 {
            Self::write(results, rows, columns, out, Some(mask), update);
        } else {
            Self::write(results, rows, columns, out, None, update);
        }
    }

    #[inline(always)]
    unsafe fn write<S: Simd>(
        mut results: [[S; C]; R],
        rows: &[Offsets; R],
        columns: &[Offsets; C],
        out: *mut u8,
        mask: Option<S::Mask>,
        update: &Update,
    ) where
        N: Number<S>,
    {
        let mut to = [[out; C]; R];
        for i in 0..R {
            for j in 0..C {
                to[i][j] = out.offset(rows[i][2]).offset(columns[j][2]);
            }
        }
        if !update.alpha.is_null() {
            for i in 0..R {
                for j in 0..C {
                    results[i][j] = N::scale(results[i][j], update.alpha);
                }
            }
        }
        if !matches!(update.beta, Beta::Zero) {
            for i in 0..R {
                for j in 0..C {
                    results[i][j] = N::add_old(results[i][j], to[i][j], Self::column_mask(j, mask), update.beta);
                }
            }
        }
        for i in 0..R {
            for j in 0..C {
                store(results[i][j], to[i][j], Self::column_mask(j, mask));
            }
        }
    }
}
