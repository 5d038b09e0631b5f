//! The operands of one call: a tuple, or a slice of one type.

use super::Operand;
use super::shape::{Each, End, Listed};
use crate::Element;

/// The operands of one call: a tuple of up to 16 [`Operand`]s, or a slice, array or `Vec` of them.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a list of operands",
    note = "pass a tuple such as `(&a, &b)`, or `(&a,)` for one operand, or a slice"
)]
pub trait Operands: Sealed {
    /// The operands' shapes, as far as the compiler knows them.
    #[doc(hidden)]
    type Shapes;
    /// The operands' element types.
    #[doc(hidden)]
    type Elements;

    #[doc(hidden)]
    fn visit(&self, visitor: &mut impl Visitor);

    #[doc(hidden)]
    fn origin_of(&self, index: usize) -> *const u8;
}

/// Keeps other crates from giving the kernels addresses that do not match what was visited.
pub trait Sealed {}

/// Is shown each operand in turn.
pub trait Visitor {
    fn operand<O: Operand + ?Sized>(&mut self, operand: &O);
}

/// A list of element types that are all the same.
pub trait Uniform {
    type Element: Element;
}

#[diagnostic::on_unimplemented(
    message = "an operand holds `{Self}`, but the first holds `{First}`",
    label = "the element types differ",
    note = "convert one of them"
)]
pub trait SameAs<First> {}

#[diagnostic::do_not_recommend]
impl<T> SameAs<T> for T {}

macro_rules! nested {
    () => { End };
    ($first:ty $(, $rest:ty)*) => { Listed<$first, nested!($($rest),*)> };
}

macro_rules! tuple {
    ($first:ident $($rest:ident)*; $($index:tt)*) => {
        impl<$first, $($rest),*> Sealed for ($first, $($rest),*) {}

        impl<$first: Operand, $($rest: Operand),*> Operands for ($first, $($rest),*) {
            type Shapes = nested!($first::Shape $(, $rest::Shape)*);
            type Elements = ($first::Element, $($rest::Element),*);

            #[inline]
            fn visit(&self, visitor: &mut impl Visitor) {
                $(visitor.operand(&self.$index);)*
            }

            #[inline]
            fn origin_of(&self, index: usize) -> *const u8 {
                [$(self.$index.origin().cast()),*][index]
            }
        }

        impl<$first: Element, $($rest: SameAs<$first>),*> Uniform for ($first, $($rest),*) {
            type Element = $first;
        }
    };
}

macro_rules! tuples {
    ([$($name:ident)*] [$($index:tt)*]) => {};
    ([$($name:ident)*] [$($index:tt)*] $next:ident $next_index:tt $($rest:tt)*) => {
        tuple!($($name)* $next; $($index)* $next_index);
        tuples!([$($name)* $next] [$($index)* $next_index] $($rest)*);
    };
}

tuples!([] [] A 0 B 1 C 2 D 3 E 4 F 5 G 6 H 7 I 8 J 9 K 10 L 11 M 12 N 13 O 14 P 15);

macro_rules! sequences {
    ($([$($generics:tt)*] $type:ty;)*) => {$(
        impl<O, $($generics)*> Sealed for $type {}

        impl<O: Operand, $($generics)*> Operands for $type {
            type Shapes = Each<O::Shape>;
            type Elements = (O::Element,);

            #[inline]
            fn visit(&self, visitor: &mut impl Visitor) {
                self.iter().for_each(|operand| visitor.operand(operand));
            }

            #[inline]
            fn origin_of(&self, index: usize) -> *const u8 {
                self[index].origin().cast()
            }
        }
    )*};
}

sequences! {
    [] [O];
    [] Vec<O>;
    [const N: usize] [O; N];
}

impl<L: ?Sized> Sealed for &L {}

#[diagnostic::do_not_recommend]
impl<L: Operands + ?Sized> Operands for &L {
    type Shapes = L::Shapes;
    type Elements = L::Elements;

    #[inline]
    fn visit(&self, visitor: &mut impl Visitor) {
        L::visit(self, visitor);
    }

    #[inline]
    fn origin_of(&self, index: usize) -> *const u8 {
        L::origin_of(self, index)
    }
}
