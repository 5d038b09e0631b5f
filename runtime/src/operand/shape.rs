//! Shapes as types, which is how `einsum!` checks its operands and picks a route for them.
//!
//! Every projection is total: what is past the end, or not known, fits anything. So a wrong operand count or rank
//! causes no second error.

use std::marker::PhantomData;

use ndarray::{Ix0, Ix1, Ix2, Ix3, Ix4, Ix5, Ix6, IxDyn};

use super::MAX_TUPLE;

/// The deepest nested array whose extents are checked when compiling.
pub(crate) const MAX_TYPED_RANK: usize = 8;

/// A rank, an extent or a count of operands.
pub struct Number<const KNOWN: bool, const N: usize>;

/// One that the compiler knows.
pub type Exactly<const N: usize> = Number<true, N>;

/// One that is known only at run time.
pub type Unknown = Number<false, 0>;

/// Lets a bound name the parameters of a type.
pub trait Is {
    /// The type itself.
    type It;
}

impl<T> Is for T {
    type It = T;
}

/// Counts one further, and stops at one past the most operands.
pub trait Next {
    /// One more.
    type Next: Next;
}

macro_rules! successors {
    ($($n:literal)*) => { $(impl Next for Exactly<$n> { type Next = Exactly<{ $n + 1 }>; })* };
}

successors!(0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16);

impl Next for Exactly<17> {
    type Next = Self;
}

impl Next for Unknown {
    type Next = Self;
}

/// A [`Number`] as the extent of an axis.
pub trait Length {
    /// The number, or `Known::UNKNOWN`.
    const VALUE: usize;
    /// The family of a row of this length.
    type Family: Family;
    /// This if it is known, else the other.
    type Or<Other: Length>: Length;
    /// The other if this is known, else unknown.
    type And<Other: Length>: Length;
}

impl<const N: usize> Length for Exactly<N> {
    const VALUE: usize = N;
    type Family = Arrays;
    type Or<Other: Length> = Self;
    type And<Other: Length> = Other;
}

impl Length for Unknown {
    const VALUE: usize = Known::UNKNOWN;
    type Family = Partial;
    type Or<Other: Length> = Other;
    type And<Other: Length> = Self;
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
    /// The family of any number of such tensors.
    type Many: Family;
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
/// One of them is on a GPU.
pub struct OnDevice;

macro_rules! families {
    ($($family:ident: $with:ty, $after_dynamic:ty, $after_fixed:ty, $many:ty;)*) => {$(
        impl Family for $family {
            type With<Other: Family> = $with;
            type AfterDynamic = $after_dynamic;
            type AfterFixed<First: Family> = $after_fixed;
            type Many = $many;
        }
    )*};
}

families! {
    Dynamic: Other::AfterDynamic, Dynamic, Partial, Dynamic;
    Partial: <Other::AfterDynamic as Family>::AfterFixed<Self>, Partial, Partial, Dynamic;
    Arrays: Other::AfterFixed<Self>, Partial, First, Dynamic;
    Matrices: Other::AfterFixed<Self>, Partial, First, Dynamic;
    Numbers: Other, Dynamic, First, Dynamic;
    OnDevice: Self, Self, Self, Self;
}

/// What the compiler knows of one tensor's shape.
#[diagnostic::on_unimplemented(
    message = "`einsum!` cannot tell the rank of `{Self}`",
    label = "in a function that is generic over the dimension, pass `array.view().into_dyn()`"
)]
pub trait Shape {
    /// Its rank.
    type Rank: Next;
    /// A matrix's number of columns: with one, it also fits a term of one label.
    type Columns;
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

impl<First: Length, Rest: Shape> Shape for Axis<First, Rest> {
    type Rank = <Rest::Rank as Next>::Next;
    type Columns = Unknown;
    type First = First;
    type Rest = Rest;
    type Family = First::Family;
    const KNOWN: Known = Known { extents: prepend(First::VALUE, Rest::KNOWN.extents), column_major: false };
}

macro_rules! ranks {
    ($($shape:ty: $rank:ty, $family:ty;)*) => {$(
        #[diagnostic::do_not_recommend]
        impl Shape for $shape {
            type Rank = $rank;
            type Columns = Unknown;
            type First = Unknown;
            type Rest = IxDyn;
            type Family = $family;
        }
    )*};
}

ranks! {
    Point: Exactly<0>, Numbers;
    Ix0: Exactly<0>, Dynamic;
    Ix1: Exactly<1>, Dynamic;
    Ix2: Exactly<2>, Dynamic;
    Ix3: Exactly<3>, Dynamic;
    Ix4: Exactly<4>, Dynamic;
    Ix5: Exactly<5>, Dynamic;
    Ix6: Exactly<6>, Dynamic;
    IxDyn: Unknown, Dynamic;
}

/// A tensor on a GPU, with one of ndarray's dimensions.
pub struct Remote<D>(PhantomData<D>);

#[diagnostic::do_not_recommend]
impl<D: Shape> Shape for Remote<D> {
    type Rank = D::Rank;
    type Columns = Unknown;
    type First = Unknown;
    type Rest = IxDyn;
    type Family = OnDevice;
}

/// The shapes of a call's operands.
pub trait Shapes {
    /// How many there are.
    type Count: Next;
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

impl<First: Shape, Rest: Shapes> Shapes for Listed<First, Rest> {
    type Count = <Rest::Count as Next>::Next;
    type First = First;
    type Rest = Rest;
    type Family = <First::Family as Family>::With<Rest::Family>;
    const KNOWN: [Known; MAX_TUPLE] = prepend(First::KNOWN, Rest::KNOWN);
}

impl Shapes for End {
    type Count = Exactly<0>;
    type First = IxDyn;
    type Rest = Self;
    type Family = Numbers;
}

impl<S: Shape> Shapes for Each<S> {
    type Count = Unknown;
    type First = S;
    type Rest = Self;
    type Family = <S::Family as Family>::Many;
}
