//! Moving a box of elements from one layout to another. Packing, unpacking and transposing are all this.

#![allow(unsafe_op_in_unsafe_fn, reason = "a `Transfer` reaches only offsets inside the block that it was built for")]

pub(crate) mod convert;
mod copy;
mod interleave;
mod plan;
mod route;
pub(crate) mod stream;
mod transpose;

use einfold_ir::{Axis, Scalar};

use super::prefetch::Entry;
use crate::simd::number::Number;
use crate::simd::{LINE, Simd};
use copy::{Elements, Repeated, Runs, Strided};
use interleave::Interleave;
pub(crate) use plan::Transfer;
pub(crate) use route::{COORDINATES, Ends, FROM, Method, REPEATS, Route, TO, is_worth_transposing, side_of_points};
use transpose::Transpose;

/// One instruction set's transfers for one compute type.
#[derive(Clone, Copy)]
pub(crate) struct Transfers {
    lanes: usize,
    /// A method's compiled forms: one that overwrites, and one for any update.
    overwriting: fn(Method) -> Entry<Transfer>,
    updating: fn(Method) -> Entry<Transfer>,
    conversion: fn(Scalar, Scalar) -> Entry<Transfer>,
}

impl Transfers {
    /// `Copied` is any type of the same size as `N`. Transfers that gain nothing from wide registers use `Narrow`'s.
    pub(crate) const fn of<S: Simd, Narrow: Simd, N, Copied>() -> Self
    where
        N: Number<S> + Number<Narrow>,
        Copied: Number<S> + Number<Narrow>,
    {
        let lanes = S::BYTES / <N as Number<S>>::SIZE;
        let (overwriting, updating) = (overwriting::<S, Narrow, Copied>, updating::<S, Narrow, N>);
        Self { lanes, overwriting, updating, conversion: convert::entry::<Narrow> }
    }

    /// The same, with the arithmetic of another type of the same size.
    pub(crate) fn updating_as<S: Simd, Narrow: Simd, N: Number<S> + Number<Narrow>>(self) -> Self {
        Self { updating: updating::<S, Narrow, N>, ..self }
    }

    /// One that changes the type does not shuffle, and only overwrites. If it `leads`, a transpose prefetches its far
    /// side a few rows ahead.
    pub(crate) fn compile(&self, route: Route, [from, to]: [Scalar; 2], leads: bool) -> Transfer {
        let entries = if from == to {
            [(self.overwriting)(route.method), (self.updating)(route.method)]
        } else {
            [(self.conversion)(from, to); 2]
        };
        Transfer::new(route, entries, from.size().max(to.size()), self.lanes, leads)
    }

    /// Runs of one type, with streaming stores. It only overwrites, and [`stream::fence`] must follow.
    pub(crate) fn streaming(&self, mut route: Route, size: usize) -> Transfer {
        // Long runs are cut, so that prefetching can go on between them.
        let run = &mut route.contiguous[TO][0];
        let most = 8 * LINE / size;
        if let Some(part) = (most / 4..=most).rev().find(|&part| run.extent > most && run.extent.is_multiple_of(part)) {
            route.others.insert(0, Axis { extent: run.extent / part, strides: run.at(part) });
            run.extent = part;
        }
        let plain = Transfer::new(route, [stream::runs; 2], size, self.lanes, false);
        Transfer { length: plain.length * size / 4, ..plain }
    }
}

fn overwriting<S: Simd, Narrow: Simd, N: Number<S> + Number<Narrow>>(method: Method) -> Entry<Transfer> {
    match method {
        Method::Runs => S::enter::<Runs<N, false>>,
        Method::Reversed => Narrow::enter::<Strided<N, -1>>,
        Method::Alternate => Narrow::enter::<Strided<N, 2>>,
        Method::Repeated => Narrow::enter::<Repeated<N>>,
        Method::Deinterleave => S::enter::<Interleave<N, FROM>>,
        Method::Interleave => S::enter::<Interleave<N, TO>>,
        Method::Transpose => S::enter::<Transpose<N, false>>,
        Method::Elements => Narrow::enter::<Elements<N, false>>,
    }
}

fn updating<S: Simd, Narrow: Simd, N: Number<S> + Number<Narrow>>(method: Method) -> Entry<Transfer> {
    match method {
        Method::Runs => S::enter::<Runs<N, true>>,
        Method::Transpose => S::enter::<Transpose<N, true>>,
        Method::Deinterleave | Method::Interleave => |_, _, _, _, _, _| unreachable!("points are only overwritten"),
        Method::Reversed | Method::Alternate | Method::Repeated | Method::Elements => {
            Narrow::enter::<Elements<N, true>>
        }
    }
}
