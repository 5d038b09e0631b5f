//! faer's matrices, columns, rows and views.

use faer::traits::Conjugate;
use faer::{Col, ColMut, ColRef, Mat, MatMut, MatRef, Row, RowMut, RowRef, Stride};
use ndarray::{Ix1, Ix2};

use super::{Operand, Output};
use crate::Element;

macro_rules! tensors {
    ($([$($strides:ident)*] $type:ty: $shape:ty, [$($extent:ident $stride:ident),*] $(, $origin_mut:ident)?;)*) => {$(
        // SAFETY: these are faer's own invariants, and a conjugated element has the layout of its canonical one.
        #[diagnostic::do_not_recommend]
        unsafe impl<T: Conjugate<Canonical: Element>, $($strides: Stride),*> Operand for $type {
            type Element = T::Canonical;
            type Shape = $shape;

            #[inline]
            fn axes(&self) -> impl ExactSizeIterator<Item = (usize, isize)> {
                [$((self.$extent(), self.as_ref().$stride().element_stride())),*].into_iter()
            }

            #[inline]
            fn origin(&self) -> *const T::Canonical {
                self.as_ptr().cast()
            }

            #[inline]
            fn is_conjugated(&self) -> bool {
                !T::IS_CANONICAL
            }
        }

        tensors!(@output [$($strides)*] $type $(, $origin_mut)?);
    )*};
    (@output $strides:tt $type:ty) => {};
    (@output [$($strides:ident)*] $type:ty, $origin_mut:ident) => {
        // SAFETY: a mutable matrix's elements do not overlap, and a type that is its own canonical one is not conjugated.
        #[diagnostic::do_not_recommend]
        unsafe impl<T: Element + Conjugate<Canonical = T>, $($strides: Stride),*> Output for $type {
            #[inline]
            fn origin_mut(&mut self) -> *mut T {
                self.$origin_mut()
            }
        }
    };
}

tensors! {
    [] Mat<T>: Ix2, [nrows row_stride, ncols col_stride], as_ptr_mut;
    [R C] MatRef<'_, T, usize, usize, R, C>: Ix2, [nrows row_stride, ncols col_stride];
    [R C] MatMut<'_, T, usize, usize, R, C>: Ix2, [nrows row_stride, ncols col_stride], as_ptr_mut;
    [] Col<T>: Ix1, [nrows row_stride], as_ptr_mut;
    [R] ColRef<'_, T, usize, R>: Ix1, [nrows row_stride];
    [R] ColMut<'_, T, usize, R>: Ix1, [nrows row_stride], as_ptr_mut;
    [] Row<T>: Ix1, [ncols col_stride], as_ptr_mut;
    [C] RowRef<'_, T, usize, C>: Ix1, [ncols col_stride];
    [C] RowMut<'_, T, usize, C>: Ix1, [ncols col_stride], as_ptr_mut;
}
