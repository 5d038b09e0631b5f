//! The type of a new result.

use ndarray::{Array, ArrayD, Dim, Dimension, IxDyn};

use crate::operand::shape::{Rank, Unknown};

/// A result's rank, which decides its type.
pub trait ResultRank {
    /// A plain `T` with no axes, else an ndarray.
    type Of<T>;

    /// From a shape of this rank, and its elements in row-major order.
    fn wrap<T>(shape: &[usize], elements: Vec<T>) -> Self::Of<T>;
}

impl ResultRank for Rank<0> {
    type Of<T> = T;

    fn wrap<T>(_: &[usize], mut elements: Vec<T>) -> T {
        elements.swap_remove(0)
    }
}

macro_rules! arrays {
    ($($rank:literal)*) => {$(
        impl ResultRank for Rank<$rank> {
            type Of<T> = Array<T, Dim<[usize; $rank]>>;

            fn wrap<T>(shape: &[usize], elements: Vec<T>) -> Self::Of<T> {
                array(Dim(std::array::from_fn::<usize, $rank, _>(|axis| shape[axis])), elements)
            }
        }
    )*};
}

arrays!(1 2 3 4 5 6);

impl ResultRank for Unknown {
    type Of<T> = ArrayD<T>;

    fn wrap<T>(shape: &[usize], elements: Vec<T>) -> ArrayD<T> {
        array(IxDyn(shape), elements)
    }
}

fn array<T, D: Dimension>(shape: D, elements: Vec<T>) -> Array<T, D> {
    Array::from_shape_vec(shape, elements).expect("lowering has checked the result's size")
}
