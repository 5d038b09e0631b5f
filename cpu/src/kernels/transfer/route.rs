//! Choosing how a box of elements moves, and sorting its loops by their part in that.

use einfold_ir::{Axes, Axis, merge};

use crate::kernels::nest::{add, pace, sort_by_key};
use crate::simd::PIECE;

/// The source's index in a pair of strides.
pub(crate) const FROM: usize = 0;
/// The target's index in a pair of strides.
pub(crate) const TO: usize = 1;

/// The most entries in a transpose's table of offsets for one side.
const PERIOD: usize = 96;

/// The counts that [`Method::Repeated`] is compiled for.
pub(crate) const REPEATS: std::ops::RangeInclusive<usize> = 2..=4;

/// How many coordinates a point may have, to be interleaved or deinterleaved.
pub(crate) const COORDINATES: std::ops::RangeInclusive<usize> = 2..=256;

/// How the elements move.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Method {
    /// In runs that are contiguous on both sides.
    Runs,
    /// In runs that are contiguous in the target, and run backwards in the source.
    Reversed,
    /// In runs that are contiguous in the target, and take every other element of the source.
    Alternate,
    /// In runs that are contiguous in the target, and have each element of the source a [few times](REPEATS) in a row.
    Repeated,
    /// From points, whose [coordinates](COORDINATES) are contiguous, to a run for each coordinate. It only overwrites.
    Deinterleave,
    /// The reverse.
    Interleave,
    /// Through registers, from the loops that are contiguous in the source to those contiguous in the target.
    Transpose,
    /// One at a time.
    Elements,
}

/// What decides a [`Route`], besides its loops.
#[derive(Clone, Copy)]
pub(crate) struct Ends {
    /// The bytes of an element in the source and the target.
    pub(crate) sizes: [usize; 2],
    /// The elements in a register.
    pub(crate) lanes: usize,
    /// The side that is walked in order, because it is the one in far memory.
    pub(crate) far: usize,
    /// The fewest contiguous bytes of the source that a transpose can take; `None` if elements must not be shuffled.
    pub(crate) shortest: Option<usize>,
    /// Whether the move never has to scale or add.
    pub(crate) overwrites: bool,
}

/// A box's loops, sorted by their part in moving it.
pub(crate) struct Route {
    pub(crate) method: Method,
    pub(super) start: [isize; 2],
    /// For the source and the target, the loops that the method reads or writes contiguously. Runs count as the target's.
    pub(super) contiguous: [Axes<2>; 2],
    /// Innermost first.
    pub(super) others: Axes<2>,
    pub(super) far: usize,
}

impl Route {
    pub(crate) fn new(mut loops: Axes<2>, mut start: [isize; 2], ends: Ends) -> Self {
        let Ends { sizes, lanes, far, shortest, overwrites } = ends;
        loops.iter_mut().filter(|it| it.strides[TO] < 0).for_each(|it| turn(it, &mut start));
        merge(&mut loops);
        sort_by_key(&mut loops, |it| pace(it.strides[far]));
        let mut route = Self { method: Method::Runs, start, contiguous: Default::default(), others: loops, far };
        let [from, to] = sizes.map(|size| size as isize);
        if let Some(index) = route.others.iter().position(|it| it.strides[TO] == to) {
            let Axis { extent, strides: [stride, _] } = route.others[index];
            let shuffles = shortest.is_some() && sizes[TO] < PIECE && extent >= lanes;
            // Pairs of wider elements fill a piece, and are better transposed.
            let in_pairs = || sizes[FROM] > 4 && route.others.iter().any(|it| it.strides[FROM].abs() == from);
            let method = match stride {
                _ if stride == from => Some(Method::Runs),
                _ if stride == -from && shuffles => Some(Method::Reversed),
                _ if stride == 2 * from && shuffles && !in_pairs() => Some(Method::Alternate),
                _ => None,
            };
            if let Some(method) = method {
                route.contiguous[TO].push(route.others.remove(index));
                return Self { method, ..route };
            }
            if stride == 0
                && REPEATS.contains(&extent)
                && shortest.is_some()
                && sizes[TO] < PIECE
                && let Some(run) = route.others.iter().position(|it| it.strides == [from, to * extent as isize])
                && route.others[run].extent >= lanes
            {
                let inner = [route.others[index], route.others[run]];
                route.others.retain(|it| !inner.contains(it));
                route.others.insert_from_slice(0, &inner);
                return Self { method: Method::Repeated, ..route };
            }
        }
        if let Some(shortest) = shortest.filter(|_| overwrites && sizes[FROM] < PIECE) {
            let found = [FROM, TO].map(|side| route.points(side, sizes[side], lanes, shortest));
            if let Some(side) = side_of_points(found.map(|it| it.map(|(_, coordinates)| coordinates))) {
                let (points, coordinates) = found[side].expect("that side has points");
                route.contiguous[1 - side].push(route.others.remove(points));
                while route.length(side) < coordinates {
                    let next = route.continuing(side, sizes[side] * route.length(side), None).expect("it was counted");
                    route.contiguous[side].push(route.others.remove(next));
                }
                return Self { method: if side == FROM { Method::Deinterleave } else { Method::Interleave }, ..route };
            }
        }
        let plain = route.others.clone();
        if let Some(shortest) = shortest {
            route.find_transposition(sizes, lanes);
            let (lengths, size) = ([FROM, TO].map(|side| route.length(side)), sizes[FROM].max(sizes[TO]));
            if lengths[FROM] * size >= shortest && is_worth_transposing(lengths, size, lanes) {
                return Self { method: Method::Transpose, ..route };
            }
        }
        Self { method: Method::Elements, start, contiguous: Default::default(), others: plain, far }
    }

