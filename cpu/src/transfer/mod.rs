//! Moving a block from one layout to another. Packing, unpacking and transposing are all this.

#![allow(unsafe_op_in_unsafe_fn, reason = "a `Transfer` holds only offsets inside the block that it was built for")]

mod route;
mod transpose;

use std::marker::PhantomData;
use std::ptr;

use crate::ahead::Ahead;
use crate::isa::Routines;
use crate::loops::{Loop, table};
use crate::number::{Number, load};
use crate::simd::{Entry, LINE, PIECE, Routine, Simd, opaque};
use crate::{Scalar, Update, stream};
pub(crate) use route::{Method, Route};
use transpose::Transpose;

/// The source's place in a pair of strides.
pub(crate) const FROM: usize = 0;
/// The target's place in a pair of strides.
pub(crate) const TO: usize = 1;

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
    leads: bool,
    /// For [`Ahead`]: how many runs or elements lie between two fetches, and the work of one, or of a transpose's patch.
    pub(crate) group: usize,
    pub(crate) unit_work: usize,
    /// The same for all of it.
    pub(crate) work: usize,
}

impl Transfer {
    /// One that changes the type does not transpose, and only overwrites.
    pub(crate) fn new(route: Route, start: [isize; 2], scalars: [Scalar; 2], routines: &Routines) -> Self {
        /// An inner loop of this length hides the cost of the outer one.
        const INNER: usize = 32;
        const GROUP_WORK: usize = 64;
        let length = route.length(TO);
        let Route { method, contiguous: [from, to], mut others, far, leads } = route;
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
        let outer = table(start, others);
        let (units, unit_work) = match method {
            Method::Transpose => {
                let tall = PIECE / routines.size;
                (length.div_ceil(routines.lanes) * targets.len().div_ceil(tall), 4 * tall)
            }
            _ => (along.map_or(inner.len(), |it| it.extent), 1 + (length * routines.size).div_ceil(PIECE)),
        };
        let (group, work) = (GROUP_WORK.div_ceil(unit_work), outer.len() * units * unit_work);
        Self { entries, outer, inner, along, length, sources, targets, far, leads, group, unit_work, work }
    }

    /// The runs of one type, written past the caches. It only overwrites, and [`stream::fence`] must follow.
    pub(crate) fn streaming(mut route: Route, start: [isize; 2], routines: &Routines) -> Self {
        // Long runs are cut, so that fetching ahead can go on between them.
        let run = &mut route.contiguous[TO][0];
        let most = 8 * LINE / routines.size;
        if let Some(part) = (most / 4..=most).rev().find(|&part| run.extent > most && run.extent.is_multiple_of(part)) {
            route.others.insert(0, Loop { extent: run.extent / part, strides: run.at(part) });
            run.extent = part;
        }
        let plain = Self::new(route, start, [routines.scalar; 2], routines);
        Self { entries: [stream::runs; 2], length: plain.length * routines.size / 4, ..plain }
    }

    pub(crate) fn bytes(&self) -> usize {
        size_of::<isize>() * (2 * (self.outer.len() + self.inner.len()) + self.sources.len() + self.targets.len())
    }

    /// # Safety
    /// The pointers are the block's first elements, the two sides do not overlap, and `update` is valid.
    #[inline]
    pub(crate) unsafe fn run(&self, from: *const u8, to: *mut u8, update: &Update, ahead: Option<&mut Ahead<'_>>) {
        self.entries[usize::from(!update.is_overwrite())](self, from, ptr::null(), to, update, ahead);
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
    ($plan:ident, $from:ident, $to:ident, $ahead:ident, $body:block) => {
        let most = if $ahead.is_some() { $plan.group } else { usize::MAX };
        for &[from_offset, to_offset] in &$plan.outer {
            let (mut $from, mut $to) = ($from.offset(from_offset), $to.offset(to_offset));
            if let Some($crate::loops::Loop { extent, strides: [from_stride, to_stride] }) = $plan.along {
                let mut left = extent;
                while left > 0 {
                    let group = left.min(most);
                    Ahead::during(&mut $ahead, group * $plan.unit_work);
                    for _ in 0..group {
                        $body($from, $to) = ($from.wrapping_offset(from_stride), $to.wrapping_offset(to_stride));
                    }
                    left -= group;
                }
            }
            for group in $plan.inner.chunks(most) {
                Ahead::during(&mut $ahead, group.len() * $plan.unit_work);
                for &[from_offset, to_offset] in group {
                    let ($from, $to) = ($from.offset(from_offset), $to.offset(to_offset));
                    $body
                }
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
        mut ahead: Option<&mut Ahead<'_>>,
    ) {
        let update = if UPDATE { *update } else { Update::OVERWRITE };
        let bytes = plan.length * N::SIZE;
        let (whole, mask) = (bytes - bytes % S::BYTES, Some(S::mask(bytes % S::BYTES)));
        each_run!(plan, from, to, ahead, {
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
        mut ahead: Option<&mut Ahead<'_>>,
    ) {
        let (update, mask) = (*update, Some(S::mask(N::SIZE)));
        each_run!(plan, from, to, ahead, {
            if UPDATE {
                N::write(load(from, mask), to, mask, &update);
            } else {
                ptr::copy_nonoverlapping(from, to, N::SIZE);
            }
        });
    }
}
