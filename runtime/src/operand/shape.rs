//! Shapes as types, which is how `einsum!` checks its operands.
//!
//! Every projection is total: what is past the end, or not known, fits anything. So a wrong operand count or rank
//! causes no second error.

use std::marker::PhantomData;

use ndarray::{Ix0, Ix1, Ix2, Ix3, Ix4, Ix5, Ix6, IxDyn};

/// A rank, extent or count that is known only at run time.
pub struct Unknown;

/// A number of axes.
pub struct Rank<const N: usize>;

/// A number of operands.
pub struct Count<const N: usize>;

/// Counts one further.
pub trait Next {
    /// One more.
    type Next: Next;
}

impl Next for Unknown {
    type Next = Self;
}

macro_rules! successors {
    ($type:ident: $($n:literal)*; $last:literal) => {
        $(impl Next for $type<$n> { type Next = $type<{ $n + 1 }>; })*
        impl Next for $type<$last> { type Next = Unknown; }
    };
}

successors!(Count: 0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15; 16);

/// What the compiler knows of one tensor's shape.
#[diagnostic::on_unimplemented(
    message = "`einsum!` cannot tell the rank of `{Self}`",
    note = "in a function that is generic over the dimension, pass `array.view().into_dyn()`"
)]
pub trait Shape {
    /// Its rank.
    type Rank;
}

macro_rules! ranks {
    ($($dimension:ty: $rank:ty;)*) => {$(
        impl Shape for $dimension {
            type Rank = $rank;
        }
    )*};
}

ranks! {
    Ix0: Rank<0>;
    Ix1: Rank<1>;
    Ix2: Rank<2>;
    Ix3: Rank<3>;
    Ix4: Rank<4>;
    Ix5: Rank<5>;
    Ix6: Rank<6>;
    IxDyn: Unknown;
}

/// The shapes of a call's operands.
pub trait Shapes {
    /// How many there are.
    type Count: Next;
    /// The first.
    type First: Shape;
    /// The others.
    type Rest: Shapes;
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
}

impl Shapes for End {
    type Count = Count<0>;
    type First = IxDyn;
    type Rest = Self;
}

impl<S: Shape> Shapes for Each<S> {
    type Count = Unknown;
    type First = S;
    type Rest = Self;
}
