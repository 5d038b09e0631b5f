//! Moving a block from one layout to another. Packing, unpacking and transposing are all this.

#![allow(unsafe_op_in_unsafe_fn, reason = "a `Transfer` holds only offsets inside the block that it was built for")]
#![allow(clippy::needless_range_loop, reason = "constant ranges unroll, and the arrays become registers")]

use std::marker::PhantomData;
use std::ptr;

use crate::ahead::Ahead;
use crate::isa::Routines;
use crate::number::{Number, load};
use crate::simd::{Entry, LINE, PIECE, Routine, Simd, opaque};
use crate::table::{Loop, merge, table};
use crate::{Scalar, Update};

/// The source's place in a pair of strides.
pub(crate) const FROM: usize = 0;
/// The target's place in a pair of strides.
pub(crate) const TO: usize = 1;

/// How the elements move.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Method {
    /// In runs that are contiguous on both sides.
    Runs,
    /// Through registers, from the axes that are contiguous in the source to those contiguous in the target.
    Transpose,
    /// One at a time.
    Elements,
}

/// A block's loops, sorted by their part in moving it.
pub(crate) struct Route {
    pub(crate) method: Method,
    /// For the source and the target, the loops that the method reads or writes contiguously.
    contiguous: [Vec<Loop<2>>; 2],
    /// Innermost first.
    others: Vec<Loop<2>>,
    /// The side that is walked in order, because it is the one in far memory.
    far: usize,
}

impl Route {
    pub(crate) fn new(mut loops: Vec<Loop<2>>, sizes: [usize; 2], far: usize, may_transpose: bool) -> Self {
        merge(&mut loops);
        loops.sort_by_key(|it| it.strides[far].unsigned_abs().wrapping_sub(1));
        let mut route = Self { method: Method::Runs, contiguous: [Vec::new(), Vec::new()], others: loops, far };
        if let Some(run) = route.others.iter().position(|it| it.strides == sizes.map(|size| size as isize)) {
            route.contiguous[TO].push(route.others.remove(run));
            return route;
        }
        let all = route.others.clone();
        // Both sides may want the same loop; the one that is shorter so far gets it.
        while let Some((side, next)) = {
            let shorter = usize::from(route.length(TO) < route.length(FROM));
            [shorter, 1 - shorter].into_iter().find_map(|side| {
                let stride = (sizes[side] * route.length(side)) as isize;
                Some((side, route.others.iter().position(|it| it.strides[side] == stride)?))
            })
        } {
            route.contiguous[side].push(route.others.remove(next));
        }
        let size = sizes[FROM].max(sizes[TO]);
        if may_transpose
            && route.length(FROM) * size >= PIECE
            && route.length(TO) * size >= PIECE
            && route.length(TO) > 1
        {
            Self { method: Method::Transpose, ..route }
        } else {
            Self { method: Method::Elements, contiguous: [Vec::new(), Vec::new()], others: all, far }
        }
    }

    /// How many elements the method finds contiguous on one side. Runs are counted on the target's.
    pub(crate) fn length(&self, side: usize) -> usize {
        self.contiguous[side].iter().map(|it| it.extent).product()
    }
}

/// A move of one block, ready to run.
pub(crate) struct Transfer {
    entries: [Entry<Self>; 2],
    pub(crate) outer: Vec<[isize; 2]>,
    /// The runs or elements at each outer offset.
    pub(crate) inner: Vec<[isize; 2]>,
    /// Instead of `inner`, a long loop of single elements.
    pub(crate) along: Option<Loop<2>>,
    /// How many elements are contiguous in the target.
    pub(crate) length: usize,
    /// A transpose's source offset for each of those elements, with the last repeated to fill a register.
    sources: Vec<isize>,
    /// A transpose's target offset for each element that is contiguous in the source.
    targets: Vec<isize>,
    far: usize,
}

impl Transfer {
    /// One that changes the type does not transpose, and only overwrites.
    pub(crate) fn new(route: Route, start: [isize; 2], scalars: [Scalar; 2], routines: &Routines) -> Self {
        /// An inner loop of this length hides the cost of the outer one.
        const INNER: usize = 32;
        let length = route.length(TO);
        let Route { method, contiguous: [from, to], mut others, far } = route;
        let (mut sources, mut targets, mut inner, mut along) = (Vec::new(), Vec::new(), Vec::new(), None);
        if method == Method::Transpose {
            sources.extend(table([0; 2], to).iter().map(|offsets| offsets[FROM]));
            sources.resize(length.next_multiple_of(LINE / 4), sources[length - 1]);
            targets.extend(table([0; 2], from).iter().map(|offsets| offsets[TO]));
        } else if let Some(long) = others.iter().position(|it| method == Method::Elements && 2 * it.extent >= INNER) {
            along = Some(others.remove(long));
        } else {
            let mut count = 1;
            let mut taken = 0;
            while taken < others.len() && count < INNER {
                count *= others[taken].extent;
                taken += 1;
            }
            inner = table([0; 2], others.drain(..taken));
        }
        let entries = match scalars {
            [from, to] if from == to => (routines.transfer)(method),
            [from, to] => [(routines.convert)(from, to); 2],
        };
        Self { entries, outer: table(start, others), inner, along, length, sources, targets, far }
    }

