//! The vector loops that an element-wise kernel is made of. Each does one operation to a whole block.
//!
//! Sums and products use the registers of `simd`. Other functions are plain loops that the compiler vectorises.

#![allow(unsafe_op_in_unsafe_fn, reason = "as in `simd`: the instruction set is present and pointers are valid")]

use std::marker::PhantomData;
use std::mem::MaybeUninit;
use std::{ptr, slice};

use einfold_ir::elementary::{self, Float, complex};
use einfold_ir::{Binary, Fold, Scalar, Unary, Update};

use super::lane::Lane;
use super::prefetch::{Entry, Prefetcher};
use super::survey::Surveying;
use crate::simd::number::{Number, Over};
use crate::simd::portable::Portable;
use crate::simd::{LINE, PIECE, Real, Routine, Simd, opaque};

/// How many vectors an iteration takes. An operand that is the same throughout a block is stored as so many.
pub(crate) const UNROLL: usize = 4;

/// What a loop computes, from its operands `x`, `y` and `z`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Primitive {
    /// `x ± y`.
    Sum,
    /// `x·y`.
    Product,
    /// `(x·y)·z`.
    TripleProduct,
    /// `±x·y ± z`.
    ProductSum,
    /// Any function that is not a product with a constant. Its result does not overlap its operand.
    Unary(Unary),
    /// Any function that is not one of the above.
    Binary(Binary),
    /// Each element of `x`, as a whole row. It may write a vector beyond the end.
    Repeat,
    /// Each row of `x`, folded to one element. A row is at least a vector long.
    Rows(Fold),
    /// The [`Survey`](super::survey::Survey) of the floats in `x`.
    Survey,
}

/// The arguments of a loop.
#[derive(Clone, Copy)]
pub(crate) struct Call {
    pub(crate) from: [*const u8; 3],
    /// For each operand, a mask for the bytes that it advances by: all ones, or 0 if it is the same throughout.
    pub(crate) steps: [usize; 3],
    pub(crate) to: *mut u8,
    /// The length of the operands, or of the result if that is longer.
    pub(crate) bytes: usize,
    pub(crate) row_bytes: usize,
    /// The real numbers 1 or -1 that the first and the second term are multiplied by.
    pub(crate) signs: [Pattern; 2],
}

/// Real numbers of the compute type, repeated to fill a piece of a register.
#[derive(Clone, Copy, Default)]
#[repr(align(8))]
pub(crate) struct Pattern(pub(crate) [u8; PIECE]);

impl Call {
    /// # Safety
    /// The processor has the loop's instruction set, and the pointers are valid for the bytes that it touches.
    #[inline(always)]
    pub(crate) unsafe fn run(&self, entry: Entry<Self>) {
        entry(self, ptr::null(), ptr::null(), ptr::null_mut(), &Update::OVERWRITE, None);
    }
}

/// The compiled loop for elements of this type.
pub(crate) fn entry<S: Simd>(primitive: Primitive, scalar: Scalar) -> Entry<Call>
where
    f32: Real<S>,
    f64: Real<S>,
    i32: Real<S>,
    i64: Real<S>,
{
    match (primitive, scalar) {
        (Primitive::Repeat, _) if scalar.size() == 4 => compiled::<S, Repeat<u32>>(),
        (Primitive::Repeat, _) if scalar.size() == 8 => compiled::<S, Repeat<u64>>(),
        (Primitive::Repeat, _) => compiled::<S, Repeat<[u64; 2]>>(),
        (Primitive::Survey, Scalar::F32) => compiled::<S, Surveying<f32>>(),
        (Primitive::Survey, _) => compiled::<S, Surveying<f64>>(),
        (Primitive::Sum, Scalar::Complex32) => entry::<S>(primitive, Scalar::F32),
        (Primitive::Sum, Scalar::Complex64) => entry::<S>(primitive, Scalar::F64),
        (_, Scalar::F32) => arithmetic::<S, Over<f32, false>>(primitive, real::<S, Lane<f32, S>>),
        (_, Scalar::F64) => arithmetic::<S, Over<f64, false>>(primitive, real::<S, Lane<f64, S>>),
        (_, Scalar::Complex32) => arithmetic::<S, Over<f32, true>>(primitive, complex::<Lane<f32, Portable>>),
        (_, Scalar::Complex64) => arithmetic::<S, Over<f64, true>>(primitive, complex::<Lane<f64, Portable>>),
        (_, Scalar::I32) => arithmetic::<S, Over<i32, false>>(primitive, integer::<i32>),
        (_, Scalar::I64) => arithmetic::<S, Over<i64, false>>(primitive, integer::<i64>),
        (_, Scalar::F16 | Scalar::Bf16) => unreachable!("no step computes in a half"),
    }
}

