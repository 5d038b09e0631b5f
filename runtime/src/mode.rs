//! Which types a call computes in and writes.

use std::marker::PhantomData;

use crate::Element;
use crate::element::{Compute, RoundsFrom, Widens};

/// The usual mode of a [`Call`](crate::Call): the operands and the output have one element type.
pub struct Uniform;

/// The mode that [`Call::mixed`](crate::Call::mixed) gives.
pub struct Mixed<Output, Compute>(PhantomData<fn() -> (Output, Compute)>);

/// A mode that takes operands with these element types.
pub trait Mode<Elements> {
    /// The result's element type.
    type Output: Element;
    /// The intermediates' element type.
    type Compute: Compute;
    /// The type of `alpha` and `beta`.
    type Factor: Element;
}

impl<Elements: AllSame> Mode<Elements> for Uniform {
    type Output = Elements::Element;
    type Compute = <Elements::Element as Element>::Compute;
    type Factor = Elements::Element;
}

impl<Elements: AllWiden<C>, Output: RoundsFrom<C>, C: Compute> Mode<Elements> for Mixed<Output, C> {
    type Output = Output;
    type Compute = C;
    type Factor = C;
}

/// A tuple of one element type.
pub trait AllSame {
    /// That type.
    type Element: Element;
}

/// A tuple of element types that all fit in `C`.
pub trait AllWiden<C> {}

#[diagnostic::on_unimplemented(
    message = "one operand holds `{Self}`, but another holds `{Other}`",
    label = "the element types differ",
    note = "help: name the output and compute types, as in `einsum!(\"i,i->\").mixed::<f32, f64>().eval((&x, &y))`"
)]
pub trait SameAs<Other> {}

#[diagnostic::do_not_recommend]
impl<T> SameAs<T> for T {}

/// A result's element type that is the output's. The result's stands first, so that the output's can be inferred.
#[diagnostic::on_unimplemented(
    message = "the output holds `{T}`, but the result is of `{Self}`",
    label = "the element types differ",
    note = "help: name the output and compute types with `.mixed::<Output, Compute>()`"
)]
pub trait StoresAs<T> {}

#[diagnostic::do_not_recommend]
impl<T> StoresAs<T> for T {}

macro_rules! element_tuple {
    ($first:ident $($rest:ident)*; $($index:tt)*) => {
        // Both ways round, because the compiler infers only from the left.
        impl<$first: Element $(+ SameAs<$rest>)*, $($rest: SameAs<$first>),*> AllSame for ($first, $($rest),*) {
            type Element = $first;
        }

        impl<Wide, $first: Widens<Wide>, $($rest: Widens<Wide>),*> AllWiden<Wide> for ($first, $($rest),*) {}
    };
}

crate::operand::for_each_tuple!(element_tuple);