    pub(crate) fn bytes(&self) -> usize {
        size_of::<isize>() * (2 * (self.outer.len() + self.inner.len()) + self.sources.len() + self.targets.len())
    }

    /// # Safety
    /// The pointers are the block's first elements, the two sides do not overlap, and `update` is valid.
    #[inline]
    pub(crate) unsafe fn run(&self, from: *const u8, to: *mut u8, update: &Update) {
        self.entries[usize::from(!update.is_overwrite())](self, from, ptr::null(), to, update, None);
    }
}

/// The compiled forms of a method: one that overwrites, and one for any update.
pub(crate) fn entries<S: Simd, N: Number<S>>(method: Method) -> [Entry<Transfer>; 2] {
    match method {
        Method::Runs => [S::enter::<Runs<N, false>>, S::enter::<Runs<N, true>>],
        Method::Transpose => [S::enter::<Transpose<N, false>>, S::enter::<Transpose<N, true>>],
        Method::Elements => [S::enter::<Elements<N, false>>, S::enter::<Elements<N, true>>],
    }
}

/// Runs the body with the two pointers moved to each run or element. A closure would lose the instruction set.
macro_rules! each_run {
    ($plan:ident, $from:ident, $to:ident, $body:block) => {
        for &[from_offset, to_offset] in &$plan.outer {
            let (mut $from, mut $to) = ($from.offset(from_offset), $to.offset(to_offset));
            if let Some($crate::table::Loop { extent, strides: [from_stride, to_stride] }) = $plan.along {
                for _ in 0..extent {
                    $body($from, $to) = ($from.wrapping_offset(from_stride), $to.wrapping_offset(to_stride));
                }
            }
            for &[from_offset, to_offset] in &$plan.inner {
                let ($from, $to) = ($from.offset(from_offset), $to.offset(to_offset));
                $body
            }
        }
    };
}
pub(crate) use each_run;

struct Runs<N, const UPDATE: bool>(PhantomData<N>);

impl<S: Simd, N: Number<S>, const UPDATE: bool> Routine<S> for Runs<N, UPDATE> {
    type Plan = Transfer;

    #[inline(always)]
    unsafe fn run(
        plan: &Transfer,
        from: *const u8,
        _: *const u8,
        to: *mut u8,
        update: &Update,
        _: Option<&mut Ahead<'_>>,
    ) {
        let update = if UPDATE { *update } else { Update::OVERWRITE };
        let bytes = plan.length * N::SIZE;
        let (whole, mask) = (bytes - bytes % S::BYTES, Some(S::mask(bytes % S::BYTES)));
        each_run!(plan, from, to, {
            let mut at = 0;
            while at < whole {
                N::write(S::load(from.add(at)), to.add(at), None, &update);
                // An opaque index keeps this from becoming a call to `memcpy`, which is slow for short runs.
                at = opaque((at + S::BYTES) as isize) as usize;
            }
            if whole < bytes {
                N::write(load(from.add(whole), mask), to.add(whole), mask, &update);
            }
        });
    }
}

struct Elements<N, const UPDATE: bool>(PhantomData<N>);

impl<S: Simd, N: Number<S>, const UPDATE: bool> Routine<S> for Elements<N, UPDATE> {
    type Plan = Transfer;

    #[inline(always)]
    unsafe fn run(
        plan: &Transfer,
        from: *const u8,
        _: *const u8,
        to: *mut u8,
        update: &Update,
        _: Option<&mut Ahead<'_>>,
    ) {
        let (update, mask) = (*update, Some(S::mask(N::SIZE)));
        each_run!(plan, from, to, {
            if UPDATE {
                N::write(load(from, mask), to, mask, &update);
            } else {
                ptr::copy_nonoverlapping(from, to, N::SIZE);
            }
        });
    }
}

struct Transpose<N, const UPDATE: bool>(PhantomData<N>);

impl<S: Simd, N: Number<S>, const UPDATE: bool> Routine<S> for Transpose<N, UPDATE> {
    type Plan = Transfer;

    #[inline(always)]
    unsafe fn run(
        plan: &Transfer,
        from: *const u8,
        _: *const u8,
        to: *mut u8,
        update: &Update,
        _: Option<&mut Ahead<'_>>,
    ) {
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
                    for row in 0..whole_rows / tall {
                        patch.run::<S, N>(row * tall, 0, column * wide, None);
                    }
                }
            } else {
                for row in 0..whole_rows / tall {
                    for column in 0..whole_columns / wide {
                        patch.run::<S, N>(row * tall, 0, column * wide, None);
                    }
                }
            }
            if whole_columns < columns {
                for row in 0..whole_rows / tall {
                    patch.run::<S, N>(row * tall, 0, whole_columns, mask);
                }
            }
            // The last rows share a piece with some that are done.
            if whole_rows < rows {
                for column in 0..columns.div_ceil(wide) {
                    let mask = if column * wide == whole_columns { mask } else { None };
                    patch.run::<S, N>(rows - tall, tall - rows % tall, column * wide, mask);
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
    unsafe fn run<S: Simd, N: Number<S>>(&self, row: usize, skipped: usize, column: usize, mask: Option<S::Mask>) {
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
            if i >= skipped {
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