    /// If a side has points: the index of the loop over them, and how many coordinates each has.
    fn points(&self, side: usize, size: usize, lanes: usize, shortest: usize) -> Option<(usize, usize)> {
        let points = self.continuing(1 - side, size, None).filter(|&it| self.others[it].extent >= lanes)?;
        let longer = |&bytes: &usize| Some(bytes * self.others[self.continuing(side, bytes, Some(points))?].extent);
        let bytes = std::iter::successors(Some(size), longer).last()?;
        // Less than a piece is written only where the next point overwrites the excess.
        let is_dense = self.others[points].strides[side] == bytes as isize;
        let is_long = if side == FROM { bytes >= shortest } else { bytes >= PIECE || is_dense };
        (is_long && COORDINATES.contains(&(bytes / size))).then_some((points, bytes / size))
    }

    /// The index of another loop whose stride on one side is so many bytes.
    fn continuing(&self, side: usize, bytes: usize, except: Option<usize>) -> Option<usize> {
        (0..self.others.len()).find(|&it| self.others[it].strides[side] == bytes as isize && Some(it) != except)
    }

    /// Chains the loops that are contiguous on each side. Both may want the same loop; the shorter side gets it.
    fn find_transposition(&mut self, sizes: [usize; 2], lanes: usize) {
        let reads_backwards = |it: &&mut Axis<2>| it.strides[FROM] < 0 && it.strides[TO] != sizes[TO] as isize;
        self.others.iter_mut().filter(reads_backwards).for_each(|it| turn(it, &mut self.start));
        let granules = [(PIECE / sizes[FROM]).max(1), lanes];
        while let Some((side, next)) = {
            let shorter = usize::from(self.length(TO) < self.length(FROM));
            [shorter, 1 - shorter].into_iter().find_map(|side| {
                let length = Some(self.length(side)).filter(|&it| period(it, granules[side]) <= PERIOD)?;
                Some((side, self.continuing(side, sizes[side] * length, None)?))
            })
        } {
            self.contiguous[side].push(self.others.remove(next));
        }
    }

    /// How many elements the method finds contiguous on one side.
    pub(crate) fn length(&self, side: usize) -> usize {
        self.contiguous[side].iter().map(|it| it.extent).product()
    }
}

/// Makes a loop run from its end. The order in which elements move is free.
fn turn(it: &mut Axis<2>, start: &mut [isize; 2]) {
    *start = add(*start, it.at(it.extent - 1));
    it.strides = it.strides.map(isize::wrapping_neg);
}

/// Which side's points to take, given the coordinates of each that has some. Fewer coordinates are fewer streams, and
/// whole vectors are quicker to write than pieces.
#[inline]
pub(crate) fn side_of_points(coordinates: [Option<usize>; 2]) -> Option<usize> {
    const FEW: usize = 32;
    match coordinates {
        [Some(from), Some(to)] => Some(if (2 * to).max(FEW) < from { TO } else { FROM }),
        _ => coordinates.iter().position(Option::is_some),
    }
}

/// Whether a transpose beats single elements, if so many are contiguous in the source and in the target.
#[inline]
pub(crate) fn is_worth_transposing([from, to]: [usize; 2], size: usize, lanes: usize) -> bool {
    /// So few elements do not repay the edges of a patch.
    const FEW: usize = 16;
    from > 1 && to > 1 && to.saturating_mul(size) >= PIECE && (to >= lanes || from.saturating_mul(to) > FEW)
}

/// The least common multiple of a number and a power of two.
pub(super) fn period(length: usize, granule: usize) -> usize {
    length.saturating_mul(granule >> length.trailing_zeros().min(granule.ilog2()))
}
