//! Transposing a box through registers, a *patch* at a time: one piece of each of a register's worth of columns.

#![allow(clippy::needless_range_loop, reason = "constant ranges unroll, and the arrays become registers")]

use std::marker::PhantomData;

use einfold_ir::Update;

use super::plan::{Periodic, Transfer, Transposition, each_outer};
use super::route::{FROM, TO};
use crate::kernels::prefetch::Prefetcher;
use crate::simd::number::Number;
use crate::simd::{LINE, PIECE, Routine, Simd, prefetch};

/// How many runs ahead a transpose prefetches its far side. The hardware does so by itself only within a page.
const LEAD: usize = 8;

pub(super) struct Transpose<N, const UPDATE: bool>(PhantomData<N>);

/// A [`Periodic`] sequence. As a local copy it stays in registers, though stores might seem to change it.
#[derive(Clone, Copy)]
struct Side {
    /// The ends of the first period. The offsets that no whole patch takes follow it.
    first: *const isize,
    rest: *const isize,
    stride: isize,
}

impl Side {
    #[inline]
    unsafe fn of(it: &Periodic) -> Self {
        Self { first: it.table.as_ptr(), rest: it.table.as_ptr().add(it.period), stride: it.stride }
    }
}

/// A position in a sequence, with the address that its offsets count from.
#[derive(Clone, Copy)]
struct Cursor {
    base: *const u8,
    offsets: *const isize,
}

impl Cursor {
    #[inline]
    unsafe fn next(self, side: Side, granule: usize) -> Self {
        let offsets = self.offsets.add(granule);
        if offsets == side.rest {
            Self { base: self.base.wrapping_offset(side.stride), offsets: side.first }
        } else {
            Self { offsets, ..self }
        }
    }

    /// Prefetches so many `lines` of the runs that lie some periods further on, `along` bytes into them. Successive
    /// `turn`s go through all `granule` runs.
    #[inline]
    unsafe fn prefetch(self, lead: isize, along: usize, turn: usize, lines: usize, granule: usize) {
        for line in 0..lines {
            let offset = *self.offsets.add((turn * lines + line) % granule);
            prefetch(self.base.wrapping_offset(lead.wrapping_add(offset)).wrapping_add(along));
        }
    }
}

impl<S: Simd, N: Number<S>, const UPDATE: bool> Routine<S> for Transpose<N, UPDATE> {
    type Plan = Transfer;
    type Prefetcher = Prefetcher;