fn arithmetic<S: Simd, N: Number<S>>(primitive: Primitive, others: fn(Primitive) -> Entry<Call>) -> Entry<Call> {
    match primitive {
        Primitive::Sum if const { !N::COMPLEX } => compiled::<S, Zip<Sum<N>>>(),
        Primitive::Product => compiled::<S, Zip<Product<N>>>(),
        Primitive::TripleProduct => compiled::<S, Zip<TripleProduct<N>>>(),
        Primitive::ProductSum => compiled::<S, Zip<ProductSum<N>>>(),
        Primitive::Rows(Fold::Sum) => compiled::<S, Rows<Sum<N>>>(),
        _ => others(primitive),
    }
}

/// A [`Function`] of elements of a type that has these bounds.
macro_rules! function {
    ($name:ident<$element:ident: $bound:path> on $type:ty, |$x:ident, $y:pat_param| $result:expr) => {
        struct $name<$element>(PhantomData<$element>);

        impl<$element: $bound> Function for $name<$element> {
            type Element = $type;

            #[inline(always)]
            fn apply($x: $type, $y: $type) -> $type {
                $result
            }
        }
    };
}

fn real<S: Simd, F: Float>(primitive: Primitive) -> Entry<Call> {
    function!(Exp<F: Float> on F, |x, _| elementary::exp(x));
    function!(Ln<F: Float> on F, |x, _| elementary::ln(x));
    function!(Sqrt<F: Float> on F, |x, _| x.sqrt());
    function!(Tanh<F: Float> on F, |x, _| elementary::tanh(x));
    function!(Abs<F: Float> on F, |x, _| elementary::abs(x));
    function!(Sign<F: Float> on F, |x, _| elementary::sign(x));
    function!(Div<F: Float> on F, |x, y| x / y);
    function!(Max<F: Float> on F, |x, y| elementary::max(x, y));
    function!(Min<F: Float> on F, |x, y| elementary::min(x, y));
    match primitive {
        Primitive::Unary(function) => match function {
            Unary::Exp => compiled::<S, Map<Exp<F>>>(),
            Unary::Ln => compiled::<S, Map<Ln<F>>>(),
            Unary::Sqrt => compiled::<S, Map<Sqrt<F>>>(),
            Unary::Tanh => compiled::<S, Map<Tanh<F>>>(),
            Unary::Abs => compiled::<S, Map<Abs<F>>>(),
            Unary::Sign => compiled::<S, Map<Sign<F>>>(),
            Unary::Neg | Unary::Conj => unreachable!("it is a product with a constant"),
        },
        Primitive::Binary(function) => match function {
            Binary::Div => compiled::<S, Zip<Div<F>>>(),
            Binary::Max => compiled::<S, Zip<Max<F>>>(),
            Binary::Min => compiled::<S, Zip<Min<F>>>(),
            Binary::Add | Binary::Sub | Binary::Mul => unreachable!("it is a primitive of its own"),
        },
        _ => compiled::<S, Rows<Max<F>>>(),
    }
}

/// These are compiled once for all instruction sets, since most of them call the C library for each element.
fn complex<F: complex::Trigonometry>(primitive: Primitive) -> Entry<Call> {
    use complex::Trigonometry;
    function!(Exp<F: Trigonometry> on [F; 2], |z, _| complex::exp(z));
    function!(Ln<F: Trigonometry> on [F; 2], |z, _| complex::ln(z));
    function!(Sqrt<F: Float> on [F; 2], |z, _| complex::sqrt(z));
    function!(Tanh<F: Trigonometry> on [F; 2], |z, _| complex::tanh(z));
    function!(Abs<F: Float> on [F; 2], |z, _| [complex::abs(z), z[0].number(0.0)]);
    function!(Sign<F: Float> on [F; 2], |z, _| complex::sign(z));
    function!(Div<F: Float> on [F; 2], |z, w| complex::div(z, w));
    match primitive {
        Primitive::Unary(function) => match function {
            Unary::Exp => compiled::<Portable, Map<Exp<F>>>(),
            Unary::Ln => compiled::<Portable, Map<Ln<F>>>(),
            Unary::Sqrt => compiled::<Portable, Map<Sqrt<F>>>(),
            Unary::Tanh => compiled::<Portable, Map<Tanh<F>>>(),
            Unary::Abs => compiled::<Portable, Map<Abs<F>>>(),
            Unary::Sign => compiled::<Portable, Map<Sign<F>>>(),
            Unary::Neg | Unary::Conj => unreachable!("it is a product with a constant"),
        },
        Primitive::Binary(Binary::Div) => compiled::<Portable, Zip<Div<F>>>(),
        _ => unreachable!("complex numbers have no order"),
    }
}

