//! ndarray's arrays and views.

use ndarray::{ArrayBase, ArrayRef, Data, DataMut, Dimension};

use super::{Operand, Output, by_deref};
use crate::Element;

// SAFETY: these are `ArrayRef`'s own invariants.
#[diagnostic::do_not_recommend]
unsafe impl<T: Element, D: Dimension> Operand for ArrayRef<T, D> {
    type Element = T;
    type Shape = D;

    #[inline]
    fn axes(&self) -> impl ExactSizeIterator<Item = (usize, isize)> {
        self.shape().iter().copied().zip(self.strides().iter().copied())
    }

    #[inline]
    fn origin(&self) -> *const T {
        self.as_ptr()
    }
}

// SAFETY: a mutable `ArrayRef` is unique, and its elements do not overlap.
#[diagnostic::do_not_recommend]
unsafe impl<T: Element, D: Dimension> Output for ArrayRef<T, D> {
    #[inline]
    fn origin_mut(&mut self) -> *mut T {
        self.as_mut_ptr()
    }
}

// Dereferencing mutably unshares an `ArcArray` or `CowArray`.
by_deref!(
    [T: Element, S: Data<Elem = T>, D: Dimension] ArrayBase<S, D, T> => ArrayRef<T, D>,
    mut [T: Element, S: DataMut<Elem = T>, D: Dimension]
);
