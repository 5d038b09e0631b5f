//! Transposing a block through registers.

#![allow(clippy::needless_range_loop, reason = "constant ranges unroll, and the arrays become registers")]

use std::marker::PhantomData;
use std::ops::Range;

use super::{FROM, TO, Transfer};
use crate::Update;
use crate::ahead::Ahead;
use crate::number::Number;
use crate::simd::{LINE, PIECE, Routine, Simd, prefetch};

/// How many rows ahead a transpose asks for its far side.
const LEAD_ROWS: usize = 8;

pub(super) struct Transpose<N, const UPDATE: bool>(PhantomData<N>);

impl<S: Simd, N: Number<S>, const UPDATE: bool> Routine<S> for Transpose<N, UPDATE> {
    type Plan = Transfer;

    #[inline(always)]
    unsafe fn run(
        plan: &Transfer,
        from: *const u8,
        _: *const u8,
        to: *mut u8,
        update: &Update,
        ahead: Option<&mut Ahead<'_>>,
    ) {
        // The bookkeeping would slow the short loops of a small block.
        if plan.leads || ahead.is_some() {
            Self::all::<S, true>(plan, from, to, update, ahead);
        } else {
            Self::all::<S, false>(plan, from, to, update, None);
        }
    }
}

impl<N, const UPDATE: bool> Transpose<N, UPDATE> {
    #[inline(always)]
    unsafe fn all<S: Simd, const FETCHES: bool>(
        plan: &Transfer,
        from: *const u8,
        to: *mut u8,
        update: &Update,
        mut ahead: Option<&mut Ahead<'_>>,
    ) where
        N: Number<S>,
    {
        let update = if UPDATE { *update } else { Update::OVERWRITE };
        let (wide, tall) = (S::BYTES / N::SIZE, PIECE / N::SIZE);
        let (columns, rows) = (plan.length, plan.targets.len());
        let (whole_columns, whole_rows) = (columns - columns % wide, rows - rows % tall);
        let mask = Some(S::mask(columns % wide * N::SIZE));
        for outer in &plan.outer {
            let patch = Patch {
                from: from.offset(outer[FROM]),
                to: to.offset(outer[TO]),
                sources: plan.sources.as_ptr(),
                targets: plan.targets.as_ptr(),
                update: &update,
            };
            if plan.far == FROM {
                for column in 0..whole_columns / wide {
                    Ahead::during(&mut ahead, rows.div_ceil(tall) * plan.unit_work);
                    let later = (column + LEAD_ROWS.div_ceil(wide)) * wide;
                    let later = plan.sources.get(later..later + wide).filter(|_| FETCHES && plan.leads);
                    for row in 0..whole_rows / tall {
                        if let Some(later) = later {
                            for i in 0..wide.div_ceil(4) {
                                prefetch(
                                    patch
                                        .from
                                        .wrapping_offset(later[(row * wide.div_ceil(4) + i) % wide])
                                        .wrapping_add(row * PIECE),
                                );
                            }
                        }
                        patch.run::<S, N>(row * tall, 0..tall, column * wide, None);
                    }
                }
            } else {
                for row in 0..whole_rows / tall {
                    Ahead::during(&mut ahead, columns.div_ceil(wide) * plan.unit_work);
                    let later = row * tall + LEAD_ROWS;
                    let later = plan.targets.get(later..later + tall).filter(|_| FETCHES && plan.leads);
                    for column in 0..whole_columns / wide {
                        if let Some(later) = later {
                            let lines = (tall * S::BYTES).div_ceil(LINE);
                            for i in 0..lines {
                                prefetch(
                                    patch
                                        .to
                                        .wrapping_offset(later[(column * lines + i) % tall])
                                        .wrapping_add(column * S::BYTES),
                                );
                            }
                        }
                        patch.run::<S, N>(row * tall, 0..tall, column * wide, None);
                    }
                }
            }
            if whole_columns < columns {
                Ahead::during(&mut ahead, usize::from(plan.far == FROM) * rows.div_ceil(tall) * plan.unit_work);
                for row in 0..whole_rows / tall {
                    patch.run::<S, N>(row * tall, 0..tall, whole_columns, mask);
                }
            }
            // The last rows share a piece with some that are done, or with what follows them.
            if whole_rows < rows {
                let first = rows.saturating_sub(tall);
                Ahead::during(&mut ahead, usize::from(plan.far == TO) * columns.div_ceil(wide) * plan.unit_work);
                let taken = whole_rows - first..rows - first;
                for column in 0..whole_columns / wide {
                    patch.run::<S, N>(first, taken.clone(), column * wide, None);
                }
                if whole_columns < columns {
                    patch.run::<S, N>(first, taken, whole_columns, mask);
                }
            }
        }
    }
}

/// Transposes a patch one piece tall and one register wide. Rows are contiguous in the target.
struct Patch<'a> {
    from: *const u8,
    to: *mut u8,
    sources: *const isize,
    targets: *const isize,
    update: &'a Update,
}

impl Patch<'_> {
    #[inline(always)]
    unsafe fn run<S: Simd, N: Number<S>>(&self, row: usize, taken: Range<usize>, column: usize, mask: Option<S::Mask>) {
        let tall = PIECE / N::SIZE;
        let mut vectors = [S::zero(); 4];
        for i in 0..tall {
            vectors[i] = S::load_pieces(self.from.add(row * N::SIZE), self.sources.add(column + i), tall);
        }
        if tall == 2 {
            [vectors[0], vectors[1]] = vectors[0].zip::<8>(vectors[1]);
        } else if tall == 4 {
            let (first, second) = (vectors[0].zip::<4>(vectors[1]), vectors[2].zip::<4>(vectors[3]));
            [vectors[0], vectors[1]] = first[0].zip::<8>(second[0]);
            [vectors[2], vectors[3]] = first[1].zip::<8>(second[1]);
        }
        for i in 0..tall {
            if taken.contains(&i) {
                N::write(
                    vectors[i],
                    self.to.offset(*self.targets.add(row + i)).add(column * N::SIZE),
                    mask,
                    self.update,
                );
            }
        }
    }
}