trait Integer: Copy + Ord {
    fn magnitude(self) -> Self;
}

impl Integer for i32 {
    fn magnitude(self) -> Self {
        self.wrapping_abs()
    }
}

impl Integer for i64 {
    fn magnitude(self) -> Self {
        self.wrapping_abs()
    }
}

/// These are compiled once for all instruction sets, since they are rare.
fn integer<I: Integer>(primitive: Primitive) -> Entry<Call> {
    function!(Abs<I: Integer> on I, |x, _| x.magnitude());
    function!(Max<I: Integer> on I, |x, y| x.max(y));
    function!(Min<I: Integer> on I, |x, y| x.min(y));
    match primitive {
        Primitive::Unary(Unary::Abs) => compiled::<Portable, Map<Abs<I>>>(),
        Primitive::Binary(Binary::Max) => compiled::<Portable, Zip<Max<I>>>(),
        Primitive::Binary(Binary::Min) => compiled::<Portable, Zip<Min<I>>>(),
        Primitive::Rows(Fold::Max) => compiled::<Portable, Rows<Max<I>>>(),
        _ => unreachable!("integers have no other functions"),
    }
}

/// The body of a loop, to be compiled for an instruction set.
pub(super) trait Loop<S: Simd> {
    unsafe fn run(call: &Call);
}

fn compiled<S: Simd, L: Loop<S>>() -> Entry<Call> {
    struct Entered<L>(PhantomData<L>);

    impl<S: Simd, L: Loop<S>> Routine<S> for Entered<L> {
        type Plan = Call;
        type Prefetcher = Prefetcher;

        #[inline(always)]
        unsafe fn run(call: &Call, _: *const u8, _: *const u8, _: *mut u8, _: &Update, _: Option<&mut Prefetcher>) {
            L::run(call);
        }
    }
    S::enter::<Entered<L>>
}

/// A function of one or two elements. One of one element ignores the second.
trait Function {
    type Element: Copy;

    fn apply(x: Self::Element, y: Self::Element) -> Self::Element;
}

/// A function of two or three vectors.
trait Combine<S: Simd> {
    const OPERANDS: usize = 2;
    /// The bytes of an element.
    const SIZE: usize;
    /// Whether it may take an element twice, as a maximum may and a sum may not.
    const IDEMPOTENT: bool = false;

    /// The patterns as vectors.
    #[inline(always)]
    unsafe fn signs(_: &[Pattern; 2]) -> [S; 2] {
        [S::zero(); 2]
    }

    unsafe fn combine(operands: [S; 3], signs: [S; 2]) -> S;
}

impl<S: Simd, F: Function> Combine<S> for F {
    const SIZE: usize = size_of::<F::Element>();
    const IDEMPOTENT: bool = true;

    #[inline(always)]
    unsafe fn combine([x, y, _]: [S; 3], _: [S; 2]) -> S {
        x.lanewise(y, F::apply)
    }
}

macro_rules! combine {
    ($name:ident of $operands:literal, |$vectors:pat_param, $signs:pat_param| $result:expr) => {
        struct $name<N>(PhantomData<N>);

        impl<S: Simd, N: Number<S>> Combine<S> for $name<N> {
            const OPERANDS: usize = $operands;
            const SIZE: usize = N::SIZE;

            #[inline(always)]
            unsafe fn signs([first, second]: &[Pattern; 2]) -> [S; 2] {
                [N::splat_parts(first.0.as_ptr())[0], N::splat_parts(second.0.as_ptr())[0]]
            }

            #[inline(always)]
            unsafe fn combine($vectors: [S; 3], $signs: [S; 2]) -> S {
                $result
            }
        }
    };
}

combine!(Sum of 2, |[x, y, _], [_, sign]| N::Real::mul_add(y, sign, x));
combine!(Product of 2, |[x, y, _], _| N::scale(y, N::spread_parts(x)));
combine!(TripleProduct of 3, |[x, y, z], _| N::scale(z, N::spread_parts(N::scale(y, N::spread_parts(x)))));
combine!(ProductSum of 3, |[x, y, z], [first, second]| match const { N::COMPLEX } {
    true => N::Real::mul_add(N::scale(y, N::spread_parts(x)), first, N::Real::mul(z, second)),
    false => N::Real::mul_add(N::Real::mul(x, first), y, N::Real::mul(z, second)),
});

/// Combines the operands vector by vector. The result may take the place of any of them.
struct Zip<C>(PhantomData<C>);

