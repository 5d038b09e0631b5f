//! Transposing between *points*, whose coordinates lie side by side, and one run for each coordinate.
//!
//! The general transpose looks up each offset, and masks its edges. Here the points are evenly spaced, and there are no
//! edges: the last patch overlaps the one before, and so does the last piece of a point. It only overwrites.

#![allow(clippy::needless_range_loop, reason = "constant ranges unroll, and the arrays become registers")]

use std::marker::PhantomData;

use einfold_ir::Update;

use super::plan::{Points, Transfer, each_outer};
use super::route::{FROM, TO};
use super::transpose::{read_patch, transpose_pieces};
use crate::kernels::prefetch::Prefetcher;
use crate::simd::number::Number;
use crate::simd::{LINE, PIECE, Routine, Simd, opaque};

/// The points are on this `SIDE` of the move.
pub(super) struct Interleave<N, const SIDE: usize>(PhantomData<N>);

impl<S: Simd, N: Number<S>, const SIDE: usize> Routine<S> for Interleave<N, SIDE> {
    type Plan = Transfer;
    type Prefetcher = Prefetcher;

    #[inline(always)]
    unsafe fn run(
        plan: &Transfer,
        from: *const u8,
        _: *const u8,
        to: *mut u8,
        _: &Update,
        mut prefetcher: Option<&mut Prefetcher>,
    ) {
        if const { N::SIZE == PIECE } {
            unreachable!("elements of a whole piece have no edges to save");
        }
        let Some(&Points { count, stride, last_piece, ref runs }) = plan.points.as_deref() else { return };
        let (wide, tall, inner, runs) = (S::BYTES / N::SIZE, PIECE / N::SIZE, plan.nest.inner, &**runs);
        let last = count - wide;
        let mut offsets = [0; LINE / 4];
        for point in 0..wide {
            offsets[point] = point as isize * stride;
        }
        macro_rules! each_patch {
            ($source:ident, $target:ident, $body:block) => {
                each_outer!(plan, from, to, {
                    let (mut from, mut to) = (from, to);
                    for _ in 0..inner.extent {
                        let mut next = 0;
                        loop {
                            Prefetcher::during(&mut prefetcher, plan.step_work);
                            let first = last.min(next) as isize;
                            let (in_points, in_runs) = (first * stride, first * N::SIZE as isize);
                            let $source = from.offset(if SIDE == FROM { in_points } else { in_runs });
                            let $target = to.offset(if SIDE == TO { in_points } else { in_runs });
                            $body
                            if next >= last {
                                break;
                            }
                            next = opaque((next + wide) as isize) as usize;
                        }
                        (from, to) = (from.wrapping_offset(inner.strides[FROM]), to.wrapping_offset(inner.strides[TO]));
                    }
                });
            };
        }
        if const { SIDE == FROM && N::SIZE == 4 } && runs.len() == tall {
            let runs = [runs[0], runs[1], runs[2], runs[3]];
            each_patch!(source, target, {
                Self::write_runs(read_patch::<S, N>(source, offsets.as_ptr()), target, &runs);
            });
        } else if const { SIDE == FROM } {
            each_patch!(source, target, {
                for (index, piece) in runs.chunks_exact(tall).enumerate() {
                    let vectors = read_patch::<S, N>(source.add(last_piece.min(index * PIECE)), offsets.as_ptr());
                    Self::write_runs(vectors, target, piece);
                }
            });
        } else if const { N::SIZE == 4 } && stride == 8 {
            let runs = [runs[0], runs[1]];
            each_patch!(source, target, {
                let pairs = S::load(source.offset(runs[0])).zip::<4>(S::load(source.offset(runs[1])));
                for index in 0..wide / 2 {
                    store_piece(pairs[index % 2], index / 2, target.add(index * PIECE), PIECE);
                }
            });
        } else if const { N::SIZE == 4 } && stride == 12 {
            let runs = [runs[0], runs[1], runs[2], runs[2]];
            each_patch!(source, target, {
                let vectors = Self::read_runs::<S>(source, &runs);
                // Each point overwrites the excess of the one before.
                for point in 0..wide {
                    let bytes = if point + 1 < wide { PIECE } else { 12 };
                    store_piece(vectors[point % tall], point / tall, target.add(12 * point), bytes);
                }
            });
        } else {
            each_patch!(source, target, {
                for (index, piece) in runs.chunks_exact(tall).enumerate() {
                    let (vectors, target) =
                        (Self::read_runs::<S>(source, piece), target.add(last_piece.min(index * PIECE)));
                    for point in 0..wide {
                        store_piece(vectors[point % tall], point / tall, target.offset(offsets[point]), PIECE);
                    }
                }
            });
        }
    }
}

impl<N, const SIDE: usize> Interleave<N, SIDE> {
    /// Writes each of a piece's coordinates to its run.
    #[inline(always)]
    unsafe fn write_runs<S: Simd>(vectors: [S; 4], target: *mut u8, runs: &[isize])
    where
        N: Number<S>,
    {
        // Where a run is repeated, the first vector is the coordinate and the others are not.
        for i in (0..PIECE / N::SIZE).rev() {
            vectors[i].store(target.offset(runs[i]));
        }
    }

    /// One piece of each point of a patch, from the runs of that piece's coordinates.
    #[inline(always)]
    unsafe fn read_runs<S: Simd>(source: *const u8, runs: &[isize]) -> [S; 4]
    where
        N: Number<S>,
    {
        let mut vectors = [S::zero(); 4];
        for i in 0..PIECE / N::SIZE {
            vectors[i] = S::load(source.offset(runs[i]));
        }
        transpose_pieces::<S, N>(vectors)
    }
}

/// Writes the first bytes of one piece of a vector.
#[inline(always)]
unsafe fn store_piece<S: Simd>(vector: S, index: usize, to: *mut u8, bytes: usize) {
    to.copy_from_nonoverlapping((&raw const vector).cast::<u8>().add(index * PIECE), bytes);
}
