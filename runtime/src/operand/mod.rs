//! What can be contracted, and written to.

mod array;
mod bound;
mod conj;
mod dynamic;
mod element;
#[cfg(feature = "faer")]
mod faer;
mod list;
#[cfg(feature = "nalgebra")]
mod nalgebra;
mod ndarray;
mod outputs;
mod result;
pub(crate) mod shape;
mod slice;

pub(crate) use bound::{Binding, Derived};
pub use bound::{Bound, bind};
pub use conj::{Conj, conj, conj_if};
pub use dynamic::DynOperand;
pub(crate) use dynamic::Dynamic;
pub(crate) use list::{MAX_TUPLE, for_each_tuple};
pub use list::{Operands, Visitor};
pub use outputs::Outputs;
pub use slice::{view, view_mut, view_strided, view_strided_mut};

pub use element::{Compute, Element, RoundsFrom, Widens};
pub(crate) use element::{Exact, Sealed, cast, read};
pub(crate) use list::{OnHost, check_on_host, twins};
pub(crate) use result::{Plain, ResultRank, array as new_array};

use crate::backend::Device;

/// A tensor that einfold can read where it lies.
///
/// ```
/// use einfold::{Operand, einsum, ndarray::Ix2};
///
/// /// Row `i` is a window that starts at sample `i`.
/// struct Windows<'a> {
///     samples: &'a [f64],
///     width: usize,
/// }
///
/// // SAFETY: the last element of the last window is the last sample.
/// unsafe impl Operand for Windows<'_> {
///     type Element = f64;
///     type Shape = Ix2;
///
///     fn axes(&self) -> impl ExactSizeIterator<Item = (usize, isize)> {
///         [((self.samples.len() + 1).saturating_sub(self.width), 1), (self.width, 1)].into_iter()
///     }
///
///     fn origin(&self) -> *const f64 {
///         self.samples.as_ptr()
///     }
/// }
///
/// let windows = Windows { samples: &[1.0, 4.0, 9.0, 16.0], width: 2 };
/// let differences = einsum!("iw,w->i", windows, [-1.0, 1.0])?;
/// assert_eq!(differences.to_vec(), [3.0, 5.0, 7.0]);
/// # Ok::<(), einfold::Error>(())
/// ```
///
/// # Safety
/// While the value is borrowed, its methods always give the same answers, and for every index within the extents,
/// [`origin`](Self::origin) moved by the strides points to an aligned, initialised element that nothing writes.
/// That is in the host's memory, unless [`device`](Self::device) names a GPU. [`is_column`](Self::is_column) is true
/// only with two axes, the second of extent 1. [`axes`](Self::axes) gives as many as its `len` says.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not an einsum operand",
    label = "pass an ndarray, a nested array, a slice or `einfold::view(&data, shape)?`, or implement `Operand`",
    note = "its elements must be f32, f64, Complex32, Complex64, i32 or i64, or with the feature `half`, f16 or bf16",
    note = "matrices of nalgebra and faer need the features `nalgebra` and `faer`"
)]
pub unsafe trait Operand {
    /// What it holds.
    type Element: Element;
    /// What the compiler knows of its shape: one of ndarray's `Ix0` to `Ix6` for a fixed rank, or `IxDyn`.
    type Shape;

    /// Each axis's extent, and its stride in elements.
    fn axes(&self) -> impl ExactSizeIterator<Item = (usize, isize)>;

    /// The address of the element at index 0 of every axis.
    fn origin(&self) -> *const Self::Element;

    /// Whether its elements are read as their complex conjugates.
    #[inline]
    fn is_conjugated(&self) -> bool {
        false
    }

    /// Whether it is a matrix whose type says that it has one column, so that it also fits a term with one label.
    #[inline]
    fn is_column(&self) -> bool {
        false
    }

    /// The GPU whose memory [`origin`](Self::origin) points into, if it is not the host's. A type that wraps another
    /// operand passes this on, and its `Shape`.
    #[inline]
    fn device(&self) -> Option<&Device> {
        None
    }

    /// What [`bind`] has added to it.
    #[doc(hidden)]
    #[inline]
    fn binding(&self) -> Option<&Binding> {
        None
    }
}