impl<S: Simd, C: Combine<S>> Loop<S> for Zip<C> {
    #[inline(always)]
    unsafe fn run(call: &Call) {
        let (Call { mut from, steps, mut to, mut bytes, .. }, signs) = (*call, C::signs(&call.signs));
        let steps = [steps[0] & (UNROLL * S::BYTES), steps[1] & (UNROLL * S::BYTES), steps[2] & (UNROLL * S::BYTES)];
        while bytes >= UNROLL * S::BYTES {
            for vector in 0..UNROLL {
                let at = vector * S::BYTES;
                let z = if C::OPERANDS == 3 { S::load(from[2].add(at)) } else { S::zero() };
                C::combine([S::load(from[0].add(at)), S::load(from[1].add(at)), z], signs).store(to.add(at));
            }
            from = [from[0].add(steps[0]), from[1].add(steps[1]), from[2].wrapping_add(steps[2])];
            (to, bytes) = (to.add(UNROLL * S::BYTES), bytes - UNROLL * S::BYTES);
        }
        let mut at = 0;
        while at < bytes {
            let mask = S::mask(S::BYTES.min(bytes - at));
            let (x, y) = (S::load_masked(from[0].add(at), mask), S::load_masked(from[1].add(at), mask));
            let z = if C::OPERANDS == 3 { S::load_masked(from[2].add(at), mask) } else { S::zero() };
            C::combine([x, y, z], signs).store_masked(to.add(at), mask);
            at = opaque((at + S::BYTES) as isize) as usize;
        }
    }
}

/// Applies a function to each element.
struct Map<F>(PhantomData<F>);

impl<S: Simd, F: Function> Loop<S> for Map<F> {
    #[inline(always)]
    unsafe fn run(call: &Call) {
        // As parameters, the slices tell the compiler that they do not overlap.
        #[inline(always)]
        fn map<F: Function>(from: &[F::Element], to: &mut [MaybeUninit<F::Element>]) {
            for (to, &from) in to.iter_mut().zip(from) {
                to.write(F::apply(from, from));
            }
        }
        let length = call.bytes / size_of::<F::Element>();
        map::<F>(slice::from_raw_parts(call.from[0].cast(), length), slice::from_raw_parts_mut(call.to.cast(), length));
    }
}

struct Repeat<E>(PhantomData<E>);

impl<S: Simd, E: Copy> Loop<S> for Repeat<E> {
    #[inline(always)]
    unsafe fn run(call: &Call) {
        let (mut from, mut to, row_bytes) = (call.from[0].cast::<E>(), call.to, call.row_bytes);
        let end = to.add(call.bytes);
        while to < end {
            let vector = S::load([from.read_unaligned(); LINE / 4].as_ptr().cast());
            vector.store(to);
            let mut at = S::BYTES;
            while at < row_bytes {
                vector.store(to.add(at));
                at = opaque((at + S::BYTES) as isize) as usize;
            }
            (from, to) = (from.add(1), to.add(row_bytes));
        }
    }
}

struct Rows<C>(PhantomData<C>);

impl<S: Simd, C: Combine<S>> Loop<S> for Rows<C> {
    #[inline(always)]
    unsafe fn run(call: &Call) {
        let (Call { from: [mut row, ..], mut to, bytes, row_bytes, .. }, signs) = (*call, C::signs(&call.signs));
        macro_rules! join {
            ($x:expr, $y:expr) => {
                C::combine([$x, $y, S::zero()], signs)
            };
        }
        let (end, rest) = (row.add(bytes), row_bytes % S::BYTES);
        while row < end {
            let (mut all, mut at) = (S::load(row), S::BYTES);
            // Joining two vectors first halves the chain of dependent operations.
            while at + 2 * S::BYTES <= row_bytes {
                all = join!(all, join!(S::load(row.add(at)), S::load(row.add(at + S::BYTES))));
                at = opaque((at + 2 * S::BYTES) as isize) as usize;
            }
            if at + S::BYTES <= row_bytes {
                all = join!(all, S::load(row.add(at)));
            }
            if rest > 0 && C::IDEMPOTENT {
                all = join!(all, S::load(row.add(row_bytes - S::BYTES)));
            } else if rest > 0 {
                all = join!(all, S::load_masked(row.add(row_bytes - rest), S::mask(rest)));
            }
            if S::BYTES > 2 * PIECE {
                all = join!(all, all.upper(2 * PIECE));
            }
            if S::BYTES > PIECE {
                all = join!(all, all.upper(PIECE));
            }
            if C::SIZE <= 8 {
                all = join!(all, all.swap_pairs::<8>());
            }
            if C::SIZE == 4 {
                all = join!(all, all.swap_pairs::<4>());
            }
            all.store_masked(to, S::mask(C::SIZE));
            (row, to) = (row.add(row_bytes), to.add(C::SIZE));
        }
    }
}
