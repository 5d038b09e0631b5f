//! Contractions whose extents the compiler knows, as inlined loops with constant bounds and no heap.
//!
//! A debug build does not inline them: it could fold nothing, and would keep every copy's variables on the stack.

#![allow(unsafe_op_in_unsafe_fn, reason = "the loops run only on tensors that `Gather` has found to be as expected")]

mod loops;
mod program;

use std::marker::PhantomData;
use std::mem::MaybeUninit;

use einfold_cpu::{Scalar, share};
use ndarray::IxDyn;

use crate::element::{Compute, Sealed};
use crate::execute::{Factors, Request, memory};
use crate::mode::Mode;
use crate::operand::shape::{Known, MAX_TYPED_RANK, Shapes};
use crate::operand::{MAX_TUPLE, Operand, Operands, Output, Visitor};
use crate::result::{Plain, ResultRank};
use crate::route::NewArray;
use crate::site::{Fills, Infers, Written};
use crate::{Context, Element, Error, Tuning};
use loops::{Input, Run};
use program::{Expected, MAX_BYTES, MAX_SCRATCH_BYTES, Place, Program};

/// Up to this many terms for each index of a batch, the loops are faster than the kernels. Measured.
const MOST_BATCH_TERMS: usize = 512;

/// From this many terms, the loops repay a call to a copy that is compiled for wider registers. Measured.
#[cfg(target_arch = "x86_64")]
const WIDE_TERMS: usize = 512;

/// The terms that are worth one more thread, and that a thread takes at a time.
const THREAD_TERMS: usize = 1 << 15;

/// A constant program.
trait Compiled {
    const PROGRAM: &'static Program;
    const OPERANDS: usize;
    const TERMS: &'static [&'static [usize]];
    /// For each operand.
    const SCALARS: &'static [Scalar];
    type Compute: Compute;
}

/// What the output's type says.
trait Target {
    const OUTPUT: Known;
}

struct RowMajor;
struct NewValue<F, Shape, T>(PhantomData<(F, Shape, T)>);
struct Given<E, Result, Shape>(PhantomData<(E, Result, Shape)>);

impl Target for RowMajor {
    const OUTPUT: Known = Known::NOTHING;
}

impl<F: Plain<Shape, T>, Shape, T> Target for NewValue<F, Shape, T> {
    const OUTPUT: Known = Known { column_major: F::COLUMN_MAJOR, ..Known::NOTHING };
}

impl<E: Fills<Result, Shape>, Result, Shape> Target for Given<E, Result, Shape> {
    const OUTPUT: Known = E::OUTPUT;
}

struct For<E, M, L, T>(PhantomData<(E, M, L, T)>);

impl<E: Written, M: Mode<L::Elements>, L: Operands<Shapes: Shapes>, T: Target> Compiled for For<E, M, L, T> {
    const PROGRAM: &'static Program = &Program::new(E::FORM, &L::Shapes::KNOWN, &T::OUTPUT, size_of::<M::Compute>());
    const OPERANDS: usize = E::FORM.terms.len() - 1;
    const TERMS: &'static [&'static [usize]] = E::FORM.terms;
    const SCALARS: &'static [Scalar] = L::SCALARS;
    type Compute = M::Compute;
}