/// A tensor that einfold can write where it lies.
///
/// ```
/// use einfold::{Operand, Output, einsum, ndarray::Ix1};
///
/// struct Colour([f32; 4]);
///
/// // SAFETY: red, green and blue are the first three of its own four elements.
/// unsafe impl Operand for Colour {
///     type Element = f32;
///     type Shape = Ix1;
///
///     fn axes(&self) -> impl ExactSizeIterator<Item = (usize, isize)> {
///         std::iter::once((3, 1))
///     }
///
///     fn origin(&self) -> *const f32 {
///         self.0.as_ptr()
///     }
/// }
///
/// // SAFETY: as above.
/// unsafe impl Output for Colour {
///     fn origin_mut(&mut self) -> *mut f32 {
///         self.0.as_mut_ptr()
///     }
/// }
///
/// let mut colour = Colour([0.0, 0.0, 0.0, 1.0]);
/// einsum!(",c->c").eval_into((0.5, [1.0, 0.5, 0.0]), &mut colour)?;
/// assert_eq!(colour.0, [0.5, 0.25, 0.0, 1.0]);
/// # Ok::<(), einfold::Error>(())
/// ```
///
/// # Safety
/// [`origin_mut`](Self::origin_mut) allows writing every element. Different indices reach different elements, and
/// nothing else reads or writes them while the value is borrowed. It is not conjugated.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot take the result of an einsum",
    label = "pass `&mut` of an ndarray, a mutable view, a nested array, a slice or `einfold::view_mut(&mut data, shape)?`"
)]
pub unsafe trait Output: Operand {
    /// The address of the element at index 0 of every axis. It is asked before the strides, and may change them.
    fn origin_mut(&mut self) -> *mut Self::Element;
}

/// The items of an [`Operand`] that asks the one inside it. It passes on `is_conjugated` and `binding` if they are named.
macro_rules! pass_on {
    (@is_conjugated $($inner:tt)*) => { $crate::operand::pass_on!(@@ is_conjugated -> bool, $($inner)*); };
    (@binding $($inner:tt)*) => { $crate::operand::pass_on!(@@ binding -> Option<&$crate::operand::Binding>, $($inner)*); };
    (@@ $method:ident -> $result:ty, $target:ty, $this:ident, $inner:expr) => {
        #[inline]
        fn $method(&self) -> $result {
            let $this = self;
            <$target as $crate::Operand>::$method($inner)
        }
    };
    ($target:ty, |$this:ident| $inner:expr $(, $method:ident)*) => {
        type Element = <$target as $crate::Operand>::Element;
        type Shape = <$target as $crate::Operand>::Shape;

        $crate::operand::pass_on!(@@ axes -> impl ExactSizeIterator<Item = (usize, isize)>, $target, $this, $inner);
        $crate::operand::pass_on!(@@ origin -> *const Self::Element, $target, $this, $inner);
        $crate::operand::pass_on!(@@ is_column -> bool, $target, $this, $inner);
        $crate::operand::pass_on!(@@ device -> Option<&$crate::backend::Device>, $target, $this, $inner);
        $($crate::operand::pass_on!(@$method $target, $this, $inner);)*
    };
}
use pass_on;

/// Implements [`Operand`], and after `mut` [`Output`] too, for a type that dereferences to one.
macro_rules! by_deref {
    ([$($generics:tt)*] $type:ty => $target:ty $(, mut [$($mut_generics:tt)*])?) => {
        // SAFETY: the target makes the promises, and this type dereferences to the same one each time.
        #[diagnostic::do_not_recommend]
        unsafe impl<$($generics)*> $crate::Operand for $type {
            $crate::operand::pass_on!($target, |this| this, is_conjugated, binding);
        }

        $(
            // SAFETY: the target makes the promises.
            #[diagnostic::do_not_recommend]
            unsafe impl<$($mut_generics)*> $crate::Output for $type {
                #[inline]
                fn origin_mut(&mut self) -> *mut Self::Element {
                    <$target as $crate::Output>::origin_mut(self)
                }
            }
        )?
    };
}
use by_deref;

by_deref!([O: Operand + ?Sized] &O => O);
by_deref!([O: Operand + ?Sized] &mut O => O, mut [O: Output + ?Sized]);
by_deref!([O: Operand + ?Sized] Box<O> => O, mut [O: Output + ?Sized]);
by_deref!([O: Operand + ?Sized] std::rc::Rc<O> => O);
by_deref!([O: Operand + ?Sized] std::sync::Arc<O> => O);
