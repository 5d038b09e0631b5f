//! Shapes as types, which is how `einsum!` checks its operands and picks a route for them.
//!
//! Every projection is total: what is past the end, or not known, fits anything. So a wrong operand count or rank
//! causes no second error.

use std::marker::PhantomData;

use ndarray::{Ix0, Ix1, Ix2, Ix3, Ix4, Ix5, Ix6, IxDyn};

use super::MAX_TUPLE;

/// The deepest nested array.
pub(crate) const MAX_TYPED_RANK: usize = 8;

/// A rank, extent or count that is known only at run time.
pub struct Unknown;

/// A number of axes.
pub struct Rank<const N: usize>;

/// The rank of a matrix with so many columns: 2, or with one column also 1.
pub struct Matrix<Columns>(PhantomData<Columns>);

/// A number of operands.
pub struct Count<const N: usize>;

/// The length of an axis.
pub struct Extent<const N: usize>;

/// Counts one further.
#[diagnostic::on_unimplemented(message = "an array of fixed size is nested more than 8 deep")]
pub trait Next {
    /// One more.
    type Next;
}

/// A rank, extent or count that can be `Other`.
pub trait Agrees<Other> {}

/// A rank that can be `N` or more.
pub trait AtLeast<const N: usize> {}

impl Next for Unknown {
    type Next = Self;
}

impl<Other> Agrees<Other> for Unknown {}
impl<const N: usize> Agrees<Self> for Rank<N> {}
impl<const N: usize> Agrees<Self> for Count<N> {}
impl<const N: usize> Agrees<Self> for Extent<N> {}
impl<const N: usize> Agrees<Unknown> for Extent<N> {}
impl<Columns> Agrees<Rank<2>> for Matrix<Columns> {}
impl Agrees<Rank<1>> for Matrix<Extent<1>> {}

impl<const N: usize> AtLeast<N> for Unknown {}
impl<Columns, const N: usize> AtLeast<N> for Matrix<Columns> where Rank<2>: AtLeast<N> {}

macro_rules! successors {
    ($type:ident: $($n:literal)*) => { $(impl Next for $type<$n> { type Next = $type<{ $n + 1 }>; })* };
}

successors!(Count: 0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15);
successors!(Rank: 0 1 2 3 4 5 6 7);

macro_rules! at_least {
    () => {};
    ($rank:literal $($lower:literal)*) => {
        impl AtLeast<$rank> for Rank<$rank> {}
        $(impl AtLeast<$lower> for Rank<$rank> {})*
        at_least!($($lower)*);
    };
}

at_least!(8 7 6 5 4 3 2 1 0);

/// An [`Extent`], or [`Unknown`].
pub trait Length {
    /// The number, or [`Known::UNKNOWN`].
    const VALUE: usize;
    /// The family of a row of this length.
    type Family: Family;
}

impl<const N: usize> Length for Extent<N> {
    const VALUE: usize = N;
    type Family = Arrays;
}

impl Length for Unknown {
    const VALUE: usize = Known::UNKNOWN;
    type Family = Partial;
}

/// What a shape's type says of it, as a value for const evaluation.
#[derive(Clone, Copy)]
pub struct Known {
    pub(crate) extents: [usize; MAX_TYPED_RANK],
    /// The order that its tensors are likely to lie in.
    pub(crate) column_major: bool,
}

impl Known {
    pub(crate) const UNKNOWN: usize = usize::MAX;
    pub(crate) const NOTHING: Self = Self { extents: [Self::UNKNOWN; _], column_major: false };
}

const fn prepend<T: Copy, const N: usize>(first: T, mut rest: [T; N]) -> [T; N] {
    rest.rotate_right(1);
    rest[0] = first;
    rest
}

/// How much the types of some tensors say, and what kind of result they ask for.
pub trait Family {
    /// The family of these tensors together with some of another.
    type With<Other: Family>: Family;
    #[doc(hidden)]
    type AfterDynamic: Family;
    #[doc(hidden)]
    type AfterFixed<First: Family>: Family;
}

