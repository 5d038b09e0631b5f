//! What can be contracted, and written to.

mod list;
mod ndarray;
pub(crate) mod shape;

pub use list::{Operands, Uniform, Visitor};

use crate::Element;

/// A tensor that einfold can read where it lies.
///
/// # Safety
/// While the value is borrowed, its methods always give the same answers, and for every index within the extents,
/// [`origin`](Self::origin) moved by the strides points to an initialised element that nothing writes.
#[diagnostic::on_unimplemented(message = "`{Self}` is not an einsum operand", note = "pass an ndarray array or view")]
pub unsafe trait Operand {
    /// What it holds.
    type Element: Element;
    /// What the compiler knows of its shape: one of ndarray's `Ix0` to `Ix6` for a fixed rank, or `IxDyn`.
    type Shape;

    /// The number of axes.
    fn rank(&self) -> usize;

    /// An axis's extent, and its stride in elements.
    fn axis(&self, axis: usize) -> (usize, isize);

    /// The address of the element at index 0 of every axis.
    fn origin(&self) -> *const Self::Element;
}

/// A tensor that einfold can write where it lies.
///
/// # Safety
/// Different indices reach different elements, and nothing else reads or writes them while the value is borrowed.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot take the result of an einsum",
    note = "pass `&mut` of an ndarray array or mutable view"
)]
pub unsafe trait Output: Operand {
    /// The address of the element at index 0 of every axis. It is asked before the strides, and may change them.
    fn origin_mut(&mut self) -> *mut Self::Element;
}

/// Implements [`Operand`] for a type that dereferences to one.
macro_rules! by_deref {
    ([$($generics:tt)*] $type:ty => $target:ty) => {
        // SAFETY: the target makes the promises, and this type dereferences to the same one each time.
        unsafe impl<$($generics)*> $crate::Operand for $type {
            type Element = <$target as $crate::Operand>::Element;
            type Shape = <$target as $crate::Operand>::Shape;

            #[inline]
            fn rank(&self) -> usize {
                <$target as $crate::Operand>::rank(self)
            }

            #[inline]
            fn axis(&self, axis: usize) -> (usize, isize) {
                <$target as $crate::Operand>::axis(self, axis)
            }

            #[inline]
            fn origin(&self) -> *const Self::Element {
                <$target as $crate::Operand>::origin(self)
            }
        }
    };
}
use by_deref;

by_deref!([O: Operand + ?Sized] &O => O);
by_deref!([O: Operand + ?Sized] &mut O => O);

// SAFETY: the target makes the promises.
unsafe impl<O: Output + ?Sized> Output for &mut O {
    #[inline]
    fn origin_mut(&mut self) -> *mut Self::Element {
        O::origin_mut(self)
    }
}
