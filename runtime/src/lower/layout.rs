//! How a tensor of the caller's lies in memory.

use einfold_cpu::Scalar;

use crate::element::Sealed;
use crate::{Error, Operand};

/// More than any machine has, and few enough that byte counts can be added without overflow.
const MAX_ELEMENTS: usize = if usize::BITS < 64 { usize::MAX >> 5 } else { 1 << (usize::BITS - 10) };

/// Refuses a shape that no machine could hold. As in ndarray, an extent of zero does not excuse the others.
pub(super) fn check_size(what: &'static str, shape: impl Iterator<Item = usize> + Clone) -> Result<(), Error> {
    match shape.clone().try_fold(1_usize, |product, extent| product.checked_mul(extent.max(1))) {
        Some(..=MAX_ELEMENTS) => Ok(()),
        _ => Err(Error::TooLarge { what, shape: shape.collect() }),
    }
}

/// What a tensor's elements are, and how they are read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Storage {
    pub(crate) scalar: Scalar,
    /// Only ever for a complex type.
    pub(crate) conjugated: bool,
    /// See [`Operand::is_column`].
    pub(crate) column: bool,
}

impl Storage {
    #[inline]
    pub(crate) fn of<O: Operand + ?Sized>(tensor: &O) -> Self {
        let scalar = O::Element::SCALAR;
        Self { scalar, conjugated: scalar.part().is_some() && tensor.is_conjugated(), column: tensor.is_column() }
    }

    pub(super) fn plain(scalar: Scalar) -> Self {
        Self { scalar, conjugated: false, column: false }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Layout {
    pub(crate) storage: Storage,
    /// Each extent, with its stride in elements.
    pub(crate) axes: Vec<(usize, isize)>,
}

impl Layout {
    pub(crate) fn row_major(what: &'static str, scalar: Scalar, shape: &[usize]) -> Result<Self, Error> {
        check_size(what, shape.iter().copied())?;
        let axis = |axis: usize| (shape[axis], shape[axis + 1..].iter().product::<usize>() as isize);
        Ok(Self { storage: Storage::plain(scalar), axes: (0..shape.len()).map(axis).collect() })
    }

    pub(crate) fn shape(&self) -> Vec<usize> {
        self.axes.iter().map(|&(extent, _)| extent).collect()
    }
}