/// Evaluates operands that have all their extents in their types.
#[cfg_attr(not(debug_assertions), inline(always))]
pub(crate) fn eval_plain<E, M, L, F>(request: &Request<'_>, operands: &L) -> F::Value
where
    E: Written + Infers<L::Shapes>,
    M: Mode<L::Elements>,
    L: Operands<Shapes: Shapes>,
    F: Plain<E::Result, M::Output>,
{
    #[cfg_attr(not(debug_assertions), inline(always))]
    unsafe fn fill<P: Compiled, T: Element>(request: &Request<'_>, operands: &impl Operands, out: *mut T) {
        const {
            assert!(
                P::PROGRAM.result_elements.saturating_mul(size_of::<T>()) <= MAX_BYTES,
                "this einsum's fixed-size result is larger than 64 KiB: write it to memory of your own with `eval_into`"
            );
            assert!(
                P::PROGRAM.intermediate_elements.saturating_mul(size_of::<P::Compute>()) <= MAX_BYTES,
                "an intermediate of this fixed-size einsum is larger than 64 KiB: use `eval_into`, which keeps it on the heap"
            );
        }
        let gathered = Gather::<P>::operands(operands);
        if const { P::PROGRAM.applies } && gathered.fits {
            gathered.run(out, 0, 1, Factors::OVERWRITE);
        } else {
            let mut result = Uninit::<P, T> { origin: out, program: PhantomData };
            let mut update =
                |request: &Request<'_>| request.update(operands, &mut result, &Factors::<P::Compute>::OVERWRITE);
            // A plain value has no room for an error, and the environment may name a table that cannot be used.
            let done = update(request).or_else(|_| {
                let context = Context::new().tuned(Tuning::built_in());
                update(&Request { context: Some(&context), ..*request })
            });
            done.expect("the types fit the equation, and the workspace is small");
        }
    }

    let mut value = MaybeUninit::<F::Value>::uninit();
    // SAFETY: `Plain` says that the value is the dense elements that the program writes, and it writes them all.
    unsafe {
        fill::<For<E, M, L, NewValue<F, E::Result, M::Output>>, M::Output>(
            request,
            operands,
            value.as_mut_ptr().cast(),
        );
        value.assume_init()
    }
}

/// Evaluates to a new ndarray, or gives `None` if the kernels have to.
#[inline]
pub(crate) fn eval_batch<E, M, L>(request: &Request<'_>, operands: &L) -> Option<NewArray<E, M::Output>>
where
    E: Written,
    M: Mode<L::Elements>,
    L: Operands<Shapes: Shapes>,
{
    #[inline]
    fn eval<P: Compiled, T: Element, R: ResultRank>(
        request: &Request<'_>,
        operands: &impl Operands,
    ) -> Option<Result<R::Of<T>, Error>> {
        if const { !P::PROGRAM.applies || P::PROGRAM.terms > MOST_BATCH_TERMS || P::PROGRAM.result_elements == 0 } {
            return None;
        }
        let gathered = Gather::<P>::operands(operands);
        let (batch, axes) = (gathered.batch()?, &P::PROGRAM.axes[P::OPERANDS][..P::TERMS[P::OPERANDS].len()]);
        if axes.iter().skip(1).any(|axis| matches!(axis, Expected::Batch)) {
            return None;
        }
        let elements =
            batch.checked_mul(P::PROGRAM.result_elements).filter(|&it| it <= isize::MAX as usize / size_of::<T>())?;
        let mut shape = [batch; MAX_TYPED_RANK];
        for (slot, axis) in shape.iter_mut().zip(axes) {
            if let Expected::Fixed { extent, .. } = *axis {
                *slot = extent;
            }
        }
        Some(memory::new_result::<T>(elements, 0, &mut memory::Scratch::new(None)).map(|(mut result, _)| {
            // SAFETY: the result is row-major with any batch first, and the loops write all of it.
            unsafe {
                gathered.run_batch(
                    result.as_mut_ptr(),
                    P::PROGRAM.result_elements as isize,
                    batch,
                    Factors::OVERWRITE,
                    request.context,
                );
                result.set_len(elements);
            }
            R::wrap(&shape[..axes.len()], result)
        }))
    }

    eval::<For<E, M, L, RowMajor>, M::Output, E::Rank>(request, operands)
}

/// Writes an output, or gives `false` if the kernels have to.
#[cfg_attr(not(debug_assertions), inline(always))]
pub(crate) fn update<E, M, L, O, const ALL_FIXED: bool>(
    request: &Request<'_>,
    operands: &L,
    output: &mut O,
    factors: Factors<M::Compute>,
) -> bool
where
    E: Written + Infers<L::Shapes> + Fills<E::Result, O::Shape>,
    M: Mode<L::Elements>,
    L: Operands<Shapes: Shapes>,
    O: Output + ?Sized,
{
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn update<P: Compiled, O: Output + ?Sized, const ALL_FIXED: bool>(
        request: &Request<'_>,
        operands: &impl Operands,
        output: &mut O,
        factors: Factors<P::Compute>,
    ) -> bool {
        if const { !P::PROGRAM.applies || (!ALL_FIXED && P::PROGRAM.terms > MOST_BATCH_TERMS) } {
            return false;
        }
        let (origin, mut gathered) = (output.origin_mut(), Gather::<P>::operands(operands));
        let stride = gathered.check(P::OPERANDS, output);
        let Some(batch) = gathered.batch() else { return false };
        // SAFETY: the output is as the program expects, and `Output` keeps it apart from the operands.
        unsafe { gathered.run_batch(origin, stride, batch, factors, request.context) };
        true
    }

    update::<For<E, M, L, Given<E, E::Result, O::Shape>>, O, ALL_FIXED>(request, operands, output, factors)
}

/// A plain result that is still to be written, for the kernels to write.
struct Uninit<P, T> {
    origin: *mut T,
    program: PhantomData<P>,
}

// SAFETY: it is dense, and only ever overwritten.
unsafe impl<P: Compiled, T: Element> Operand for Uninit<P, T> {
    type Element = T;
    type Shape = IxDyn;

    fn axes(&self) -> impl ExactSizeIterator<Item = (usize, isize)> {
        P::PROGRAM.axes[P::OPERANDS][..P::TERMS[P::OPERANDS].len()].iter().map(|axis| match *axis {
            Expected::Fixed { extent, stride } => (extent, stride as isize),
            Expected::Batch => unreachable!("all extents are in the types"),
        })
    }

    fn origin(&self) -> *const T {
        self.origin
    }
}

// SAFETY: as above.
unsafe impl<P: Compiled, T: Element> Output for Uninit<P, T> {
    fn origin_mut(&mut self) -> *mut T {
        self.origin
    }
}

/// The operands' addresses, and whether the tensors are as the program expects. For fixed types it all folds away.
struct Gather<P> {
    origins: [*const u8; MAX_TUPLE],
    conjugated: [bool; MAX_TUPLE],
    /// In bytes.
    batch_strides: [isize; MAX_TUPLE],
    count: usize,
    batch: Option<usize>,
    fits: bool,
    program: PhantomData<fn() -> P>,
}

impl<P: Compiled> Visitor for Gather<P> {
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn operand<O: Operand + ?Sized>(&mut self, operand: &O) {
        let index = self.count;
        self.count += 1;
        if index < P::OPERANDS {
            (self.origins[index], self.conjugated[index]) = (operand.origin().cast(), operand.is_conjugated());
            self.batch_strides[index] = self.check(index, operand).wrapping_mul(size_of::<O::Element>() as isize);
        }
    }
}

impl<P: Compiled> Gather<P> {
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn operands(operands: &impl Operands) -> Self {
        let (origins, conjugated, batch_strides) = ([std::ptr::null(); _], [false; _], [0; _]);
        let mut gather =
            Self { origins, conjugated, batch_strides, count: 0, batch: None, fits: true, program: PhantomData };
        operands.visit(&mut gather);
        gather.fits &= gather.count == P::OPERANDS;
        gather
    }

    /// Compares a tensor with its term, and returns its stride along the batch.
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn check<O: Operand + ?Sized>(&mut self, term: usize, tensor: &O) -> isize {
        let (mut axes, rank, mut batch_stride) = (tensor.axes(), P::TERMS[term].len(), 0_isize);
        self.fits &= axes.len() == rank || (rank == 1 && tensor.is_column());
        for axis in 0..rank {
            let (found, found_stride) = axes.next().unwrap_or_default();
            self.fits &= match P::PROGRAM.axes[term][axis] {
                Expected::Fixed { extent, stride } => {
                    found == extent && (extent < 2 || found_stride == stride as isize)
                }
                Expected::Batch => {
                    batch_stride = batch_stride.wrapping_add(found_stride);
                    *self.batch.get_or_insert(found) == found
                }
            };
        }
        batch_stride
    }

    /// The extent of the batch, if the loops apply and their path is the best for it.
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn batch(&self) -> Option<usize> {
        Some(self.batch.unwrap_or(1)).filter(|&batch| self.fits && batch >= P::PROGRAM.least_batch.max(1))
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    unsafe fn run_batch<T: Element>(
        &self,
        out: *mut T,
        stride: isize,
        batch: usize,
        factors: Factors<P::Compute>,
        context: Option<&Context>,
    ) {
        struct Shared<X>(X);
        // SAFETY: the operands are only read, and each index of the batch writes its own part of the output.
        unsafe impl<X> Sync for Shared<X> {}

        if const { !P::PROGRAM.has_batch } {
            return self.run(out, 0, 1, factors);
        }
        let unit = THREAD_TERMS.div_ceil(P::PROGRAM.terms.max(1));
        let threads = if batch < 2 * unit { 1 } else { Context::threads(context).min(batch / unit) };
        let shared = &Shared((self, out));
        share(threads, batch.div_ceil(unit), &|_, units| {
            let Shared((gathered, out)) = *shared;
            for first in units.map(|index| index * unit) {
                let origins = std::array::from_fn(|it| {
                    gathered.origins[it].wrapping_offset(gathered.batch_strides[it].wrapping_mul(first as isize))
                });
                Self { origins, ..*gathered }.run(
                    out.offset(stride * first as isize),
                    stride,
                    unit.min(batch - first),
                    factors,
                );
            }
        });
    }

    /// Runs so many indices of the batch, with the widest registers that repay the call.
    #[cfg_attr(not(debug_assertions), inline(always))]
    unsafe fn run<T: Element>(&self, out: *mut T, stride: isize, count: usize, factors: Factors<P::Compute>) {
        #[cfg(target_arch = "x86_64")]
        if const { P::PROGRAM.has_batch || P::PROGRAM.wide_terms >= WIDE_TERMS } {
            // Out of line, or its scratch memory would be on the stack beside the wide copy's.
            #[inline(never)]
            unsafe fn narrow<P: Compiled, T: Element>(
                gathered: &Gather<P>,
                out: *mut T,
                stride: isize,
                count: usize,
                factors: Factors<P::Compute>,
            ) {
                gathered.with_scratch::<T, false>(out, stride, count, factors);
            }
            #[target_feature(enable = "avx2,fma")]
            unsafe fn wide<P: Compiled, T: Element, const UPDATES: bool>(
                gathered: &Gather<P>,
                out: *mut T,
                stride: isize,
                count: usize,
                factors: Factors<P::Compute>,
            ) {
                gathered.with_scratch::<T, true>(
                    out,
                    stride,
                    count,
                    if UPDATES { factors } else { Factors::OVERWRITE },
                );
            }
            let copy = match std::arch::is_x86_feature_detected!("avx2") && std::arch::is_x86_feature_detected!("fma") {
                true if factors.is_overwrite() => wide::<P, T, false>,
                true => wide::<P, T, true>,
                false => narrow::<P, T>,
            };
            return copy(self, out, stride, count, factors);
        }
        self.with_scratch::<T, { cfg!(target_arch = "aarch64") }>(out, stride, count, factors);
    }

    /// An array's length cannot depend on `P`, so the scratch memory is the first of a few sizes that is enough.
    #[cfg_attr(not(debug_assertions), inline(always))]
    unsafe fn with_scratch<T: Element, const WIDE: bool>(
        &self,
        out: *mut T,
        stride: isize,
        count: usize,
        factors: Factors<P::Compute>,
    ) {
        macro_rules! sizes {
            ($($bytes:expr),*) => {
                $(if const { P::PROGRAM.scratch_elements * size_of::<P::Compute>() <= $bytes } {
                    let mut scratch = MaybeUninit::<[u128; $bytes / 16]>::uninit();
                    self.entries::<T, WIDE>(scratch.as_mut_ptr().cast(), out, stride, count, factors);
                } else)* {
                    unreachable!("a program that needs more does not apply");
                }
            };
        }
        sizes!(2 << 10, 16 << 10, MAX_BYTES, MAX_SCRATCH_BYTES);
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    unsafe fn entries<T: Element, const WIDE: bool>(
        &self,
        scratch: *mut P::Compute,
        out: *mut T,
        stride: isize,
        count: usize,
        factors: Factors<P::Compute>,
    ) {
        self.steps::<T, WIDE, false>(scratch, out, 0, factors);
        if const { P::PROGRAM.has_batch } {
            for index in 0..count as isize {
                self.steps::<T, WIDE, true>(scratch, out.offset(index * stride), index, factors);
            }
        }
    }

    /// The steps that depend on the batch, or those that do not.
    #[cfg_attr(not(debug_assertions), inline(always))]
    unsafe fn steps<T: Element, const WIDE: bool, const BATCHED: bool>(
        &self,
        scratch: *mut P::Compute,
        out: *mut T,
        index: isize,
        factors: Factors<P::Compute>,
    ) {
        let input = |place| match place {
            Place::Operand(it) => Some(Input {
                origin: self.origins[it].offset(index * self.batch_strides[it]),
                scalar: P::SCALARS[it],
                conjugated: self.conjugated[it],
            }),
            Place::Scratch(offset) => {
                Some(Input { origin: scratch.add(offset).cast(), scalar: P::Compute::SCALAR, conjugated: false })
            }
            Place::Output | Place::Nothing => None,
        };
        macro_rules! unrolled {
            ($($number:literal)*) => {$(
                if const { $number < P::PROGRAM.step_count && P::PROGRAM.steps[$number].batched == BATCHED } {
                    let step = &P::PROGRAM.steps[$number];
                    let inputs = [input(step.places[0]), input(step.places[1])];
                    match step.places[2] {
                        Place::Scratch(offset) => {
                            Run::<_, _, WIDE> { step, inputs, out: scratch.add(offset), factors: Factors::<P::Compute>::OVERWRITE }.all();
                        }
                        _ => Run::<_, _, WIDE> { step, inputs, out, factors }.all(),
                    }
                }
            )*};
        }
        unrolled!(0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 24 25 26 27 28 29 30);
    }
}