/// No extent is in a type.
pub struct Dynamic;
/// Some extents are.
pub struct Partial;
/// All are, and the first tensor that is not a single number is a nested array.
pub struct Arrays;
/// All are, and it is one of nalgebra's.
pub struct Matrices;
/// There are only single numbers.
pub struct Numbers;

macro_rules! families {
    ($($family:ident: $with:ty, $after_dynamic:ty, $after_fixed:ty;)*) => {$(
        impl Family for $family {
            type With<Other: Family> = $with;
            type AfterDynamic = $after_dynamic;
            type AfterFixed<First: Family> = $after_fixed;
        }
    )*};
}

families! {
    Dynamic: Other::AfterDynamic, Dynamic, Partial;
    Partial: Partial, Partial, Partial;
    Arrays: Other::AfterFixed<Self>, Partial, First;
    Matrices: Other::AfterFixed<Self>, Partial, First;
    Numbers: Other, Dynamic, First;
}

/// What the compiler knows of one tensor's shape.
#[diagnostic::on_unimplemented(
    message = "`einsum!` cannot tell the rank of `{Self}`",
    note = "help: in a function that is generic over the dimension, pass `array.view().into_dyn()`"
)]
pub trait Shape {
    /// Its rank.
    type Rank;
    /// Its first extent.
    type First: Length;
    /// Its other axes.
    type Rest: Shape;
    /// Its family.
    type Family: Family;
    /// The same, as a value.
    const KNOWN: Known = Known::NOTHING;
}

/// The shape of a single number.
pub struct Point;

/// An axis, and then others.
pub struct Axis<First, Rest>(PhantomData<(First, Rest)>);

impl<First: Length, Rest: Shape<Rank: Next>> Shape for Axis<First, Rest> {
    type Rank = <Rest::Rank as Next>::Next;
    type First = First;
    type Rest = Rest;
    type Family = First::Family;
    const KNOWN: Known = Known { extents: prepend(First::VALUE, Rest::KNOWN.extents), column_major: false };
}

macro_rules! ranks {
    ($($shape:ty: $rank:ty, $family:ty;)*) => {$(
        impl Shape for $shape {
            type Rank = $rank;
            type First = Unknown;
            type Rest = IxDyn;
            type Family = $family;
        }
    )*};
}

ranks! {
    Point: Rank<0>, Numbers;
    Ix0: Rank<0>, Dynamic;
    Ix1: Rank<1>, Dynamic;
    Ix2: Rank<2>, Dynamic;
    Ix3: Rank<3>, Dynamic;
    Ix4: Rank<4>, Dynamic;
    Ix5: Rank<5>, Dynamic;
    Ix6: Rank<6>, Dynamic;
    IxDyn: Unknown, Dynamic;
}

/// The shapes of a call's operands.
pub trait Shapes {
    /// How many there are.
    type Count;
    /// The first.
    type First: Shape;
    /// The others.
    type Rest: Shapes;
    /// The family of them all.
    type Family: Family;
    /// The same, as a value.
    const KNOWN: [Known; MAX_TUPLE] = [Known::NOTHING; _];
}

/// One shape, and then others.
pub struct Listed<First, Rest>(PhantomData<(First, Rest)>);

/// No more shapes.
pub struct End;

/// Any number of the same shape.
pub struct Each<S>(PhantomData<S>);

impl<First: Shape, Rest: Shapes<Count: Next>> Shapes for Listed<First, Rest> {
    type Count = <Rest::Count as Next>::Next;
    type First = First;
    type Rest = Rest;
    type Family = <First::Family as Family>::With<Rest::Family>;
    const KNOWN: [Known; MAX_TUPLE] = prepend(First::KNOWN, Rest::KNOWN);
}

impl Shapes for End {
    type Count = Count<0>;
    type First = IxDyn;
    type Rest = Self;
    type Family = Numbers;
}

impl<S: Shape> Shapes for Each<S> {
    type Count = Unknown;
    type First = S;
    type Rest = Self;
    type Family = Dynamic;
}
