//! ndarray's arrays and views.

use ndarray::{ArrayBase, ArrayRef, Data, DataMut, Dimension};

use super::{Operand, Output, by_deref};
use crate::Element;

// SAFETY: these are `ArrayRef`'s own invariants.
unsafe impl<T: Element, D: Dimension> Operand for ArrayRef<T, D> {
    type Element = T;
    type Shape = D;

    #[inline]
    fn rank(&self) -> usize {
        self.ndim()
    }

    #[inline]
    fn axis(&self, axis: usize) -> (usize, isize) {
        (self.shape()[axis], self.strides()[axis])
    }

    #[inline]
    fn origin(&self) -> *const T {
        self.as_ptr()
    }
}

// SAFETY: a mutable `ArrayRef` is unique, and its elements do not overlap.
unsafe impl<T: Element, D: Dimension> Output for ArrayRef<T, D> {
    #[inline]
    fn origin_mut(&mut self) -> *mut T {
        self.as_mut_ptr()
    }
}

by_deref!([T: Element, S: Data<Elem = T>, D: Dimension] ArrayBase<S, D, T> => ArrayRef<T, D>);

// SAFETY: dereferencing mutably unshares an `ArcArray` or `CowArray`.
unsafe impl<T: Element, S: DataMut<Elem = T>, D: Dimension> Output for ArrayBase<S, D, T> {
    #[inline]
    fn origin_mut(&mut self) -> *mut T {
        ArrayRef::origin_mut(self)
    }
}