    #[inline(always)]
    unsafe fn run(
        plan: &Transfer,
        from: *const u8,
        _: *const u8,
        to: *mut u8,
        mut update: &Update,
        mut prefetcher: Option<&mut Prefetcher>,
    ) {
        let Some(Transposition { columns, rows, far, leads }) = plan.transposition.as_deref() else { return };
        let (wide, tall) = (S::BYTES / N::SIZE, PIECE / N::SIZE);
        let (across, down, last_rows) = (columns.count / wide, rows.count / tall, rows.count % tall);
        let last_bytes = columns.count % wide * N::SIZE;
        let far_side = if *far == FROM { columns } else { rows };
        let lead = leads.then(|| far_side.stride.wrapping_mul(LEAD.div_ceil(far_side.period.max(1)) as isize));
        // The far side is walked in order, unless that makes the inner loop very short.
        let by_columns = *far == FROM && (down > 2 || lead.is_some());
        let lead = lead.filter(|_| by_columns == (*far == FROM));
        let [column_work, row_work] =
            [rows.count.div_ceil(tall), columns.count.div_ceil(wide)].map(|it| it * plan.step_work);
        // The last rows share their piece with rows that are done, or else with what follows in the source.
        let last_piece = rows.count.saturating_sub(tall);
        let (done, mask) = (down * tall - last_piece, Some(S::mask(last_bytes)));
        let (columns, rows, inner) = (Side::of(columns), Side::of(rows), plan.nest.inner);
        each_outer!(plan, from, to, {
            let (mut from, mut to) = (from, to.cast_const());
            for _ in 0..inner.extent {
                let (first_column, first_row) =
                    (Cursor { base: from, offsets: columns.first }, Cursor { base: to, offsets: rows.first });
                if across == 0 {
                    Prefetcher::during(&mut prefetcher, column_work);
                } else if by_columns {
                    let mut source = first_column;
                    for column in 0..across {
                        Prefetcher::during(&mut prefetcher, column_work);
                        let mut target = first_row;
                        for row in 0..down {
                            if let Some(lead) = lead {
                                source.prefetch(lead, row * PIECE, row, wide.div_ceil(LINE / PIECE), wide);
                            }
                            Self::write(
                                Self::read::<S>(source, row * PIECE),
                                target,
                                column * S::BYTES,
                                None,
                                &mut update,
                            );
                            target = target.next(rows, tall);
                        }
                        source = source.next(columns, wide);
                    }
                } else {
                    let mut target = first_row;
                    for row in 0..down {
                        Prefetcher::during(&mut prefetcher, row_work);
                        let mut source = first_column;
                        for column in 0..across {
                            if let Some(lead) = lead {
                                target.prefetch(
                                    lead,
                                    column * S::BYTES,
                                    column,
                                    (tall * S::BYTES).div_ceil(LINE),
                                    tall,
                                );
                            }
                            Self::write(
                                Self::read::<S>(source, row * PIECE),
                                target,
                                column * S::BYTES,
                                None,
                                &mut update,
                            );
                            source = source.next(columns, wide);
                        }
                        target = target.next(rows, tall);
                    }
                }
                let last_columns = Cursor { base: from, offsets: columns.rest };
                if last_bytes > 0 {
                    let mut target = first_row;
                    for row in 0..down {
                        Self::write(
                            Self::read::<S>(last_columns, row * PIECE),
                            target,
                            across * S::BYTES,
                            mask,
                            &mut update,
                        );
                        target = target.next(rows, tall);
                    }
                }
                if const { N::SIZE < PIECE } && last_rows > 0 {
                    Prefetcher::during(&mut prefetcher, if by_columns { 0 } else { row_work });
                    macro_rules! last_rows {
                        ($source:expr, $column:expr, $mask:expr) => {
                            let vectors = Self::read::<S>($source, last_piece * N::SIZE);
                            for i in 0..tall {
                                if i.wrapping_sub(done) < last_rows {
                                    let row = to.offset(*rows.rest.add(i - done)).add($column * S::BYTES);
                                    N::write::<UPDATE>(vectors[i], row.cast_mut(), $mask, &mut update);
                                }
                            }
                        };
                    }
                    let mut source = first_column;
                    for column in 0..across {
                        last_rows!(source, column, None);
                        source = source.next(columns, wide);
                    }
                    if last_bytes > 0 {
                        last_rows!(last_columns, across, mask);
                    }
                }
                (from, to) = (from.wrapping_offset(inner.strides[FROM]), to.wrapping_offset(inner.strides[TO]));
            }
        });
    }
}

impl<N, const UPDATE: bool> Transpose<N, UPDATE> {
    /// A patch's rows, from the piece that lies so many bytes `along` each column.
    #[inline(always)]
    unsafe fn read<S: Simd>(source: Cursor, along: usize) -> [S; 4]
    where
        N: Number<S>,
    {
        read_patch::<S, N>(source.base.wrapping_add(along), source.offsets)
    }

    /// Writes a patch so many bytes `along` its rows.
    #[inline(always)]
    unsafe fn write<S: Simd>(vectors: [S; 4], target: Cursor, along: usize, mask: Option<S::Mask>, update: &mut &Update)
    where
        N: Number<S>,
    {
        for i in 0..PIECE / N::SIZE {
            N::write::<UPDATE>(
                vectors[i],
                target.base.offset(*target.offsets.add(i)).add(along).cast_mut(),
                mask,
                update,
            );
        }
    }
}

/// A patch's rows, from one piece at each of a register's worth of offsets.
#[inline(always)]
pub(super) unsafe fn read_patch<S: Simd, N: Number<S>>(base: *const u8, offsets: *const isize) -> [S; 4] {
    let (tall, mut vectors) = (PIECE / N::SIZE, [S::zero(); 4]);
    for i in 0..tall {
        vectors[i] = S::load_pieces(base, offsets.add(i), tall);
    }
    transpose_pieces::<S, N>(vectors)
}

/// Transposes the squares that lie in the first vectors, one piece of each.
#[inline(always)]
pub(super) unsafe fn transpose_pieces<S: Simd, N: Number<S>>(mut vectors: [S; 4]) -> [S; 4] {
    if const { N::SIZE == 8 } {
        [vectors[0], vectors[1]] = vectors[0].zip::<8>(vectors[1]);
    } else if const { N::SIZE == 4 } {
        let (first, second) = (vectors[0].zip::<4>(vectors[1]), vectors[2].zip::<4>(vectors[3]));
        [vectors[0], vectors[1]] = first[0].zip::<8>(second[0]);
        [vectors[2], vectors[3]] = first[1].zip::<8>(second[1]);
    }
    vectors
}
